//! Encodes blocks, and inserts them into ClickHouse.

mod clickhouse;
mod dead_letters;
mod encode;
mod payload;

use std::time::Duration;

use async_trait::async_trait;
pub use clickhouse::ClickHouseSink;
pub use dead_letters::{DeadLetterTable, LetterOwner};
pub use encode::{BlockRows, Rows, encode_block};
pub use payload::{InsertError, Payload, Receipt};
use weirhouse_clickhouse::{Body, Deduplication, Error, Table, TableName};

#[async_trait]
pub trait Sink: Send + Sync {
    /// Reads a table that the config names.
    async fn table(&self, name: &str) -> Result<Table, Error>;
    /// `sent` has the columns that always get a value.
    async fn deduplication(
        &self,
        table: &TableName,
        sent: Vec<String>,
    ) -> Result<Deduplication, Error>;
    /// After an error, any of its rows may be stored.
    async fn insert(&self, body: &Body, token: &str) -> Result<(), Error>;
    async fn create_dead_letter_table(&self) -> Result<(), Error>;
    async fn set_dead_letter_ttl(&self, table: &TableName, ttl: Duration) -> Result<(), Error>;
    /// How long the server has been running.
    async fn uptime(&self) -> Result<Duration, Error>;
    /// Whether bodies are to be compressed.
    fn compresses(&self) -> bool;
    /// Whether a retry may go to another server.
    fn fails_over(&self) -> bool;
}
