//! What became of messages and rows. The JSON of [`Counts`] is public: a field may be added, and none may change.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weirhouse_sandbox::Counters;

/// What one step has done with its rows.
#[derive(Clone, Debug, Default)]
pub struct StepCounts {
    /// The rows that it was given.
    pub rows_in: u64,
    /// The rows that it handed on, over all its outputs.
    pub rows_out: u64,
    /// The decoded rows of which it made dead letters.
    pub rows_rejected: u64,
    /// In the plugin, in checking its output, and in copying the columns that it passes on.
    pub cpu_time: Duration,
    /// What the plugin has counted.
    pub counters: Counters,
    /// Whether it gave rows without origins, which depend on how its input is cut into batches.
    pub is_aggregate: bool,
}

impl AddAssign<&Self> for StepCounts {
    fn add_assign(&mut self, other: &Self) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.rows_rejected += other.rows_rejected;
        self.cpu_time += other.cpu_time;
        self.counters.merge(&other.counters);
        self.is_aggregate |= other.is_aggregate;
    }
}

/// What a view has done with its messages.
///
/// `messages = messages_decoded + messages_empty + messages_rejected`, and `rows_in = rows_used +
/// rows_filtered + rows_rejected`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Blocks that were stored.
    pub blocks: u64,
    /// INSERTs of rows: one for each block and table that had any. Retries and dead letters do not
    /// count.
    pub inserts: u64,
    /// Kafka messages that were read.
    pub messages: u64,
    /// Messages that gave at least one row.
    pub messages_decoded: u64,
    /// Messages that gave no row and no error, such as an empty array.
    pub messages_empty: u64,
    /// Messages that did not decode, and became dead letters.
    pub messages_rejected: u64,
    /// Decoded rows, before any step.
    pub rows_in: u64,
    /// Of those, the rows that gave at least one row of output.
    pub rows_used: u64,
    /// Of those, the rows that a step left out on purpose.
    pub rows_filtered: u64,
    /// Of those, the rows that became dead letters.
    pub rows_rejected: u64,
    /// Rows that were inserted, over all of the view's tables.
    pub rows_out: u64,
    /// CPU time in the view's plugins and in checking their output.
    pub plugin_seconds: f64,
    /// CPU time in sorting, encoding and compressing blocks.
    pub encode_seconds: f64,
    /// Wall time of the inserts that succeeded.
    pub insert_seconds: f64,
}

impl Counts {
    fn combine(
        self,
        other: Self,
        counts: fn(u64, u64) -> u64,
        seconds: fn(f64, f64) -> f64,
    ) -> Self {
        Self {
            blocks: counts(self.blocks, other.blocks),
            inserts: counts(self.inserts, other.inserts),
            messages: counts(self.messages, other.messages),
            messages_decoded: counts(self.messages_decoded, other.messages_decoded),
            messages_empty: counts(self.messages_empty, other.messages_empty),
            messages_rejected: counts(self.messages_rejected, other.messages_rejected),
            rows_in: counts(self.rows_in, other.rows_in),
            rows_used: counts(self.rows_used, other.rows_used),
            rows_filtered: counts(self.rows_filtered, other.rows_filtered),
            rows_rejected: counts(self.rows_rejected, other.rows_rejected),
            rows_out: counts(self.rows_out, other.rows_out),
            plugin_seconds: seconds(self.plugin_seconds, other.plugin_seconds),
            encode_seconds: seconds(self.encode_seconds, other.encode_seconds),
            insert_seconds: seconds(self.insert_seconds, other.insert_seconds),
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add, f64::add);
    }
}

/// No count goes below zero.
impl Sub for Counts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub, |now, then| {
            (now - then).max(0.0)
        })
    }
}
