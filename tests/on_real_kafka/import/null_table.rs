//! The move in which every materialized view stays, behind a Null table.

use super::{go_back, import, kafka_engine, run_script, switch, take_turn_on_cluster};
use crate::rig::{ClusterRig, Rig, assert_has};

/// How many numbers are sent at each step of the move.
const BURST: u64 = 300;

/// Sets up the Kafka engine on the rig's topic and group, with good rows going to `numbers` and bad
/// messages to `errors`. The Kafka table's name has a hyphen, so its stream gets another.
fn create_kafka_engine_pipeline(rig: &Rig) {
    let engine = kafka_engine(rig, &rig.name, &rig.name, "JSONEachRow");
    let script = format!(
        "CREATE TABLE numbers (n UInt64, doubled UInt64, topic String) \
             ENGINE = MergeTree ORDER BY n;\n\
         CREATE TABLE errors (raw String, error String, source String) \
             ENGINE = MergeTree ORDER BY tuple();\n\
         CREATE TABLE `the-queue` (n UInt32, `it's` String) {engine}, \
             kafka_handle_error_mode = 'stream', kafka_max_rows_per_message = 2;\n\
         CREATE MATERIALIZED VIEW good TO numbers AS \
             SELECT n, n * 2 AS doubled, _topic AS topic FROM `the-queue` WHERE _error = '';\n\
         CREATE MATERIALIZED VIEW bad TO errors AS \
             SELECT _raw_message AS raw, _error AS error, _table AS source \
             FROM `the-queue` WHERE length(_error) > 0"
    );
    run_script(&rig.sql, &script);
}

#[test]
fn two_moves_there_and_back_through_a_null_table_lose_and_repeat_nothing() {
    let _turn = take_turn_on_cluster();
    let mut cluster = ClusterRig::shared();
    cluster.use_servers(&[0]);
    let rig = &cluster.rig;
    let name = &rig.name;
    create_kafka_engine_pipeline(rig);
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

    // Before the switch, the import and `check` find that number, and `status` shows the engine in the group.
    assert_has(
        &import(rig, &format!("{name}.the-queue --null-table")),
        &[
            "for 2 views",
            ".good stays, behind a Null table",
            "Not translated:\n  - the setting kafka_max_rows_per_message\n\n",
            "good: 1 rows differ",
            "engine:    n = 1, doubled = 2,",
        ],
    );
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
        &[
            "member \"ClickHouse-",
            "-queue\" at 127.0.0.1 holds 2",
            "no host can join the group",
        ],
    );

    // There and back twice, with traffic between all the steps.
    for round in 1..=2 {
        send_burst();
        switch(rig, &rig.sql);
        send_burst();
        rig.produce(["{broken"]);
        let mut host = rig.start();
        rig.wait_for_rows("errors", round);

        send_burst();
        assert!(host.terminate().unwrap().success());
        go_back(rig, &rig.sql);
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
    assert_eq!(rig.query("SELECT DISTINCT source FROM errors"), "the-queue");
}
