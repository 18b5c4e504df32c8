//! The error of an import.

use weirhouse_clickhouse::TableName;

use crate::connections::ConnectError;

/// Why a table could not be imported.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// The table does not read Kafka.
    #[error("{table} has the engine {engine}; name a table with the engine Kafka")]
    NotKafka {
        /// The table that was named.
        table: TableName,
        /// The engine that it has.
        engine: String,
    },
    /// The table is missing, or a query failed.
    #[error(transparent)]
    ClickHouse(#[from] weirhouse_clickhouse::Error),
    /// The clients for the table's database could not be set up.
    #[error(transparent)]
    Connect(#[from] ConnectError),
}
