//! An operator moves a view's cursors, and sends dead letters again.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::Value;

use crate::rig::faults::{Rows, drop_replies};
use crate::rig::{Rig, SHORT_SESSION, assert_has, number_message};

#[test]
fn a_rewind_asks_first_and_stores_the_range_again() {
    // The numbers from 256 on do not fit the table `b`, and become four dead letters.
    let rig = Rig::numbers(1, &["a", "b"], "");
    rig.query("ALTER TABLE b MODIFY COLUMN n UInt8");
    rig.produce_numbers(0..260);
    let mut host = rig.start();
    rig.wait_for_commit(260);

    // A rewind changes nothing without `--yes`, with a host or with none, or for an unknown view.
    let beside_host = rig.run_failing("view rewind b --to 250");
    assert_has(
        &beside_host,
        &["hosts will pause the view", "nothing was changed"],
    );
    assert!(host.terminate().unwrap().success());
    let unconfirmed = rig.run_failing("view rewind b --to 250");
    assert_has(
        &unconfirmed,
        &["260   250  read and stored again", "nothing was changed"],
    );
    let unknown_view = rig.run_failing("view rewind c --to 250 --yes");
    assert_has(&unknown_view, &["no cursor for a view \"c\""]);
    assert_eq!(rig.committed(), 260);
    assert_eq!(rig.count_dead_letters(), 4);

    // The operator fixes the table, and rewinds. The range's letters go too, since replaying them
    // would repeat rows.
    let fix = "DELETE FROM b WHERE n >= 250;\nALTER TABLE b MODIFY COLUMN n UInt64";
    rig.sql.script(fix).unwrap();
    rig.run("view rewind b --to 250 --yes");
    assert_eq!(rig.committed(), 250);
    assert_eq!(rig.count_dead_letters(), 0);
    rig.catch_up();
    rig.assert_numbers("a", 260);
    rig.assert_numbers("b", 260);

    // A rewind to a time before the first message stores everything again, in that view alone.
    rig.run("view rewind b --to 2020-01-01 --yes");
    rig.catch_up();
    assert_eq!(rig.count("a"), 260);
    assert_eq!(rig.count("b"), 520);
}

#[test]
fn a_block_that_a_table_will_never_take_is_skipped_into_dead_letters_and_can_come_back() {
    let rig = Rig::numbers(2, &["a", "b"], "");
    rig.query("ALTER TABLE b ADD CONSTRAINT late CHECK n >= 20");
    rig.set_flush("1h");
    rig.produce_numbers(0..20);
    assert_has(&rig.fail_to_catch_up(), &["the view \"b\" is held", "late"]);

    // An open block cannot be rewound, but it can be skipped. The view then goes on.
    assert_has(
        &rig.run_failing("view rewind b --to earliest --yes"),
        &["view skip"],
    );
    assert_has(&rig.run("view skip b --yes"), &["dead letters"]);
    rig.produce_numbers(20..30);
    rig.catch_up();
    assert_eq!(rig.count("a"), 30);
    assert_eq!(rig.count("b"), 10);
    assert_eq!(rig.count("weirhouse_dead_letters WHERE stage = 'skip'"), 20);

    // The block comes back once the table takes it.
    assert_has(
        &rig.run("dead-letters replay"),
        &["0 rows stored", "20 still"],
    );
    rig.query("ALTER TABLE b DROP CONSTRAINT late");
    rig.run("dead-letters replay");
    rig.assert_numbers("a", 30);
    rig.assert_numbers("b", 30);
}

#[test]
fn a_range_that_retention_removed_is_accepted_and_recorded() {
    let rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    rig.catch_up();
    rig.produce_numbers(0..100);
    rig.delete_records_before(50);
    assert_has(&rig.fail_to_catch_up(), &["weirhouse view skip"]);

    assert_has(
        &rig.run("view skip v --yes"),
        &["lost: retention removed them"],
    );
    rig.catch_up();
    rig.run("dead-letters replay");

    // The record of the loss outlasts a replay.
    assert_eq!(rig.query("SELECT count(), min(n) FROM v"), "50\t50");
    let letters = rig.query("SELECT stage, reason FROM weirhouse_dead_letters");
    assert_has(&letters, &["lost\tretention removed offsets 0 to 50"]);
}

#[test]
fn a_forgotten_view_comes_back_as_a_new_one() {
    let view_b = "[[stream.view]]\nname = 'b'";
    let rig = Rig::numbers(2, &["a", "b"], "");
    rig.catch_up();
    assert_has(
        &rig.run_failing("view forget b --yes"),
        &["still in the config"],
    );

    // A removed view keeps its cursors until it is forgotten.
    rig.edit_config(view_b, "#gone");
    rig.produce_numbers(0..10);
    rig.catch_up();
    assert_has(&rig.run("status"), &["removed"]);
    rig.run("view forget b --yes");
    for metadata in rig.metadata() {
        assert_eq!(metadata.cursors.len(), 1);
    }

    // So it begins where the stream now is, and does not get what it missed.
    rig.edit_config("#gone", view_b);
    rig.catch_up();
    assert_eq!(rig.count("a"), 10);
    assert_eq!(rig.count("b"), 0);
}

#[test]
fn a_backfill_keeps_to_its_times_and_its_rate() {
    // One message for each second of the first ten minutes of 2026.
    const NEW_YEAR_MS: i64 = 1_767_225_600_000;
    let rig = Rig::numbers(1, &["v"], "");
    let producer = rig.brokers.producer(&[]).unwrap();
    for second in 0..600 {
        let message = number_message(second);
        let record = BaseRecord::to(&rig.name)
            .timestamp(NEW_YEAR_MS + 1000 * second)
            .payload(message.as_bytes());
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();
    assert_has(
        &rig.run_failing("view backfill v --yes"),
        &["has not begun"],
    );

    // At one message a second, it is far from done when it is interrupted.
    let backfill = "view backfill v --yes --from 2026-01-01T00:01:00Z --to 2026-01-01T00:09:00Z";
    let mut slow_backfill = rig.spawn(&mut rig.command(&format!("{backfill} --rate 1")));
    rig.wait_for_rows("v", 1);
    assert!(!slow_backfill.terminate().unwrap().success());
    assert!(rig.count("v") < 240);
    assert_has(&slow_backfill.log(), &["run the same command to go on"]);

    // A second run stores the rest, and leaves the stream's own offsets alone.
    rig.run(backfill);
    let totals = rig.query("SELECT count(), uniqExact(n), min(n), max(n) FROM v");
    assert_eq!(totals, "480\t480\t60\t539");
    assert_eq!(rig.committed(), 0);
}

#[test]
fn a_backfill_that_has_finished_runs_again_only_when_asked_and_that_run_resumes_too() {
    let mut rig = Rig::numbers(2, &["v"], SHORT_SESSION);
    rig.produce_numbers(0..100);
    let backfill = "view backfill v --to latest --yes";
    rig.run(backfill);
    rig.query("TRUNCATE TABLE v");
    assert_has(&rig.run(backfill), &["nothing to do"]);

    let again = format!("{backfill} --again");
    let has_inserted = drop_replies(&mut rig, Rows::Stored);
    let killed = rig.spawn(&mut rig.command(&again));
    has_inserted.wait_until_set();
    drop(killed);
    rig.bypass_proxy();
    assert_has(&rig.run(&again), &["a SECOND time unless"]);

    rig.assert_numbers("v", 100);
}

/// Sends each value with a key that is not UTF-8, and a header `h`.
fn produce_with_key_and_header(rig: &Rig, values: &[&str]) {
    let producer = rig.brokers.producer(&[]).unwrap();
    for value in values {
        let headers = OwnedHeaders::new().insert(Header {
            key: "h",
            value: Some("v"),
        });
        let record = BaseRecord::to(&rig.name)
            .key(&b"\xff"[..])
            .payload(value.as_bytes())
            .headers(headers);
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();
}

/// Asserts the view and the count of each group in `dead-letters list`. The decoder's letters have
/// an empty view.
#[track_caller]
fn assert_letter_groups(rig: &Rig, expected: &[(&str, u64)]) {
    let list: Value = serde_json::from_str(&rig.run("dead-letters list --json")).unwrap();
    let mut groups = Vec::new();
    for group in list["groups"].as_array().unwrap() {
        let view = group["view"].as_str().unwrap();
        let count = group["count"].as_u64().unwrap();
        groups.push((view, count));
    }
    assert_eq!(groups, expected, "{list:#}");
}

#[test]
fn a_replay_reaches_only_the_view_and_row_that_missed_and_what_still_fails_stays() {
    const EVERY_NUMBER: &str = "[1,2,3,300,70000,80000]";
    let rig = Rig::new(1);
    let numbers_in =
        |table: &str| rig.query(&format!("SELECT arraySort(groupArray(n)) FROM {table}"));
    rig.create_table(
        "all",
        "n UInt64, _row UInt32, _key String, `_headers.name` Array(String)",
    );
    rig.create_table("small", "n UInt8");
    rig.configure_stream(
        "columns = 'n UInt16'\nview = [{ name = 'all' }, { name = 'small' }]\n\
         [dead_letters]\nttl = '30d'",
    );

    // 300 is too large for the table `small`. The decoder rejects the other three messages.
    let messages = [
        r#"[{"n":1},{"n":300},{"n":2}]"#,
        r#"[{"n":70000},{"n":3}]"#,
        r#"{"n":80000}"#,
        r#"{"n":"x"}"#,
    ];
    produce_with_key_and_header(&rig, &messages);
    rig.catch_up();
    let definition = rig.query("SHOW CREATE TABLE weirhouse_dead_letters");
    assert_has(&definition, &["toIntervalSecond(2592000)"]);
    assert_letter_groups(&rig, &[("", 2), ("", 1), ("small", 1)]);

    // The decoder now takes every number, and `small` takes 300. A second replay changes nothing.
    rig.edit_config("UInt16", "UInt32");
    rig.query("ALTER TABLE small MODIFY COLUMN n UInt16");
    for _replay in 0..2 {
        rig.run("dead-letters replay");
        assert_eq!(numbers_in("all"), EVERY_NUMBER);
        assert_eq!(numbers_in("small"), "[1,2,3,300]");
        let letters = rig.query(
            "SELECT view, stage, offset, row, missed_by FROM weirhouse_dead_letters \
             ORDER BY offset FORMAT CSV",
        );
        assert_eq!(
            letters.replace('"', ""),
            "small,convert,1,0,['small']\n\
             small,convert,2,0,['small']\n\
             ,decode,3,0,['all','small']"
        );
    }

    // A replayed row has its message's key and headers, and a letter that stays has its new reason.
    let replayed_row = rig.query("SELECT _row, hex(_key), `_headers.name` FROM all WHERE n = 3");
    assert_eq!(replayed_row, "1\tFF\t['h']");
    let reason = rig.query("SELECT reason FROM weirhouse_dead_letters WHERE offset = 3");
    assert_has(&reason, &["(UInt32)"]);

    // A decoder that has got worse must not turn a row's letter into one for its whole message.
    rig.edit_config("UInt32", "UInt8");
    rig.run("dead-letters replay --view small");
    rig.edit_config("UInt8", "UInt32");
    rig.query("ALTER TABLE small MODIFY COLUMN n UInt32");
    rig.run("dead-letters replay");
    assert_eq!(numbers_in("all"), EVERY_NUMBER);
    assert_eq!(numbers_in("small"), EVERY_NUMBER);
}
