//! The servers that tests share. Each set is started by the first test that needs it.

use std::env;
use std::sync::{LazyLock, mpsc};

use xtask::clickhouse::{ClickHouse, Sql};
use xtask::cluster::Cluster;
use xtask::kafka::{Brokers, Kafka};

/// Clients of one Kafka and one ClickHouse.
pub(super) struct Services {
    pub(super) brokers: Brokers,
    pub(super) sql: Sql,
}

/// The servers that the environment names, or else new ones.
pub(super) static SERVICES: LazyLock<Services> = LazyLock::new(|| {
    if let Ok(address) = env::var("KAFKA_BROKERS")
        && let Ok(url) = env::var("CLICKHOUSE_URL")
    {
        let built_in = env::var_os("KAFKA_IS_BUILT_IN").is_some();
        return Services {
            brokers: Brokers { address, built_in },
            sql: Sql::new(&url),
        };
    }

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let kafka = Kafka::start().unwrap();
        let clickhouse = ClickHouse::start().unwrap();
        let services = Services {
            brokers: kafka.brokers(),
            sql: clickhouse.sql(),
        };
        sender.send(services).unwrap();
        outlive_the_tests();
    });
    receiver.recv().unwrap()
});

/// Two shards of two replicas, for the tests that leave the servers as they are.
pub(super) static CLUSTER: LazyLock<Vec<Sql>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let cluster = Cluster::start(2, 2).unwrap();
        sender.send(clients(&cluster)).unwrap();
        outlive_the_tests();
    });
    receiver.recv().unwrap()
});

/// A client of each of the cluster's servers.
pub(super) fn clients(cluster: &Cluster) -> Vec<Sql> {
    cluster.servers.iter().map(ClickHouse::sql).collect()
}

/// A server dies with the thread that started it, so a shared server's thread must never end.
fn outlive_the_tests() -> ! {
    loop {
        std::thread::park();
    }
}
