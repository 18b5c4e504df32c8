//! The tables that a view can write to, and those that it cannot.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use crate::rig::*;

#[test]
fn a_target_that_cannot_deduplicate_is_refused_with_its_cure() {
    let rig = Rig::new(1);
    rig.table("good", "n UInt64");
    rig.stream("columns = 'n UInt64'\n[[stream.view]]\nname = 'v'");
    let tree = "ENGINE = MergeTree ORDER BY n";
    let fed = |target: &str, select: &str| {
        format!(
            "v (n UInt64) ENGINE = Null;\nCREATE TABLE fed {target};\nCREATE MATERIALIZED VIEW mv TO fed AS SELECT {select} FROM v"
        )
    };
    for (table, cure) in [
        (
            format!("v (n UInt64) {tree}"),
            format!(
                "ALTER TABLE `{}`.`v` MODIFY SETTING non_replicated_deduplication_window = 10000",
                rig.name
            ),
        ),
        (
            "v (n UInt64) ENGINE = Buffer(currentDatabase(), good, 1, 1, 1, 1, 1, 1, 1)".into(),
            "write to the table behind it".into(),
        ),
        (
            "v (n UInt64) ENGINE = Memory".into(),
            "use a MergeTree".into(),
        ),
        (
            "v (n UInt64) ENGINE = Distributed(here, currentDatabase(), good, rand())".into(),
            "shards by rand()".into(),
        ),
        (
            format!(
                "v (n UInt64, t DateTime DEFAULT now(), d Date MATERIALIZED t) {tree} PARTITION BY d {WINDOW}"
            ),
            "comes from now()".into(),
        ),
        (
            fed(&format!("(n UInt64) {tree}"), "n"),
            "`fed` (the target of the view".into(),
        ),
        (
            fed(
                &format!("(n UInt64, d Date) {tree} PARTITION BY d {WINDOW}"),
                "n, today() AS d",
            ),
            "comes from today()".into(),
        ),
        (
            format!(
                "v (n UInt64) ENGINE = Null;\nCREATE MATERIALIZED VIEW mv {tree} AS SELECT n FROM v"
            ),
            ".inner".into(),
        ),
    ] {
        rig.sql
            .script(&format!(
                "DROP TABLE IF EXISTS mv;\nDROP TABLE IF EXISTS fed;\nDROP TABLE IF EXISTS v;\nCREATE TABLE {table}"
            ))
            .unwrap();
        assert_has(
            &output(&mut rig.command("check"), false),
            &[&cure, "at-least-once", "weirhouse.toml:"],
        );
    }
    assert_has(&rig.catch_up_or_fail(false), &["no deduplication window"]);
    rig.edit_config("name = 'v'", "name = 'v'\ndelivery = 'at-least-once'");
    assert_has(&output(&mut rig.command("check"), true), &["warning:"]);
}

#[test]
fn null_distributed_and_finely_partitioned_targets_store_a_retried_block_once() {
    let mut rig = Rig::new(1);
    ["fed", "shard"]
        .iter()
        .for_each(|table| rig.table(table, "n UInt64"));
    let tables = format!(
        "CREATE TABLE void (n UInt64) ENGINE = Null;\nCREATE MATERIALIZED VIEW mv TO fed AS SELECT n FROM void;\n\
         CREATE TABLE spread (n UInt64) ENGINE = Distributed(here, currentDatabase(), shard, cityHash64(n));\n\
         CREATE TABLE parts (n UInt64) ENGINE = MergeTree PARTITION BY n ORDER BY n {WINDOW}"
    );
    rig.sql.script(&tables).unwrap();
    rig.stream("view = [{ name = 'void' }, { name = 'spread' }, { name = 'parts' }]");
    let seen = std::sync::Mutex::new(std::collections::HashSet::new());
    rig.proxy(move |insert| {
        let reply = insert.pass();
        if seen.lock().unwrap().insert(insert.token) {
            Vec::new()
        } else {
            reply
        }
    });
    rig.produce_numbers(0..300);
    rig.catch_up();
    ["fed", "shard", "parts"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 300));
}

#[test]
fn defaults_computed_columns_and_odd_names_work() {
    let rig = Rig::new(1);
    let columns = "a UInt8, b UInt8 DEFAULT a + 5, l LowCardinality(String) DEFAULT 'none', m UInt8 MATERIALIZED a * 2, al UInt8 ALIAS a + 1, \
        raw String EPHEMERAL 'zz', len UInt8 DEFAULT length(raw), `we ird\\`'\"` String, `x.y` UInt8, total SimpleAggregateFunction(sum, UInt64)";
    rig.table("`my t.able\\`'`", columns);
    rig.stream("[[stream.view]]\nname = 'v'\ntable = \"my t.able`'\"");
    rig.produce([
        r#"{"a":2,"m":9,"x":{"y":3}}"#,
        r#"{"a":3,"b":0,"l":"l","raw":"abc","we ird`'\"":"w","x.y":4,"total":7}"#,
    ]);
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT *, m, al FROM `my t.able\\`'` ORDER BY a"),
        "2\t7\tnone\t2\t\t3\t0\t4\t3\n3\t0\tl\t3\tw\t4\t7\t6\t4"
    );
}

#[test]
fn nested_columns_come_as_objects_or_as_arrays() {
    let rig = Rig::new(1);
    rig.table("v", "_offset UInt64, n Nested(k String, v UInt8)");
    rig.stream("[[stream.view]]\nname = 'v'");
    rig.produce([
        r#"{"n":[{"k":"a","v":1},{"k":"b"}]}"#,
        r#"{"n.v":[5],"n.k":["c"]}"#,
        r#"{"n.k":["d"]}"#,
        r#"{"n.k":["e"],"n.v":[1,2]}"#,
    ]);
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT n.k, n.v FROM v ORDER BY _offset"),
        "['a','b']\t[1,0]\n['c']\t[5]\n['d']\t[0]"
    );
    assert_has(
        &rig.query("SELECT reason FROM weirhouse_dead_letters"),
        &["different lengths"],
    );
}

#[test]
fn virtual_columns_tombstones_and_dead_letters_keep_what_kafka_had() {
    let rig = Rig::new(1);
    let columns = "_offset UInt8, _row UInt32, _key String, _tombstone UInt8, _timestamp DateTime, _timestamp_ms DateTime64(3), \
        `_headers.name` Array(String), `_headers.value` Array(String), id UInt8, v String";
    rig.table("a", columns);
    rig.table("b", "v UInt8");
    let key = "key = { columns = 'id UInt8' }";
    rig.stream(&format!(
        "columns = 'v String, _offset UInt8'\ntombstones = true\n{key}\nview = [{{ name = 'a' }}, {{ name = 'b' }}]"
    ));
    let producer = rig.brokers.producer(&[]).unwrap();
    for value in [
        Some(&br#"[{"v":"5"},{"v":"five"}]"#[..]),
        None,
        Some(b"\xff{"),
        Some(b""),
    ] {
        let headers = OwnedHeaders::new()
            .insert(Header {
                key: "h",
                value: Some(&b"\xe9"[..]),
            })
            .insert(Header {
                key: "h",
                value: None::<&str>,
            });
        let mut record = BaseRecord::to(&rig.name)
            .partition(0)
            .key(&b"{\"id\":7,\"\xff\":0}"[..])
            .timestamp(1_710_072_000_123)
            .headers(headers);
        record.payload = value;
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT _offset, _row, _tombstone, id, v FROM a ORDER BY ALL"),
        "0\t0\t0\t7\t5\n0\t1\t0\t7\tfive\n1\t0\t1\t7\t"
    );
    let of_kafka = "SELECT DISTINCT hex(right(_key, 5)), _timestamp, _timestamp_ms, `_headers.name`, arrayMap(value -> hex(value), `_headers.value`) FROM a";
    assert_eq!(
        rig.query(of_kafka),
        "FF223A307D\t2024-03-10 12:00:00\t2024-03-10 12:00:00.123\t['h','h']\t['E9','']"
    );
    assert_eq!(rig.query("SELECT v FROM b"), "5");
    let letters = "SELECT stream, view, stage, offset, row, tombstone, missed_by, hex(left(value, 2)), length(key), length(headers), timestamp \
        FROM weirhouse_dead_letters ORDER BY offset FORMAT CSV";
    let lines = [
        r#""s","b","convert",0,1,false,"['b']","5B7B""#,
        r#""s","b","convert",1,0,true,"['b']","""#,
        r#""s","","decode",2,0,false,"['a','b']","FF7B""#,
    ];
    assert_eq!(
        rig.query(letters),
        lines
            .map(|line| format!("{line},14,2,\"2024-03-10 12:00:00.123\""))
            .join("\n")
    );
}

#[test]
fn an_output_that_does_not_fit_its_table_is_refused_with_both_sides() {
    let rig = Rig::new(1);
    let view = format!(
        "[[stream.view]]\nname = 'v'\nplugin = {:?}",
        plugin("hostile")
    );
    rig.stream(&format!(
        "columns = 'id UInt64, pad String, act String, n UInt64'\n{view}"
    ));
    for (columns, parts) in [
        (
            "id UInt64, pad String",
            &[
                "has no column \"said\"",
                "the view gives: said String",
                "the table has:  id UInt64, pad String",
            ][..],
        ),
        (
            "id UUID, pad String, said String",
            &["UInt64 does not convert to UUID"],
        ),
        (
            "id UInt64, pad String, said String MATERIALIZED pad",
            &["is MATERIALIZED"],
        ),
        (
            "id UInt64, pad String, said AggregateFunction(any, String)",
            &["the type AggregateFunction is not supported"],
        ),
    ] {
        rig.query("DROP TABLE IF EXISTS v");
        rig.table("v", columns);
        assert_has(&output(&mut rig.command("check"), false), parts);
    }
    rig.edit_config("n UInt64", "n String");
    assert_has(
        &output(&mut rig.command("check"), false),
        &["the plugin reads: n UInt64", "the stream has:   n String"],
    );
}
