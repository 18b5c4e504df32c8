//! What stands in for the host in a native test, where `cargo test` runs a plugin with no sandbox.
//!
//! | To | Call |
//! |---|---|
//! | Give the plugin a file | [`set_file`], [`set_table`], [`set_addresses`] |
//! | See what it counted | [`counter`] |
//! | See what table it suggested | [`suggested_table`] |
//!
//! Each thread, and so each test, starts with no files and no counts, and with the same random
//! numbers. Those are not the ones that the host gives. A build for WebAssembly lacks this module.

pub(crate) mod files;
pub(crate) mod host;

pub use files::{set_addresses, set_file, set_table};
pub use host::{SuggestedTable, counter, suggested_table};
