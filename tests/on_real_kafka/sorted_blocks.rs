//! Blocks are sent sorted by the table's key, but only where that changes nothing that is stored.

use std::sync::{Arc, Mutex};

use super::inserts::SHORT_SESSION;
use crate::rig::*;

/// Its keys fall and repeat, so that every sort has work to do, and must be stable.
fn message(n: i64) -> String {
    let tags = Vec::from_iter((0..n % 3).map(|tag| format!("\"tag {}\"", n % 5 + tag))).join(",");
    let note = if n % 4 == 0 {
        "null".into()
    } else {
        format!("\"note {}\"", n % 7)
    };
    format!(
        r#"{{"n":{n},"mark":"<{n}>","kind":"{}","level":{},"note":{note},"tags":[{tags}]}}"#,
        ["b", "ab", "", "é"][n as usize % 4],
        3 - n % 7
    )
}

const COLUMNS: &str = "n UInt64, mark String, kind LowCardinality(String), level Int8, \
    note LowCardinality(Nullable(String)), tags Array(LowCardinality(String))";

fn create(rig: &Rig, name: &str, more_columns: &str, engine: &str) {
    rig.query(&format!(
        "CREATE TABLE {name} ({COLUMNS}{more_columns}) ENGINE = {engine} {WINDOW}"
    ));
}

/// The stream's views, which all get one block of these 200 messages.
fn configure_and_produce(rig: &Rig, views: &str) {
    rig.stream(&format!(
        "columns = '{COLUMNS}'\nflush = '1h'\nblock_messages = 200\nview = [{views}]"
    ));
    rig.produce((0..200).map(message));
}

/// The numbers in an insert's column `mark`, in the order in which they were sent.
fn marks(body: &[u8]) -> Vec<u64> {
    let text = String::from_utf8_lossy(body);
    let numbers = text
        .split('<')
        .filter_map(|rest| rest.split_once('>')?.0.parse().ok());
    numbers.collect()
}

#[test]
fn a_block_is_sorted_only_where_nothing_but_the_tables_own_sort_sees_its_order() {
    let mut rig = Rig::new(1);
    let by_key = "MergeTree ORDER BY (kind, level)";
    create(
        &rig,
        "plain",
        ", stored DateTime DEFAULT now(), day Date MATERIALIZED toDate(stored)",
        by_key,
    );
    create(
        &rig,
        "replacing",
        "",
        "ReplacingMergeTree ORDER BY (kind, level)",
    );
    create(
        &rig,
        "by_expression",
        "",
        "MergeTree ORDER BY (kind, level + 0)",
    );
    create(
        &rig,
        "numbered",
        ", place UInt64 DEFAULT rowNumberInBlock()",
        by_key,
    );
    create(&rig, "with_view", "", by_key);
    create(
        &rig,
        "projected",
        ", PROJECTION last (SELECT level, anyLast(n) GROUP BY level)",
        by_key,
    );
    create(&rig, "repeating", "", by_key);
    rig.table("seen", "numbers Array(UInt64)");
    rig.query(
        "CREATE MATERIALIZED VIEW see TO seen AS SELECT groupArray(n) AS numbers FROM with_view",
    );
    let sorted_views = Arc::new(Mutex::new(Vec::new()));
    let of_proxy = sorted_views.clone();
    rig.proxy(move |insert| {
        let marks = marks(&insert.request().body);
        if !marks.is_sorted() {
            of_proxy
                .lock()
                .unwrap()
                .push(insert.token.split(':').nth(1).unwrap().to_owned());
        }
        insert.pass()
    });
    configure_and_produce(
        &rig,
        "{ name = 'plain' }, { name = 'replacing' }, { name = 'by_expression' }, { name = 'numbered' }, \
         { name = 'with_view' }, { name = 'projected' }, { name = 'repeating', delivery = 'at-least-once' }",
    );

    rig.catch_up();

    let mut sorted_views = sorted_views.lock().unwrap().clone();
    sorted_views.sort();
    assert_eq!(sorted_views, ["plain", "replacing"]);
    let as_stored = |table: &str| {
        rig.query(&format!(
            "SELECT n, mark, kind, level, note, tags FROM {table} ORDER BY _part, _part_offset"
        ))
    };
    assert_eq!(as_stored("plain").lines().count(), 200);
    assert_eq!(as_stored("plain"), as_stored("with_view"));
    assert_eq!(
        rig.query("SELECT n FROM replacing FINAL ORDER BY n"),
        rig.query("SELECT max(n) AS last FROM with_view GROUP BY kind, level ORDER BY last")
    );
    assert_eq!(rig.count("numbered WHERE place = n"), 200);
    assert_eq!(rig.count("seen WHERE numbers = range(200)"), 1);
}

#[test]
fn a_block_that_went_sorted_is_not_stored_again_when_its_retry_is_not() {
    let mut rig = Rig::new(1);
    create(
        &rig,
        "v",
        "",
        "MergeTree PARTITION BY level ORDER BY (kind, level)",
    );
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let of_proxy = bodies.clone();
    let is_answered = Flag::default();
    let answers = is_answered.clone();
    rig.proxy(move |insert| {
        let reply = insert.pass();
        of_proxy.lock().unwrap().push(marks(&insert.request().body));
        if answers.is_set() { reply } else { Vec::new() }
    });
    configure_and_produce(&rig, "{ name = 'v' }");
    rig.extend_config(SHORT_SESSION);
    let host = rig.start();
    wait_for("the first insert", || !bodies.lock().unwrap().is_empty());
    drop(host);

    rig.query("ALTER TABLE v ADD COLUMN luck UInt32 DEFAULT rand()");
    is_answered.set(true);
    rig.catch_up();

    let bodies = bodies.lock().unwrap();
    assert!(!bodies[0].is_sorted());
    assert!(bodies.iter().any(|marks| marks.iter().copied().eq(0..200)));
    rig.assert_numbers("v", 200);
}
