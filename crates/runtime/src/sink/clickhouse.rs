//! The real ClickHouse.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use weirhouse_clickhouse::{Body, Deduplication, Error, Server, Table, TableName};

use super::{DeadLetterTable, Sink};
use crate::HostConfig;

pub struct ClickHouseSink {
    server: Arc<Server>,
    create_dead_letter_table: String,
}

impl ClickHouseSink {
    pub fn new(server: Arc<Server>, config: &HostConfig) -> Self {
        Self {
            server,
            create_dead_letter_table: DeadLetterTable::create_statement(config),
        }
    }
}

#[async_trait]
impl Sink for ClickHouseSink {
    async fn table(&self, name: &str) -> Result<Table, Error> {
        self.server.table(name).await
    }

    async fn deduplication(
        &self,
        table: &TableName,
        sent: Vec<String>,
    ) -> Result<Deduplication, Error> {
        self.server.deduplication(table, sent).await
    }

    async fn insert(&self, body: &Body, token: &str) -> Result<(), Error> {
        self.server.insert(body, token).await
    }

    async fn create_dead_letter_table(&self) -> Result<(), Error> {
        self.server.execute(&self.create_dead_letter_table).await
    }

    async fn set_dead_letter_ttl(&self, table: &TableName, ttl: Duration) -> Result<(), Error> {
        let clause = format!(
            "TTL toDateTime(failed_at) + toIntervalSecond({})",
            ttl.as_secs()
        );
        let query = format!(
            "SELECT engine_full FROM system.tables WHERE {}",
            table.condition("name")
        );
        let engines: Vec<(String,)> = self.server.query(&query).await?;
        if engines.iter().any(|(engine,)| engine.contains(&clause)) {
            return Ok(());
        }
        self.server
            .execute(&format!("ALTER TABLE {table} MODIFY {clause}"))
            .await
    }

    async fn uptime(&self) -> Result<Duration, Error> {
        self.server.uptime().await
    }

    fn compresses(&self) -> bool {
        self.server.compresses()
    }

    fn fails_over(&self) -> bool {
        self.server.fails_over()
    }
}
