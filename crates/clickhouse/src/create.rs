//! The statements that create a table, on one server or on a cluster.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::{quote_name, quote_text};

use crate::check::catalog::{read_cluster, read_table};
use crate::sql::DistributedEngine;
use crate::{Error, ErrorKind, Server, TableName};

const WINDOW: u32 = 10_000;

/// Where a database's new tables must be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    OneServer,
    Cluster {
        name: String,
        /// A Replicated database passes its statements on by itself.
        needs_on_cluster: bool,
        has_shards: bool,
    },
}

pub struct NewTable {
    /// `None` for the default one.
    pub database: Option<String>,
    pub name: String,
    /// What goes between the brackets.
    pub columns: String,
    pub order_by: String,
    /// It must give a row the same number every time.
    pub sharding_key: String,
}

#[derive(Row, Deserialize)]
struct DatabaseRow {
    engine: String,
}

impl Layout {
    fn on_cluster(&self) -> String {
        match self {
            Self::Cluster {
                name,
                needs_on_cluster: true,
                ..
            } => format!(" ON CLUSTER {}", quote_name(name)),
            _ => String::new(),
        }
    }
}

impl NewTable {
    fn create(&self, name: &str, layout: &Layout) -> String {
        let database = self
            .database
            .as_ref()
            .map_or(String::new(), |database| quote_name(database) + ".");
        format!(
            "CREATE TABLE IF NOT EXISTS {database}{}{} ({})",
            quote_name(name),
            layout.on_cluster(),
            self.columns
        )
    }

    /// They are to be run in order, and may be run again. With shards, the rows are in a table named `…_local`.
    pub fn statements(&self, layout: &Layout) -> Vec<String> {
        let order_by = &self.order_by;
        let Layout::Cluster {
            name: cluster,
            has_shards,
            ..
        } = layout
        else {
            return vec![format!(
                "{} ENGINE = MergeTree ORDER BY {order_by}\nSETTINGS non_replicated_deduplication_window = {WINDOW}",
                self.create(&self.name, layout)
            )];
        };
        let replicated = |name: &str| {
            format!(
                "{} ENGINE = ReplicatedMergeTree ORDER BY {order_by}\nSETTINGS replicated_deduplication_window = {WINDOW}",
                self.create(name, layout)
            )
        };
        if !has_shards {
            return vec![replicated(&self.name)];
        }
        let local = format!("{}_local", self.name);
        let database = self
            .database
            .as_deref()
            .map_or("currentDatabase()".into(), quote_text);
        let distributed = format!(
            "{} ENGINE = Distributed({}, {database}, {}, {})",
            self.create(&self.name, layout),
            quote_text(cluster),
            quote_text(&local),
            self.sharding_key
        );
        vec![replicated(&local), distributed]
    }
}

impl Server {
    async fn is_replicated_database(&self, database: &str) -> Result<bool, Error> {
        let sql = format!(
            "SELECT engine FROM system.databases WHERE name = {}",
            quote_text(database)
        );
        let rows: Vec<DatabaseRow> = self.query(&sql).await?;
        Ok(rows.iter().any(|row| row.engine == "Replicated"))
    }

    /// A Replicated database is its own cluster. Any other is on the config's `cluster`, if that is set.
    pub async fn layout(&self, database: &str) -> Result<Layout, Error> {
        let is_replicated = self.is_replicated_database(database).await?;
        let name = match &self.settings().cluster {
            _ if is_replicated => database,
            Some(cluster) => cluster,
            None => return Ok(Layout::OneServer),
        };
        let cluster = self.ask(|endpoint| read_cluster(endpoint, name)).await?;
        if cluster.shards.is_empty() {
            let text = format!(
                "ClickHouse has no cluster {name:?}; check `clickhouse.cluster` against system.clusters"
            );
            return Err(Error::new(ErrorKind::NeedsPerson, text));
        }
        Ok(Layout::Cluster {
            name: name.to_owned(),
            needs_on_cluster: !is_replicated,
            has_shards: cluster.shards.len() > 1,
        })
    }

    pub async fn create(&self, statements: &[String]) -> Result<(), Error> {
        for statement in statements {
            self.change_schema(statement).await?;
        }
        Ok(())
    }

    /// The table that holds a table's rows: itself, or the one behind it if it is Distributed.
    pub async fn storage_of(&self, table: &TableName) -> Result<Storage, Error> {
        let facts = self.ask(|endpoint| read_table(endpoint, table)).await?;
        let Some(distributed) = DistributedEngine::parse(&facts.engine_full, &table.database)
        else {
            return Ok(Storage {
                table: table.clone(),
                cluster: None,
                alter: format!("ALTER TABLE {table}"),
                engine_full: facts.engine_full,
            });
        };
        let mut alter = format!("ALTER TABLE {}", distributed.table);
        if !self
            .is_replicated_database(&distributed.table.database)
            .await?
        {
            alter += &format!(" ON CLUSTER {}", quote_text(&distributed.cluster));
        }
        let behind = self
            .ask(|endpoint| read_table(endpoint, &distributed.table))
            .await?;
        Ok(Storage {
            table: distributed.table,
            cluster: Some(distributed.cluster),
            alter,
            engine_full: behind.engine_full,
        })
    }
}

pub struct Storage {
    pub table: TableName,
    /// That of the Distributed table in front of it.
    pub cluster: Option<String>,
    /// The start of a statement that changes it on every shard.
    pub alter: String,
    pub engine_full: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statements(needs_on_cluster: bool, has_shards: bool) -> Vec<String> {
        let table = NewTable {
            database: None,
            name: "it's".into(),
            columns: "n UInt8".into(),
            order_by: "n".into(),
            sharding_key: "cityHash64(n)".into(),
        };
        table.statements(&Layout::Cluster {
            name: "main".into(),
            needs_on_cluster,
            has_shards,
        })
    }

    #[test]
    fn shards_get_a_replicated_table_each_and_a_distributed_one_in_front() {
        let [local, distributed] = &statements(true, true)[..] else {
            panic!("two statements were expected");
        };
        assert!(
            local.contains("`it's_local` ON CLUSTER `main` (n UInt8) ENGINE = ReplicatedMergeTree")
        );
        assert!(
            distributed
                .ends_with(r"Distributed('main', currentDatabase(), 'it\'s_local', cityHash64(n))")
        );
    }

    #[test]
    fn a_replicated_database_needs_no_on_cluster() {
        assert!(
            statements(false, false)[0].contains("`it's` (n UInt8) ENGINE = ReplicatedMergeTree")
        );
    }
}
