//! The main job.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use xtask::clicks::{self, Oracle, clicks};

use crate::rig::*;

#[test]
fn three_views_equal_the_sql_views_and_a_second_run_adds_nothing() {
    let rig = Rig::new(12);
    let messages = || clicks(7).take(100_000).map(|click| click.json());
    rig.sql.script(clicks::TABLES).unwrap();
    rig.folder.write("weirhouse.toml", clicks::config("", ""));
    rig.produce(messages());
    let oracle = Oracle::new(&rig.sql, &format!("{}_oracle", rig.name), messages()).unwrap();
    for _ in 0..2 {
        rig.catch_up();
        oracle.check_all(&rig.sql).unwrap();
    }
    assert_eq!(
        (
            rig.count("events"),
            rig.count("weirhouse_dead_letters"),
            rig.committed()
        ),
        (100_000, 0, 100_000)
    );
}

fn run_short_chaos(cluster: bool) {
    let plan = xtask::chaos::Plan {
        kills: 6,
        messages: 30_000,
        seed: 1,
        cluster,
    };
    xtask::chaos::run(BINARY.as_ref(), plan).unwrap();
}

#[test]
fn tables_equal_the_sql_views_after_chaos() {
    run_short_chaos(false);
}

#[test]
fn tables_equal_the_sql_views_after_chaos_on_clusters() {
    run_short_chaos(true);
}

#[test]
fn the_last_update_of_a_key_wins_when_an_earlier_batch_finishes_later() {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE v (id UInt64, pad String, said String) ENGINE = ReplacingMergeTree ORDER BY id {WINDOW}"
    ));
    let view = format!(
        "[[stream.view]]\nname = 'v'\nplugin = {:?}\nmax_cpu = '60s'",
        plugin("hostile")
    );
    rig.stream(&format!(
        "flush = '1h'\ncolumns = 'id UInt64, pad String, act String, n UInt64'\n{view}\n[host]\nworkers = 4"
    ));
    // The first batch spins for far longer than the three after it take, and all land in one block.
    let slow = std::iter::once(r#"{"id":0,"act":"spin","n":3000000000}"#.to_owned());
    rig.produce(slow.chain((0..13_000).map(|n| format!(r#"{{"id":{},"pad":"{n}"}}"#, n % 100))));
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT count(), countIf(toUInt64OrZero(pad) = 12900 + id) FROM v FINAL"),
        "100\t100"
    );
}

#[test]
fn a_lone_message_does_not_wait_for_more() {
    let rig = Rig::numbers(3, &["v"], "");
    let _host = rig.start();
    for n in 0..3 {
        rig.produce_numbers(n..n + 1);
        rig.wait_for_rows("v", n as usize + 1);
    }
    rig.assert_numbers("v", 3);
}

#[test]
fn sigterm_stores_and_commits_what_was_read() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.edit_config("100ms", "1h");
    rig.produce_numbers(0..500);
    let mut host = rig.spawn(
        rig.command("run --log-format json")
            .env("WEIRHOUSE_LOG", "debug"),
    );
    wait_for("both partitions to be read", || {
        host.log().matches("\"message\":\"batch\"").count() >= 2
    });
    assert_eq!((rig.count("v"), rig.committed()), (0, 0));
    assert!(host.terminate().unwrap().success());
    rig.assert_numbers("v", 500);
    assert_eq!(rig.committed(), 500);
    assert!(host.log().lines().all(|line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].is_string()
    }));
}

#[test]
fn traffic_over_32_partitions_takes_as_many_inserts_as_over_one() {
    let inserts = [1, 32].map(|partitions| {
        let (mut rig, inserts) = (
            Rig::numbers(partitions, &["v"], ""),
            Arc::new(AtomicUsize::new(0)),
        );
        let counter = inserts.clone();
        rig.proxy(move |insert| (counter.fetch_add(1, Ordering::SeqCst), insert.pass()).1);
        rig.edit_config("flush = '100ms'", "flush = '1h'\nblock_messages = 16000");
        rig.produce_numbers(0..64_000);
        rig.catch_up();
        rig.assert_numbers("v", 64_000);
        inserts.load(Ordering::SeqCst)
    });
    assert!(
        (2..=5).contains(&inserts[0]) && inserts[1] <= inserts[0] + 1,
        "{inserts:?}"
    );
}

#[test]
fn more_partitions_than_fit_in_one_request_are_all_read_and_committed() {
    let rig = Rig::numbers(300, &["v"], "");
    rig.produce_numbers(0..900);
    rig.catch_up();
    rig.assert_numbers("v", 900);
    assert_eq!(rig.committed(), 900);
}

#[test]
fn one_process_serves_several_streams_and_a_stream_several_topics() {
    let (rig, other) = (Rig::new(2), Rig::new(3));
    ["both", "one"]
        .iter()
        .for_each(|table| rig.table(table, "n UInt64, _topic String, _table String"));
    let stream = |name: &str, topics: &str| {
        format!(
            "[[stream]]\nname = '{name}'\ngroup = '{}{name}'\ntopics = {topics}\n[[stream.view]]\nname = '{name}'\n",
            rig.name
        )
    };
    rig.config(
        &(stream("both", &format!("{:?}", [&rig.name, &other.name]))
            + &stream("one", &format!("{:?}", other.name))),
    );
    other.produce_numbers(0..10);
    rig.produce_numbers(10..30);
    rig.catch_up();
    rig.assert_numbers("both", 30);
    rig.assert_numbers("one", 10);
    assert_eq!(
        rig.query(&format!(
            "SELECT DISTINCT _table, (_topic = '{}') = (n >= 10) FROM both",
            rig.name
        )),
        "both\t1"
    );
}

#[test]
fn real_debezium_events_are_read_by_path() {
    let Some(events) = shared_data("debezium_postgres_orders.jsonl") else {
        return;
    };
    let rig = Rig::new(3);
    rig.table(
        "v",
        "op String, quantity UInt32, order_date Nullable(DateTime64(6))",
    );
    rig.stream("column.quantity.path = 'after.quantity'\ncolumn.order_date.path = 'after.order_date'\n[[stream.view]]\nname = 'v'");
    rig.produce(events.lines());
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT count(), sum(quantity), groupUniqArray(toYYYYMM(order_date)) FROM v"),
        "830\t2411\t[202412]"
    );
}
