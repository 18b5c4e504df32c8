//! Makes an open block's rows again from Kafka, with the recipe that first made them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weirhouse_decode::{Message, Messages};
use weirhouse_kafka::{Fetched, Reader, Record};
use weirhouse_ledger::{Failure, FailureKind, Manifest, Range, ViewName};
use weirhouse_sandbox::Patience;

use crate::batch::{MAX_BYTES, MAX_MESSAGES, Work};
use crate::block::Payload;
use crate::memory::Account;
use crate::{Host, Problem, Program, Replay, StreamConfig};

/// How long a range may give nothing before the attempt is given up.
const STALL: Duration = Duration::from_secs(15);

pub(crate) fn copy(record: Record<'_>, into: &mut Messages) {
    into.push(Message {
        offset: record.offset(),
        timestamp: record.timestamp(),
        key: record.key(),
        value: record.value(),
    });
    record.headers(|name, value| into.push_header(name, value));
}

pub(crate) fn read_failure(error: &weirhouse_kafka::Error, partition: i32, offset: i64) -> Failure {
    let kind =
        if error.needs_person || error.is_out_of_range() { FailureKind::NeedsPerson } else { FailureKind::TryAgain };
    let reason = match error.is_out_of_range() {
        true => format!(
            "offset {offset} is not in partition {partition}: retention has removed it, or the log was cut. \
             To go on without those messages, stop the group and reset its offsets with Kafka's tools"
        ),
        false => error.to_string(),
    };
    Failure { kind, reason }
}

/// Gives the messages of these ranges in batches, each partition's in order.
fn read_ranges(
    host: &Host,
    topic: &str,
    ranges: &[Range],
    mut each: impl FnMut(i32, &Messages),
) -> Result<(), Failure> {
    let (wake, woken) = crossbeam_channel::bounded(1);
    let waker = Arc::new(move || wake.try_send(()).unwrap_or(()));
    let mut reader = Reader::new(&host.config.kafka, &[topic.into()], waker).map_err(Problem::from)?;
    let mut open = BTreeMap::new();
    for range in ranges {
        reader.start(0, range.partition, range.start).map_err(Problem::from)?;
        open.insert(range.partition, (*range, Messages::default()));
    }
    while !open.is_empty() {
        let (mut failure, mut any) = (None, false);
        reader.read(|_, partition, fetched| {
            let Some((range, messages)) = open.get_mut(&partition).filter(|(range, _)| range.start < range.end) else {
                return;
            };
            any = true;
            match fetched {
                Fetched::Record(record) => {
                    range.start = record.offset() + 1;
                    if range.start <= range.end {
                        copy(record, messages);
                    }
                }
                Fetched::End(offset) => range.start = range.start.max(offset),
                Fetched::Failed(error) => failure = Some(read_failure(&error, partition, range.start)),
            }
            if range.start >= range.end || messages.len() >= MAX_MESSAGES || messages.bytes() >= MAX_BYTES {
                each(partition, &std::mem::take(messages));
            }
        });
        failure.map_or(Ok(()), Err)?;
        open.extract_if(.., |_, (range, _)| range.start >= range.end)
            .for_each(|(partition, _)| reader.stop(0, partition));
        if !any && woken.recv_timeout(STALL).is_err() {
            return Err(Problem::outage("Kafka gives no more of a block that must be read again").into());
        }
    }
    Ok(())
}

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
            // Tables are read first: they may have changed, and if they are away there is no point in reading Kafka.
            let bound = self.program_for(name, *fingerprint).and_then(|program| {
                let view =
                    program.view(name).cloned().ok_or_else(|| Problem::outage("the view has left the config"))?;
                view.bind(&self.host, &program.decoder).map(|_| (program, view))
            });
            match bound {
                Err(problem) => drop(results.insert(name.clone(), Err(problem.into()))),
                Ok((program, view)) => match works.iter_mut().find(|work| Arc::ptr_eq(&work.program, &program)) {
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
            let read = read_ranges(&self.host, &self.topic, &self.manifest.ranges, |partition, messages| {
                if batches.last().is_none_or(|(_, last): &(_, Result<_, _>)| last.is_ok()) {
                    batches.push((partition, work.run(partition, messages, &account).map_err(|failed| failed.failure)));
                }
            });
            batches.sort_by_key(|batch| batch.0);
            match read.and_then(|()| batches.into_iter().map(|batch| batch.1).collect()) {
                Ok(batches) => results.extend(
                    work.encode(&self.manifest, self.all_views.clone(), batches)
                        .into_iter()
                        .map(|(view, payload)| (view, Ok(payload))),
                ),
                Err(failure) => results.extend(work.views.iter().map(|view| (view.name.clone(), Err(failure.clone())))),
            }
        }
        results
    }

    fn program_for(&self, name: &str, fingerprint: u64) -> Result<Arc<Program>, Problem> {
        let other =
            |view: &&Arc<crate::View>| view.fingerprint != fingerprint && view.config.replay == Replay::Original;
        let Some(view) = self.program.view(name).filter(other) else { return Ok(self.program.clone()) };
        let (decode, config) = self.host.recipes.load(fingerprint, &view.config).ok_or_else(|| {
            let cause = format!(
                "another version of the view ({fingerprint:016x}) left block {} open, and its files are not in {}; run that version \
                 until the block is stored, or set replay = \"current\" on the view to finish it with this one",
                self.manifest.id,
                self.host.recipes.folder().display()
            );
            Problem::new(&[], cause)
        })?;
        Program::new(StreamConfig { decode, views: vec![config], ..self.program.config.clone() }, &self.host.sandbox)
            .map(Arc::new)
    }
}
