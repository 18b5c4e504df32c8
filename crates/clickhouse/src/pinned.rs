//! The settings that every insert carries, since a user's profile could otherwise break a promise.
//!
//! `docs/delivery.md` gives the reason for each.

use std::collections::BTreeMap;

use crate::{Hazard, Settings};

/// Without these, an acknowledged insert may not be stored as it was sent.
const AGAINST_LOSS: [(&str, &str); 10] = [
    ("wait_for_async_insert", "1"),
    ("materialized_views_ignore_errors", "0"),
    ("ignore_materialized_views_with_dropped_target_table", "0"),
    ("timeout_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("distributed_foreground_insert", "1"),
    ("insert_distributed_sync", "1"),
    ("insert_shard_id", "0"),
    ("skip_unavailable_shards", "0"),
];
/// Without these, a retry may be stored again.
const FOR_DEDUPLICATION: [(&str, &str); 4] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
];
/// With no token a table would go by the rows' content, and drop messages that are equal.
const WITHOUT_TOKEN: [(&str, &str); 3] = [
    ("insert_deduplicate", "0"),
    ("deduplicate_insert", "disable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "0"),
];
/// How the block is read and cut, and how the reply is sent.
const FOR_THE_REQUEST: [(&str, &str); 13] = [
    ("use_strict_insert_block_limits", "0"),
    ("input_format_max_block_wait_ms", "0"),
    ("max_insert_threads", "1"),
    ("min_insert_block_size_rows", "1048449"),
    ("min_insert_block_size_bytes", "268402944"),
    ("send_progress_in_http_headers", "0"),
    ("input_format_native_allow_types_conversion", "0"),
    ("input_format_skip_unknown_fields", "0"),
    ("input_format_null_as_default", "1"),
    ("input_format_defaults_for_omitted_fields", "1"),
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("max_partitions_per_insert_block", "0"),
];
/// By default a replica that has lost ZooKeeper keeps an insert for minutes, while another could take it.
const KEEPER_RETRIES_WITH_FAILOVER: &str = "2";

pub(crate) type Pinned = BTreeMap<&'static str, String>;

pub(crate) fn for_inserts(settings: &Settings) -> Pinned {
    let fixed = AGAINST_LOSS
        .iter()
        .chain(&FOR_DEDUPLICATION)
        .chain(&FOR_THE_REQUEST);
    let mut pinned: Pinned = fixed
        .map(|&(name, value)| (name, value.to_owned()))
        .collect();
    if settings.urls.len() > 1 {
        pinned.insert(
            "insert_keeper_max_retries",
            KEEPER_RETRIES_WITH_FAILOVER.into(),
        );
    }
    if let Some(quorum) = settings.quorum {
        pinned.insert("insert_quorum", quorum.to_string());
        pinned.insert("insert_quorum_parallel", "1".into());
        // The server's own error says more than our timeout would.
        let timeout = settings.insert_timeout / 2;
        pinned.insert("insert_quorum_timeout", timeout.as_millis().to_string());
    }
    pinned
}

pub(crate) fn turn_off_deduplication(pinned: &mut Pinned) {
    for (name, value) in WITHOUT_TOKEN {
        if let Some(pinned_value) = pinned.get_mut(name) {
            *pinned_value = value.into();
        }
    }
}

/// What it risks if a shard has another value for a pinned setting.
pub(crate) fn hazard_on_shard(name: &str) -> Option<Hazard> {
    let is_in = |settings: &[(&str, &str)]| settings.iter().any(|(other, _)| *other == name);
    if name == "skip_unavailable_shards" || name.contains("distributed") {
        // Only a second Distributed table would read these.
        None
    } else if is_in(&AGAINST_LOSS) || name == "insert_quorum" {
        Some(Hazard::Unusable)
    } else if is_in(&FOR_DEDUPLICATION) {
        Some(Hazard::Repeats)
    } else {
        None
    }
}
