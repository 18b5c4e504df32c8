//! Cursors and manifests: when to read, seal, insert, retry and commit.
//!
//! A [`Ledger`] serves one stream on one host. It does no I/O and reads no clock: the driver tells it
//! what happened through `handle_*`, and carries out what [`Ledger::step`] returns. `docs/delivery.md`
//! explains the protocol.

mod action;
mod block_size;
mod blocks;
mod edit;
mod encoding;
mod lanes;
mod ledger;
mod metadata;
mod placement;
mod recovery;
mod seal;
mod survey;
mod truncation;

pub use action::{Action, Batch, LaneId, Settings, Time, Trouble, View};
pub use edit::{BlockIsOpen, Cursors, UnreadableCursors};
pub use encoding::{MetadataError, MetadataLimit, fingerprint_matches, view_id};
pub use ledger::Ledger;
pub use metadata::{Cursor, Done, END, Generations, Manifest, Metadata, Open};
pub use survey::{GroupOffsets, OffsetHold, TopicOffsets};
pub use truncation::{LogCheck, LogQuestion, Vanished};
use weirhouse_model::{
    BlockId, Commit, Committed, Failure, FailureKind, LeaderEpoch, Position, Range, Start, TopicId,
    TopicName, TopicPartition, ViewName,
};
