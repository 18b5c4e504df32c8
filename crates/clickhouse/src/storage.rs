//! Finds the table that holds the rows behind a name, since a Distributed table has none itself.

use weirhouse_types::quote_text;

use crate::catalog::{is_replicated_database, read_table};
use crate::endpoints::Endpoints;
use crate::engine::DistributedEngine;
use crate::error::Error;
use crate::table_name::TableName;

/// The table to which an ALTER of rows or of a TTL must go.
pub struct Storage {
    /// The table on each shard, or the one that was asked for if that is not Distributed.
    pub table: TableName,
    /// The cluster of the Distributed table in front of it, if there is one.
    pub cluster: Option<String>,
    /// `ALTER TABLE …`, with whatever it takes for the statement to run on every shard.
    pub alter_prefix: String,
    /// Its engine clause, with its keys, TTL and settings, as the server prints them.
    pub engine_full: String,
}

impl Storage {
    pub(crate) async fn read(endpoints: &Endpoints, table: &TableName) -> Result<Self, Error> {
        let definition = endpoints
            .ask(|endpoint| read_table(endpoint, table))
            .await?;
        match DistributedEngine::parse(&definition.engine_full, &table.database) {
            Some(engine) => Self::read_behind(endpoints, engine).await,
            None => Ok(Self {
                table: table.clone(),
                cluster: None,
                alter_prefix: format!("ALTER TABLE {table}"),
                engine_full: definition.engine_full,
            }),
        }
    }

    async fn read_behind(endpoints: &Endpoints, engine: DistributedEngine) -> Result<Self, Error> {
        let DistributedEngine { cluster, table, .. } = engine;

        // A Replicated database passes its statements on by itself.
        let alter_prefix = if is_replicated_database(endpoints, &table.database).await? {
            format!("ALTER TABLE {table}")
        } else {
            format!("ALTER TABLE {table} ON CLUSTER {}", quote_text(&cluster))
        };

        let definition = endpoints
            .ask(|endpoint| read_table(endpoint, &table))
            .await?;
        Ok(Self {
            table,
            cluster: Some(cluster),
            alter_prefix,
            engine_full: definition.engine_full,
        })
    }
}
