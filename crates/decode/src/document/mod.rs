//! Reads the values of a message in order. Nothing here knows of a stream's columns.
//!
//! `source` defines how a document is read. `json` reads JSON text in that way, and `tape` a list of
//! tokens that a binary format has written. `bytes` has the small steps that formats share.

pub(crate) mod bytes;
pub(crate) mod error;
pub(crate) mod json;
pub(crate) mod source;
pub(crate) mod tape;
