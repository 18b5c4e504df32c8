//! `verify` and `trace`, which compare Kafka with the tables, and `view repair`, which mends them.

mod differences;
mod engines;
mod repair;
mod trace;

use serde_json::Value;

use crate::rig::Rig;

/// The columns by which a table's rows are told apart.
const PLACE: &str = "_partition UInt64, _offset UInt64";

/// The report of `verify`, whose exit code must say the same as it does.
#[track_caller]
fn verify(rig: &Rig, arguments: &str) -> Value {
    let mut command = rig.command(&format!("verify {arguments} --json"));
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&log);

    let code = i32::from(report["agrees"] != true);
    assert_eq!(output.status.code(), Some(code), "{report:#}\n{log}");
    report
}

/// Each difference as `kind rows partition:from..to`.
fn differences(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for difference in report["differences"].as_array().unwrap() {
        let kind = difference["kind"].as_str().unwrap();
        let [rows, partition, from, to] =
            ["rows", "partition", "from", "to"].map(|key| &difference[key]);
        lines.push(format!("{kind} {rows} {partition}:{from}..{to}"));
    }
    lines
}

/// Asserts that nothing differs, and that nothing is left unproven.
#[track_caller]
fn assert_proven(rig: &Rig, arguments: &str) -> Value {
    let report = verify(rig, arguments);
    assert_eq!(report["agrees"], true, "{report:#}");
    assert_eq!(report["unproven"], Value::Array(Vec::new()), "{report:#}");
    report
}

/// Runs an `ALTER TABLE` that changes rows, and waits for it.
#[track_caller]
fn mutate(rig: &Rig, table_and_action: &str) {
    rig.query(&format!(
        "ALTER TABLE {table_and_action} SETTINGS mutations_sync = 2"
    ));
}
