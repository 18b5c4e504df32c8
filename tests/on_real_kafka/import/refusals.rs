//! What an import, its scripts and `--check-back` refuse, before anything is dropped.

use super::{add_topic, import, import_command, json_of, kafka_engine, run_script, try_script};
use crate::rig::{Rig, assert_has, expect_failure, expect_success};

/// Creates a Kafka table with the column `n`, and a materialized view into `numbers`, in the rig's database.
fn create_pipeline(rig: &Rig, queue: &str, topic: &str, group: &str) {
    let engine = kafka_engine(rig, topic, group, "JSONEachRow");
    run_script(
        &rig.sql,
        &format!(
            "CREATE TABLE IF NOT EXISTS numbers (n UInt64) ENGINE = MergeTree ORDER BY n;
             CREATE TABLE {queue} (n UInt64) {engine};
             CREATE MATERIALIZED VIEW from_{queue} TO numbers AS SELECT n FROM {queue}"
        ),
    );
}

fn rig_with_pipeline() -> Rig {
    let rig = Rig::new(1);
    create_pipeline(&rig, "queue", &rig.name, &rig.name);
    rig
}

#[track_caller]
fn assert_import_refuses(rig: &Rig, names: &str, parts: &[&str]) {
    assert_has(
        &expect_failure(&mut import_command(rig, &format!("{names} --out refused"))),
        parts,
    );
    assert!(!rig.folder.path().join("refused").exists());
}

#[track_caller]
fn assert_switch_refuses(rig: &Rig, reason: &str) {
    let tables = "SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase() ORDER BY name";
    let before = rig.query(tables);

    let error = try_script(&rig.sql, &rig.folder.read("moved/switch.sql")).unwrap_err();

    let message = error.to_string();
    let (exception, _statement) = message.split_once("\nin: ").unwrap();
    assert_has(exception, &[reason, "FUNCTION_THROW_IF_VALUE_IS_NON_ZERO"]);
    assert_eq!(rig.query(tables), before);
}

#[test]
fn a_table_is_moved_only_with_those_that_share_its_group() {
    let rig = rig_with_pipeline();
    let name = &rig.name;
    import(&rig, &format!("{name}.queue --sample 0"));

    // A table in another database joins the group after the import.
    let other = Rig::new(1);
    create_pipeline(&other, "queue", &other.name, name);

    assert_switch_refuses(&rig, "may now share a consumer group");
    let both = format!("{name} {}.queue", other.name);
    assert_import_refuses(
        &rig,
        name,
        &[
            "shares its consumer group",
            &format!("`weirhouse import {both}`"),
        ],
    );

    expect_success(&mut import_command(
        &rig,
        &format!("{both} --sample 0 --out both"),
    ));
    assert_has(
        &rig.folder.read("both/weirhouse.toml"),
        &[
            "name = \"queue_2\"",
            &format!("table = \"{}.numbers\"", other.name),
        ],
    );
}

#[test]
fn the_switch_refuses_if_a_materialized_view_has_been_changed_or_added() {
    let rig = rig_with_pipeline();
    import(&rig, &format!("{} --sample 0", rig.name));

    rig.query("ALTER TABLE from_queue MODIFY QUERY SELECT n + 1 AS n FROM queue");
    assert_switch_refuses(&rig, "are not those that were imported");

    rig.query("ALTER TABLE from_queue MODIFY QUERY SELECT n FROM queue");
    rig.query("CREATE MATERIALIZED VIEW added TO numbers AS SELECT n FROM queue");
    assert_switch_refuses(&rig, "are not those that were imported");

    rig.query("DROP TABLE queue SYNC");
    rig.query("CREATE TABLE queue (n UInt64) ENGINE = Memory");
    assert_switch_refuses(&rig, "has taken the name of a Kafka table");
}

#[test]
fn tables_that_no_config_can_stand_for_are_refused() {
    let rig = rig_with_pipeline();
    let name = &rig.name;
    assert_import_refuses(
        &rig,
        &format!("{name}.numbers"),
        &["has the engine MergeTree"],
    );
    assert_import_refuses(&rig, "system", &["has no Kafka table"]);

    create_pipeline(&rig, "rival", name, name);
    rig.query("ALTER TABLE from_rival MODIFY QUERY SELECT n * 2 AS n FROM rival");
    assert_import_refuses(&rig, name, &["divide a topic between them"]);

    rig.query("CREATE TABLE outgoing (n UInt64) ENGINE = Null");
    rig.query("CREATE MATERIALIZED VIEW producer TO queue AS SELECT n FROM outgoing");
    assert_import_refuses(&rig, name, &["`producer` produces to Kafka through"]);
}

#[test]
fn what_check_would_refuse_after_the_switch_is_not_called_translated() {
    let rig = rig_with_pipeline();
    let name = &rig.name;
    let untranslated = |table: &str| {
        let output = expect_success(&mut import_command(
            &rig,
            &format!("{name}.{table} --json --sample 0"),
        ));
        json_of(&output)["untranslated"].to_string()
    };
    assert_eq!(untranslated("queue"), "[]");

    create_pipeline(
        &rig,
        "pattern",
        &format!("^{name}-none.*"),
        &format!("{name}-pattern"),
    );
    assert_eq!(untranslated("pattern"), "[]");

    create_pipeline(
        &rig,
        "broken_pattern",
        &format!("^{name}-(none"),
        &format!("{name}-broken-pattern"),
    );
    assert_has(&untranslated("broken_pattern"), &["no regular expression"]);

    create_pipeline(
        &rig,
        "logged",
        &add_topic(&rig, "logged"),
        &format!("{name}-logged"),
    );
    let outbox = kafka_engine(&rig, &add_topic(&rig, "outbox"), "none", "CSV");
    run_script(
        &rig.sql,
        &format!(
            "CREATE TABLE log (n UInt64) ENGINE = Log;
             CREATE MATERIALIZED VIEW to_log TO log AS SELECT n FROM logged;
             CREATE TABLE outbox (n UInt64) {outbox};
             CREATE MATERIALIZED VIEW to_outbox TO outbox AS SELECT n FROM logged"
        ),
    );
    assert_has(
        &untranslated("logged"),
        &[
            "has the engine Log, which cannot deduplicate",
            "its rows reach the Kafka table",
        ],
    );
}

#[test]
fn no_secret_is_printed_or_written() {
    let rig = Rig::new(1);
    let engine = kafka_engine(&rig, &rig.name, &rig.name, "AvroConfluent");
    let secrets = "kafka_sasl_password = 'hunter2', format_avro_schema_registry_url = 'http://ann:hunter2@127.0.0.1:1'";
    run_script(
        &rig.sql,
        &format!("CREATE TABLE queue (n UInt64) {engine}, {secrets}"),
    );

    let report = import(&rig, &format!("{}.queue", rig.name));

    assert_has(
        &report,
        &[
            "set KAFKA_PASSWORD",
            "set SCHEMA_REGISTRY_URL",
            "in place of [HIDDEN] in back.sql",
        ],
    );
    let files = ["weirhouse.toml", "switch.sql", "back.sql"]
        .map(|file| rig.folder.read(&format!("moved/{file}")));
    assert!(!(report + &files.concat()).contains("hunter2"));
}

#[test]
fn going_back_is_refused_while_one_view_is_behind_another() {
    let rig = Rig::numbers(2, &["ahead", "behind"], "paused = false");
    rig.produce_numbers(0..10);
    rig.catch_up();
    rig.edit_config("paused = false", "paused = true");
    rig.produce_numbers(10..20);
    rig.catch_up();

    assert_has(
        &rig.run_failing("import --check-back"),
        &[
            "view \"ahead\" is at offset 10",
            "the engine would go on from 5",
        ],
    );

    rig.edit_config("paused = true", "paused = false");
    rig.catch_up();
    assert_eq!(json_of(&rig.run("import --check-back --json"))["ok"], true);
}
