//! Translates a Kafka engine table into a config, and into the SQL that switches over to Weirhouse and back.
//!
//! The switch replaces the engine's table by a Null table with the same name and columns. Weirhouse inserts into that,
//! so the materialized views behind it go on as before. Nothing here changes the server.

mod config;
mod engine;
mod error;
mod settings;
mod switch;

use weirhouse_runtime::HostConfig;

use self::engine::EngineTable;
pub use self::error::ImportError;
use crate::connections::Connections;

/// The files that replace one Kafka engine table.
pub struct Import {
    /// The name of the new stream and of its view, made from the table's.
    pub stream_name: String,
    /// The text of `weirhouse.toml`. It holds no password.
    pub config: String,
    /// The SQL that hands the topics over to Weirhouse.
    pub switch_sql: String,
    /// The SQL that hands them back to the engine.
    pub back_sql: String,
    /// How many materialized views read the table.
    pub view_count: usize,
    /// What the operator must carry over by hand, a sentence for each.
    pub untranslated: Vec<String>,
}

impl Import {
    /// Reads and translates `table`, which is written `DATABASE.TABLE`.
    pub fn read(connections: &Connections, table: &str) -> Result<Self, ImportError> {
        let engine = EngineTable::read(connections, table)?;

        // The new config's default database is the table's, and so that is where the dead-letter table goes.
        let mut host_config: HostConfig = connections.config().clone();
        host_config.clickhouse.database = engine.table.name.database.clone();

        let mut untranslated = Vec::new();
        let config = config::write_config(&engine, &host_config.clickhouse, &mut untranslated);
        let new_connections = Connections::new(host_config)?;
        let scripts = switch::write_scripts(&new_connections, &engine, &mut untranslated)?;
        Ok(Self {
            stream_name: engine.stream_name(),
            config,
            switch_sql: scripts.switch,
            back_sql: scripts.back,
            view_count: engine.views.len(),
            untranslated,
        })
    }
}
