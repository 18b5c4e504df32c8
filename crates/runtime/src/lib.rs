//! The running host. `docs/architecture.md` shows how its parts fit together.
//!
//! | Part | Job |
//! |---|---|
//! | [`supervisor`] | Starts, reloads and stops each stream on its own |
//! | [`prepare`] | Checks a stream against Kafka and ClickHouse, and makes what it runs |
//! | `files` | Loads reference data, and notices its new versions |
//! | `coordinator` | One for each stream: group membership, the ledger and commits |
//! | [`fetcher`] | Moves fetched messages into each partition's ordered queue |
//! | `reader` | One for each set of views: has their batches run, and keeps them in order |
//! | [`routing`] | Reads, creates and alters the tables of routed views |
//! | [`scheduler`] | Shares the workers fairly |
//! | [`budget`] | The one pool of memory |
//! | [`sink`] | Encodes blocks and inserts them |
//! | `replay` | Makes an open block's rows again from Kafka |
//! | [`refusal`] | Finds the rows that ClickHouse refuses |
//! | `log_check` | Finds where a partition's log diverges from what a view has read |
//! | [`telemetry`] | Status and lag |
//!
//! Kafka, ClickHouse, the workers and the clock are [`Services`] that a [`Host`] is given, so the tests
//! run all the rest against models, on a virtual clock.
//!
//! Words that are used throughout:
//!
//! - A *batch* is consecutive messages of one partition. The fetcher calls it a *chunk*. Kafka's unit
//!   of compression is called a *record batch*.
//! - A *slice* is as much of a batch as fits a memory limit once it is rows.
//! - A *lane* is the views that read one partition together from one offset, and so share a decode.
//! - A *block* is the messages that are inserted together. It is *open* from its *sealing*, which fixes
//!   its *manifest* (its id and offset ranges), until it is known to be stored.
//! - The *ledger* is the state machine that decides when to read, seal, insert, retry and commit.
//! - An *account* counts the memory that one reader holds of the budget.

pub mod budget;
mod clock;
mod config;
mod coordinator;
mod error;
pub mod fetcher;
mod files;
pub mod group;
mod host;
mod log_check;
mod memory_plan;
pub mod prepare;
mod reader;
pub mod refusal;
mod replay;
pub mod routing;
pub mod scheduler;
pub mod sink;
pub mod supervisor;
pub mod telemetry;

pub use clock::Clock;
pub use config::{FileConfig, FileOrigin, HostConfig, StreamConfig};
pub use coordinator::{Ending, RunOptions, Until};
pub use error::{StreamError, StreamErrorKind};
pub use files::load_contents;
pub use host::{BlockingCalls, Host, HostError, Services};
pub use reader::Throttle;
pub use replay::{Surviving, surviving_ranges};
