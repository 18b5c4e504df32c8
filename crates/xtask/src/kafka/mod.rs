//! Apache Kafka on loopback, librdkafka's built-in broker in its place, and a small client.

mod broker;
mod client;

use anyhow::Result;
pub use broker::{Kafka, Listener};
pub use client::{Brokers, Deliveries, Producer};

use crate::built_in::BuiltIn;
use crate::tools;

/// Apache Kafka where it can be had, and else librdkafka's built-in broker, which proves no promise.
pub enum AnyKafka {
    Real(Kafka),
    BuiltIn(BuiltIn),
}

impl AnyKafka {
    pub fn start(require_real: bool) -> Result<Self> {
        match tools::kafka_jars() {
            Ok(_) => Kafka::start().map(Self::Real),
            Err(error) if require_real => {
                Err(error.context("Apache Kafka is required, and it needs Java and Maven"))
            }
            Err(error) => {
                eprintln!(
                    "Apache Kafka needs Java and Maven ({error:#}).\nUsing librdkafka's built-in broker, which is NOT real Kafka."
                );
                BuiltIn::start().map(Self::BuiltIn)
            }
        }
    }

    pub fn brokers(&self) -> Brokers {
        match self {
            Self::Real(kafka) => kafka.brokers(),
            Self::BuiltIn(broker) => Brokers {
                address: broker.address.clone(),
                built_in: true,
            },
        }
    }
}
