//! Writes a broker's `server.properties`.

use std::path::Path;

/// They make a broker small and quick. Retention is a century, since tests send old timestamps.
const BASE_PROPERTIES: &str = "\
auto.create.topics.enable=false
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
pub(super) const REPLICATED_PROPERTIES: &str = "\
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
offsets.topic.num.partitions=3
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
leader.imbalance.check.interval.seconds=5
";

/// A port of a broker besides its plain one, as for TLS or SASL.
pub struct Listener {
    /// What the broker's properties call it, as in `listener.security.protocol.map`.
    pub name: &'static str,
    /// The loopback port that the broker binds.
    pub port: u16,
    /// The port that clients are told to connect to, which may be a relay's.
    pub advertised_port: u16,
}

impl Listener {
    /// A listener that clients reach with nothing in between.
    pub fn direct(name: &'static str, port: u16) -> Self {
        Self {
            name,
            port,
            advertised_port: port,
        }
    }
}

/// How the brokers of a cluster find each other.
#[derive(Clone)]
pub(super) enum Membership {
    ZooKeeper {
        port: u16,
    },
    Kraft {
        /// The plain ports of the brokers that are also controllers, whose ids count from 1.
        voter_ports: Vec<u16>,
    },
}

/// All that differs from one broker to another.
pub(super) struct BrokerConfig<'a> {
    pub id: usize,
    /// The port for plain connections.
    pub port: u16,
    pub membership: Membership,
    pub listeners: &'a [Listener],
    /// Lines that come last, and so override all others.
    pub extra_properties: &'a str,
}

impl BrokerConfig<'_> {
    pub(super) fn properties(&self, data_folder: &Path) -> String {
        let membership = self.membership_properties();
        let listeners = self.listener_properties();
        format!(
            "{membership}{listeners}log.dirs={}\n{BASE_PROPERTIES}{}",
            data_folder.display(),
            self.extra_properties
        )
    }

    fn is_controller(&self) -> bool {
        match &self.membership {
            Membership::ZooKeeper { .. } => false,
            Membership::Kraft { voter_ports } => voter_ports.contains(&self.port),
        }
    }

    fn membership_properties(&self) -> String {
        let id = self.id;
        match &self.membership {
            Membership::ZooKeeper { port } => format!(
                "broker.id={id}\n\
                 zookeeper.connect=127.0.0.1:{port}\n\
                 zookeeper.session.timeout.ms=6000\n\
                 zookeeper.connection.timeout.ms=60000\n"
            ),
            Membership::Kraft { voter_ports } => {
                let roles = if self.is_controller() {
                    "broker,controller"
                } else {
                    "broker"
                };
                let voters = quorum_voters(voter_ports);
                format!(
                    "node.id={id}\n\
                     process.roles={roles}\n\
                     controller.quorum.voters={voters}\n\
                     controller.listener.names=CONTROLLER\n"
                )
            }
        }
    }

    fn listener_properties(&self) -> String {
        let mut bound = format!("PLAINTEXT://127.0.0.1:{}", self.port);
        let mut advertised = bound.clone();
        for listener in self.listeners {
            let name = listener.name;
            bound += &format!(",{name}://127.0.0.1:{}", listener.port);
            // `localhost` is the name in the tests' certificates.
            advertised += &format!(",{name}://localhost:{}", listener.advertised_port);
        }
        if self.is_controller() {
            bound += &format!(",CONTROLLER://{}", controller_address(self.port));
        }
        format!("listeners={bound}\nadvertised.listeners={advertised}\n")
    }
}

fn quorum_voters(voter_ports: &[u16]) -> String {
    let mut voters = Vec::new();
    for (id, port) in (1..).zip(voter_ports) {
        voters.push(format!("{id}@{}", controller_address(*port)));
    }
    voters.join(",")
}

/// A controller listens on the port after its broker's plain one.
fn controller_address(broker_port: u16) -> String {
    format!("127.0.0.1:{}", broker_port + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kraft_broker(id: usize, port: u16) -> BrokerConfig<'static> {
        BrokerConfig {
            id,
            port,
            membership: Membership::Kraft {
                voter_ports: vec![9000],
            },
            listeners: &[],
            extra_properties: "",
        }
    }

    #[test]
    fn a_voter_is_also_a_controller() {
        let config = kraft_broker(1, 9000);

        let properties = config.properties(Path::new("/data"));

        let expected_start = "node.id=1\n\
            process.roles=broker,controller\n\
            controller.quorum.voters=1@127.0.0.1:9001\n\
            controller.listener.names=CONTROLLER\n\
            listeners=PLAINTEXT://127.0.0.1:9000,CONTROLLER://127.0.0.1:9001\n\
            advertised.listeners=PLAINTEXT://127.0.0.1:9000\n\
            log.dirs=/data\n";
        assert!(properties.starts_with(expected_start), "{properties}");
    }

    #[test]
    fn a_broker_that_joins_later_is_no_controller() {
        let config = kraft_broker(2, 9002);

        let properties = config.properties(Path::new("/data"));

        assert!(properties.contains("process.roles=broker\n"));
        assert!(!properties.contains("CONTROLLER://"));
    }
}
