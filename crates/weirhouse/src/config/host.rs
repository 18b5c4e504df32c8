//! Checks the sections that hold for the whole process, and fills in their defaults.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weirhouse_kafka::TokenCommand;
use weirhouse_ledger::MetadataLimit;
use weirhouse_runtime::HostConfig;

use super::error::{KeyError, SettingError};
use super::file;

const DEFAULT_BROKERS: &str = "127.0.0.1:9092";
const DEFAULT_CLICKHOUSE_URL: &str = "http://127.0.0.1:8123";
const DEFAULT_INSERT_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_DEAD_LETTER_TABLE: &str = "weirhouse_dead_letters";
const DEFAULT_ADMIN_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9712);
const DEFAULT_STALL: Duration = Duration::from_secs(30);
const DEFAULT_MEMORY: usize = 192 << 20;
const DEFAULT_DRAIN: Duration = Duration::from_secs(20);

const MAX_STALL: Duration = Duration::from_secs(300);
const MIN_MEMORY: usize = 8 << 20;
const MAX_WORKERS: usize = 1024;
/// From what one view needs, to the longest string of Kafka's protocol.
const METADATA_BYTES: RangeInclusive<usize> = 256..=32_767;

/// The `[admin]` section.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct AdminConfig {
    /// `None` if the admin server is off.
    pub listen: Option<SocketAddr>,
    /// How long a view's lag may grow with nothing stored before the host is not ready.
    pub stall: Duration,
}

pub(super) fn admin_config(admin: &file::Admin) -> AdminConfig {
    let stall = admin.stall.map_or(DEFAULT_STALL, |span| span.0);
    AdminConfig {
        listen: admin
            .listen
            .map_or(Some(DEFAULT_ADMIN_ADDRESS), |listen| listen.0),
        stall: stall.min(MAX_STALL),
    }
}

/// `folder` is the config's.
pub(super) fn host_config(file: &file::File, folder: &Path) -> Result<HostConfig, KeyError> {
    let kafka = kafka_settings(&file.kafka, folder)?;
    let metadata_limit = metadata_limit(&file.kafka)?;

    let host = &file.host;
    let memory = host.memory.map_or(DEFAULT_MEMORY, |size| size.0);
    if memory < MIN_MEMORY {
        return Err(SettingError::TooLittleMemory.at(&["host", "memory"]));
    }
    let workers = match host.workers {
        Some(workers) => workers.get(),
        None => std::thread::available_parallelism().map_or(1, usize::from),
    };
    let state_dir = match &host.state_dir {
        Some(path) => folder.join(path),
        None => default_state_dir(),
    };

    let dead_letter_table = file.dead_letters.table.as_deref();
    Ok(HostConfig {
        kafka,
        metadata_limit,
        clickhouse: clickhouse_settings(&file.clickhouse, folder),
        dead_letter_table: dead_letter_table
            .unwrap_or(DEFAULT_DEAD_LETTER_TABLE)
            .into(),
        dead_letter_ttl: file.dead_letters.ttl.map(|age| age.0),
        workers: workers.min(MAX_WORKERS),
        memory,
        state_dir,
        drain: host.drain.map_or(DEFAULT_DRAIN, |span| span.0),
    })
}

/// The folder that systemd gives a service, or else one under the user's own.
pub(crate) fn default_state_dir() -> PathBuf {
    if let Some(folder) = path_from_environment("STATE_DIRECTORY") {
        folder
    } else if let Some(state_home) = path_from_environment("XDG_STATE_HOME") {
        state_home.join("weirhouse")
    } else if let Some(home) = path_from_environment("HOME") {
        home.join(".local/state/weirhouse")
    } else {
        PathBuf::from(".weirhouse")
    }
}

fn path_from_environment(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn kafka_settings(
    kafka: &file::Kafka,
    folder: &Path,
) -> Result<weirhouse_kafka::Settings, KeyError> {
    let mut properties = BTreeMap::new();
    flatten_properties("", &kafka.properties, &mut properties);
    for (name, value) in &properties {
        if let Err(cause) = weirhouse_kafka::check_property(name, value) {
            let error = SettingError::KafkaProperty(cause.into());
            return Err(error.at(&["kafka", "properties", name]));
        }
    }

    let token_command = match kafka.token_command.as_deref() {
        Some([program, arguments @ ..]) => {
            let program = locate_program(program, folder);
            Some(TokenCommand::new(program, arguments.to_vec()))
        }
        Some([]) => return Err(SettingError::EmptyTokenCommand.at(&["kafka", "token_command"])),
        None => None,
    };
    let brokers = match kafka.brokers.clone() {
        Some(brokers) => brokers.into_list().join(","),
        None => DEFAULT_BROKERS.into(),
    };
    Ok(weirhouse_kafka::Settings {
        brokers,
        properties,
        token_command,
    })
}

/// An unquoted `session.timeout.ms = 1` is nested tables to TOML, and one name to librdkafka.
fn flatten_properties(
    prefix: &str,
    table: &toml::Table,
    properties: &mut BTreeMap<String, String>,
) {
    for (key, value) in table {
        let name = format!("{prefix}{key}");
        match value {
            toml::Value::Table(inner) => flatten_properties(&format!("{name}."), inner, properties),
            toml::Value::String(text) => {
                properties.insert(name, text.clone());
            }
            other => {
                properties.insert(name, other.to_string());
            }
        }
    }
}

/// A bare name is looked for on PATH, and a path is relative to the config.
fn locate_program(program: &str, folder: &Path) -> PathBuf {
    if program.contains('/') {
        folder.join(program)
    } else {
        program.into()
    }
}

fn metadata_limit(kafka: &file::Kafka) -> Result<MetadataLimit, KeyError> {
    let Some(bytes) = kafka.commit_metadata_bytes else {
        return Ok(MetadataLimit::default());
    };
    if !METADATA_BYTES.contains(&bytes) {
        let error = SettingError::MetadataLimit {
            allowed: METADATA_BYTES,
        };
        return Err(error.at(&["kafka", "commit_metadata_bytes"]));
    }
    Ok(MetadataLimit(bytes))
}

fn clickhouse_settings(
    clickhouse: &file::ClickHouse,
    folder: &Path,
) -> weirhouse_clickhouse::Settings {
    let urls = match clickhouse.url.clone() {
        Some(urls) => urls.into_list(),
        None => vec![DEFAULT_CLICKHOUSE_URL.into()],
    };
    weirhouse_clickhouse::Settings {
        urls,
        database: clickhouse.database.as_deref().unwrap_or("default").into(),
        user: clickhouse.user.as_deref().unwrap_or("default").into(),
        password: clickhouse.password.0.clone(),
        ca_file: clickhouse.ca_file.as_ref().map(|path| folder.join(path)),
        compression: clickhouse.compression,
        cluster: clickhouse.cluster.clone(),
        quorum: clickhouse.quorum.map(|size| size.0),
        insert_timeout: clickhouse
            .insert_timeout
            .map_or(DEFAULT_INSERT_TIMEOUT, |span| span.0),
    }
}
