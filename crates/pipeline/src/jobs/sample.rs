//! A dry run of recent messages, through to the tables' types. It inserts and commits nothing.

use std::sync::Arc;

use serde::Serialize;
use weirhouse_kafka::Position;
use weirhouse_ledger::Range;
use weirhouse_sandbox::Patience;

use super::Group;
use crate::batch::Work;
use crate::memory::Account;
use crate::ranges::read_ranges;
use crate::{Host, Problem, Program};

#[derive(Default, Serialize)]
pub struct Sampled {
    pub messages: usize,
    pub rejects: Vec<SampledReject>,
}

#[derive(Serialize)]
pub struct SampledReject {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// `None` if it does not decode.
    pub view: Option<String>,
    pub reason: String,
}

impl Host {
    /// Takes about `count` messages from the ends of each topic's partitions.
    pub fn sample(self: &Arc<Self>, program: Arc<Program>, count: u32) -> Result<Sampled, Problem> {
        let (group, mut sampled) = (Group::read(self, &program.config)?, Sampled::default());
        for topic in &group.topics {
            let (first, ends) =
                (topic.offsets(&group.cluster, Position::Earliest)?, topic.offsets(&group.cluster, Position::Latest)?);
            let mut ranges: Vec<_> =
                ends.iter().map(|(&partition, &end)| Range { partition, start: first[&partition], end }).collect();
            // Short partitions leave their share to the long ones.
            ranges.sort_by_key(|range| range.end - range.start);
            let mut left = i64::from(count);
            for (others, range) in (1..ranges.len() as i64 + 1).rev().zip(&mut ranges) {
                range.start = range.start.max(range.end - (left + others - 1) / others);
                left -= range.end - range.start;
            }
            ranges.retain(|range| range.start < range.end);
            let views: Vec<_> = program.views.iter().filter(|view| !view.config.paused).cloned().collect();
            let work = Work {
                host: self.clone(),
                program: program.clone(),
                views,
                topic: topic.name.clone(),
                patience: Patience::UntilBroken,
            };
            let mut failure = None;
            read_ranges(self, &topic.name, &ranges, |partition, messages| {
                match work.run(partition, messages, &Account::default()) {
                    Err(failed) => failure = Some(failed),
                    Ok(output) => {
                        sampled.messages += messages.len();
                        let by_view = work
                            .views
                            .iter()
                            .zip(output.views)
                            .map(|(view, own)| (Some(view.name.to_string()), own.letters));
                        for (view, letters) in [(None, output.letters)].into_iter().chain(by_view) {
                            sampled.rejects.extend(letters.into_iter().map(|letter| SampledReject {
                                topic: topic.name.clone(),
                                partition,
                                offset: letter.offset,
                                view: view.clone(),
                                reason: letter.reason,
                            }));
                        }
                    }
                }
            })?;
            failure.map_or(Ok(()), Err)?;
        }
        sampled.rejects.sort_by_key(|reject| (reject.topic.clone(), reject.partition, reject.offset));
        Ok(sampled)
    }
}
