//! The only driver: queues, workers, blocks and dead letters.
//!
//! A [`Host`] turns each [`StreamConfig`] into a [`Program`], and runs it on a thread of its own. That
//! thread carries out what the ledger decides, and hands CPU work to the pool and inserts to tokio.

mod batch;
mod block;
mod config;
mod dead_letters;
mod host;
pub mod jobs;
mod memory;
mod pool;
mod program;
mod ranges;
mod recipe;
mod replay;
pub mod status;
mod stream;
mod targets;

pub use config::{Delivery, HostConfig, Problem, ProblemKind, Replay, StreamConfig, ViewConfig};
pub use host::{Checked, Host};
pub use pool::STACK_BYTES;
pub use program::{Program, View};
pub use stream::{Control, Ending, Stream};
