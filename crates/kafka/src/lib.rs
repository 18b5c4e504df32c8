//! Group membership, bulk reading and the schema registry client.
//!
//! A [`Member`] joins the group and commits, and fetches nothing. [`Reader`]s fetch, and belong to no
//! group. So a view that is behind, or a block being replayed, reads exactly as the live views do, and
//! librdkafka's batch call never meets a rebalance.
//!
//! The crate calls librdkafka through `rdkafka::bindings`: the safe wrapper has no batch call, no topic
//! ids, and no way to finish a revoke later.

mod admin;
mod client;
mod cluster;
mod member;
mod properties;
mod reader;
mod registry;
mod statistics;

pub use admin::{GroupMember, Retention, Topic};
pub use client::{Error, Waker};
pub use cluster::{Cluster, Committed, Position};
pub use member::{GroupEvent, Member};
pub use properties::{Settings, check_property};
pub use reader::{Fetched, Reader, Record};
pub use registry::{Registry, RegistryError, RegistrySettings, Schema};
pub use statistics::{Connection, connections};
