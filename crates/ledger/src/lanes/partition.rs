//! The lanes of one partition, and what its views remember from one lane to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_model::{Failure, ViewName};

use super::lane::{Lane, LaneKind};
use super::layout::{Layout, WantedLane};
use crate::action::{Action, Batch, LaneId};
use crate::agenda::Agenda;
use crate::blocks::Blocks;
use crate::partitions::OwnedPartition;
use crate::retry::Retry;
use crate::time::Time;

/// The offset that each view needs next. A view that is not to read is left out.
pub(super) type NextOffsets<'a> = BTreeMap<&'a ViewName, i64>;

/// A lane that has batches and none of whose views has a block open, so that it can be sealed.
pub(crate) struct ReadyLane {
    pub(crate) id: LaneId,
    pub(crate) views: Arc<[ViewName]>,
    /// When its first message arrived.
    pub(crate) arrived_at: Time,
    pub(crate) messages: usize,
    pub(crate) bytes: usize,
    /// It has failed, is short of memory, or has reached the lane ahead, which it joins by sealing.
    pub(crate) is_urgent: bool,
}

/// Hands out the ids of new lanes.
#[derive(Default)]
pub(super) struct LaneIds {
    last_serial: u64,
    is_stopping: bool,
}

impl LaneIds {
    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// `None` once the host is stopping, since it then starts no more lanes.
    fn next(&mut self, partition: &OwnedPartition) -> Option<LaneId> {
        if self.is_stopping {
            return None;
        }
        self.last_serial += 1;
        Some(LaneId {
            partition: partition.id(),
            serial: self.last_serial,
        })
    }
}

pub(super) struct PartitionLanes<B> {
    /// The shared ones are in the order of their offsets.
    lanes: Vec<Lane<B>>,
    /// The views that failed to read or transform this partition.
    retries: BTreeMap<ViewName, Retry>,
    /// The views that failed by a fault of their own, and read alone until they have sealed a block.
    on_probation: BTreeSet<ViewName>,
    /// When each view first read the messages that it has had to drop and must read again.
    waiting_since: BTreeMap<ViewName, Time>,
}

impl<B> PartitionLanes<B> {
    pub(super) fn new() -> Self {
        Self {
            lanes: Vec::new(),
            retries: BTreeMap::new(),
            on_probation: BTreeSet::new(),
            waiting_since: BTreeMap::new(),
        }
    }

    pub(super) fn get(&self, id: LaneId) -> Option<&Lane<B>> {
        self.lanes.iter().find(|lane| lane.id() == id)
    }

    pub(super) fn get_mut(&mut self, id: LaneId) -> Option<&mut Lane<B>> {
        self.lanes.iter_mut().find(|lane| lane.id() == id)
    }

    /// Where the lane is in the list, unless it has been stopped or has failed.
    fn index_if_reading(&self, id: LaneId) -> Option<usize> {
        let mut lanes = self.lanes.iter();
        lanes.position(|lane| lane.id() == id && !lane.has_failed())
    }

    pub(super) fn is_reading(&self, id: LaneId) -> bool {
        self.index_if_reading(id).is_some()
    }

    fn lane_of(&self, view: &ViewName) -> Option<&Lane<B>> {
        self.lanes.iter().find(|lane| lane.views().contains(view))
    }

    /// Where this lane meets the shared lane ahead of it, if it is shared itself and there is one.
    pub(super) fn start_of_lane_ahead(&self, id: LaneId) -> Option<i64> {
        let lanes = self.lanes.iter();
        let shared = lanes.filter(|lane| lane.kind() == LaneKind::Shared);
        let mut from_this_lane = shared.skip_while(|lane| lane.id() != id);
        let ahead = from_this_lane.nth(1)?;
        Some(ahead.start())
    }

    pub(super) fn is_behind_other_views(&self, view: &ViewName) -> bool {
        let Some(lane) = self.lane_of(view) else {
            return false;
        };
        self.lanes.iter().any(|other| other.start() > lane.start())
    }

    pub(super) fn has_batches(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.batches().is_empty())
    }

    // Reading

    /// Queues a batch, and returns it. One of a lane that no longer reads is dropped.
    pub(super) fn push_batch(&mut self, id: LaneId, mut batch: Batch<B>) -> Option<&Batch<B>> {
        let index = self.index_if_reading(id)?;
        let lane = &mut self.lanes[index];
        for view in lane.views().iter() {
            self.retries.remove(view);
            if batch.messages > 0
                && let Some(first_read_at) = self.waiting_since.remove(view)
            {
                batch.arrived_at = batch.arrived_at.min(first_read_at);
            }
        }
        Some(lane.push(batch))
    }

    /// Marks the lanes of exactly these views that have batches. Returns whether any was not marked before.
    pub(super) fn mark_short_of_memory(&mut self, views: &[ViewName]) -> bool {
        let mut has_changed = false;
        for lane in &mut self.lanes {
            let holds_memory = **lane.views() == *views && !lane.batches().is_empty();
            if holds_memory && !lane.is_short_of_memory() {
                lane.mark_short_of_memory();
                has_changed = true;
            }
        }
        has_changed
    }

    // Failures

    pub(super) fn retry_of(&self, view: &str) -> Option<&Retry> {
        self.retries.get(view)
    }

    pub(super) fn record_failure(&mut self, now: Time, view: &ViewName, failure: Failure) {
        let retry = Retry::after(self.retries.get(view), failure, now);
        self.retries.insert(view.clone(), retry);
    }

    pub(super) fn clear_retries(&mut self) {
        self.retries.clear();
    }

    /// Stops a lane's reading, and keeps its batches. `culprit` is `None` if the read itself failed.
    pub(super) fn fail(
        &mut self,
        now: Time,
        id: LaneId,
        culprit: Option<&ViewName>,
        failure: Failure,
        agenda: &mut Agenda<B>,
    ) {
        let Some(index) = self.index_if_reading(id) else {
            return;
        };
        let lane = &mut self.lanes[index];
        lane.set_kind(LaneKind::Failed);
        agenda.push(Action::Stop(id));

        if let Some(view) = culprit {
            self.record_failure(now, view, failure);
            self.on_probation.insert(view.clone());
        } else {
            let views = lane.views().clone();
            for view in views.iter() {
                self.record_failure(now, view, failure.clone());
            }
        }
    }

    // Stopping

    pub(super) fn stop(&mut self, id: LaneId, agenda: &mut Agenda<B>) {
        if let Some(index) = self.lanes.iter().position(|lane| lane.id() == id) {
            let lane = self.lanes.remove(index);
            self.drop_lane(lane, agenda);
        }
    }

    pub(super) fn stop_all(&mut self, agenda: &mut Agenda<B>) {
        for lane in std::mem::take(&mut self.lanes) {
            self.drop_lane(lane, agenda);
        }
    }

    /// Stops the view's lane and forgets its failures, so that it reads again at once.
    pub(super) fn restart_view(&mut self, view: &ViewName, agenda: &mut Agenda<B>) {
        self.retries.remove(view);
        if let Some(lane) = self.lane_of(view) {
            self.stop(lane.id(), agenda);
        }
    }

    /// Drops a lane's batches, and remembers how long they have waited.
    ///
    /// The same messages are read again with that age. Otherwise lanes that restart more often than
    /// the flush interval would never seal a block.
    fn drop_lane(&mut self, lane: Lane<B>, agenda: &mut Agenda<B>) {
        // A failed lane was stopped when it failed.
        if !lane.has_failed() {
            agenda.push(Action::Stop(lane.id()));
        }
        if let Some(arrived_at) = lane.oldest_arrival() {
            for view in lane.views().iter() {
                self.waiting_since.insert(view.clone(), arrived_at);
            }
        }
    }

    // Arranging

    /// Lets a lane's views go on without those whose insert has kept them waiting for `timeout`.
    pub(super) fn detach_slow_inserts(
        &mut self,
        now: Time,
        timeout: Duration,
        partition: &OwnedPartition,
        blocks: &mut Blocks,
        agenda: &mut Agenda<B>,
    ) {
        for lane in &mut self.lanes {
            let views = lane.views();
            let idle_views = views.iter().filter(|view| partition.is_idle(view)).count();
            if idle_views == 0 || idle_views == views.len() {
                lane.mark_even();
                continue;
            }

            let deadline = lane.mark_uneven(now) + timeout;
            if deadline > now {
                agenda.wake_by(deadline);
                continue;
            }
            for view in lane.views().iter() {
                if let Some(insert) = blocks.insert_of_mut(partition, view) {
                    insert.detach();
                }
            }
        }
    }

    /// The lanes that the partition should have now.
    pub(super) fn wanted_lanes(
        &self,
        now: Time,
        next_offsets: &NextOffsets<'_>,
        slow_views: &BTreeSet<ViewName>,
        agenda: &mut Agenda<B>,
    ) -> Vec<WantedLane> {
        let mut layout = Layout::default();

        // What a lane read before it failed is still stored, if all its views still need it.
        for lane in &self.lanes {
            let needs_batches = |view| next_offsets.get(view) == Some(&lane.start());
            let has_batches = !lane.batches().is_empty();
            if lane.has_failed() && has_batches && lane.views().iter().all(needs_batches) {
                layout.keep_failed(lane);
            }
        }

        for (&view, &offset) in next_offsets {
            if layout.has_unshared(view) {
                continue;
            }
            if let Some(retry_at) = self.retry_of(view).and_then(Retry::due_at)
                && retry_at > now
            {
                agenda.wake_by(retry_at);
            } else if self.on_probation.contains(view) || slow_views.contains(view) {
                layout.add_alone(view, offset);
            } else {
                layout.add_shared(view, offset);
            }
        }
        layout.finish()
    }

    /// Keeps each lane that is still wanted as it is, stops the others, and starts those that are missing.
    pub(super) fn switch_to(
        &mut self,
        wanted_lanes: Vec<WantedLane>,
        partition: &OwnedPartition,
        ids: &mut LaneIds,
        agenda: &mut Agenda<B>,
    ) {
        let mut old_lanes = std::mem::take(&mut self.lanes);
        let mut reads = Vec::new();
        for wanted in wanted_lanes {
            if let Some(index) = old_lanes.iter().position(|lane| wanted.is_met_by(lane)) {
                let mut lane = old_lanes.remove(index);
                lane.set_kind(wanted.kind);
                self.lanes.push(lane);
            } else if let Some(id) = ids.next(partition) {
                let lane = new_lane(id, wanted, partition);
                reads.push(Action::Read {
                    lane: id,
                    from: lane.start(),
                    views: lane.views().clone(),
                });
                self.lanes.push(lane);
            }
        }

        // The stops go first, so that the driver never has two lanes of one view on a partition.
        for lane in old_lanes {
            self.drop_lane(lane, agenda);
        }
        for read in reads {
            agenda.push(read);
        }
    }

    // Sealing

    /// The lanes that can be sealed now.
    ///
    /// Offsets without messages, such as transaction markers, need no block. Where a lane starts
    /// with those, its views' cursors pass them here.
    pub(super) fn ready_lanes(
        &mut self,
        now: Time,
        partition: &mut OwnedPartition,
    ) -> Vec<ReadyLane> {
        let mut ready_lanes = Vec::new();
        for index in 0..self.lanes.len() {
            let lane = &mut self.lanes[index];
            if lane.batches().is_empty() || lane.has_open_question() {
                continue;
            }
            if !lane.views().iter().all(|view| partition.is_idle(view)) {
                continue;
            }
            while let Some(end) = lane.drop_empty_batch() {
                partition.pass_empty_offsets(now, lane.views(), end);
            }
            if let Some(ready_lane) = self.as_ready(&self.lanes[index]) {
                ready_lanes.push(ready_lane);
            }
        }
        ready_lanes
    }

    /// `None` if it has no batches.
    fn as_ready(&self, lane: &Lane<B>) -> Option<ReadyLane> {
        let batches = lane.batches();
        let has_caught_up = self.start_of_lane_ahead(lane.id()) == Some(lane.end());
        Some(ReadyLane {
            id: lane.id(),
            views: lane.views().clone(),
            arrived_at: batches.front()?.arrived_at,
            messages: batches.iter().map(|batch| batch.messages).sum(),
            bytes: batches.iter().map(|batch| batch.bytes).sum(),
            is_urgent: has_caught_up || lane.is_short_of_memory() || lane.has_failed(),
        })
    }

    /// Hands a lane's first batches over to a block. A view on probation has then proven itself.
    pub(super) fn take_batches(&mut self, id: LaneId, count: usize) -> Vec<B> {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.id() == id) else {
            return Vec::new();
        };
        if lane.kind() == LaneKind::Alone {
            for view in lane.views().iter() {
                self.on_probation.remove(view);
            }
        }
        lane.take_batches(count)
    }
}

fn new_lane<B>(id: LaneId, wanted: WantedLane, partition: &OwnedPartition) -> Lane<B> {
    let views = wanted.views.iter();
    let epochs = views
        .filter_map(|view| partition.last_epoch(view))
        .collect();
    Lane::new(id, wanted.kind, wanted.views.into(), wanted.start, epochs)
}
