//! From messages to the rows of tables: decode once, run each view's plugin, convert to the tables'
//! types.
//!
//! It does no I/O. `run`, `try`, `check --sample` and every replay go through [`SliceRun`], so they
//! give the same rows and the same rejects.
//!
//! A [`Batch`] of messages can become far more rows than fit in memory. So it is run in *slices*,
//! each within a memory limit, and a [`Pace`] learns how many messages a slice can take.
//!
//! A *reject* is a row or a message that cannot be stored, and becomes a `DeadLetter`. A slice's limit
//! is *final* when it is the most that one message ever gets. What overflows it is rejected, whereas
//! under any other limit the slice is run again, smaller or with more memory.

mod batch;
mod batch_run;
mod config;
mod convert;
mod counts;
mod dead_letter;
mod error;
mod pace;
mod program;
mod recipe;
mod selection;
mod slice;
mod view;
mod view_run;

pub use batch::{Batch, Output, ViewOutput};
pub use batch_run::BatchRun;
pub use config::{ConfigError, Delivery, Replay, ViewConfig};
pub use counts::Counts;
pub use dead_letter::{DeadLetter, Reject, Stage};
pub use error::TransformError;
pub use pace::{Pace, Slice};
pub use program::Program;
pub use recipe::{Recipe, hex_digest};
pub use selection::WantedRows;
pub use slice::{CpuTimes, SliceRun, Step};
pub use view::{Target, View};
