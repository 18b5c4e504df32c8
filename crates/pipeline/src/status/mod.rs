//! What a host says of itself. The JSON of these types is public: a field may be added, and none may change.
//!
//! Times are seconds from the Unix epoch, and counts run from the host's start.

mod lag;
mod monitor;

use std::collections::VecDeque;

pub use lag::{GroupStatus, MemberStatus};
pub use monitor::Board;
use serde::{Deserialize, Serialize};
pub use weirhouse_kafka::Connection;

/// The upper ends of [`ViewStatus::delays`], in seconds.
pub const DELAY_BUCKETS: [f64; 12] = [
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.0,
    5.0,
    15.0,
    60.0,
    300.0,
    3600.0,
    f64::INFINITY,
];

pub fn now() -> f64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

/// Adds to a list that keeps only its last `most` entries.
pub(crate) fn remember<T>(list: &mut VecDeque<T>, most: usize, entry: T) {
    list.drain(..(list.len() + 1).saturating_sub(most));
    list.push_back(entry);
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostStatus {
    pub version: String,
    pub now: f64,
    pub started_at: f64,
    /// Empty when it is ready.
    pub not_ready: Vec<String>,
    pub workers: usize,
    pub resident_bytes: u64,
    pub memory_budget_bytes: usize,
    /// The last 12 hours. A minute with no work is left out.
    pub pool: Vec<PoolMinute>,
    pub streams: Vec<StreamStatus>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolMinute {
    /// Minutes from the Unix epoch.
    pub minute: u64,
    pub jobs: u64,
    /// Over all workers.
    pub busy_seconds: f64,
    /// What the jobs waited for a worker.
    pub wait_seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamStatus {
    pub name: String,
    pub group: String,
    pub flush_seconds: f64,
    pub last_poll_at: f64,
    pub last_commit_at: Option<f64>,
    pub commits: u64,
    pub commit_failures: u64,
    /// Why the last commit failed, if it did.
    pub commit_error: Option<Notice>,
    /// Assignments and revokes, and when the last of them were.
    pub rebalances: u64,
    pub rebalanced_at: VecDeque<f64>,
    /// Messages decoded, a second time too if a view reads them on its own.
    pub messages: u64,
    /// CPU time.
    pub decode_seconds: f64,
    pub buffered_bytes: usize,
    pub views: Vec<ViewStatus>,
    pub connections: Vec<Connection>,
    pub errors: VecDeque<Notice>,
    /// The first of each recent block's.
    pub dead_letters: VecDeque<Notice>,
    pub history: VecDeque<Sample>,
}

impl StreamStatus {
    pub(crate) fn view(&mut self, name: &str) -> Option<&mut ViewStatus> {
        self.views.iter_mut().find(|view| view.name == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Running,
    /// It reads on its own, behind the other views.
    CatchingUp,
    /// Something failed that may pass by itself.
    Waiting,
    Held,
    Paused,
    /// Kafka has its cursor, and the config lacks it.
    Removed,
    /// No host has said.
    Unknown,
}

impl State {
    pub fn name(self) -> &'static str {
        [
            "running",
            "catching_up",
            "waiting",
            "held",
            "paused",
            "removed",
            "unknown",
        ][self as usize]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewStatus {
    pub name: String,
    /// Its fingerprint.
    pub version: String,
    pub state: State,
    /// Why it is held or waiting.
    pub trouble: Option<Notice>,
    pub lag: i64,
    pub lag_seconds: Option<f64>,
    pub cursors: Vec<CursorStatus>,
    pub last_stored_at: Option<f64>,
    pub counts: Counts,
    /// For each of [`DELAY_BUCKETS`], the blocks whose oldest message was that old when they were stored.
    pub delays: [u64; DELAY_BUCKETS.len()],
    pub delay_seconds: f64,
}

/// What became of the messages in a view's stored blocks.
///
/// `messages = messages_decoded + messages_empty + messages_rejected`, and
/// `rows_in = rows_used + rows_filtered + rows_rejected`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub blocks: u64,
    pub inserts: u64,
    pub messages: u64,
    pub messages_decoded: u64,
    pub messages_empty: u64,
    pub messages_rejected: u64,
    pub rows_in: u64,
    pub rows_used: u64,
    pub rows_filtered: u64,
    pub rows_rejected: u64,
    pub rows_out: u64,
    /// CPU time in the plugin and in checking its output.
    pub plugin_seconds: f64,
    /// CPU time.
    pub encode_seconds: f64,
    /// Wall time.
    pub insert_seconds: f64,
}

macro_rules! each_count {
    ($trait:ident, $method:ident, $combine:expr) => {
        each_count!($trait, $method, $combine; blocks inserts messages messages_decoded messages_empty messages_rejected
            rows_in rows_used rows_filtered rows_rejected rows_out plugin_seconds encode_seconds insert_seconds);
    };
    ($trait:ident, $method:ident, $combine:expr; $($count:ident)*) => {
        impl std::ops::$trait for Counts {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self { $($count: $combine(self.$count as f64, other.$count as f64) as _),* }
            }
        }
    };
}

each_count!(Add, add, |own: f64, other: f64| own + other);
each_count!(Sub, sub, |own: f64, other: f64| (own - other).max(0.0));

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CursorStatus {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// The partition's first offset, and the one after its last.
    pub earliest: i64,
    pub end: i64,
    /// In offsets, which may be more than the messages.
    pub lag: i64,
    /// The age of the oldest message that the view has not stored.
    pub lag_seconds: Option<f64>,
    /// That message's Kafka timestamp.
    pub oldest_at: Option<f64>,
    /// Why retention may soon remove messages that the view has not stored, or that it has.
    pub retention: Option<String>,
}

/// An error or a dead letter. An error with no view is Kafka's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub at: f64,
    pub view: Option<String>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub at: f64,
    pub decode_seconds: f64,
    pub views: Vec<ViewSample>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewSample {
    pub name: String,
    pub lag: i64,
    pub counts: Counts,
}

/// What changed for a view over some recent time.
pub struct Change {
    pub seconds: f64,
    pub counts: Counts,
    pub decode_seconds: f64,
    pub lag_before: i64,
    pub lag: i64,
}

impl StreamStatus {
    /// From the newest sample that is at least `seconds` old, or else the oldest, to the last.
    pub fn change(&self, view: &str, seconds: f64) -> Option<Change> {
        let samples = self
            .history
            .iter()
            .filter_map(|sample| Some((sample, sample.views.iter().find(|own| own.name == view)?)));
        let (last, now) = samples.clone().next_back()?;
        let (first, then) = samples
            .clone()
            .rfind(|(sample, _)| sample.at <= last.at - seconds)
            .or(samples.clone().next())?;
        (last.at > first.at).then(|| Change {
            seconds: last.at - first.at,
            counts: now.counts - then.counts,
            decode_seconds: last.decode_seconds - first.decode_seconds,
            lag_before: then.lag,
            lag: now.lag,
        })
    }
}
