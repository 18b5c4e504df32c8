//! What the ledger needs to know of a stream's config.

use std::collections::BTreeSet;
use std::time::Duration;

use weirhouse_model::{Start, TopicName, ViewName};

use crate::metadata::MetadataLimit;

/// One of the stream's views.
#[derive(Clone, Debug)]
pub struct View {
    /// Its cursors are kept under this name.
    pub name: ViewName,
    /// A hash of all that decides its rows: the plugin, its config and the columns.
    pub fingerprint: u64,
    /// A paused view keeps its cursors, and reads and inserts nothing new.
    pub paused: bool,
    /// Where it begins on a partition where it has no cursor. `None` is beside the furthest view.
    /// A partition that was added or recreated after the group began is read whole, whatever this says.
    pub start: Option<Start>,
}

/// A stream's views, and the limits of its blocks.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Paused ones too. The committed offset is the slowest cursor among these.
    pub views: Vec<View>,
    /// Where the stream begins on a partition that has no committed offset, unless that was added
    /// or recreated after the group began.
    pub start: Start,
    /// All that the stream reads, on any host.
    pub topics: Vec<TopicName>,
    /// The topics that have appeared after the group began. They too are read whole.
    pub whole_topics: BTreeSet<TopicName>,
    /// A block is sealed once its oldest message has waited this long.
    pub flush: Duration,
    /// A block is sealed once it has this many messages. Its last batch can take it past that.
    pub block_messages: usize,
    /// A block is sealed once it has this many bytes. Its last batch can take it past that.
    pub block_bytes: usize,
    /// The most partitions that one block spans.
    pub block_partitions: usize,
    /// How long views wait for one whose insert is slower, before they go on without it.
    pub slow_insert: Duration,
    /// Whether reading stops at each partition's [`END`](crate::END) cursor, as in a backfill.
    pub bounded: bool,
    /// How much metadata the brokers take for one partition.
    pub metadata_limit: MetadataLimit,
}

impl Settings {
    pub(crate) fn view_names(&self) -> Vec<ViewName> {
        self.views.iter().map(|view| view.name.clone()).collect()
    }

    pub(crate) fn has_view(&self, name: &str) -> bool {
        self.views.iter().any(|view| *view.name == *name)
    }

    /// The views that are not paused.
    pub(crate) fn active_views(&self) -> impl Iterator<Item = &View> {
        self.views.iter().filter(|view| !view.paused)
    }

    /// The view, if it is configured and not paused.
    pub(crate) fn active_view(&self, name: &str) -> Option<&View> {
        self.active_views().find(|view| *view.name == *name)
    }
}
