//! Moves fetched messages into each partition's ordered queue, within the memory budget.
//!
//! - A *feed* is one caller's connection to the fetcher: a set of partitions, and one channel on which
//!   their messages arrive. Each reader has one, and so does each replay or look at a single message.
//! - A *subscription* is one partition of a feed, read from an offset up to a limit.
//! - A *chunk* is the next consecutive messages of a subscription. A reader runs it as one batch.
//! - A feed's *account* is its part of the memory budget, and its chunks count against it.
//! - The *allowance* is the memory for what librdkafka has fetched ahead. It is outside the budget.

mod kafka;
mod ranges;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use kafka::KafkaFetcher;
pub use ranges::RangeReader;
pub(crate) use ranges::first_message;
use tokio::sync::mpsc;
use weirhouse_kafka::Connection;
use weirhouse_ledger::Time;
use weirhouse_model::{Failure, LeaderEpoch, Messages, TopicPartition};

use crate::budget::{Account, Reservation};
use crate::telemetry::Notice;

/// The limit of a subscription that reads for ever.
pub const NO_LIMIT: i64 = i64::MAX;

/// Names a [`Feed`] in the commands to its [`Fetcher`]. No two of a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedId(pub u64);

/// How much of its partitions a feed is going to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedKind {
    /// It wants all messages, and gets the largest fetches that memory allows.
    Bulk,
    /// It wants only each subscription's first message. It gets the smallest fetches, and takes no
    /// share from the others.
    Peek,
}

/// One partition of a feed, from one offset.
#[derive(Clone, Copy)]
pub struct Subscription {
    /// A feed has at most one subscription to each partition.
    pub partition: TopicPartition,
    /// Tells its chunks from those of an earlier subscription to the same partition.
    pub serial: u64,
    /// The first offset that is wanted.
    pub from: i64,
    /// No message at or after this offset is given.
    pub limit: i64,
    /// How long a chunk that is not full waits for more messages.
    pub linger: Duration,
}

/// The next messages of a subscription. The first chunk comes even if it is empty.
pub struct Chunk {
    /// Where its messages were read.
    pub partition: TopicPartition,
    /// In the order of their offsets.
    pub messages: Arc<Messages>,
    /// The leader epoch of all its messages. A new epoch begins a new chunk.
    pub epoch: Option<LeaderEpoch>,
    /// The offset after it, which may be past offsets that hold no message.
    pub end: i64,
    /// When its first message arrived.
    pub since: Time,
    /// Counts the messages against the feed's account, until the chunk is dropped.
    pub reservation: Reservation,
}

/// What a fetcher sends to a feed.
pub struct Delivery {
    /// The subscription's partition.
    pub partition: TopicPartition,
    /// The subscription's [`Subscription::serial`].
    pub serial: u64,
    /// A failure is a subscription's last delivery.
    pub chunk: Result<Chunk, Failure>,
}

/// What a [`Feed`] asks of its [`Fetcher`].
pub enum FeedCommand {
    /// A feed's first command.
    Open {
        /// Decides the size of its fetches.
        kind: FeedKind,
        /// The fetcher takes no more messages than this has room for.
        account: Account,
        /// Where its chunks are to go.
        deliveries: mpsc::UnboundedSender<Delivery>,
    },
    /// It replaces the feed's subscription to the same partition.
    Start(Subscription),
    /// Moves the end of a subscription.
    SetLimit {
        /// The subscription's partition.
        partition: TopicPartition,
        /// Its new [`Subscription::limit`].
        limit: i64,
    },
    /// Ends the subscription to this partition.
    Stop(TopicPartition),
    /// A feed's last command, which ends all its subscriptions.
    Close,
}

/// What the fetcher knows of its connections to the brokers.
#[derive(Clone, Default)]
pub struct FetchHealth {
    /// One for each broker, summed over all clients.
    pub connections: Vec<Connection>,
    /// The latest failure of any connection.
    pub last_error: Option<Notice>,
}

/// Reads messages from Kafka for all feeds of a host. A real host has a [`KafkaFetcher`].
pub trait Fetcher: Send + Sync {
    /// Never waits. A feed's commands are carried out in order.
    fn send(&self, feed: FeedId, command: FeedCommand);
    /// Limits what is fetched ahead for all feeds together, outside their accounts.
    fn set_allowance(&self, bytes: usize);
    /// The state of its connections, as of about a second ago.
    fn health(&self) -> FetchHealth;
}

/// Some partitions that are read together, each in order, on one account.
///
/// While the account has no room they are not fetched, and all other feeds go on.
pub struct Feed {
    id: FeedId,
    fetcher: Arc<dyn Fetcher>,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
    serials: BTreeMap<TopicPartition, u64>,
    last_serial: u64,
}

impl Feed {
    /// A feed that reads no partition yet.
    pub fn open(fetcher: Arc<dyn Fetcher>, kind: FeedKind, account: Account) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = FeedId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let (sender, deliveries) = mpsc::unbounded_channel();
        fetcher.send(
            id,
            FeedCommand::Open {
                kind,
                account,
                deliveries: sender,
            },
        );
        Self {
            id,
            fetcher,
            deliveries,
            serials: BTreeMap::new(),
            last_serial: 0,
        }
    }

    /// Reads a partition from an offset, in place of any earlier [`Subscription`] to it.
    pub fn start(&mut self, partition: TopicPartition, from: i64, limit: i64, linger: Duration) {
        self.last_serial += 1;
        self.serials.insert(partition, self.last_serial);
        let subscription = Subscription {
            partition,
            serial: self.last_serial,
            from,
            limit,
            linger,
        };
        self.fetcher.send(self.id, FeedCommand::Start(subscription));
    }

    /// Moves the offset at which a partition stops. Chunks that are on their way may still pass a lower
    /// limit.
    pub fn set_limit(&self, partition: TopicPartition, limit: i64) {
        self.fetcher
            .send(self.id, FeedCommand::SetLimit { partition, limit });
    }

    /// Reads no more of a partition. Its chunks that are on their way are dropped.
    pub fn stop(&mut self, partition: TopicPartition) {
        if self.serials.remove(&partition).is_some() {
            self.fetcher.send(self.id, FeedCommand::Stop(partition));
        }
    }

    /// The next chunk or failure of a partition that is started. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Delivery {
        while let Some(delivery) = self.deliveries.recv().await {
            if self.serials.get(&delivery.partition) == Some(&delivery.serial) {
                return delivery;
            }
        }
        // The supervisor starts this stream again, with new feeds.
        panic!("the fetcher has dropped this feed after an internal error");
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.fetcher.send(self.id, FeedCommand::Close);
    }
}
