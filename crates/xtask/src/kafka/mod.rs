//! Apache Kafka on loopback, librdkafka's built-in broker in its place, and a small client.

mod broker;
mod client;
mod producer;
mod properties;

use anyhow::{Context, Result};
pub use broker::Kafka;
pub use client::Brokers;
pub use producer::{Deliveries, Producer};
pub use properties::Listener;

use crate::built_in::BuiltIn;
use crate::tools;

/// Apache Kafka where it can be had, and else a stand-in.
pub enum AnyKafka {
    /// One broker of Apache Kafka.
    Real(Kafka),
    /// librdkafka's mock, on which no promise of delivery is tested.
    BuiltIn(BuiltIn),
}

impl AnyKafka {
    /// Starts Apache Kafka. If that cannot be installed, says so on stderr and starts the stand-in.
    pub fn start() -> Result<Self> {
        if let Err(error) = tools::kafka_jars() {
            eprintln!("Apache Kafka needs Java and Maven ({error:#}).");
            eprintln!("Using librdkafka's built-in broker, which is NOT real Kafka.");
            return Ok(Self::BuiltIn(BuiltIn::start()?));
        }
        Ok(Self::Real(Kafka::start()?))
    }

    /// Starts Apache Kafka, and fails if that cannot be installed.
    pub fn start_real() -> Result<Self> {
        tools::kafka_jars().context("Apache Kafka is required, and it needs Java and Maven")?;
        Ok(Self::Real(Kafka::start()?))
    }

    /// A client for whichever it is.
    pub fn brokers(&self) -> Brokers {
        match self {
            Self::Real(kafka) => kafka.brokers(),
            Self::BuiltIn(broker) => Brokers {
                address: broker.address().to_owned(),
                built_in: true,
            },
        }
    }
}
