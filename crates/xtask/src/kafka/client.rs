//! A small client, for what the tests do to Kafka.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::{ClientContext, DefaultClientContext};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::process::wait_for;

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Brokers {
    pub address: String,
    pub built_in: bool,
}

/// One replica, and three in a cluster of three.
const BROKERS_DEFAULT: TopicReplication<'_> = TopicReplication::Fixed(-1);

/// A broker that has just started answers so until it has loaded its groups.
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

/// Remembers whether any message failed.
#[derive(Default)]
pub struct Deliveries(std::sync::OnceLock<KafkaError>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}

pub struct Producer(pub BaseProducer<Deliveries>);

impl Producer {
    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
        loop {
            match self.0.send(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), again)) => {
                    record = again
                }
                sent => return sent.map_err(|(error, _)| error.into()),
            }
            self.0.poll(Duration::from_millis(20));
        }
    }

    pub fn flush(&self) -> Result<()> {
        self.0.flush(TIMEOUT)?;
        self.0
            .context()
            .0
            .get()
            .map_or(Ok(()), |error| Err(error.clone().into()))
    }
}

impl Brokers {
    pub fn new(address: &str) -> Self {
        Self {
            address: address.into(),
            built_in: false,
        }
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.address)
            .set("log_level", "0");
        config
    }

    pub fn producer(&self, properties: &[(&str, &str)]) -> Result<Producer> {
        let mut config = self.config();
        let defaults = [
            ("compression.type", "lz4"),
            ("enable.idempotence", "true"),
            ("message.max.bytes", "33554432"),
            ("linger.ms", "20"),
        ];
        defaults
            .iter()
            .chain(properties)
            .for_each(|(name, value)| _ = config.set(*name, *value));
        Ok(Producer(config.create_with_context(Deliveries::default())?))
    }

    /// Sends the values round the partitions, and waits until Kafka has them.
    pub fn produce(
        &self,
        topic: &str,
        partitions: i32,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<()> {
        let producer = self.producer(&[])?;
        for (value, partition) in values.into_iter().zip((0..partitions).cycle()) {
            producer.send(
                BaseRecord::to(topic)
                    .partition(partition)
                    .payload(value.as_ref()),
            )?;
        }
        producer.flush()
    }

    /// Runs one request of the admin API.
    pub fn admin<T>(
        &self,
        request: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
    ) -> Result<T> {
        let (client, options) = (
            self.config().create()?,
            AdminOptions::new().operation_timeout(Some(TIMEOUT)),
        );
        Ok(tokio::runtime::Builder::new_current_thread()
            .build()?
            .block_on(request(&client, &options)))
    }

    /// Returns how many partitions it has: the built-in broker always makes four.
    pub fn create_topic(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<i32> {
        if self.built_in {
            self.producer(&[])?
                .0
                .client()
                .fetch_metadata(Some(name), TIMEOUT)?;
            return Ok(partitions.min(4));
        }
        let topic = settings.iter().fold(
            NewTopic::new(name, partitions, BROKERS_DEFAULT),
            |topic, (key, value)| topic.set(key, value),
        );
        let mut results =
            self.admin(async |admin, options| admin.create_topics([&topic], options).await)??;
        results
            .remove(0)
            .map_err(|error| anyhow!("cannot create a topic: {error:?}"))?;
        self.wait_for_partition(name, partitions - 1)
            .map(|()| partitions)
    }

    /// Makes topics of one partition each, in one request.
    pub fn create_topics(&self, names: &[String]) -> Result<()> {
        let topics: Vec<NewTopic<'_>> = names
            .iter()
            .map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1)))
            .collect();
        let results =
            self.admin(async |admin, options| admin.create_topics(&topics, options).await)??;
        ensure!(
            results.iter().all(Result::is_ok),
            "cannot create topics: {results:?}"
        );
        names
            .last()
            .map_or(Ok(()), |name| self.wait_for_partition(name, 0))
    }

    pub fn grow_topic(&self, name: &str, partitions: i32) -> Result<()> {
        let results = self.admin(async |admin, options| {
            admin
                .create_partitions([&NewPartitions::new(name, partitions as usize)], options)
                .await
        })??;
        ensure!(results[0].is_ok(), "cannot add partitions: {results:?}");
        self.wait_for_partition(name, partitions - 1)
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let results =
            self.admin(async |admin, options| admin.delete_topics(&[name], options).await)??;
        ensure!(results[0].is_ok(), "cannot delete a topic: {results:?}");
        Ok(())
    }

    fn wait_for_partition(&self, topic: &str, partition: i32) -> Result<()> {
        let has_leader = || {
            self.config().create::<BaseConsumer>().is_ok_and(|client| {
                client
                    .fetch_watermarks(topic, partition, Duration::from_secs(2))
                    .is_ok()
            })
        };
        wait_for("a partition to get its leader", || Ok(has_leader()))
    }

    /// Commits an offset and metadata for each partition, as another consumer would.
    pub fn commit(&self, group: &str, topic: &str, entries: &[(i64, String)]) -> Result<()> {
        let (consumer, mut list): (BaseConsumer, _) = (
            self.config().set("group.id", group).create()?,
            TopicPartitionList::new(),
        );
        for ((offset, metadata), partition) in entries.iter().zip(0..) {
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

    /// The group's offset and metadata for each partition. A missing offset is -1.
    pub fn committed(
        &self,
        group: &str,
        topic: &str,
        partitions: i32,
    ) -> Result<Vec<(i64, String)>> {
        let consumer: BaseConsumer = self.config().set("group.id", group).create()?;
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, partitions - 1);
        wait_for("the group's coordinator", || {
            match consumer.committed_offsets(list.clone(), TIMEOUT) {
                Ok(committed) => list = committed,
                Err(error) if lacks_coordinator(&error) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
            Ok(true)
        })?;
        let offset = |offset| {
            if let Offset::Offset(offset) = offset {
                offset
            } else {
                -1
            }
        };
        Ok(list
            .elements()
            .iter()
            .map(|entry| {
                (
                    offset(entry.offset()),
                    if offset(entry.offset()) < 0 {
                        String::new()
                    } else {
                        entry.metadata().into()
                    },
                )
            })
            .collect())
    }
}
