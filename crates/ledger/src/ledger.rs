//! The ledger's state, its ownership of partitions, and its commits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::action::Retry;
use crate::block_size::BlockSize;
use crate::blocks::{Block, Step};
use crate::lanes::Lane;
use crate::placement::Placement;
use crate::truncation::DIVERGED;
use crate::{
    Action, BlockId, Commit, Metadata, Settings, Time, TopicId, TopicName, TopicPartition, Trouble,
    View, ViewName,
};

/// The pause after Kafka fails a request.
pub(crate) const KAFKA_RETRY: Duration = Duration::from_millis(200);

/// How often every partition is committed, changed or not. Kafka lets an offset expire by its last commit.
const RECOMMIT_EVERY: Duration = Duration::from_secs(30);

/// A partition that this host has held without a break since it read its metadata.
pub(crate) struct Owned<B> {
    pub metadata: Metadata,
    /// Set while `metadata` differs from Kafka's.
    pub commit_by: Option<Time>,
    /// Where the stream begins, until its views have cursors.
    pub origin: Option<Origin>,
    pub placement: Placement,
    /// The shared ones are in the order of their offsets.
    pub lanes: Vec<Lane<B>>,
    /// The views that failed to read or transform this partition.
    pub retries: BTreeMap<ViewName, Retry>,
    /// The views that failed on their own, and read alone until they have sealed a block.
    pub on_probation: BTreeSet<ViewName>,
    /// When each view first read the messages that it has had to drop and read again.
    pub waiting_since: BTreeMap<ViewName, Time>,
    /// The views whose next block its metadata has no room for.
    pub crowded_out: BTreeSet<ViewName>,
    pub leaving: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// Another consumer's committed offset.
    Offset(i64),
    StreamStart,
    /// It did not exist when the group began, so all of it is new.
    NewPartition,
}

impl<B> Owned<B> {
    pub fn new(metadata: Metadata, origin: Option<Origin>) -> Self {
        Self {
            metadata,
            // The committed offset follows this host's views, which may not be those of the last owner.
            commit_by: origin.is_none().then_some(Time::ZERO),
            origin,
            placement: Placement::default(),
            lanes: Vec::new(),
            retries: BTreeMap::new(),
            on_probation: BTreeSet::new(),
            waiting_since: BTreeMap::new(),
            crowded_out: BTreeSet::new(),
            leaving: false,
        }
    }

    pub fn commit_before(&mut self, time: Time) {
        self.commit_by = Some(self.commit_by.map_or(time, |by| by.min(time)));
    }
}

/// Decides for one stream on one host. `B` is a batch's output, which the ledger only keeps or drops.
pub struct Ledger<B> {
    pub(crate) settings: Settings,
    pub(crate) topic_ids: BTreeMap<TopicName, TopicId>,
    /// The topics that were deleted while this host ran, so that all of their successors is new.
    pub(crate) recreated_topics: BTreeSet<TopicName>,
    /// The partitions for which Kafka had an offset at the last survey, or has taken one since.
    pub(crate) with_offsets: BTreeSet<TopicPartition>,
    pub(crate) slow_views: BTreeSet<ViewName>,
    pub(crate) block_size: BlockSize,
    pub(crate) new_id: Box<dyn FnMut() -> u128 + Send>,
    pub(crate) owned: BTreeMap<TopicPartition, Owned<B>>,
    /// Assigned, with metadata still to read; and why, if it could not be.
    pub(crate) unread: BTreeMap<TopicPartition, Option<String>>,
    pub(crate) blocks: BTreeMap<BlockId, Block>,
    /// Done entries whose siblings are all ours, so that one clean commit makes them needless.
    pub(crate) closed_whole: BTreeSet<(BlockId, ViewName)>,
    pub(crate) survey_at: Option<Time>,
    pub(crate) kafka_retry_at: Time,
    pub(crate) next_lane: u64,
    pub(crate) stopping: bool,
    pub(crate) flush_now: bool,
    /// Messages and bytes in batches that no block has taken. Too high, at worst, until the next step.
    pub(crate) queued_messages: usize,
    pub(crate) queued_bytes: usize,
    pub(crate) actions: Vec<Action<B>>,
    pub(crate) wake: Option<Time>,
    committing: Vec<TopicPartition>,
    recommit_at: Time,
}

impl<B> Ledger<B> {
    /// `new_id` gives random block ids.
    pub fn new(settings: Settings, new_id: impl FnMut() -> u128 + Send + 'static) -> Self {
        Self {
            settings,
            topic_ids: BTreeMap::new(),
            recreated_topics: BTreeSet::new(),
            with_offsets: BTreeSet::new(),
            slow_views: BTreeSet::new(),
            block_size: BlockSize::default(),
            new_id: Box::new(new_id),
            owned: BTreeMap::new(),
            unread: BTreeMap::new(),
            blocks: BTreeMap::new(),
            closed_whole: BTreeSet::new(),
            survey_at: None,
            kafka_retry_at: Time::ZERO,
            next_lane: 0,
            stopping: false,
            flush_now: false,
            queued_messages: 0,
            queued_bytes: 0,
            actions: Vec::new(),
            wake: None,
            committing: Vec::new(),
            recommit_at: Time::ZERO,
        }
    }

    /// When [`Ledger::step`] next has something to do, if nothing else happens.
    pub fn wake_at(&self) -> Option<Time> {
        self.wake
    }

    pub(crate) fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    pub(crate) fn touch(&mut self) {
        self.wake = Some(Time::ZERO);
    }

    pub(crate) fn survey_by(&mut self, time: Time) {
        self.survey_at = Some(self.survey_at.map_or(time, |at| at.min(time)));
    }

    /// The view, if it is configured and not paused.
    pub(crate) fn active(&self, name: &str) -> Option<&View> {
        self.settings
            .views
            .iter()
            .find(|view| *view.name == *name && !view.paused)
    }

    /// What to do now, in order. Call it again until it returns nothing.
    pub fn step(&mut self, now: Time) -> Vec<Action<B>> {
        if self.wake.is_none_or(|wake| wake > now) {
            return Vec::new();
        }
        self.wake = None;
        self.place_views(now);
        self.advance_blocks(now);
        self.arrange_lanes(now);
        self.seal_blocks(now);
        self.keep_offsets_alive(now);
        let commit_by = self
            .owned
            .values()
            .filter_map(|owned| owned.commit_by)
            .min();
        let due = |time: Option<Time>| time.is_some_and(|time| time <= now);
        if now < self.kafka_retry_at {
            self.wake_by(self.kafka_retry_at);
        } else if due(self.survey_at) {
            self.actions.push(Action::Survey(self.topics_to_survey()));
        } else if due(commit_by) {
            self.commit();
        } else {
            self.survey_at
                .into_iter()
                .chain(commit_by)
                .for_each(|time| self.wake_by(time));
        }
        std::mem::take(&mut self.actions)
    }

    fn keep_offsets_alive(&mut self, now: Time) {
        if now >= self.recommit_at {
            self.recommit_at = now + RECOMMIT_EVERY;
            for owned in self
                .owned
                .values_mut()
                .filter(|owned| owned.origin.is_none())
            {
                owned.commit_before(now);
            }
        }
        self.wake_by(self.recommit_at);
    }

    fn commit(&mut self) {
        let configured = |name: &str| self.settings.views.iter().any(|view| *view.name == *name);
        let changed = self
            .owned
            .iter()
            .filter(|(_, owned)| owned.commit_by.is_some());
        let commits = changed.filter_map(|(&partition, Owned { metadata, .. })| {
            Some(Commit {
                partition,
                offset: metadata.offset(configured)?,
                metadata: metadata.encode(partition.topic, self.settings.metadata_limit),
            })
        });
        let commits: Vec<Commit> = commits.collect();
        self.committing = commits.iter().map(|commit| commit.partition).collect();
        self.actions.push(Action::Commit(commits));
    }

    /// `clean` means that Kafka accepted every partition. Otherwise any of them may have landed.
    pub fn handle_commit(&mut self, now: Time, clean: bool) {
        self.touch();
        if !clean {
            self.kafka_retry_at = now + KAFKA_RETRY;
            return;
        }
        let mut has_new_offset = false;
        let whole = std::mem::take(&mut self.closed_whole);
        for partition in std::mem::take(&mut self.committing) {
            has_new_offset |= self.with_offsets.insert(partition);
            if let Some(owned) = self.owned.get_mut(&partition) {
                owned.commit_by = None;
                owned
                    .metadata
                    .retain_done(|done| !whole.contains(&(done.block, done.view.clone())));
            }
        }
        if has_new_offset {
            self.record_begun_partitions(now);
        }
        for block in self.blocks.values_mut() {
            block.confirmed = true;
            block
                .duties
                .values_mut()
                .filter(|duty| duty.step == Step::Commit)
                .for_each(|duty| duty.step = Step::Ready);
        }
    }

    pub fn handle_assign(&mut self, partitions: &[TopicPartition]) {
        self.handle_revoke(partitions);
        self.unread
            .extend(partitions.iter().map(|partition| (*partition, None)));
        self.survey_by(Time::ZERO);
    }

    /// Stops reading partitions that are about to go, so that their open blocks can finish.
    pub fn handle_leaving(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.unread.remove(partition);
            self.owned
                .get_mut(partition)
                .into_iter()
                .for_each(|owned| owned.leaving = true);
        }
        self.touch();
    }

    /// The partitions are gone: nothing is committed for them again.
    pub fn handle_revoke(&mut self, partitions: &[TopicPartition]) {
        self.touch();
        let mut gone = partitions.to_vec();
        self.unread
            .retain(|partition, _| !partitions.contains(partition));
        while let Some(partition) = gone.pop() {
            let Some(mut owned) = self.owned.remove(&partition) else {
                continue;
            };
            for lane in std::mem::take(&mut owned.lanes) {
                owned.drop_lane(lane, &mut self.actions);
            }
            self.closed_whole.clear();
            self.survey_by(Time::ZERO);
            if !partitions.contains(&partition) && !owned.leaving {
                self.unread.insert(partition, None);
            }
            for block in self
                .blocks
                .values_mut()
                .filter(|block| block.manifest.range(partition).is_some())
            {
                block.shared = true;
                // Its manifest may have reached Kafka, and the new owner judges by what did. So must we.
                if !block.confirmed {
                    let siblings = block.manifest.ranges.iter().map(|range| range.partition);
                    gone.extend(siblings.filter(|sibling| self.owned.contains_key(sibling)));
                }
            }
        }
        self.drop_needless_duties();
    }

    /// Applies new settings. A view with a new fingerprint reads again what is not yet in a block.
    pub fn handle_settings(&mut self, settings: Settings) {
        let old = std::mem::replace(&mut self.settings, settings);
        for view in &old.views {
            if self
                .active(&view.name)
                .is_none_or(|new| new.fingerprint != view.fingerprint)
            {
                self.handle_view_changed(&view.name);
            }
        }
        let names = self.settings.view_names();
        for owned in self.owned.values_mut() {
            owned.metadata.name_views(&names);
            if owned.origin.is_none() {
                owned.commit_before(Time::ZERO);
            }
        }
        self.survey_by(Time::ZERO);
        self.touch();
    }

    /// An operator has asked for a reload: whatever is waiting or held is tried again at once.
    pub fn handle_retry_now(&mut self) {
        for owned in self.owned.values_mut() {
            owned.retries.clear();
        }
        for duty in self
            .blocks
            .values_mut()
            .flat_map(|block| block.duties.values_mut())
        {
            if let Some(retry) = &mut duty.retry {
                retry.at = Time::ZERO;
            }
        }
        self.touch();
    }

    /// The size at which a block is sealed now.
    pub(crate) fn block_bytes(&self) -> usize {
        self.block_size.bytes(self.settings.block_bytes)
    }

    /// Halves later blocks, after the server ran out of memory on one. They grow back as inserts succeed.
    pub fn handle_too_large(&mut self) {
        self.block_size
            .record_out_of_memory(self.settings.block_bytes);
    }

    /// While `flush_now` is set, no more messages are awaited, and so batches are sealed as soon as they can be.
    pub fn handle_flush_now(&mut self, flush_now: bool) {
        if self.flush_now != flush_now {
            self.flush_now = flush_now;
            self.touch();
        }
    }

    /// The host is stopping, and starts no more lanes.
    pub fn handle_stopping(&mut self) {
        self.stopping = true;
    }

    /// Whether all that was read of this partition is stored and committed, or held.
    pub fn is_settled(&self, partition: TopicPartition) -> bool {
        self.owned.get(&partition).is_none_or(|owned| {
            let busy = |(view, cursor): (&ViewName, &crate::Cursor)| {
                let duty = cursor
                    .open
                    .as_ref()
                    .and_then(|open| self.blocks.get(&open.manifest.id)?.duties.get(view));
                duty.is_some_and(|duty| !duty.retry.as_ref().is_some_and(Retry::holds))
            };
            owned.commit_by.is_none()
                && owned.lanes.iter().all(|lane| lane.batches.is_empty())
                && !owned.metadata.cursors.iter().any(busy)
        })
    }

    /// Every assigned partition, with its metadata once that has been read.
    pub fn partitions(&self) -> impl Iterator<Item = (TopicPartition, Option<&Metadata>)> {
        let owned = self
            .owned
            .iter()
            .map(|(partition, owned)| (*partition, Some(&owned.metadata)));
        owned.chain(self.unread.keys().map(|partition| (*partition, None)))
    }

    pub fn troubles(&self) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        for View { name, .. } in self.settings.views.iter().filter(|view| !view.paused) {
            let mut add = |partition, offset, held, at, reason: &str| {
                troubles.push(Trouble {
                    view: name.clone(),
                    partition,
                    offset,
                    held,
                    at,
                    reason: reason.into(),
                });
            };
            for (partition, reason) in &self.unread {
                reason
                    .iter()
                    .for_each(|reason| add(*partition, None, true, None, reason));
            }
            for (partition, owned) in &self.owned {
                let Some(cursor) = owned.metadata.cursors.get(name) else {
                    if owned.placement.has_failed() {
                        let reason = "Kafka does not say where to start; check that the partition has a leader";
                        add(*partition, None, false, None, reason);
                    }
                    continue;
                };
                let duty = cursor
                    .open
                    .as_ref()
                    .and_then(|open| self.blocks.get(&open.manifest.id)?.duties.get(name));
                if cursor.has_diverged {
                    add(*partition, Some(cursor.offset), true, None, DIVERGED);
                } else if let Some(retry) = duty
                    .and_then(|duty| duty.retry.as_ref())
                    .or(owned.retries.get(name))
                {
                    add(
                        *partition,
                        Some(cursor.offset),
                        retry.holds(),
                        Some(retry.failed_at),
                        &retry.failure.reason,
                    );
                } else if owned.crowded_out.contains(name) {
                    let reason = "the commit metadata has no room for its next block; let the held views go on, \
                        forget those that were removed, or raise `kafka.commit_metadata_bytes` and the brokers' limit";
                    add(*partition, Some(cursor.offset), false, None, reason);
                } else if duty.is_some_and(|duty| duty.detached) {
                    let reason = "its insert is slow, so the other views go on without it; check its table's load";
                    add(*partition, Some(cursor.offset), false, None, reason);
                }
            }
        }
        troubles
    }
}
