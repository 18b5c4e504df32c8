//! Apache Kafka on loopback, librdkafka's built-in broker in its place, and a small client.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::{ClientContext, DefaultClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::built_in::BuiltIn;
use crate::process::{Process, free_ports, run, wait_for};
use crate::tools;

const TIMEOUT: Duration = Duration::from_secs(120);

/// One KRaft node.
pub struct Kafka {
    pub process: Process,
    port: u16,
    folder: TempDir,
}

/// A further way in to a broker.
pub struct Listener {
    pub name: &'static str,
    pub port: u16,
    /// Where clients are told to connect.
    pub advertised_port: u16,
}

impl Listener {
    pub fn direct(name: &'static str, port: u16) -> Self {
        Self {
            name,
            port,
            advertised_port: port,
        }
    }
}

fn java(main: &str) -> Result<Command> {
    let mut command = Command::new("java");
    command.args([
        "-Xmx1g",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
    ]);
    command.arg(tools::kafka_jars()?.join("*")).arg(main);
    Ok(command)
}

impl Kafka {
    pub fn start() -> Result<Self> {
        Self::with(&[], "", &[])
    }

    /// With more listeners, more properties, and more arguments for formatting its storage.
    pub fn with(listeners: &[Listener], more: &str, format: &[String]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_ports()?;
        let mut bound = String::new();
        let mut advertised = String::new();
        for listener in listeners {
            bound += &format!(",{}://127.0.0.1:{}", listener.name, listener.port);
            advertised += &format!(
                ",{}://localhost:{}",
                listener.name, listener.advertised_port
            );
        }
        let (controller, data) = (port + 1, folder.path().join("data"));
        let properties = format!(
            "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@127.0.0.1:{controller}\n\
             listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}{bound}\ncontroller.listener.names=CONTROLLER\n\
             advertised.listeners=PLAINTEXT://127.0.0.1:{port}{advertised}\nlog.dirs={}\nauto.create.topics.enable=false\n\
             offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n\
             transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\ntransaction.state.log.num.partitions=1\n\
             group.initial.rebalance.delay.ms=0\ngroup.min.session.timeout.ms=1000\n\
             group.consumer.min.session.timeout.ms=3000\ngroup.consumer.session.timeout.ms=3000\n\
             group.consumer.min.heartbeat.interval.ms=300\ngroup.consumer.heartbeat.interval.ms=300\n\
             message.max.bytes=33554432\nlog.cleaner.backoff.ms=500\nlog.cleaner.dedupe.buffer.size=8388608\n\
             log.index.size.max.bytes=1048576\n{more}",
            data.display()
        );
        Self::format_and_launch(folder, port, &properties, format)
    }

    /// Starts a second broker in this node's cluster, with the id 2.
    pub fn add_broker(&self) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_ports()?;
        let properties = format!(
            "process.roles=broker\nnode.id=2\ncontroller.quorum.voters=1@127.0.0.1:{}\ncontroller.listener.names=CONTROLLER\n\
             listeners=PLAINTEXT://127.0.0.1:{port}\nlog.dirs={}\nauto.create.topics.enable=false\n\
             log.cleaner.dedupe.buffer.size=8388608\n",
            self.port + 1,
            folder.path().join("data").display()
        );
        Self::format_and_launch(folder, port, &properties, &[])
    }

    fn format_and_launch(
        folder: TempDir,
        port: u16,
        properties: &str,
        format: &[String],
    ) -> Result<Self> {
        let file = folder.path().join("server.properties");
        std::fs::write(&file, properties)?;
        run(java("kafka.tools.StorageTool")?
            .args(["format", "-t", "d2VpcmhvdXNlLXRlc3RzAA", "-c"])
            .arg(file)
            .args(format)
            .stdout(Stdio::null()))?;
        Ok(Self {
            process: Self::launch(&folder, port)?,
            port,
            folder,
        })
    }

    fn launch(folder: &TempDir, port: u16) -> Result<Process> {
        let mut process = Process::spawn(
            java("kafka.Kafka")?.arg(folder.path().join("server.properties")),
            &folder.path().join("output.log"),
        )?;
        let client: BaseConsumer = Brokers::new(&format!("127.0.0.1:{port}"))
            .config()
            .set("reconnect.backoff.max.ms", "200")
            .create()?;
        let is_up = || {
            client
                .fetch_metadata(None, Duration::from_secs(1))
                .is_ok_and(|metadata| !metadata.brokers().is_empty())
        };
        wait_for("Kafka to start", || {
            process.ensure_running().map(|()| is_up())
        })?;
        Ok(process)
    }

    /// Starts it again on the same port and data, after its process has ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = Self::launch(&self.folder, self.port)?;
        Ok(())
    }

    pub fn brokers(&self) -> Brokers {
        Brokers::new(&format!("127.0.0.1:{}", self.port))
    }
}

/// Apache Kafka where it can be had, and else librdkafka's built-in broker, which proves no promise.
pub enum AnyKafka {
    Real(Kafka),
    BuiltIn(BuiltIn),
}

impl AnyKafka {
    pub fn start(require_real: bool) -> Result<Self> {
        match tools::kafka_jars() {
            Ok(_) => Kafka::start().map(Self::Real),
            Err(error) if require_real => {
                Err(error.context("Apache Kafka is required, and it needs Java and Maven"))
            }
            Err(error) => {
                eprintln!(
                    "Apache Kafka needs Java and Maven ({error:#}).\nUsing librdkafka's built-in broker, which is NOT real Kafka."
                );
                BuiltIn::start().map(Self::BuiltIn)
            }
        }
    }

    pub fn brokers(&self) -> Brokers {
        match self {
            Self::Real(kafka) => kafka.brokers(),
            Self::BuiltIn(broker) => Brokers {
                address: broker.address.clone(),
                built_in: true,
            },
        }
    }
}

#[derive(Clone)]
pub struct Brokers {
    pub address: String,
    pub built_in: bool,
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
            NewTopic::new(name, partitions, TopicReplication::Fixed(1)),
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
        Ok(consumer.commit(&list, rdkafka::consumer::CommitMode::Sync)?)
    }

    /// The group's offset and metadata for each partition. A missing offset is -1.
    pub fn committed(
        &self,
        group: &str,
        topic: &str,
        partitions: i32,
    ) -> Result<Vec<(i64, String)>> {
        let (consumer, mut list): (BaseConsumer, _) = (
            self.config().set("group.id", group).create()?,
            TopicPartitionList::new(),
        );
        list.add_partition_range(topic, 0, partitions - 1);
        let list = consumer.committed_offsets(list, TIMEOUT)?;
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
