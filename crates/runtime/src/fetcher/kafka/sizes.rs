//! Shares out the memory for what librdkafka fetches ahead, which is outside the budget.

use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_kafka::LARGEST_FETCH;
use weirhouse_ledger::Time;
use weirhouse_model::TopicName;

use super::compression::{SMALLEST_FETCH, TopicCompression};
use crate::fetcher::FeedKind;

/// Fetches shrink at once, and grow only after this long, since each change has partitions fetched
/// again.
const GROW_AFTER: Duration = Duration::from_secs(5);

/// How one feed is to fetch one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FetchPlan {
    pub fetch_bytes: usize,
    /// Whether the topic's partitions are split between two clients.
    pub is_split: bool,
}

/// The feeds that may fetch at once get equal parts of an allowance, and each topic the largest
/// fetch that fits one.
pub(super) struct FetchSizes {
    allowance: usize,
    topics: BTreeMap<TopicName, TopicCompression>,
    /// How many equal parts the allowance is divided into.
    parts: usize,
    /// When that many parts were last needed.
    parts_needed_at: Time,
}

impl FetchSizes {
    pub(super) fn new(allowance: usize) -> Self {
        Self {
            allowance,
            topics: BTreeMap::new(),
            parts: 1,
            parts_needed_at: Time::ZERO,
        }
    }

    pub(super) fn allowance(&self) -> usize {
        self.allowance
    }

    pub(super) fn set_allowance(&mut self, allowance: usize) {
        self.allowance = allowance;
    }

    /// A topic that is new begins unmeasured.
    pub(super) fn topic(&mut self, now: Time, topic: TopicName) -> &mut TopicCompression {
        self.topics
            .entry(topic)
            .or_insert_with(|| TopicCompression::new(now))
    }

    pub(super) fn fetch_bytes(&self, topic: TopicName) -> usize {
        match self.topics.get(&topic) {
            Some(compression) => compression.fetch_bytes(self.allowance / self.parts),
            None => SMALLEST_FETCH,
        }
    }

    pub(super) fn plan(&self, kind: FeedKind, topic: TopicName) -> FetchPlan {
        match kind {
            FeedKind::Bulk => FetchPlan {
                fetch_bytes: self.fetch_bytes(topic),
                is_split: self.is_split(topic),
            },
            FeedKind::Peek => FetchPlan {
                fetch_bytes: SMALLEST_FETCH,
                is_split: false,
            },
        }
    }

    /// A client has one fetch in flight to each broker, and idles for its round trip. A feed that
    /// has the allowance to itself fills that gap with a second client.
    fn is_split(&self, topic: TopicName) -> bool {
        let fits_twice = |compression: &TopicCompression| {
            compression.fetch_bytes(self.allowance / 2) == LARGEST_FETCH
        };
        self.parts == 1 && self.topics.get(&topic).is_some_and(fits_twice)
    }

    /// Divides the allowance between this many feeds: at once if they are more than before, and after
    /// `GROW_AFTER` if they are fewer. Returns whether some fetch size may have changed.
    pub(super) fn share_between(&mut self, now: Time, feeds: usize) -> bool {
        let parts = feeds.max(1);
        if parts < self.parts && now < self.parts_needed_at + GROW_AFTER {
            return false;
        }
        let has_changed = parts != self.parts;
        self.parts = parts;
        self.parts_needed_at = now;
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fetches_shrink_as_soon_as_more_feeds_are_busy_and_grow_back_later() {
        let topic = TopicName::new("t");
        let mut sizes = FetchSizes::new(96 << 20);
        sizes.topic(Time::ZERO, topic).record(Time::ZERO, 1 << 20);
        sizes.topic(Time::ZERO, topic).finish_measurement(Some(4.0));
        assert_eq!(sizes.fetch_bytes(topic), LARGEST_FETCH);
        assert!(sizes.is_split(topic));

        assert_eq!(
            sizes.plan(FeedKind::Peek, topic).fetch_bytes,
            SMALLEST_FETCH
        );

        assert!(sizes.share_between(Time::ZERO, 20));
        assert_eq!(sizes.fetch_bytes(topic), 512 << 10);
        assert!(!sizes.is_split(topic));

        assert!(!sizes.share_between(GROW_AFTER / 2, 1));
        assert!(sizes.share_between(GROW_AFTER, 1));
        assert_eq!(sizes.fetch_bytes(topic), LARGEST_FETCH);
        assert!(sizes.is_split(topic));
    }
}
