//! The I/O behind routed views: it lists, reads, creates and alters their tables.
//!
//! `weirhouse_transform`'s module of this name says how rows find their tables, and why a replay finds the same.

mod error;
mod listing;
mod needs;

pub use listing::routed_tables;
pub(crate) use listing::{
    earlier_table_lists, fill_table_lists, have_table_lists_changed, server_place,
};
pub(crate) use needs::{TableLocks, TableWork};
pub use needs::{check_routed_tables, meet_needs};
