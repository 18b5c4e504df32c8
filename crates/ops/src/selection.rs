//! How an operator names partitions and ranges, and the offsets that those stand for.

use std::collections::BTreeMap;

use weirhouse_model::{Range, Start, TopicName, TopicPartition};
use weirhouse_runtime::StreamError;

use crate::error::OperationError;
use crate::group::Group;

/// A place in each partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The start or the end of each partition, or the first message since a time.
    At(Start),
    /// The same offset in each partition, or the first that Kafka still has, if that is later.
    Offset(i64),
}

/// Some of a stream's partitions. The default is all.
#[derive(Clone, Default)]
pub struct PartitionChoice {
    /// `None` stands for all of the stream's topics.
    pub topic: Option<TopicName>,
    /// Empty stands for all of a topic's partitions.
    pub indexes: Vec<i32>,
}

/// Which of the messages that a view has passed to work on.
#[derive(Clone)]
pub enum RangeChoice {
    /// The same two places in each chosen partition.
    Between {
        /// `None` is where the view began.
        from: Option<Position>,
        /// `None` is the view's cursor.
        to: Option<Position>,
        /// Where to look for them.
        partitions: PartitionChoice,
    },
    /// At most one range of each partition.
    Exact(Vec<Range>),
}

/// What a [`RangeChoice`] stands for.
#[derive(Clone, Default)]
pub(crate) struct ChosenRanges {
    /// What Kafka still has of it, and the view has passed. None is empty.
    pub ranges: Vec<Range>,
    /// How many of its offsets the view has yet to store.
    pub unreached_offsets: u64,
    /// How many retention has removed. A time does not tell that.
    pub removed_offsets: u64,
    /// The partitions in which it begins before the view did.
    pub before_view: Vec<TopicPartition>,
}

impl PartitionChoice {
    /// The offset of `position` in each chosen partition. It fails if one of those does not exist.
    pub(crate) fn offsets_of(
        &self,
        position: Position,
        group: &Group,
    ) -> Result<BTreeMap<TopicPartition, i64>, StreamError> {
        let partitions = self.partitions(group)?;
        match position {
            Position::At(start) => Ok(group.cluster().offsets(&partitions, start)?),
            Position::Offset(offset) => {
                let mut offsets = group.cluster().offsets(&partitions, Start::Earliest)?;
                for earliest in offsets.values_mut() {
                    *earliest = offset.max(*earliest);
                }
                Ok(offsets)
            }
        }
    }

    /// It fails if one of them does not exist.
    pub(crate) fn partitions(&self, group: &Group) -> Result<Vec<TopicPartition>, StreamError> {
        let topics = match self.topic {
            Some(topic) => vec![topic],
            None => group.topics(),
        };
        let mut partitions = group.partitions();
        for &topic in &topics {
            for &index in &self.indexes {
                ensure_exists(topic.partition(index), &partitions)?;
            }
        }

        partitions.retain(|partition| topics.contains(&partition.topic));
        if !self.indexes.is_empty() {
            partitions.retain(|partition| self.indexes.contains(&partition.index));
        }
        Ok(partitions)
    }
}

impl RangeChoice {
    /// Finds the offsets, and cuts them down to what Kafka still has and the view has passed.
    pub(crate) fn resolve(&self, group: &Group, view: &str) -> Result<ChosenRanges, StreamError> {
        let earliest = group.offsets_of(Start::Earliest)?;
        let latest = group.offsets_of(Start::Latest)?;

        let mut chosen = ChosenRanges::default();
        for wanted in self.wanted_ranges(group, view, &latest)? {
            let partition = wanted.partition;
            let cursor = group.cursor(partition, view);
            let passed = cursor.map_or(0, |cursor| cursor.offset);
            let end = wanted.end.min(latest[&partition]);
            let start = wanted.start.max(earliest[&partition]);

            chosen.removed_offsets += offsets_between(wanted.start, start.min(end));
            chosen.unreached_offsets += offsets_between(start.max(passed), end);
            let range = Range {
                partition,
                start,
                end: end.min(passed),
            };
            if range.is_empty() {
                continue;
            }
            if cursor.is_some_and(|cursor| range.start < cursor.began) {
                chosen.before_view.push(partition);
            }
            chosen.ranges.push(range);
        }
        Ok(chosen)
    }

    fn wanted_ranges(
        &self,
        group: &Group,
        view: &str,
        latest: &BTreeMap<TopicPartition, i64>,
    ) -> Result<Vec<Range>, StreamError> {
        let (from, to, choice) = match self {
            Self::Between {
                from,
                to,
                partitions,
            } => (from, to, partitions),
            Self::Exact(ranges) => {
                ensure_one_of_each(ranges, &group.partitions())?;
                return Ok(ranges.clone());
            }
        };

        let partitions = choice.partitions(group)?;
        let locate = |position| match position {
            Position::At(start) => group.cluster().offsets(&partitions, start),
            Position::Offset(offset) => Ok(partitions.iter().map(|id| (*id, offset)).collect()),
        };
        let starts = from.map(locate).transpose()?;
        let ends = to.map(locate).transpose()?;

        let mut ranges = Vec::new();
        for &partition in &partitions {
            let began = group
                .cursor(partition, view)
                .map_or(0, |cursor| cursor.began);
            ranges.push(Range {
                partition,
                start: starts.as_ref().map_or(began, |starts| starts[&partition]),
                end: ends.as_ref().unwrap_or(latest)[&partition],
            });
        }
        Ok(ranges)
    }
}

/// How many offsets the ranges have in all.
pub(crate) fn total_offsets(ranges: &[Range]) -> u64 {
    let lengths = ranges
        .iter()
        .map(|range| offsets_between(range.start, range.end));
    lengths.sum()
}

/// It is 0 if the end is before the start.
fn offsets_between(start: i64, end: i64) -> u64 {
    end.saturating_sub(start).max(0) as u64
}

fn ensure_exists(
    partition: TopicPartition,
    partitions: &[TopicPartition],
) -> Result<(), OperationError> {
    if partitions.contains(&partition) {
        return Ok(());
    }
    Err(OperationError::NoPartition {
        topic: partition.topic,
        index: partition.index,
    })
}

fn ensure_one_of_each(
    ranges: &[Range],
    partitions: &[TopicPartition],
) -> Result<(), OperationError> {
    for (index, range) in ranges.iter().enumerate() {
        ensure_exists(range.partition, partitions)?;
        let mut earlier = ranges[..index].iter();
        if earlier.any(|other| other.partition == range.partition) {
            return Err(OperationError::SecondRange(range.partition));
        }
    }
    Ok(())
}
