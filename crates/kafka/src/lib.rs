//! Group membership, fetching and the admin API.
//!
//! A [`Member`] joins the group and commits, and fetches nothing. [`FetchClient`]s fetch, and belong to
//! no group. So a view that is behind, or a block being replayed, reads exactly as the live views do, and
//! librdkafka's batch call never meets a rebalance.

#![deny(unsafe_code)]

mod cluster;
mod error;
mod fetch;
#[allow(unsafe_code)]
mod ffi;
mod member;
mod properties;
mod statistics;
mod token;
mod unclaimed;

pub use cluster::{Cluster, Retention};
pub use error::Error;
pub use fetch::{FetchClient, FetchQueue};
pub use ffi::{
    Collector, Fetched, GroupMember, Keeping, Received, Record, Topic, Waker, expect_members,
    when_threads_are_many,
};
pub use member::{GroupEvent, Member};
pub use properties::{
    FetchOptions, LARGEST_FETCH, MESSAGE_OVERHEAD, Settings, check_property, queue_bytes,
};
pub use statistics::{Connection, connections};
pub use token::TokenCommand;
