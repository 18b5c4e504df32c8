//! Which versions of the servers are started. The choice passes to the tests in the environment.

use anyhow::{Result, anyhow};
use clap::ValueEnum;

pub const KAFKA_VARIABLE: &str = "TEST_KAFKA_VERSION";
pub const CLICKHOUSE_VARIABLE: &str = "TEST_CLICKHOUSE_VERSION";

#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub enum KafkaVersion {
    /// On ZooKeeper, and without topic ids.
    #[value(name = "2.7")]
    V2_7,
    #[value(name = "3.9")]
    V3_9,
    #[default]
    #[value(name = "4")]
    V4,
}

#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub enum ClickHouseVersion {
    #[value(name = "24.8")]
    V24_8,
    #[value(name = "25.8")]
    V25_8,
    /// It cannot replicate here, so clusters run 25.8.
    #[default]
    #[value(name = "26.11")]
    V26_11,
}

fn from_environment<Version: ValueEnum + Default>(variable: &str) -> Result<Version> {
    match std::env::var(variable) {
        Ok(name) => Version::from_str(&name, false).map_err(|error| anyhow!("{variable}: {error}")),
        Err(_) => Ok(Version::default()),
    }
}

impl KafkaVersion {
    pub fn chosen() -> Result<Self> {
        from_environment(KAFKA_VARIABLE)
    }

    pub fn release(self) -> &'static str {
        match self {
            Self::V2_7 => "2.7.2",
            Self::V3_9 => "3.9.1",
            Self::V4 => "4.2.1",
        }
    }
}

impl ClickHouseVersion {
    pub fn chosen() -> Result<Self> {
        from_environment(CLICKHOUSE_VARIABLE)
    }

    /// The version of the `chdb` wheel whose full server is nearest to it.
    pub fn full_server_wheel(self) -> &'static str {
        match self {
            Self::V24_8 => "3.2.0",
            Self::V25_8 | Self::V26_11 => "3.7.2",
        }
    }
}
