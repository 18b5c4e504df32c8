//! A rig whose database is on every server of a replicated cluster.

use std::sync::{LazyLock, mpsc};

use xtask::clickhouse::Sql;
use xtask::cluster::Cluster;

use crate::rig::*;

pub const REPLICATED: &str = "ENGINE = ReplicatedMergeTree ORDER BY n";

/// Two shards of two replicas, for the tests that leave the servers as they are.
static SHARED: LazyLock<Vec<Sql>> = LazyLock::new(|| {
    // They die with the thread that started them, so it must last as long as the tests.
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let cluster = Cluster::start(2, 2).unwrap();
        sender.send(clients(&cluster)).unwrap();
        loop {
            std::thread::park();
        }
    });
    receiver.recv().unwrap()
});

fn clients(cluster: &Cluster) -> Vec<Sql> {
    cluster.servers.iter().map(|server| server.sql()).collect()
}

pub struct ClusterRig {
    pub rig: Rig,
    /// The first shard's replicas, then the second's.
    pub servers: Vec<Sql>,
}

impl ClusterRig {
    /// Its stream has `n UInt64` and the view `v`, and its hosts know the first shard's two URLs.
    pub fn shared() -> Self {
        Self::of_servers(&SHARED)
    }

    pub fn on(cluster: &Cluster) -> Self {
        Self::of_servers(&clients(cluster))
    }

    fn of_servers(servers: &[Sql]) -> Self {
        let rig = Rig::on(None, Some(servers[0].clone()), 2, &[]);
        rig.stream("columns = 'n UInt64'\n[[stream.view]]\nname = 'v'");
        let others = servers[1..]
            .iter()
            .map(|server| server.create_database(&rig.name).unwrap());
        let mut cluster_rig = Self {
            servers: [rig.sql.clone()].into_iter().chain(others).collect(),
            rig,
        };
        cluster_rig.use_servers(&[0, 1]);
        cluster_rig
    }

    pub fn use_servers(&mut self, indexes: &[usize]) {
        let urls = indexes
            .iter()
            .map(|index| self.servers[*index].url.as_str());
        self.rig.url = Vec::from_iter(urls).join(",");
    }

    /// Adds a key to the config's `[clickhouse]`.
    pub fn set(&self, key_and_value: &str) {
        self.rig.edit_config(
            "admin.listen",
            &format!("clickhouse.{key_and_value}\nadmin.listen"),
        );
    }

    /// Creates a table with the column `n` on every server.
    #[track_caller]
    pub fn create(&self, name: &str, engine: &str) {
        self.rig.query(&format!(
            "CREATE TABLE {name} ON CLUSTER main (n UInt64) {engine}"
        ));
    }

    #[track_caller]
    pub fn create_distributed(&self, name: &str, over: &str) {
        self.create(
            name,
            &format!("ENGINE = Distributed(main, currentDatabase(), {over}, n)"),
        );
    }

    #[track_caller]
    pub fn create_view(&self, name: &str, target: &str, select: &str) {
        self.rig.query(&format!(
            "CREATE MATERIALIZED VIEW {name} ON CLUSTER main TO {target} AS {select}"
        ));
    }

    #[track_caller]
    pub fn run_on(&self, index: usize, script: &str) {
        self.servers[index].script(script).unwrap();
    }

    /// Waits until each replica of the table has fetched all that the others have.
    pub fn sync(&self, table: &str) {
        for server in &self.servers {
            // It fails while the replica is read-only, as it is for a moment after ZooKeeper's return.
            wait_for("a replica", || {
                server.run(&format!("SYSTEM SYNC REPLICA {table}")).is_ok()
            });
        }
    }

    #[track_caller]
    pub fn assert_check_refuses(&self, parts: &[&str]) {
        assert_has(&self.rig.run("check", false), parts);
    }
}

impl Drop for ClusterRig {
    fn drop(&mut self) {
        for server in &self.servers[1..] {
            let _ = server.run(&format!("DROP DATABASE {}", self.rig.name));
        }
    }
}
