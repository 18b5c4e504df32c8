//! Group membership, fetching and the admin API.
//!
//! A [`Member`] joins the group and commits, and fetches nothing. [`FetchClient`]s fetch, and belong to
//! no group. So a view that is behind, or a block being replayed, reads exactly as the live views do, and
//! librdkafka's batch call never meets a rebalance. A [`Cluster`] makes all other requests.

#![deny(unsafe_code)]

mod cluster;
mod collector;
mod error;
mod fetch_client;
mod fetch_queue;
#[allow(unsafe_code)]
mod ffi;
mod member;
#[cfg(test)]
mod mock_kafka;
mod other_groups;
mod properties;
mod settings;
mod short_thread;
mod sizes;
mod statistics;
mod token;
mod unclaimed;

pub use cluster::{Cluster, Retention};
pub use collector::{Collector, Record};
pub use error::Error;
pub use fetch_client::FetchClient;
pub use fetch_queue::{FetchQueue, Fetched, RecordStorage};
pub use ffi::admin::{Broker, GroupDescription, GroupMember, Topic};
pub use ffi::context::Received;
pub use ffi::queue::Waker;
pub use ffi::threads::{expect_members, when_threads_are_many};
pub use member::{GroupEvent, Member};
pub use other_groups::OtherGroups;
pub use properties::{PropertyError, check_property};
pub use settings::{FetchOptions, Settings};
pub use sizes::{LARGEST_FETCH, MESSAGE_OVERHEAD, queue_bytes};
pub use statistics::{Connection, connections};
pub use token::TokenCommand;
