//! The move from the Kafka engine and back, as `docs/migrating.md` has it.

use crate::rig::{Rig, assert_has, expect_success};

/// How many numbers are sent at each step of the move.
const BURST: u64 = 300;

/// Runs statements that create or attach a Kafka table. For those, the tests' build of ClickHouse
/// answers with an error, although the table exists and consumes.
fn run_kafka_engine_script(rig: &Rig, script: &str) {
    for statement in script.split(";\n") {
        if statement.trim().is_empty() {
            continue;
        }
        if let Err(error) = rig.sql.run(statement) {
            assert_has(&error.to_string(), &["Shutdown was called"]);
        }
    }
}

/// Sets up the Kafka engine on the rig's topic and group, with good rows going to `numbers` and bad
/// messages to `errors`.
fn create_kafka_engine_pipeline(rig: &Rig) {
    let name = &rig.name;
    let brokers = &rig.brokers.address;
    let script = format!(
        "CREATE TABLE numbers (n UInt64, doubled UInt64, topic String) \
             ENGINE = MergeTree ORDER BY n;\n\
         CREATE TABLE errors (raw String, error String) ENGINE = MergeTree ORDER BY tuple();\n\
         CREATE TABLE queue (n UInt32, `it's` String) \
             ENGINE = Kafka('{brokers}', '{name}', '{name}', 'JSONEachRow') \
             SETTINGS kafka_handle_error_mode = 'stream', kafka_flush_interval_ms = 500, \
             kafka_max_rows_per_message = 2;\n\
         CREATE MATERIALIZED VIEW good TO numbers AS \
             SELECT n, n * 2 AS doubled, _topic AS topic FROM queue WHERE _error = '';\n\
         CREATE MATERIALIZED VIEW bad TO errors AS \
             SELECT _raw_message AS raw, _error AS error FROM queue WHERE length(_error) > 0"
    );
    run_kafka_engine_script(rig, &script);
}

/// Imports the pipeline into the folder `moved`, and makes its config the rig's.
fn import_pipeline(rig: &Rig) {
    let mut import = rig
        .folder
        .command(&format!("import {}.queue --out moved", rig.name));
    let report = expect_success(import.env("CLICKHOUSE_URL", &rig.url));
    assert_has(
        &report,
        &[
            "for 2 views",
            "Not translated:\n  - the setting kafka_max_rows_per_message\n\n",
        ],
    );

    let config = rig.folder.read("moved/weirhouse.toml") + "[admin]\nlisten = 'off'";
    rig.folder.write_config(&config);
}

#[test]
fn the_move_there_and_back_on_one_group_loses_and_repeats_nothing() {
    let rig = Rig::new(3);
    let name = &rig.name;
    create_kafka_engine_pipeline(&rig);
    let mut sent = 0;
    let mut send_burst = || {
        rig.produce_numbers(sent..sent + BURST);
        sent += BURST;
    };

    // The engine also takes a number that is too large, and stores it as a second 1. Undo that.
    send_burst();
    rig.produce([r#"{"n":4294967297}"#]);
    rig.wait_for_rows("numbers", BURST as usize + 1);
    rig.query("DELETE FROM numbers WHERE n = 1");
    rig.query(&format!("INSERT INTO numbers VALUES (1, 2, '{name}')"));

    // Before the switch, `check` finds that number, and `status` shows the engine in the group.
    import_pipeline(&rig);
    assert_has(
        &rig.run_failing("check --sample 1000"),
        &[
            "301 recent messages, 1 rejects",
            "cannot take 4294967297",
            "switch.sql",
        ],
    );
    assert_has(
        &rig.run("status"),
        &["member \"ClickHouse-", "-queue\" at 127.0.0.1 holds 3"],
    );

    // There and back twice, with traffic between all the steps.
    for round in 1..=2 {
        send_burst();
        run_kafka_engine_script(&rig, &rig.folder.read("moved/switch.sql"));
        send_burst();
        rig.produce(["{broken"]);
        let mut host = rig.start();
        rig.wait_for_rows("errors", round);

        send_burst();
        assert!(host.terminate().unwrap().success());
        run_kafka_engine_script(&rig, &rig.folder.read("moved/back.sql"));
        send_burst();
        let bursts = 1 + 4 * round;
        rig.wait_for_rows("numbers", bursts * BURST as usize);
    }

    rig.assert_numbers("numbers", sent);
    let wrong_rows = rig.query(&format!(
        "SELECT countIf(doubled != 2 * n OR topic != '{name}') FROM numbers"
    ));
    assert_eq!(wrong_rows, "0");
    let errors = rig.query("SELECT raw, error LIKE 'invalid JSON%' FROM errors");
    assert_eq!(errors, "{broken\t1\n{broken\t1");
}
