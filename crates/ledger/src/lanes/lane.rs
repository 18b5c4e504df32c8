//! One lane: views that read a partition together, and the batches that they have read.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use weirhouse_model::{LeaderEpoch, Position, ViewName};

use crate::action::{Batch, LaneId};
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LaneKind {
    /// It stops at the shared lane ahead of it, and the two become one.
    Shared,
    /// Its one view reads at its own pace, whatever the other lanes do.
    Alone,
    /// It has failed and reads no more. It stays until the batches before the failure are sealed.
    Failed,
}

/// Invariant: its batches cover the offsets from `start` to `end()` without a gap, and each of its
/// views has put everything before `start` into a block.
pub(crate) struct Lane<B> {
    id: LaneId,
    kind: LaneKind,
    views: Arc<[ViewName]>,
    start: i64,
    batches: VecDeque<Batch<B>>,
    /// The epoch of the last message that it read. Before the first, those of its views' last messages.
    epochs: BTreeSet<LeaderEpoch>,
    /// Questions about its log that the driver has yet to answer. It seals nothing meanwhile.
    open_questions: usize,
    /// Its batches hold memory that the driver needs back.
    is_short_of_memory: bool,
    /// Since when some of its views have been waiting for the others' inserts.
    uneven_since: Option<Time>,
}

impl<B> Lane<B> {
    pub(super) fn new(
        id: LaneId,
        kind: LaneKind,
        views: Arc<[ViewName]>,
        start: i64,
        epochs: BTreeSet<LeaderEpoch>,
    ) -> Self {
        Self {
            id,
            kind,
            views,
            start,
            batches: VecDeque::new(),
            epochs,
            open_questions: 0,
            is_short_of_memory: false,
            uneven_since: None,
        }
    }

    pub(super) fn id(&self) -> LaneId {
        self.id
    }

    pub(super) fn kind(&self) -> LaneKind {
        self.kind
    }

    pub(super) fn set_kind(&mut self, kind: LaneKind) {
        self.kind = kind;
    }

    pub(super) fn has_failed(&self) -> bool {
        self.kind == LaneKind::Failed
    }

    pub(super) fn views(&self) -> &Arc<[ViewName]> {
        &self.views
    }

    /// Where its first batch starts, and so where its views' next block will.
    pub(crate) fn start(&self) -> i64 {
        self.start
    }

    /// The offset that it reads next.
    pub(super) fn end(&self) -> i64 {
        self.batches.back().map_or(self.start, |batch| batch.end)
    }

    pub(crate) fn batches(&self) -> &VecDeque<Batch<B>> {
        &self.batches
    }

    pub(super) fn push(&mut self, batch: Batch<B>) -> &Batch<B> {
        self.batches.push_back_mut(batch)
    }

    /// When the oldest of its messages arrived.
    pub(super) fn oldest_arrival(&self) -> Option<Time> {
        let oldest = self.batches.iter().find(|batch| batch.messages > 0)?;
        Some(oldest.arrived_at)
    }

    /// Drops the first batch if it has no messages, and returns the offset after it.
    pub(super) fn drop_empty_batch(&mut self) -> Option<i64> {
        let empty = self.batches.pop_front_if(|batch| batch.messages == 0)?;
        self.start = empty.end;
        Some(empty.end)
    }

    /// Hands its first batches over to a block.
    pub(super) fn take_batches(&mut self, count: usize) -> Vec<B> {
        let mut outputs = Vec::new();
        for batch in self.batches.drain(..count) {
            self.start = batch.end;
            outputs.push(batch.output);
        }
        self.is_short_of_memory = false;
        outputs
    }

    pub(super) fn is_short_of_memory(&self) -> bool {
        self.is_short_of_memory
    }

    pub(super) fn mark_short_of_memory(&mut self) {
        self.is_short_of_memory = true;
    }

    /// Some of its views have stored their block and others have not. Returns since when that is so.
    pub(super) fn mark_uneven(&mut self, now: Time) -> Time {
        *self.uneven_since.get_or_insert(now)
    }

    pub(super) fn mark_even(&mut self) {
        self.uneven_since = None;
    }

    /// Its end, with the earliest epoch that the message before may have had.
    pub(super) fn position(&self) -> Position {
        Position {
            offset: self.end(),
            epoch: self.epochs.first().copied(),
        }
    }

    /// Its next messages are of this epoch. Returns the other epochs that it was in until now.
    pub(super) fn enter_epoch(&mut self, epoch: LeaderEpoch) -> BTreeSet<LeaderEpoch> {
        let mut left = std::mem::replace(&mut self.epochs, BTreeSet::from([epoch]));
        left.remove(&epoch);
        left
    }

    pub(super) fn has_open_question(&self) -> bool {
        self.open_questions > 0
    }

    pub(super) fn record_question(&mut self) {
        self.open_questions += 1;
    }

    pub(super) fn record_answer(&mut self) {
        self.open_questions -= 1;
    }
}
