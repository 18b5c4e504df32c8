//! What the runtime needs of the config file, with files read and defaults filled in.

use std::path::PathBuf;
use std::time::Duration;

use weirhouse_decode::Spec;
use weirhouse_ledger::MetadataLimit;
use weirhouse_model::{Start, TopicName, ViewName};
use weirhouse_registry::RegistrySettings;
use weirhouse_sandbox::{PluginError, Sandbox};
use weirhouse_transform::ViewConfig;

/// What one message may take, however small `host.memory` is.
const MIN_MESSAGE_LIMIT: usize = 32 << 20;

#[derive(Clone, PartialEq)]
pub struct HostConfig {
    pub kafka: weirhouse_kafka::Settings,
    pub metadata_limit: MetadataLimit,
    pub clickhouse: weirhouse_clickhouse::Settings,
    pub dead_letter_table: String,
    pub dead_letter_ttl: Option<Duration>,
    pub workers: usize,
    /// Bytes for queues, batches and blocks, over all streams.
    pub memory: usize,
    /// Compiled plugins, the recipes of views, and the columns that they fill.
    pub state_dir: PathBuf,
    pub drain: Duration,
}

impl HostConfig {
    pub fn sandbox(&self) -> Result<Sandbox, PluginError> {
        Sandbox::new(Some(self.state_dir.join("compiled")))
    }

    /// The most memory for one message, or for the rows that one view makes of it.
    pub fn message_limit(&self) -> usize {
        (self.memory / 3).max(MIN_MESSAGE_LIMIT)
    }

    pub fn fetch_threads(&self) -> usize {
        self.workers.div_ceil(8)
    }

    /// Writing an insert to its socket takes about a fifth of what its rows took the workers. With two threads or
    /// more, one large insert does not keep the coordinators waiting.
    pub fn io_threads(&self) -> usize {
        self.workers.div_ceil(4).max(2)
    }
}

#[derive(Clone)]
pub struct StreamConfig {
    pub name: String,
    pub topics: Vec<TopicName>,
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

impl StreamConfig {
    pub fn view_names(&self) -> Vec<ViewName> {
        self.views
            .iter()
            .map(|view| view.name.as_str().into())
            .collect()
    }

    pub fn view(&self, name: &str) -> Option<&ViewConfig> {
        self.views.iter().find(|view| view.name == name)
    }

    /// Whether a running stream can change from one to the other without leaving its group.
    pub(crate) fn has_same_membership(&self, other: &Self) -> bool {
        self.group == other.group && self.topics == other.topics
    }
}
