//! The `[clickhouse]` section of the config, with defaults filled in.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

/// How to reach ClickHouse. It has no `Debug`, because it holds a password.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// The HTTP interfaces of servers that can stand in for each other. The first is tried first.
    pub urls: Vec<String>,
    /// The database of each table that the config names without one.
    pub database: String,
    /// The user that all queries and inserts run as.
    pub user: String,
    /// Sent in a header, and never in a URL.
    pub password: String,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// Applies to inserts. Queries and their replies are never compressed.
    pub compression: Compression,
    /// How long an insert, a mutation or a query of a table's rows may take on one server.
    pub insert_timeout: Duration,
    /// The cluster on which new tables are created, unless their database is Replicated.
    pub cluster: Option<String>,
    /// `None` leaves `insert_quorum` to the user's profile.
    pub quorum: Option<Quorum>,
}

/// How inserts are compressed on their way to ClickHouse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// LZ4, except on loopback, where it costs both sides more CPU than it saves.
    #[default]
    Auto,
    /// LZ4, even on loopback.
    Lz4,
    /// No compression, which saves CPU on a fast network.
    None,
}

/// How many replicas must have an insert's rows before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    /// More than half of the table's replicas.
    Majority,
    /// This many, counting the one that took the insert.
    Replicas(NonZeroU32),
}

/// Writes it as the value of `insert_quorum`.
impl fmt::Display for Quorum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Majority => formatter.write_str("auto"),
            Self::Replicas(count) => count.fmt(formatter),
        }
    }
}

/// Why no client can be made from some [`Settings`]. No message repeats a URL or a password.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// The list of URLs is empty.
    #[error("give at least one ClickHouse URL")]
    NoUrl,
    /// A URL does not parse, or its scheme is neither `http` nor `https`.
    #[error("a ClickHouse URL is that of its HTTP interface, such as http://127.0.0.1:8123")]
    NotHttp,
    /// A URL has a user, a password or a query, which would end up in logs.
    #[error(
        "a ClickHouse URL takes no credentials or query; use `user`, `password` and `database`"
    )]
    CredentialsInUrl,
    /// The user or the password cannot be put into an HTTP header.
    #[error("`user` and `password` cannot hold a line end or another control character")]
    ControlCharacter,
    /// The `ca_file` cannot be opened or read.
    #[error("cannot read {}: {cause}", path.display())]
    UnreadableCaFile {
        /// The file, as the settings have it.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// The `ca_file` is empty, or is not PEM.
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    /// The TLS library could not be set up.
    #[error(transparent)]
    Tls(#[from] native_tls::Error),
}
