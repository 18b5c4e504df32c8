//! Cursors and manifests: when to read, seal, insert, retry and commit.
//!
//! A [`Ledger`] serves one topic on one host. It does no I/O and reads no clock: the driver tells it
//! what happened through `handle_*`, and carries out what [`Ledger::step`] returns. `docs/delivery.md`
//! explains the protocol.

mod action;
mod blocks;
mod edit;
mod encoding;
mod lanes;
mod ledger;
mod metadata;
mod recovery;
mod seal;

pub use action::{
    Action, Batch, Commit, Failure, FailureKind, LaneId, Settings, Start, Stored, Time, Trouble,
    View,
};
pub use edit::Cursors;
pub use encoding::{MetadataError, views_that_fit};
pub use ledger::Ledger;
pub use metadata::{
    BlockId, Cursor, Done, END, Generations, Manifest, Metadata, Open, Partition, Range, ViewName,
};
