//! Changes a table's rows, and proves that every replica of every shard has made the change.

use std::time::Duration;

use clickhouse::Row;
use serde::Deserialize;
use tokio::time::Instant;
use weirhouse_types::quote_text;

use crate::check::catalog::read_cluster;
use crate::{Error, ErrorKind, Server, TableName};

const POLL_EVERY: Duration = Duration::from_millis(200);

pub struct Mutation<'a> {
    /// It tells this mutation from all others.
    pub id: u128,
    /// `UPDATE` and its assignments, or `DELETE`.
    pub action: &'a str,
    pub condition: &'a str,
}

#[derive(Row, Deserialize)]
struct ProgressRow {
    server: String,
    is_done: bool,
}

/// A server that gave no row counts as behind.
fn who_is_behind(servers: &[ProgressRow], member_count: usize) -> Option<&str> {
    if let Some(row) = servers.iter().find(|row| !row.is_done) {
        return Some(&row.server);
    }
    if servers.is_empty() || servers.len() < member_count {
        return Some("a replica that did not answer");
    }
    None
}

impl Server {
    /// Returns once all replicas have run this mutation, and so all earlier ones.
    ///
    /// A Replicated database reports success as soon as the other shards have queued a mutation, whatever
    /// `mutations_sync` says. So the statement carries a mark, which each server must list as done.
    pub async fn mutate(&self, table: &TableName, mutation: &Mutation<'_>) -> Result<(), Error> {
        let storage = self.storage_of(table).await?;
        let mark = quote_text(&format!("weirhouse-{:032x}", mutation.id));
        let sql = format!(
            "{} {} WHERE ({}) AND {mark} != ''",
            storage.alter, mutation.action, mutation.condition
        );
        let settings = [
            ("mutations_sync", "2"),
            ("distributed_ddl_output_mode", "none"),
        ];
        self.execute_once(&sql, &settings).await?;
        if let Some(cluster) = &storage.cluster {
            self.wait_for_mark(cluster, &storage.table, &mark).await?;
        }
        Ok(())
    }

    async fn wait_for_mark(
        &self,
        cluster: &str,
        table: &TableName,
        mark: &str,
    ) -> Result<(), Error> {
        // A server that has not heard of the mutation gives a row too.
        let sql = format!(
            "SELECT server, is_marked_done AS is_done FROM clusterAllReplicas({}, view(\
             SELECT concat(hostName(), ':', toString(tcpPort())) AS server, toBool(countIf(is_done) > 0) AS is_marked_done \
             FROM system.mutations WHERE {} AND position(command, {mark}) > 0))",
            quote_text(cluster),
            table.condition("table")
        );
        let listed = self.ask(|endpoint| read_cluster(endpoint, cluster)).await?;
        let deadline = Instant::now() + self.settings().insert_timeout;
        loop {
            let servers: Vec<ProgressRow> = self.query_rows(&sql).await?;
            let Some(behind) = who_is_behind(&servers, listed.member_count()) else {
                return Ok(());
            };
            if Instant::now() >= deadline {
                let text = format!(
                    "{behind} has not finished a mutation of {table}; see system.mutations there, and then run this again"
                );
                return Err(Error::new(ErrorKind::TryAgain, text));
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(server: &str, is_done: bool) -> ProgressRow {
        ProgressRow {
            server: server.into(),
            is_done,
        }
    }

    #[test]
    fn a_mutation_is_finished_only_if_every_server_says_so() {
        assert_eq!(who_is_behind(&[row("a", true), row("b", true)], 2), None);
        assert_eq!(
            who_is_behind(&[row("a", true), row("b", false)], 2),
            Some("b")
        );
        assert!(who_is_behind(&[row("a", true)], 2).is_some());
        assert!(who_is_behind(&[], 0).is_some());
    }
}
