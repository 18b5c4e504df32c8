//! The move from the Kafka engine and back, as `docs/migrating.md` has it.
//!
//! On the newest server a Kafka table that is dropped stays in its group until its session ends. So one test moves many
//! set-ups at once there, and the others that switch use the cluster, whose servers leave a group at once.

mod cluster;
mod comparison;
mod null_table;
mod refusals;
mod set_ups;

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use xtask::clickhouse::Sql;

use crate::rig::{Rig, assert_has, expect_success};

/// A switch refuses if a Kafka table with a macro in its group has appeared since the import, in any database. So the
/// tests that create Kafka tables on the shared cluster take turns.
fn take_turn_on_cluster() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs statements up to the first that fails, and returns its error.
///
/// The tests' newest build of ClickHouse answers the creation of a Kafka table with an error, although the table
/// exists and consumes.
fn try_script(sql: &Sql, script: &str) -> anyhow::Result<()> {
    for statement in script.split(";\n") {
        if statement.trim().is_empty() {
            continue;
        }
        if let Err(error) = sql.run(statement)
            && !error.to_string().contains("Shutdown was called")
        {
            return Err(error);
        }
    }
    Ok(())
}

#[track_caller]
fn run_script(sql: &Sql, script: &str) {
    if let Err(error) = try_script(sql, script) {
        panic!("{error}");
    }
}

/// The engine clause of a Kafka table on the rig's brokers. More settings may follow it, after a comma.
fn kafka_engine(rig: &Rig, topic: &str, group: &str, format: &str) -> String {
    let brokers = &rig.brokers.address;
    format!(
        "ENGINE = Kafka('{brokers}', '{topic}', '{group}', '{format}') SETTINGS kafka_flush_interval_ms = 500"
    )
}

/// Creates a topic whose name ends in `suffix`, with as many partitions as the rig's.
fn add_topic(rig: &Rig, suffix: &str) -> String {
    let topic = format!("{}-{suffix}", rig.name);
    rig.brokers
        .create_topic(&topic, rig.partitions, &[])
        .unwrap();
    topic
}

/// `weirhouse import`, on the rig's server.
fn import_command(rig: &Rig, arguments: &str) -> Command {
    let mut command = rig.folder.command(&format!("import {arguments}"));
    command.env("CLICKHOUSE_URL", &rig.sql.url);
    // A rig's own config, which the command reads if it is there, has these too.
    command.env("KAFKA_BROKERS", &rig.brokers.address);
    command.env("CLICKHOUSE_DATABASE", &rig.name);
    command
}

/// Imports into the folder `moved`, and makes its config the rig's. Returns what was printed.
#[track_caller]
fn import(rig: &Rig, arguments: &str) -> String {
    let report = expect_success(&mut import_command(
        rig,
        &format!("{arguments} --out moved"),
    ));
    let config = rig.folder.read("moved/weirhouse.toml") + "\n[admin]\nlisten = 'off'";
    rig.folder.write_config(&config);
    report
}

#[track_caller]
fn switch(rig: &Rig, sql: &Sql) {
    run_script(sql, &rig.folder.read("moved/switch.sql"));
}

#[track_caller]
fn go_back(rig: &Rig, sql: &Sql) {
    assert_has(&rig.run("import --check-back"), &["back.sql may be run"]);
    run_script(sql, &rig.folder.read("moved/back.sql"));
}

/// The line of JSON in what a command printed.
#[track_caller]
fn json_of(output: &str) -> Value {
    serde_json::from_str(output.lines().next().unwrap()).unwrap()
}
