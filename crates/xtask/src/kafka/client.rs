//! What tests do to Kafka: manage topics, produce messages, and read or write a group's offsets.

use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication, TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer as _};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::producer::Producer;
use crate::wait::wait_for;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// How long one look for a partition's leader may take. It is tried again after that.
const LEADER_PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Leaves the choice to the brokers: one replica, and three in a cluster of three.
const DEFAULT_REPLICATION: TopicReplication<'_> = TopicReplication::Fixed(-1);
/// The built-in broker gives every topic this many partitions.
const BUILT_IN_PARTITIONS: i32 = 4;
/// Kafka's own mark for a partition in which a group has committed nothing.
const NO_OFFSET: i64 = -1;

const PRODUCER_DEFAULTS: [(&str, &str); 4] = [
    ("compression.type", "lz4"),
    ("enable.idempotence", "true"),
    ("message.max.bytes", "33554432"),
    ("linger.ms", "20"),
];

/// A Kafka cluster to talk to. It holds no connection: each call makes a client of its own.
#[derive(Clone)]
pub struct Brokers {
    /// The bootstrap servers, each as `host:port`, with commas between.
    pub address: String,
    /// Whether it is librdkafka's [built-in broker](crate::built_in), and not Apache Kafka.
    pub built_in: bool,
}

impl Brokers {
    /// Apache Kafka at these bootstrap servers.
    pub fn new(address: &str) -> Self {
        Self {
            address: address.to_owned(),
            built_in: false,
        }
    }

    /// The config for a client of these brokers that logs nothing.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.address)
            .set("log_level", "0");
        config
    }

    /// An idempotent producer that compresses with LZ4, unless `properties` say otherwise.
    pub fn producer(&self, properties: &[(&str, &str)]) -> Result<Producer> {
        let mut config = self.config();
        for &(name, value) in PRODUCER_DEFAULTS.iter().chain(properties) {
            config.set(name, value);
        }
        Producer::new(&config)
    }

    /// Sends the values to the first `partitions` partitions in turn, and waits until Kafka has them.
    pub fn produce(
        &self,
        topic: &str,
        partitions: i32,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<()> {
        let producer = self.producer(&[])?;
        for (value, partition) in values.into_iter().zip((0..partitions).cycle()) {
            let record = BaseRecord::to(topic)
                .partition(partition)
                .payload(value.as_ref());
            producer.send(record)?;
        }
        producer.flush()
    }

    /// Runs one request of the admin API, and blocks until it is answered.
    pub fn admin<T>(
        &self,
        request: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
    ) -> Result<T> {
        let client = self.config().create()?;
        let options = AdminOptions::new().operation_timeout(Some(REQUEST_TIMEOUT));
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        Ok(runtime.block_on(request(&client, &options)))
    }

    /// Makes a topic, and waits until it can be used.
    ///
    /// Returns how many partitions to use, which on the built-in broker may be fewer than were asked
    /// for. That broker also ignores `settings`.
    pub fn create_topic(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<i32> {
        if self.built_in {
            // It makes a topic when a producer first asks about it.
            let producer = self.producer(&[])?;
            let client = producer.inner().client();
            client.fetch_metadata(Some(name), REQUEST_TIMEOUT)?;
            return Ok(partitions.min(BUILT_IN_PARTITIONS));
        }

        let mut topic = NewTopic::new(name, partitions, DEFAULT_REPLICATION);
        for (key, value) in settings {
            topic = topic.set(key, value);
        }
        let reply =
            self.admin(async |admin, options| admin.create_topics([&topic], options).await)?;
        ensure_accepted("create a topic", reply)?;

        self.wait_for_leader(name, partitions - 1)?;
        Ok(partitions)
    }

    /// Makes topics of one partition each, in one request, and waits until the last can be used.
    pub fn create_topics(&self, names: &[String]) -> Result<()> {
        let topics: Vec<NewTopic<'_>> = names
            .iter()
            .map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1)))
            .collect();
        let reply =
            self.admin(async |admin, options| admin.create_topics(&topics, options).await)?;
        ensure_accepted("create topics", reply)?;

        if let Some(last) = names.last() {
            self.wait_for_leader(last, 0)?;
        }
        Ok(())
    }

    /// Adds partitions until the topic has this many, and waits until the last can be used.
    pub fn grow_topic(&self, name: &str, partitions: i32) -> Result<()> {
        let growth = NewPartitions::new(name, partitions as usize);
        let reply =
            self.admin(async |admin, options| admin.create_partitions([&growth], options).await)?;
        ensure_accepted("add partitions", reply)?;

        self.wait_for_leader(name, partitions - 1)
    }

    /// Deletes a topic. Brokers may go on listing it for a moment.
    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let reply =
            self.admin(async |admin, options| admin.delete_topics(&[name], options).await)?;
        ensure_accepted("delete a topic", reply)
    }

    fn wait_for_leader(&self, topic: &str, partition: i32) -> Result<()> {
        wait_for("a partition to get its leader", || {
            Ok(self.has_leader(topic, partition))
        })
    }

    /// Asks with a new client, which cannot have cached an earlier answer.
    fn has_leader(&self, topic: &str, partition: i32) -> bool {
        let Ok(client) = self.config().create::<BaseConsumer>() else {
            return false;
        };
        let watermarks = client.fetch_watermarks(topic, partition, LEADER_PROBE_TIMEOUT);
        watermarks.is_ok()
    }

    /// Commits an offset and metadata for each partition from 0 up, as another consumer would.
    pub fn commit(&self, group: &str, topic: &str, entries: &[(i64, String)]) -> Result<()> {
        let consumer = self.consumer(group)?;
        let mut list = TopicPartitionList::new();
        for (partition, (offset, metadata)) in (0..).zip(entries) {
            let mut entry = list.add_partition(topic, partition);
            entry.set_offset(Offset::Offset(*offset))?;
            entry.set_metadata(metadata);
        }

        wait_for("the group's coordinator", || {
            match consumer.commit(&list, CommitMode::Sync) {
                Ok(()) => Ok(true),
                Err(error) if lacks_coordinator(&error) => Ok(false),
                Err(error) => Err(error.into()),
            }
        })
    }

    /// The group's offset and metadata for each partition from 0 up. Where it has committed
    /// nothing, the offset is -1 and the metadata is empty.
    pub fn committed(
        &self,
        group: &str,
        topic: &str,
        partitions: i32,
    ) -> Result<Vec<(i64, String)>> {
        let consumer = self.consumer(group)?;
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, partitions - 1);

        wait_for("the group's coordinator", || {
            match consumer.committed_offsets(list.clone(), REQUEST_TIMEOUT) {
                Ok(committed) => {
                    list = committed;
                    Ok(true)
                }
                Err(error) if lacks_coordinator(&error) => Ok(false),
                Err(error) => Err(error.into()),
            }
        })?;

        let mut entries = Vec::new();
        for entry in list.elements() {
            match entry.offset() {
                Offset::Offset(offset) if offset >= 0 => {
                    entries.push((offset, entry.metadata().to_owned()));
                }
                _ => entries.push((NO_OFFSET, String::new())),
            }
        }
        Ok(entries)
    }

    /// It subscribes to nothing, and so never joins the group.
    fn consumer(&self, group: &str) -> Result<BaseConsumer> {
        Ok(self.config().set("group.id", group).create()?)
    }
}

/// Fails unless an admin request succeeded for each of its topics. `action` follows "cannot".
fn ensure_accepted(action: &str, reply: KafkaResult<Vec<TopicResult>>) -> Result<()> {
    let results = reply?;
    ensure!(
        results.iter().all(Result::is_ok),
        "cannot {action}: {results:?}"
    );
    Ok(())
}

/// A broker that has just started gives these errors until it has loaded its groups.
fn lacks_coordinator(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            RDKafkaErrorCode::NotCoordinator
                | RDKafkaErrorCode::CoordinatorNotAvailable
                | RDKafkaErrorCode::CoordinatorLoadInProgress
        )
    )
}
