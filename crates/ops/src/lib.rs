//! The work behind the commands that an operator runs beside the hosts.
//!
//! Nothing here parses arguments or prints: the `weirhouse` crate does that. Every call blocks until it is done, so
//! none may be made from an async task. Most begin with [`Connections`].
//!
//! | Module | Command | What it changes |
//! |---|---|---|
//! | [`status`], [`doctor`], [`hosts`] | `status`, `doctor` | Nothing |
//! | [`limits`], [`sample`] | `check` | Nothing |
//! | [`trial`] | `try` | Nothing |
//! | [`import`] | `import` | Nothing |
//! | [`peek`], [`init`], [`topic_sample`], [`recognition`] | `peek`, `init` | Nothing |
//! | [`verify`], [`trace`] | `verify`, `trace` | Nothing |
//! | [`ddl`] | `ddl` | Creates tables |
//! | [`pause`], [`cursors`], [`accept`] | `view pause`, `resume`, `rewind`, `skip` and `forget`, `accept-offsets` | A group's commits |
//! | [`backfill`] | `view backfill` | Inserts rows, as a [`job`] with a group of its own |
//! | [`repair`] | `view repair` | Deletes rows and dead letters, and then does the same |
//! | [`dead_letters`] | `dead-letters` | Inserts rows, and deletes dead letters |
//!
//! An operation that moves cursors has two steps. The first only reads, and gives a [`Move`] for each partition, which
//! the operator can review. The second carries them out.

pub mod accept;
pub mod backfill;
mod batches;
mod connections;
pub mod cursors;
pub mod ddl;
pub mod dead_letters;
pub mod doctor;
mod error;
mod group;
pub mod hosts;
pub mod import;
pub mod init;
pub mod job;
pub mod limits;
mod moves;
pub mod pause;
pub mod peek;
pub mod recognition;
pub mod repair;
mod requests;
pub mod sample;
pub mod selection;
pub mod status;
pub mod text;
pub mod topic_sample;
pub mod trace;
pub mod trial;
pub mod verify;

pub use batches::BatchError;
pub use connections::{ConnectError, Connections};
pub use moves::Move;
