//! What `verify` finds in a plain table, with offsets and without.

use serde_json::json;

use super::{PLACE, assert_proven, differences, mutate, verify};
use crate::rig::{Rig, assert_has, hostile};

#[test]
fn missing_repeated_and_changed_rows_are_named_by_partition_and_offset() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.produce_numbers(0..20_000);
    rig.catch_up();
    let report = assert_proven(&rig, "v");
    assert_eq!(report["tables"][0]["rows_stored"], 20_000);

    // Partition 0 has the even numbers, and partition 1 the odd ones.
    mutate(&rig, "v DELETE WHERE n IN (10, 14, 19_998)");
    mutate(&rig, "v UPDATE n = 0 WHERE n = 21");
    rig.query("INSERT INTO v SELECT * FROM v WHERE n = 9001");
    let report = verify(&rig, "v");

    let expected = [
        "missing 3 0:5..10000",
        "repeated 1 1:4500..4501",
        "changed 1 1:10..11",
    ];
    assert_eq!(differences(&report), expected);
    assert_eq!(report["differences"][0]["offsets"], json!([5, 7, 9999]));
    let name = &rig.name;
    let repair = format!("view repair v --range {name}/0:5..10000 --range {name}/1:10..4501\n");
    assert_has(&rig.run_failing("verify v"), &[&repair, "5 rows differ"]);

    // Any range is judged on its own, and a column can be left out.
    assert_proven(&rig, "v --from 11 --to 4500");
    assert_proven(&rig, &format!("v --range {name}/0:8..9999 --rate 1000000"));
    assert_proven(&rig, "v --partition 1 --to 4500 --ignore-column n");
    assert_eq!(rig.count("v"), 19_998);
}

#[test]
fn what_the_view_has_not_reached_or_kafka_no_longer_has_is_said_to_be_unproven() {
    let rig = Rig::numbers(1, &["v"], "");
    assert_has(&rig.run_failing("verify v"), &["has no cursor"]);
    rig.produce_numbers(0..100);
    rig.catch_up();
    rig.produce_numbers(100..130);
    rig.delete_records_before(40);

    let report = verify(&rig, "v");

    assert_eq!(report["agrees"], true);
    assert_eq!(report["partitions"][0]["messages"], 60);
    assert_has(
        &report["unproven"].to_string(),
        &["yet to store 30 offsets", "removed 40 offsets"],
    );
    assert_has(
        &rig.run_failing("verify v --from 9 --to 5"),
        &["before --to"],
    );
    assert_has(
        &rig.run_failing("verify v --partition 7"),
        &["no partition 7"],
    );
    assert_has(&rig.run_failing("verify other"), &["no view \"other\""]);
}

#[test]
fn each_message_is_stored_filtered_or_a_dead_letter() {
    let rig = Rig::new(1);
    rig.create_table("v", &format!("n UInt8, {PLACE}"));
    rig.configure_stream(
        "columns = 'n UInt64'\n[[stream.view]]\nname = 'v'\nplugin = 'select'\n\
         config = { where = [{ column = 'n', op = '!=', value = 0 }] }",
    );
    // 300 does not fit the table, and so is a dead letter beside the two rows of its message that do.
    rig.produce([
        r#"{"n":1}"#,
        r#"{"n":0}"#,
        r#"[{"n":2},{"n":300},{"n":2}]"#,
        "not JSON",
        r#"{"n":0}"#,
    ]);
    rig.catch_up();

    let report = assert_proven(&rig, "v");

    let range = &report["partitions"][0];
    assert_eq!(
        [
            &range["messages"],
            &range["filtered"],
            &range["dead_letters"]
        ],
        [5, 2, 2]
    );
    assert_eq!(report["tables"][0]["rows_stored"], 3);

    // A letter still accounts for a row that would now fit. Without its letter, a row is lost.
    rig.query("ALTER TABLE v MODIFY COLUMN n UInt64");
    assert_proven(&rig, "v");
    rig.run("dead-letters drop --yes");
    rig.query("INSERT INTO v VALUES (0, 0, 4)");
    let expected = [
        "missing 1 0:2..3",
        "unexpected 1 0:4..5",
        "unrecorded 1 0:3..4",
    ];
    assert_eq!(differences(&verify(&rig, "v")), expected);
}

#[test]
fn without_offsets_rows_are_found_by_their_hashes_and_repeats_only_in_the_whole_topic() {
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64");
    rig.configure_stream("[[stream.view]]\nname = 'v'");
    rig.produce_numbers(0..100);
    rig.catch_up();
    assert_eq!(assert_proven(&rig, "v")["tables"][0]["method"], "hashes");

    rig.query("INSERT INTO v VALUES (70)");
    assert_eq!(
        differences(&verify(&rig, "v")),
        ["unexpected 1 null:null..null"]
    );
    let of_part = verify(&rig, "v --from 50");
    assert_eq!(of_part["agrees"], true);
    assert_has(
        &of_part["unproven"].to_string(),
        &["may be there twice", "_offset"],
    );

    mutate(&rig, "v DELETE WHERE n = 60");
    assert_eq!(
        differences(&verify(&rig, "v --from 50")),
        ["missing 1 0:60..61"]
    );
}

#[test]
fn a_view_with_sql_is_run_on_the_server_and_what_comes_from_the_clock_is_left_out() {
    let rig = Rig::new(1);
    let columns = format!("twice UInt32, seen DateTime64(9), label String DEFAULT 'none', {PLACE}");
    rig.create_table("v", &columns);
    rig.create_table("bare", "twice UInt32");
    rig.configure_stream(
        "columns = 'n UInt64'\n\
         [[stream.view]]\nname = 'v'\n\
         sql = \"SELECT n * 2 AS twice, now64(9) AS seen, if(n = 1, 'one', NULL) AS label, _partition, _offset \
         FROM source WHERE n % 10 != 0\"\n\
         [[stream.view]]\nname = 'bare'\nsql = 'SELECT n * 2 AS twice FROM source WHERE n % 10 != 0'",
    );
    rig.produce_numbers(0..100);
    rig.catch_up();

    let report = verify(&rig, "v");

    assert_eq!(report["agrees"], true, "{report:#}");
    assert_eq!(report["partitions"][0]["filtered"], 10);
    assert_has(
        &report["unproven"].to_string(),
        &["were not compared: seen"],
    );
    assert!(assert_proven(&rig, "bare")["partitions"][0]["filtered"].is_null());

    mutate(&rig, "v UPDATE label = 'other' WHERE _offset = 5");
    mutate(&rig, "bare DELETE WHERE twice = 10");
    assert_eq!(differences(&verify(&rig, "v")), ["changed 1 0:5..6"]);
    assert_eq!(differences(&verify(&rig, "bare")), ["missing 1 0:0..100"]);
}

#[test]
fn topics_that_share_a_table_are_told_apart() {
    let rig = Rig::numbers(1, &["v"], "");
    let other = format!("{}-other", rig.name);
    rig.brokers.create_topic(&other, 1, &[]).unwrap();
    let name = &rig.name;
    rig.edit_config(
        &format!("topics = '{name}'"),
        &format!("topics = ['{name}', '{other}']"),
    );
    rig.create_table(
        "w",
        &format!("n UInt64, _topic LowCardinality(String), {PLACE}"),
    );
    rig.extend_config("[[stream.view]]\nname = 'w'");
    rig.produce_numbers(0..10);
    rig.produce_numbers_to(&other, 10..20);
    rig.catch_up();

    // Without `_topic`, an offset stands for two messages.
    assert_eq!(assert_proven(&rig, "v")["tables"][0]["method"], "hashes");
    assert_has(
        &rig.run_failing("view repair v --from 0 --yes"),
        &["_topic"],
    );

    mutate(&rig, "w DELETE WHERE n = 13");
    assert_eq!(
        verify(&rig, "w")["differing_ranges"],
        json!([format!("{other}/0:3..4")])
    );
    rig.run(&format!("view repair w --topic {other} --from 0 --yes"));
    rig.assert_numbers("w", 20);
}

#[test]
fn a_plugin_that_is_broken_now_is_an_error_and_no_verdict() {
    let rig = Rig::new(1);
    rig.create_table("v", &format!("{}, {PLACE}", hostile::TABLE_COLUMNS));
    rig.configure_stream(&format!(
        "{}\n[[stream.view]]\nname = 'v'",
        hostile::STREAM_COLUMNS
    ));
    rig.produce((0..100).map(|id| hostile::message(id, "panic", 0)));
    rig.catch_up();
    rig.edit_config("[[stream.view]]\nname = 'v'", &hostile::view_section());

    for command in ["verify v", "view repair v --from earliest --yes"] {
        assert_has(&rig.run_failing(command), &["panic"]);
    }

    assert_eq!(rig.count("v"), 100);
}

#[test]
fn a_column_that_the_table_does_not_keep_is_not_compared() {
    let rig = Rig::new(1);
    rig.create_table(
        "v",
        &format!("n UInt64 EPHEMERAL, twice UInt64 DEFAULT n * 2, {PLACE}"),
    );
    rig.configure_stream("columns = 'n UInt64'\n[[stream.view]]\nname = 'v'");
    rig.produce_numbers(0..10);
    rig.catch_up();

    assert_proven(&rig, "v");
}

#[test]
fn the_first_rows_of_many_topics_do_not_look_older_than_their_offset_column() {
    let rig = Rig::new(1);
    let name = &rig.name;
    let topics: Vec<String> = (0..12).map(|index| format!("{name}-{index}")).collect();
    rig.brokers.create_topics(&topics).unwrap();
    for (topic, n) in topics.iter().zip(0..) {
        rig.produce_numbers_to(topic, n..n + 1);
    }
    rig.create_table("v", &format!("n UInt64, _topic String, {PLACE}"));
    rig.configure(&format!(
        "[[stream]]\nname = 's'\ntopics = '^{name}-'\ngroup = '{name}'\nview = [{{ name = 'v' }}]"
    ));
    rig.catch_up();
    mutate(&rig, "v DELETE WHERE n = 5");

    rig.run("view repair v --from earliest --yes");

    rig.assert_numbers("v", 12);
}
