//! Changes a table's rows, and proves that every replica of every shard has made the change.

use std::time::Duration;

use clickhouse::Row;
use serde::Deserialize;
use tokio::time::Instant;
use weirhouse_types::quote_text;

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
        let deadline = Instant::now() + self.settings().insert_timeout;
        loop {
            let servers: Vec<ProgressRow> = self.query_rows(&sql).await?;
            let Some(behind) = servers.iter().find(|row| !row.is_done) else {
                return Ok(());
            };
            if Instant::now() >= deadline {
                let text = format!(
                    "{} has not finished a mutation of {table}; see system.mutations there, and then run this again",
                    behind.server
                );
                return Err(Error::new(ErrorKind::TryAgain, text));
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}
