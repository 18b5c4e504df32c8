//! Sizes each topic's fetches by how much its messages grow when they are decompressed.
//!
//! Kafka limits a fetch in compressed bytes, and librdkafka decompresses a whole response at once.
//! A megabyte of repetitive text can become gigabytes. So a topic starts with fetches of about one
//! record batch, and gets larger ones only once its expansion has been measured.

use std::time::Duration;

use weirhouse_kafka::{LARGEST_FETCH, queue_bytes};
use weirhouse_ledger::Time;

pub(super) const SMALLEST_FETCH: usize = 2 << 10;
/// The largest fetch for a topic that has delivered too little for its measurement to be trusted.
const CAUTIOUS_FETCH: usize = 64 << 10;
const FETCH_SIZES: [usize; 5] = [
    LARGEST_FETCH,
    2 << 20,
    512 << 10,
    CAUTIOUS_FETCH,
    SMALLEST_FETCH,
];
/// Measurements that differ by less than this part are taken to be the same, so that the size does
/// not swing.
const NOISE: f64 = 0.2;

/// A topic is measured once it has given this much, and then ever more rarely.
const FIRST_MEASUREMENT_BYTES: usize = 1 << 20;
/// The next measurement comes after this many times the bytes that the topic has delivered so far.
const MEASUREMENT_GAP_FACTOR: usize = 32;
const MOST_BYTES_BETWEEN_MEASUREMENTS: usize = 512 << 20;
/// A topic that delivers slowly, as from a distant broker, is first measured after only this much.
const EARLY_MEASUREMENT_BYTES: usize = 32 << 10;
const EARLY_MEASUREMENT_AFTER: Duration = Duration::from_millis(500);

pub(super) struct TopicCompression {
    first_seen: Time,
    /// The cap on its fetch size, which rises once it has delivered enough to trust a measurement.
    largest_fetch: usize,
    /// Bytes in memory for each byte of the fetch size, as last measured.
    expansion: f64,
    /// The bytes of messages that it has delivered so far, to all of this thread's feeds.
    given_bytes: usize,
    /// The value of `given_bytes` at which it is next measured.
    measure_at: usize,
    was_ever_probed: bool,
    is_being_measured: bool,
}

impl TopicCompression {
    pub(super) fn new(now: Time) -> Self {
        Self {
            first_seen: now,
            largest_fetch: SMALLEST_FETCH,
            expansion: 1.0,
            given_bytes: 0,
            measure_at: FIRST_MEASUREMENT_BYTES,
            was_ever_probed: false,
            is_being_measured: false,
        }
    }

    /// The largest size at which a full queue and one round of responses fit in this much memory.
    pub(super) fn fetch_bytes(&self, memory: usize) -> usize {
        for size in FETCH_SIZES {
            let response_bytes = (size as f64 * self.expansion) as usize;
            if size <= self.largest_fetch && queue_bytes(size) + response_bytes <= memory {
                return size;
            }
        }
        SMALLEST_FETCH
    }

    /// Counts messages that the topic gave. Returns whether the caller must now have it measured.
    pub(super) fn record(&mut self, now: Time, bytes: usize) -> bool {
        self.given_bytes += bytes;
        let is_due_early = !self.was_ever_probed
            && self.given_bytes >= EARLY_MEASUREMENT_BYTES
            && now >= self.first_seen + EARLY_MEASUREMENT_AFTER;
        if self.is_being_measured || !(is_due_early || self.given_bytes >= self.measure_at) {
            return false;
        }
        self.was_ever_probed = true;
        self.is_being_measured = true;
        true
    }

    /// Takes the probe's result, or `None` if it failed, and schedules the next measurement.
    pub(super) fn finish_measurement(&mut self, expansion: Option<f64>) {
        self.is_being_measured = false;
        self.measure_at = self.given_bytes + FIRST_MEASUREMENT_BYTES;
        let Some(expansion) = expansion else { return };
        if (expansion / self.expansion - 1.0).abs() > NOISE {
            self.expansion = expansion;
        }
        if self.given_bytes < FIRST_MEASUREMENT_BYTES {
            self.largest_fetch = CAUTIOUS_FETCH;
        } else {
            self.largest_fetch = LARGEST_FETCH;
            let gap = MEASUREMENT_GAP_FACTOR * self.given_bytes;
            self.measure_at = self.given_bytes + gap.min(MOST_BYTES_BETWEEN_MEASUREMENTS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: usize = 96 << 20;

    fn fetch_size_after(given_bytes: usize, expansion: f64) -> usize {
        let mut topic = TopicCompression::new(Time::ZERO);
        assert!(topic.record(EARLY_MEASUREMENT_AFTER, given_bytes));
        assert_eq!(topic.fetch_bytes(MEMORY), SMALLEST_FETCH);
        topic.finish_measurement(Some(expansion));
        topic.fetch_bytes(MEMORY)
    }

    #[test]
    fn the_more_a_topic_expands_the_smaller_its_fetches_are() {
        let sizes =
            [4.0, 30.0, 100.0, 500.0, 3000.0].map(|expansion| fetch_size_after(1 << 20, expansion));

        assert_eq!(sizes, FETCH_SIZES);
    }

    #[test]
    fn a_few_plain_messages_do_not_earn_the_largest_fetches() {
        assert_eq!(
            fetch_size_after(EARLY_MEASUREMENT_BYTES, 1.0),
            CAUTIOUS_FETCH
        );
    }

    #[test]
    fn a_topic_is_measured_again_and_its_fetches_can_shrink() {
        let mut topic = TopicCompression::new(Time::ZERO);
        assert!(topic.record(Time::ZERO, 1 << 20));
        topic.finish_measurement(Some(1.0));
        assert!(!topic.record(Time::ZERO, 1 << 20));

        assert!(topic.record(Time::ZERO, MOST_BYTES_BETWEEN_MEASUREMENTS));
        topic.finish_measurement(Some(3000.0));

        assert_eq!(topic.fetch_bytes(MEMORY), SMALLEST_FETCH);
    }
}
