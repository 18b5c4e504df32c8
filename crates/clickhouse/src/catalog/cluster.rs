//! Reads system.clusters.

use std::collections::{BTreeMap, BTreeSet};

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::quote_text;

use super::scope::{Scope, ServerNumber};
use super::values::read_value_rows;
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::insert_settings::QuerySettings;

/// A cluster, as one server's config has it.
pub(crate) struct Cluster {
    /// With its macros expanded.
    pub name: String,
    /// By the shard's number. It is empty if there is no such cluster.
    pub shards: BTreeMap<u32, Shard>,
}

#[derive(Default)]
pub(crate) struct Shard {
    /// Whether a Distributed table writes to one replica, and not to each.
    pub internal_replication: bool,
    pub replicas: Vec<Replica>,
}

pub(crate) struct Replica {
    pub server: ServerNumber,
    /// Its host and its native port.
    pub address: String,
    /// Whether it is the server that was asked.
    pub is_local: bool,
}

#[derive(Row, Deserialize)]
struct ClusterRow {
    shard_num: u32,
    host_name: String,
    port: u16,
    is_local: u8,
    internal_replication: u8,
}

impl Cluster {
    /// `name` may hold macros.
    pub(crate) async fn read(endpoint: &Endpoint, name: &str) -> Result<Self, Error> {
        let name = expand_macros(endpoint, name).await?;
        let sql = format!(
            "SELECT shard_num, host_name, port, is_local, internal_replication \
             FROM system.clusters WHERE cluster = {} ORDER BY shard_num, replica_num",
            quote_text(&name)
        );
        let rows: Vec<ClusterRow> = endpoint.query(&sql).await?;

        // `clusterAllReplicas` numbers the addresses in this order, and takes each only once.
        let mut number_of_address = BTreeMap::new();
        let mut shards = BTreeMap::<u32, Shard>::new();
        for row in rows {
            let address = format!("{}:{}", row.host_name, row.port);
            let next_number = number_of_address.len() as ServerNumber + 1;
            let server = *number_of_address
                .entry(address.clone())
                .or_insert(next_number);

            let shard = shards.entry(row.shard_num).or_default();
            shard.internal_replication = row.internal_replication != 0;
            shard.replicas.push(Replica {
                server,
                address,
                is_local: row.is_local != 0,
            });
        }
        Ok(Self { name, shards })
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope::Cluster(self.name.clone())
    }

    /// The replicas of all shards.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.shards.values().flat_map(|shard| &shard.replicas)
    }

    /// A server that serves several shards counts once.
    pub(crate) fn server_count(&self) -> usize {
        let servers: BTreeSet<_> = self.replicas().map(|replica| replica.server).collect();
        servers.len()
    }

    /// Whether it has no server but the one that was asked.
    pub(crate) fn is_local(&self) -> bool {
        self.replicas().all(|replica| replica.is_local)
    }
}

/// Replaces each `{name}` with the server's macro of that name.
async fn expand_macros(endpoint: &Endpoint, text: &str) -> Result<String, Error> {
    let mut text = text.to_owned();
    if !text.contains('{') {
        return Ok(text);
    }

    let select_body = "macro AS name, substitution AS value FROM system.macros";
    let macros = read_value_rows(endpoint, &Scope::Url, select_body, &QuerySettings::new()).await?;
    for row in macros {
        let placeholder = format!("{{{}}}", row.name);
        text = text.replace(&placeholder, &row.value);
    }
    Ok(text)
}
