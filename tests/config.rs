//! Mistakes in the config point at their line.

use crate::rig::{Folder, Rig, assert_has, expect_failure, plugin};

/// A valid config of five lines, which each case spoils.
const STREAM: &str = "[[stream]]\nname = 's'\ncolumns = 'n UInt8'\n[[stream.view]]\nname = 'v'\n";

/// The password in these configs, which no message may show.
const SECRET: &str = "hunter2";

/// Asserts that the config is refused, by a message that has each of `parts` and no secret.
#[track_caller]
fn assert_refused(config: &str, parts: &[&str]) {
    let folder = Folder::with_config(config);
    let error = expect_failure(&mut folder.command("try -"));
    assert_has(&error, parts);
    assert!(!error.contains(SECRET), "{error}");
}

#[test]
fn errors_give_the_line_and_the_cure_and_never_a_secret() {
    // In the stream's keys.
    assert_refused(
        &STREAM.replace("columns", "colums"),
        &["weirhouse.toml:3:1", "did you mean `columns`?"],
    );
    assert_refused(
        &STREAM.replace("columns", "kafka_group_name = 'g'\ncolumns"),
        &[":3:1", "did you mean `group`?"],
    );
    assert_refused(
        &STREAM.replace("columns", "format = 'jsno'\ncolumns"),
        &[":3:10", "did you mean `json`?"],
    );
    assert_refused(
        &STREAM.replace("columns", "flush = 5\ncolumns"),
        &[":3:9", "\"500ms\""],
    );
    assert_refused(
        &STREAM.replace("UInt8", "AggregateFunction(sum, Int32)"),
        &[
            ":3:11",
            "column \"n\": the type AggregateFunction is not supported",
        ],
    );
    assert_refused(
        &STREAM.replace("'s'", "'${NOT_SET}'"),
        &[":2:8", "NOT_SET is not set"],
    );

    // In its views and columns.
    assert_refused(
        &format!("{STREAM}plugin = 'absent.wasm'"),
        &[":6:10", "cannot read absent.wasm"],
    );
    let regex = plugin("regex");
    assert_refused(
        &format!("{STREAM}plugin = {regex:?}\nconfig = {{ nope = 1 }}"),
        &[":7:10", "its `config` is wrong"],
    );
    assert_refused(
        &format!("{STREAM}[[stream.view]]\nname = 'v'"),
        &[":7:8", "two views named"],
    );
    assert_refused(
        &format!("{STREAM}[stream.column.m]\nround = true"),
        &[":6:", "\"m\" is not one of the stream's `columns`"],
    );

    // On a line that holds a secret.
    assert_refused(
        &format!("{STREAM}[clickhouse]\npasword = '{SECRET}'"),
        &[":7:1", "did you mean `password`?"],
    );
    assert_refused(
        &format!("{STREAM}[clickhouse]\npassword = {SECRET}"),
        &[":7:12"],
    );
    assert_refused(
        &format!("{STREAM}[kafka.properties]\n'sasl.pasword' = '{SECRET}'"),
        &[":7:", "sasl.pasword"],
    );

    // Kafka properties that would break exactly-once delivery.
    assert_refused(
        &format!("{STREAM}[kafka.properties]\n'enable.auto.commit' = true"),
        &[":7:", "rows are not stored yet"],
    );
    assert_refused(
        &format!("{STREAM}[kafka.properties]\nauto.offset.reset = 'latest'"),
        &["skip or repeat", "`start`"],
    );
    assert_refused(
        &format!("{STREAM}[kafka.properties]\n'isolation.level' = 'read_uncommitted'"),
        &["aborted messages"],
    );
}

#[test]
fn check_reports_topics_and_tables_and_consumes_nothing() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..3);

    // A good config passes, and nothing is created, stored or committed.
    assert_has(&rig.run("check"), &["view v into v", "\nok"]);
    assert_has(&rig.run("check --json"), &["{\"ok\":true,"]);
    assert_eq!(rig.query("SHOW TABLES"), "v");
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.committed(), 0);

    // A missing table is reported at its line.
    rig.edit_config("name = 'v'", "name = 'v'\ntable = 'absent'");
    assert_has(
        &rig.run_failing("check --json"),
        &[
            "{\"ok\":false,",
            "there is no table \"absent\"",
            "weirhouse.toml:13:9",
        ],
    );

    // A wrong password is reported by its key.
    let with_password = format!("clickhouse.password = '{SECRET}'\nclickhouse.url");
    rig.edit_config("clickhouse.url", &with_password);
    let refusal = rig.run_failing("check");
    assert_has(&refusal, &["`clickhouse.password`"]);
    assert!(!refusal.contains(SECRET), "{refusal}");
}

#[test]
fn a_stream_with_more_views_than_the_metadata_holds_is_refused() {
    let rig = Rig::new(1);
    let views: String = (0..209)
        .map(|number| format!("[[stream.view]]\nname = 'view_{number:05}'\n"))
        .collect();
    rig.configure_stream(&views);

    let refusal = rig.run_failing("check");

    assert_has(&refusal, &["only 208 views"]);
}
