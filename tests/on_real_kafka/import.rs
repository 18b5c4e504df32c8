//! The move from the Kafka engine and back, as `docs/migrating.md` has it.

use crate::rig::*;

#[test]
fn the_move_there_and_back_on_one_group_loses_and_repeats_nothing() {
    let rig = Rig::new(3);
    let (name, brokers) = (&rig.name, &rig.brokers.address);
    // This build of the server answers with an error, though the table exists and consumes.
    let run = |script: &str| {
        for statement in script
            .split(";\n")
            .filter(|statement| !statement.trim().is_empty())
        {
            let error = rig.sql.run(statement).err().map(|error| error.to_string());
            assert!(
                error
                    .as_ref()
                    .is_none_or(|error| error.contains("Shutdown was called")),
                "{error:?}"
            );
        }
    };
    run(&format!(
        "CREATE TABLE numbers (n UInt64, doubled UInt64, topic String) ENGINE = MergeTree ORDER BY n;\n\
         CREATE TABLE errors (raw String, error String) ENGINE = MergeTree ORDER BY tuple();\n\
         CREATE TABLE queue (n UInt32, `it's` String) ENGINE = Kafka('{brokers}', '{name}', '{name}', 'JSONEachRow') SETTINGS \
         kafka_handle_error_mode = 'stream', kafka_flush_interval_ms = 500, kafka_max_rows_per_message = 2;\n\
         CREATE MATERIALIZED VIEW good TO numbers AS SELECT n, n * 2 AS doubled, _topic AS topic FROM queue WHERE _error = '';\n\
         CREATE MATERIALIZED VIEW bad TO errors AS SELECT _raw_message AS raw, _error AS error FROM queue WHERE length(_error) > 0"
    ));
    let mut sent = 0;
    let mut traffic = || {
        rig.produce_numbers(sent..sent + 300);
        sent += 300;
    };
    traffic();
    // The engine takes this, and stores 1.
    rig.produce([r#"{"n":4294967297}"#]);
    rig.wait_for_rows("numbers", 301);
    rig.query("DELETE FROM numbers WHERE n = 1");
    rig.query(&format!("INSERT INTO numbers VALUES (1, 2, '{name}')"));

    let said = output(
        rig.folder
            .command(&format!("import {name}.queue --out moved"))
            .env("CLICKHOUSE_URL", &rig.url),
        true,
    );
    assert_has(
        &said,
        &[
            "for 2 views",
            "Not translated:\n  - the setting kafka_max_rows_per_message\n\n",
        ],
    );
    let file =
        |name: &str| std::fs::read_to_string(rig.folder.0.path().join("moved").join(name)).unwrap();
    rig.folder.write(
        "weirhouse.toml",
        file("weirhouse.toml") + "[admin]\nlisten = 'off'",
    );
    assert_has(
        &rig.run("check --sample 1000", false),
        &[
            "301 recent messages, 1 rejects",
            "cannot take 4294967297",
            "switch.sql",
        ],
    );
    assert_has(
        &rig.run("status", true),
        &["member \"ClickHouse-", "-queue\" at 127.0.0.1 holds 3"],
    );

    for round in 1..=2 {
        traffic();
        run(&file("switch.sql"));
        traffic();
        rig.produce(["{broken"]);
        let mut host = rig.start();
        rig.wait_for_rows("errors", round);
        traffic();
        assert!(host.terminate().unwrap().success());
        run(&file("back.sql"));
        traffic();
        rig.wait_for_rows("numbers", 300 + 1200 * round);
    }
    rig.assert_numbers("numbers", sent);
    assert_eq!(
        rig.query(&format!(
            "SELECT countIf(doubled != 2 * n OR topic != '{name}') FROM numbers"
        )),
        "0"
    );
    assert_eq!(
        rig.query("SELECT raw, error LIKE 'invalid JSON%' FROM errors"),
        "{broken\t1\n{broken\t1"
    );
}
