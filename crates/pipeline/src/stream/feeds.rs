//! The ordered queue of each lane: messages go out to the workers in batches, and come back in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use foldhash::HashMap;
use weirhouse_decode::Messages;
use weirhouse_kafka::{Fetched, Reader};
use weirhouse_ledger::{Batch, LaneId, Time};

use super::Event;
use crate::batch::{Failed, MAX_BYTES, MAX_MESSAGES, Output, Work};
use crate::memory::Account;
use crate::ranges::{copy, read_failure};

/// A topic's place in the config, and a partition.
pub(super) type Place = (usize, i32);
pub(super) type Finished = Result<Batch<Option<Output>>, Failed>;

/// After this many bytes in a row, a partition is likely to go on for a whole batch, and is given the room for one.
const LONG_RUN: usize = 128 << 10;

/// Names a batch that is with the workers.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub views: Arc<[weirhouse_ledger::ViewName]>,
    pub place: Place,
    feed: u64,
    number: u64,
}

/// One lane's queue.
pub(super) struct Feed {
    pub lane: LaneId,
    id: u64,
    work: Arc<Work>,
    /// The offset after the last one read.
    pub next: i64,
    limit: i64,
    fetching: bool,
    messages: Messages,
    /// When the oldest of what is not yet in a batch arrived.
    since: Option<Time>,
    sent: u64,
    received: u64,
    /// Batches that came back before an earlier one.
    early: BTreeMap<u64, Finished>,
}

/// The lanes of one set of views, with a reader and a share of memory of their own, so that views
/// that are slow hold back no others.
pub(super) struct Feeds {
    pub reader: Reader,
    pub feeds: HashMap<Place, Feed>,
    outlet: Outlet,
    pub flush_at: Option<Time>,
    pub last_used: Time,
    full: bool,
    /// The partition of the last message, and the bytes that came from it in a row.
    run: (Place, usize),
}

struct Outlet {
    views: Arc<[weirhouse_ledger::ViewName]>,
    events: Sender<Event>,
    account: Account,
    /// Batches with the workers, and bytes not yet in a batch.
    working: usize,
    buffered: usize,
}

impl Outlet {
    fn send(&mut self, place: Place, feed: &mut Feed) {
        let Some(since) = feed.since.take() else {
            return;
        };
        let ticket = Ticket {
            views: self.views.clone(),
            place,
            feed: feed.id,
            number: feed.sent,
        };
        let messages = std::mem::take(&mut feed.messages);
        (feed.sent, self.working, self.buffered) = (
            feed.sent + 1,
            self.working + 1,
            self.buffered - messages.bytes(),
        );
        let (work, events, end, charge) = (
            feed.work.clone(),
            self.events.clone(),
            feed.next,
            self.account.charge(messages.footprint()),
        );
        feed.work.host.pool.spawn(move || {
            let output = (!messages.is_empty())
                .then(|| work.run(place.1, &messages, &charge.account))
                .transpose();
            let finished = output.map(|output| {
                let bytes = messages
                    .bytes()
                    .max(output.as_ref().map_or(0, Output::bytes));
                Batch {
                    end,
                    messages: messages.len(),
                    bytes,
                    since,
                    output,
                }
            });
            drop((messages, charge));
            let _ = events.send(Event::Batch(ticket, finished));
        });
    }
}

impl Feeds {
    pub fn new(
        reader: Reader,
        views: Arc<[weirhouse_ledger::ViewName]>,
        events: Sender<Event>,
        now: Time,
    ) -> Self {
        let outlet = Outlet {
            views,
            events,
            account: Account::default(),
            working: 0,
            buffered: 0,
        };
        Self {
            reader,
            feeds: HashMap::default(),
            outlet,
            flush_at: None,
            last_used: now,
            full: false,
            run: Default::default(),
        }
    }

    /// Fetching begins when the feed is given its limit.
    pub fn add(&mut self, place: Place, id: u64, lane: LaneId, from: i64, work: Arc<Work>) {
        let (messages, since, sent, received, early) = Default::default();
        self.feeds.insert(
            place,
            Feed {
                lane,
                id,
                work,
                next: from,
                limit: from,
                fetching: false,
                messages,
                since,
                sent,
                received,
                early,
            },
        );
    }

    pub fn remove(&mut self, place: Place) {
        if let Some(feed) = self.feeds.remove(&place) {
            self.outlet.buffered -= feed.messages.bytes();
            self.reader.stop(place.0, place.1);
        }
    }

    /// Gives each feed the offset that it must stop at, and starts those that may now go on.
    pub fn set_limits(
        &mut self,
        limit: impl Fn(usize, LaneId) -> i64,
    ) -> Vec<(usize, LaneId, Failed)> {
        let mut failures = Vec::new();
        for (&(topic, partition), feed) in &mut self.feeds {
            feed.limit = limit(topic, feed.lane);
            if !feed.fetching && feed.next < feed.limit {
                feed.fetching = true;
                let started = self.reader.start(topic, partition, feed.next);
                failures.extend(started.err().map(|error| {
                    (
                        topic,
                        feed.lane,
                        Failed {
                            view: None,
                            failure: read_failure(&error, partition, feed.next),
                        },
                    )
                }));
            }
        }
        failures
    }

    pub fn bytes(&self) -> usize {
        self.outlet.account.used() + self.outlet.buffered
    }

    /// Back-pressure: while this is false nothing is taken from the reader, which then stops fetching.
    pub fn has_room(&mut self, memory: usize, workers: usize) -> bool {
        let full = self.bytes() >= memory;
        if !std::mem::replace(&mut self.full, full) && full {
            tracing::debug!(views = ?self.outlet.views, memory, "the memory budget is used up, so fetching pauses");
        }
        !full && self.outlet.working < 2 * workers + 2
    }

    /// Whether no message is waiting for a batch or in one that is with the workers.
    pub fn is_quiet(&self) -> bool {
        self.outlet.working == 0 && self.feeds.values().all(|feed| feed.since.is_none())
    }

    /// Moves what has been fetched into the queues. Returns how much, and whether there may be more.
    pub fn read(
        &mut self,
        most: usize,
        now: Time,
        linger: Duration,
        failures: &mut Vec<(usize, LaneId, Failed)>,
    ) -> (u64, bool) {
        let (mut stopped, mut count) = (Vec::new(), 0);
        let more = self.reader.read(most, |topic, partition, fetched| {
            let place = (topic, partition);
            if self.run.0 != place {
                // Room left with each partition until its next turn would add up, outside the budget.
                let (last, bytes) = std::mem::replace(&mut self.run, (place, 0));
                self.feeds
                    .get_mut(&last)
                    .filter(|_| bytes >= LONG_RUN)
                    .into_iter()
                    .for_each(|feed| self.outlet.send(last, feed));
            }
            let Some(feed) = self.feeds.get_mut(&place).filter(|feed| feed.fetching) else {
                return;
            };
            let before = feed.next;
            match fetched {
                Fetched::Record(record) if record.offset() < feed.next => return,
                Fetched::Record(record) if record.offset() < feed.limit => {
                    if self.run.1 >= LONG_RUN && feed.messages.footprint() < MAX_BYTES {
                        feed.messages.reserve(MAX_MESSAGES, MAX_BYTES + (64 << 10));
                    }
                    let had = feed.messages.bytes();
                    copy(record, &mut feed.messages);
                    let added = feed.messages.bytes() - had;
                    (self.outlet.buffered, self.run.1) =
                        (self.outlet.buffered + added, self.run.1 + added);
                    feed.next = record.offset() + 1;
                }
                Fetched::Record(_) => feed.next = feed.limit.max(feed.next),
                Fetched::End(offset) => feed.next = offset.min(feed.limit).max(feed.next),
                Fetched::Failed(error) => {
                    feed.fetching = false;
                    return failures.push((
                        topic,
                        feed.lane,
                        Failed {
                            view: None,
                            failure: read_failure(&error, partition, feed.next),
                        },
                    ));
                }
            }
            // Even an empty first batch tells the ledger that the partition can be read again.
            if feed.next > before || feed.sent == 0 {
                feed.since.get_or_insert(now);
                count += 1;
            }
            feed.fetching = feed.next < feed.limit;
            if !feed.fetching
                || feed.messages.len() >= MAX_MESSAGES
                || feed.messages.bytes() >= MAX_BYTES
            {
                self.outlet.send(place, feed);
            }
            stopped.extend((!feed.fetching).then_some(place));
        });
        stopped
            .into_iter()
            .for_each(|(topic, partition)| self.reader.stop(topic, partition));
        if count > 0 {
            self.flush_at.get_or_insert(now + linger);
        }
        (count, more)
    }

    /// Sends off the batches that have waited long enough for more messages.
    pub fn flush(&mut self, now: Time, linger: Duration) {
        self.flush_at = None;
        for (place, feed) in &mut self.feeds {
            match feed.since.map(|since| since + linger) {
                Some(due) if due > now => {
                    self.flush_at = Some(self.flush_at.map_or(due, |at| at.min(due)))
                }
                Some(_) => {
                    self.outlet.send(*place, feed);
                    self.run.1 = if self.run.0 == *place { 0 } else { self.run.1 };
                }
                None => {}
            }
        }
    }

    /// Takes a batch back from the workers, and returns those that are now next in order.
    pub fn receive(&mut self, ticket: &Ticket, finished: Finished) -> Vec<(LaneId, Finished)> {
        self.outlet.working = self.outlet.working.saturating_sub(1);
        let Some(feed) = self
            .feeds
            .get_mut(&ticket.place)
            .filter(|feed| feed.id == ticket.feed)
        else {
            return Vec::new();
        };
        feed.early.insert(ticket.number, finished);
        let mut ready = Vec::new();
        while let Some(next) = feed.early.remove(&feed.received) {
            feed.received += 1;
            ready.push((feed.lane, next));
        }
        ready
    }
}
