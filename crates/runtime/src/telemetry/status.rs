//! What a host says of itself. The JSON of these types is public: a field may be added, and none may change.
//!
//! Times are seconds from the Unix epoch, and counts run from the host's start.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weirhouse_kafka::Connection;
use weirhouse_model::{TopicName, TopicPartition};
use weirhouse_transform::Counts;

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
    /// Why the last reload was refused, until one is applied.
    pub reload_refused: Option<Notice>,
    /// The outage that a reload waits for the end of.
    pub reload_waiting: Option<Notice>,
    /// Lines that were dropped because stderr did not take them.
    pub log_lines_dropped: u64,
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
    /// Why none of its views can go on: it has not started, is not in its group, or gets no answer from Kafka.
    pub trouble: Option<Notice>,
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
    /// Those that fetch, which all streams of a host share.
    pub connections: Vec<Connection>,
    pub errors: VecDeque<Notice>,
    /// The first of each recent block's.
    pub dead_letters: VecDeque<Notice>,
    pub history: VecDeque<Sample>,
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
        match self {
            Self::Running => "running",
            Self::CatchingUp => "catching_up",
            Self::Waiting => "waiting",
            Self::Held => "held",
            Self::Paused => "paused",
            Self::Removed => "removed",
            Self::Unknown => "unknown",
        }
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
    /// Whether `lag` may be too low, since some partition's part in it is not known.
    pub lag_unknown: bool,
    pub lag_seconds: Option<f64>,
    pub cursors: Vec<CursorStatus>,
    pub last_stored_at: Option<f64>,
    /// Of its stored blocks.
    pub counts: Counts,
    /// For each of [`DELAY_BUCKETS`], the blocks whose oldest message was that old when they were stored.
    pub delays: [u64; DELAY_BUCKETS.len()],
    pub delay_seconds: f64,
}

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
    /// Whether Kafka has not said lately where the partition ends. `earliest`, `end` and `lag` are then the last known.
    pub lag_unknown: bool,
    /// The age of the oldest message that the view has not stored.
    pub lag_seconds: Option<f64>,
    /// That message's Kafka timestamp.
    pub oldest_at: Option<f64>,
    /// Why retention may soon remove messages that the view has not stored, or that it has.
    pub retention: Option<String>,
}

impl CursorStatus {
    pub fn new(partition: TopicPartition, offset: i64) -> Self {
        Self {
            topic: partition.topic.to_string(),
            partition: partition.index,
            offset,
            ..Self::default()
        }
    }

    pub fn topic_partition(&self) -> TopicPartition {
        TopicName::new(&self.topic).partition(self.partition)
    }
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

impl Notice {
    pub fn new(at: f64, reason: impl ToString) -> Self {
        Self {
            at,
            reason: reason.to_string(),
            ..Self::default()
        }
    }

    pub fn on(self, partition: TopicPartition) -> Self {
        Self {
            topic: Some(partition.topic.to_string()),
            partition: Some(partition.index),
            ..self
        }
    }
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
        let mut samples = Vec::new();
        for sample in &self.history {
            if let Some(of_view) = sample.views.iter().find(|of_view| of_view.name == view) {
                samples.push((sample, of_view));
            }
        }
        let (last, last_of_view) = samples.last()?;
        let old_enough = samples
            .iter()
            .rfind(|(sample, _)| sample.at <= last.at - seconds);
        let (first, first_of_view) = old_enough.or(samples.first())?;
        (last.at > first.at).then(|| Change {
            seconds: last.at - first.at,
            counts: last_of_view.counts - first_of_view.counts,
            decode_seconds: last.decode_seconds - first.decode_seconds,
            lag_before: first_of_view.lag,
            lag: last_of_view.lag,
        })
    }
}
