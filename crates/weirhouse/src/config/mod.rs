//! Reads the config file, and the plugins and schemas that it names.

mod file;
mod source;
mod stream;
mod units;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use file::File;
use source::Source;
use units::Several;
use weirhouse_pipeline::{HostConfig, Problem, Program, StreamConfig};
use weirhouse_sandbox::Sandbox;

pub struct Config {
    pub host: HostConfig,
    pub streams: Vec<StreamConfig>,
    pub source: Source,
    /// The plugins and schemas that were read.
    pub files: Vec<PathBuf>,
}

pub fn default_state_dir() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    variable("STATE_DIRECTORY").or(base.map(|base| base.join("weirhouse"))).unwrap_or_else(|| ".weirhouse".into())
}

/// An unquoted `session.timeout.ms = 1` is nested tables to TOML, and one name to librdkafka.
fn flatten(prefix: &str, table: toml::Table, into: &mut BTreeMap<String, String>) {
    for (name, value) in table {
        match value {
            toml::Value::Table(inner) => flatten(&format!("{prefix}{name}."), inner, into),
            value => drop(
                into.insert(format!("{prefix}{name}"), value.as_str().map_or_else(|| value.to_string(), String::from)),
            ),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let File { kafka, clickhouse, admin, host, dead_letters, stream } = source.parse()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut properties = BTreeMap::new();
        flatten("", kafka.properties, &mut properties);
        for (name, value) in &properties {
            weirhouse_kafka::check_property(name, value)
                .map_err(|cause| source.error(&["kafka", "properties", name], cause))?;
        }
        if admin.listen.is_some() {
            tracing::warn!("this release has no admin server, so `admin.listen` does nothing");
        }
        let memory = host.memory.map_or(256 << 20, |size| size.0);
        if memory < stream.len() * (8 << 20) {
            return Err(source.error(&["host", "memory"], "`memory` must be at least 8MiB for each stream"));
        }
        let host = HostConfig {
            kafka: weirhouse_kafka::Settings {
                brokers: kafka.brokers.map_or("127.0.0.1:9092".into(), |brokers| brokers.list().join(",")),
                properties,
            },
            clickhouse: weirhouse_clickhouse::Settings {
                urls: clickhouse.url.map_or(vec!["http://127.0.0.1:8123".into()], Several::list),
                database: clickhouse.database.unwrap_or("default".into()),
                user: clickhouse.user.unwrap_or("default".into()),
                password: clickhouse.password.0,
                ca_file: clickhouse.ca_file.map(|path| folder.join(path)),
                compression: clickhouse.compression,
                insert_timeout: clickhouse.insert_timeout.map_or(Duration::from_secs(120), |span| span.0),
            },
            dead_letter_table: dead_letters.table.unwrap_or("weirhouse_dead_letters".into()),
            workers: host.workers.or(std::thread::available_parallelism().ok()).map_or(1, usize::from).min(1024),
            memory,
            state_dir: host.state_dir.map_or_else(default_state_dir, |path| folder.join(path)),
            drain: host.drain.map_or(Duration::from_secs(20), |span| span.0),
        };
        let mut config = Self { host, streams: Vec::new(), source, files: Vec::new() };
        for (at, each) in stream.into_iter().enumerate() {
            let read = stream::read(each, folder, &config.streams, &mut config.files);
            config.streams.push(read.map_err(|(key, cause)| config.error_in(at, &key, cause))?);
        }
        if config.streams.is_empty() {
            return Err(config
                .source
                .error(&["stream"], "there is no [[stream]]; add one with a `name` and a [[stream.view]]"));
        }
        Ok(config)
    }

    fn error_in(&self, stream: usize, key: &[String], cause: String) -> Error {
        self.source.error(&[&["stream".into(), stream.to_string()], key].concat(), cause)
    }

    /// What is wrong with a stream, each at its line.
    pub fn problems(&self, stream: usize, problems: &[Problem]) -> Error {
        let located = problems.iter().map(|Problem { key, cause, .. }| match key.is_empty() {
            true => format!("stream {:?}: {cause}", self.streams[stream].name),
            false => self.error_in(stream, key, cause.clone()).to_string(),
        });
        anyhow!(located.collect::<Vec<_>>().join("\n\nerror: "))
    }

    /// The columns that a stream's views can read.
    pub fn columns(&self, at: usize) -> Result<Vec<weirhouse_types::Field>> {
        let mut stream = self.streams[at].clone();
        let decoder = stream.look_up_schemas().and_then(|()| stream.decoder());
        Ok(decoder.map_err(|problem| self.problems(at, &[problem]))?.fields().to_vec())
    }

    /// A stream's decoder and plugins, without Kafka or ClickHouse.
    pub fn program(&self, at: usize, sandbox: &Sandbox) -> Result<Program> {
        let mut stream = self.streams[at].clone();
        stream
            .look_up_schemas()
            .and_then(|()| Program::new(stream, sandbox))
            .map_err(|problem| self.problems(at, &[problem]))
    }
}
