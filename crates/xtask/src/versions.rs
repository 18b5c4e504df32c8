//! Which versions of the servers are started. The choice reaches the tests in their environment.

use std::env;

use anyhow::{Result, anyhow};
use clap::ValueEnum;

/// The environment variable that chooses a [`KafkaVersion`]: `2.7`, `3.9` or `4`.
pub const KAFKA_VARIABLE: &str = "TEST_KAFKA_VERSION";
/// The environment variable that chooses a [`ClickHouseVersion`]: `24.8`, `25.8` or `26.11`.
pub const CLICKHOUSE_VARIABLE: &str = "TEST_CLICKHOUSE_VERSION";

/// A version of Apache Kafka that the tests can run on.
#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub enum KafkaVersion {
    /// It runs on ZooKeeper, and has no topic ids.
    #[value(name = "2.7")]
    V2_7,
    /// The last of version 3. It runs on KRaft here.
    #[value(name = "3.9")]
    V3_9,
    /// The default, on which every test runs.
    #[default]
    #[value(name = "4")]
    V4,
}

impl KafkaVersion {
    /// The version that [`KAFKA_VARIABLE`] names, or the default if that is not set.
    pub fn chosen() -> Result<Self> {
        from_environment(KAFKA_VARIABLE)
    }

    /// The exact release that is downloaded.
    pub fn release(self) -> &'static str {
        match self {
            Self::V2_7 => "2.7.2",
            Self::V3_9 => "3.9.1",
            Self::V4 => "4.2.1",
        }
    }

    /// Whether its brokers elect their own controller, and so need no ZooKeeper.
    pub fn has_kraft(self) -> bool {
        self != Self::V2_7
    }
}

/// A version of ClickHouse that the tests can run on.
#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub enum ClickHouseVersion {
    /// The oldest that is tested.
    #[value(name = "24.8")]
    V24_8,
    /// The newest whose Python wheel holds the full server, which can replicate.
    #[value(name = "25.8")]
    V25_8,
    /// The default. Its wheel cannot replicate, so clusters run 25.8 instead.
    #[default]
    #[value(name = "26.11")]
    V26_11,
}

impl ClickHouseVersion {
    /// The version that [`CLICKHOUSE_VARIABLE`] names, or the default if that is not set.
    pub fn chosen() -> Result<Self> {
        from_environment(CLICKHOUSE_VARIABLE)
    }

    /// The version of the `chdb` wheel whose full server is nearest to this one.
    pub fn full_server_wheel(self) -> &'static str {
        match self {
            Self::V24_8 => "3.2.0",
            Self::V25_8 | Self::V26_11 => "3.7.2",
        }
    }
}

fn from_environment<Version: ValueEnum + Default>(variable: &str) -> Result<Version> {
    let Ok(name) = env::var(variable) else {
        return Ok(Version::default());
    };
    let ignore_case = false;
    Version::from_str(&name, ignore_case).map_err(|error| anyhow!("{variable}: {error}"))
}
