//! What `trace` says of one message.

use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use super::{PLACE, mutate};
use crate::rig::{Rig, WINDOW, assert_has, number_message};

/// The one line of JSON that `trace` prints.
fn trace(rig: &Rig, arguments: &str) -> Value {
    let output = rig
        .command(&format!("trace {arguments} --json"))
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    serde_json::from_slice(&output.stdout).expect(&errors)
}

/// Each view as `name: fate`.
fn fates(trace: &Value) -> Vec<String> {
    let views = trace["views"].as_array().unwrap().iter();
    let fate = |view: &Value| format!("{}: {}", view["view"], view["fate"]).replace('"', "");
    views.map(fate).collect()
}

#[test]
fn a_message_is_shown_with_its_fate_in_each_view() {
    let rig = Rig::numbers(1, &["stored", "lost", "narrow", "paused"], "paused = true");
    rig.query("ALTER TABLE narrow MODIFY COLUMN n UInt8");
    rig.create_table("small", &format!("n UInt64, {PLACE}"));
    rig.query(&format!(
        "CREATE TABLE sums (n UInt64) ENGINE = SummingMergeTree ORDER BY tuple() {WINDOW}"
    ));
    rig.extend_config(
        "[[stream.view]]\nname = 'small'\nsql = 'SELECT n, _partition, _offset FROM source WHERE n < 100'\n\
         [[stream.view]]\nname = 'sums'",
    );
    rig.produce([r#"{"n":1}"#, r#"{"n":300}"#, "\u{1b}[2J"]);
    rig.catch_up();
    rig.create_table("late", &format!("n UInt64, {PLACE}"));
    rig.extend_config("[[stream.view]]\nname = 'late'");
    rig.catch_up();
    mutate(&rig, "lost DELETE WHERE n = 300");

    let traced = trace(&rig, "--partition 0 --offset 1");

    assert_eq!(traced["message"]["value"], r#"{"n":300}"#);
    assert_eq!(traced["rows"], json!([{ "n": 300 }]));
    let expected = [
        "stored: stored",
        "lost: differs",
        "narrow: dead_letter",
        "paused: not_reached",
        "small: filtered",
        "sums: passed",
        "late: before_view",
    ];
    assert_eq!(fates(&traced), expected, "{traced:#}");
    assert_has(
        &rig.run("trace --offset 1"),
        &[
            "stage convert",
            "missing: the table lacks",
            "SummingMergeTree",
        ],
    );

    let undecoded = rig.run("trace --offset 2");
    assert_has(
        &undecoded,
        &["error ", "stored: a dead letter", "stage decode"],
    );
    assert!(!undecoded.contains('\u{1b}'));
    assert_has(
        &rig.run_failing("trace --offset 3"),
        &["has no offset 3", "from 0 up to 3"],
    );
}

#[test]
fn a_key_finds_its_newest_messages_within_a_time_range() {
    const NEW_YEAR_MILLIS: i64 = 1_767_225_600_000;
    let rig = Rig::numbers(2, &["v"], "");
    let producer = rig.brokers.producer(&[]).unwrap();
    for n in 0..100 {
        let key = [b'k', n as u8 % 10 + b'0'];
        let message = number_message(n);
        let record = BaseRecord::to(&rig.name)
            .key(&key[..])
            .payload(message.as_bytes());
        producer
            .send(record.timestamp(NEW_YEAR_MILLIS + 1000 * n))
            .unwrap();
    }
    producer.flush().unwrap();
    rig.catch_up();

    let newest = trace(&rig, "--key k7 --from earliest --limit 1");
    let in_range = trace(
        &rig,
        "--key-hex 6b37 --from 2026-01-01T00:00:10Z --to 2026-01-01T00:00:20Z",
    );

    assert_eq!(newest["rows"], json!([{ "n": 97 }]));
    assert_eq!(in_range["rows"], json!([{ "n": 17 }]));
    assert_eq!(fates(&in_range), ["v: stored"]);
    assert_has(
        &rig.run("trace --key k7 --from 0"),
        &["10 messages have this key"],
    );
    assert_has(&rig.run_failing("trace --key k7"), &["the last hour"]);
    assert_has(&rig.run_failing("trace --offset 0"), &["one --partition"]);
}
