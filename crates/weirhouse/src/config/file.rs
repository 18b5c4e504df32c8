//! The config file's keys. `docs/configuration.md` describes each.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;
use weirhouse_clickhouse::Compression;
use weirhouse_decode::{ColumnOptions, CsvOptions, Format};
use weirhouse_pipeline::{Delivery, Replay};

use super::units::{Secret, Several, Size, Span, StartPoint};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub kafka: Kafka,
    pub clickhouse: ClickHouse,
    pub admin: Admin,
    pub host: Host,
    pub dead_letters: DeadLetters,
    pub stream: Vec<Stream>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    pub brokers: Option<Several>,
    pub properties: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClickHouse {
    pub url: Option<Several>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Secret,
    pub ca_file: Option<PathBuf>,
    pub compression: Compression,
    pub insert_timeout: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub listen: Option<std::net::SocketAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    pub workers: Option<NonZeroUsize>,
    pub memory: Option<Size>,
    pub state_dir: Option<PathBuf>,
    pub drain: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetters {
    pub table: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    pub name: String,
    pub topics: Option<Several>,
    pub group: Option<String>,
    #[serde(default)]
    pub format: Format,
    pub columns: Option<String>,
    pub schema: Option<PathBuf>,
    pub message: Option<String>,
    #[serde(default)]
    pub csv: CsvOptions,
    pub registry: Option<Secret>,
    pub registry_user: Option<String>,
    pub registry_password: Option<Secret>,
    pub registry_token: Option<Secret>,
    pub registry_ca_file: Option<PathBuf>,
    pub key: Option<Key>,
    #[serde(default)]
    pub column: BTreeMap<String, ColumnOptions>,
    pub timezone: Option<String>,
    #[serde(default)]
    pub tombstones: bool,
    pub start: Option<StartPoint>,
    pub flush: Option<Span>,
    pub block_messages: Option<NonZeroUsize>,
    pub block_bytes: Option<Size>,
    pub block_partitions: Option<NonZeroUsize>,
    pub max_message_bytes: Option<Size>,
    pub max_message_rows: Option<NonZeroUsize>,
    #[serde(default)]
    pub view: Vec<View>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Key {
    pub format: Format,
    pub columns: Option<String>,
    pub schema: Option<PathBuf>,
    pub message: Option<String>,
    pub csv: CsvOptions,
    /// Whether it has the registry's header. The default is yes for Avro and Protobuf in a stream with a registry.
    pub registry: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    pub name: String,
    pub plugin: Option<PathBuf>,
    pub table: Option<String>,
    pub tables: Option<BTreeMap<String, String>>,
    pub config: Option<toml::Table>,
    #[serde(default)]
    pub paused: bool,
    pub start: Option<StartPoint>,
    #[serde(default)]
    pub delivery: Delivery,
    #[serde(default)]
    pub replay: Replay,
    pub max_memory: Option<Size>,
    pub max_cpu: Option<Span>,
    pub max_output: Option<Size>,
    pub max_log_lines: Option<u32>,
}
