//! Runs plugins under limits, and checks everything that they return.
//!
//! [`Sandbox::load`] compiles a [`Plugin`]. With a step's config that becomes a [`Transform`], which
//! any number of threads can use. A [`Run`] takes one batch through it, and finds the rows that make
//! it fail.
//!
//! A *guest* is the plugin's code while it runs. Nothing that a guest declares or returns is trusted.

#![deny(unsafe_code)]

mod cache;
mod counters;
mod cpu_time;
mod declaration;
mod engine;
mod error;
mod files;
mod guest;
mod input;
mod instance;
mod limits;
mod log;
mod output;
mod plan;
mod plugin;
mod random;
mod run;
mod schema;
mod stdio;
#[cfg(test)]
mod test_plugin;
mod transform;
mod trap;
mod wasi;
// Generated code. It is public for the fuzzer, which stands in for a guest.
#[allow(missing_docs, unsafe_code)]
#[doc(hidden)]
pub mod wit;

pub use counters::Counters;
pub use cpu_time::cpu_time;
pub use declaration::{Declaration, DeclaredOutput, TableSuggestion};
pub use engine::Sandbox;
pub use error::{BrokenPluginError, CallError, PluginError, UnusablePluginError};
pub use files::Files;
pub use limits::{Limits, Room};
pub use output::{OutputError, Piece, Rows, RowsError};
pub use plan::{ColumnUse, Output, Plan, PlanError, list_fields};
pub use plugin::Plugin;
pub use random::{RowId, RowIds};
pub use run::{Outcome, Progress, RowFailurePolicy, Run};
pub use schema::{ColumnError, SchemaError};
pub use transform::{Transform, TransformSettings};
pub use trap::TrapError;
pub use wit::CONTRACT;
pub use wit::host::{MergeFunction, MergedColumn, TableEngine, Versioning};
