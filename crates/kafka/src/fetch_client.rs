//! Fetches partitions from given offsets, outside any group.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_model::{TopicName, TopicPartition};

use crate::error::Error;
use crate::fetch_queue::FetchQueue;
use crate::ffi::admin;
use crate::ffi::client::Client;
use crate::ffi::context::Received;
use crate::ffi::queue::{Queue, Waker};
use crate::ffi::topic::TopicFetcher;
use crate::settings::{FetchOptions, Settings};
use crate::statistics::{self, Connection};

const METADATA_TIMEOUT: Duration = Duration::from_secs(5);

/// A client that fetches into [`FetchQueue`]s. It reads each partition at one offset at a time.
///
/// Dropping it stops all its partitions.
pub struct FetchClient {
    client: Arc<Client>,
    /// Each is made when it is first needed: once librdkafka knows a topic's leaders, each start costs
    /// a pass over all its partitions.
    topics: BTreeMap<TopicName, TopicFetcher>,
    connections: Vec<Connection>,
}

impl FetchClient {
    /// Makes a client, which connects in the background. An error here is one of the settings.
    pub fn new(settings: &Settings, options: FetchOptions) -> Result<Self, Error> {
        let properties = settings.for_fetching(options);
        Ok(Self {
            client: Client::new(&properties, settings.token_command.as_ref())?,
            topics: BTreeMap::new(),
            connections: Vec::new(),
        })
    }

    /// A queue for some of this client's partitions. `waker` is called when it stops being empty.
    pub fn new_queue(&self, waker: Waker) -> FetchQueue {
        FetchQueue::new(&self.client, waker)
    }

    /// Starts a partition, or starts it again at another offset. The queue must be this client's.
    pub fn start(
        &mut self,
        partition: TopicPartition,
        offset: i64,
        queue: &FetchQueue,
    ) -> Result<(), Error> {
        let topic = match self.topics.entry(partition.topic) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(TopicFetcher::new(&self.client, partition.topic)?),
        };
        topic.start(partition.index, offset, queue.as_queue())
    }

    /// Stops a partition, if it is started.
    ///
    /// What was fetched ahead for it is never given. That is freed as its queue is read, or dropped.
    pub fn stop(&mut self, partition: TopicPartition) {
        if let Some(topic) = self.topics.get_mut(&partition.topic) {
            topic.stop(partition.index);
        }
    }

    /// Whether this client is reading the partition, into any of its queues.
    pub fn is_started(&self, partition: TopicPartition) -> bool {
        let topic = self.topics.get(&partition.topic);
        topic.is_some_and(|topic| topic.is_started(partition.index))
    }

    /// How many partitions it is reading, over all topics.
    pub fn started_partitions(&self) -> usize {
        self.topics.values().map(TopicFetcher::started_count).sum()
    }

    /// How many brokers lead some partition of the topic. It waits for Kafka's reply.
    pub fn leader_count(&self, topic: TopicName) -> Result<usize, Error> {
        let wait = |replies: &Queue| replies.poll(METADATA_TIMEOUT).ok_or_else(Error::timed_out);
        let described = admin::describe_topics(&self.client, &[topic], &wait)?;

        let mut leaders = BTreeSet::new();
        for description in described.into_values() {
            leaders.extend(description?.leaders.into_iter().flatten());
        }
        Ok(leaders.len())
    }

    /// The fetch responses that it has had since it was made, for all its queues.
    pub fn received(&self) -> Received {
        self.client.received()
    }

    /// The newest failure of a connection since the last call.
    ///
    /// Call it now and then: it also reads the statistics behind [`FetchClient::connections`].
    pub fn take_error(&mut self) -> Option<Error> {
        let events = Queue::main(&self.client);
        let mut newest = None;
        while let Some(event) = events.poll(Duration::ZERO) {
            if let Some(json) = event.statistics() {
                self.update_connections(statistics::connections(&json));
            }
            if let Some(error) = event.connection_error() {
                newest = Some(error);
            }
        }
        newest
    }

    /// Its connections, as of the newest statistics. librdkafka gives those every five seconds by default.
    pub fn connections(&self) -> &[Connection] {
        &self.connections
    }

    fn update_connections(&mut self, connections: Vec<Connection>) {
        if connections.is_empty() {
            // librdkafka forgets the brokers once all are down.
            for connection in &mut self.connections {
                connection.state = "DOWN".into();
            }
        } else {
            self.connections = connections;
        }
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_model::Messages;

    use super::*;
    use crate::collector::Collector;
    use crate::fetch_queue::{Fetched, RecordStorage};
    use crate::mock_kafka::{MockKafka, wait_until};
    use crate::sizes::LARGEST_FETCH;

    fn client_of(kafka: &MockKafka) -> FetchClient {
        let options = FetchOptions {
            fetch_bytes: LARGEST_FETCH,
            message_bytes: 1 << 20,
            partitions: 1,
            waits: false,
        };
        FetchClient::new(kafka.settings(), options).unwrap()
    }

    /// Reads partition 0 to its end, with a client that is dropped before this returns.
    fn read_from(kafka: &MockKafka, offset: i64, storage: RecordStorage) -> Messages {
        let mut client = client_of(kafka);
        let queue = client.new_queue(Arc::new(|| ()));
        let partition = kafka.topic().partition(0);
        client.start(partition, offset, &queue).unwrap();

        let mut collector = Collector::default();
        let mut has_ended = false;
        wait_until(|| {
            queue.take(usize::MAX, storage, |_, fetched| match fetched {
                Fetched::Record(record) => collector.push(record),
                Fetched::End(_) => has_ended = true,
                Fetched::NotDecompressed(_) | Fetched::Failed(_) => panic!("the fetch failed"),
            });
            has_ended
        });
        collector.finish()
    }

    #[test]
    fn a_short_run_is_copied_from_the_offset_asked_for() {
        let kafka = MockKafka::with_partitions(1);
        kafka.produce(5, b"value");

        let messages = read_from(&kafka, 3, RecordStorage::BorrowLongRuns);

        assert!(!messages.borrows_any());
        assert_eq!(messages.len(), 2);
        assert_eq!(messages.get(0).offset, 3);
        let headers = Vec::from_iter(messages.headers(0));
        assert_eq!(headers, [(&b"index"[..], &b"3"[..])]);
    }

    #[test]
    fn a_long_run_is_borrowed_and_outlives_its_client_and_queue() {
        let kafka = MockKafka::with_partitions(1);
        kafka.produce(200, &[b'v'; 1000]);

        let messages = read_from(&kafka, 0, RecordStorage::BorrowLongRuns);

        assert!(messages.borrows_any());
        assert_eq!(messages.len(), 200);
        assert_eq!(messages.get(100).value, Some(&[b'v'; 1000][..]));
        let headers = Vec::from_iter(messages.headers(100));
        assert_eq!(headers, [(&b"index"[..], &b"100"[..])]);
    }

    #[test]
    fn a_long_run_is_copied_on_request() {
        let kafka = MockKafka::with_partitions(1);
        kafka.produce(200, &[b'v'; 1000]);

        let messages = read_from(&kafka, 0, RecordStorage::Copy);

        assert!(!messages.borrows_any());
        assert_eq!(messages.len(), 200);
    }

    #[test]
    fn a_partition_may_be_started_or_stopped_twice() {
        let kafka = MockKafka::with_partitions(1);
        let mut client = client_of(&kafka);
        let queue = client.new_queue(Arc::new(|| ()));
        let partition = kafka.topic().partition(0);

        client.start(partition, 0, &queue).unwrap();
        client.start(partition, 0, &queue).unwrap();
        assert_eq!(client.started_partitions(), 1);

        client.stop(partition);
        client.stop(partition);
        assert!(!client.is_started(partition));
    }

    #[test]
    fn another_clients_queue_is_refused() {
        let kafka = MockKafka::with_partitions(1);
        let queue = client_of(&kafka).new_queue(Arc::new(|| ()));

        let started = client_of(&kafka).start(kafka.topic().partition(0), 0, &queue);

        assert!(started.is_err());
    }
}
