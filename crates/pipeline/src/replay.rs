//! Makes an open block's rows again from Kafka, with the recipe that first made them.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_ledger::{Failure, Manifest, ViewName};
use weirhouse_sandbox::Patience;

use crate::batch::Work;
use crate::block::Payload;
use crate::memory::Account;
use crate::ranges::read_ranges;
use crate::{Host, Problem, Program, Replay, StreamConfig, View};

pub(crate) struct Request {
    pub host: Arc<Host>,
    pub program: Arc<Program>,
    pub topic: String,
    pub manifest: Arc<Manifest>,
    pub views: Vec<(ViewName, u64)>,
    pub all_views: Arc<[ViewName]>,
}

impl Request {
    /// Blocks until each view has its payload or its failure.
    pub fn run(&self) -> BTreeMap<ViewName, Result<Arc<Payload>, Failure>> {
        let (mut results, mut works) = (BTreeMap::new(), Vec::<Work>::new());
        for (name, fingerprint) in &self.views {
            match self.host.version(
                &self.program,
                name,
                *fingerprint,
                &format!("block {}", self.manifest.id),
            ) {
                Err(problem) => drop(results.insert(name.clone(), Err(problem.into()))),
                Ok((program, view)) => match works
                    .iter_mut()
                    .find(|work| Arc::ptr_eq(&work.program, &program))
                {
                    Some(work) => work.views.push(view),
                    None => works.push(Work {
                        host: self.host.clone(),
                        program,
                        views: vec![view],
                        topic: self.topic.clone(),
                        patience: Patience::Endless,
                    }),
                },
            }
        }
        for work in works.into_iter().map(Arc::new) {
            let (mut batches, account) = (Vec::new(), Account::default());
            let read = read_ranges(
                &self.host,
                &self.topic,
                &self.manifest.ranges,
                |partition, messages| {
                    if batches
                        .last()
                        .is_none_or(|(_, last): &(_, Result<_, _>)| last.is_ok())
                    {
                        batches.push((
                            partition,
                            work.run(partition, messages, &account)
                                .map_err(|failed| failed.failure),
                        ));
                    }
                },
            );
            batches.sort_by_key(|batch| batch.0);
            match read.and_then(|()| batches.into_iter().map(|batch| batch.1).collect()) {
                Ok(batches) => results.extend(
                    work.encode(&self.manifest, self.all_views.clone(), batches)
                        .into_iter()
                        .map(|(view, payload)| (view, Ok(payload))),
                ),
                Err(failure) => results.extend(
                    work.views
                        .iter()
                        .map(|view| (view.name.clone(), Err(failure.clone()))),
                ),
            }
        }
        results
    }
}

impl Host {
    /// The view as of a fingerprint, to finish `what`. Its tables are read again, since they may have changed.
    pub(crate) fn version(
        &self,
        current: &Arc<Program>,
        name: &str,
        fingerprint: u64,
        what: &str,
    ) -> Result<(Arc<Program>, Arc<View>), Problem> {
        let mut view = current
            .view(name)
            .ok_or_else(|| Problem::outage(format!("the view {name:?} has left the config")))?
            .clone();
        let mut program = current.clone();
        if view.fingerprint != fingerprint && view.config.replay == Replay::Original {
            let (decode, config) = self.recipes.load(fingerprint, &view.config).ok_or_else(|| {
                let cause = format!(
                    "another version of the view ({fingerprint:016x}) left {what} open, and its files are not in {}; run that version \
                     until it is stored, or set replay = \"current\" on the view to finish it with this one",
                    self.recipes.folder().display()
                );
                Problem::new(&[], cause)
            })?;
            program = Arc::new(Program::new(
                StreamConfig {
                    decode,
                    views: vec![config],
                    ..current.config.clone()
                },
                &self.sandbox,
            )?);
            view = program.views[0].clone();
        }
        view.bind(self, &program.decoder).map(|_| (program, view))
    }
}
