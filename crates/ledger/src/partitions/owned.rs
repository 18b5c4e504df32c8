//! One partition of this host, and every change that a host makes to its metadata.

use std::collections::BTreeSet;

use weirhouse_model::{BlockId, Commit, LeaderEpoch, Range, Start, TopicPartition, ViewName};

use super::placement::{FirstCursors, Origin, Placement};
use crate::agenda::Agenda;
use crate::metadata::{Cursor, DoneBlock, Generations, Metadata, OpenBlock};
use crate::settings::Settings;
use crate::time::{Deadline, Time};

/// A partition that this host has owned without a break since it read its metadata.
///
/// Nobody else commits for it meanwhile, so `metadata` is the truth, and Kafka's copy follows it.
pub(crate) struct OwnedPartition {
    id: TopicPartition,
    metadata: Metadata,
    /// Set while Kafka's copy must be written again.
    next_commit: Deadline,
    placement: Placement,
    /// The views for whose next block the metadata has no room.
    crowded_out: BTreeSet<ViewName>,
    /// A rebalance is about to take it away, so no more of it is read.
    is_leaving: bool,
    /// The view whose insert must end before an operator's edit is made. It reads no more meanwhile.
    awaiting_edit: Option<ViewName>,
}

impl OwnedPartition {
    /// Goes on from the metadata that the last owner left.
    pub(crate) fn resume(id: TopicPartition, metadata: Metadata) -> Self {
        let mut partition = Self::new(id, metadata, Placement::default());
        // The committed offset follows this host's views, which may not be those of the last owner.
        partition.commit_by(Time::ZERO);
        partition
    }

    /// Begins on a partition that has no cursors yet.
    pub(crate) fn begin(
        id: TopicPartition,
        metadata: Metadata,
        origin: Origin,
        paused_views: BTreeSet<ViewName>,
    ) -> Self {
        Self::new(id, metadata, Placement::from_origin(origin, paused_views))
    }

    fn new(id: TopicPartition, metadata: Metadata, placement: Placement) -> Self {
        Self {
            id,
            metadata,
            next_commit: Deadline::default(),
            placement,
            crowded_out: BTreeSet::new(),
            is_leaving: false,
            awaiting_edit: None,
        }
    }

    pub(crate) fn id(&self) -> TopicPartition {
        self.id
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub(crate) fn cursor(&self, view: &str) -> Option<&Cursor> {
        self.metadata.cursors.get(view)
    }

    /// The block that the view has open here, whichever it is.
    pub(crate) fn block_of(&self, view: &str) -> Option<&OpenBlock> {
        self.cursor(view)?.open.as_ref()
    }

    pub(crate) fn has_open(&self, block: BlockId, view: &str) -> bool {
        self.metadata.open_block(block, view).is_some()
    }

    /// Whether the view has a cursor and no open block, so that it may open one.
    pub(crate) fn is_idle(&self, view: &str) -> bool {
        self.cursor(view)
            .is_some_and(|cursor| cursor.open.is_none())
    }

    /// The epoch of the last message in the view's blocks, open or stored.
    pub(crate) fn last_epoch(&self, view: &str) -> Option<LeaderEpoch> {
        let cursor = self.cursor(view)?;
        if let Some(open) = &cursor.open
            && let Some(&epoch) = open.manifest.epochs.get(&self.id)
        {
            return Some(epoch);
        }
        cursor.epoch
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    pub(super) fn mark_leaving(&mut self) {
        self.is_leaving = true;
    }

    // An operator's edits

    pub(crate) fn is_paused(&self, view: &str) -> bool {
        self.cursor(view).is_some_and(|cursor| cursor.is_paused)
    }

    pub(crate) fn is_awaiting_edit(&self, view: &str) -> bool {
        self.awaiting_edit.as_deref() == Some(view)
    }

    pub(crate) fn set_awaiting_edit(&mut self, view: Option<ViewName>) {
        self.awaiting_edit = view;
    }

    pub(crate) fn replace_metadata(&mut self, now: Time, edited: Metadata) {
        self.metadata = edited;
        self.commit_again_by(now);
    }

    // Commits

    /// When its next commit is due. `None` while Kafka's copy is up to date.
    pub(crate) fn next_commit(&self) -> Option<Time> {
        self.next_commit.time()
    }

    fn commit_by(&mut self, time: Time) {
        self.next_commit.bring_forward(time);
    }

    /// Has it committed even if no cursor has moved. One that has no cursors yet has no offset to commit.
    pub(crate) fn commit_again_by(&mut self, time: Time) {
        if self.placement.has_begun() {
            self.commit_by(time);
        }
    }

    /// What to send to Kafka. `None` while it has no cursors.
    pub(crate) fn to_commit(&self, settings: &Settings) -> Option<Commit> {
        let offset = self
            .metadata
            .commit_offset(|view| settings.has_view(view))?;
        Some(Commit {
            partition: self.id,
            offset,
            metadata: self.metadata.encode(self.id.topic, settings.metadata_limit),
        })
    }

    pub(crate) fn mark_committed(&mut self) {
        self.next_commit.clear();
    }

    /// Records that this many of the topic's first partitions are known to have had an offset.
    pub(crate) fn raise_begun_partitions(&mut self, now: Time, count: u32) {
        if count > self.metadata.begun_partitions {
            self.metadata.begun_partitions = count;
            self.commit_again_by(now);
        }
    }

    /// The config has changed, and with it the views that the committed offset follows.
    pub(crate) fn follow_views(&mut self, views: &[ViewName]) {
        self.metadata.name_views(views);
        self.commit_again_by(Time::ZERO);
    }

    // New views

    /// Gives a cursor to each view that has none. Returns a start that Kafka must now be asked for, if any.
    pub(super) fn place_views<B>(
        &mut self,
        now: Time,
        settings: &Settings,
        agenda: &mut Agenda<B>,
    ) -> Option<Start> {
        let start = match self.placement.first_cursors(&self.metadata, settings) {
            FirstCursors::ToLocate(start) => start,
            FirstCursors::Known(cursors) => {
                if !cursors.is_empty() {
                    self.metadata.cursors.extend(cursors);
                    self.placement = Placement::default();
                    self.commit_by(now);
                }
                return None;
            }
        };

        if self.placement.is_waiting_for_answer() {
            return None;
        }
        if let Some(retry_at) = self.placement.retry_at()
            && retry_at > now
        {
            agenda.wake_by(retry_at);
            return None;
        }
        self.placement.record_question(start);
        Some(start)
    }

    /// `offset` is `None` if Kafka did not say where the start is.
    pub(crate) fn record_located(&mut self, now: Time, start: Start, offset: Option<i64>) {
        self.placement.record_answer(now, start, offset);
    }

    pub(crate) fn has_failed_to_locate(&self) -> bool {
        self.placement.retry_at().is_some()
    }

    // Blocks

    /// Whether the metadata would stay within the brokers' limit with this block open for these views.
    pub(crate) fn has_room(&self, block: &[(ViewName, OpenBlock)], settings: &Settings) -> bool {
        let Some((_, open)) = block.first() else {
            return true;
        };
        let mut metadata = self.metadata.clone();
        open_in(&mut metadata, block);
        let limit = settings.metadata_limit;
        limit.allows(&metadata, self.id.topic, &open.manifest)
    }

    pub(crate) fn mark_crowded_out(&mut self, views: &[ViewName]) {
        self.crowded_out.extend(views.iter().cloned());
    }

    pub(crate) fn is_crowded_out(&self, view: &str) -> bool {
        self.crowded_out.contains(view)
    }

    /// Opens a new block for each of these views, which must be idle.
    pub(crate) fn open_block(&mut self, now: Time, block: &[(ViewName, OpenBlock)]) {
        open_in(&mut self.metadata, block);
        for (view, _) in block {
            self.crowded_out.remove(view);
        }
        self.commit_by(now);
    }

    /// Has the view's open block committed with these generations, if it is this block.
    pub(crate) fn commit_generations(
        &mut self,
        block: BlockId,
        view: &str,
        generations: &Generations,
        deadline: Time,
    ) {
        if let Some(cursor) = self.metadata.cursors.get_mut(view)
            && let Some(open) = &mut cursor.open
            && open.manifest.id == block
        {
            open.generations.merge(generations);
            self.commit_by(deadline);
        }
    }

    /// Moves the view's cursor past a block that it has stored, if it has that block open.
    pub(crate) fn close_block(&mut self, block: BlockId, view: &ViewName, deadline: Time) {
        if self.has_open(block, view) {
            self.metadata.close_block(self.id, view);
            self.commit_by(deadline);
        }
    }

    /// Forgets the view's open block, which nobody has inserted. Its cursor stays where it is.
    pub(crate) fn drop_void_block(&mut self, now: Time, view: &str) {
        if let Some(cursor) = self.metadata.cursors.get_mut(view) {
            cursor.open = None;
            self.commit_by(now);
        }
    }

    /// It asks for no commit: a needless done entry does no harm in Kafka, and goes with the next one.
    pub(crate) fn retain_done(&mut self, keep: impl FnMut(&DoneBlock) -> bool) {
        self.metadata.retain_done(keep);
    }

    // Cursors that move without a block

    /// Moves idle views over offsets that hold no message.
    pub(crate) fn pass_empty_offsets(&mut self, now: Time, views: &[ViewName], end: i64) {
        for view in views {
            if let Some(cursor) = self.metadata.cursors.get_mut(view) {
                cursor.offset = end;
            }
        }
        self.commit_by(now);
    }

    /// Moves an idle view back to where the log has diverged. Returns what it had stored from there on.
    ///
    /// The cursor keeps its epoch, since `offset` is where that epoch now ends.
    pub(crate) fn go_back(&mut self, now: Time, view: &str, offset: i64) -> Option<Range> {
        let cursor = self.metadata.cursors.get_mut(view)?;
        let vanished = Range {
            partition: self.id,
            start: offset,
            end: cursor.offset,
        };
        cursor.offset = offset;
        cursor.began = cursor.began.min(offset);
        self.commit_by(now);
        Some(vanished)
    }

    /// Holds a view whose log has diverged at an unknown point. The mark outlasts a restart.
    pub(crate) fn mark_diverged(&mut self, now: Time, view: &str) {
        if let Some(cursor) = self.metadata.cursors.get_mut(view) {
            cursor.has_diverged = true;
            self.commit_by(now);
        }
    }
}

fn open_in(metadata: &mut Metadata, block: &[(ViewName, OpenBlock)]) {
    for (view, open) in block {
        if let Some(cursor) = metadata.cursors.get_mut(view) {
            cursor.open = Some(open.clone());
        }
    }
}
