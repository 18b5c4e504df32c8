//! Tells the ledger what has happened, and hands each of its actions to the part that carries it out.
//!
//! The ledger's protocol allows one lookup or commit at a time, and no other call until its reply.
//! So events for the ledger queue up meanwhile, while the group is still polled, the status is
//! still reported, and the readers go on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use weirhouse_kafka::{Error, GroupEvent};
use weirhouse_ledger::{Action, GroupOffsets, Ledger, Settings, Time, TopicOffsets};
use weirhouse_model::{FailureKind, TopicName, TopicPartition, ViewName};

use super::blocks::Blocks;
use super::event::{Event, LedgerEvent, Mailbox, Reply};
use super::membership::Membership;
use super::readers::Readers;
use super::reporter::{Reporter, Snapshot};
use super::requests::Requests;
use super::{Setup, StreamLedger, Until, log};
use crate::Host;
use crate::group::watch_edit_requests;
use crate::prepare::Prepared;
use crate::reader::{ReadFailure, ReaderEvent};
use crate::sink::Rows;
use crate::telemetry::{Monitor, Observation};

/// How long views wait for one whose insert is slow, before they go on without it.
const SLOW_INSERT: Duration = Duration::from_secs(5);

/// Owns the ledger, and the parts that carry out its actions.
pub(super) struct Driver {
    host: Arc<Host>,
    prepared: Arc<Prepared>,
    is_backfill: bool,
    ledger: StreamLedger,
    /// Events that wait for the reply to the ledger's request.
    queued: VecDeque<LedgerEvent>,
    membership: Membership,
    requests: Requests,
    readers: Readers,
    blocks: Blocks,
    reporter: Reporter,
    tables_changed: Arc<Notify>,
}

fn ledger_settings(host: &Host, prepared: &Prepared, is_backfill: bool) -> Settings {
    let config = &prepared.config;
    let views = prepared
        .program
        .views
        .iter()
        .map(|view| weirhouse_ledger::View {
            name: view.name.clone(),
            fingerprint: view.fingerprint,
            // A view without its tables keeps its cursors and reads nothing, as a paused one does.
            paused: !prepared.runs(view),
            start: view.config.start,
        });
    Settings {
        views: views.collect(),
        start: config.start,
        topics: config.topics.clone(),
        whole_topics: prepared.whole_topics.clone(),
        flush: config.flush,
        block_messages: config.block_messages,
        // One block is sent while the next fills, and a stream may hold nearly two thirds of the
        // budget.
        block_bytes: config.block_bytes.min(host.config().memory / 3),
        block_partitions: config.block_partitions,
        slow_insert: SLOW_INSERT,
        bounded: is_backfill,
        metadata_limit: host.config().metadata_limit,
    }
}

impl Driver {
    pub(super) fn new(setup: Setup, mailbox: &mut Mailbox) -> Self {
        let Setup {
            host,
            prepared,
            dead_letters,
            telemetry,
            options,
            member,
            tables_changed,
        } = setup;
        let cluster = member.cluster();
        let membership = Membership::new(member, &prepared.config.topics);
        let monitor = Monitor::new(host.clone(), cluster.clone(), telemetry.clone());
        let events = mailbox.sender();
        mailbox.spawn_quiet(monitor.run(membership.watch(), move |observed| {
            events.send(Event::Observed(observed))
        }));

        let is_backfill = matches!(options.until, Until::Ends(_));
        if !is_backfill {
            let events = mailbox.sender();
            let group = prepared.config.group.clone();
            mailbox.spawn_quiet(watch_edit_requests(host.clone(), group, move |requests| {
                events.send(LedgerEvent::EditRequests(requests))
            }));
        }

        let settings = ledger_settings(&host, &prepared, is_backfill);
        let random = host.services().random.clone();
        Self {
            ledger: Ledger::new(settings, move || random()),
            queued: VecDeque::new(),
            requests: Requests::new(cluster.clone()),
            readers: Readers::new(host.clone(), telemetry.clone(), options.rate),
            blocks: Blocks::new(
                host.clone(),
                cluster,
                telemetry.clone(),
                dead_letters,
                prepared.program.stream.clone(),
            ),
            reporter: Reporter::new(host.clock(), telemetry, &prepared),
            host,
            prepared,
            is_backfill,
            membership,
            tables_changed,
        }
    }

    fn now(&self) -> Time {
        self.host.clock().now()
    }

    pub(super) fn prepared(&self) -> &Prepared {
        &self.prepared
    }

    pub(super) fn ledger(&self) -> &StreamLedger {
        &self.ledger
    }

    /// Whether a lookup or a commit is in flight. Until its reply, the ledger may be told nothing.
    pub(super) fn is_waiting_for_kafka(&self) -> bool {
        self.requests.is_in_flight()
    }

    pub(super) fn wake_at(&self) -> Option<Time> {
        if self.is_waiting_for_kafka() {
            return None;
        }
        self.ledger.wake_at()
    }

    pub(super) fn has_read_to(&self, ends: &BTreeMap<TopicPartition, i64>) -> bool {
        self.readers.have_read_to(ends)
    }

    pub(super) fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    /// Whether nothing more is read, and all that was read is stored and committed, or held.
    pub(super) fn is_drained(&self) -> bool {
        let is_idle = !self.has_readers() && self.queued.is_empty() && !self.is_waiting_for_kafka();
        let mut partitions = self.ledger.partitions();
        is_idle && partitions.all(|(partition, _)| self.ledger.is_settled(partition))
    }

    pub(super) fn report_kafka_error(&mut self, summary: &'static str, error: &Error) {
        self.reporter.kafka_error(summary, error);
    }

    pub(super) fn report_pressure(&mut self) {
        if !self.is_waiting_for_kafka() {
            self.readers
                .report_pressure(self.now(), &self.prepared, &mut self.ledger);
        }
    }

    pub(super) fn drop_idle_readers(&mut self) {
        self.readers.drop_idle(self.now());
    }

    pub(super) fn publish(&mut self) {
        self.reporter.publish(&Snapshot {
            prepared: &self.prepared,
            ledger: &self.ledger,
            blocks: &self.blocks,
            is_in_group: self.membership.is_in_group(),
            requests_unanswered_since: self.requests.unanswered_since(),
        });
    }

    /// Queues the consumer group's events for the ledger. Fails if the member cannot be used again.
    pub(super) fn poll_group(&mut self) -> Result<(), Error> {
        while let Some(event) = self.membership.poll() {
            match &event {
                GroupEvent::Error(error) => self.reporter.group_error(error),
                GroupEvent::Fatal(error) => {
                    let error = error.clone();
                    self.queue(LedgerEvent::Group(event));
                    return Err(error);
                }
                _ => self.queue(LedgerEvent::Group(event)),
            }
        }
        Ok(())
    }

    pub(super) fn queue(&mut self, event: LedgerEvent) {
        self.queued.push_back(event);
    }

    /// Hands the queued events to the ledger. No lookup or commit may be in flight.
    pub(super) fn tell_queued(&mut self, mailbox: &mut Mailbox) {
        while let Some(event) = self.queued.pop_front() {
            self.tell_ledger(event, mailbox);
        }
    }

    /// The readers hand over what they have, and read no more.
    pub(super) fn begin_stopping(&mut self) {
        self.ledger.handle_stopping();
        self.readers.drain();
    }

    /// Carries out the ledger's actions until it waits for Kafka or has no more.
    ///
    /// `flush_now` says that no more messages are awaited, and `most_linger` how long a batch may
    /// wait for them.
    pub(super) fn act(&mut self, flush_now: bool, most_linger: Duration, mailbox: &mut Mailbox) {
        self.ledger.handle_flush_now(flush_now);
        self.membership.finish_revoke(self.now(), &mut self.ledger);

        let mut has_acted = false;
        while !self.requests.is_in_flight() {
            let actions = self.ledger.step(self.now());
            if actions.is_empty() {
                // The step may have dropped the last batches of partitions that are leaving.
                self.membership.finish_revoke(self.now(), &mut self.ledger);
                break;
            }
            has_acted = true;
            for action in actions {
                self.carry_out(action, mailbox);
            }
        }
        if has_acted {
            let linger = most_linger.min(self.prepared.config.flush / 4);
            self.readers.apply_limits(&self.ledger, linger);
        }
    }

    /// Reports for the last time, and leaves the group.
    pub(super) async fn finish(mut self) {
        self.publish();
        self.reporter.log_totals();
        self.membership.leave().await;
    }

    /// Takes the monitor's latest look at Kafka. If a topic may have been deleted or recreated, the
    /// ledger commits nothing more until it has looked that up.
    pub(super) fn handle_observation(&mut self, mut observation: Observation) {
        let config = &self.prepared.config;
        let topics = &mut observation.topics;
        topics.retain(|name, topic| !config.is_deleted_pattern_topic(*name, topic));
        observation
            .unanswered
            .retain(|partition| topics.contains_key(&partition.topic));

        self.reporter.observation(&observation);
        let has_topic_in_doubt = self.ledger.partitions().any(|(partition, metadata)| {
            metadata.is_some() && self.is_topic_in_doubt(partition.topic, &observation)
        });
        if has_topic_in_doubt {
            self.queued.push_back(LedgerEvent::TopicInDoubt);
        }
    }

    /// Whether the topic cannot be read, or has been recreated since the ledger learnt its id.
    fn is_topic_in_doubt(&self, name: TopicName, observation: &Observation) -> bool {
        let Some(Ok(topic)) = observation.topics.get(&name) else {
            return true;
        };
        self.ledger
            .topic_id(name)
            .is_some_and(|id| id.differs_from(topic.id))
    }

    pub(super) fn handle_reply(&mut self, reply: Reply) {
        let now = self.now();
        self.requests.finish(&reply);
        match reply {
            Reply::LookedUp(Ok(offsets)) => {
                self.log_recreated_topics(&offsets);
                self.ledger.handle_lookup(now, &offsets);
            }
            Reply::LookedUp(Err(error)) => {
                self.reporter
                    .kafka_error("cannot read the group's offsets", &error);
                self.ledger.handle_lookup_failure(now);
            }
            Reply::Committed(result) => {
                self.reporter.commit(&result);
                if result.is_ok() {
                    self.ledger.handle_clean_commit(now);
                } else {
                    self.ledger.handle_commit_failure(now);
                }
            }
            Reply::Unverified(error) => {
                if let Some(error) = error {
                    self.reporter
                        .kafka_error("cannot read a topic's metadata", &error);
                }
                self.ledger.handle_commit_failure(now);
                self.ledger.handle_topic_in_doubt();
            }
        }
    }

    fn log_recreated_topics(&self, offsets: &GroupOffsets) {
        for (topic, offsets) in offsets {
            if let TopicOffsets::Present { id, .. } = offsets
                && self
                    .ledger
                    .topic_id(*topic)
                    .is_some_and(|known| known.differs_from(*id))
            {
                tracing::warn!(
                    topic = topic.as_str(),
                    "the topic was deleted and made again; reading it from its beginning"
                );
            }
        }
    }

    fn carry_out(&mut self, action: Action<Option<Rows>>, mailbox: &mut Mailbox) {
        let now = self.now();
        match action {
            Action::LookUpGroup(topics) => self.requests.look_up(now, topics, mailbox),
            Action::Locate { start, partitions } => {
                self.requests.locate(start, partitions, mailbox)
            }
            Action::Commit(commits) => self.requests.commit(now, commits, &self.ledger, mailbox),
            Action::Read { lane, from, views } => {
                self.reporter.lane_started(lane.partition, from, &views);
                self.readers
                    .add_lane(lane, from, views, &self.prepared, mailbox);
            }
            Action::Stop(lane) => self.readers.remove_lane(lane),
            Action::CheckLog { lane, question } => {
                self.requests
                    .check_log(self.host.clone(), lane, question, mailbox)
            }
            Action::Seal {
                manifest,
                views,
                batches,
            } => {
                self.requests.require_verification(
                    manifest.ranges.iter().map(|range| range.partition.topic),
                );
                self.blocks.seal(
                    &manifest,
                    views,
                    batches.into_iter().flatten().collect(),
                    &self.prepared,
                    mailbox,
                );
            }
            Action::Replay {
                manifest,
                views,
                all_views,
            } => {
                self.blocks.replay(
                    &manifest,
                    views,
                    all_views.into(),
                    &self.prepared,
                    &self.ledger,
                    mailbox,
                );
            }
            Action::Insert {
                block,
                view,
                generations,
            } => self.blocks.insert(block, view, generations, mailbox),
            Action::Discard { block, view } => self.blocks.discard(block, view),
        }
    }

    fn tell_ledger(&mut self, event: LedgerEvent, mailbox: &mut Mailbox) {
        let now = self.now();
        match event {
            LedgerEvent::Group(event) => self.handle_group(event),
            LedgerEvent::Reader { views, event } => self.handle_reader(&views, event),
            LedgerEvent::Located {
                start,
                partitions,
                offsets,
            } => self
                .ledger
                .handle_located(now, start, &partitions, &offsets),
            LedgerEvent::LogChecked {
                lane,
                question,
                result,
            } => {
                for vanished in self.ledger.handle_log_check(now, lane, question, result) {
                    self.reporter.vanished(&vanished);
                }
            }
            LedgerEvent::Replayed {
                block,
                view,
                result,
            } => {
                let result = match result {
                    Ok(replayed) => {
                        if replayed.tables_have_changed {
                            self.tables_changed.notify_one();
                        }
                        self.blocks.keep_replayed(
                            &replayed.manifest,
                            view.clone(),
                            replayed.payload,
                        );
                        Ok(())
                    }
                    Err(failure) => Err(failure),
                };
                self.ledger.handle_replay(now, block, &view, result);
            }
            LedgerEvent::Inserted {
                block,
                view,
                result,
            } => {
                self.blocks.finish_insert(block, &view, &result, mailbox);
                let result = match result {
                    Ok(receipt) => {
                        self.reporter.stored(&receipt);
                        Ok(())
                    }
                    Err(error) => {
                        if error.out_of_memory {
                            self.ledger.handle_server_out_of_memory();
                        }
                        Err(error.failure)
                    }
                };
                self.ledger.handle_insert(now, block, &view, result);
            }
            LedgerEvent::TopicInDoubt => self.ledger.handle_topic_in_doubt(),
            LedgerEvent::EditRequests(requests) => {
                log::log_edit_requests(&requests, &self.ledger);
                self.ledger.handle_edit_requests(requests);
            }
            LedgerEvent::Reload {
                prepared,
                is_by_operator,
            } => self.reload(prepared, is_by_operator),
        }
    }

    fn handle_group(&mut self, event: GroupEvent) {
        match event {
            GroupEvent::Assigned(partitions) => {
                self.reporter.assignment();
                self.membership.assign(&partitions, &mut self.ledger);
                self.publish();
            }
            GroupEvent::Revoking { partitions, lost } => {
                self.reporter.revoke();
                self.membership
                    .begin_revoke(self.now(), partitions, lost, &mut self.ledger);
            }
            GroupEvent::Error(error) => self.reporter.group_error(&error),
            GroupEvent::Fatal(_) => self.membership.give_up_all(&mut self.ledger),
        }
    }

    fn handle_reader(&mut self, views: &Arc<[ViewName]>, event: ReaderEvent) {
        match event {
            ReaderEvent::Batch { lane, batch } => {
                if self.readers.record_batch(lane, batch.end) {
                    self.reporter.batch(lane.partition, views, &batch);
                    self.ledger.handle_batch(lane, batch);
                }
            }
            ReaderEvent::Failed { lane, failure } => {
                let ReadFailure { view, failure } = failure;
                if failure.kind == FailureKind::OutOfRange {
                    self.ledger.handle_out_of_range(lane, failure);
                } else {
                    self.ledger
                        .handle_lane_failure(self.now(), lane, view.as_ref(), failure);
                }
            }
            ReaderEvent::MemoryShortage => {
                tracing::debug!(?views, "the memory budget is used up, so reading pauses");
                self.ledger.handle_memory_shortage(views);
            }
            ReaderEvent::Drained => self.readers.record_drained(views),
        }
    }

    /// Switches to a new config or to changed tables, from the next block of each partition on. A view
    /// that has not changed keeps what it has read.
    fn reload(&mut self, prepared: Arc<Prepared>, is_by_operator: bool) {
        log::log_topic_changes(&self.prepared, &prepared);
        let has_same_topics = self.prepared.config.topics == prepared.config.topics;
        for view in &prepared.program.views {
            if let Some(old) = self.prepared.program.view(&view.name)
                && !old.has_same_targets(view)
            {
                self.ledger.handle_view_changed(&view.name);
            }
        }
        self.ledger
            .handle_settings(ledger_settings(&self.host, &prepared, self.is_backfill));
        if is_by_operator {
            self.ledger.handle_retry_now();
        }
        if let Err(error) = self.membership.subscribe(&prepared.config.topics) {
            self.reporter.group_error(&error);
        }
        self.readers.set_program(&prepared);
        self.prepared = prepared;
        self.publish();
        // A line for each topic would flood the log each time that one more appears.
        if is_by_operator || has_same_topics {
            log::log_versions(&self.prepared, &self.ledger);
        }
    }
}
