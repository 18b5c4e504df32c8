//! The config file's keys. Their comments become the JSON Schema, and the tables of `docs/configuration.md`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use weirhouse_clickhouse::Compression;
use weirhouse_decode::{ColumnOptions, CsvOptions, Format, Framing};
use weirhouse_transform::{Delivery, Replay};

use super::units::{Age, Listen, QuorumSize, Secret, Several, Size, Span, StartPoint};

type Object = serde_json::Map<String, serde_json::Value>;

/// A Weirhouse config.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "weirhouse.toml")]
pub struct File {
    pub kafka: Kafka,
    pub clickhouse: ClickHouse,
    pub admin: Admin,
    pub host: Host,
    pub dead_letters: DeadLetters,
    pub stream: Vec<Stream>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    /// Bootstrap addresses. Default: `"127.0.0.1:9092"`.
    pub brokers: Option<Several>,
    /// Any librdkafka property that cannot break a promise.
    #[schemars(with = "Object")]
    pub properties: toml::Table,
    /// The brokers' limit on a commit's metadata, `offset.metadata.max.bytes`. Default: `4096`.
    pub commit_metadata_bytes: Option<usize>,
    /// A program and its arguments, which prints an OAUTHBEARER token and its expiry as JSON. Default: none.
    pub token_command: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClickHouse {
    /// The HTTP interface. Several fail over. Default: `"http://127.0.0.1:8123"`.
    pub url: Option<Several>,
    /// Default: `"default"`.
    pub database: Option<String>,
    /// Default: `"default"`.
    pub user: Option<String>,
    /// Default: none.
    pub password: Secret,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// `"lz4"`, `"none"`, or the default `"auto"`, which is LZ4 except on loopback.
    pub compression: Compression,
    /// How long one attempt at an insert may take. Default: `"2m"`.
    pub insert_timeout: Option<Span>,
    /// The cluster on which `ddl` and the host create their tables, as Replicated ones. Default: none.
    pub cluster: Option<String>,
    /// How many replicas must have an insert before it counts: a number, or `"auto"` for a majority. Default: the one that took it.
    pub quorum: Option<QuorumSize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// The admin server's address, or `"off"`. Default: `"127.0.0.1:9712"`.
    pub listen: Option<Listen>,
    /// `/readyz` fails once a view's lag has grown for this long with nothing stored, at most `"5m"`. Default: `"30s"`.
    pub stall: Option<Span>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    /// How many batches are decoded and run through plugins at once. Those in slow plugins run beside them. Default: one for each core.
    pub workers: Option<NonZeroUsize>,
    /// The budget for queues, batches and blocks, over all streams. The process can take twice that and 128 MiB. Default: `"192MiB"`.
    pub memory: Option<Size>,
    /// Keeps compiled plugins, each version of each view, and the columns and SQL views that it fills. Default: `$STATE_DIRECTORY`, or `~/.local/state/weirhouse`.
    pub state_dir: Option<PathBuf>,
    /// How long SIGTERM waits for what has been read to be stored. Default: `"20s"`.
    pub drain: Option<Span>,
    /// Reload when the config, a plugin or a schema changes. Default: `false`.
    pub watch: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetters {
    /// The host creates it. Default: `"weirhouse_dead_letters"`.
    pub table: Option<String>,
    /// How long letters are kept, such as `"30d"`. Default: the table's TTL is left alone, and a new table has none.
    pub ttl: Option<Age>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    /// Required.
    pub name: String,
    /// Default: the stream's name.
    pub topics: Option<Several>,
    /// The consumer group. Default: `"weirhouse-NAME"`.
    pub group: Option<String>,
    /// `"json"` (the default), `"raw"`, `"csv"`, `"tsv"`, `"avro"` or `"protobuf"`.
    #[serde(default)]
    pub format: Format,
    /// In ClickHouse's syntax. Default: the schema's, or those of the tables of views without a plugin.
    pub columns: Option<String>,
    /// An `.avsc` or `.proto` file.
    pub schema: Option<PathBuf>,
    /// The Protobuf message or the Avro record that the stream reads. Any other is rejected. Default: [the schema's](formats.md#several-types-in-a-topic).
    pub message: Option<String>,
    /// For several values in one message: `"length-delimited"` for Protobuf, and `"lines"` or `"json-values"` for raw. Default: one value.
    pub framing: Option<Framing>,
    /// Store defaults for a message of [another shape](formats.md#messages-of-another-shape), and do not reject it. Default: `false`.
    #[serde(default)]
    pub lenient: bool,
    #[serde(default)]
    pub csv: CsvOptions,
    /// A schema registry's URL. Messages must then have its header.
    pub registry: Option<Secret>,
    /// For basic authentication.
    pub registry_user: Option<String>,
    /// For basic authentication.
    pub registry_password: Option<Secret>,
    /// A bearer token.
    pub registry_token: Option<Secret>,
    /// PEM certificates to trust in place of the system's.
    pub registry_ca_file: Option<PathBuf>,
    pub key: Option<Key>,
    #[serde(default)]
    pub column: BTreeMap<String, ColumnOptions>,
    /// For times with no zone, in columns with none. Default: `"UTC"`.
    pub timezone: Option<String>,
    /// Give views a row for each tombstone, with `_tombstone` set. Default: `false`.
    #[serde(default)]
    pub tombstones: bool,
    /// Where a group with no offset begins: `"earliest"` (the default), `"latest"` or a time.
    pub start: Option<StartPoint>,
    /// How long a message waits for others to join its insert. Default: `"1s"`.
    pub flush: Option<Span>,
    /// The most messages in one block, which is inserted as soon as it has them. Default: `250000`.
    pub block_messages: Option<NonZeroUsize>,
    /// The most bytes in one block. A third of `host.memory` is the most that counts. Default: `"64MiB"`.
    pub block_bytes: Option<Size>,
    /// The most partitions in one block. Default: `32`.
    pub block_partitions: Option<NonZeroUsize>,
    /// A larger message is a dead letter. Default: `"64MiB"`.
    pub max_message_bytes: Option<Size>,
    /// A message with more rows is a dead letter. Default: `1000000`.
    pub max_message_rows: Option<NonZeroUsize>,
    #[serde(default)]
    pub view: Vec<View>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Key {
    /// As the stream's.
    pub format: Format,
    /// They join the stream's columns.
    pub columns: Option<String>,
    /// As the stream's.
    pub schema: Option<PathBuf>,
    /// As the stream's.
    pub message: Option<String>,
    pub csv: CsvOptions,
    /// Whether keys have the registry's header. Default: yes for Avro and Protobuf in a stream with a registry.
    pub registry: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct View {
    /// Required. Its cursor goes by this name, so a renamed view is a new one.
    pub name: String,
    /// A `.wasm` file. Without one, the view copies the columns that its table has.
    pub plugin: Option<PathBuf>,
    /// `"table"` or `"database.table"`. Default: the view's name.
    pub table: Option<String>,
    /// A table for each of the plugin's outputs, by the output's name.
    pub tables: Option<BTreeMap<String, String>>,
    /// Handed to the plugin as JSON.
    #[schemars(with = "Option<Object>")]
    pub config: Option<toml::Table>,
    /// Keep its place, and store nothing. Default: `false`.
    #[serde(default)]
    pub paused: bool,
    /// Where a new view begins: `"earliest"`, `"latest"` or a time. Default: where the stream is.
    pub start: Option<StartPoint>,
    /// `"exactly-once"` (the default), or `"at-least-once"` to allow a table that cannot deduplicate.
    #[serde(default)]
    pub delivery: Delivery,
    /// Which version finishes a block that another left open: `"original"` (the default) or `"current"`.
    #[serde(default)]
    pub replay: Replay,
    /// For each instance of the plugin, of which there is up to one for each worker. Default: `"256MiB"`.
    pub max_memory: Option<Size>,
    /// CPU time for one call. Default: `"2s"`.
    pub max_cpu: Option<Span>,
    /// Bytes from one call, copied columns included. Default: `"256MiB"`.
    pub max_output: Option<Size>,
    /// In one second. Default: `100`.
    pub max_log_lines: Option<u32>,
}
