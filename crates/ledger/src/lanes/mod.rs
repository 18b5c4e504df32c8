//! Which views read a partition together. Views at one offset share a lane, and so one decode.
//!
//! A view that is behind has a lane of its own, which reads up to the start of the lane ahead. The
//! two are then at one offset, and become one.
//!
//! A view reads alone while it is slow, and from a failure of its own until it has sealed a block
//! again. So it neither sets the pace of the other views, nor has their lane restarted by
//! each of its attempts.

mod lane;
mod layout;
mod partition;
mod truncation;

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{Failure, TopicPartition, ViewName};

use crate::action::{Batch, LaneId};
use crate::agenda::Agenda;
use crate::blocks::Blocks;
use crate::context::Context;
use crate::log_check::{LogCheck, LogQuestion, Vanished};
use crate::metadata::{Cursor, END};
use crate::partitions::{OwnedPartition, Partitions};
use crate::retry::Retry;
use crate::settings::Settings;
use crate::time::Time;
pub(crate) use lane::Lane;
pub(crate) use partition::ReadyLane;
use partition::{LaneIds, NextOffsets, PartitionLanes};
use truncation::LaneLog;

pub(crate) struct Lanes<B> {
    by_partition: BTreeMap<TopicPartition, PartitionLanes<B>>,
    /// The views that the driver has found too slow to share a lane.
    slow_views: BTreeSet<ViewName>,
    ids: LaneIds,
}

impl<B> Lanes<B> {
    pub(crate) fn new() -> Self {
        Self {
            by_partition: BTreeMap::new(),
            slow_views: BTreeSet::new(),
            ids: LaneIds::default(),
        }
    }

    /// Brings every partition's lanes in line with what its views need.
    ///
    /// No event splits or merges lanes directly. Each step works the whole layout out afresh:
    ///
    /// 1. Detach the inserts that have kept the other views of their lane waiting too long. This is
    ///    done for all partitions first, since one insert spans several.
    /// 2. Find the offset that each view needs next: its cursor, or the end of its open block.
    /// 3. Group the views by that offset, leaving out those that are backing off or must read alone.
    /// 4. Keep each lane that matches a group, stop the others, and start those that are missing.
    ///
    /// Invariant: a view is in at most one lane of a partition, and that lane starts exactly where
    /// the view's last block ends. Stopping a lane therefore loses nothing but time.
    pub(crate) fn arrange(&mut self, now: Time, blocks: &mut Blocks, context: &mut Context<B>) {
        let Context {
            settings,
            partitions,
            agenda,
        } = context;

        for partition in partitions.owned() {
            if let Some(lanes) = self.by_partition.get_mut(&partition.id()) {
                lanes.detach_slow_inserts(now, settings.slow_insert, partition, blocks, agenda);
            }
        }

        for partition in partitions.owned() {
            let entry = self.by_partition.entry(partition.id());
            let lanes = entry.or_insert_with(PartitionLanes::new);
            let next_offsets = next_offsets(partition, blocks, settings);
            let wanted_lanes = lanes.wanted_lanes(now, &next_offsets, &self.slow_views, agenda);
            lanes.switch_to(wanted_lanes, partition, &mut self.ids, agenda);
        }
    }

    pub(crate) fn get(&self, id: LaneId) -> Option<&Lane<B>> {
        self.by_partition.get(&id.partition)?.get(id)
    }

    /// The offset that a lane must not read past: the start of the lane ahead, or a backfill's end.
    pub(crate) fn limit(&self, id: LaneId, context: &Context<B>) -> Option<i64> {
        let lanes = self.by_partition.get(&id.partition)?;
        if !lanes.is_reading(id) {
            return None;
        }
        if let Some(start) = lanes.start_of_lane_ahead(id) {
            return Some(start);
        }
        if !context.settings.bounded {
            return None;
        }
        // A partition that was added after the backfill began has no end, and nothing for it to read.
        let end = context.partitions.get(id.partition)?.cursor(END);
        Some(end.map_or(0, |end| end.offset))
    }

    pub(crate) fn is_catching_up(&self, view: &ViewName) -> bool {
        let mut partitions = self.by_partition.values();
        partitions.any(|lanes| lanes.is_behind_other_views(view))
    }

    pub(crate) fn has_batches(&self, partition: TopicPartition) -> bool {
        let lanes = self.by_partition.get(&partition);
        lanes.is_some_and(PartitionLanes::has_batches)
    }

    /// Set from a failure to read or transform the partition, until the view's next batch of it.
    pub(crate) fn retry_of(&self, partition: TopicPartition, view: &str) -> Option<&Retry> {
        self.by_partition.get(&partition)?.retry_of(view)
    }

    /// Queues a batch, and returns it. One of a lane that no longer reads is dropped.
    pub(crate) fn push_batch(
        &mut self,
        id: LaneId,
        batch: Batch<B>,
        context: &mut Context<B>,
    ) -> Option<&Batch<B>> {
        if let Some(epoch) = batch.epoch {
            let mut log = self.log_of(id, context)?;
            log.follow_epoch(batch.arrived_at, epoch);
        }
        let lanes = self.by_partition.get_mut(&id.partition)?;
        lanes.push_batch(id, batch)
    }

    pub(crate) fn handle_failure(
        &mut self,
        now: Time,
        id: LaneId,
        culprit: Option<&ViewName>,
        failure: Failure,
        agenda: &mut Agenda<B>,
    ) {
        if let Some(lanes) = self.by_partition.get_mut(&id.partition) {
            lanes.fail(now, id, culprit, failure, agenda);
        }
    }

    pub(crate) fn handle_out_of_range(
        &mut self,
        id: LaneId,
        failure: Failure,
        context: &mut Context<B>,
    ) {
        if let Some(mut log) = self.log_of(id, context) {
            log.handle_out_of_range(failure);
        }
    }

    pub(crate) fn handle_log_check(
        &mut self,
        now: Time,
        id: LaneId,
        question: LogQuestion,
        answer: Result<LogCheck, Failure>,
        context: &mut Context<B>,
    ) -> Vec<Vanished> {
        match self.log_of(id, context) {
            Some(mut log) => log.handle_answer(now, question, answer),
            None => Vec::new(),
        }
    }

    fn log_of<'a>(&'a mut self, id: LaneId, context: &'a mut Context<B>) -> Option<LaneLog<'a, B>> {
        Some(LaneLog {
            id,
            lanes: self.by_partition.get_mut(&id.partition)?,
            partition: context.partitions.get_mut(id.partition)?,
            agenda: &mut context.agenda,
        })
    }

    pub(crate) fn set_slow(&mut self, view: &ViewName, is_slow: bool, agenda: &mut Agenda<B>) {
        let has_changed = if is_slow {
            self.slow_views.insert(view.clone())
        } else {
            self.slow_views.remove(view)
        };
        if has_changed {
            agenda.wake_now();
        }
    }

    pub(crate) fn mark_short_of_memory(&mut self, views: &[ViewName], agenda: &mut Agenda<B>) {
        for lanes in self.by_partition.values_mut() {
            let has_changed = lanes.mark_short_of_memory(views);
            if has_changed {
                agenda.wake_now();
            }
        }
    }

    /// Drops all that the view has read and not sealed. The next step has it read that again.
    pub(crate) fn restart_view(&mut self, view: &ViewName, agenda: &mut Agenda<B>) {
        for lanes in self.by_partition.values_mut() {
            lanes.restart_view(view, agenda);
        }
    }

    /// As [`Self::restart_view`], on one partition.
    pub(crate) fn restart_view_on(
        &mut self,
        partition: TopicPartition,
        view: &ViewName,
        agenda: &mut Agenda<B>,
    ) {
        if let Some(lanes) = self.by_partition.get_mut(&partition) {
            lanes.restart_view(view, agenda);
        }
    }

    pub(crate) fn retry_now(&mut self) {
        for lanes in self.by_partition.values_mut() {
            lanes.clear_retries();
        }
    }

    pub(crate) fn start_no_more(&mut self) {
        self.ids.stop();
    }

    pub(crate) fn remove_partition(&mut self, partition: TopicPartition, agenda: &mut Agenda<B>) {
        if let Some(mut lanes) = self.by_partition.remove(&partition) {
            lanes.stop_all(agenda);
        }
    }

    /// The lanes that can be sealed now. On the way, cursors pass the offsets that hold no message.
    pub(crate) fn ready_lanes(&mut self, now: Time, partitions: &mut Partitions) -> Vec<ReadyLane> {
        let mut ready_lanes = Vec::new();
        for partition in partitions.owned_mut() {
            if let Some(lanes) = self.by_partition.get_mut(&partition.id()) {
                ready_lanes.extend(lanes.ready_lanes(now, partition));
            }
        }
        ready_lanes
    }

    /// Hands a lane's first batches over to a block.
    pub(crate) fn take_batches(&mut self, id: LaneId, count: usize) -> Vec<B> {
        match self.by_partition.get_mut(&id.partition) {
            Some(lanes) => lanes.take_batches(id, count),
            None => Vec::new(),
        }
    }
}

fn next_offsets<'a>(
    partition: &'a OwnedPartition,
    blocks: &Blocks,
    settings: &Settings,
) -> NextOffsets<'a> {
    let mut offsets = NextOffsets::new();
    if partition.is_leaving() {
        return offsets;
    }
    for (view, cursor) in &partition.metadata().cursors {
        if settings.active_view(view).is_some()
            && let Some(offset) = next_offset(partition, view, cursor, blocks)
        {
            offsets.insert(view, offset);
        }
    }
    offsets
}

/// The offset that an active view needs next, or `None` if it is not to read.
///
/// A view reads on past its open block while that is being inserted, so that the next is ready in
/// time. It does not while the block has yet to be judged, or is detached.
fn next_offset(
    partition: &OwnedPartition,
    view: &str,
    cursor: &Cursor,
    blocks: &Blocks,
) -> Option<i64> {
    if cursor.has_diverged || cursor.is_paused || partition.is_awaiting_edit(view) {
        return None;
    }
    let Some(open) = &cursor.open else {
        return Some(cursor.offset);
    };
    let insert = blocks.insert_of(partition, view)?;
    if insert.is_detached() {
        return None;
    }
    let range = open.manifest.range(partition.id())?;
    Some(range.end)
}
