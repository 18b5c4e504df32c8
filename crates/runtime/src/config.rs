//! What the runtime needs of the config file, with plugins read and defaults filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use weirhouse_decode::Spec;
use weirhouse_kafka::Topic;
use weirhouse_ledger::MetadataLimit;
use weirhouse_model::{Start, TopicName, TopicPattern, ViewName};
use weirhouse_registry::RegistrySettings;
use weirhouse_sandbox::{PluginError, Sandbox};
use weirhouse_transform::{FileId, StepConfig, StreamRecipe, ViewConfig};

/// What one message may take, however small `host.memory` is.
const MIN_MESSAGE_LIMIT: usize = 32 << 20;

/// The settings that all streams of a host share.
#[derive(Clone, PartialEq)]
pub struct HostConfig {
    /// How to reach the brokers.
    pub kafka: weirhouse_kafka::Settings,
    /// The most metadata that the brokers keep with a commit, which limits a stream's views.
    pub metadata_limit: MetadataLimit,
    /// How to reach ClickHouse.
    pub clickhouse: weirhouse_clickhouse::Settings,
    /// The table's name, which may have a database before it.
    pub dead_letter_table: String,
    /// How long dead letters are kept. `None` leaves the table's own TTL alone.
    pub dead_letter_ttl: Option<Duration>,
    /// The threads that decode, run plugins and encode.
    pub workers: usize,
    /// Bytes for queues, batches and blocks, over all streams.
    pub memory: usize,
    /// The folder for compiled plugins, each view's past versions, and the columns that views fill.
    pub state_dir: PathBuf,
    /// How long a stream that is stopped may take to store what it has read.
    pub drain: Duration,
}

impl HostConfig {
    /// A sandbox that keeps compiled plugins in `state_dir`.
    pub fn sandbox(&self) -> Result<Sandbox, PluginError> {
        Sandbox::new(Some(self.state_dir.join("compiled")))
    }

    /// The most memory for one message, or for the rows that one view makes of it.
    pub fn message_limit(&self) -> usize {
        (self.memory / 3).max(MIN_MESSAGE_LIMIT)
    }

    /// How many threads take messages from librdkafka: one for each eight workers.
    pub fn fetch_threads(&self) -> usize {
        self.workers.div_ceil(8)
    }

    /// How many threads tokio gets.
    ///
    /// Writing an insert to its socket takes about a fifth of the time that the workers spent on its
    /// rows. With two threads or more, one large insert does not keep the coordinators waiting.
    pub fn io_threads(&self) -> usize {
        self.workers.div_ceil(4).max(2)
    }
}

/// Where reference data comes from.
#[derive(Clone)]
pub enum FileOrigin {
    /// A file on disk, which is read again when it changes.
    Path(PathBuf),
    /// A ClickHouse query.
    Query {
        /// As the config has it.
        sql: String,
        /// The pause between two runs of it.
        refresh: Duration,
    },
}

/// One entry of a step's `files`. Steps that name the same path or query share it.
#[derive(Clone)]
pub struct FileConfig {
    /// The name that the first such step gives it.
    pub name: String,
    /// That step, as messages name it, such as `view "v", step "lookup"`.
    pub step: String,
    /// The config key of that entry, under the stream.
    pub key: Vec<String>,
    /// How it is loaded.
    pub origin: FileOrigin,
    /// A larger version is refused.
    pub max_bytes: usize,
}

/// One `[[stream]]` of the config.
#[derive(Clone, Default)]
pub struct StreamConfig {
    /// Unique in the config. Status, metrics and dead letters go by it.
    pub name: String,
    /// The topics that it names. Once it is prepared, those that `patterns` match are here too.
    pub topics: Vec<TopicName>,
    /// It also reads every topic that one of these matches, for as long as that exists.
    pub patterns: Vec<TopicPattern>,
    /// The consumer group, whose commits hold the views' cursors.
    pub group: String,
    /// How messages become columns.
    pub decode: Spec,
    /// The schema registry, for messages that name their schema by its id.
    pub registry: Option<RegistrySettings>,
    /// Where a view begins in a partition in which it has no cursor.
    pub start: Start,
    /// The longest that a block waits for more messages before it is inserted.
    pub flush: Duration,
    /// The most messages in one block.
    pub block_messages: usize,
    /// The most bytes in one block. A third of the host's memory is the limit in any case.
    pub block_bytes: usize,
    /// The most partitions in one block.
    pub block_partitions: usize,
    /// They run once, and the views read what the last one gives.
    pub steps: Vec<StepConfig>,
    /// The reference data of all steps, the views' too.
    pub files: BTreeMap<FileId, FileConfig>,
    /// In the config's order, by which errors refer to them.
    pub views: Vec<ViewConfig>,
}

impl StreamConfig {
    /// The names of all views, paused ones too.
    pub fn view_names(&self) -> Vec<ViewName> {
        self.views
            .iter()
            .map(|view| view.name.as_str().into())
            .collect()
    }

    /// The view of this name, if the stream has it.
    pub fn view(&self, name: &str) -> Option<&ViewConfig> {
        self.views.iter().find(|view| view.name == name)
    }

    /// Whether it reads a topic of this name, if there is one.
    pub fn reads(&self, topic: TopicName) -> bool {
        self.topics.contains(&topic) || self.has_pattern_for(topic.as_str())
    }

    pub(crate) fn has_pattern_for(&self, topic: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(topic))
    }

    /// Whether the topic matches a pattern and no longer exists. That is no error: the stream stops reading it.
    pub(crate) fn is_deleted_pattern_topic(
        &self,
        name: TopicName,
        description: &Result<Topic, weirhouse_kafka::Error>,
    ) -> bool {
        let is_missing = description
            .as_ref()
            .is_err_and(weirhouse_kafka::Error::is_missing_topic);
        is_missing && self.has_pattern_for(name.as_str())
    }

    /// What it adds to the recipe of each of its views.
    pub fn recipe(&self) -> StreamRecipe<'_> {
        StreamRecipe {
            decode: &self.decode,
            steps: &self.steps,
        }
    }

    /// The files that a view's rows depend on, or with no view, those of the stream's own steps.
    pub(crate) fn files_of<'a>(&'a self, view: Option<&'a ViewConfig>) -> BTreeSet<&'a FileId> {
        let steps = self
            .steps
            .iter()
            .chain(view.into_iter().flat_map(|view| &view.steps));
        steps.flat_map(|step| step.files.values()).collect()
    }

    /// Whether a running stream can change from one to the other without leaving its group.
    pub(crate) fn has_same_membership(&self, other: &Self) -> bool {
        self.group == other.group && self.topics == other.topics && self.patterns == other.patterns
    }
}
