//! A stream's thread. It owns the group's member, the readers and the ledgers, and makes every commit.

mod actions;
mod feeds;
mod goal;
mod group;
mod meter;
mod progress;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender};
use feeds::{Feeds, Finished, Place, Ticket};
use goal::Goal;
use weirhouse_kafka::{Member, Topic, Waker};
use weirhouse_ledger::{BlockId, Failure, LaneId, Ledger, Settings, Start, Time, ViewName};

use crate::batch::{Failed, Output};
use crate::block::{InsertError, Payload, Receipt};
use crate::status::Board;
use crate::{Checked, Host, Program};

/// The longest that the thread sleeps, and so the longest between two polls of the group.
const TICK: Duration = Duration::from_millis(250);
/// How long a reader that no lane uses is kept for one that may come.
const READER_KEPT: Duration = Duration::from_secs(30);

pub(crate) enum Event {
    Wake,
    Batch(Ticket, Finished),
    Replayed {
        topic: usize,
        block: BlockId,
        view: ViewName,
        result: Result<Arc<Payload>, Failure>,
    },
    Inserted {
        topic: usize,
        block: BlockId,
        view: ViewName,
        began: Instant,
        result: Result<Receipt, InsertError>,
    },
    Reload(Arc<Program>),
    Stop,
}

/// Steers a stream from another thread.
#[derive(Clone)]
pub struct Control(Sender<Event>);

impl Control {
    /// Asks it to store and commit what it has read, and then to end.
    pub fn stop(&self) {
        let _ = self.0.send(Event::Stop);
    }

    /// Has the next block of each partition use this program. Its topics and group must be the same.
    pub fn reload(&self, program: Program) {
        let _ = self.0.send(Event::Reload(Arc::new(program)));
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    /// It has caught up.
    Done,
    /// It was asked to, and stored all that it had read.
    Stopped,
    /// Nothing is lost, but something was not stored, for this reason.
    Unfinished(String),
}

/// How long a stream runs, unless it is stopped.
pub(crate) enum Until {
    Stopped,
    CaughtUp,
    /// A backfill's, for each topic.
    Ends(Vec<BTreeMap<i32, i64>>),
}

struct TopicState {
    name: String,
    known: Topic,
    ledger: Ledger<Option<Output>>,
    assigned: BTreeSet<i32>,
    /// It was made again while this host ran, so all of it is new.
    recreated: bool,
    /// Messages were read since its id was last checked.
    unverified: bool,
}

pub struct Stream {
    host: Arc<Host>,
    program: Arc<Program>,
    member: Member,
    topics: Vec<TopicState>,
    readers: BTreeMap<Arc<[ViewName]>, Feeds>,
    payloads: BTreeMap<(usize, BlockId, ViewName), Arc<Payload>>,
    /// When each insert began that lost its connection.
    cut_short: BTreeMap<(BlockId, ViewName), Instant>,
    events: (Sender<Event>, Receiver<Event>),
    waker: Waker,
    /// An instant, and the time of day at it.
    epoch: (Instant, Time),
    memory: usize,
    feeds_made: u64,
    /// The partitions that the group wants back, and when they must go.
    revoking: Option<(Vec<Place>, Time)>,
    stop_by: Option<Time>,
    goal: Option<Goal>,
    bounded: bool,
    /// Messages a second, and when the next may be read.
    throttle: Option<(u32, Time)>,
    progress: progress::Log,
    board: Arc<Board>,
    unstored: meter::Unstored,
}

/// Without the system's randomness no token could be trusted, and `Host::new` has checked that there is some.
pub(crate) fn random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("random numbers");
    u128::from_le_bytes(bytes)
}

fn settings(program: &Program, memory: usize, recreated: bool, bounded: bool) -> Settings {
    let config = &program.config;
    let view = |view: &Arc<crate::View>| weirhouse_ledger::View {
        name: view.name.clone(),
        fingerprint: view.fingerprint,
        paused: view.config.paused,
        start: view.config.start.filter(|_| !recreated),
    };
    Settings {
        views: program.views.iter().map(view).collect(),
        start: if recreated {
            Start::Earliest
        } else {
            config.start
        },
        flush: config.flush,
        block_messages: config.block_messages,
        // One block is sent while the next fills, and the first is in memory twice while it is encoded.
        block_bytes: config.block_bytes.min(memory / 3),
        block_partitions: config.block_partitions,
        patience: Duration::from_secs(5),
        bounded,
    }
}

impl Stream {
    /// Joins the group. `memory` is this stream's share of the budget.
    pub fn new(
        host: Arc<Host>,
        checked: Checked,
        memory: usize,
        until_caught_up: bool,
    ) -> anyhow::Result<Self> {
        Self::join(
            host,
            checked,
            memory,
            if until_caught_up {
                Until::CaughtUp
            } else {
                Until::Stopped
            },
            None,
        )
    }

    pub(crate) fn join(
        host: Arc<Host>,
        checked: Checked,
        memory: usize,
        until: Until,
        rate: Option<u32>,
    ) -> anyhow::Result<Self> {
        let (bounded, goal) = match until {
            Until::Stopped => (false, None),
            Until::CaughtUp => (false, Some(Goal::default())),
            Until::Ends(ends) => (
                true,
                Some(Goal {
                    ends,
                    ..Goal::default()
                }),
            ),
        };
        let (program, events) = (Arc::new(checked.program), crossbeam_channel::unbounded());
        let sender = events.0.clone();
        let waker: Waker = Arc::new(move || drop(sender.send(Event::Wake)));
        let member = Member::join(
            &host.config.kafka,
            &program.config.group,
            &program.config.topics,
            waker.clone(),
        )?;
        let topics = program
            .config
            .topics
            .iter()
            .zip(checked.topics)
            .map(|(name, known)| {
                let ledger =
                    Ledger::new(settings(&program, memory, false, bounded), known.id, random);
                TopicState {
                    name: name.clone(),
                    known,
                    ledger,
                    assigned: BTreeSet::new(),
                    recreated: false,
                    unverified: false,
                }
            });
        let topics = topics.collect();
        let epoch = (
            Instant::now(),
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        );
        let (readers, payloads, cut_short, feeds_made, revoking, stop_by, unstored) =
            Default::default();
        let board = Board::start(&host.config.kafka, &program.config)?;
        Ok(Self {
            host,
            program,
            member,
            topics,
            readers,
            payloads,
            cut_short,
            events,
            waker,
            epoch,
            memory,
            feeds_made,
            revoking,
            stop_by,
            goal,
            bounded,
            throttle: rate.map(|rate| (rate.max(1), Time::ZERO)),
            progress: progress::Log::new(board.clone()),
            board,
            unstored,
        })
    }

    pub fn control(&self) -> Control {
        Control(self.events.0.clone())
    }

    pub fn board(&self) -> Arc<Board> {
        self.board.clone()
    }

    fn now(&self) -> Time {
        self.epoch.1 + self.epoch.0.elapsed()
    }

    /// Runs until it is stopped or has caught up, and leaves the group.
    pub fn run(mut self) -> Ending {
        let _span = tracing::info_span!("stream", name = self.program.config.name).entered();
        let mut ending = Ending::Stopped;
        loop {
            let outcome = self.poll_group().or_else(|| self.check_goal());
            if let Some(outcome) = outcome.filter(|_| self.stop_by.is_none()) {
                ending = outcome;
                self.handle(Event::Stop);
            }
            let more = self.read();
            self.step_ledgers();
            self.finish_revoke();
            self.report();
            match self.stop_by {
                Some(_) if self.is_drained() => break,
                Some(deadline) if self.now() > deadline => {
                    let reason = "it stopped before all that it had read was stored; the next host to start goes on from there";
                    ending = if matches!(ending, Ending::Unfinished(_)) {
                        ending
                    } else {
                        Ending::Unfinished(reason.into())
                    };
                    break;
                }
                _ => self.wait(more),
            }
        }
        self.publish(&[]);
        self.log_totals();
        self.member.leave(Duration::from_secs(5));
        // A reader stops its partitions one by one, which the end of the process need not wait for.
        let _ = std::thread::Builder::new()
            .name("close".into())
            .spawn(move || drop(self.readers));
        ending
    }

    fn is_drained(&self) -> bool {
        self.readers.values().all(Feeds::is_quiet)
            && self.topics.iter().all(|topic| {
                topic
                    .assigned
                    .iter()
                    .all(|partition| topic.ledger.is_settled(*partition))
            })
    }

    /// Handles the events that have come, after sleeping for one unless there is `more` to read.
    fn wait(&mut self, more: bool) {
        let timers = self
            .topics
            .iter()
            .filter_map(|topic| topic.ledger.wake_at())
            .chain(self.readers.values().filter_map(|feeds| feeds.flush_at))
            .chain(
                self.throttle
                    .map(|throttle| throttle.1)
                    .filter(|at| *at > self.now()),
            );
        let sleep = timers
            .min()
            .map_or(TICK, |at| at.saturating_sub(self.now()).min(TICK));
        let mut next = if more {
            self.events.1.try_recv().ok()
        } else {
            self.events.1.recv_timeout(sleep).ok()
        };
        while let Some(event) = next {
            self.handle(event);
            next = self.events.1.try_recv().ok();
        }
    }

    fn handle(&mut self, event: Event) {
        let now = self.now();
        match event {
            Event::Wake => {}
            Event::Batch(ticket, finished) => {
                let ready = self
                    .readers
                    .get_mut(&ticket.views)
                    .map(|feeds| feeds.receive(&ticket, finished));
                for (lane, finished) in ready.unwrap_or_default() {
                    match finished {
                        Ok(batch) => {
                            tracing::debug!(
                                partition = lane.partition,
                                end = batch.end,
                                messages = batch.messages,
                                "batch"
                            );
                            self.progress.messages += batch.messages;
                            self.meter_batch(&ticket, &batch);
                            self.topics[ticket.place.0].ledger.handle_batch(lane, batch);
                        }
                        Err(failed) => self.fail_lane((ticket.place.0, lane, failed)),
                    }
                }
            }
            Event::Replayed {
                topic,
                block,
                view,
                result,
            } => {
                self.topics[topic].unverified = true;
                let result = result.map(|payload| {
                    drop(self.payloads.insert((topic, block, view.clone()), payload))
                });
                self.topics[topic]
                    .ledger
                    .handle_replay(now, block, &view, result);
            }
            Event::Inserted {
                topic,
                block,
                view,
                began,
                result,
            } => self.inserted(topic, block, &view, began, result),
            Event::Reload(program) => {
                self.program = program;
                self.restart_lanes();
                self.log_versions();
                self.publish(&[]);
            }
            Event::Stop => {
                self.stop_by.get_or_insert(now + self.host.config.drain);
                self.topics
                    .iter_mut()
                    .for_each(|topic| topic.ledger.handle_stopping());
            }
        }
    }

    fn restart_lanes(&mut self) {
        for topic in &mut self.topics {
            topic.ledger.handle_settings(settings(
                &self.program,
                self.memory,
                topic.recreated,
                self.bounded,
            ));
        }
    }

    fn fail_lane(&mut self, (topic, lane, Failed { view, failure }): (usize, LaneId, Failed)) {
        let now = self.now();
        self.topics[topic]
            .ledger
            .handle_lane_failure(now, lane, view.as_ref(), failure);
    }

    /// Takes one helping from each reader that has room. Returns whether any has more.
    fn read(&mut self) -> bool {
        let (now, stopping) = (self.now(), self.stop_by.is_some());
        let at_end = stopping || self.has_read_to_goal();
        let linger = if at_end {
            Duration::ZERO
        } else {
            (self.program.config.flush / 4).min(Duration::from_millis(250))
        };
        let share = self.memory
            / self
                .readers
                .values()
                .filter(|feeds| !feeds.feeds.is_empty())
                .count()
                .max(1);
        let (mut more, mut failures) = (false, Vec::new());
        for feeds in self.readers.values_mut() {
            let allowed = !stopping && self.throttle.is_none_or(|(_, at)| at <= now);
            if allowed && feeds.has_room(share, self.host.config.workers) {
                let most = self
                    .throttle
                    .map_or(usize::MAX, |(rate, _)| (rate as usize / 10).max(1));
                let (count, own_more) = feeds.read(most, now, linger, &mut failures);
                more |= own_more;
                if let Some((rate, at)) = self.throttle.as_mut().filter(|_| count > 0) {
                    *at = (*at).max(now - TICK / 5) + Duration::from_secs(count) / *rate;
                }
            }
            if feeds.flush_at.is_some_and(|at| at_end || at <= now) {
                feeds.flush(now, linger);
            }
            feeds.last_used = if feeds.feeds.is_empty() {
                feeds.last_used
            } else {
                now
            };
        }
        failures
            .into_iter()
            .for_each(|failure| self.fail_lane(failure));
        let hurry = at_end && self.readers.values().all(Feeds::is_quiet);
        self.topics
            .iter_mut()
            .for_each(|topic| topic.ledger.handle_hurry(hurry));
        self.readers
            .retain(|_, feeds| now <= feeds.last_used + READER_KEPT);
        more
    }
}
