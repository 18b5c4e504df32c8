//! Changes a table's rows, and proves that every replica of every shard has made the change.

use std::time::Duration;

use clickhouse::Row;
use serde::Deserialize;
use tokio::time::Instant;
use weirhouse_types::quote_text;

use crate::catalog::Cluster;
use crate::endpoints::Endpoints;
use crate::error::Error;
use crate::storage::Storage;
use crate::table_name::TableName;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// An `ALTER TABLE … UPDATE` or `DELETE`, for [`Server::mutate`](crate::Server::mutate).
pub struct Mutation<'a> {
    /// A number that no other mutation has, by which it is found in system.mutations.
    pub id: u128,
    /// `UPDATE` with its assignments, or `DELETE`.
    pub action: &'a str,
    /// The SQL that follows `WHERE`.
    pub condition: &'a str,
}

#[derive(Row, Deserialize)]
struct ProgressRow {
    server: String,
    is_done: bool,
}

impl Mutation<'_> {
    /// A Replicated database reports success as soon as the other shards have queued a mutation,
    /// whatever `mutations_sync` says. So the statement carries a marker, and each server of the
    /// cluster must list a finished mutation with that marker.
    pub(crate) async fn run(
        &self,
        endpoints: &Endpoints,
        table: &TableName,
        timeout: Duration,
    ) -> Result<(), Error> {
        let storage = Storage::read(endpoints, table).await?;

        let marker = quote_text(&format!("weirhouse-{:032x}", self.id));
        let sql = format!(
            "{} {} WHERE ({}) AND {marker} != ''",
            storage.alter_prefix, self.action, self.condition
        );
        let settings = [
            ("mutations_sync", "2"),
            ("distributed_ddl_output_mode", "none"),
        ];
        endpoints.execute_once(&sql, &settings, timeout).await?;

        if let Some(cluster) = &storage.cluster {
            wait_for_marker(endpoints, cluster, &storage.table, &marker, timeout).await?;
        }
        Ok(())
    }
}

async fn wait_for_marker(
    endpoints: &Endpoints,
    cluster_name: &str,
    table: &TableName,
    marker: &str,
    timeout: Duration,
) -> Result<(), Error> {
    // The aggregate gives a row even on a server that has not heard of the mutation.
    let sql = format!(
        "SELECT server, is_marked_done AS is_done FROM clusterAllReplicas({}, view(\
         SELECT concat(hostName(), ':', toString(tcpPort())) AS server, \
         toBool(countIf(is_done) > 0) AS is_marked_done \
         FROM system.mutations WHERE {} AND position(command, {marker}) > 0))",
        quote_text(cluster_name),
        table.condition("table")
    );
    let cluster = endpoints
        .ask(|endpoint| Cluster::read(endpoint, cluster_name))
        .await?;

    let deadline = Instant::now() + timeout;
    loop {
        let progress: Vec<ProgressRow> = endpoints.query_rows(&sql, timeout).await?;
        let Some(server) = unfinished_server(&progress, cluster.server_count()) else {
            return Ok(());
        };
        if Instant::now() >= deadline {
            return Err(Error::mutation_unfinished(server, table));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Names a server that has not finished. One that gave no row has not.
fn unfinished_server(progress: &[ProgressRow], server_count: usize) -> Option<&str> {
    if let Some(row) = progress.iter().find(|row| !row.is_done) {
        return Some(&row.server);
    }
    if progress.is_empty() || progress.len() < server_count {
        return Some("a replica that did not answer");
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finished(server: &str) -> ProgressRow {
        ProgressRow {
            server: server.into(),
            is_done: true,
        }
    }

    fn running(server: &str) -> ProgressRow {
        ProgressRow {
            server: server.into(),
            is_done: false,
        }
    }

    #[test]
    fn a_mutation_is_finished_only_if_every_server_says_so() {
        assert_eq!(unfinished_server(&[finished("a"), finished("b")], 2), None);
        assert_eq!(
            unfinished_server(&[finished("a"), running("b")], 2),
            Some("b")
        );
        assert!(unfinished_server(&[finished("a")], 2).is_some());
        assert!(unfinished_server(&[], 0).is_some());
    }
}
