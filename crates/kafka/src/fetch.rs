//! Fetches partitions from given offsets, in bulk, outside any group.

use std::cell::Cell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_model::{TopicName, TopicPartition};

use crate::cluster::connection_error;
use crate::ffi::{Client, Queue, TopicHandle};
use crate::unclaimed::UnclaimedBytes;
use crate::{Connection, Error, FetchOptions, Fetched, Keeping, Received, Settings, Waker};

const METADATA_TIMEOUT: Duration = Duration::from_secs(5);

/// Where some partitions' messages arrive.
///
/// Each queue holds only [`crate::queue_bytes`] and one fetch ahead. While nothing is taken from it, its own partitions
/// are not fetched, and those of the client's other queues still are.
pub struct FetchQueue {
    queue: Queue,
    unclaimed: Cell<UnclaimedBytes>,
}

impl FetchQueue {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many messages wait in it.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Gives up to `most` of what has been fetched, in each partition's order, without waiting.
    pub fn take(
        &self,
        most: usize,
        keeping: Keeping,
        receive: impl FnMut(TopicPartition, Fetched<'_>),
    ) {
        let mut unclaimed = self.unclaimed.get();
        unclaimed.note_received(self.queue.received_bytes());
        let keeping = if unclaimed.are_few() {
            keeping
        } else {
            Keeping::Copy
        };
        unclaimed.note_taken(self.queue.take_messages(most, keeping, receive));
        self.unclaimed.set(unclaimed);
    }
}

/// It reads each partition at one offset at a time.
pub struct FetchClient {
    client: Arc<Client>,
    /// Each is made when it is first needed: once librdkafka knows a topic's leaders, each start costs
    /// a pass over all its partitions.
    topics: BTreeMap<TopicName, TopicHandle>,
    started: BTreeSet<TopicPartition>,
    connections: Vec<Connection>,
}

impl FetchClient {
    pub fn new(settings: &Settings, options: FetchOptions) -> Result<Self, Error> {
        Ok(Self {
            client: Client::new(
                &settings.for_fetching(options),
                settings.token_command.as_ref(),
            )?,
            topics: BTreeMap::new(),
            started: BTreeSet::new(),
            connections: Vec::new(),
        })
    }

    pub fn new_queue(&self, waker: Waker) -> FetchQueue {
        FetchQueue {
            queue: Queue::new(&self.client).waking(waker),
            unclaimed: Cell::new(UnclaimedBytes::new(self.received().bytes)),
        }
    }

    /// Starts a partition, or starts it again at another offset. The queue must be this client's.
    pub fn start(
        &mut self,
        partition: TopicPartition,
        offset: i64,
        queue: &FetchQueue,
    ) -> Result<(), Error> {
        self.stop(partition);
        let topic = match self.topics.entry(partition.topic) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(TopicHandle::new(&self.client, partition.topic)?),
        };
        topic.start(partition.index, offset, &queue.queue)?;
        self.started.insert(partition);
        Ok(())
    }

    /// What was fetched ahead for the partition is never given. Its memory is freed as its queue is read, or dropped.
    pub fn stop(&mut self, partition: TopicPartition) {
        if self.started.remove(&partition)
            && let Some(topic) = self.topics.get(&partition.topic)
        {
            topic.stop(partition.index);
        }
    }

    pub fn is_started(&self, partition: TopicPartition) -> bool {
        self.started.contains(&partition)
    }

    pub fn started_partitions(&self) -> usize {
        self.started.len()
    }

    /// How many brokers lead some partition of the topic. It waits for Kafka's reply.
    pub fn leader_count(&self, topic: TopicName) -> Result<usize, Error> {
        let wait = |replies: &Queue| replies.poll(METADATA_TIMEOUT).ok_or_else(Error::timed_out);
        let mut leaders = BTreeSet::new();
        for described in self.client.describe_topics(&[topic], &wait)?.into_values() {
            leaders.extend(described?.leaders.into_iter().flatten());
        }
        Ok(leaders.len())
    }

    pub fn received(&self) -> Received {
        self.client.received()
    }

    /// The last connection to fail since this was called. Call it now and then: it also reads the statistics.
    pub fn take_error(&mut self) -> Option<Error> {
        let events = Queue::main(&self.client);
        let mut newest = None;
        while let Some(event) = events.poll(Duration::ZERO) {
            if let Some(json) = event.statistics() {
                self.update_connections(crate::connections(&json));
            }
            newest = connection_error(&event).or(newest);
        }
        newest
    }

    fn update_connections(&mut self, connections: Vec<Connection>) {
        if !connections.is_empty() {
            self.connections = connections;
            return;
        }
        // librdkafka forgets the brokers once all are down.
        for connection in &mut self.connections {
            connection.state = "DOWN".into();
        }
    }

    /// As of the newest statistics.
    pub fn connections(&self) -> &[Connection] {
        &self.connections
    }
}

impl Drop for FetchClient {
    fn drop(&mut self) {
        while let Some(&partition) = self.started.first() {
            self.stop(partition);
        }
    }
}
