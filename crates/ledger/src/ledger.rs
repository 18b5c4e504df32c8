//! The ledger's public face. It passes each event to the part that it concerns, and runs the parts in order.

use std::collections::BTreeMap;

use weirhouse_model::{BlockId, Failure, Start, TopicId, TopicName, TopicPartition, ViewName};

use crate::action::{Action, Batch, LaneId};
use crate::agenda::Agenda;
use crate::blocks::{Blocks, Outcome};
use crate::commits::Commits;
use crate::context::Context;
use crate::edit::{EditRequests, PendingEdits};
use crate::lanes::Lanes;
use crate::log_check::{LogCheck, LogQuestion, Vanished};
use crate::lookup::{GroupLookup, GroupOffsets};
use crate::metadata::Metadata;
use crate::partitions::{Partitions, PendingReason};
use crate::recovery::recover;
use crate::seal::{Sealer, SealingParts};
use crate::settings::Settings;
use crate::stall::{Stall, stalls};
use crate::time::Time;
use crate::topics::{Continuity, Topics};

/// Makes every decision of delivery for one stream on one host. The [crate docs](crate) explain how.
///
/// After each `handle_*` call, and at [`wake_at`](Self::wake_at), call [`step`](Self::step) until it
/// returns nothing. `B` is a batch's rows, which the ledger only keeps, hands back or drops.
pub struct Ledger<B> {
    context: Context<B>,
    topics: Topics,
    lanes: Lanes<B>,
    sealer: Sealer,
    blocks: Blocks,
    commits: Commits,
    edits: PendingEdits,
}

impl<B> Ledger<B> {
    /// A ledger with no partitions.
    ///
    /// `new_block_id` must give random numbers. An id that came twice would repeat a deduplication
    /// token, and ClickHouse would drop the second block.
    pub fn new(settings: Settings, new_block_id: impl FnMut() -> u128 + Send + 'static) -> Self {
        Self {
            context: Context {
                settings,
                partitions: Partitions::default(),
                agenda: Agenda::new(),
            },
            topics: Topics::default(),
            lanes: Lanes::new(),
            sealer: Sealer::new(new_block_id),
            blocks: Blocks::default(),
            commits: Commits::default(),
            edits: PendingEdits::default(),
        }
    }

    /// What to do now, in order. It is cheap while nothing is due.
    pub fn step(&mut self, now: Time) -> Vec<Action<B>> {
        let context = &mut self.context;
        if !context.agenda.next_step().is_due(now) {
            return Vec::new();
        }
        context.agenda.clear_next_step();

        context
            .partitions
            .place_views(now, &context.settings, &mut context.agenda);
        self.edits
            .carry_out(now, &self.blocks, &mut self.lanes, context);
        self.blocks.advance(now, context);
        self.lanes.arrange(now, &mut self.blocks, context);

        let mut parts = SealingParts {
            lanes: &mut self.lanes,
            blocks: &mut self.blocks,
            topics: &self.topics,
            context,
        };
        self.sealer.seal_due_blocks(now, &mut parts);

        self.commits.keep_offsets_alive(now, context);
        self.commits.send_due_request(now, context);
        context.agenda.take_actions()
    }

    /// When [`step`](Self::step) next has something to do, if nothing else happens.
    pub fn wake_at(&self) -> Option<Time> {
        self.context.agenda.next_step().time()
    }

    // The group

    /// The group has given these partitions to this host. Their metadata is read afresh, also if
    /// the host had them before.
    pub fn handle_assign(&mut self, partitions: &[TopicPartition]) {
        self.handle_revoke(partitions);
        for &id in partitions {
            self.context
                .partitions
                .set_pending(id, PendingReason::NotLookedUp);
        }
        self.context.agenda.look_up_now();
    }

    /// These partitions are about to go. Reading stops, so that their open blocks can finish.
    pub fn handle_leaving(&mut self, partitions: &[TopicPartition]) {
        for &id in partitions {
            self.context.partitions.mark_leaving(id);
        }
        self.context.agenda.wake_now();
    }

    /// These partitions are gone. Nothing is committed for them again.
    ///
    /// If one was in a block that is not yet confirmed, this host no longer knows what Kafka has
    /// for the block's other siblings. It lets go of those too, and reads their metadata afresh.
    pub fn handle_revoke(&mut self, revoked: &[TopicPartition]) {
        let context = &mut self.context;
        context.agenda.wake_now();
        for &id in revoked {
            context.partitions.remove_pending(id);
        }

        let mut to_release = revoked.to_vec();
        while let Some(id) = to_release.pop() {
            let Some(partition) = context.partitions.remove_owned(id) else {
                continue;
            };
            self.lanes.remove_partition(id, &mut context.agenda);
            context.agenda.look_up_now();

            let is_still_assigned = !revoked.contains(&id) && !partition.is_leaving();
            if is_still_assigned {
                context
                    .partitions
                    .set_pending(id, PendingReason::NotLookedUp);
            }
            let siblings_in_doubt = self.blocks.handle_lost_partition(id);
            to_release.extend(siblings_in_doubt);
        }
        self.blocks.drop_needless(context);
    }

    /// Answers [`Action::LookUpGroup`].
    pub fn handle_lookup(&mut self, now: Time, offsets: &GroupOffsets) {
        self.context.agenda.wake_now();
        for (&topic, topic_offsets) in offsets {
            if self.topics.follow(topic, topic_offsets) == Continuity::Broken {
                self.start_over(topic);
            }
        }
        self.context.agenda.clear_next_lookup();

        // A view that has left the config may still have an insert under way.
        let mut views = self.context.settings.view_names();
        views.extend(self.blocks.views().cloned());
        let lookup = GroupLookup::new(offsets, &views, self.topics.recreated());
        let context = &mut self.context;
        recover(now, &lookup, &self.topics, &mut self.blocks, context);

        // The metadata that was just read may have siblings in further topics.
        let needed_topics = context.partitions.topics_to_look_up(&context.settings);
        if needed_topics
            .iter()
            .any(|topic| !offsets.contains_key(topic))
        {
            context.agenda.look_up_by(now);
        }
    }

    /// Forgets all that is known of a topic's partitions, as if they had just been assigned.
    fn start_over(&mut self, topic: TopicName) {
        let mut of_topic = Vec::new();
        let mut still_assigned = Vec::new();
        for partition in self.context.partitions.owned() {
            if partition.id().topic != topic {
                continue;
            }
            of_topic.push(partition.id());
            if !partition.is_leaving() {
                still_assigned.push(partition.id());
            }
        }

        self.handle_revoke(&of_topic);
        for id in still_assigned {
            self.context
                .partitions
                .set_pending(id, PendingReason::NotLookedUp);
        }
    }

    /// Kafka did not answer [`Action::LookUpGroup`]. It is asked again after a pause.
    pub fn handle_lookup_failure(&mut self, now: Time) {
        self.commits.pause_after_failure(now);
        self.context.agenda.wake_now();
    }

    /// Some topic may have been deleted or recreated. Nothing is committed until a lookup has told.
    pub fn handle_topic_in_doubt(&mut self) {
        self.context.agenda.look_up_now();
        self.context.agenda.wake_now();
    }

    /// Answers [`Action::Locate`]. `offsets` has those of the `partitions` that Kafka answered for.
    pub fn handle_located(
        &mut self,
        now: Time,
        start: Start,
        partitions: &[TopicPartition],
        offsets: &BTreeMap<TopicPartition, i64>,
    ) {
        for &id in partitions {
            if let Some(partition) = self.context.partitions.get_mut(id) {
                partition.record_located(now, start, offsets.get(&id).copied());
            }
        }
        self.context.agenda.wake_now();
    }

    /// Kafka has accepted every partition of [`Action::Commit`].
    pub fn handle_clean_commit(&mut self, now: Time) {
        let partitions = &mut self.context.partitions;
        let committed = self.commits.finish();

        let has_first_offset = committed.iter().any(|id| !self.topics.has_offset(*id));
        for &id in &committed {
            self.topics.record_offset(id);
            if let Some(partition) = partitions.get_mut(id) {
                partition.mark_committed();
            }
        }
        if has_first_offset {
            self.topics.record_begun_partitions(now, partitions);
        }

        self.blocks.handle_clean_commit(&committed, partitions);
        self.context.agenda.wake_now();
    }

    /// [`Action::Commit`] has failed or timed out. Any of its partitions may still have landed.
    pub fn handle_commit_failure(&mut self, now: Time) {
        self.commits.pause_after_failure(now);
        self.context.agenda.wake_now();
    }

    // Reading

    /// A lane's next batch. One of a lane that has been stopped is dropped.
    pub fn handle_batch(&mut self, lane: LaneId, batch: Batch<B>) {
        let limit = self.limit(lane);
        let Some(batch) = self.lanes.push_batch(lane, batch, &mut self.context) else {
            return;
        };
        let block_due_at = self.sealer.record_batch(batch, &self.context.settings);
        self.context.agenda.wake_by(block_due_at);
        if limit.is_some_and(|limit| batch.end >= limit) {
            self.context.agenda.wake_now();
        }
    }

    /// A lane could not be read, or the view `culprit` could not run on it.
    ///
    /// What the lane read before is still stored. The views that failed try again after a pause.
    pub fn handle_lane_failure(
        &mut self,
        now: Time,
        lane: LaneId,
        culprit: Option<&ViewName>,
        failure: Failure,
    ) {
        let agenda = &mut self.context.agenda;
        self.lanes
            .handle_failure(now, lane, culprit, failure, agenda);
        agenda.wake_now();
    }

    /// Kafka says that the offset which a lane needs next is not in the log. The lane reads no more.
    pub fn handle_out_of_range(&mut self, lane: LaneId, failure: Failure) {
        self.lanes
            .handle_out_of_range(lane, failure, &mut self.context);
    }

    /// Answers [`Action::CheckLog`]. Returns what views had stored of a tail that is gone.
    pub fn handle_log_check(
        &mut self,
        now: Time,
        lane: LaneId,
        question: LogQuestion,
        answer: Result<LogCheck, Failure>,
    ) -> Vec<Vanished> {
        self.context.agenda.wake_now();
        self.lanes
            .handle_log_check(now, lane, question, answer, &mut self.context)
    }

    /// Has a view read alone, so that it sets no other's pace, or lets it share lanes again.
    pub fn handle_slow_view(&mut self, view: &ViewName, is_slow: bool) {
        self.lanes.set_slow(view, is_slow, &mut self.context.agenda);
    }

    /// The lanes of exactly these views have no memory to read more. What they have is sealed early.
    pub fn handle_memory_shortage(&mut self, views: &[ViewName]) {
        self.lanes
            .mark_short_of_memory(views, &mut self.context.agenda);
    }

    /// While `flush_now` is set, no more messages are awaited, and batches are sealed as soon as they can be.
    pub fn handle_flush_now(&mut self, flush_now: bool) {
        let has_changed = self.sealer.set_flush_now(flush_now);
        if has_changed {
            self.context.agenda.wake_now();
        }
    }

    // Inserting

    /// Answers [`Action::Replay`] for one of its views.
    pub fn handle_replay(
        &mut self,
        now: Time,
        block: BlockId,
        view: &ViewName,
        result: Result<(), Failure>,
    ) {
        let context = &mut self.context;
        self.blocks.handle_replay(now, block, view, result, context);
        context.agenda.wake_now();
    }

    /// Answers [`Action::Insert`]. `Ok` must mean that ClickHouse itself has acknowledged all of it.
    pub fn handle_insert(
        &mut self,
        now: Time,
        block: BlockId,
        view: &ViewName,
        result: Result<(), Failure>,
    ) {
        let context = &mut self.context;
        let outcome = self.blocks.handle_insert(now, block, view, result, context);
        if outcome == Outcome::Stored {
            self.sealer.record_insert();
        }
        context.agenda.wake_now();
    }

    /// Halves later blocks. They grow back as inserts succeed.
    pub fn handle_server_out_of_memory(&mut self) {
        self.sealer.record_out_of_memory(&self.context.settings);
    }

    // The operator

    /// Applies new settings. A view with a new fingerprint reads again what is not yet in a block.
    pub fn handle_settings(&mut self, settings: Settings) {
        let old_settings = std::mem::replace(&mut self.context.settings, settings);
        for old_view in &old_settings.views {
            let new_view = self.context.settings.active_view(&old_view.name);
            if new_view.is_none_or(|view| view.fingerprint != old_view.fingerprint) {
                self.handle_view_changed(&old_view.name);
            }
        }

        let names = self.context.settings.view_names();
        for partition in self.context.partitions.owned_mut() {
            partition.follow_views(&names);
        }
        // A view that was paused or absent may have a block open, which a lookup takes up.
        self.context.agenda.look_up_now();
        self.context.agenda.wake_now();
    }

    /// All that operators now ask of the stream's partitions, whoever owns them.
    pub fn handle_edit_requests(&mut self, requests: EditRequests) {
        self.edits.replace_all(requests);
        self.context.agenda.wake_now();
    }

    /// Has a view read again all that is not yet in a block, since its rows are out of date.
    pub fn handle_view_changed(&mut self, view: &ViewName) {
        self.lanes.restart_view(view, &mut self.context.agenda);
        self.context.agenda.wake_now();
    }

    /// An operator has asked for a reload: whatever is backing off or held is tried again at once.
    pub fn handle_retry_now(&mut self) {
        self.lanes.retry_now();
        self.blocks.retry_now();
        self.context.agenda.wake_now();
    }

    /// The host is stopping, and starts no more lanes.
    pub fn handle_stopping(&mut self) {
        self.lanes.start_no_more();
    }

    // Questions

    /// The offset that a lane must not read past, if there is one. It can change with every step.
    ///
    /// That is the start of the lane ahead, which it joins there, or the end of a backfill.
    pub fn limit(&self, lane: LaneId) -> Option<i64> {
        self.lanes.limit(lane, &self.context)
    }

    /// Whether the view reads some partition behind other views.
    pub fn is_catching_up(&self, view: &ViewName) -> bool {
        self.lanes.is_catching_up(view)
    }

    /// Whether an operator has paused the view on some partition of this host.
    pub fn is_paused(&self, view: &str) -> bool {
        let mut partitions = self.context.partitions.owned();
        partitions.any(|partition| partition.is_paused(view))
    }

    /// Whether all that was read of this partition is stored and committed, or held.
    pub fn is_settled(&self, id: TopicPartition) -> bool {
        let Some(partition) = self.context.partitions.get(id) else {
            return true;
        };
        if partition.next_commit().is_some() || self.lanes.has_batches(id) {
            return false;
        }
        let views = partition.metadata().cursors.keys();
        let mut inserts = views.filter_map(|view| self.blocks.insert_of(partition, view));
        inserts.all(|insert| insert.is_held())
    }

    /// Every assigned partition, with its metadata once that has been read.
    pub fn partitions(&self) -> impl Iterator<Item = (TopicPartition, Option<&Metadata>)> {
        let partitions = &self.context.partitions;
        let owned = partitions.owned();
        let with_metadata = owned.map(|partition| (partition.id(), Some(partition.metadata())));
        let without_metadata = partitions.pending().keys().map(|id| (*id, None));
        with_metadata.chain(without_metadata)
    }

    /// Each active view that is not advancing on some partition, and why.
    pub fn stalls(&self) -> Vec<Stall> {
        stalls(&self.lanes, &self.blocks, &self.context)
    }

    /// The id of the topic that the cursors belong to, once a lookup has given it.
    pub fn topic_id(&self, topic: TopicName) -> Option<TopicId> {
        self.topics.id(topic)
    }

    /// Whether Kafka had an offset for the partition when it was last asked, or has taken one since.
    pub fn has_offset(&self, partition: TopicPartition) -> bool {
        self.topics.has_offset(partition)
    }
}
