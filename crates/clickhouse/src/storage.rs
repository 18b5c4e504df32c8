//! Finds the table that holds the rows behind a name, since a Distributed table has none itself.

use std::collections::BTreeSet;

use weirhouse_types::quote_text;

use crate::catalog::{TableDefinition, is_replicated_database, read_table};
use crate::endpoints::Endpoints;
use crate::engine::DistributedEngine;
use crate::error::Error;
use crate::sql::{column_names, identifiers, tokens};
use crate::table_name::TableName;

/// The table to which an ALTER of rows or of a TTL must go.
pub struct Storage {
    /// The table on each shard, or the one that was asked for if that is not Distributed.
    pub table: TableName,
    /// The cluster of the Distributed table in front of it, if there is one.
    pub cluster: Option<String>,
    /// `ALTER TABLE …`, with whatever it takes for the statement to run on every shard.
    pub alter_prefix: String,
    /// The same for the Distributed table in front of it, if there is one.
    pub front_alter_prefix: Option<String>,
    /// The columns by which it replaces rows, if it is a ReplacingMergeTree. It is empty for a key with expressions.
    pub replacing_key: Option<BTreeSet<String>>,
    /// The names in its sorting key and its partition key.
    pub key_columns: BTreeSet<String>,
    /// Its sorting key, as SQL without brackets around it.
    pub sorting_key: String,
    /// Its engine clause, with its keys, TTL and settings, as the server prints them.
    pub engine_full: String,
}

impl Storage {
    pub(crate) async fn read(endpoints: &Endpoints, table: &TableName) -> Result<Self, Error> {
        let definition = endpoints
            .ask(|endpoint| read_table(endpoint, table))
            .await?;
        match DistributedEngine::parse(&definition.engine_full, &table.database) {
            Some(engine) => Self::read_behind(endpoints, table, engine).await,
            None => Ok(Self {
                table: table.clone(),
                cluster: None,
                alter_prefix: format!("ALTER TABLE {table}"),
                front_alter_prefix: None,
                replacing_key: replacing_key(&definition),
                key_columns: key_columns(&definition),
                sorting_key: definition.sorting_key,
                engine_full: definition.engine_full,
            }),
        }
    }

    /// Whether another server may have rows that the one which answers has yet to get.
    pub fn may_lag(&self) -> bool {
        self.cluster.is_some()
            || self.engine_full.starts_with("Replicated")
            || self.engine_full.starts_with("Shared")
    }

    /// Whether it deletes rows, or changes them, as they age.
    pub fn has_ttl(&self) -> bool {
        tokens(&self.engine_full)
            .iter()
            .any(|token| token.text == "TTL")
    }

    /// A table on one server.
    #[cfg(test)]
    pub(crate) fn with_engine(engine_full: &str, sorting_key: &str) -> Self {
        Self {
            table: TableName::new("d", "t"),
            cluster: None,
            alter_prefix: String::new(),
            front_alter_prefix: None,
            replacing_key: None,
            key_columns: BTreeSet::new(),
            sorting_key: sorting_key.to_owned(),
            engine_full: engine_full.to_owned(),
        }
    }

    async fn read_behind(
        endpoints: &Endpoints,
        front: &TableName,
        engine: DistributedEngine,
    ) -> Result<Self, Error> {
        let DistributedEngine { cluster, table, .. } = engine;

        let definition = endpoints
            .ask(|endpoint| read_table(endpoint, &table))
            .await?;
        Ok(Self {
            alter_prefix: alter_on_cluster(endpoints, &table, &cluster).await?,
            front_alter_prefix: Some(alter_on_cluster(endpoints, front, &cluster).await?),
            table,
            cluster: Some(cluster),
            replacing_key: replacing_key(&definition),
            key_columns: key_columns(&definition),
            sorting_key: definition.sorting_key,
            engine_full: definition.engine_full,
        })
    }
}

async fn alter_on_cluster(
    endpoints: &Endpoints,
    table: &TableName,
    cluster: &str,
) -> Result<String, Error> {
    // A Replicated database passes its statements on by itself.
    if is_replicated_database(endpoints, &table.database).await? {
        return Ok(format!("ALTER TABLE {table}"));
    }
    Ok(format!(
        "ALTER TABLE {table} ON CLUSTER {}",
        quote_text(cluster)
    ))
}

fn replacing_key(definition: &TableDefinition) -> Option<BTreeSet<String>> {
    if !definition.engine.ends_with("ReplacingMergeTree") {
        return None;
    }
    let columns = column_names(&definition.sorting_key).unwrap_or_default();
    Some(columns.into_iter().collect())
}

fn key_columns(definition: &TableDefinition) -> BTreeSet<String> {
    let keys = format!("{}, {}", definition.sorting_key, definition.partition_key);
    let names = identifiers(&keys).into_iter();
    names
        .filter(|name| !name.is_called)
        .map(|name| name.name)
        .collect()
}
