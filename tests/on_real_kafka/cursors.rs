//! An operator moves a view's cursors, and sends dead letters again.

use serde_json::Value;

use super::inserts::SHORT_SESSION;
use crate::rig::*;

#[test]
fn a_rewind_refuses_beside_a_host_asks_first_and_stores_the_range_again() {
    let rig = Rig::numbers(1, &["a", "b"], "");
    rig.query("ALTER TABLE b MODIFY COLUMN n UInt8");
    rig.produce_numbers(0..260);
    let mut host = rig.start();
    wait_for("the commit", || rig.committed() == 260);
    assert_has(
        &rig.run("view rewind b --to 250 --yes", false),
        &["has running hosts", "Stop them"],
    );
    assert!(host.terminate().unwrap().success());
    assert_has(
        &rig.run("view rewind b --to 250", false),
        &["260   250  read and stored again", "nothing was changed"],
    );
    assert_has(
        &rig.run("view rewind c --to 250 --yes", false),
        &["no cursor for a view \"c\""],
    );
    assert_eq!(
        (rig.committed(), rig.count("weirhouse_dead_letters")),
        (260, 4)
    );

    rig.sql
        .script("DELETE FROM b WHERE n >= 250;\nALTER TABLE b MODIFY COLUMN n UInt64")
        .unwrap();
    rig.run("view rewind b --to 250 --yes", true);
    // Its letters go too, or replaying them would repeat rows.
    assert_eq!(
        (rig.committed(), rig.count("weirhouse_dead_letters")),
        (250, 0)
    );
    rig.catch_up();
    ["a", "b"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 260));
    rig.run("view rewind b --to 2020-01-01 --yes", true);
    rig.catch_up();
    assert_eq!((rig.count("a"), rig.count("b")), (260, 520));
}

#[test]
fn a_block_that_a_table_will_never_take_is_skipped_into_dead_letters_and_can_come_back() {
    let rig = Rig::numbers(2, &["a", "b"], "");
    rig.query("ALTER TABLE b ADD CONSTRAINT lucky CHECK n != 13");
    rig.edit_config("100ms", "1h");
    rig.produce_numbers(0..20);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["the view \"b\" is held", "lucky"],
    );
    assert_has(
        &rig.run("view rewind b --to earliest --yes", false),
        &["view skip"],
    );
    assert_has(&rig.run("view skip b --yes", true), &["dead letters"]);
    rig.produce_numbers(20..30);
    rig.catch_up();
    assert_eq!(
        (
            rig.count("a"),
            rig.count("b"),
            rig.count("weirhouse_dead_letters WHERE stage = 'skip'")
        ),
        (30, 10, 20)
    );
    assert_has(
        &rig.run("dead-letters replay", false),
        &["lucky", "Nothing is lost"],
    );
    rig.query("ALTER TABLE b DROP CONSTRAINT lucky");
    rig.run("dead-letters replay", true);
    ["a", "b"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 30));
}

#[test]
fn a_range_that_retention_removed_is_accepted_and_recorded() {
    let rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    rig.catch_up();
    rig.produce_numbers(0..100);
    rig.delete_records(50);
    assert_has(&rig.catch_up_or_fail(false), &["weirhouse view skip"]);
    assert_has(
        &rig.run("view skip v --yes", true),
        &["lost: retention removed them"],
    );
    rig.catch_up();
    rig.run("dead-letters replay", true);
    assert_eq!(rig.query("SELECT count(), min(n) FROM v"), "50\t50");
    assert_has(
        &rig.query("SELECT stage, reason FROM weirhouse_dead_letters"),
        &["lost\tretention removed offsets 0 to 50"],
    );
}

#[test]
fn a_forgotten_view_comes_back_as_a_new_one() {
    let rig = Rig::numbers(2, &["a", "b"], "");
    rig.catch_up();
    assert_has(
        &rig.run("view forget b --yes", false),
        &["still in the config"],
    );
    rig.edit_config("[[stream.view]]\nname = 'b'", "#gone");
    rig.produce_numbers(0..10);
    rig.catch_up();
    assert_has(&rig.run("status", true), &["removed"]);
    rig.run("view forget b --yes", true);
    assert!(rig.metadata().iter().all(|own| own.cursors.len() == 1));
    rig.edit_config("#gone", "[[stream.view]]\nname = 'b'");
    rig.catch_up();
    assert_eq!((rig.count("a"), rig.count("b")), (10, 0));
}

#[test]
fn a_backfill_keeps_to_its_times_and_its_rate() {
    let rig = Rig::numbers(1, &["v"], "");
    let producer = rig.brokers.producer(&[]).unwrap();
    for n in 0..600 {
        let record =
            rdkafka::producer::BaseRecord::to(&rig.name).timestamp(1_767_225_600_000 + 1000 * n);
        producer
            .send(record.payload(format!("{{\"n\":{n}}}").as_bytes()))
            .unwrap();
    }
    producer.flush().unwrap();
    assert_has(&rig.run("view backfill v --yes", false), &["has not begun"]);
    let line = "view backfill v --yes --from 2026-01-01T00:01:00Z --to 2026-01-01T00:09:00Z";
    let mut slow = rig.spawn(&mut rig.command(&format!("{line} --rate 1")));
    rig.wait_for_rows("v", 1);
    assert!(!slow.terminate().unwrap().success() && rig.count("v") < 240);
    assert_has(&slow.log(), &["run the same command to go on"]);
    rig.run(line, true);
    assert_eq!(
        (
            rig.query("SELECT count(), uniqExact(n), min(n), max(n) FROM v"),
            rig.committed()
        ),
        ("480\t480\t60\t539".into(), 0)
    );
}

#[test]
fn a_replay_reaches_only_the_view_and_row_that_missed_and_what_still_fails_stays() {
    let rig = Rig::new(1);
    rig.table(
        "all",
        "n UInt64, _row UInt32, _key String, `_headers.name` Array(String)",
    );
    rig.table("small", "n UInt8");
    rig.stream("columns = 'n UInt16'\nview = [{ name = 'all' }, { name = 'small' }]\n[dead_letters]\nttl = '30d'");
    let producer = rig.brokers.producer(&[]).unwrap();
    for value in [
        r#"[{"n":1},{"n":300},{"n":2}]"#,
        r#"[{"n":70000},{"n":3}]"#,
        r#"{"n":80000}"#,
        r#"{"n":"x"}"#,
    ] {
        let headers = rdkafka::message::OwnedHeaders::new().insert(rdkafka::message::Header {
            key: "h",
            value: Some("v"),
        });
        producer
            .send(
                rdkafka::producer::BaseRecord::to(&rig.name)
                    .key(&b"\xff"[..])
                    .payload(value.as_bytes())
                    .headers(headers),
            )
            .unwrap();
    }
    producer.flush().unwrap();
    rig.catch_up();
    assert_has(
        &rig.query("SHOW CREATE TABLE weirhouse_dead_letters"),
        &["toIntervalSecond(2592000)"],
    );
    let list: Value = serde_json::from_str(&rig.run("dead-letters list --json", true)).unwrap();
    let groups: Vec<_> = list["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| {
            (
                own["view"].as_str().unwrap(),
                own["count"].as_u64().unwrap(),
            )
        })
        .collect();
    assert_eq!(groups, [("", 2), ("", 1), ("small", 1)], "{list:#}");

    rig.edit_config("UInt16", "UInt32");
    rig.query("ALTER TABLE small MODIFY COLUMN n UInt16");
    let numbers = |table: &str| rig.query(&format!("SELECT arraySort(groupArray(n)) FROM {table}"));
    let letters = || {
        rig.query("SELECT view, stage, offset, row, missed_by FROM weirhouse_dead_letters ORDER BY offset FORMAT CSV")
            .replace('"', "")
    };
    for _ in 0..2 {
        rig.run("dead-letters replay", true);
        assert_eq!(
            [numbers("all"), numbers("small")],
            ["[1,2,3,300,70000,80000]", "[1,2,3,300]"]
        );
        assert_eq!(
            letters(),
            "small,convert,1,0,['small']\nsmall,convert,2,0,['small']\n,decode,3,0,['all','small']"
        );
    }
    assert_eq!(
        rig.query("SELECT _row, hex(_key), `_headers.name` FROM all WHERE n = 3"),
        "1\tFF\t['h']"
    );
    assert_has(
        &rig.query("SELECT reason FROM weirhouse_dead_letters WHERE offset = 3"),
        &["(UInt32)"],
    );

    // A decoder that has got worse must not turn a row's letter into one for its whole message.
    rig.edit_config("UInt32", "UInt8");
    rig.run("dead-letters replay --view small", true);
    rig.edit_config("UInt8", "UInt32");
    rig.query("ALTER TABLE small MODIFY COLUMN n UInt32");
    rig.run("dead-letters replay", true);
    assert_eq!(
        [numbers("all"), numbers("small")],
        ["[1,2,3,300,70000,80000]"; 2]
    );
}
