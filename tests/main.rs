//! End-to-end tests: the built binary, on real ClickHouse and real Kafka.
//!
//! They use the services at `KAFKA_BROKERS` and `CLICKHOUSE_URL`, which `cargo xtask test` sets, or
//! else start their own. To read or write a test, begin with the docs of [`rig`].
//!
//! `cargo xtask test` selects and skips tests by fragments of their paths, such as `inserts::` and
//! `javascript`. Look at `crates/xtask/src/test.rs` before you rename a module or a test.

mod admin_page;
mod alerts;
mod built_in_broker;
mod column_types;
mod config;
mod differential;
mod formats;
mod known_pitfalls;
mod manual;
mod plugins;
mod reference;
mod rig;
mod sandbox;
mod steps;
mod tables;
mod value_cases;
mod values;

/// These test a promise, or need what librdkafka's built-in broker lacks.
mod on_real_kafka {
    mod access_log;
    mod admin;
    mod borrowed_messages;
    mod cdc;
    mod chains;
    mod changed_tables;
    mod clicks;
    mod closed_output;
    mod cluster_checks;
    mod cluster_tables;
    mod cursors;
    mod doctor;
    mod drift;
    mod groups;
    mod health;
    mod import;
    mod init;
    mod inserts;
    mod isolation;
    mod letter_filters;
    mod live_edits;
    mod lost_logs;
    mod manual;
    mod memory;
    mod offsets;
    mod older_servers;
    mod otlp;
    mod proxies;
    mod reference_data;
    mod refused_rows;
    mod reloads;
    mod replicas;
    mod restarts;
    mod routing;
    mod scale;
    mod security;
    mod sorted_blocks;
    mod sql_views;
    mod token_command;
    mod topic_patterns;
    mod topics;
    mod upgrade;
    mod verify;
    mod view_lifecycle;
    mod views;
}
