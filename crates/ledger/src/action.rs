//! What the ledger asks of its driver, and the batches that it gets back.

use std::sync::Arc;

use weirhouse_model::{BlockId, Commit, LeaderEpoch, Start, TopicName, TopicPartition, ViewName};

use crate::log_check::LogQuestion;
use crate::metadata::{Generations, Manifest};
use crate::time::Time;

/// Names a lane: a set of views that read one partition together from one offset.
///
/// An id is never used twice, so a late batch of a stopped lane is not taken for its successor's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneId {
    /// The partition that the lane reads.
    pub partition: TopicPartition,
    pub(crate) serial: u64,
}

/// The next messages of a lane, already run through its views.
pub struct Batch<B> {
    /// The offset after its last one. It starts where the lane's previous batch ended.
    pub end: i64,
    /// How many messages it has. Zero where it only passes offsets such as transaction markers.
    pub messages: usize,
    /// Its size, which counts towards [`Settings::block_bytes`](crate::Settings::block_bytes).
    pub bytes: usize,
    /// The epoch of all its messages. `None` if it has none, or if the broker gives no epochs.
    pub epoch: Option<LeaderEpoch>,
    /// When its first message arrived.
    pub arrived_at: Time,
    /// Its rows. The ledger hands them back in [`Action::Seal`], or drops them.
    pub output: B,
}

/// One thing for the driver to do.
///
/// `LookUpGroup` and `Commit` come last in a step, and must be answered before any other call to the
/// ledger. The other answers may come at any time and in any order.
pub enum Action<B> {
    /// Read the group's offsets for every partition of these topics. Then call `handle_lookup` or
    /// `handle_lookup_failure`.
    LookUpGroup(Vec<TopicName>),
    /// Find the offsets at which to begin. Then call `handle_located`.
    Locate {
        /// The place to look up.
        start: Start,
        /// The partitions to look it up in.
        partitions: Vec<TopicPartition>,
    },
    /// Commit these in one request. Then call `handle_clean_commit` or `handle_commit_failure`.
    Commit(Vec<Commit>),
    /// Start a lane, and give `handle_batch` its batches in order. Never read past `Ledger::limit`.
    Read {
        /// The id under which to report.
        lane: LaneId,
        /// The first offset to read.
        from: i64,
        /// The views to run each message through.
        views: Arc<[ViewName]>,
    },
    /// Stop reading for this lane.
    Stop(LaneId),
    /// Find out whether a partition's log has lost messages. Then call `handle_log_check`.
    CheckLog {
        /// The lane that waits for the answer.
        lane: LaneId,
        /// What to find out. Hand it back with the answer.
        question: LogQuestion,
    },
    /// Keep these batches as a new block's rows, until `Discard` frees them.
    Seal {
        /// The block's id and ranges.
        manifest: Arc<Manifest>,
        /// The views that have rows in it.
        views: Arc<[ViewName]>,
        /// In the order of their partitions, and then of their offsets.
        batches: Vec<B>,
    },
    /// Make a block's rows again from Kafka. Then call `handle_replay` for each of `views`.
    Replay {
        /// The ranges to read.
        manifest: Arc<Manifest>,
        /// Each view to run, with the fingerprint of the version that sealed the block.
        views: Vec<(ViewName, u64)>,
        /// All the views that still have the block open, whether they are replayed now or not.
        all_views: Vec<ViewName>,
    },
    /// Insert a block's dead letters and one view's rows. Then call `handle_insert`.
    Insert {
        /// A block whose rows the driver has, from `Seal` or `Replay`.
        block: BlockId,
        /// The view whose rows to insert.
        view: ViewName,
        /// The generation to put into each deduplication token.
        generations: Generations,
    },
    /// Free one view's rows of a block.
    Discard {
        /// A block whose rows the driver has.
        block: BlockId,
        /// The view whose rows to free.
        view: ViewName,
    },
}
