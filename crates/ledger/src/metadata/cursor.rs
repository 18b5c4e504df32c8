//! How far one view has come in one partition.

use std::sync::Arc;

use weirhouse_model::{BlockId, LeaderEpoch, ViewName};

use super::generations::Generations;
use super::manifest::Manifest;

/// In a backfill's group, the cursor that marks where its range ends. No view's name has a colon.
pub const END: &str = ":end";

/// One view's progress in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The view has stored everything from `began` up to, and without, this offset.
    pub offset: i64,
    /// The epoch of the last message before `offset`. `None` until the view has stored one.
    pub epoch: Option<LeaderEpoch>,
    /// The log has lost messages before `offset`, and it is not known from where. The view is held.
    pub has_diverged: bool,
    /// An operator has stopped the view here. No host reads or inserts for it, until it is resumed.
    pub is_paused: bool,
    /// Where the view first read. What lies before is left to a backfill.
    pub began: i64,
    /// The block that starts at `offset`, once it is sealed.
    pub open: Option<OpenBlock>,
}

impl Cursor {
    /// The cursor of a view that begins at this offset.
    pub fn at(offset: i64) -> Self {
        Self {
            offset,
            epoch: None,
            has_diverged: false,
            is_paused: false,
            began: offset,
            open: None,
        }
    }

    /// Moves it for an operator. The last message that the view read then says nothing of the log.
    pub(crate) fn move_to(&mut self, offset: i64) {
        self.offset = offset;
        self.epoch = None;
        self.has_diverged = false;
    }
}

/// A block that a view may or may not have stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenBlock {
    /// The block's id and ranges.
    pub manifest: Arc<Manifest>,
    /// Names the version of the view that made the rows. It may have only its first bytes, so
    /// compare it with [`fingerprint_matches`](crate::fingerprint_matches).
    pub fingerprint: u64,
    /// The tokens under which to insert it.
    pub generations: Generations,
}

/// A block that a view has stored. It is kept until no sibling has the block open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DoneBlock {
    /// The id in its manifest.
    pub block: BlockId,
    /// The view that has stored it. Others may still have it open.
    pub view: ViewName,
    /// The tokens under which it was stored.
    pub generations: Generations,
}
