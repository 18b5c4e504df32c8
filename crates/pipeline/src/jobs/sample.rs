//! A dry run of recent messages, through to the tables' types. It inserts and commits nothing.

use std::sync::Arc;

use serde::Serialize;
use weirhouse_decode::Origin;
use weirhouse_kafka::Position;
use weirhouse_ledger::Range;
use weirhouse_sandbox::Patience;
use weirhouse_types::Cells;

use super::Group;
use crate::batch::Work;
use crate::memory::Account;
use crate::ranges::read_ranges;
use crate::{Host, Problem, Program};

#[derive(Default, Serialize)]
pub struct Sampled {
    pub messages: usize,
    pub rejects: Vec<SampledReject>,
    /// The declared columns that were missing, NULL, zero or empty in every row, as a misspelt one is.
    pub blank_columns: Vec<String>,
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

fn is_blank(cells: Cells<'_>) -> bool {
    cells.values().iter().all(|byte| *byte == 0) && cells.children().all(is_blank)
}

impl Host {
    /// Takes about `count` messages from the ends of each topic's partitions.
    pub fn sample(self: &Arc<Self>, program: Arc<Program>, count: u32) -> Result<Sampled, Problem> {
        let (group, mut sampled) = (Group::read(self, &program.config)?, Sampled::default());
        // The program's own decoder builds only the columns that its views read.
        let (decoder, mut blank) = (program.config.decoder()?, None::<Vec<usize>>);
        for topic in &group.topics {
            let (first, ends) = (
                topic.offsets(&group.cluster, Position::Earliest)?,
                topic.offsets(&group.cluster, Position::Latest)?,
            );
            let mut ranges: Vec<_> = ends
                .iter()
                .map(|(&partition, &end)| Range {
                    partition,
                    start: first[&partition],
                    end,
                })
                .collect();
            // Short partitions leave their share to the long ones.
            ranges.sort_by_key(|range| range.end - range.start);
            let mut left = i64::from(count);
            for (others, range) in (1..ranges.len() as i64 + 1).rev().zip(&mut ranges) {
                range.start = range.start.max(range.end - (left + others - 1) / others);
                left -= range.end - range.start;
            }
            ranges.retain(|range| range.start < range.end);
            let views: Vec<_> = program
                .views
                .iter()
                .filter(|view| !view.config.paused)
                .cloned()
                .collect();
            let work = Work {
                host: self.clone(),
                program: program.clone(),
                views,
                topic: topic.name.clone(),
                patience: Patience::UntilBroken,
            };
            let mut failure = None;
            read_ranges(self, &topic.name, &ranges, |partition, messages| {
                let origin = Origin {
                    stream: &program.config.name,
                    topic: &topic.name,
                    partition,
                };
                if let Some(decoded) = decoder
                    .decode(messages, origin)
                    .ok()
                    .filter(|decoded| decoded.batch.len > 0)
                {
                    let is_blank = |at: &usize| {
                        decoded.batch.columns[*at]
                            .iter()
                            .all(|column| is_blank(column.cells()))
                    };
                    blank
                        .get_or_insert_with(|| decoder.declared().collect())
                        .retain(is_blank);
                }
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
                            sampled.rejects.extend(letters.into_iter().map(|letter| {
                                SampledReject {
                                    topic: topic.name.clone(),
                                    partition,
                                    offset: letter.offset,
                                    view: view.clone(),
                                    reason: letter.reason,
                                }
                            }));
                        }
                    }
                }
            })?;
            failure.map_or(Ok(()), Err)?;
        }
        let names = blank
            .into_iter()
            .flatten()
            .map(|at| decoder.fields()[at].name.clone());
        sampled.blank_columns = names
            .filter(|name| !weirhouse_decode::is_virtual(name))
            .collect();
        sampled
            .rejects
            .sort_by_key(|reject| (reject.topic.clone(), reject.partition, reject.offset));
        Ok(sampled)
    }
}
