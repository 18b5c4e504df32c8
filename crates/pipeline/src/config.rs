//! What the pipeline needs of the config file, with files read and defaults filled in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use weirhouse_decode::{Spec, SpecError};
use weirhouse_kafka::RegistrySettings;
use weirhouse_ledger::Start;
use weirhouse_sandbox::Limits;

#[derive(Clone, PartialEq)]
pub struct HostConfig {
    pub kafka: weirhouse_kafka::Settings,
    pub clickhouse: weirhouse_clickhouse::Settings,
    pub dead_letter_table: String,
    pub dead_letter_ttl: Option<Duration>,
    pub workers: usize,
    /// Bytes for queues, batches and blocks, over all streams.
    pub memory: usize,
    /// Compiled plugins, and the recipes of views.
    pub state_dir: PathBuf,
    pub drain: Duration,
}

#[derive(Clone)]
pub struct StreamConfig {
    pub name: String,
    pub topics: Vec<String>,
    pub group: String,
    pub decode: Spec,
    pub registry: Option<RegistrySettings>,
    pub start: Start,
    pub flush: Duration,
    pub block_messages: usize,
    pub block_bytes: usize,
    pub block_partitions: usize,
    pub views: Vec<ViewConfig>,
}

#[derive(Clone)]
pub struct ViewConfig {
    pub name: String,
    pub plugin: Option<Arc<[u8]>>,
    /// JSON.
    pub config: String,
    /// By output. The key is empty where the view names one `table`.
    pub tables: BTreeMap<String, String>,
    pub limits: Limits,
    pub paused: bool,
    pub start: Option<Start>,
    pub delivery: Delivery,
    pub replay: Replay,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

/// What replays a block that another version of the view left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Replay {
    #[default]
    Original,
    Current,
}

/// Why a stream cannot run.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The config key at fault, under the stream. A view is `view` and its place.
    pub key: Vec<String>,
    pub cause: String,
    pub kind: ProblemKind,
    pub from_kafka: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    Config,
    MissingTable,
    /// A server is away, and may come back.
    Outage,
}

impl Problem {
    pub(crate) fn new(key: &[&str], cause: impl ToString) -> Self {
        Self {
            key: key.iter().map(ToString::to_string).collect(),
            cause: cause.to_string(),
            kind: ProblemKind::Config,
            from_kafka: false,
        }
    }

    pub(crate) fn outage(cause: impl ToString) -> Self {
        Self {
            kind: ProblemKind::Outage,
            ..Self::new(&[], cause)
        }
    }

    pub fn is_outage(&self) -> bool {
        self.kind == ProblemKind::Outage
    }

    pub(crate) fn in_view(mut self, at: usize, name: &str) -> Self {
        if !self.is_outage() {
            self.key.splice(..0, ["view".into(), at.to_string()]);
            self.cause = format!("view {name:?}: {}", self.cause);
        }
        self
    }
}

impl From<SpecError> for Problem {
    fn from(SpecError { key, cause }: SpecError) -> Self {
        Self {
            key,
            ..Self::new(&[], cause)
        }
    }
}

impl From<weirhouse_clickhouse::Error> for Problem {
    fn from(error: weirhouse_clickhouse::Error) -> Self {
        match error.kind {
            _ if error.is_missing_table() => Self {
                kind: ProblemKind::MissingTable,
                ..Self::new(&["table"], error)
            },
            weirhouse_clickhouse::ErrorKind::NeedsPerson => Self::new(&[], error),
            _ => Self::outage(error),
        }
    }
}

impl From<weirhouse_kafka::Error> for Problem {
    fn from(error: weirhouse_kafka::Error) -> Self {
        let problem = match error.needs_person {
            true => Self::new(
                if error.is_missing_topic() {
                    &["topics"]
                } else {
                    &[]
                },
                error,
            ),
            false => Self::outage(format!("{error}; check that it runs, and `kafka.brokers`")),
        };
        Self {
            from_kafka: true,
            ..problem
        }
    }
}

impl From<Problem> for weirhouse_ledger::Failure {
    fn from(problem: Problem) -> Self {
        use weirhouse_ledger::FailureKind::{NeedsPerson, TryAgain};
        Self {
            kind: if problem.is_outage() {
                TryAgain
            } else {
                NeedsPerson
            },
            reason: problem.cause,
        }
    }
}
