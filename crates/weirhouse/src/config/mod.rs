//! Reads the config file, and the plugins and schemas that it names.

mod file;
mod source;
mod stream;
mod units;
mod watch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use file::File;
use source::Source;
use units::Several;
pub use units::StartPoint;
pub use watch::Stamps;
use weirhouse_kafka::TokenCommand;
use weirhouse_ledger::MetadataLimit;
use weirhouse_ops::{ConnectError, Connections};
use weirhouse_runtime::prepare::Offline;
use weirhouse_runtime::{HostConfig, StreamConfig, StreamError};
use weirhouse_sandbox::Sandbox;

/// From what one view needs, to the longest string of Kafka's protocol.
const METADATA_BYTES: std::ops::RangeInclusive<usize> = 256..=32_767;

pub struct Config {
    pub host: HostConfig,
    pub admin: AdminConfig,
    pub watch: bool,
    pub streams: Vec<StreamConfig>,
    pub source: Source,
    /// The plugins and schemas that were read.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct AdminConfig {
    pub listen: Option<std::net::SocketAddr>,
    pub stall: Duration,
}

/// The JSON Schema of the file.
pub fn schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<File>()
        .to_value()
}

pub fn default_state_dir() -> PathBuf {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let base = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    variable("STATE_DIRECTORY")
        .or(base.map(|base| base.join("weirhouse")))
        .unwrap_or_else(|| ".weirhouse".into())
}

/// An unquoted `session.timeout.ms = 1` is nested tables to TOML, and one name to librdkafka.
fn flatten(prefix: &str, table: toml::Table, into: &mut BTreeMap<String, String>) {
    for (name, value) in table {
        match value {
            toml::Value::Table(inner) => flatten(&format!("{prefix}{name}."), inner, into),
            value => drop(
                into.insert(
                    format!("{prefix}{name}"),
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), String::from),
                ),
            ),
        }
    }
}

/// A bare name is looked for on PATH, and any other beside the config.
fn locate_program(folder: &Path, program: &str) -> PathBuf {
    if program.contains('/') {
        folder.join(program)
    } else {
        program.into()
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let (mut config, streams) = Self::without_streams(Source::read(path)?)?;
        for (at, each) in streams.into_iter().enumerate() {
            let read = stream::read(
                each,
                path.parent().unwrap_or(Path::new("")),
                &config.streams,
                &mut config.files,
            );
            config
                .streams
                .push(read.map_err(|(key, cause)| config.error_in(at, &key, cause))?);
        }
        if config.streams.is_empty() {
            return Err(config.source.error(
                &["stream"],
                "there is no [[stream]]; add one with a `name` and a [[stream.view]]",
            ));
        }
        Ok(config)
    }

    /// Only the servers' settings, which are the defaults if there is no such file.
    pub fn load_servers(path: &Path) -> Result<Self> {
        Ok(Self::without_streams(if path.exists() {
            Source::read(path)?
        } else {
            Source::empty(path)
        })?
        .0)
    }

    fn without_streams(source: Source) -> Result<(Self, Vec<file::Stream>)> {
        let File {
            kafka,
            clickhouse,
            admin,
            host,
            dead_letters,
            stream,
        } = source.parse()?;
        let folder = source.path.parent().unwrap_or(Path::new(""));
        let mut properties = BTreeMap::new();
        flatten("", kafka.properties, &mut properties);
        for (name, value) in &properties {
            weirhouse_kafka::check_property(name, value)
                .map_err(|cause| source.error(&["kafka", "properties", name], cause))?;
        }
        let token_command = match kafka.token_command.as_deref() {
            Some([program, arguments @ ..]) => Some(TokenCommand::new(
                locate_program(folder, program),
                arguments.to_vec(),
            )),
            Some([]) => {
                return Err(source.error(
                    &["kafka", "token_command"],
                    "name a program, as in [\"./print-token\"]",
                ));
            }
            None => None,
        };
        let metadata_limit = kafka
            .commit_metadata_bytes
            .map_or(MetadataLimit::default(), MetadataLimit);
        if !METADATA_BYTES.contains(&metadata_limit.0) {
            let cause = format!(
                "`commit_metadata_bytes` must be from {} to {}",
                METADATA_BYTES.start(),
                METADATA_BYTES.end()
            );
            return Err(source.error(&["kafka", "commit_metadata_bytes"], cause));
        }
        let admin = AdminConfig {
            listen: admin
                .listen
                .map_or(Some(([127, 0, 0, 1], 9712).into()), |listen| listen.0),
            stall: admin
                .stall
                .map_or(Duration::from_secs(30), |span| span.0)
                .min(Duration::from_secs(300)),
        };
        let watch = host.watch;
        let memory = host.memory.map_or(192 << 20, |size| size.0);
        if memory < 8 << 20 {
            return Err(source.error(&["host", "memory"], "`memory` must be at least 8MiB"));
        }
        let host = HostConfig {
            kafka: weirhouse_kafka::Settings {
                brokers: kafka
                    .brokers
                    .map_or("127.0.0.1:9092".into(), |brokers| brokers.list().join(",")),
                properties,
                token_command,
            },
            metadata_limit,
            clickhouse: weirhouse_clickhouse::Settings {
                urls: clickhouse
                    .url
                    .map_or(vec!["http://127.0.0.1:8123".into()], Several::list),
                database: clickhouse.database.unwrap_or("default".into()),
                user: clickhouse.user.unwrap_or("default".into()),
                password: clickhouse.password.0,
                ca_file: clickhouse.ca_file.map(|path| folder.join(path)),
                compression: clickhouse.compression,
                cluster: clickhouse.cluster,
                quorum: clickhouse.quorum.map(|size| size.0),
                insert_timeout: clickhouse
                    .insert_timeout
                    .map_or(Duration::from_secs(120), |span| span.0),
            },
            dead_letter_table: dead_letters
                .table
                .unwrap_or("weirhouse_dead_letters".into()),
            dead_letter_ttl: dead_letters.ttl.map(|age| age.0),
            workers: host
                .workers
                .or(std::thread::available_parallelism().ok())
                .map_or(1, usize::from)
                .min(1024),
            memory,
            state_dir: host
                .state_dir
                .map_or_else(default_state_dir, |path| folder.join(path)),
            drain: host.drain.map_or(Duration::from_secs(20), |span| span.0),
        };
        Ok((
            Self {
                host,
                admin,
                watch,
                streams: Vec::new(),
                source,
                files: Vec::new(),
            },
            stream,
        ))
    }

    /// The place of the stream with this name, or else of the only one, or of the only one with this view.
    pub fn choose_stream(&self, name: Option<&str>, view: Option<&str>) -> Result<usize> {
        let fits = |stream: &StreamConfig| match name {
            Some(name) => stream.name == name,
            None => {
                self.streams.len() == 1 || stream.views.iter().any(|own| Some(&*own.name) == view)
            }
        };
        match (0..self.streams.len())
            .filter(|at| fits(&self.streams[*at]))
            .collect::<Vec<_>>()[..]
        {
            [only] => Ok(only),
            _ => Err(anyhow!(
                "choose a --stream: {}",
                self.streams
                    .iter()
                    .map(|stream| &*stream.name)
                    .collect::<Vec<_>>()
                    .join(", ")
            )),
        }
    }

    fn error_in(&self, stream: usize, key: &[String], cause: String) -> Error {
        self.source.error(
            &[&["stream".into(), stream.to_string()], key].concat(),
            cause,
        )
    }

    /// What is wrong with a stream, each at its line.
    pub fn explain(&self, stream: usize, errors: &[StreamError]) -> Error {
        let located = errors.iter().map(|error| {
            let mut key = error.key.clone();
            if let Some(view) = error.view {
                key.splice(..0, ["view".into(), view.to_string()]);
            }
            if key.is_empty() {
                return format!("stream {:?}: {error}", self.streams[stream].name);
            }
            self.error_in(stream, &key, error.cause.clone()).to_string()
        });
        anyhow!(located.collect::<Vec<_>>().join("\n\nerror: "))
    }

    /// Connects to nothing yet.
    pub fn connect(&self) -> Result<Connections> {
        Connections::new(self.host.clone()).map_err(|error| match error {
            ConnectError::ClickHouseSettings(_) => self.source.error(&["clickhouse", "url"], error),
            ConnectError::Host(_) => error.into(),
        })
    }

    /// The columns that a stream's views can read.
    pub fn columns(&self, stream: usize, sandbox: &Sandbox) -> Result<Vec<weirhouse_types::Field>> {
        let without_views = StreamConfig {
            views: Vec::new(),
            ..self.streams[stream].clone()
        };
        let offline =
            Offline::new(without_views, sandbox).map_err(|error| self.explain(stream, &[error]))?;
        Ok(offline.program.decoder.fields().to_vec())
    }

    /// A stream's decoder and plugins, without Kafka or ClickHouse.
    pub fn offline(&self, stream: usize, sandbox: &Sandbox) -> Result<Offline> {
        Offline::new(self.streams[stream].clone(), sandbox)
            .map_err(|error| self.explain(stream, &[error]))
    }
}
