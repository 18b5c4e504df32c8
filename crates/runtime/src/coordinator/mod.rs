//! One for each stream. It holds the group membership and the ledger, and carries out what the ledger decides.
//!
//! It touches no message and awaits nothing but its next event: reading, encoding, inserting and every request
//! to Kafka are tasks. The ledger's protocol allows one survey or commit at a time, and no other call until its
//! reply. So events for the ledger queue up meanwhile, while the group is still polled, the status is still
//! reported, and the readers go on.

mod blocks;
mod commit;
mod event;
mod goal;
mod health;
mod log;
mod membership;
mod readers;
mod reporter;
mod requests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use blocks::Blocks;
use event::Reply;
pub(crate) use event::{Event, EventSender, LedgerEvent, Mailbox};
use goal::Goal;
use membership::Membership;
use readers::Readers;
use reporter::{Reporter, Snapshot};
use requests::Requests;
use tokio::sync::Notify;
use weirhouse_kafka::GroupEvent;
use weirhouse_ledger::{Action, GroupOffsets, Ledger, Settings, Time, TopicOffsets};
use weirhouse_model::{FailureKind, TopicPartition, ViewName};

use crate::group::Member;
use crate::prepare::Prepared;
use crate::reader::ReaderEvent;
use crate::sink::{DeadLetterTable, Rows};
use crate::telemetry::{Monitor, Observation, StreamTelemetry};
use crate::{Host, StreamError};

/// How often the status is reported, and so the longest between two polls of the group.
const TICK: Duration = Duration::from_millis(400);
/// How long views wait for one whose insert is slow, before they go on without it.
const SLOW_INSERT: Duration = Duration::from_secs(5);
const MAX_LINGER: Duration = Duration::from_millis(250);
/// With a goal, the last messages of each partition must not wait for more.
const LINGER_WITH_GOAL: Duration = Duration::from_millis(20);

type StreamLedger = Ledger<Option<Rows>>;

/// How long a stream runs, unless it is stopped.
#[derive(Clone, Default)]
pub enum Until {
    #[default]
    Stopped,
    /// It has stored all that its topics held at its start.
    CaughtUp,
    /// A backfill has stored its ranges, which end here.
    Ends(BTreeMap<TopicPartition, i64>),
}

#[derive(Clone, Default)]
pub struct RunOptions {
    pub until: Until,
    /// The most messages a second.
    pub rate: Option<u32>,
}

#[derive(Debug)]
pub enum Ending {
    /// It has caught up.
    Done,
    /// It was asked to, and stored all that it had read.
    Stopped,
    /// Nothing is lost, but something was not stored, for this reason.
    Unfinished(String),
    /// It never started, and cannot until its config or its tables change.
    Refused(Vec<StreamError>),
}

/// What a coordinator starts with.
pub(crate) struct Setup {
    pub host: Arc<Host>,
    pub prepared: Arc<Prepared>,
    pub dead_letters: Arc<DeadLetterTable>,
    pub telemetry: Arc<StreamTelemetry>,
    pub options: RunOptions,
    pub member: Box<dyn Member>,
    pub mailbox: Mailbox,
    /// Notified when a replay has found that a view's tables have changed.
    pub tables_changed: Arc<Notify>,
}

struct Stopping {
    ending: Ending,
    deadline: Time,
    /// Whether the ledger and the readers have been told.
    has_begun: bool,
}

pub(crate) struct Coordinator {
    host: Arc<Host>,
    prepared: Arc<Prepared>,
    is_backfill: bool,
    ledger: StreamLedger,
    /// Events that wait for the reply to the ledger's request.
    queued: VecDeque<LedgerEvent>,
    mailbox: Mailbox,
    membership: Membership,
    requests: Requests,
    readers: Readers,
    blocks: Blocks,
    reporter: Reporter,
    goal: Option<Goal>,
    stopping: Option<Stopping>,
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
        flush: config.flush,
        block_messages: config.block_messages,
        // One block is sent while the next fills, and a stream may hold nearly two thirds of the budget.
        block_bytes: config.block_bytes.min(host.config.memory / 3),
        block_partitions: config.block_partitions,
        slow_insert: SLOW_INSERT,
        bounded: is_backfill,
        metadata_limit: host.config.metadata_limit,
    }
}

impl Coordinator {
    pub fn new(setup: Setup) -> Self {
        let Setup {
            host,
            prepared,
            dead_letters,
            telemetry,
            options,
            member,
            mut mailbox,
            tables_changed,
        } = setup;
        let cluster = member.cluster();
        let membership = Membership::new(member);
        let monitor = Monitor::new(
            host.clone(),
            cluster.clone(),
            telemetry.clone(),
            prepared.config.topics.clone(),
        );
        let events = mailbox.sender();
        mailbox.spawn_quiet(monitor.run(membership.watch(), move |observed| {
            events.send(Event::Observed(observed))
        }));

        let is_backfill = matches!(options.until, Until::Ends(_));
        let goal = match options.until {
            Until::Stopped => None,
            Until::CaughtUp => Some(Goal::new(cluster.clone(), None)),
            Until::Ends(ends) => Some(Goal::new(cluster.clone(), Some(ends))),
        };
        let random = host.services.random.clone();
        Self {
            ledger: Ledger::new(ledger_settings(&host, &prepared, is_backfill), move || {
                random()
            }),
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
            stopping: None,
            host,
            prepared,
            is_backfill,
            mailbox,
            membership,
            goal,
            tables_changed,
        }
    }

    fn now(&self) -> Time {
        self.host.clock().now()
    }

    /// Runs until it is stopped or has reached its goal, and leaves the group.
    pub async fn run(mut self) -> Ending {
        let clock = self.host.clock();
        let mut tick_at = Time::ZERO;
        let ending = loop {
            let is_tick = self.now() >= tick_at;
            self.poll_group();
            if is_tick && !self.requests.is_in_flight() {
                self.readers
                    .report_pressure(self.now(), &self.prepared, &mut self.ledger);
            }
            self.drive_ledger();
            if is_tick {
                tick_at = self.now() + TICK;
                self.readers.drop_idle(self.now());
                self.publish();
            }
            if let Some(ending) = self.take_ending() {
                break ending;
            }
            let wake_at = self
                .next_timer()
                .map_or(tick_at, |timer| timer.min(tick_at));
            tokio::select! {
                biased;
                event = self.mailbox.next() => self.handle(event),
                () = clock.sleep_until(wake_at) => {}
            }
            while let Some(event) = self.mailbox.try_next() {
                self.handle(event);
            }
        };
        self.publish();
        self.reporter.log_totals();
        // What it reads and sends ends before another host may take over.
        drop(self.mailbox);
        self.membership.leave().await;
        ending
    }

    fn next_timer(&self) -> Option<Time> {
        let of_goal = self.goal.as_ref().and_then(|goal| goal.wake_at(self.now()));
        let of_ledger = if self.requests.is_in_flight() {
            None
        } else {
            self.ledger.wake_at()
        };
        of_goal.into_iter().chain(of_ledger).min()
    }

    fn publish(&mut self) {
        self.reporter.publish(&Snapshot {
            prepared: &self.prepared,
            ledger: &self.ledger,
            blocks: &self.blocks,
            is_in_group: self.membership.is_in_group(),
            requests_unanswered_since: self.requests.unanswered_since(),
        });
    }

    fn poll_group(&mut self) {
        while let Some(event) = self.membership.poll() {
            let is_fatal = matches!(event, GroupEvent::Fatal(_));
            match event {
                GroupEvent::Error(error) => {
                    self.reporter.kafka_error("a connection failed", &error)
                }
                event => self.queued.push_back(LedgerEvent::Group(event)),
            }
            // It would be given again for ever.
            if is_fatal {
                return;
            }
        }
    }

    fn stop(&mut self, ending: Ending) {
        let deadline = self.now() + self.host.config.drain;
        self.stopping.get_or_insert(Stopping {
            ending,
            deadline,
            has_begun: false,
        });
    }

    fn take_ending(&mut self) -> Option<Ending> {
        let stopping = self.stopping.as_ref()?;
        let is_idle = stopping.has_begun
            && self.readers.is_empty()
            && self.queued.is_empty()
            && !self.requests.is_in_flight();
        let is_drained = is_idle
            && self
                .ledger
                .partitions()
                .all(|(partition, _)| self.ledger.is_settled(partition));
        if !is_drained && self.now() < stopping.deadline {
            return None;
        }
        Some(match self.stopping.take()?.ending {
            Ending::Done | Ending::Stopped if !is_drained => {
                Ending::Unfinished("it stopped before all that it had read was stored; the next host to start goes on from there".into())
            }
            ending => ending,
        })
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Wake => {}
            Event::Stop => self.stop(Ending::Stopped),
            Event::Observed(Ok(observation)) => self.handle_observation(&observation),
            Event::Observed(Err(error)) => self
                .reporter
                .kafka_error("cannot read a topic's metadata", &error),
            Event::Goal(reply) => match self
                .goal
                .as_mut()
                .map(|goal| goal.handle(reply, &self.prepared, &self.ledger))
            {
                Some(Ok(Some(ending))) => self.stop(ending),
                Some(Err(error)) => self
                    .reporter
                    .kafka_error("cannot find where a topic ends", &error),
                _ => {}
            },
            Event::Reply(reply) => self.handle_reply(reply),
            Event::ForLedger(event) => self.queued.push_back(event),
        }
    }

    fn handle_observation(&mut self, observation: &Observation) {
        self.reporter.observation(observation);
        let is_in_doubt = |partition: TopicPartition| match observation.topics.get(&partition.topic)
        {
            Some(Ok(topic)) => self
                .ledger
                .topic_id(partition.topic)
                .is_some_and(|id| id.differs_from(topic.id)),
            _ => true,
        };
        if self
            .ledger
            .partitions()
            .any(|(partition, metadata)| metadata.is_some() && is_in_doubt(partition))
        {
            self.queued.push_back(LedgerEvent::TopicInDoubt);
        }
    }

    fn handle_reply(&mut self, reply: Reply) {
        let now = self.now();
        self.requests.finish(&reply);
        match reply {
            Reply::Surveyed(Ok(offsets)) => {
                self.log_recreated_topics(&offsets);
                self.ledger.handle_survey(now, Some(&offsets));
            }
            Reply::Surveyed(Err(error)) => {
                self.reporter
                    .kafka_error("cannot read the group's offsets", &error);
                self.ledger.handle_survey(now, None);
            }
            Reply::Committed(result) => {
                self.reporter.commit(&result);
                self.ledger.handle_commit(now, result.is_ok());
                if let Err(error) = result
                    && error.is_refused_metadata()
                    && self.goal.is_some()
                {
                    self.stop(Ending::Unfinished(error.to_string()));
                }
            }
            Reply::Unverified(error) => {
                if let Some(error) = error {
                    self.reporter
                        .kafka_error("cannot read a topic's metadata", &error);
                }
                self.ledger.handle_commit(now, false);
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

    /// Tells the ledger all that has happened, and carries out its actions until it waits for Kafka or has no more.
    fn drive_ledger(&mut self) {
        if self.requests.is_in_flight() {
            return;
        }
        while let Some(event) = self.queued.pop_front() {
            self.tell_ledger(event);
        }
        if let Some(stopping) = &mut self.stopping
            && !stopping.has_begun
        {
            stopping.has_begun = true;
            self.ledger.handle_stopping();
            self.readers.drain();
        }
        let has_read_to_goal = self
            .goal
            .as_ref()
            .and_then(Goal::ends)
            .is_some_and(|ends| self.readers.have_read_to(ends));
        self.ledger.handle_flush_now(
            has_read_to_goal || (self.stopping.is_some() && self.readers.is_empty()),
        );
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
                self.carry_out(action);
            }
        }
        if has_acted {
            let linger = if self.goal.is_some() {
                LINGER_WITH_GOAL
            } else {
                MAX_LINGER
            };
            self.readers
                .apply_limits(&self.ledger, linger.min(self.prepared.config.flush / 4));
        }
        let now = self.now();
        if let Some(goal) = &mut self.goal
            && self.stopping.is_none()
        {
            goal.ask(
                now,
                has_read_to_goal,
                &self.prepared,
                &self.ledger,
                &mut self.mailbox,
            );
        }
    }

    fn carry_out(&mut self, action: Action<Option<Rows>>) {
        let now = self.now();
        let mailbox = &mut self.mailbox;
        match action {
            Action::Survey(topics) => self.requests.survey(now, topics, mailbox),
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

    fn tell_ledger(&mut self, event: LedgerEvent) {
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
                let result = result.map(|replayed| {
                    if replayed.tables_have_changed {
                        self.tables_changed.notify_one();
                    }
                    self.blocks
                        .keep_replayed(&replayed.manifest, view.clone(), replayed.payload);
                });
                self.ledger.handle_replay(now, block, &view, result);
            }
            LedgerEvent::Inserted {
                block,
                view,
                result,
            } => {
                self.blocks
                    .finish_insert(block, &view, &result, &mut self.mailbox);
                match &result {
                    Ok(receipt) => self.reporter.stored(receipt),
                    Err(error) if error.out_of_memory => self.ledger.handle_too_large(),
                    Err(_) => {}
                }
                self.ledger.handle_insert(
                    now,
                    block,
                    &view,
                    result.map(drop).map_err(|error| error.failure),
                );
            }
            LedgerEvent::TopicInDoubt => self.ledger.handle_topic_in_doubt(),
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
            GroupEvent::Error(error) => self.reporter.kafka_error("a connection failed", &error),
            GroupEvent::Fatal(error) => {
                self.membership.give_up_all(&mut self.ledger);
                self.stop(Ending::Unfinished(error.to_string()));
            }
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
            ReaderEvent::Failed { lane, failure }
                if failure.failure.kind == FailureKind::OutOfRange =>
            {
                self.ledger.handle_out_of_range(lane, failure.failure);
            }
            ReaderEvent::Failed { lane, failure } => {
                self.ledger.handle_lane_failure(
                    self.now(),
                    lane,
                    failure.view.as_ref(),
                    failure.failure,
                );
            }
            ReaderEvent::MemoryShortage => {
                tracing::debug!(?views, "the memory budget is used up, so reading pauses");
                self.ledger.handle_memory_shortage(views);
            }
            ReaderEvent::Drained => self.readers.record_drained(views),
        }
    }

    /// The next block of each partition uses the new views. One that has not changed keeps what it has read.
    fn reload(&mut self, prepared: Arc<Prepared>, is_by_operator: bool) {
        for view in &prepared.program.views {
            if self
                .prepared
                .program
                .view(&view.name)
                .is_some_and(|old| !old.has_same_targets(view))
            {
                self.ledger.handle_view_changed(&view.name);
            }
        }
        self.ledger
            .handle_settings(ledger_settings(&self.host, &prepared, self.is_backfill));
        if is_by_operator {
            self.ledger.handle_retry_now();
        }
        self.readers.set_program(&prepared);
        self.prepared = prepared;
        self.publish();
        log::log_versions(&self.prepared, &self.ledger);
    }
}
