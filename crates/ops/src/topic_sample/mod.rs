//! Some messages of a topic that no config need name, read within limits and in no group's name.

pub(crate) mod decoding;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weirhouse_kafka::Cluster;
use weirhouse_model::{Failure, Messages, Range, Start, TopicName, TopicPartition, TopicPattern};
use weirhouse_runtime::fetcher::RangeReader;

use crate::connections::Connections;

/// The longest that one pass over the partitions may take. A sample has up to three.
const PASS_TIMEOUT: Duration = Duration::from_secs(10);
/// A spread sample has a window at the beginning, the middle and the end of each partition, and a pass for each.
const SPREAD_PASSES: usize = 3;
/// The most bytes of a sample that is spread over a topic.
const SPREAD_BYTES: usize = 12 << 20;
/// The most bytes of a sample of recent messages.
const RECENT_BYTES: usize = 64 << 20;
const MESSAGES_OF_EACH_MATCH: u32 = 20;
/// Compaction and transactions leave offsets with no message, so a window that gives too few grows by these factors.
const WINDOW_FACTORS: [i64; 3] = [1, 16, 1024];

const NO_MESSAGE_IN_TIME: &str = "Kafka gave no message in time; check that the addresses which its brokers advertise can be reached";

/// Why there is no sample.
#[derive(Debug, thiserror::Error)]
pub enum SampleError {
    /// Kafka cannot be reached, or refuses.
    #[error(transparent)]
    Kafka(#[from] weirhouse_kafka::Error),
    /// Kafka has the topic, and gives none of its messages.
    #[error(transparent)]
    Fetch(#[from] Failure),
    /// The cluster has no topic of this name.
    #[error("there is no topic {0:?} on these brokers; check its spelling, and --brokers")]
    NoTopic(TopicName),
    /// The topic has fewer partitions.
    #[error("{topic} has no partition {index}; it has {count}, which are numbered from 0")]
    NoPartition {
        /// The topic.
        topic: TopicName,
        /// The partition that was asked for.
        index: i32,
        /// How many it has.
        count: i32,
    },
}

/// One message, with its place.
#[derive(Clone, Default)]
pub struct SampledMessage {
    /// The number of its partition.
    pub partition: i32,
    /// Its offset there.
    pub offset: i64,
    /// Milliseconds from the Unix epoch.
    pub timestamp: Option<i64>,
    /// `None` is a null key.
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// Names and values, in order.
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    /// Why it could not be read, in which case its value is empty.
    pub unread_reason: Option<String>,
}

impl SampledMessage {
    pub(crate) fn copy(partition: TopicPartition, messages: &Messages, index: usize) -> Self {
        let message = messages.get(index);
        let headers = messages.headers(index);
        Self {
            partition: partition.index,
            offset: message.offset,
            timestamp: message.timestamp,
            key: message.key.map(Vec::from),
            value: message.value.map(Vec::from),
            headers: headers
                .map(|(name, value)| (name.to_vec(), value.to_vec()))
                .collect(),
            unread_reason: messages.unread_reason(index).map(String::from),
        }
    }

    /// Adds it to the end of a list, as the decoder takes it.
    pub(crate) fn push_to(&self, messages: &mut Messages) {
        if let Some(reason) = &self.unread_reason {
            messages.push_unread(self.offset, self.timestamp, reason.clone());
            return;
        }
        messages.push(weirhouse_model::Message {
            offset: self.offset,
            timestamp: self.timestamp,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
        });
        for (name, value) in &self.headers {
            messages.push_header(name, value);
        }
    }

    /// Its value, which is empty in a tombstone.
    pub fn bytes(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }
}

/// Messages of one topic. It has none if the topic is empty.
pub struct TopicSample {
    /// Where they are from.
    pub topic: TopicName,
    /// Each is here once.
    pub messages: Vec<SampledMessage>,
}

impl TopicSample {
    /// The newest `count` messages of the topic, or of one partition, with the oldest of them first.
    pub fn recent(
        connections: &Connections,
        topic: TopicName,
        partition: Option<i32>,
        count: u32,
    ) -> Result<Self, SampleError> {
        let logs = read_logs(connections, topic, partition)?;
        let wanted = count as usize;

        let mut messages = Vec::new();
        for factor in WINDOW_FACTORS {
            let length = i64::from(count) * factor;
            let windows: Vec<Range> = logs.iter().map(|log| last_of(log, length)).collect();
            messages = read_windows(connections, &windows, usize::MAX, RECENT_BYTES)?;
            if messages.len() >= wanted || windows == logs {
                break;
            }
        }
        Ok(Self {
            topic,
            messages: newest(messages, wanted),
        })
    }

    /// About `count` messages from the beginning, the middle and the end of every partition, in offset order.
    pub fn spread(
        connections: &Connections,
        topic: TopicName,
        count: u32,
    ) -> Result<Self, SampleError> {
        let logs = read_logs(connections, topic, None)?;
        let share = (count as usize).div_ceil(SPREAD_PASSES * logs.len().max(1));
        let windows: Vec<[Range; SPREAD_PASSES]> =
            logs.iter().map(|log| spread_over(log, share)).collect();

        let mut messages = Vec::new();
        let mut last_failure = None;
        for pass in 0..SPREAD_PASSES {
            let of_pass: Vec<Range> = windows.iter().map(|windows| windows[pass]).collect();
            match read_windows(connections, &of_pass, share, SPREAD_BYTES / SPREAD_PASSES) {
                Ok(read) => messages.extend(read),
                // Retention may just have deleted a partition's beginning.
                Err(failure) => {
                    tracing::warn!(%failure, "a part of the sample could not be read");
                    last_failure = Some(failure);
                }
            }
        }
        if messages.is_empty()
            && let Some(failure) = last_failure
        {
            return Err(failure.into());
        }
        messages.sort_by_key(|message| (message.partition, message.offset));
        Ok(Self { topic, messages })
    }

    /// A few recent messages of each topic that the pattern matches, or of the first ones by name if there are many.
    pub fn of_each_match(
        connections: &Connections,
        pattern: &TopicPattern,
    ) -> Result<Vec<Self>, SampleError> {
        let mut names = Cluster::connect(&connections.config().kafka, None)?.topic_names()?;
        names.retain(|name| pattern.matches(name));
        names.sort();

        let deadline = Instant::now() + 3 * PASS_TIMEOUT;
        let mut bytes = 0;
        let mut samples = Vec::new();
        for name in &names {
            if Instant::now() > deadline || bytes > RECENT_BYTES {
                tracing::warn!(
                    "only {} of the {} topics are sampled",
                    samples.len(),
                    names.len()
                );
                break;
            }
            let sample = Self::recent(
                connections,
                TopicName::new(name),
                None,
                MESSAGES_OF_EACH_MATCH,
            )?;
            bytes += sample
                .messages
                .iter()
                .map(|message| message.bytes().len())
                .sum::<usize>();
            samples.push(sample);
        }
        Ok(samples)
    }

    /// The messages that are neither empty nor tombstones.
    pub(crate) fn with_values(&self) -> Vec<&SampledMessage> {
        let messages = self.messages.iter();
        messages
            .filter(|message| !message.bytes().is_empty())
            .collect()
    }

    /// A sample of one partition of the topic `t`, for tests.
    #[cfg(test)]
    pub(crate) fn of_values(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut messages = Vec::new();
        for (value, offset) in values.into_iter().zip(0..) {
            messages.push(SampledMessage {
                offset,
                value: Some(value.as_ref().to_vec()),
                ..SampledMessage::default()
            });
        }
        Self {
            topic: TopicName::new("t"),
            messages,
        }
    }
}

/// The offsets of each partition that has any.
fn read_logs(
    connections: &Connections,
    topic: TopicName,
    only_partition: Option<i32>,
) -> Result<Vec<Range>, SampleError> {
    let cluster = Cluster::connect(&connections.config().kafka, None)?;
    let count = match cluster.describe_topics(&[topic])?.remove(&topic) {
        Some(Ok(description)) => description.partition_count(),
        Some(Err(error)) if !error.is_missing_topic() => return Err(error.into()),
        _ => return Err(SampleError::NoTopic(topic)),
    };
    let partitions: Vec<TopicPartition> = match only_partition {
        Some(index) if (0..count).contains(&index) => vec![topic.partition(index)],
        Some(index) => {
            return Err(SampleError::NoPartition {
                topic,
                index,
                count,
            });
        }
        None => topic.partitions(count).collect(),
    };

    let starts = cluster.offsets(&partitions, Start::Earliest)?;
    let ends = cluster.offsets(&partitions, Start::Latest)?;
    let logs = partitions.into_iter().map(|partition| Range {
        partition,
        start: starts[&partition],
        end: ends[&partition],
    });
    Ok(logs.filter(|log| !log.is_empty()).collect())
}

fn last_of(log: &Range, length: i64) -> Range {
    Range {
        start: log.start.max(log.end - length),
        ..*log
    }
}

/// Three windows that cover a partition and do not overlap. The first `share` messages of each are its sample.
///
/// The last has `share` offsets. The others reach up to the next, so that a compacted log still fills them.
fn spread_over(log: &Range, share: usize) -> [Range; SPREAD_PASSES] {
    let last = last_of(log, share as i64);
    let middle = log.start + (last.start - log.start) / 2;
    let first = Range {
        end: middle,
        ..*log
    };
    let second = Range {
        start: middle,
        end: last.start,
        ..*log
    };
    [first, second, last]
}

/// Reads up to `count` messages from the start of each window, and gives each window an equal share of `bytes`.
///
/// A message may overstep its window's share, so that large ones are sampled too. When time is up, it gives what it has.
fn read_windows(
    connections: &Connections,
    windows: &[Range],
    count: usize,
    bytes: usize,
) -> Result<Vec<SampledMessage>, Failure> {
    let host = connections.host();
    let account = host.budget().open_account(Arc::default());
    let mut reader = RangeReader::new(host, account, windows);
    let bytes_of_each = bytes / windows.len().max(1);
    let deadline = Instant::now() + PASS_TIMEOUT;

    let mut messages = Vec::new();
    let mut total_bytes = 0;
    let mut taken = BTreeMap::<TopicPartition, Taken>::new();
    while total_bytes < bytes {
        let next = async { tokio::time::timeout_at(deadline, reader.next()).await };
        let chunk = match connections.block_on(next) {
            Ok(chunk) => chunk?,
            Err(_) if messages.is_empty() => return Err(Failure::try_again(NO_MESSAGE_IN_TIME)),
            Err(_) => {
                tracing::warn!("Kafka is slow, so some partitions are missing from the sample");
                None
            }
        };
        let Some(chunk) = chunk else {
            break;
        };

        let taken = taken.entry(chunk.partition).or_default();
        for index in 0..chunk.messages.len() {
            if taken.messages >= count || taken.bytes > bytes_of_each {
                reader.stop(chunk.partition);
                break;
            }
            let size = chunk.messages.bytes_of(index..index + 1);
            taken.messages += 1;
            taken.bytes += size;
            total_bytes += size;
            messages.push(SampledMessage::copy(
                chunk.partition,
                &chunk.messages,
                index,
            ));
        }
    }
    Ok(messages)
}

/// How much has been read of one window.
#[derive(Default)]
struct Taken {
    messages: usize,
    bytes: usize,
}

/// The last `count` by time. Each partition's stay in offset order, even where their times go back.
fn newest(mut messages: Vec<SampledMessage>, count: usize) -> Vec<SampledMessage> {
    messages.sort_by_key(|message| (message.partition, message.offset));
    let mut latest_times = BTreeMap::new();
    let mut timed = Vec::new();
    for message in messages {
        let latest = latest_times.entry(message.partition).or_insert(None);
        *latest = message.timestamp.max(*latest);
        timed.push((*latest, message));
    }
    timed.sort_by_key(|(time, _)| *time);

    let surplus = timed.len().saturating_sub(count);
    let kept = timed.into_iter().skip(surplus);
    kept.map(|(_, message)| message).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(start: i64, end: i64, share: usize) -> [(i64, i64); 3] {
        let log = Range {
            partition: TopicName::new("t").partition(0),
            start,
            end,
        };
        spread_over(&log, share).map(|window| (window.start, window.end))
    }

    #[test]
    fn windows_begin_at_the_start_and_the_middle_and_just_before_the_end() {
        assert_eq!(
            windows(100, 1110, 10),
            [(100, 600), (600, 1100), (1100, 1110)]
        );
        assert_eq!(windows(3, 5, 10), [(3, 3), (3, 3), (3, 5)]);
    }

    #[test]
    fn the_newest_messages_keep_each_partitions_order() {
        let message = |partition, offset, time| SampledMessage {
            partition,
            offset,
            timestamp: Some(time),
            ..SampledMessage::default()
        };
        let messages = vec![message(0, 0, 9), message(0, 1, 1), message(1, 0, 5)];

        let kept = newest(messages, 2);

        let places = Vec::from_iter(kept.iter().map(|kept| (kept.partition, kept.offset)));
        assert_eq!(places, [(0, 0), (0, 1)]);
    }
}
