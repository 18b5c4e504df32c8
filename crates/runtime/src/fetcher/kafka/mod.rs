//! The real fetcher: a thread that serves all feeds from a bounded set of librdkafka clients.
//!
//! On a host with many workers there are a few such threads, and each feed belongs to one.
//!
//! The parent module defines feed, chunk and allowance. Each module here makes one decision:
//!
//! - `thread` has the loop, `feed` takes messages from librdkafka, and `partition` makes chunks of
//!   them.
//! - `turn` chooses which feeds may read a backlog now.
//! - `placement` chooses which of the `clients` fetches each partition.
//! - `sizes` and `compression` choose the fetch size, from what the `probe` thread has measured.
//! - `bad_batch` finds the way past a record batch that does not decompress.

mod bad_batch;
mod clients;
mod compression;
mod feed;
mod partition;
mod placement;
mod probe;
mod sizes;
mod thread;
mod turn;

use std::sync::{Arc, Mutex, PoisonError};

use crossbeam_channel::Sender;
use thread::{FetchThread, Message};

use super::{FeedCommand, FeedId, FetchHealth, Fetcher};
use crate::{Clock, HostConfig};

/// The handle of one fetcher thread. A feed's id decides which thread serves it.
struct Shard {
    messages: Sender<Message>,
    health: Arc<Mutex<FetchHealth>>,
}

/// The real [`Fetcher`]. Its threads end when it is dropped.
pub struct KafkaFetcher {
    shards: Vec<Shard>,
}

impl KafkaFetcher {
    /// Connects to nothing yet.
    pub fn new(config: &HostConfig, clock: Clock) -> std::io::Result<Self> {
        let mut shards = Vec::new();
        for _ in 0..config.fetch_threads() {
            let health = Arc::<Mutex<FetchHealth>>::default();
            let messages = FetchThread::spawn(config, clock, health.clone())?;
            shards.push(Shard { messages, health });
        }
        Ok(Self { shards })
    }
}

impl Fetcher for KafkaFetcher {
    fn send(&self, feed: FeedId, command: FeedCommand) {
        let shard = &self.shards[feed.0 as usize % self.shards.len()];
        // The thread ends only when this fetcher is dropped.
        let _ = shard.messages.send(Message::Command(feed, command));
    }

    fn set_allowance(&self, bytes: usize) {
        let for_each_shard = bytes / self.shards.len();
        for shard in &self.shards {
            let _ = shard.messages.send(Message::Allowance(for_each_shard));
        }
    }

    fn health(&self) -> FetchHealth {
        let mut connections = Vec::new();
        let mut errors = Vec::new();
        for shard in &self.shards {
            let health = shard.health.lock().unwrap_or_else(PoisonError::into_inner);
            connections.extend(health.connections.iter().cloned());
            if let Some(error) = &health.last_error {
                errors.push(error.clone());
            }
        }
        FetchHealth {
            connections: clients::sum_by_broker(connections),
            last_error: errors
                .into_iter()
                .max_by(|first, second| first.at.total_cmp(&second.at)),
        }
    }
}

impl Drop for KafkaFetcher {
    fn drop(&mut self) {
        for shard in &self.shards {
            let _ = shard.messages.send(Message::Quit);
        }
    }
}
