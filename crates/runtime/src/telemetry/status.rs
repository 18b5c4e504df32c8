//! What a host says of itself. The JSON of these types is public: a field may be added, and none
//! may change.
//!
//! Times are seconds from the Unix epoch, and counts run from the host's start.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use weirhouse_kafka::Connection;
use weirhouse_model::{TopicName, TopicPartition};
use weirhouse_transform::Counts;

use super::UnknownKey;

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

/// What plugins have counted, by the step's name and then by the counter's.
pub type StepCounters = BTreeMap<String, BTreeMap<String, u64>>;

/// The body of `/status`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostStatus {
    /// The release of Weirhouse.
    pub version: String,
    /// When this was made, by the host's clock.
    pub now: f64,
    /// When the process started.
    pub started_at: f64,
    /// Each reason why the host is not ready. Empty when it is.
    pub not_ready: Vec<String>,
    /// The value of `host.workers`.
    pub workers: usize,
    /// The process's resident memory, or 0 if the system does not say.
    pub resident_bytes: u64,
    /// The value of `host.memory`.
    pub memory_budget_bytes: usize,
    /// The last 12 hours. A minute with no work is left out.
    pub pool: Vec<PoolMinute>,
    /// In the config's order.
    pub streams: Vec<StreamStatus>,
    /// Why the last reload was refused, until one is applied.
    pub reload_refused: Option<Notice>,
    /// The outage that a reload waits for the end of.
    pub reload_waiting: Option<Notice>,
    /// Lines that were dropped because stderr did not take them.
    pub log_lines_dropped: u64,
}

/// How busy the workers were in one minute.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolMinute {
    /// Minutes from the Unix epoch.
    pub minute: u64,
    /// The turns of jobs that began in it.
    pub jobs: u64,
    /// Over all workers.
    pub busy_seconds: f64,
    /// What the jobs waited for a worker.
    pub wait_seconds: f64,
}

/// One stream, as one host sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamStatus {
    /// As in the config.
    pub name: String,
    /// Its consumer group.
    pub group: String,
    /// The id under which that group knows this host. It is empty while the host is outside it.
    pub member_id: String,
    /// Why none of its views can go on: it has not started, is not in its group, or gets no answer
    /// from Kafka.
    pub trouble: Option<Notice>,
    /// The longest that a block waits for more messages.
    pub flush_seconds: f64,
    /// When its coordinator last reported, which it does several times a second.
    pub last_poll_at: f64,
    /// When a commit last succeeded.
    pub last_commit_at: Option<f64>,
    /// Commits that succeeded.
    pub commits: u64,
    /// Commits that failed. Each is sent again.
    pub commit_failures: u64,
    /// Why the last commit failed, if it did.
    pub commit_error: Option<Notice>,
    /// Assignments and revokes.
    pub rebalances: u64,
    /// When the latest of those were, oldest first.
    pub rebalanced_at: VecDeque<f64>,
    /// Messages decoded, a second time too if a view reads them on its own.
    pub messages: u64,
    /// CPU time in decoding.
    pub decode_seconds: f64,
    /// CPU time in its own steps.
    pub step_seconds: f64,
    /// The reference data of its steps, and of its views'.
    pub files: Vec<FileStatus>,
    /// What its messages, rows and blocks now hold of the memory budget.
    pub buffered_bytes: usize,
    /// In the config's order.
    pub views: Vec<ViewStatus>,
    /// Those that fetch, which all streams of a host share.
    pub connections: Vec<Connection>,
    /// The latest errors, oldest first. One that keeps coming has one entry.
    pub errors: VecDeque<Notice>,
    /// The first dead letter of each recent block.
    pub dead_letters: VecDeque<Notice>,
    /// The keys that sampled messages have had and no column takes, since its columns last changed.
    pub unknown_keys: Vec<UnknownKey>,
    /// A sample every few seconds, for about ten minutes, oldest first.
    pub history: VecDeque<Sample>,
}

/// One file or query of reference data.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileStatus {
    /// The name under which the first step that reads it has it.
    pub name: String,
    /// That step, such as `view "v", step "lookup"`.
    pub step: String,
    /// A hash of its path or query, which tells it from another of the same name.
    pub id: String,
    /// The start of the SHA-256 of the version that is in use. Empty if none is.
    pub version: String,
    /// That version's size.
    pub bytes: u64,
    /// When this host began to use that version, or was last reloaded.
    pub loaded_at: Option<f64>,
    /// Why the last refresh failed, if it did, and since when they have been failing.
    pub error: Option<Notice>,
}

/// What a view is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It is making progress, or has nothing to do.
    #[default]
    Running,
    /// It reads on its own, behind the other views.
    CatchingUp,
    /// Something failed that may pass by itself.
    Waiting,
    /// It stores nothing until a person fixes the cause. It keeps its cursors.
    Held,
    /// The config or an operator has paused it. It keeps its cursors.
    Paused,
    /// Kafka has its cursor, and the config lacks it.
    Removed,
    /// No host has said.
    Unknown,
}

impl State {
    /// As the JSON and the metrics spell it.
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

/// One view, on the partitions that one host has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewStatus {
    /// As in the config.
    pub name: String,
    /// A hash of its plugins, config and columns, in hex. What its files hold is no part of it.
    pub version: String,
    /// The tables that it writes to, or their template, as the config names them.
    pub tables: Vec<String>,
    /// The worst that holds for any of its partitions.
    pub state: State,
    /// Why it is held or waiting.
    pub trouble: Option<Notice>,
    /// The consumer lag in offsets, summed over its cursors.
    pub lag: i64,
    /// Whether `lag` may be too low, since some partition's part in it is not known.
    pub lag_unknown: bool,
    /// The age of the oldest message that it has not stored, if that is known.
    pub lag_seconds: Option<f64>,
    /// One for each partition.
    pub cursors: Vec<CursorStatus>,
    /// When it last stored a block.
    pub last_stored_at: Option<f64>,
    /// Of its stored blocks.
    pub counts: Counts,
    /// What its steps and its stream's have counted in those blocks.
    pub counters: StepCounters,
    /// For each of [`DELAY_BUCKETS`], the blocks whose oldest message was that old when they were
    /// stored.
    pub delays: [u64; DELAY_BUCKETS.len()],
    /// The sum of the ages that `delays` counts.
    pub delay_seconds: f64,
}

impl ViewStatus {
    /// Adds to its counters.
    pub fn add_counters(&mut self, counters: &StepCounters) {
        for (step, amounts) in counters {
            let totals = self.counters.entry(step.clone()).or_default();
            for (name, amount) in amounts {
                let total = totals.entry(name.clone()).or_default();
                *total = total.saturating_add(*amount);
            }
        }
    }
}

/// How far one view has stored one partition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CursorStatus {
    /// The topic's name.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// The offset of the first message that the view has not stored.
    pub offset: i64,
    /// The partition's first offset.
    pub earliest: i64,
    /// The offset after the partition's last message.
    pub end: i64,
    /// In offsets, which may be more than the messages.
    pub lag: i64,
    /// Whether Kafka has not said lately where the partition ends. `earliest`, `end` and `lag` are
    /// then the last known.
    pub lag_unknown: bool,
    /// The age of the oldest message that the view has not stored.
    pub lag_seconds: Option<f64>,
    /// That message's Kafka timestamp.
    pub oldest_at: Option<f64>,
    /// Why retention may soon remove messages that the view has not stored, or that it has.
    pub retention: Option<String>,
}

impl CursorStatus {
    /// A cursor whose lag is yet to be measured.
    pub fn new(partition: TopicPartition, offset: i64) -> Self {
        Self {
            topic: partition.topic.to_string(),
            partition: partition.index,
            offset,
            ..Self::default()
        }
    }

    /// Its topic and its partition, as one value.
    pub fn topic_partition(&self) -> TopicPartition {
        TopicName::new(&self.topic).partition(self.partition)
    }
}

/// An error or a dead letter. An error with no view is Kafka's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    /// When it last happened.
    pub at: f64,
    /// The view that it concerns, unless it concerns the whole stream.
    pub view: Option<String>,
    /// The topic that it concerns, if only one.
    pub topic: Option<String>,
    /// The partition that it concerns, if only one.
    pub partition: Option<i32>,
    /// The offset of the message that it concerns, or of the first of several.
    pub offset: Option<i64>,
    /// What happened, and what to do about it.
    pub reason: String,
}

impl Notice {
    /// A notice that concerns no view or partition in particular.
    pub fn new(at: f64, reason: impl ToString) -> Self {
        Self {
            at,
            reason: reason.to_string(),
            ..Self::default()
        }
    }

    /// The same notice, about this partition.
    pub fn on(self, partition: TopicPartition) -> Self {
        Self {
            topic: Some(partition.topic.to_string()),
            partition: Some(partition.index),
            ..self
        }
    }
}

/// A stream's totals at one moment. Rates come from the difference between two.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// When it was taken.
    pub at: f64,
    /// As [`StreamStatus::decode_seconds`].
    pub decode_seconds: f64,
    /// As [`StreamStatus::step_seconds`].
    pub step_seconds: f64,
    /// The views that the stream had then.
    pub views: Vec<ViewSample>,
}

/// One view's part in a [`Sample`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewSample {
    /// The view's name.
    pub name: String,
    /// As [`ViewStatus::lag`].
    pub lag: i64,
    /// As [`ViewStatus::counts`].
    pub counts: Counts,
}

/// What changed for a view over some recent time.
pub struct Change {
    /// The length of that time, which is above zero.
    pub seconds: f64,
    /// What the view stored in it.
    pub counts: Counts,
    /// The CPU time of the whole stream's decoding in it.
    pub decode_seconds: f64,
    /// The CPU time of the stream's own steps in it.
    pub step_seconds: f64,
    /// The view's lag at its start.
    pub lag_before: i64,
    /// The view's lag at its end.
    pub lag: i64,
}

impl StreamStatus {
    /// From the newest sample that is at least `seconds` old, or else the oldest, to the last.
    pub fn change(&self, view: &str, seconds: f64) -> Option<Change> {
        let mut samples = Vec::new();
        for sample in &self.history {
            if let Some(view_sample) = sample
                .views
                .iter()
                .find(|view_sample| view_sample.name == view)
            {
                samples.push((sample, view_sample));
            }
        }
        let (last, last_view_sample) = samples.last()?;
        let old_enough = samples
            .iter()
            .rfind(|(sample, _)| sample.at <= last.at - seconds);
        let (first, first_view_sample) = old_enough.or(samples.first())?;
        if last.at <= first.at {
            return None;
        }
        Some(Change {
            seconds: last.at - first.at,
            counts: last_view_sample.counts - first_view_sample.counts,
            decode_seconds: last.decode_seconds - first.decode_seconds,
            step_seconds: last.step_seconds - first.step_seconds,
            lag_before: first_view_sample.lag,
            lag: last_view_sample.lag,
        })
    }
}
