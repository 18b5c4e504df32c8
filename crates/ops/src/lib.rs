//! What an operator runs, outside the running hosts. Every call here blocks until it is done.

pub mod accept;
pub mod backfill;
mod batches;
mod connections;
pub mod cursors;
pub mod ddl;
pub mod dead_letters;
pub mod doctor;
mod group;
pub mod hosts;
pub mod import;
pub mod limits;
pub mod sample;
pub mod status;
pub mod text;
pub mod trial;

pub use connections::{ConnectError, Connections};
