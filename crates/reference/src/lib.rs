//! Reference data: one version of a file or of a query's result, held once for all workers.
//!
//! [`ReferenceData`] owns the bytes, and serves the `files` interface of the plugin contract. It
//! does no I/O and never changes. [`ReferenceData::open_table`] gives a [`Table`], which looks rows
//! up by key.
//!
//! Rows are never copied out of the bytes in advance. A text format gets an index from the hash of
//! each key to where its row starts, and a look-up parses that one row. A MaxMind DB file is an
//! index already.
//!
//! | Module | Job |
//! |---|---|
//! | `data` | The public types, and the tables that have been opened |
//! | `text` | CSV, TSV, JSON Lines and query results: their rows, columns and indexes |
//! | `mmdb` | MaxMind DB files |
//! | `object` | The JSON object that a look-up returns |

mod data;
mod error;
mod format;
mod mmdb;
mod object;
mod text;

pub use data::{DataColumn, ReferenceData, Table};
pub use error::DataError;
pub use format::DataFormat;
