//! The `[clickhouse]` section of the config, with defaults filled in.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// LZ4, except on loopback, where it costs both sides more CPU than it saves.
    #[default]
    Auto,
    Lz4,
    None,
}

/// How many replicas must have an insert's rows before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    Majority,
    Replicas(NonZeroU32),
}

/// As the value of `insert_quorum`.
impl fmt::Display for Quorum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Majority => formatter.write_str("auto"),
            Self::Replicas(count) => count.fmt(formatter),
        }
    }
}

/// Has no `Debug`, because it holds a password.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub urls: Vec<String>,
    pub database: String,
    pub user: String,
    pub password: String,
    pub ca_file: Option<PathBuf>,
    pub compression: Compression,
    pub insert_timeout: Duration,
    /// Where new tables are created.
    pub cluster: Option<String>,
    pub quorum: Option<Quorum>,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("give at least one ClickHouse URL")]
    NoUrl,
    #[error("a ClickHouse URL is that of its HTTP interface, such as http://127.0.0.1:8123")]
    NotHttp,
    #[error(
        "a ClickHouse URL takes no credentials or query; use `user`, `password` and `database`"
    )]
    CredentialsInUrl,
    #[error("`user` and `password` cannot hold a line end or another control character")]
    ControlCharacter,
    #[error("cannot read {}: {cause}", path.display())]
    UnreadableCaFile {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    #[error(transparent)]
    Tls(#[from] native_tls::Error),
}
