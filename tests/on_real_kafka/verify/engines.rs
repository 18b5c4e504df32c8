//! `verify` on tables that replace rows, add them up, or are made as they are needed.

use super::{PLACE, assert_proven, differences, mutate, verify};
use crate::rig::{Rig, WINDOW, assert_has};

/// A rig whose view `v` has stored three updates, with rising `n`, of each of ten ids. The table has merged them.
fn rig_with_updates(more_columns: &str, engine: &str) -> Rig {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE v (id UInt64, n UInt64, note String{more_columns}) ENGINE = {engine} ORDER BY (id, id % 3) {WINDOW}"
    ));
    rig.configure_stream(
        "columns = 'id UInt64, n UInt64, note String'\n[[stream.view]]\nname = 'v'",
    );
    rig.produce((0..30).map(|n| format!(r#"{{"id":{},"n":{n}}}"#, n % 10)));
    rig.catch_up();
    rig.query("OPTIMIZE TABLE v FINAL");
    rig
}

#[test]
fn a_replaced_row_is_not_missing_unless_what_the_table_has_of_its_key_is_older() {
    for engine in ["ReplacingMergeTree", "ReplacingMergeTree(n)"] {
        let rig = rig_with_updates(&format!(", {PLACE}"), engine);
        let report = assert_proven(&rig, "v");
        assert_eq!(report["tables"][0]["rows_replaced"], 20);
        assert_proven(&rig, "v --to 10");

        // One id loses its last update, one loses all, and one has another value.
        mutate(&rig, "v DELETE WHERE id IN (1, 2)");
        rig.query("INSERT INTO v VALUES (1, 11, '', 0, 11)");
        mutate(&rig, "v UPDATE note = 'wrong' WHERE id = 3");

        let report = verify(&rig, "v");
        assert_eq!(
            differences(&report),
            ["missing 4 0:2..23", "changed 1 0:23..24"],
            "{engine}"
        );
    }
}

#[test]
fn without_offsets_only_a_version_proves_that_a_row_was_replaced() {
    let versioned = rig_with_updates("", "ReplacingMergeTree(n)");
    let unversioned = rig_with_updates("", "ReplacingMergeTree");

    assert_proven(&versioned, "v");
    assert_has(
        &verify(&unversioned, "v")["unproven"].to_string(),
        &["20 rows are not in"],
    );

    for rig in [versioned, unversioned] {
        mutate(&rig, "v DELETE WHERE id = 2");
        assert_eq!(differences(&verify(&rig, "v")), ["missing 3 0:2..23"]);
    }
}

#[test]
fn sums_cannot_be_verified_and_do_not_pass_for_it() {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE summing (n UInt64) ENGINE = SummingMergeTree ORDER BY tuple() {WINDOW}"
    ));
    for table in ["grouped", "counted"] {
        rig.create_table(table, "n UInt64");
    }
    rig.create_table("limited", &format!("n UInt64, {PLACE}"));
    rig.create_table("rolled", "n UInt64, count UInt64");
    rig.configure_stream(
        "columns = 'n UInt64'\nview = [\n\
         { name = 'summing' },\n\
         { name = 'grouped', sql = 'SELECT n FROM source GROUP BY n' },\n\
         { name = 'counted', sql = 'SELECT count() AS n FROM source' },\n\
         { name = 'limited', sql = 'SELECT n, _partition, _offset FROM source LIMIT 1 BY n % 2' },\n\
         { name = 'rolled', plugin = 'rollup', config = { keys = ['n'] } }]",
    );
    rig.produce_numbers(1..10);
    rig.catch_up();

    assert_has(
        &rig.run_failing("verify summing"),
        &["SummingMergeTree", "can be verified"],
    );
    for view in ["grouped", "counted", "limited", "rolled"] {
        let report = verify(&rig, view);
        assert_eq!(report["agrees"], false);
        assert_has(
            &report["unproven"].to_string(),
            &["adds the rows of several messages up"],
        );
    }
}

#[test]
fn a_routed_view_is_verified_in_each_of_its_tables_and_makes_none() {
    let rig = Rig::new(1);
    rig.configure_stream(
        "columns = 'kind String, n UInt64'\n\
         [[stream.view]]\nname = 'v'\ntable = 'of_{kind}'\ncreate = true\nevolve = true\n\
         [[stream.view]]\nname = 'one'\ncreate = true\nevolve = true",
    );
    rig.produce([r#"{"kind":"a","n":0}"#, r#"{"kind":"b","n":1}"#]);
    rig.catch_up();
    rig.produce([r#"{"kind":"a","n":2,"later":true}"#]);
    rig.catch_up();
    assert_eq!(verify(&rig, "v")["agrees"], true);

    mutate(&rig, "of_b DELETE WHERE 1");
    mutate(&rig, "one DELETE WHERE n = 2");
    assert_eq!(differences(&verify(&rig, "v")), ["missing 1 0:1..2"]);
    assert_has(
        &rig.run_failing("view repair v --from 0 --yes"),
        &["template"],
    );
    rig.run("view repair one --from 0 --yes");
    assert_proven(&rig, "one");

    rig.query("DROP TABLE of_b");
    assert_has(&rig.run_failing("verify v"), &["of_b"]);
    assert_eq!(rig.query("EXISTS of_b"), "0");
}
