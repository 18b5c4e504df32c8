//! The errors of the operations themselves, as opposed to those of the servers.

use weirhouse_model::{TopicName, TopicPartition, ViewName};
use weirhouse_runtime::StreamError;
use weirhouse_runtime::sink::InsertError;

/// Why an operation cannot go on. Callers see it as a [`StreamError`], beside those of Kafka and ClickHouse.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OperationError {
    #[error(
        "the group {group:?} has running hosts, at {}, and Kafka lets only them move its cursors. Stop them, run \
         this again, and start them; one that was killed counts until its session times out",
        .hosts.join(", ")
    )]
    GroupIsActive { group: String, hosts: Vec<String> },

    #[error("a host has moved the cursors since the plan was made; run this again")]
    PlanIsStale,

    #[error("the group {group:?} has no cursor for a view {view:?}")]
    NoCursor { group: String, view: String },

    #[error("{topic} has no partition {index}")]
    NoPartition { topic: TopicName, index: i32 },

    #[error("the view {view:?} is still in the config; remove it there first")]
    ViewIsConfigured { view: String },

    #[error(
        "partition {} of {} has no offset; say where to go on with --from",
        .0.index, .0.topic
    )]
    NoOffset(TopicPartition),

    #[error(
        "the view has not begun on partition {} of {}; let a host run it first, so that the two meet exactly, or \
         give --to",
        .0.index, .0.topic
    )]
    ViewHasNotBegun(TopicPartition),

    #[error("a newer Weirhouse left a replay unfinished; finish it with that")]
    UnreadableClaim,

    #[error("view {view:?}: {error}\n  Nothing is lost; run this again to go on")]
    ReplayInsert { view: ViewName, error: InsertError },

    /// `explanation` is what the dead-letter table's own check found.
    #[error("a message could be a letter on two servers, and so be stored twice: {explanation}")]
    LettersAreScattered { explanation: String },
}

impl From<OperationError> for StreamError {
    fn from(error: OperationError) -> Self {
        Self::config(&[], error)
    }
}
