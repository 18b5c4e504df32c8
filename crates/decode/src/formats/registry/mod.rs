//! Schemas that messages name by an id, as with Confluent's schema registry.
//!
//! `header` finds a message's id, `lookup` is how the caller supplies the schema, and `cache`
//! keeps what has been compiled. Fetching is the caller's job, since this crate does no I/O.

pub(super) mod cache;
mod error;
pub(crate) mod header;
pub(crate) mod lookup;
