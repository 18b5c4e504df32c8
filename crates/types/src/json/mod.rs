//! Checks and writes JSON text. Decoding a JSON message is the `decode` crate's job.

pub(crate) mod check;
pub(crate) mod members;
mod write;

pub use write::write_json_string;
pub(crate) use write::{write_key, write_separator};
