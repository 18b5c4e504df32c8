//! What the ledger and its driver say to each other.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    BlockId, Commit, Failure, Generations, LeaderEpoch, LogQuestion, Manifest, MetadataLimit,
    Start, TopicName, TopicPartition, ViewName,
};

/// Time since the Unix epoch, on a clock that never goes back.
pub type Time = Duration;

#[derive(Clone, Debug)]
pub struct View {
    pub name: ViewName,
    pub fingerprint: u64,
    pub paused: bool,
    /// Where a new view begins. The default is where the stream is.
    pub start: Option<Start>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub views: Vec<View>,
    pub start: Start,
    /// A block is sealed at this age, or at one of the two sizes.
    pub flush: Duration,
    pub block_messages: usize,
    pub block_bytes: usize,
    pub block_partitions: usize,
    /// How long views wait for one whose insert is slower, before they go on without it.
    pub slow_insert: Duration,
    /// Whether reading stops at each partition's [`END`](crate::END) cursor.
    pub bounded: bool,
    pub metadata_limit: MetadataLimit,
}

impl Settings {
    pub(crate) fn view_names(&self) -> Vec<ViewName> {
        self.views.iter().map(|view| view.name.clone()).collect()
    }
}

/// A lane is a set of views that read one partition together from one offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneId {
    pub partition: TopicPartition,
    pub(crate) serial: u64,
}

/// The next messages of a lane, already run through its views.
pub struct Batch<B> {
    /// The offset after it.
    pub end: i64,
    /// Zero where it only passes offsets that hold no message.
    pub messages: usize,
    pub bytes: usize,
    /// That of all its messages. `None` if it has none, or the broker gives no epochs.
    pub epoch: Option<LeaderEpoch>,
    /// When its first message arrived.
    pub since: Time,
    pub output: B,
}

/// `Survey` and `Commit` come last in a step, and must be answered before any other call.
pub enum Action<B> {
    /// Read the group's offsets for every partition of these topics, and call `handle_survey`.
    Survey(Vec<TopicName>),
    /// Find the offsets of a start, and call `handle_located`.
    Locate {
        start: Start,
        partitions: Vec<TopicPartition>,
    },
    /// Commit, and call `handle_commit`.
    Commit(Vec<Commit>),
    /// Read from this offset, never past `Ledger::limit`, and give `handle_batch` the batches in order.
    Read {
        lane: LaneId,
        from: i64,
        views: Arc<[ViewName]>,
    },
    Stop(LaneId),
    /// Find out whether the lane's log still leads up to a position, and call `handle_log_check`.
    CheckLog {
        lane: LaneId,
        question: LogQuestion,
    },
    /// Keep these batches as the block's rows.
    Seal {
        manifest: Arc<Manifest>,
        views: Arc<[ViewName]>,
        batches: Vec<B>,
    },
    /// Read the block again for these views, each as of its fingerprint, and call `handle_replay`.
    /// `all_views` are those that still have it open, whether replayed now or not.
    Replay {
        manifest: Arc<Manifest>,
        views: Vec<(ViewName, u64)>,
        all_views: Vec<ViewName>,
    },
    /// Insert the block's dead letters and the view's rows, and call `handle_insert`.
    Insert {
        block: BlockId,
        view: ViewName,
        generations: Generations,
    },
    /// Free the view's rows of this block.
    Discard {
        block: BlockId,
        view: ViewName,
    },
}

/// Why a view is not advancing on a partition.
#[derive(Clone, Debug)]
pub struct Trouble {
    pub view: ViewName,
    pub partition: TopicPartition,
    /// The view's cursor, if it has one.
    pub offset: Option<i64>,
    pub held: bool,
    /// When it last failed, if it is a failure.
    pub at: Option<Time>,
    pub reason: String,
}

/// Failures in a row, and when to try next.
#[derive(Clone, Debug)]
pub(crate) struct Retry {
    pub failure: Failure,
    pub count: u32,
    pub failed_at: Time,
    pub at: Time,
}

impl Retry {
    pub fn after(before: Option<&Retry>, failure: Failure, now: Time) -> Self {
        let count = before.map_or(0, |retry| retry.count).saturating_add(1);
        let (first, longest) = if failure.holds() {
            (500, 10_000)
        } else {
            (100, 5_000)
        };
        Self {
            failure,
            count,
            failed_at: now,
            at: now + Duration::from_millis((first << (count - 1).min(10)).min(longest)),
        }
    }

    pub fn holds(&self) -> bool {
        self.failure.holds()
    }
}
