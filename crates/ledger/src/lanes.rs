//! Which views read a partition together. Views at one offset share a lane, and so one decode.
//!
//! A view reads alone while it is slow, and from a failure until it has sealed a block again. So it
//! neither sets the pace of the other views, nor has their lane restarted by each of its attempts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::action::Retry;
use crate::ledger::Owned;
use crate::{
    Action, Batch, END, Failure, LaneId, LeaderEpoch, Ledger, Time, TopicPartition, ViewName,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LaneKind {
    /// It stops at the shared lane ahead of it, and the two become one.
    Shared,
    /// Its one view reads at its own pace, whatever the other lanes do.
    Alone,
    /// It has failed and reads no more. It stays until the batches before the failure are sealed.
    Failed,
}

pub(crate) struct Lane<B> {
    pub id: LaneId,
    pub kind: LaneKind,
    pub views: Arc<[ViewName]>,
    /// The end of its views' last block, and the start of its first batch.
    pub sealed: i64,
    pub batches: VecDeque<Batch<B>>,
    /// That of the last message that it read. Before the first, those of its views' last messages.
    pub epochs: BTreeSet<LeaderEpoch>,
    /// Questions about its log that the driver has yet to answer. It seals nothing meanwhile.
    pub open_questions: usize,
    /// Its batches hold memory that the driver needs back.
    pub seal_now: bool,
    /// Since when some of its views have been waiting for the others' inserts.
    uneven_since: Option<Time>,
}

impl<B> Lane<B> {
    pub fn end(&self) -> i64 {
        self.batches.back().map_or(self.sealed, |batch| batch.end)
    }
}

struct WantedLane {
    kind: LaneKind,
    from: i64,
    views: Vec<ViewName>,
    /// Where the next shared lane is.
    limit: i64,
}

impl<B> Owned<B> {
    pub fn is_idle(&self, view: &str) -> bool {
        self.metadata
            .cursors
            .get(view)
            .is_some_and(|cursor| cursor.open.is_none())
    }

    /// That of the last message in a view's blocks, open or stored.
    pub fn epoch_of(&self, partition: TopicPartition, view: &str) -> Option<LeaderEpoch> {
        let cursor = self.metadata.cursors.get(view)?;
        let of_block = cursor
            .open
            .as_ref()
            .and_then(|open| open.manifest.epochs.get(&partition));
        of_block.copied().or(cursor.epoch)
    }

    /// The lane that the one with this index joins when it reaches it.
    pub fn lane_ahead(&self, index: usize) -> Option<&Lane<B>> {
        if self.lanes[index].kind != LaneKind::Shared {
            return None;
        }
        self.lanes[index + 1..]
            .iter()
            .find(|lane| lane.kind == LaneKind::Shared)
    }

    fn index_of_lane(&self, id: LaneId) -> Option<usize> {
        self.lanes
            .iter()
            .position(|lane| lane.id == id && lane.kind != LaneKind::Failed)
    }

    /// Drops a lane's batches, and remembers how long they have waited.
    ///
    /// The same messages are read again with that age. Otherwise lanes that restart more often than
    /// the flush interval would never seal a block.
    pub fn drop_lane(&mut self, lane: Lane<B>, actions: &mut Vec<Action<B>>) {
        if lane.kind != LaneKind::Failed {
            actions.push(Action::Stop(lane.id));
        }
        let Some(oldest) = lane.batches.iter().find(|batch| batch.messages > 0) else {
            return;
        };
        for view in lane.views.iter() {
            self.waiting_since.insert(view.clone(), oldest.since);
        }
    }
}

impl<B> Ledger<B> {
    pub(crate) fn lane_mut(&mut self, id: LaneId) -> Option<&mut Lane<B>> {
        self.owned
            .get_mut(&id.partition)?
            .lanes
            .iter_mut()
            .find(|lane| lane.id == id)
    }

    /// The offset that a lane must not read past: where the next lane is, which it joins there, or a backfill's end.
    pub fn limit(&self, lane: LaneId) -> Option<i64> {
        let owned = self.owned.get(&lane.partition)?;
        if let Some(ahead) = owned.lane_ahead(owned.index_of_lane(lane)?) {
            return Some(ahead.sealed);
        }
        self.settings
            .bounded
            .then(|| owned.metadata.cursors.get(END).map_or(0, |end| end.offset))
    }

    /// Whether the view reads some partition on its own, behind other views.
    pub fn is_catching_up(&self, view: &ViewName) -> bool {
        self.owned.values().any(|owned| {
            let Some(lane) = owned.lanes.iter().find(|lane| lane.views.contains(view)) else {
                return false;
            };
            owned.lanes.iter().any(|other| other.sealed > lane.sealed)
        })
    }

    /// A batch of a lane that has been stopped is dropped.
    pub fn handle_batch(&mut self, id: LaneId, mut batch: Batch<B>) {
        if let Some(epoch) = batch.epoch {
            self.follow_epoch(batch.since, id, epoch);
        }
        let at_limit = self.limit(id).is_some_and(|limit| batch.end >= limit);
        let block_bytes = self.block_bytes();
        let Some(owned) = self.owned.get_mut(&id.partition) else {
            return;
        };
        let Some(index) = owned.index_of_lane(id) else {
            return;
        };
        let lane = &mut owned.lanes[index];
        for view in lane.views.iter() {
            owned.retries.remove(view);
            if batch.messages > 0
                && let Some(since) = owned.waiting_since.remove(view)
            {
                batch.since = batch.since.min(since);
            }
        }
        self.queued_messages += batch.messages;
        self.queued_bytes += batch.bytes;
        let is_full = self.queued_messages >= self.settings.block_messages
            || self.queued_bytes >= block_bytes;
        let at_once = is_full || at_limit || self.flush_now || batch.messages == 0;
        let wake = if at_once {
            Time::ZERO
        } else {
            batch.since + self.settings.flush
        };
        lane.batches.push_back(batch);
        self.wake_by(wake);
    }

    /// A lane could not be read, or this view of it could not run. What it read before is still stored.
    ///
    /// The views that failed try again after a pause.
    pub fn handle_lane_failure(
        &mut self,
        now: Time,
        id: LaneId,
        view: Option<&ViewName>,
        failure: Failure,
    ) {
        self.touch();
        let Some(owned) = self.owned.get_mut(&id.partition) else {
            return;
        };
        let Some(index) = owned.index_of_lane(id) else {
            return;
        };
        let lane = &mut owned.lanes[index];
        lane.kind = LaneKind::Failed;
        self.actions.push(Action::Stop(id));
        let failed_views = match view {
            Some(view) => std::slice::from_ref(view),
            None => &lane.views,
        };
        for failed in failed_views {
            let retry = Retry::after(owned.retries.get(failed), failure.clone(), now);
            owned.retries.insert(failed.clone(), retry);
        }
        owned.on_probation.extend(view.cloned());
    }

    /// Has a view read alone, or lets it share lanes again.
    pub fn handle_slow_view(&mut self, view: &ViewName, is_slow: bool) {
        let changed = if is_slow {
            self.slow_views.insert(view.clone())
        } else {
            self.slow_views.remove(view)
        };
        if changed {
            self.touch();
        }
    }

    /// Seals what these views have read as soon as it can be, since they have no memory to read more.
    pub fn handle_memory_shortage(&mut self, views: &[ViewName]) {
        let mut changed = false;
        for lane in self.owned.values_mut().flat_map(|owned| &mut owned.lanes) {
            if *lane.views == *views && !lane.batches.is_empty() && !lane.seal_now {
                lane.seal_now = true;
                changed = true;
            }
        }
        if changed {
            self.touch();
        }
    }

    /// Has a view read again all that is not yet in a block, since the rows that were made of it are out of date.
    pub fn handle_view_changed(&mut self, view: &ViewName) {
        self.touch();
        for owned in self.owned.values_mut() {
            owned.retries.remove(view);
            if let Some(index) = owned
                .lanes
                .iter()
                .position(|lane| lane.views.contains(view))
            {
                let lane = owned.lanes.remove(index);
                owned.drop_lane(lane, &mut self.actions);
            }
        }
    }

    pub(crate) fn arrange_lanes(&mut self, now: Time) {
        let mut partitions = std::mem::take(&mut self.owned);
        for owned in partitions.values_mut() {
            self.detach_slow_inserts(now, owned);
        }
        for (partition, owned) in &mut partitions {
            self.arrange_partition(now, *partition, owned);
        }
        self.owned = partitions;
    }

    /// Keeps each lane that is still wanted as it is, stops the others, and starts those that are missing.
    fn arrange_partition(&mut self, now: Time, partition: TopicPartition, owned: &mut Owned<B>) {
        let wanted_lanes = self.wanted_lanes(now, partition, owned);
        let mut old_lanes = std::mem::take(&mut owned.lanes);
        let mut reads = Vec::new();
        for wanted in wanted_lanes {
            let is_same = |lane: &Lane<B>| {
                lane.sealed == wanted.from
                    && *lane.views == wanted.views
                    && lane.end() <= wanted.limit
                    && (lane.kind == LaneKind::Failed) == (wanted.kind == LaneKind::Failed)
            };
            if let Some(index) = old_lanes.iter().position(is_same) {
                let mut lane = old_lanes.remove(index);
                lane.kind = wanted.kind;
                owned.lanes.push(lane);
            } else if !self.stopping {
                self.next_lane += 1;
                let id = LaneId {
                    partition,
                    serial: self.next_lane,
                };
                let views: Arc<[ViewName]> = wanted.views.into();
                let epochs = views
                    .iter()
                    .filter_map(|view| owned.epoch_of(partition, view))
                    .collect();
                reads.push(Action::Read {
                    lane: id,
                    from: wanted.from,
                    views: views.clone(),
                });
                owned.lanes.push(Lane {
                    id,
                    kind: wanted.kind,
                    views,
                    sealed: wanted.from,
                    batches: VecDeque::new(),
                    epochs,
                    open_questions: 0,
                    seal_now: false,
                    uneven_since: None,
                });
            }
        }
        for lane in old_lanes {
            owned.drop_lane(lane, &mut self.actions);
        }
        self.actions.extend(reads);
    }

    /// Lets a lane's views go on without those whose insert has kept them waiting too long.
    fn detach_slow_inserts(&mut self, now: Time, owned: &mut Owned<B>) {
        for index in 0..owned.lanes.len() {
            let views = owned.lanes[index].views.clone();
            let idle_views = views.iter().filter(|view| owned.is_idle(view)).count();
            let uneven_since = &mut owned.lanes[index].uneven_since;
            if idle_views == 0 || idle_views == views.len() {
                *uneven_since = None;
                continue;
            }
            let deadline = *uneven_since.get_or_insert(now) + self.settings.slow_insert;
            if deadline > now {
                self.wake_by(deadline);
                continue;
            }
            for view in views.iter() {
                if let Some(cursor) = owned.metadata.cursors.get(view)
                    && let Some(open) = &cursor.open
                    && let Some(duty) = self.duty(open.manifest.id, view)
                {
                    duty.detached = true;
                }
            }
        }
    }

    /// The offset that a view needs next, or `None` if it is not to read.
    fn next_offset(
        &self,
        partition: TopicPartition,
        owned: &Owned<B>,
        view: &ViewName,
    ) -> Option<i64> {
        self.active(view)?;
        let cursor = owned.metadata.cursors.get(view)?;
        if cursor.has_diverged {
            return None;
        }
        let Some(open) = &cursor.open else {
            return Some(cursor.offset);
        };
        let duty = self.blocks.get(&open.manifest.id)?.duties.get(view)?;
        if duty.detached {
            return None;
        }
        Some(open.manifest.range(partition)?.end)
    }

    /// The lanes that the partition should have now. The shared ones are in the order of their offsets.
    fn wanted_lanes(
        &mut self,
        now: Time,
        partition: TopicPartition,
        owned: &Owned<B>,
    ) -> Vec<WantedLane> {
        if owned.leaving {
            return Vec::new();
        }
        let unlimited = |kind, from, views| WantedLane {
            kind,
            from,
            views,
            limit: i64::MAX,
        };
        let mut wanted = Vec::new();
        for lane in &owned.lanes {
            let is_in_step = |view| self.next_offset(partition, owned, view) == Some(lane.sealed);
            if lane.kind == LaneKind::Failed
                && !lane.batches.is_empty()
                && lane.views.iter().all(is_in_step)
            {
                wanted.push(unlimited(
                    LaneKind::Failed,
                    lane.sealed,
                    lane.views.to_vec(),
                ));
            }
        }
        let mut shared = BTreeMap::<i64, Vec<ViewName>>::new();
        for view in owned.metadata.cursors.keys() {
            if wanted.iter().any(|lane| lane.views.contains(view)) {
                continue;
            }
            let Some(from) = self.next_offset(partition, owned, view) else {
                continue;
            };
            match owned.retries.get(view) {
                Some(retry) if retry.at > now => self.wake_by(retry.at),
                _ if owned.on_probation.contains(view) || self.slow_views.contains(view) => {
                    wanted.push(unlimited(LaneKind::Alone, from, vec![view.clone()]));
                }
                _ => shared.entry(from).or_default().push(view.clone()),
            }
        }
        while let Some((from, views)) = shared.pop_first() {
            let limit = shared.keys().next().copied().unwrap_or(i64::MAX);
            wanted.push(WantedLane {
                kind: LaneKind::Shared,
                from,
                views,
                limit,
            });
        }
        wanted
    }
}
