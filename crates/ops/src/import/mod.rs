//! A config and the SQL for the switch, from a Kafka engine table. It changes nothing on the server.

mod settings;
mod switch;

use anyhow::{Result, ensure};
use clickhouse::Row;
use serde::Deserialize;
use weirhouse_clickhouse::{Table, TableName};
use weirhouse_runtime::HostConfig;

use crate::Connections;

pub struct Import {
    pub stream_name: String,
    /// The text of `weirhouse.toml`.
    pub config: String,
    pub switch_sql: String,
    pub back_sql: String,
    pub view_count: usize,
    /// What the operator must carry over by hand.
    pub untranslated: Vec<String>,
}

/// A Kafka engine table, as the server describes it.
struct Engine {
    table: Table,
    /// `Kafka(…) SETTINGS …`.
    definition: String,
    create: String,
    timezone: String,
    views: Vec<SqlView>,
}

struct SqlView {
    name: TableName,
    create: String,
    select: String,
}

#[derive(Default, Row, Deserialize)]
struct TableRow {
    engine: String,
    engine_full: String,
    create_table_query: String,
    as_select: String,
    timezone: String,
    dependencies_database: Vec<String>,
    dependencies_table: Vec<String>,
}

/// It is empty if this user cannot see the table.
fn read_row(connections: &Connections, name: &TableName) -> Result<TableRow> {
    let sql = format!(
        "SELECT engine, engine_full, create_table_query, as_select, toString(timezone()) AS timezone, dependencies_database, dependencies_table \
         FROM system.tables WHERE {}",
        name.condition("name")
    );
    Ok(connections
        .wait(connections.server.query(&sql))?
        .pop()
        .unwrap_or_default())
}

fn read(connections: &Connections, name: &str) -> Result<Engine> {
    let table = connections.wait(connections.server.table(name))?;
    let row = read_row(connections, &table.name)?;
    ensure!(
        row.engine == "Kafka",
        "{} has the engine {}; name a table with the engine Kafka",
        table.name,
        row.engine
    );
    let mut views = Vec::new();
    for (database, table) in row
        .dependencies_database
        .into_iter()
        .zip(row.dependencies_table)
    {
        let name = TableName { database, table };
        let view = read_row(connections, &name)?;
        views.push(SqlView {
            name,
            create: view.create_table_query,
            select: view.as_select,
        });
    }
    Ok(Engine {
        table,
        definition: row.engine_full,
        create: row.create_table_query,
        timezone: row.timezone,
        views,
    })
}

impl Import {
    /// `table` is as DATABASE.TABLE.
    pub fn read(connections: &Connections, table: &str) -> Result<Self> {
        let engine = read(connections, table)?;
        // The new config's default database is the table's.
        let mut config: HostConfig = connections.host.config.clone();
        config
            .clickhouse
            .database
            .clone_from(&engine.table.name.database);
        let mut untranslated = Vec::new();
        let toml = settings::config(&engine, &config.clickhouse, &mut untranslated);
        let [switch_sql, back_sql] =
            switch::scripts(&Connections::new(config)?, &engine, &mut untranslated)?;
        Ok(Self {
            stream_name: settings::stream_name(&engine),
            config: toml,
            switch_sql,
            back_sql,
            view_count: engine.views.len(),
            untranslated,
        })
    }
}
