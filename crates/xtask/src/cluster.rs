//! A replicated ClickHouse cluster on loopback. Its name is `main`.

use anyhow::Result;

use crate::clickhouse::ClickHouse;
use crate::process::free_ports;
use crate::zookeeper::ZooKeeper;

pub struct Cluster {
    /// The first shard's replicas, then the second's, and so on.
    pub servers: Vec<ClickHouse>,
    pub zookeeper: ZooKeeper,
}

/// `http_ports` are the replicas'. Each takes native connections on the port after that.
fn shard_xml(http_ports: &[u16], internal_replication: bool) -> String {
    let mut xml = format!("<internal_replication>{internal_replication}</internal_replication>");
    for port in http_ports {
        let native_port = port + 1;
        xml += &format!("<replica><host>127.0.0.1</host><port>{native_port}</port></replica>");
    }
    format!("<shard>{xml}</shard>")
}

impl Cluster {
    /// The same servers are also the cluster `copying`, in which a Distributed table writes to every replica itself.
    pub fn start(shards: usize, replicas: usize) -> Result<Self> {
        Self::with_config(shards, replicas, "")
    }

    /// `config` is XML that is added to each server's.
    pub fn with_config(shards: usize, replicas: usize, config: &str) -> Result<Self> {
        let zookeeper = ZooKeeper::start()?;
        let mut ports = Vec::new();
        for _ in 0..shards * replicas {
            ports.push(free_ports()?);
        }
        let layout = |internal_replication| -> String {
            let of_shards = ports.chunks(replicas);
            of_shards
                .map(|ports| shard_xml(ports, internal_replication))
                .collect()
        };
        let shared = format!(
            "<zookeeper><node><host>127.0.0.1</host><port>{}</port></node>\
             <session_timeout_ms>10000</session_timeout_ms></zookeeper>\
             <distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>\
             <remote_servers><main>{}</main><copying>{}</copying></remote_servers>\
             <interserver_http_host>127.0.0.1</interserver_http_host>",
            zookeeper.port,
            layout(true),
            layout(false)
        );
        let mut servers = Vec::new();
        for (index, port) in ports.iter().enumerate() {
            let own = format!(
                "<interserver_http_port>{}</interserver_http_port>\
                 <macros><cluster>main</cluster><shard>{}</shard><replica>r{}</replica></macros>",
                free_ports()?,
                index / replicas + 1,
                index % replicas + 1
            );
            servers.push(ClickHouse::full_server(
                *port,
                &format!("{shared}{own}{config}"),
                "",
            )?);
        }
        Ok(Self { servers, zookeeper })
    }
}
