//! How long a stream runs, and how it ended.

use std::collections::BTreeMap;

use weirhouse_model::TopicPartition;

use crate::StreamError;

/// How long a stream runs, unless it is stopped.
#[derive(Clone, Default)]
pub enum Until {
    /// For ever.
    #[default]
    Stopped,
    /// It has stored all that its topics held at its start.
    CaughtUp,
    /// A backfill has stored its ranges, which end here.
    Ends(BTreeMap<TopicPartition, i64>),
}

/// How a stream is to be run, besides what its config says.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// When it ends by itself.
    pub until: Until,
    /// The most messages a second.
    pub rate: Option<u32>,
}

/// How a stream ended.
#[derive(Debug)]
pub enum Ending {
    /// It has caught up.
    Done,
    /// It was asked to, and stored all that it had read.
    Stopped,
    /// Nothing is lost, but something was not stored, for this reason.
    Unfinished(String),
    /// It never started, and cannot until its config or its tables change.
    Refused(Vec<StreamError>),
}
