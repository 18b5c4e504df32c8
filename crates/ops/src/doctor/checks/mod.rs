//! The checks. None of them does any I/O.

mod brokers;
mod drift;
mod group;
mod lag;
mod reloads;
mod replicas;
mod speed;
mod stuck;
mod tables;
mod versions;
mod workers;

pub(super) use reloads::unapplied_reloads;

use super::facts::Facts;
use super::verdict::{CheckError, Verdict};

type Check = fn(&Facts<'_>) -> Result<Verdict, CheckError>;

/// The checks of one stream, in the order of the report. Their names are public, and never change.
pub(super) const STREAM_CHECKS: [(&str, Check); 18] = [
    ("stuck_views", stuck::stuck_views),
    ("small_inserts", speed::small_inserts),
    ("rebalances", group::rebalances),
    ("workers", workers::worker_load),
    ("slow_views", speed::slow_views),
    ("kafka_errors", group::kafka_errors),
    ("lag", lag::lag),
    ("brokers", brokers::connections),
    ("racks", brokers::racks),
    ("targets", tables::targets),
    ("replicas", replicas::replicas),
    ("dead_letters", tables::dead_letters),
    ("retention", lag::retention),
    ("versions", versions::view_versions),
    ("reference_data", versions::reference_data),
    ("unknown_keys", drift::unknown_keys),
    ("members", group::members),
    ("paused_views", group::paused_views),
];
