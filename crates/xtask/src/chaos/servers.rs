//! The servers of a chaos run, and the faults that they suffer.

use std::time::Duration;

use anyhow::Result;

use crate::clickhouse::{ClickHouse, Sql};
use crate::clicks;
use crate::cluster::Cluster;
use crate::kafka::{Brokers, Kafka};
use crate::process::wait_for;
use crate::zookeeper::ZooKeeper;

pub(super) const DATABASE: &str = "chaos";
const REPLICAS: usize = 2;
/// Longer than the servers' ZooKeeper session, so that every replica turns read-only.
const ZOOKEEPER_OUTAGE: Duration = Duration::from_secs(12);
/// Each of the example's tables, with what it is sharded by.
const SHARDING_KEYS: [(&str, &str); 3] = [
    ("events", "user_id"),
    ("visits", "user_id"),
    ("revenue", "cityHash64(country)"),
];

pub(super) struct Servers {
    brokers: Vec<Kafka>,
    clickhouse: Vec<ClickHouse>,
    /// Only a cluster has one.
    zookeeper: Option<ZooKeeper>,
    /// They go round the servers, as a rolling restart does.
    broker_restarts: usize,
    clickhouse_restarts: usize,
}

impl Servers {
    pub fn single() -> Result<Self> {
        let servers = Self::of(vec![Kafka::start()?], vec![ClickHouse::start()?], None)?;
        servers.sql().script(clicks::TABLES)?;
        Ok(servers)
    }

    /// Three brokers, and two shards of two replicas.
    pub fn cluster() -> Result<Self> {
        let cluster = Cluster::start(2, REPLICAS)?;
        let servers = Self::of(
            Kafka::start_three()?,
            cluster.servers,
            Some(cluster.zookeeper),
        )?;
        let mut script = clicks::TABLES
            .replace("ENGINE = ", "ENGINE = Replicated")
            .replace("non_replicated_", "replicated_");
        for (table, key) in SHARDING_KEYS {
            script = script.replace(
                &format!("TABLE {table} "),
                &format!("TABLE {table}_local ON CLUSTER main "),
            );
            script += &format!(
                "CREATE TABLE {table} ON CLUSTER main AS {table}_local ENGINE = Distributed(main, {DATABASE}, {table}_local, {key});\n"
            );
        }
        servers.sql().script(&script)?;
        Ok(servers)
    }

    fn of(
        brokers: Vec<Kafka>,
        clickhouse: Vec<ClickHouse>,
        zookeeper: Option<ZooKeeper>,
    ) -> Result<Self> {
        for server in &clickhouse {
            server.sql().create_database(DATABASE)?;
        }
        Ok(Self {
            brokers,
            clickhouse,
            zookeeper,
            broker_restarts: 0,
            clickhouse_restarts: 0,
        })
    }

    pub fn brokers(&self) -> Brokers {
        let addresses = self.brokers.iter().map(|broker| broker.brokers().address);
        Brokers::new(&Vec::from_iter(addresses).join(","))
    }

    fn clients(&self) -> impl Iterator<Item = Sql> {
        self.clickhouse.iter().map(|server| Sql {
            database: DATABASE.into(),
            ..server.sql()
        })
    }

    pub fn sql(&self) -> Sql {
        Sql {
            database: DATABASE.into(),
            ..self.clickhouse[0].sql()
        }
    }

    /// One server of each shard, beginning with another one for each host.
    pub fn urls_for(&self, host: usize) -> Vec<String> {
        let mut urls: Vec<String> = self.clients().map(|sql| sql.url).collect();
        urls.rotate_left(host % self.clickhouse.len());
        urls.into_iter().step_by(REPLICAS).collect()
    }

    /// Causes the fault that is due in this round, if one is, and returns its name.
    pub fn disturb(&mut self, round: usize) -> Result<Option<&'static str>> {
        let is_cluster = self.zookeeper.is_some();
        match round % 50 {
            3 => self
                .restart_broker(libc::SIGTERM)
                .map(|()| Some("broker restarts")),
            4 => self
                .restart_clickhouse(libc::SIGTERM)
                .map(|()| Some("ClickHouse restarts")),
            // A lone server that is killed can lose rows, as the docs say.
            0 if is_cluster => self
                .restart_broker(libc::SIGKILL)
                .map(|()| Some("brokers killed")),
            2 if is_cluster => self
                .restart_clickhouse(libc::SIGKILL)
                .map(|()| Some("replicas killed")),
            5 if is_cluster => self
                .interrupt_zookeeper()
                .map(|()| Some("ZooKeeper outages")),
            _ => Ok(None),
        }
    }

    /// Its partitions get other leaders, and then go back to it.
    fn restart_broker(&mut self, signal: i32) -> Result<()> {
        let index = self.broker_restarts % self.brokers.len();
        self.broker_restarts += 1;
        let broker = &mut self.brokers[index];
        broker.process.signal(signal);
        broker.process.wait()?;
        broker.restart()
    }

    fn restart_clickhouse(&mut self, signal: i32) -> Result<()> {
        // Two kinds of restart take turns, and each must come to every server.
        let index =
            (self.clickhouse_restarts / 2 + self.clickhouse_restarts % 2) % self.clickhouse.len();
        self.clickhouse_restarts += 1;
        let server = &mut self.clickhouse[index];
        server.process.signal(signal);
        server.process.wait()?;
        server.restart()
    }

    fn interrupt_zookeeper(&mut self) -> Result<()> {
        let Some(zookeeper) = &mut self.zookeeper else {
            return Ok(());
        };
        zookeeper.process.terminate()?;
        std::thread::sleep(ZOOKEEPER_OUTAGE);
        zookeeper.restart()
    }

    /// Waits until each replica has all that the others have.
    pub fn wait_for_replicas(&self) -> Result<()> {
        if self.zookeeper.is_none() {
            return Ok(());
        }
        let tables = SHARDING_KEYS.map(|(table, _)| table);
        for sql in self.clients() {
            for table in tables.iter().chain(&["weirhouse_dead_letters"]) {
                wait_for("a replica", || {
                    Ok(sql
                        .run(&format!("SYSTEM SYNC REPLICA {table}_local LIGHTWEIGHT"))
                        .is_ok())
                })?;
            }
        }
        Ok(())
    }
}
