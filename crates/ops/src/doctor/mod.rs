//! Says what is wrong with a deployment, and what to do about it.
//!
//! `gather` asks Kafka, ClickHouse and the running hosts, and fills in the `Facts` of a stream. Each check in `checks`
//! is a function of those facts alone, so it is tested with no server. A [`Report`] collects their verdicts.
//!
//! To add a check, write its function in `checks`, list it in `checks::STREAM_CHECKS`, and describe it in
//! `docs/monitoring.md`.

mod checks;
mod facts;
mod gather;
mod report;
mod verdict;

pub use report::Report;
