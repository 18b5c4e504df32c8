//! A model fetcher: a task for each subscription, which takes messages only while its account has room.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use weirhouse_kafka::Waker;
use weirhouse_model::{Failure, LeaderEpoch, Message, Messages, TopicPartition};
use weirhouse_runtime::Clock;
use weirhouse_runtime::budget::Account;
use weirhouse_runtime::fetcher::{
    Chunk, Delivery, FeedCommand, FeedId, FetchHealth, Fetcher, Subscription,
};

use crate::kafka::ModelKafka;
use crate::world::Faults;

pub(crate) const CHUNK_MESSAGES: i64 = 100;

struct Running {
    limit: Arc<AtomicI64>,
    /// Dropping it cancels the task.
    _task: JoinSet<()>,
}

struct Feed {
    account: Account,
    deliveries: UnboundedSender<Delivery>,
    subscriptions: BTreeMap<TopicPartition, Running>,
}

pub(crate) struct ModelFetcher {
    kafka: ModelKafka,
    faults: Faults,
    clock: Clock,
    feeds: Mutex<BTreeMap<FeedId, Feed>>,
}

impl ModelFetcher {
    pub(crate) fn new(kafka: ModelKafka, faults: Faults, clock: Clock) -> Self {
        Self {
            kafka,
            faults,
            clock,
            feeds: Mutex::default(),
        }
    }

    fn start(&self, feed: &Feed, subscription: Subscription) -> Running {
        let limit = Arc::new(AtomicI64::new(subscription.limit));
        let fetch = Fetch {
            kafka: self.kafka.clone(),
            faults: self.faults.clone(),
            clock: self.clock,
            account: feed.account.clone(),
            deliveries: feed.deliveries.clone(),
            subscription,
            limit: limit.clone(),
        };
        let mut task = JoinSet::new();
        task.spawn(fetch.run());
        Running { limit, _task: task }
    }
}

impl Fetcher for ModelFetcher {
    fn send(&self, id: FeedId, command: FeedCommand) {
        let mut feeds = self.feeds.lock().unwrap();
        match command {
            FeedCommand::Open {
                account,
                deliveries,
                ..
            } => {
                let feed = Feed {
                    account,
                    deliveries,
                    subscriptions: BTreeMap::new(),
                };
                feeds.insert(id, feed);
            }
            FeedCommand::Start(subscription) => {
                let feed = feeds.get_mut(&id).unwrap();
                let running = self.start(feed, subscription);
                feed.subscriptions.insert(subscription.partition, running);
            }
            FeedCommand::SetLimit { partition, limit } => {
                if let Some(running) = feeds[&id].subscriptions.get(&partition) {
                    running.limit.store(limit, Ordering::Relaxed);
                }
            }
            FeedCommand::Stop(partition) => {
                _ = feeds.get_mut(&id).unwrap().subscriptions.remove(&partition)
            }
            FeedCommand::Close => _ = feeds.remove(&id),
        }
    }

    /// The model fetches nothing ahead.
    fn set_allowance(&self, _bytes: usize) {}

    fn health(&self) -> FetchHealth {
        FetchHealth::default()
    }
}

struct Fetch {
    kafka: ModelKafka,
    faults: Faults,
    clock: Clock,
    account: Account,
    deliveries: UnboundedSender<Delivery>,
    subscription: Subscription,
    limit: Arc<AtomicI64>,
}

impl Fetch {
    /// The numbers of the next messages, or `None` if the broker does not answer.
    fn numbers_from(&self, offset: i64) -> Option<Vec<u64>> {
        let state = self.kafka.state();
        let partition = self.subscription.partition;
        if state.is_frozen || state.leaderless.contains(&partition) {
            return None;
        }
        let log = &state.logs[&partition];
        let end = (offset + CHUNK_MESSAGES)
            .min(self.limit.load(Ordering::Relaxed))
            .min(log.len() as i64);
        Some(log[offset as usize..end.max(offset) as usize].to_vec())
    }

    fn deliver(&self, chunk: Result<Chunk, Failure>) {
        let _ = self.deliveries.send(Delivery {
            partition: self.subscription.partition,
            serial: self.subscription.serial,
            chunk,
        });
    }

    async fn run(self) {
        let freed = Arc::new(Notify::new());
        let notify = freed.clone();
        let waker: Waker = Arc::new(move || notify.notify_one());
        let mut next = self.subscription.from;
        let mut is_first = true;
        loop {
            self.faults.delay(5).await;
            let Some(numbers) = self
                .numbers_from(next)
                .filter(|numbers| is_first || !numbers.is_empty())
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if self.faults.strikes("a fetch fails", 100) {
                return self.deliver(Err(Failure::try_again("injected")));
            }
            // Only the waker ends this wait, so a wake that is lost stops the test.
            let Some(mut reservation) = self.account.try_reserve_messages(&waker) else {
                freed.notified().await;
                continue;
            };
            let mut messages = Messages::default();
            for number in numbers {
                let value = format!(r#"{{"n":{number}}}"#);
                messages.push(Message {
                    offset: next,
                    timestamp: Some(0),
                    key: None,
                    value: Some(value.as_bytes()),
                });
                next += 1;
            }
            reservation.resize(messages.footprint());
            let mut epoch = None;
            if !messages.is_empty() {
                epoch = Some(LeaderEpoch(0));
            }
            self.deliver(Ok(Chunk {
                partition: self.subscription.partition,
                epoch,
                messages: Arc::new(messages),
                end: next,
                since: self.clock.now(),
                reservation,
            }));
            is_first = false;
        }
    }
}
