//! A ClickHouse server on loopback, and a small client.

mod client;
mod server;

pub use client::Sql;
pub(crate) use server::replica_xml;
pub use server::{ClickHouse, KAFKA_ENGINE_BACKOFF};
