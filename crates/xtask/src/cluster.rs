//! A replicated ClickHouse cluster on loopback.

use anyhow::Result;

use crate::clickhouse::{ClickHouse, replica_xml};
use crate::ports::free_port_pair;
use crate::zookeeper::ZooKeeper;
use crate::zookeeper_link::ZooKeeperLink;

/// ClickHouse servers with their ZooKeeper. SQL knows them under two names:
///
/// - `main`, in which a Distributed table writes to one replica of a shard, and leaves the rest to
///   replication;
/// - `copying`, in which a Distributed table writes to every replica itself.
pub struct Cluster {
    /// The first shard's replicas, then the second's, and so on.
    pub servers: Vec<ClickHouse>,
    /// What the replicas coordinate through. Without it they turn read-only.
    pub zookeeper: ZooKeeper,
}

impl Cluster {
    /// Starts `replicas` servers for each shard, and waits until all of them answer.
    pub fn start(shards: usize, replicas: usize) -> Result<Self> {
        Self::with_config(shards, replicas, "")
    }

    /// Like [`start`](Self::start), with XML that is added to each server's config.
    pub fn with_config(shards: usize, replicas: usize, extra_config: &str) -> Result<Self> {
        let zookeeper = ZooKeeper::start()?;
        let zookeeper_ports = vec![zookeeper.port(); shards * replicas];
        let servers = start_servers(&zookeeper_ports, replicas, extra_config)?;
        Ok(Self { servers, zookeeper })
    }

    /// Like [`start`](Self::start), where each server reaches ZooKeeper through a link of its own.
    /// The links are in the order of the servers.
    pub fn with_links(shards: usize, replicas: usize) -> Result<(Self, Vec<ZooKeeperLink>)> {
        let zookeeper = ZooKeeper::start()?;
        let mut links = Vec::new();
        for _ in 0..shards * replicas {
            links.push(ZooKeeperLink::start(zookeeper.port())?);
        }

        let zookeeper_ports: Vec<u16> = links.iter().map(ZooKeeperLink::port).collect();
        let servers = start_servers(&zookeeper_ports, replicas, "")?;
        Ok((Self { servers, zookeeper }, links))
    }
}

/// Starts one server for each of `zookeeper_ports`, which is where that server looks for ZooKeeper.
fn start_servers(
    zookeeper_ports: &[u16],
    replicas: usize,
    extra_config: &str,
) -> Result<Vec<ClickHouse>> {
    let mut http_ports = Vec::new();
    for _ in zookeeper_ports {
        http_ports.push(free_port_pair()?);
    }
    let cluster_config = cluster_xml(&http_ports, replicas);

    let mut servers = Vec::new();
    for (index, http_port) in http_ports.into_iter().enumerate() {
        let shard = index / replicas + 1;
        let replica = index % replicas + 1;
        let identity = identity_xml(shard, replica, free_port_pair()?);
        let zookeeper_config = zookeeper_xml(zookeeper_ports[index]);
        let config = format!("{zookeeper_config}{cluster_config}{identity}{extra_config}");
        servers.push(ClickHouse::full_server(http_port, &config, "")?);
    }
    Ok(servers)
}

fn zookeeper_xml(port: u16) -> String {
    format!(
        "<zookeeper>\
           <node><host>127.0.0.1</host><port>{port}</port></node>\
           <session_timeout_ms>10000</session_timeout_ms>\
         </zookeeper>"
    )
}

/// The part of the config that is the same on every server.
fn cluster_xml(http_ports: &[u16], replicas: usize) -> String {
    let mut main = String::new();
    let mut copying = String::new();
    for shard_ports in http_ports.chunks(replicas) {
        let members: String = shard_ports.iter().copied().map(replica_xml).collect();
        main +=
            &format!("<shard><internal_replication>true</internal_replication>{members}</shard>");
        copying +=
            &format!("<shard><internal_replication>false</internal_replication>{members}</shard>");
    }
    format!(
        "<distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>\
         <remote_servers><main>{main}</main><copying>{copying}</copying></remote_servers>\
         <interserver_http_host>127.0.0.1</interserver_http_host>"
    )
}

/// The part of the config that tells one server from the others. Shards and replicas count from 1.
fn identity_xml(shard: usize, replica: usize, interserver_port: u16) -> String {
    format!(
        "<interserver_http_port>{interserver_port}</interserver_http_port>\
         <macros><cluster>main</cluster><shard>{shard}</shard><replica>r{replica}</replica></macros>"
    )
}
