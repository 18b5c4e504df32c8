//! Table metadata, Native blocks, inserts and error classes, on the official client.

mod binding;
mod deduplication;
mod error;
mod native;
mod server;
pub mod sql;
mod table;

pub use binding::Binding;
pub use deduplication::Deduplication;
pub use error::{Error, ErrorKind};
pub use native::Body;
pub use server::{Compression, Server, Settings};
pub use table::{Table, TableColumn, TableName};
