//! How far cursors are behind, and how near retention is, by what Kafka says.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_kafka::Retention;
use weirhouse_model::{Start, TopicName, TopicPartition};

use super::{CursorStatus, State, ViewStatus};
use crate::Host;
use crate::fetcher::{Feed, FeedKind, NO_LIMIT};
use crate::group::{Cluster, Topics, available_offsets};

/// Seconds after which a partition's end is too old to give its lag.
const STALE_AFTER: f64 = 15.0;
/// How long a message's timestamp is waited for.
const TIMESTAMP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
struct Bounds {
    earliest: i64,
    /// The offset after the last message.
    end: i64,
    read_at: f64,
}

/// What Kafka last said of some partitions, from which lag is measured. Times are Unix seconds.
#[derive(Clone, Default)]
pub struct Watermarks {
    bounds: BTreeMap<TopicPartition, Bounds>,
    /// `None` where this user may not read the topic's settings.
    retention: BTreeMap<TopicName, Option<Retention>>,
    /// The Kafka timestamp of the message at each of some cursors.
    timestamps: BTreeMap<(TopicPartition, i64), Option<f64>>,
}

impl Watermarks {
    /// Reads each partition's first and end offsets, and its topic's retention if that is not known.
    /// Returns the partitions that Kafka gave no offsets for.
    pub async fn read_bounds(
        &mut self,
        cluster: &dyn Cluster,
        topics: &Topics,
        partitions: &[TopicPartition],
        now: f64,
    ) -> Vec<TopicPartition> {
        let earliest = available_offsets(cluster, topics, partitions, Start::Earliest).await;
        let answering: Vec<TopicPartition> = earliest.keys().copied().collect();
        let ends = available_offsets(cluster, topics, &answering, Start::Latest).await;
        let mut unanswered = Vec::new();
        for partition in partitions {
            let Some((&earliest, &end)) = earliest.get(partition).zip(ends.get(partition)) else {
                unanswered.push(*partition);
                continue;
            };
            let bounds = Bounds {
                earliest,
                end,
                read_at: now,
            };
            self.bounds.insert(*partition, bounds);
            if let Entry::Vacant(entry) = self.retention.entry(partition.topic) {
                entry.insert(cluster.retention(partition.topic).await.ok());
            }
        }
        unanswered
    }

    /// The partition's first offset, if its bounds have been read.
    pub fn earliest(&self, partition: TopicPartition) -> Option<i64> {
        Some(self.bounds.get(&partition)?.earliest)
    }

    /// Has the topics' settings read again with their next bounds.
    pub(super) fn forget_retention(&mut self) {
        self.retention.clear();
    }

    /// Reads the message at each of these offsets, unless it has already. It forgets all others.
    pub async fn read_timestamps(
        &mut self,
        host: &Host,
        cursors: &BTreeSet<(TopicPartition, i64)>,
    ) {
        self.timestamps.retain(|cursor, _| cursors.contains(cursor));
        let mut wanted = BTreeMap::<TopicPartition, Vec<i64>>::new();
        for &(partition, offset) in cursors {
            if !self.timestamps.contains_key(&(partition, offset)) {
                wanted.entry(partition).or_default().push(offset);
            }
        }
        if wanted.is_empty() {
            return;
        }

        // A feed is at one offset of a partition at a time: here, at the last of its list.
        let mut feed = Feed::open(
            host.services().fetcher.clone(),
            FeedKind::Peek,
            host.budget().open_account(Arc::default()),
        );
        for (partition, offsets) in &wanted {
            if let Some(&offset) = offsets.last() {
                feed.start(*partition, offset, NO_LIMIT, Duration::ZERO);
            }
        }

        let clock = host.clock();
        while wanted.values().any(|offsets| !offsets.is_empty()) {
            let delivery = tokio::select! {
                biased;
                delivery = feed.next() => delivery,
                () = clock.sleep(TIMESTAMP_TIMEOUT) => return,
            };
            let partition = delivery.partition;
            let millis = match delivery.chunk {
                Ok(chunk) if !chunk.messages.is_empty() => chunk.messages.get(0).timestamp,
                _ => None,
            };
            let timestamp = millis.map(|millis| millis as f64 / 1e3);

            let offsets = wanted.entry(partition).or_default();
            if let Some(offset) = offsets.pop() {
                self.timestamps.insert((partition, offset), timestamp);
            }
            match offsets.last() {
                Some(next) => feed.start(partition, *next, NO_LIMIT, Duration::ZERO),
                None => feed.stop(partition),
            }
        }
    }

    /// Fills in the lag of a view and of its cursors. It keeps a `lag_unknown` that is set.
    pub fn measure(&self, view: &mut ViewStatus, now: f64) {
        for cursor in &mut view.cursors {
            self.measure_cursor(cursor, view.state, now);
        }
        view.lag = view.cursors.iter().map(|cursor| cursor.lag).sum();
        view.lag_unknown |= view.cursors.iter().any(|cursor| cursor.lag_unknown);
        view.lag_seconds = view
            .cursors
            .iter()
            .filter_map(|cursor| cursor.lag_seconds)
            .reduce(f64::max);
    }

    fn measure_cursor(&self, cursor: &mut CursorStatus, state: State, now: f64) {
        let partition = cursor.topic_partition();
        let bounds = self.bounds.get(&partition);
        cursor.lag_unknown |= bounds.is_none_or(|bounds| now > bounds.read_at + STALE_AFTER);
        cursor.earliest = bounds.map_or(0, |bounds| bounds.earliest);
        cursor.end = bounds.map_or(0, |bounds| bounds.end).max(cursor.offset);
        cursor.lag = cursor.end - cursor.offset;
        if cursor.oldest_at.is_none() {
            cursor.oldest_at = self
                .timestamps
                .get(&(partition, cursor.offset))
                .copied()
                .flatten();
        }
        cursor.lag_seconds = match cursor.oldest_at {
            Some(oldest_at) => Some((now - oldest_at).max(0.0)),
            None if cursor.lag == 0 && !cursor.lag_unknown => Some(0.0),
            None => None,
        };
        if state != State::Removed {
            let retention = self.retention.get(&partition.topic).copied().flatten();
            cursor.retention = retention_risk(cursor, retention, state);
        }
    }
}

/// A warning if retention has passed the cursor, or if the oldest unstored message is past half the
/// retention time. Failing that, it warns of a stalled view in the older half of a log that may be
/// trimmed by size.
fn retention_risk(
    cursor: &CursorStatus,
    retention: Option<Retention>,
    state: State,
) -> Option<String> {
    let CursorStatus {
        offset,
        earliest,
        end,
        ..
    } = *cursor;
    if offset < earliest {
        return Some(format!(
            "retention has removed offsets {offset} to {earliest}, which the view has not stored"
        ));
    }
    if let Some(millis) = retention.and_then(|retention| retention.millis) {
        let kept = millis as f64 / 1e3;
        let age = cursor.lag_seconds.unwrap_or(0.0);
        if cursor.lag > 0 && age > kept / 2.0 {
            return Some(format!(
                "its oldest unstored message is {age:.0} s old, and the topic keeps {kept:.0} s"
            ));
        }
    }

    // Without an age to go by, all that shows is that Kafka deletes, and how much is left before
    // the cursor.
    let is_by_size = retention.is_none_or(|retention| retention.bytes.is_some());
    let is_stalled = !matches!(state, State::Running | State::CatchingUp);
    let before = offset - earliest;
    let after = end - offset;
    let is_in_older_half = before < (end - earliest) / 2;
    if is_by_size && is_stalled && earliest > 0 && is_in_older_half {
        return Some(format!(
            "the partition is being trimmed, and has {before} offsets before the cursor and \
             {after} after it"
        ));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_is_unknown_without_a_recent_end_and_never_a_false_zero() {
        let topic = TopicName::new("t");
        let mut watermarks = Watermarks::default();
        watermarks.bounds.insert(
            topic.partition(0),
            Bounds {
                earliest: 0,
                end: 10,
                read_at: 100.0,
            },
        );

        let measure = |partition, now| {
            let cursors = vec![CursorStatus::new(topic.partition(partition), 10)];
            let mut view = ViewStatus {
                cursors,
                ..ViewStatus::default()
            };
            watermarks.measure(&mut view, now);
            (view.lag_unknown, view.lag_seconds)
        };

        assert_eq!(measure(0, 101.0), (false, Some(0.0)));
        assert_eq!(measure(0, 101.0 + STALE_AFTER), (true, None));
        assert_eq!(measure(1, 101.0), (true, None));
    }
}
