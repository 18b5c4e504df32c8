//! One for each stream. It holds the group membership and the ledger, and carries out what the
//! ledger decides.
//!
//! It touches no message and awaits nothing but its next event: reading, encoding, inserting and
//! every request to Kafka are tasks. This file has the loop, and decides when it ends. The
//! [`Driver`] does the work.
//!
//! The ledger is a state machine without I/O: it is told what has happened, and answers with actions. A
//! *goal* is the offsets at which a backfill, or a run until caught up, ends.

mod blocks;
mod commit;
mod driver;
mod event;
mod goal;
mod health;
mod log;
mod membership;
mod options;
mod readers;
mod reporter;
mod requests;

use std::sync::Arc;
use std::time::Duration;

use driver::Driver;
use event::Reply;
pub(crate) use event::{Event, EventSender, LedgerEvent, Mailbox};
use goal::{Goal, GoalReply};
pub use options::{Ending, RunOptions, Until};
use tokio::sync::Notify;
use weirhouse_ledger::{Ledger, Time};

use crate::Host;
use crate::group::Member;
use crate::prepare::Prepared;
use crate::sink::{DeadLetterTable, Rows};
use crate::telemetry::StreamTelemetry;

/// How often the status is reported, and so the longest between two polls of the group.
const TICK: Duration = Duration::from_millis(400);
/// The longest that a batch which is not full waits in the fetcher for more messages.
const MAX_LINGER: Duration = Duration::from_millis(250);
/// With a goal, the last messages of each partition must not wait for more.
const LINGER_WITH_GOAL: Duration = Duration::from_millis(20);

/// The ledger keeps each batch's rows until it seals them. A batch with no messages has `None`.
type StreamLedger = Ledger<Option<Rows>>;

/// What a coordinator starts with.
pub(crate) struct Setup {
    pub host: Arc<Host>,
    pub prepared: Arc<Prepared>,
    pub dead_letters: Arc<DeadLetterTable>,
    pub telemetry: Arc<StreamTelemetry>,
    pub options: RunOptions,
    pub member: Box<dyn Member>,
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
    driver: Driver,
    mailbox: Mailbox,
    goal: Option<Goal>,
    stopping: Option<Stopping>,
}

impl Coordinator {
    pub(crate) fn new(setup: Setup, mut mailbox: Mailbox) -> Self {
        let cluster = setup.member.cluster();
        let goal = match &setup.options.until {
            Until::Stopped => None,
            Until::CaughtUp => Some(Goal::new(cluster, None)),
            Until::Ends(ends) => Some(Goal::new(cluster, Some(ends.clone()))),
        };
        Self {
            host: setup.host.clone(),
            driver: Driver::new(setup, &mut mailbox),
            mailbox,
            goal,
            stopping: None,
        }
    }

    fn now(&self) -> Time {
        self.host.clock().now()
    }

    /// Runs until it is stopped or has reached its goal, and leaves the group.
    pub(crate) async fn run(mut self) -> Ending {
        let clock = self.host.clock();
        let mut tick_at = Time::ZERO;
        let ending = loop {
            let is_tick = self.now() >= tick_at;
            if let Err(error) = self.driver.poll_group() {
                self.stop(Ending::Unfinished(error.to_string()));
            }
            if is_tick {
                self.driver.report_pressure();
            }
            self.drive_ledger();
            if is_tick {
                tick_at = self.now() + TICK;
                self.driver.drop_idle_readers();
                self.driver.publish();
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

        // Cancel the tasks that read and insert before leaving the group, which lets another host take
        // over.
        drop(self.mailbox);
        self.driver.finish().await;
        ending
    }

    fn next_timer(&self) -> Option<Time> {
        let goal_timer = self.goal.as_ref().and_then(|goal| goal.wake_at(self.now()));
        goal_timer.into_iter().chain(self.driver.wake_at()).min()
    }

    fn stop(&mut self, ending: Ending) {
        let deadline = self.now() + self.host.config().drain;
        self.stopping.get_or_insert(Stopping {
            ending,
            deadline,
            has_begun: false,
        });
    }

    /// How the stream ended, once it is stopping and has either drained or run out of time.
    fn take_ending(&mut self) -> Option<Ending> {
        let stopping = self.stopping.as_ref()?;
        let is_drained = stopping.has_begun && self.driver.is_drained();
        if !is_drained && self.now() < stopping.deadline {
            return None;
        }
        Some(match self.stopping.take()?.ending {
            Ending::Done | Ending::Stopped if !is_drained => {
                let reason = "it stopped before all that it had read was stored; \
                    the next host to start goes on from there";
                Ending::Unfinished(reason.into())
            }
            ending => ending,
        })
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Wake => {}
            Event::Stop => self.stop(Ending::Stopped),
            Event::Observed(Ok(observation)) => self.driver.handle_observation(observation),
            Event::Observed(Err(error)) => self
                .driver
                .report_kafka_error("cannot read a topic's metadata", &error),
            Event::Goal(reply) => self.handle_goal(reply),
            Event::Reply(reply) => self.handle_reply(reply),
            Event::ForLedger(event) => self.driver.queue(event),
        }
    }

    fn handle_goal(&mut self, reply: GoalReply) {
        let Some(goal) = &mut self.goal else {
            return;
        };
        match goal.handle(reply, self.driver.prepared(), self.driver.ledger()) {
            Ok(Some(ending)) => self.stop(ending),
            Ok(None) => {}
            Err(error) => self
                .driver
                .report_kafka_error("cannot find where a topic ends", &error),
        }
    }

    fn handle_reply(&mut self, reply: Reply) {
        // Such a broker lets no block be stored, so the goal would never be reached.
        if let Reply::Committed(Err(error)) = &reply
            && error.is_refused_metadata()
            && self.goal.is_some()
        {
            self.stop(Ending::Unfinished(error.to_string()));
        }
        self.driver.handle_reply(reply);
    }

    /// Tells the ledger all that has happened, and has its actions carried out.
    fn drive_ledger(&mut self) {
        if self.driver.is_waiting_for_kafka() {
            return;
        }
        self.driver.tell_queued(&mut self.mailbox);
        if let Some(stopping) = &mut self.stopping
            && !stopping.has_begun
        {
            stopping.has_begun = true;
            self.driver.begin_stopping();
        }

        let ends = self.goal.as_ref().and_then(Goal::ends);
        let has_read_to_goal = ends.is_some_and(|ends| self.driver.has_read_to(ends));
        let has_stopped_reading = self.stopping.is_some() && !self.driver.has_readers();
        let linger = if self.goal.is_some() {
            LINGER_WITH_GOAL
        } else {
            MAX_LINGER
        };
        let flush_now = has_read_to_goal || has_stopped_reading;
        self.driver.act(flush_now, linger, &mut self.mailbox);

        let now = self.now();
        if let Some(goal) = &mut self.goal
            && self.stopping.is_none()
        {
            goal.ask(
                now,
                has_read_to_goal,
                self.driver.prepared(),
                self.driver.ledger(),
                &mut self.mailbox,
            );
        }
    }
}
