//! The messages of a trial, and the ways to cut them into batches.

use std::ops::Range;

use weirhouse_model::{Message, Messages, TopicName, TopicPartition};
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_transform::Batch;

use crate::batches::read_ranges;
use crate::connections::Connections;
use crate::group::Group;
use crate::sample::recent_ranges;
use crate::topic_sample::SampledMessage;

/// The Kafka timestamp of every message from a file, 2026-01-01. It is fixed so that a saved output stays true.
const TIMESTAMP_MILLIS: i64 = 1_767_225_600_000;
/// The sizes of [`Batching::Uneven`], which repeat.
const UNEVEN_SIZES: [usize; 8] = [1, 2, 3, 7, 19, 61, 251, 1021];

/// How messages are cut into batches.
#[derive(Clone, Copy)]
pub(super) enum Batching {
    /// As large as a host's.
    Even,
    /// Into small batches of many sizes, as a replay might.
    Uneven,
}

/// Messages in the order in which a trial runs them. A message goes by its index.
#[derive(Default)]
pub struct TrialInput {
    messages: Messages,
    /// That of each message.
    partitions: Vec<TopicPartition>,
}

impl TrialInput {
    /// Messages with these values and no key, from offset 0 of partition 0 of the stream's first topic. If it has
    /// only patterns, the topic has the stream's name.
    pub fn of_values<'a>(stream: &StreamConfig, values: impl Iterator<Item = &'a [u8]>) -> Self {
        let topic = match stream.topics.first() {
            Some(topic) => *topic,
            None => TopicName::new(&stream.name),
        };
        let mut input = Self::default();
        for (value, offset) in values.zip(0..) {
            input.partitions.push(topic.partition(0));
            input.messages.push(Message {
                offset,
                timestamp: Some(TIMESTAMP_MILLIS),
                key: None,
                value: Some(value),
            });
        }
        input
    }

    /// Just this message.
    pub(crate) fn of_message(partition: TopicPartition, message: &SampledMessage) -> Self {
        let mut input = Self::default();
        input.partitions.push(partition);
        message.push_to(&mut input.messages);
        input
    }

    /// Reads about the last `count` messages of each of the stream's topics. It commits nothing.
    pub fn of_recent(
        connections: &Connections,
        stream: &StreamConfig,
        count: u32,
    ) -> Result<Self, StreamError> {
        let group = Group::read(connections, stream)?;
        let mut ranges = recent_ranges(&group, count)?;
        ranges.sort_by_key(|range| range.partition);

        let mut input = Self::default();
        // One at a time, so that the order is the same in each run.
        for range in ranges {
            read_ranges(connections, &[range], |chunk| {
                for index in 0..chunk.messages.len() {
                    input.partitions.push(chunk.partition);
                    input.messages.push_from(&chunk.messages, index);
                }
                Ok(())
            })?;
        }
        Ok(input)
    }

    /// A copy of its first `count` messages, or of all if it has fewer.
    pub fn first(&self, count: usize) -> Self {
        let indexes = 0..count.min(self.len());
        Self {
            messages: self.copy(indexes.clone()),
            partitions: self.partitions[indexes].to_vec(),
        }
    }

    /// The number of messages.
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// Whether it has no message.
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// The message with this index, and its partition.
    pub fn get(&self, index: usize) -> (TopicPartition, Message<'_>) {
        (self.partitions[index], self.messages.get(index))
    }

    /// The indexes of each batch's messages, which are of one partition.
    pub(super) fn batches(&self, batching: Batching) -> Vec<Range<usize>> {
        let mut batches = Vec::new();
        let mut start = 0;
        for of_partition in self.partitions.chunk_by(TopicPartition::eq) {
            let partition_end = start + of_partition.len();
            while start < partition_end {
                let size = match batching {
                    Batching::Even => Batch::MAX_MESSAGES,
                    Batching::Uneven => UNEVEN_SIZES[batches.len() % UNEVEN_SIZES.len()],
                };
                let end = partition_end.min(start + size);
                batches.push(start..end);
                start = end;
            }
        }
        batches
    }

    pub(super) fn copy(&self, indexes: Range<usize>) -> Messages {
        let mut messages = Messages::default();
        for index in indexes {
            messages.push_from(&self.messages, index);
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_model::TopicName;

    use super::*;

    #[test]
    fn no_batch_spans_two_partitions_however_they_are_cut() {
        let input = TrialInput {
            messages: Messages::default(),
            partitions: [0, 0, 0, 0, 1, 1]
                .map(|index| TopicName::new("t").partition(index))
                .into(),
        };

        assert_eq!(input.batches(Batching::Even), [0..4, 4..6]);
        assert_eq!(input.batches(Batching::Uneven), [0..1, 1..3, 3..4, 4..6]);
    }
}
