//! The state of each server's replicas of the tables that views write to.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_clickhouse::{Error, TableName};

use super::Severity::{Critical, Warning};
use super::facts::{Facts, Target};
use super::{Finding, Verdict};
use crate::Connections;

/// Seconds by which a replica may be behind the others.
const MOST_DELAY: u64 = 60;

/// These columns of system.replicas need no ZooKeeper, which may be what is wrong.
#[derive(Row, Deserialize)]
pub struct Replica {
    database: String,
    table: String,
    is_readonly: u8,
    absolute_delay: u64,
    queue_size: u32,
}

pub struct ServerReplicas {
    url: String,
    replicas: Result<Vec<Replica>, Error>,
}

pub fn read_replicas(connections: &Connections, targets: &[Target]) -> Vec<ServerReplicas> {
    let replicated = targets
        .iter()
        .filter(|target| target.window.is_replicated());
    let conditions: Vec<String> = replicated
        .map(|target| target.window.table.condition("table"))
        .collect();
    let mut servers = Vec::new();
    for endpoint in connections.server.endpoints() {
        let replicas = if conditions.is_empty() {
            connections.wait(endpoint.ping()).map(|()| Vec::new())
        } else {
            connections.wait(endpoint.query(&format!(
                "SELECT database, table, is_readonly, absolute_delay, queue_size FROM system.replicas WHERE ({})",
                conditions.join(") OR (")
            )))
        };
        servers.push(ServerReplicas {
            url: endpoint.name().to_owned(),
            replicas,
        });
    }
    servers
}

fn judge(url: &str, replica: &Replica) -> Option<Finding> {
    let table = TableName {
        database: replica.database.clone(),
        table: replica.table.clone(),
    };
    if replica.is_readonly != 0 {
        let cure = "check that the server reaches ZooKeeper or Keeper; if that has lost the table, run SYSTEM RESTORE REPLICA";
        return Some(Critical.of(url, format!("its replica of {table} is read-only"), cure));
    }
    if replica.absolute_delay > MOST_DELAY {
        let evidence = format!(
            "its replica of {table} is {} s behind, with {} entries in its queue",
            replica.absolute_delay, replica.queue_size
        );
        return Some(Warning.of(
            url,
            evidence,
            "see why in system.replication_queue; until then some rows have one copy only",
        ));
    }
    None
}

pub fn replicas(facts: &Facts<'_>) -> Verdict {
    let mut findings = Vec::new();
    let mut count = 0;
    for server in facts.replicas.as_ref().map_err(String::clone)? {
        match &server.replicas {
            Ok(replicas) => {
                count += replicas.len();
                findings.extend(
                    replicas
                        .iter()
                        .filter_map(|replica| judge(&server.url, replica)),
                );
            }
            Err(error) if error.is_forbidden() => return Err(error.to_string()),
            Err(error) => findings.push(Warning.of(
                &server.url,
                error.to_string(),
                "bring the server back, or take it out of `clickhouse.url`",
            )),
        }
    }
    Ok((
        findings,
        format!("every server answers, and {count} replicas are writable and up to date"),
    ))
}
