//! A dry run of a stream's recent messages, through to the tables' types and rules. It inserts and commits nothing.

mod refusals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use weirhouse_decode::{Decoder, is_virtual};
use weirhouse_model::{Range, Start};
use weirhouse_runtime::fetcher::Chunk;
use weirhouse_runtime::prepare::{Offline, Prepared};
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{
    Batch, DeadLetter, FileContents, Output, Stage, TableAccess, View, ViewConfig,
};

use self::refusals::ViewSearch;
use crate::batches::{BatchRunner, read_ranges};
use crate::connections::Connections;
use crate::group::Group;

/// What a dry run found. Its JSON is public.
#[derive(Default, Serialize)]
pub struct Sample {
    /// How many messages were read, over all topics.
    pub messages: usize,
    /// What would become dead letters, by topic, partition and offset.
    pub rejects: Vec<SampledReject>,
    /// The declared columns that were missing or null in every message, as a misspelt one is.
    pub blank_columns: Vec<String>,
    /// A sentence for each view of which ClickHouse refuses most rows. Those are not among the rejects.
    #[serde(skip)]
    pub refused_views: Vec<String>,
}

/// A message, or one of its rows, that would become a dead letter.
#[derive(Serialize)]
pub struct SampledReject {
    /// The message's topic.
    pub topic: String,
    /// The message's partition.
    pub partition: i32,
    /// The message's offset.
    pub offset: i64,
    /// The view that rejects it. `None` if the decoder or a step of the stream does, so that it is missed by every view.
    pub view: Option<String>,
    /// Where it is rejected.
    #[serde(skip)]
    pub stage: Stage,
    /// What its dead letter would say.
    pub reason: String,
}

impl Sample {
    /// Runs about `count` of the last messages of each topic. Without a `prepared` stream they are only decoded.
    pub fn take(
        connections: &Connections,
        stream: &StreamConfig,
        prepared: Option<&Prepared>,
        count: u32,
    ) -> Result<Self, StreamError> {
        let config = prepared.map_or(stream, |prepared| &prepared.config);
        let decoder = decoder_of_all_columns(connections, config)?;
        let views = prepared.map(|prepared| running_views(connections, prepared));
        let group = Group::read(connections, stream)?;
        let ranges = recent_ranges(&group, count)?;

        let mut searches = Vec::new();
        if let Some(prepared) = prepared
            && let Some(views) = &views
        {
            searches = ViewSearch::for_each_view(connections, views, prepared, &ranges);
        }

        let mut sample = Self::default();
        let mut blank_columns = BlankColumns::new(&decoder.program().decoder);
        read_ranges(connections, &ranges, |chunk| {
            sample.messages += chunk.messages.len();
            decoder.run(batch_of(&chunk), |output| {
                blank_columns.observe(&output);
                sample.add_rejects(None, output.dead_letters);
            })?;
            if let Some(views) = &views {
                views.run(batch_of(&chunk), |mut output| {
                    // Those that do not decode have been added above.
                    output
                        .dead_letters
                        .retain(|letter| letter.reject.stage == Stage::Plugin);
                    sample.add_rejects(None, output.dead_letters);
                    for (view, output) in views.program().views.iter().zip(output.views) {
                        sample.add_rejects(Some(view), output.dead_letters);
                    }
                })?;
            }
            for search in &mut searches {
                search.add_to(&mut sample, connections, &chunk)?;
            }
            Ok(())
        })?;

        sample.blank_columns = blank_columns.into_names();
        sample
            .rejects
            .sort_by_key(|reject| (reject.topic.clone(), reject.partition, reject.offset));
        Ok(sample)
    }

    /// Each view that would miss over half of the messages, with how many it would miss.
    ///
    /// If over half reach no view, the only key is `None`, which stands for the decoder and the stream's steps.
    pub fn mostly_rejected(&self) -> BTreeMap<Option<&str>, usize> {
        let mut rejected_messages = BTreeMap::<_, BTreeSet<_>>::new();
        for reject in &self.rejects {
            let of_view = rejected_messages.entry(reject.view.as_deref()).or_default();
            of_view.insert((&reject.topic, reject.partition, reject.offset));
        }

        let is_over_half = |count: usize| count * 2 > self.messages;
        let undecoded = rejected_messages.remove(&None).unwrap_or_default().len();
        if is_over_half(undecoded) {
            return BTreeMap::from([(None, undecoded)]);
        }
        rejected_messages
            .into_iter()
            .map(|(view, messages)| (view, undecoded + messages.len()))
            .filter(|(_, missed)| is_over_half(*missed))
            .collect()
    }

    fn add_rejects(&mut self, view: Option<&View>, letters: Vec<DeadLetter>) {
        for letter in letters {
            self.rejects.push(SampledReject {
                topic: letter.partition.topic.to_string(),
                partition: letter.partition.index,
                offset: letter.offset,
                view: view.map(|view| view.name.to_string()),
                stage: letter.reject.stage,
                reason: letter.reject.reason,
            });
        }
    }
}

/// A stream's own decoder builds only the columns that its views read. So this one has a view that copies them all.
pub(crate) fn decoder_of_all_columns(
    connections: &Connections,
    stream: &StreamConfig,
) -> Result<BatchRunner, StreamError> {
    let copy_all = ViewConfig {
        tables: BTreeMap::from([(String::new(), String::new())]),
        ..ViewConfig::default()
    };
    let config = StreamConfig {
        steps: Vec::new(),
        views: vec![copy_all],
        ..stream.clone()
    };
    let offline = Offline::new(config, &FileContents::new(), connections.host().sandbox())?;
    let message_limit = connections.config().message_limit();
    Ok(BatchRunner::new(
        offline.program,
        offline.registry,
        message_limit,
    ))
}

/// The stream with only the views that a host would run. None of them changes a table.
fn running_views(connections: &Connections, prepared: &Prepared) -> BatchRunner {
    let mut views = Vec::new();
    for view in prepared
        .program
        .views
        .iter()
        .filter(|view| prepared.runs(view))
    {
        views.push(match &view.router {
            Some(router) => Arc::new(view.with_router(router.with_access(TableAccess::Read))),
            None => view.clone(),
        });
    }
    let program = prepared.program.with_views(views);
    BatchRunner::on_server(connections, program, prepared.registry.clone())
}

fn batch_of(chunk: &Chunk) -> Batch {
    Batch::new(
        chunk.partition,
        chunk.messages.clone(),
        RowFailurePolicy::HoldIfMostFail,
    )
}

/// The last `count` offsets of each topic.
pub(crate) fn recent_ranges(group: &Group, count: u32) -> Result<Vec<Range>, StreamError> {
    let earliest = group.offsets_of(Start::Earliest)?;
    let ends = group.offsets_of(Start::Latest)?;

    let mut recent = Vec::new();
    for topic in group.topic_ids().into_keys() {
        let whole_partitions = ends
            .iter()
            .filter(|(partition, _)| partition.topic == topic)
            .map(|(&partition, &end)| Range {
                partition,
                start: earliest[&partition].min(end),
                end,
            })
            .collect();
        recent.extend(last_offsets(whole_partitions, count));
    }
    Ok(recent)
}

/// Cuts the ranges down to their last offsets, `count` in all and in equal shares.
///
/// It goes from the shortest range to the longest, so that what a short one cannot use is shared among the rest.
fn last_offsets(mut ranges: Vec<Range>, count: u32) -> Vec<Range> {
    ranges.sort_by_key(|range| range.end - range.start);
    let mut offsets_left = u64::from(count);
    let mut ranges_left = ranges.len() as u64;
    for range in &mut ranges {
        let share = offsets_left.div_ceil(ranges_left);
        range.start = range.start.max(range.end - share as i64);
        offsets_left -= (range.end - range.start) as u64;
        ranges_left -= 1;
    }
    ranges
}

/// Finds the declared columns that never have a value.
struct BlankColumns {
    /// The names of those that have had none so far, each with its index among the decoder's fields.
    candidates: Vec<(usize, String)>,
    has_seen_rows: bool,
}

impl BlankColumns {
    fn new(decoder: &Decoder) -> Self {
        let candidates = decoder
            .declared()
            .map(|index| (index, decoder.fields()[index].name.clone()))
            .filter(|(_, name)| !is_virtual(name))
            .collect();
        Self {
            candidates,
            has_seen_rows: false,
        }
    }

    fn observe(&mut self, output: &Output) {
        self.has_seen_rows |= output.views.iter().any(|view| view.counts.rows_in > 0);
        self.candidates
            .retain(|(index, _)| !output.has_values[*index]);
    }

    /// With no rows there is no evidence against any column.
    fn into_names(self) -> Vec<String> {
        if !self.has_seen_rows {
            return Vec::new();
        }
        self.candidates.into_iter().map(|(_, name)| name).collect()
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_model::TopicName;

    use super::*;

    fn reject(offset: i64, view: Option<&str>) -> SampledReject {
        SampledReject {
            topic: "t".into(),
            partition: 0,
            offset,
            view: view.map(String::from),
            stage: Stage::Decode,
            reason: String::new(),
        }
    }

    #[test]
    fn a_view_misses_what_it_rejects_and_what_does_not_decode_and_each_message_counts_once() {
        let sample = Sample {
            messages: 4,
            rejects: vec![
                reject(0, None),
                reject(1, Some("a")),
                reject(1, Some("a")),
                reject(1, Some("b")),
                reject(2, Some("b")),
            ],
            ..Sample::default()
        };

        let mostly_rejected = sample.mostly_rejected();

        assert_eq!(mostly_rejected, [(Some("b"), 3)].into());
    }

    #[test]
    fn short_partitions_leave_their_share_of_a_sample_to_the_long_ones() {
        let range = |index, end| Range {
            partition: TopicName::new("t").partition(index),
            start: 0,
            end,
        };
        let partitions = vec![range(0, 1000), range(1, 10), range(2, 0)];

        let ranges = last_offsets(partitions, 100);

        let sizes: Vec<i64> = ranges.iter().map(|range| range.end - range.start).collect();
        assert_eq!(sizes, [0, 10, 90]);
    }
}
