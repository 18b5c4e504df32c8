//! Starts Apache Kafka's brokers: with KRaft, or on ZooKeeper for a version that has none.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tempfile::TempDir;

use super::client::Brokers;
use super::properties::{BrokerConfig, Listener, Membership, REPLICATED_PROPERTIES};
use crate::ports::free_port_pair;
use crate::process::{Process, run};
use crate::tools;
use crate::versions::KafkaVersion;
use crate::wait::wait_for;
use crate::zookeeper::ZooKeeper;

/// KRaft takes any 16 bytes in base64. These spell "weirhouse-tests".
const CLUSTER_ID: &str = "d2VpcmhvdXNlLXRlc3RzAA";
const PROPERTIES_FILE: &str = "server.properties";
/// The most starts that can fail before a killed broker's ZooKeeper session has timed out.
const STARTS_WITHIN_SESSION: usize = 3;

/// One running broker, of the [chosen](KafkaVersion::chosen) version. Dropping it kills the broker
/// and deletes its data.
pub struct Kafka {
    process: Process,
    port: u16,
    folder: TempDir,
    membership: Membership,
    /// The first broker of a cluster that runs on ZooKeeper keeps that alive.
    zookeeper: Option<ZooKeeper>,
}

impl Kafka {
    /// Starts a cluster of one broker, and waits until it answers. It needs Java and Maven.
    pub fn start() -> Result<Self> {
        Self::with(&[], "", &[])
    }

    /// Like [`start`](Self::start), with more listeners, with lines that override its properties,
    /// and with more arguments for `kafka-storage format`, such as `--add-scram`.
    pub fn with(
        listeners: &[Listener],
        extra_properties: &str,
        format_arguments: &[String],
    ) -> Result<Self> {
        let port = free_port_pair()?;
        let (membership, zookeeper) = prepare_cluster(&[port])?;
        let config = BrokerConfig {
            id: 1,
            port,
            membership,
            listeners,
            extra_properties,
        };

        let mut broker = Self::spawn(config, format_arguments)?;
        broker.zookeeper = zookeeper;
        broker.wait_until_up()?;
        Ok(broker)
    }

    /// Starts a second broker, with the id 2, in the cluster of this lone one.
    pub fn add_broker(&self) -> Result<Self> {
        let config = BrokerConfig {
            id: 2,
            port: free_port_pair()?,
            membership: self.membership.clone(),
            listeners: &[],
            extra_properties: "",
        };

        let mut broker = Self::spawn(config, &[])?;
        broker.wait_until_up()?;
        Ok(broker)
    }

    /// Starts a cluster of three brokers, in which a topic has three replicas by default.
    pub fn start_three() -> Result<Vec<Self>> {
        let ports = [free_port_pair()?, free_port_pair()?, free_port_pair()?];
        let (membership, zookeeper) = prepare_cluster(&ports)?;

        let mut brokers = Vec::new();
        for (id, port) in (1..).zip(ports) {
            let config = BrokerConfig {
                id,
                port,
                membership: membership.clone(),
                listeners: &[],
                extra_properties: REPLICATED_PROPERTIES,
            };
            brokers.push(Self::spawn(config, &[])?);
        }
        brokers[0].zookeeper = zookeeper;

        for broker in &mut brokers {
            broker.wait_until_up()?;
        }
        Ok(brokers)
    }

    /// Does not wait for the broker, which may need the others of its cluster before it can answer.
    fn spawn(config: BrokerConfig<'_>, format_arguments: &[String]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let properties_file = folder.path().join(PROPERTIES_FILE);
        let properties = config.properties(&folder.path().join("data"));
        fs::write(&properties_file, properties)?;
        if matches!(config.membership, Membership::Kraft { .. }) {
            format_storage(&properties_file, format_arguments)?;
        }

        Ok(Self {
            process: launch(folder.path())?,
            port: config.port,
            folder,
            membership: config.membership,
            zookeeper: None,
        })
    }

    fn wait_until_up(&mut self) -> Result<()> {
        let mut config = self.brokers().config();
        config.set("reconnect.backoff.max.ms", "200");
        let client: BaseConsumer = config.create()?;

        wait_for("Kafka to start", || {
            self.process.ensure_running()?;
            let metadata = client.fetch_metadata(None, Duration::from_secs(1));
            Ok(metadata.is_ok_and(|metadata| !metadata.brokers().is_empty()))
        })
    }

    /// Starts it again on the same port and data. Its process must have ended.
    pub fn restart(&mut self) -> Result<()> {
        // ZooKeeper keeps a killed broker's id until its session has timed out. A broker that comes
        // back sooner finds the id taken, and exits.
        if let Membership::ZooKeeper { .. } = self.membership {
            for _ in 0..STARTS_WITHIN_SESSION {
                if self.start_again().is_ok() {
                    return Ok(());
                }
            }
        }
        self.start_again()
    }

    fn start_again(&mut self) -> Result<()> {
        self.process = launch(self.folder.path())?;
        self.wait_until_up()
    }

    /// The file that holds a partition's first messages.
    pub fn first_segment(&self, topic: &str, partition: i32) -> PathBuf {
        let segment = format!("data/{topic}-{partition}/00000000000000000000.log");
        self.folder.path().join(segment)
    }

    /// A client that reaches the cluster through this broker's plain listener.
    pub fn brokers(&self) -> Brokers {
        Brokers::new(&format!("127.0.0.1:{}", self.port))
    }

    /// Its process, to stop, freeze or kill.
    pub fn process_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// Prepares a cluster whose first brokers will listen on `ports`, and starts ZooKeeper if it needs one.
fn prepare_cluster(ports: &[u16]) -> Result<(Membership, Option<ZooKeeper>)> {
    if KafkaVersion::chosen()?.has_kraft() {
        let voter_ports = ports.to_vec();
        return Ok((Membership::Kraft { voter_ports }, None));
    }
    let zookeeper = ZooKeeper::start()?;
    let port = zookeeper.port();
    Ok((Membership::ZooKeeper { port }, Some(zookeeper)))
}

fn format_storage(properties_file: &Path, extra_arguments: &[String]) -> Result<()> {
    let jars = tools::kafka_jars()?;
    let mut command = tools::java(&jars, "kafka.tools.StorageTool");
    command
        .args(["format", "-t", CLUSTER_ID, "-c"])
        .arg(properties_file)
        .args(extra_arguments)
        .stdout(Stdio::null());
    run(&mut command)
}

fn launch(folder: &Path) -> Result<Process> {
    let jars = tools::kafka_jars()?;
    let mut command = tools::java(&jars, "kafka.Kafka");
    command.arg(folder.join(PROPERTIES_FILE));
    Process::spawn(&mut command, &folder.join("output.log"))
}
