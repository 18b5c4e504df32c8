//! A dry run of recent messages, through to the tables' types. It inserts and commits nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use weirhouse_decode::{Decoder, is_virtual};
use weirhouse_model::{Range, Start};
use weirhouse_runtime::prepare::{Offline, Prepared};
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_sandbox::Patience;
use weirhouse_transform::{Batch, Letter, Output, View, ViewConfig};

use crate::Connections;
use crate::batches::{BatchRunner, read_ranges};
use crate::group::Group;

#[derive(Default, Serialize)]
pub struct Sampled {
    pub messages: usize,
    pub rejects: Vec<SampledReject>,
    /// The declared columns that were missing or null in every message, as a misspelt one is.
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

impl Sampled {
    /// Each view that would miss over half of the messages, with how many. `None` stands for the decoder alone.
    pub fn mostly_rejected(&self) -> BTreeMap<Option<&str>, usize> {
        let mut rejected = BTreeMap::<_, BTreeSet<_>>::new();
        for reject in &self.rejects {
            let of_view = rejected.entry(reject.view.as_deref()).or_default();
            of_view.insert((&reject.topic, reject.partition, reject.offset));
        }
        let undecoded = rejected.remove(&None).map_or(0, |messages| messages.len());
        if undecoded * 2 > self.messages {
            return BTreeMap::from([(None, undecoded)]);
        }
        let missed = rejected
            .into_iter()
            .map(|(view, messages)| (view, undecoded + messages.len()));
        missed
            .filter(|(_, count)| count * 2 > self.messages)
            .collect()
    }

    fn add_rejects(&mut self, view: Option<&View>, letters: Vec<Letter>) {
        self.rejects
            .extend(letters.into_iter().map(|letter| SampledReject {
                topic: letter.partition.topic.to_string(),
                partition: letter.partition.index,
                offset: letter.offset,
                view: view.map(|view| view.name.to_string()),
                reason: letter.reject.reason,
            }));
    }
}

/// Finds the declared columns that never have a value.
struct BlankColumns {
    /// Each with its index among the decoder's fields.
    names: Vec<(usize, String)>,
    has_rows: bool,
}

impl BlankColumns {
    fn new(decoder: &Decoder) -> Self {
        let declared = decoder
            .declared()
            .map(|index| (index, decoder.fields()[index].name.clone()));
        Self {
            names: declared.filter(|(_, name)| !is_virtual(name)).collect(),
            has_rows: false,
        }
    }

    fn add(&mut self, output: &Output) {
        self.has_rows |= output.views.iter().any(|view| view.counts.rows_in > 0);
        self.names.retain(|(index, _)| !output.has_values[*index]);
    }

    fn names(self) -> Vec<String> {
        if !self.has_rows {
            return Vec::new();
        }
        self.names.into_iter().map(|(_, name)| name).collect()
    }
}

/// About `count` messages from the ends of these ranges. Short ones leave their share to the long ones.
fn last_messages(mut ranges: Vec<Range>, count: u32) -> Vec<Range> {
    ranges.sort_by_key(|range| range.end - range.start);
    let mut wanted = u64::from(count);
    let mut ranges_left = ranges.len() as u64;
    for range in &mut ranges {
        let share = wanted.div_ceil(ranges_left);
        range.start = range.start.max(range.end - share as i64);
        wanted -= (range.end - range.start) as u64;
        ranges_left -= 1;
    }
    ranges
}

fn recent_ranges(group: &Group, count: u32) -> Result<Vec<Range>, StreamError> {
    let earliest = group.offsets_of(Start::Earliest)?;
    let ends = group.offsets_of(Start::Latest)?;
    let mut recent = Vec::new();
    for topic in group.topic_ids().into_keys() {
        let of_topic = ends
            .iter()
            .filter(|(partition, _)| partition.topic == topic);
        let whole = of_topic.map(|(&partition, &end)| Range {
            partition,
            start: earliest[&partition].min(end),
            end,
        });
        recent.extend(last_messages(whole.collect(), count));
    }
    Ok(recent)
}

/// Takes about `count` messages from the ends of each topic's partitions.
///
/// Without a `prepared` stream they are only decoded.
pub fn sample(
    connections: &Connections,
    stream: &StreamConfig,
    prepared: Option<&Prepared>,
    count: u32,
) -> Result<Sampled, StreamError> {
    let host = &connections.host;
    let message_limit = host.config.message_limit();
    // The stream's own decoder builds only the columns that its views read.
    let all_columns = ViewConfig {
        tables: [Default::default()].into(),
        ..ViewConfig::default()
    };
    let config = StreamConfig {
        views: vec![all_columns],
        ..prepared.map_or(stream, |prepared| &prepared.config).clone()
    };
    let Offline {
        program, registry, ..
    } = Offline::new(config, &host.sandbox)?;
    let mut blank = BlankColumns::new(&program.decoder);
    let decoding = BatchRunner {
        program: Arc::new(program),
        registry,
        message_limit,
    };

    let running = prepared.map(|prepared| {
        let views = prepared
            .program
            .views
            .iter()
            .filter(|view| prepared.runs(view))
            .cloned();
        let program = Arc::new(prepared.program.with_views(views.collect()));
        BatchRunner {
            program,
            registry: prepared.registry.clone(),
            message_limit,
        }
    });
    let mut sampled = Sampled::default();
    let ranges = recent_ranges(&Group::read(connections, stream)?, count)?;
    read_ranges(connections, &ranges, |chunk| {
        sampled.messages += chunk.messages.len();
        let batch = Batch {
            partition: chunk.partition,
            messages: chunk.messages,
            patience: Patience::UntilBroken,
            wanted_rows: None,
        };
        decoding.run(batch.clone(), |output| {
            blank.add(&output);
            sampled.add_rejects(None, output.letters);
        })?;
        let Some(running) = &running else {
            return Ok(());
        };
        Ok(running.run(batch, |output| {
            for (view, output) in running.program.views.iter().zip(output.views) {
                sampled.add_rejects(Some(view), output.letters);
            }
        })?)
    })?;
    sampled.blank_columns = blank.names();
    sampled
        .rejects
        .sort_by_key(|reject| (reject.topic.clone(), reject.partition, reject.offset));
    Ok(sampled)
}

#[cfg(test)]
mod tests {
    use weirhouse_model::TopicName;

    use super::*;

    #[test]
    fn a_view_misses_what_it_rejects_and_what_does_not_decode_and_each_message_counts_once() {
        let reject = |offset, view: Option<&str>| SampledReject {
            topic: "t".into(),
            partition: 0,
            offset,
            view: view.map(String::from),
            reason: String::new(),
        };
        let rejects = [
            (0, None),
            (1, Some("a")),
            (1, Some("a")),
            (1, Some("b")),
            (2, Some("b")),
        ];
        let sampled = Sampled {
            messages: 4,
            rejects: rejects.map(|(offset, view)| reject(offset, view)).into(),
            blank_columns: Vec::new(),
        };
        assert_eq!(sampled.mostly_rejected(), [(Some("b"), 3)].into());
    }

    #[test]
    fn short_partitions_leave_their_share_of_a_sample_to_the_long_ones() {
        let range = |index, end| Range {
            partition: TopicName::new("t").partition(index),
            start: 0,
            end,
        };
        let ranges = last_messages(vec![range(0, 1000), range(1, 10), range(2, 0)], 100);
        let sizes: Vec<i64> = ranges.iter().map(|range| range.end - range.start).collect();
        assert_eq!(sizes, [0, 10, 90]);
    }
}
