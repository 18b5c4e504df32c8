//! The fetcher's loop. It waits only for its own queue of messages, and never for a broker.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use weirhouse_kafka::Waker;
use weirhouse_ledger::Time;
use weirhouse_model::TopicName;

use super::clients::Clients;
use super::feed::FeedState;
use super::placement::{
    Feeds, feeds_that_may_fetch, give_turns, place_partitions, suspend_blocked_feeds,
};
use super::probe::{self, ProbeStart};
use super::sizes::FetchSizes;
use crate::fetcher::{FeedCommand, FeedId, FetchHealth};
use crate::memory_plan::MemoryPlan;
use crate::telemetry::Notice;
use crate::{Clock, HostConfig};

/// How often the clients' errors and statistics are read.
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// How often partitions without a client are looked at again.
const PLACEMENT_EVERY: Duration = Duration::from_millis(20);

pub(super) enum Message {
    Command(FeedId, FeedCommand),
    /// A queue has messages, or memory has been freed.
    Wake,
    Measured {
        topic: TopicName,
        expansion: Option<f64>,
    },
    /// This thread's part of what may be fetched ahead, in bytes.
    Allowance(usize),
    Quit,
}

pub(super) struct FetchThread {
    clock: Clock,
    message_limit: usize,
    messages: Receiver<Message>,
    waker: Waker,
    feeds: Feeds,
    clients: Clients,
    sizes: FetchSizes,
    /// Asks the probe thread to measure a topic's compression.
    samples: Sender<ProbeStart>,
    health: Arc<Mutex<FetchHealth>>,
    /// The earliest time at which partitions without a client are next given one.
    place_at: Time,
    housekeeping_at: Time,
}

impl FetchThread {
    pub(super) fn spawn(
        config: &HostConfig,
        clock: Clock,
        health: Arc<Mutex<FetchHealth>>,
    ) -> std::io::Result<Sender<Message>> {
        let (sender, messages) = crossbeam_channel::unbounded();
        let for_probe = sender.clone();
        let report =
            move |topic, expansion| _ = for_probe.send(Message::Measured { topic, expansion });
        let for_waker = sender.clone();
        let memory_plan = MemoryPlan::new(config.memory, 1);
        let mut thread = Self {
            clock,
            message_limit: config.message_limit(),
            messages,
            waker: Arc::new(move || _ = for_waker.send(Message::Wake)),
            feeds: Feeds::new(),
            clients: Clients::new(config.kafka.clone(), config.message_limit()),
            sizes: FetchSizes::new(memory_plan.fetch_allowance / config.fetch_threads()),
            samples: probe::spawn(config.kafka.clone(), report)?,
            health,
            place_at: Time::ZERO,
            housekeeping_at: Time::ZERO,
        };

        let settings = config.kafka.clone();
        std::thread::Builder::new()
            .name("fetcher".into())
            .spawn(move || {
                while catch_unwind(AssertUnwindSafe(|| thread.run())).is_err() {
                    // Nothing that it knew can be trusted. Each feed sees its channel close, and
                    // fails its partitions.
                    thread.feeds.clear();
                    thread.clients = Clients::new(settings.clone(), thread.message_limit);
                }
            })?;
        Ok(sender)
    }

    fn run(&mut self) {
        let mut timeout = Duration::ZERO;
        loop {
            let mut next = self.messages.recv_timeout(timeout).ok();
            while let Some(message) = next {
                match message {
                    Message::Command(feed, command) => self.carry_out(feed, command),
                    Message::Measured { topic, expansion } => {
                        self.record_measurement(topic, expansion)
                    }
                    Message::Allowance(bytes) => {
                        self.sizes.set_allowance(bytes);
                        self.follow_sizes(self.clock.now());
                    }
                    Message::Wake => {}
                    Message::Quit => return,
                }
                next = self.messages.try_recv().ok();
            }

            let took_messages = self.serve_feeds();
            timeout = if took_messages {
                Duration::ZERO
            } else {
                self.next_timer().saturating_sub(self.clock.now())
            };
        }
    }

    fn carry_out(&mut self, id: FeedId, command: FeedCommand) {
        let now = self.clock.now();
        let clients = &mut self.clients;
        self.place_at = Time::ZERO;
        if let FeedCommand::Open {
            kind,
            account,
            deliveries,
        } = command
        {
            let feed = FeedState::new(kind, account, deliveries, self.waker.clone());
            self.feeds.insert(id, feed);
            return;
        }

        // After a panic, this thread no longer has the feeds that were open.
        let Some(feed) = self.feeds.get_mut(&id) else {
            return;
        };
        match command {
            FeedCommand::Open { .. } => {}
            FeedCommand::Start(subscription) => {
                // This registers a new topic, which starts the timer for its early measurement.
                self.sizes.topic(now, subscription.partition.topic);
                feed.subscribe(now, subscription, self.message_limit, clients);
            }
            FeedCommand::SetLimit { partition, limit } => {
                feed.set_limit(now, partition, limit, clients)
            }
            FeedCommand::Stop(partition) => feed.unsubscribe(now, partition, clients),
            FeedCommand::Close => {
                feed.release_clients(now, clients);
                self.feeds.remove(&id);
            }
        }
    }

    fn record_measurement(&mut self, topic: TopicName, expansion: Option<f64>) {
        let now = self.clock.now();
        self.sizes.topic(now, topic).finish_measurement(expansion);
        self.sizes
            .share_between(now, feeds_that_may_fetch(&self.feeds));
        self.follow_sizes(now);
        let fetch_bytes = self.sizes.fetch_bytes(topic);
        tracing::debug!(%topic, expansion, fetch_bytes, "measured a topic's compression");
    }

    fn share_allowance(&mut self, now: Time) {
        let feed_count = feeds_that_may_fetch(&self.feeds);
        let sizes_may_have_changed = self.sizes.share_between(now, feed_count);
        if sizes_may_have_changed {
            self.follow_sizes(now);
        }
    }

    /// Moves partitions to clients of the size that their topic now has.
    fn follow_sizes(&mut self, now: Time) {
        for feed in self.feeds.values_mut() {
            feed.follow_sizes(now, &self.sizes, &mut self.clients);
        }
        self.place_at = Time::ZERO;
    }

    /// One pass of the loop: takes a bounded amount from each feed's queues, so that a busy feed cannot
    /// starve the others, and then hands out backlog turns and clients. Returns whether any got
    /// messages.
    fn serve_feeds(&mut self) -> bool {
        let now = self.clock.now();
        let mut took_messages = false;
        for feed in self.feeds.values_mut() {
            took_messages |= feed.take_messages(now, &mut self.clients);
            feed.flush(now, now, &mut self.clients);
            for delivered in feed.take_delivered() {
                let topic = self.sizes.topic(now, delivered.sample.partition.topic);
                if topic.record(now, delivered.bytes) {
                    let _ = self.samples.send(delivered.sample);
                }
            }
        }

        suspend_blocked_feeds(
            now,
            &mut self.feeds,
            &mut self.clients,
            self.sizes.allowance(),
        );
        if now >= self.place_at && self.feeds.values().any(FeedState::needs_clients) {
            let allowance = self.sizes.allowance();
            give_turns(now, &mut self.feeds, &mut self.clients, allowance);
            self.share_allowance(now);
            place_partitions(now, &mut self.feeds, &mut self.clients, &self.sizes);
            self.place_at = now + PLACEMENT_EVERY;
        }
        if now >= self.housekeeping_at {
            self.do_housekeeping(now);
        }
        took_messages
    }

    fn next_timer(&self) -> Time {
        let mut next = self.housekeeping_at;
        for feed in self.feeds.values() {
            if let Some(flush_at) = feed.flush_at() {
                next = next.min(flush_at);
            }
            if feed.needs_clients() {
                next = next.min(self.place_at);
            }
        }
        next
    }

    fn do_housekeeping(&mut self, now: Time) {
        self.housekeeping_at = now + HOUSEKEEPING_EVERY;
        self.share_allowance(now);
        for feed in self.feeds.values_mut() {
            feed.drop_unused_queues();
        }
        self.clients.close_idle(now);
        let error = self.clients.take_error();
        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        // A long outage takes the partitions and then their clients, and what was last seen of the
        // brokers still holds.
        if !self.clients.is_empty() {
            health.connections = self.clients.connections();
        }
        if let Some(error) = error {
            health.last_error = Some(Notice::new(
                self.clock.time_of_day(),
                format!("a connection failed: {error}"),
            ));
        }
    }
}
