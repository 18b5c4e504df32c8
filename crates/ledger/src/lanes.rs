//! Which views read a partition together. Views at one offset share a lane, and so one decode.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::action::Retry;
use crate::ledger::Owned;
use crate::{Action, Batch, END, Failure, LaneId, Ledger, Partition, Time, ViewName};

pub(crate) struct Lane<B> {
    pub id: LaneId,
    pub views: Arc<[ViewName]>,
    /// The end of its views' last block, and the start of its first batch.
    pub sealed: i64,
    pub batches: VecDeque<Batch<B>>,
    /// Since when some of its views have been waiting for the others' inserts.
    uneven_since: Option<Time>,
}

impl<B> Lane<B> {
    pub fn end(&self) -> i64 {
        self.batches.back().map_or(self.sealed, |batch| batch.end)
    }
}

impl<B> Owned<B> {
    pub fn is_idle(&self, view: &str) -> bool {
        self.metadata
            .cursors
            .get(view)
            .is_some_and(|cursor| cursor.open.is_none())
    }
}

impl<B> Ledger<B> {
    /// The offset that a lane must not read past: where the next lane is, which it joins there, or a backfill's end.
    pub fn limit(&self, lane: LaneId) -> Option<i64> {
        let Owned {
            lanes, metadata, ..
        } = self.owned.get(&lane.partition)?;
        let end = self
            .settings
            .bounded
            .then(|| metadata.cursors.get(END).map_or(0, |end| end.offset));
        lanes
            .iter()
            .skip_while(|other| other.id != lane)
            .nth(1)
            .map(|ahead| ahead.sealed)
            .or(end)
    }

    /// Whether the view reads some partition behind other views.
    pub fn is_catching_up(&self, view: &ViewName) -> bool {
        self.owned
            .values()
            .flat_map(|owned| owned.lanes.iter().rev().skip(1))
            .any(|lane| lane.views.contains(view))
    }

    /// A batch of a lane that has been stopped is dropped.
    pub fn handle_batch(&mut self, id: LaneId, batch: Batch<B>) {
        let at_limit = self.limit(id).is_some_and(|limit| batch.end >= limit);
        let Some(owned) = self.owned.get_mut(&id.partition) else {
            return;
        };
        let Some(lane) = owned.lanes.iter_mut().find(|lane| lane.id == id) else {
            return;
        };
        owned.retries.retain(|view, _| !lane.views.contains(view));
        self.queued = (self.queued.0 + batch.messages, self.queued.1 + batch.bytes);
        let full = self.queued.0 >= self.settings.block_messages
            || self.queued.1 >= self.settings.block_bytes;
        let at_once = full || at_limit || self.hurry || batch.messages == 0;
        let wake = if at_once {
            Time::ZERO
        } else {
            batch.since + self.settings.flush
        };
        lane.batches.push_back(batch);
        self.wake_by(wake);
    }

    /// A lane could not be read, or one of its views could not run. Those views leave it, and try again later.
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
        let Some(at) = owned.lanes.iter().position(|lane| lane.id == id) else {
            return;
        };
        for failed in owned
            .lanes
            .remove(at)
            .views
            .iter()
            .filter(|each| view.is_none_or(|view| view == *each))
        {
            let retry = Retry::after(owned.retries.get(failed), failure.clone(), now);
            owned.retries.insert(failed.clone(), retry);
        }
        self.actions.push(Action::Stop(id));
    }

    pub(crate) fn arrange_lanes(&mut self, now: Time) {
        let mut owned = std::mem::take(&mut self.owned);
        owned
            .values_mut()
            .for_each(|owned| self.detach_slow_views(now, owned));
        for (partition, owned) in &mut owned {
            let wanted = self.wanted_lanes(now, *partition, owned);
            let mut old = std::mem::take(&mut owned.lanes);
            let limits: Vec<i64> = wanted.keys().skip(1).copied().chain([i64::MAX]).collect();
            for ((from, views), limit) in wanted.into_iter().zip(limits) {
                let same = |lane: &Lane<B>| {
                    lane.sealed == from && *lane.views == views && lane.end() <= limit
                };
                if let Some(at) = old.iter().position(same) {
                    owned.lanes.push(old.remove(at));
                } else if !self.stopping {
                    self.next_lane += 1;
                    let (id, views) = (
                        LaneId {
                            partition: *partition,
                            serial: self.next_lane,
                        },
                        Arc::from(views),
                    );
                    // The driver must have let go of the partition before it is asked to read it again.
                    let overlaps = |lane: &mut Lane<B>| lane.views == views;
                    self.actions.extend(
                        old.extract_if(.., overlaps)
                            .map(|lane| Action::Stop(lane.id)),
                    );
                    self.actions.push(Action::Read {
                        lane: id,
                        from,
                        views: Arc::clone(&views),
                    });
                    owned.lanes.push(Lane {
                        id,
                        views,
                        sealed: from,
                        batches: VecDeque::new(),
                        uneven_since: None,
                    });
                }
            }
            self.actions
                .extend(old.iter().map(|lane| Action::Stop(lane.id)));
        }
        self.owned = owned;
    }

    fn detach_slow_views(&mut self, now: Time, owned: &mut Owned<B>) {
        for at in 0..owned.lanes.len() {
            let views = owned.lanes[at].views.clone();
            let idle = views.iter().filter(|view| owned.is_idle(view)).count();
            let since = &mut owned.lanes[at].uneven_since;
            *since = (idle > 0 && idle < views.len()).then(|| since.unwrap_or(now));
            match since.map(|since| since + self.settings.patience) {
                Some(deadline) if deadline > now => self.wake_by(deadline),
                Some(_) => {
                    for view in views.iter() {
                        let open = owned
                            .metadata
                            .cursors
                            .get(view)
                            .and_then(|cursor| cursor.open.as_ref());
                        open.and_then(|open| self.duty(open.manifest.id, view))
                            .into_iter()
                            .for_each(|duty| duty.detached = true);
                    }
                }
                None => {}
            }
        }
    }

    /// The views that can read now, by the offset that they need next.
    fn wanted_lanes(
        &mut self,
        now: Time,
        partition: Partition,
        owned: &Owned<B>,
    ) -> BTreeMap<i64, Vec<ViewName>> {
        let mut wanted = BTreeMap::<i64, Vec<ViewName>>::new();
        for (view, cursor) in owned.metadata.cursors.iter().filter(|_| !owned.leaving) {
            if self.active(view).is_none() {
                continue;
            }
            if let Some(retry) = owned.retries.get(view).filter(|retry| retry.at > now) {
                self.wake_by(retry.at);
                continue;
            }
            let next = match &cursor.open {
                None => Some(cursor.offset),
                Some(open) => {
                    let attached = self
                        .duty(open.manifest.id, view)
                        .is_some_and(|duty| !duty.detached);
                    open.manifest
                        .range(partition)
                        .filter(|_| attached)
                        .map(|range| range.end)
                }
            };
            next.into_iter()
                .for_each(|next| wanted.entry(next).or_default().push(view.clone()));
        }
        wanted
    }
}
