//! The errors of the operations themselves, as opposed to those of the servers.

use weirhouse_model::{Range, TopicName, TopicPartition, ViewName};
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

    #[error(
        "after {seconds} s, no host has answered for {count} of the partitions, such as partition {} of {}. Its host \
         may be waiting for an insert, be of an older release, or lack Read on the group {edits_group:?}; its log says \
         which. The view may be paused on the others: run this again, or `weirhouse view resume`",
        .partition.index, .partition.topic
    )]
    NoAnswer {
        partition: TopicPartition,
        count: usize,
        seconds: u64,
        edits_group: String,
    },

    #[error(
        "a host has not made the change: it still has a view in its config that was to be forgotten, another edit \
         came between, or the commit metadata is full. The view may be paused: see `weirhouse status`, and run this \
         again, or `weirhouse view resume`"
    )]
    EditDeclined,

    #[error(
        "it is the config that pauses the view {view:?}; remove `paused = true` there, and reload"
    )]
    PausedInConfig { view: String },

    #[error("the group {group:?} has no cursor for a view {view:?}")]
    NoCursor { group: String, view: String },

    #[error("the stream has no view {0:?}")]
    NoView(String),

    #[error("a job is running in the group {group:?}; let it end, or stop it")]
    JobIsRunning { group: String },

    #[error("partition {} of {} has two ranges; give one that holds both", .0.index, .0.topic)]
    SecondRange(TopicPartition),

    #[error(
        "the view gives {0} a _partition or an _offset that is not its message's; leave those columns to the host, \
         which fills them"
    )]
    FalseOffsets(String),

    #[error(
        "an offset means a message only in one partition; give one --partition, and a --topic if there are several"
    )]
    NotOnePartition,

    #[error(
        "partition {} of {} has no offset {offset}: it has those from {} up to {}. Retention may have removed it; \
         `weirhouse dead-letters list --offset {offset}` shows whether it left a dead letter",
        .log.partition.index, .log.partition.topic, .log.start, .log.end
    )]
    OutsideLog { offset: i64, log: Range },

    #[error(
        "partition {} of {} has no message at offset {offset}: it was compacted away, or is of an aborted \
         transaction, or is a transaction's marker",
        .partition.index, .partition.topic
    )]
    NoMessage {
        partition: TopicPartition,
        offset: i64,
    },

    #[error(
        "a replay has taken up some of these dead letters; run `weirhouse dead-letters replay` to finish it first"
    )]
    ReplayIsUnfinished,

    #[error(
        "these letters hold the only copies of a large message, at offset {offset}, that other letters need; replay \
         those first, or drop all of that message's with --offset"
    )]
    MessageWouldGo { offset: u64 },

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
