//! The settings that every insert carries, since a user's profile could otherwise break a promise.
//!
//! `docs/delivery.md` gives the reason for each.

use std::collections::BTreeMap;

use crate::settings::Settings;

/// Values for ClickHouse's settings, by name, to send with a request.
pub(crate) type QuerySettings = BTreeMap<&'static str, String>;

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

/// A replica that loses ZooKeeper while it commits a part must wait to learn how that ended. If it
/// gives up, it shows the part for five minutes, beside the one that a retry stores.
///
/// Twenty retries take over two minutes, so a Distributed table must pass such a replica by.
const FOR_LOSS_OF_ZOOKEEPER: [(&str, &str); 2] = [
    ("insert_keeper_max_retries", "20"),
    ("distributed_insert_skip_read_only_replicas", "1"),
];

/// Given no token, a table would deduplicate by the rows' content, and drop messages that are equal.
const WITHOUT_TOKEN: [(&str, &str); 4] = [
    ("deduplicate_insert_select", "disable"),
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

/// With these, a view's `sql` gives all its rows as one block, however they are ordered. So each table partition
/// and each shard gets one part under the token, and an insert that fails in the SQL has stored nothing.
///
/// One thread also keeps the rows in the order in which they were sent.
const FOR_ONE_BLOCK: [(&str, &str); 17] = [
    ("max_threads", "1"),
    ("max_block_size", "1000000000"),
    ("min_insert_block_size_rows", "4000000000"),
    ("min_insert_block_size_bytes", "1000000000000"),
    ("max_joined_block_size_rows", "0"),
    ("max_joined_block_size_bytes", "0"),
    ("group_by_two_level_threshold", "0"),
    ("group_by_two_level_threshold_bytes", "0"),
    ("max_bytes_before_external_group_by", "0"),
    ("max_bytes_ratio_before_external_group_by", "0"),
    ("max_bytes_before_external_sort", "0"),
    ("max_bytes_ratio_before_external_sort", "0"),
    ("max_bytes_before_external_join", "0"),
    ("max_bytes_ratio_before_external_join", "0"),
    ("prefer_external_sort_block_bytes", "0"),
    ("parallel_distributed_insert_select", "0"),
    ("deduplicate_insert_select", "enable_when_possible"),
];

/// Without these, a query may leave rows out, and not say so.
pub(crate) const FOR_WHOLE_RESULT: [(&str, &str); 12] = [
    ("skip_unavailable_shards", "0"),
    ("result_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("distinct_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("join_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("transfer_overflow_mode", "throw"),
    ("limit", "0"),
    ("offset", "0"),
];

/// A cached result would be that of other rows.
const WITHOUT_CACHE: (&str, &str) = ("use_query_cache", "0");

/// The settings for an insert with a token. A server may not know all of them.
pub(crate) fn for_config(config: &Settings) -> QuerySettings {
    let mut settings: QuerySettings = AGAINST_LOSS
        .into_iter()
        .chain(FOR_DEDUPLICATION)
        .chain(FOR_LOSS_OF_ZOOKEEPER)
        .chain(FOR_THE_REQUEST)
        .map(|(name, value)| (name, value.to_owned()))
        .collect();

    if let Some(quorum) = config.quorum {
        settings.insert("insert_quorum", quorum.to_string());
        settings.insert("insert_quorum_parallel", "1".to_owned());
        // The server should give up first, since its error says more than our timeout would.
        let timeout = config.insert_timeout / 2;
        settings.insert("insert_quorum_timeout", timeout.as_millis().to_string());
    }
    settings
}

/// What an insert with a view's `sql` sets as well. They take the place of any others of the same name.
pub(crate) fn for_query() -> QuerySettings {
    let settings = FOR_ONE_BLOCK
        .into_iter()
        .chain(FOR_WHOLE_RESULT)
        .chain([WITHOUT_CACHE]);
    settings
        .map(|(name, value)| (name, value.to_owned()))
        .collect()
}

/// Whether an insert with a view's `sql` depends on this setting.
pub(crate) fn is_pinned(setting: &str) -> bool {
    prevents_loss(setting) || prevents_duplicates(setting) || for_query().contains_key(setting)
}

/// Adapts the settings to an insert without a token. It adds none, as the server may not know them.
pub(crate) fn turn_off_deduplication(settings: &mut QuerySettings) {
    for (name, off) in WITHOUT_TOKEN {
        if let Some(value) = settings.get_mut(name) {
            *value = off.to_owned();
        }
    }
}

/// Whether another value for this setting could lose acknowledged rows.
pub(crate) fn prevents_loss(setting: &str) -> bool {
    setting == "insert_quorum" || AGAINST_LOSS.iter().any(|(name, _)| *name == setting)
}

/// Whether another value for this setting could store a retry twice.
pub(crate) fn prevents_duplicates(setting: &str) -> bool {
    FOR_DEDUPLICATION.iter().any(|(name, _)| *name == setting)
}
