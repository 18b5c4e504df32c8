//! What the benchmark needs to know of a kind of message.

use anyhow::Result;
use xtask::clickhouse::Sql;

use super::servers::Servers;

/// A set-up of the Kafka engine.
#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    /// The fastest known.
    Tuned,
    TwoConsumers,
    /// JSONEachRow, as it is usually written.
    Common,
}

/// A Kafka engine table named `queue`, less the settings that say where it reads.
pub struct Queue {
    pub columns: String,
    /// `kafka_format`, and what that needs.
    pub format: String,
    pub block_messages: usize,
    /// The materialized view that reads it.
    pub view: String,
}

pub trait Traffic {
    /// It differs wherever the messages do, and can stand in a topic's name.
    fn name(&self) -> String;
    /// It differs wherever the rows do, and can stand in a database's name.
    fn rows_name(&self) -> String;
    /// What its costs are counted by: a message, or each of the events inside one.
    fn events_in_message(&self) -> usize;
    /// The same endless messages each time.
    fn messages(&self) -> Box<dyn Iterator<Item = Vec<u8>>>;
    /// The same messages as lines of JSON, for the table `source`.
    fn json_lines(&self) -> Box<dyn Iterator<Item = String>>;
    /// The name of the Null table that the SQL views read.
    fn source(&self) -> &'static str;
    /// The statements that make the tables.
    fn tables(&self) -> &'static str;
    /// Makes `source`, and the SQL views that fill these tables from it.
    fn create_sql_views(&self, sql: &Sql, tables: &[&str]) -> Result<()>;
    /// A query of the rows of a table, in a form that is the same however they were inserted.
    fn comparable_rows(&self, table: &str) -> String;
    /// The keys of Weirhouse's stream, and its views into these tables.
    fn stream_config(&self, servers: &Servers, tables: &[&str]) -> String;
    fn queue(&self, servers: &Servers, engine: Engine) -> Queue;
}

/// The example's table that this one is a copy of.
pub fn original_of(table: &str) -> &str {
    table.split('_').next().unwrap_or(table)
}

/// A view of Weirhouse's config.
pub fn view_config(table: &str, plugin: Option<&str>) -> String {
    let mut config = format!("[[stream.view]]\nname = '{table}'\n");
    if let Some(plugin) = plugin {
        let path = xtask::tools::root().join(format!("target/plugins/{plugin}.wasm"));
        config += &format!("plugin = {path:?}\n");
    }
    config
}

/// The Protobuf and Avro schemas of one kind of message.
pub struct Schemas {
    pub registry_id: u32,
    pub avro: &'static str,
    pub proto_file: &'static str,
    pub proto: &'static str,
    pub message: &'static str,
}

impl Schemas {
    pub fn avro_config(&self, servers: &Servers) -> String {
        format!("format = 'avro'\nregistry = '{}'", servers.registry_url())
    }

    pub fn protobuf_config(&self, servers: &Servers) -> String {
        let path = servers.clickhouse().schemas().join(self.proto_file);
        format!("format = 'protobuf'\nschema = {path:?}")
    }

    pub fn avro_settings(&self, servers: &Servers) -> String {
        format!(
            "kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '{}'",
            servers.registry_url()
        )
    }

    pub fn protobuf_settings(&self) -> String {
        format!(
            "kafka_format = 'ProtobufSingle', kafka_schema = '{}:{}'",
            self.proto_file, self.message
        )
    }
}
