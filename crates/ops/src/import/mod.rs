//! A config and the SQL for the switch, from a Kafka engine table. It changes nothing on the server.

mod settings;
mod switch;

use anyhow::{Result, ensure};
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

fn read(connections: &Connections, name: &str) -> Result<Engine> {
    let table = connections.wait(connections.server.table(name))?;
    let sql = format!(
        "SELECT engine, engine_full, create_table_query, timezone(), dependencies_database, dependencies_table FROM system.tables WHERE {}",
        table.name.condition("name")
    );
    type Row = (String, String, String, String, Vec<String>, Vec<String>);
    let (engine, definition, create, timezone, databases, views) = connections
        .wait(connections.server.query::<Row>(&sql))?
        .pop()
        .unwrap_or_default();
    ensure!(
        engine == "Kafka",
        "{} has the engine {engine}; name a table with the engine Kafka",
        table.name
    );
    let views = databases.into_iter().zip(views).map(|(database, table)| {
        let name = TableName { database, table };
        let sql = format!(
            "SELECT create_table_query, as_select FROM system.tables WHERE {}",
            name.condition("name")
        );
        let (create, select) = connections
            .wait(connections.server.query(&sql))?
            .pop()
            .unwrap_or_default();
        Ok(SqlView {
            name,
            create,
            select,
        })
    });
    Ok(Engine {
        views: views.collect::<Result<_>>()?,
        table,
        definition,
        create,
        timezone,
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
