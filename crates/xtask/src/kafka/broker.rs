//! Starts Apache Kafka's brokers: with KRaft, or on ZooKeeper for a version that has none.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tempfile::TempDir;

use super::Brokers;
use crate::process::{Process, free_ports, run, wait_for};
use crate::tools;
use crate::versions::KafkaVersion;
use crate::zookeeper::ZooKeeper;

/// Small and quick. Retention is a century, since tests send old timestamps. A later line overrides an earlier one.
const PROPERTIES: &str = "auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=3000
group.consumer.min.heartbeat.interval.ms=300
group.consumer.heartbeat.interval.ms=300
message.max.bytes=33554432
log.retention.hours=876000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=1048576
";
/// For three brokers, of which any one may be away.
const REPLICATED: &str = "default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
offsets.topic.num.partitions=3
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
leader.imbalance.check.interval.seconds=5
";

/// One broker.
pub struct Kafka {
    pub process: Process,
    port: u16,
    folder: TempDir,
    /// The properties that lead a broker to its cluster's controllers, or to its ZooKeeper.
    membership: String,
    _zookeeper: Option<ZooKeeper>,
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

/// A broker that has yet to start.
struct Setup<'a> {
    id: usize,
    /// A controller listens on the port after it.
    port: u16,
    is_controller: bool,
    membership: String,
    listeners: &'a [Listener],
    more_properties: &'a str,
    format_arguments: &'a [String],
}

fn has_kraft() -> Result<bool> {
    Ok(KafkaVersion::chosen()? != KafkaVersion::V2_7)
}

/// `ports` are those of the brokers that are also controllers, whose ids count from 1.
fn new_cluster(ports: &[u16]) -> Result<(String, Option<ZooKeeper>)> {
    if !has_kraft()? {
        let zookeeper = ZooKeeper::start()?;
        let membership = format!(
            "zookeeper.connect=127.0.0.1:{}\nzookeeper.session.timeout.ms=6000\nzookeeper.connection.timeout.ms=60000\n",
            zookeeper.port
        );
        return Ok((membership, Some(zookeeper)));
    }
    let voters = ports
        .iter()
        .zip(1..)
        .map(|(port, id)| format!("{id}@127.0.0.1:{}", port + 1));
    let membership = format!(
        "controller.quorum.voters={}\ncontroller.listener.names=CONTROLLER\n",
        Vec::from_iter(voters).join(",")
    );
    Ok((membership, None))
}

impl Setup<'_> {
    fn new(id: usize, port: u16, membership: String) -> Self {
        Self {
            id,
            port,
            is_controller: true,
            membership,
            listeners: &[],
            more_properties: "",
            format_arguments: &[],
        }
    }

    fn properties(&self, folder: &TempDir) -> Result<String> {
        let Self {
            id,
            port,
            membership,
            more_properties,
            ..
        } = self;
        let mut bound = format!("PLAINTEXT://127.0.0.1:{port}");
        let mut advertised = bound.clone();
        for listener in self.listeners {
            bound += &format!(",{}://127.0.0.1:{}", listener.name, listener.port);
            advertised += &format!(
                ",{}://localhost:{}",
                listener.name, listener.advertised_port
            );
        }
        let identity = if !has_kraft()? {
            format!("broker.id={id}")
        } else if self.is_controller {
            bound += &format!(",CONTROLLER://127.0.0.1:{}", port + 1);
            format!("node.id={id}\nprocess.roles=broker,controller")
        } else {
            format!("node.id={id}\nprocess.roles=broker")
        };
        Ok(format!(
            "{identity}\n{membership}listeners={bound}\nadvertised.listeners={advertised}\nlog.dirs={}\n{PROPERTIES}{more_properties}",
            folder.path().join("data").display()
        ))
    }

    /// It does not wait for the broker, which may need the others of its cluster.
    fn spawn(self, zookeeper: Option<ZooKeeper>) -> Result<Kafka> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("server.properties");
        std::fs::write(&file, self.properties(&folder)?)?;
        if has_kraft()? {
            run(
                tools::java(&tools::kafka_jars()?, "kafka.tools.StorageTool")
                    .args(["format", "-t", "d2VpcmhvdXNlLXRlc3RzAA", "-c"])
                    .arg(file)
                    .args(self.format_arguments)
                    .stdout(Stdio::null()),
            )?;
        }
        Ok(Kafka {
            process: spawn_broker(&folder)?,
            port: self.port,
            folder,
            membership: self.membership,
            _zookeeper: zookeeper,
        })
    }
}

fn spawn_broker(folder: &TempDir) -> Result<Process> {
    let mut command = tools::java(&tools::kafka_jars()?, "kafka.Kafka");
    command.arg(folder.path().join("server.properties"));
    Process::spawn(&mut command, &folder.path().join("output.log"))
}

impl Kafka {
    pub fn start() -> Result<Self> {
        Self::with(&[], "", &[])
    }

    /// With more listeners, more properties, and more arguments for formatting its storage.
    pub fn with(
        listeners: &[Listener],
        more_properties: &str,
        format_arguments: &[String],
    ) -> Result<Self> {
        let port = free_ports()?;
        let (membership, zookeeper) = new_cluster(&[port])?;
        let setup = Setup {
            listeners,
            more_properties,
            format_arguments,
            ..Setup::new(1, port, membership)
        };
        let mut kafka = setup.spawn(zookeeper)?;
        kafka.wait_until_up()?;
        Ok(kafka)
    }

    /// Starts a second broker in this node's cluster, with the id 2.
    pub fn add_broker(&self) -> Result<Self> {
        let setup = Setup {
            is_controller: false,
            ..Setup::new(2, free_ports()?, self.membership.clone())
        };
        let mut kafka = setup.spawn(None)?;
        kafka.wait_until_up()?;
        Ok(kafka)
    }

    /// A cluster in which every topic has three replicas.
    pub fn start_three() -> Result<Vec<Self>> {
        let ports = [free_ports()?, free_ports()?, free_ports()?];
        let (membership, mut zookeeper) = new_cluster(&ports)?;
        let mut brokers = Vec::new();
        for (port, id) in ports.into_iter().zip(1..) {
            let setup = Setup {
                more_properties: REPLICATED,
                ..Setup::new(id, port, membership.clone())
            };
            brokers.push(setup.spawn(zookeeper.take())?);
        }
        for broker in &mut brokers {
            broker.wait_until_up()?;
        }
        Ok(brokers)
    }

    fn wait_until_up(&mut self) -> Result<()> {
        let client: BaseConsumer = self
            .brokers()
            .config()
            .set("reconnect.backoff.max.ms", "200")
            .create()?;
        wait_for("Kafka to start", || {
            self.process.ensure_running()?;
            let metadata = client.fetch_metadata(None, Duration::from_secs(1));
            Ok(metadata.is_ok_and(|metadata| !metadata.brokers().is_empty()))
        })
    }

    /// Starts it again on the same port and data, after its process has ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = spawn_broker(&self.folder)?;
        self.wait_until_up()
    }

    /// The file with a partition's first messages.
    pub fn first_segment(&self, topic: &str, partition: i32) -> PathBuf {
        self.folder
            .path()
            .join(format!("data/{topic}-{partition}/{:020}.log", 0))
    }

    pub fn brokers(&self) -> Brokers {
        Brokers::new(&format!("127.0.0.1:{}", self.port))
    }
}
