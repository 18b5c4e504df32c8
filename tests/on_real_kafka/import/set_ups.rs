//! A database with many set-ups of the Kafka engine moves there and back in one import.
//!
//! A second database has the same set-ups in groups of its own, and never moves. Its tables are the oracle.

use std::ops::Range;

use xtask::clickhouse::{ClickHouse, Sql};

use super::{
    add_topic, go_back, import, import_command, json_of, kafka_engine, run_script, switch,
};
use crate::rig::{Rig, assert_has, expect_failure, expect_success, wait_for};

/// How many numbers are sent at each step of the move.
const BURST: u64 = 60;

/// A user who may make a named collection, and a table that uses one.
const OWNER: &str = "<owner><password/><named_collection_control>1</named_collection_control>\
                     <show_named_collections_secrets>1</show_named_collections_secrets></owner>";

/// How long a Kafka table that has been dropped stays in its group.
const ENGINE_SESSION: &str = "<session_timeout_ms>10000</session_timeout_ms><heartbeat_interval_ms>1000</heartbeat_interval_ms>";

const PROTO: &str = "syntax = 'proto3';
    message Order {
        message User { uint32 id = 1; string home_city = 2; }
        message Price { uint32 cents = 1; }
        message Item { string sku = 1; Price price = 2; }
        uint32 n = 1; User user = 2; repeated Item items = 3; uint32 shop_id = 4;
    }";

/// Each has a row for every number, and is read in this way. Parsers word their errors differently.
const RESULTS: [(&str, &str); 12] = [
    ("numbers", "SELECT * EXCEPT (loaded_at) FROM numbers"),
    (
        "errors",
        "SELECT raw, error != '', part, position FROM errors",
    ),
    ("attempts", "SELECT * FROM attempts"),
    ("chained", "SELECT * FROM chained"),
    ("inner_table", "SELECT * FROM inner_table"),
    ("narrow", "SELECT * FROM narrow"),
    (
        "totals",
        "SELECT n, uniqExactMerge(offsets), sum(hits) FROM totals GROUP BY n",
    ),
    ("orders", "SELECT * FROM orders"),
    ("prices", "SELECT * FROM prices"),
    ("documents", "SELECT * FROM documents"),
    ("dotted", "SELECT * FROM dotted"),
    ("exports", "SELECT * FROM exports"),
];

/// An error stream, with views of every kind that the import must tell apart.
fn error_stream(rig: &Rig) -> String {
    let engine = kafka_engine(rig, &rig.name, "{database}-{table}", "JSONEachRow");
    format!(
        "CREATE TABLE numbers (n UInt64, twice UInt64, day Date, topic String, loaded_at DateTime) \
             ENGINE = MergeTree ORDER BY n;
         CREATE TABLE errors (raw String, error String, part UInt8, position UInt64) ENGINE = MergeTree ORDER BY ();
         CREATE TABLE attempts (n UInt32, has_failed Bool) ENGINE = MergeTree ORDER BY n;
         CREATE TABLE chained (n UInt64) ENGINE = MergeTree ORDER BY n;
         CREATE TABLE narrow (n UInt64) ENGINE = MergeTree ORDER BY n;
         CREATE TABLE totals (n UInt32, offsets AggregateFunction(uniqExact, UInt64), \
             hits SimpleAggregateFunction(sum, UInt64)) ENGINE = AggregatingMergeTree ORDER BY n;
         CREATE MATERIALIZED VIEW to_chained TO chained AS SELECT n + 1 AS n FROM numbers;
         CREATE TABLE queue (n UInt32, ts DateTime, twice UInt64 ALIAS n * 2) {engine}, \
             kafka_handle_error_mode = 'stream';
         CREATE MATERIALIZED VIEW to_numbers TO numbers AS \
             SELECT queue.n, twice, ts AS day, _topic AS topic, now() AS loaded_at FROM queue WHERE _error = '';
         CREATE MATERIALIZED VIEW to_errors TO errors AS \
             SELECT _raw_message AS raw, _error AS error, _partition AS part, _offset AS position \
             FROM queue WHERE length(_error) > 0;
         CREATE MATERIALIZED VIEW to_attempts TO attempts AS SELECT n, _error != '' AS has_failed FROM queue;
         CREATE MATERIALIZED VIEW inner_table ENGINE = MergeTree ORDER BY n AS SELECT * FROM queue WHERE _error = '';
         CREATE MATERIALIZED VIEW to_narrow TO narrow AS SELECT * FROM queue WHERE empty(_error) AND _partition < 9;
         CREATE MATERIALIZED VIEW to_totals TO totals AS \
             SELECT n, uniqExactState(_offset) AS offsets, count() AS hits FROM queue WHERE _error = '' GROUP BY n"
    )
}

/// Length-delimited Protobuf, whose columns find nested fields in each of the engine's ways.
fn protobuf(rig: &Rig) -> String {
    let engine = kafka_engine(
        rig,
        &add_topic(rig, "orders"),
        "{database}-{table}",
        "Protobuf",
    );
    let columns = "N UInt32, user_id UInt32, `user.home.city` String, `shop.id` UInt32, \
                   items Nested(sku String, price_cents UInt32)";
    format!(
        "CREATE TABLE orders ({columns}) ENGINE = MergeTree ORDER BY N;
         CREATE TABLE prices (n UInt32, prices Array(UInt32)) ENGINE = MergeTree ORDER BY n;
         CREATE TABLE orders_queue ({columns}) {engine}, kafka_schema = 'shop:Order';
         CREATE MATERIALIZED VIEW to_orders TO orders AS SELECT * FROM orders_queue;
         CREATE MATERIALIZED VIEW to_prices TO prices AS \
             SELECT N AS n, arraySort(groupArray(items.price_cents)) AS prices FROM orders_queue ARRAY JOIN items GROUP BY n"
    )
}

fn json_as_string(rig: &Rig) -> String {
    let engine = kafka_engine(
        rig,
        &add_topic(rig, "documents"),
        "{database}-{table}",
        "JSONAsString",
    );
    format!(
        "CREATE TABLE parities (remainder UInt8, parity String) ENGINE = Memory;
         INSERT INTO parities VALUES (0, 'even'), (1, 'odd');
         CREATE TABLE documents (n UInt64, json String, parity String) ENGINE = MergeTree ORDER BY n;
         CREATE TABLE documents_queue (json String) {engine};
         CREATE MATERIALIZED VIEW to_documents TO documents AS \
             SELECT JSONExtractUInt(json, 'n') AS n, json, parity FROM documents_queue \
             LEFT JOIN parities ON toUInt8(n % 2) = remainder"
    )
}

fn dotted_columns(rig: &Rig) -> String {
    let engine = kafka_engine(
        rig,
        &add_topic(rig, "dotted"),
        "{database}-{table}",
        "JSONEachRow",
    );
    format!(
        "CREATE TABLE dotted (n UInt64, `user.id` UInt64, `user.name` String, tag String) ENGINE = MergeTree ORDER BY n;
         CREATE TABLE dotted_queue (n UInt64, `user.id` UInt64, `user.name` String, tags Nested(key String, rank UInt8)) \
             {engine};
         CREATE MATERIALIZED VIEW to_dotted TO dotted AS \
             SELECT n, `user.id`, user.name, concat(tags.key, toString(tags.rank)) AS tag FROM dotted_queue ARRAY JOIN tags"
    )
}

const NAMED_COLLECTION_TABLES: &str = "\
    CREATE TABLE exports (n UInt64, city String, note Nullable(String)) ENGINE = MergeTree ORDER BY n;
    CREATE TABLE exports_queue (n UInt64, city String, note Nullable(String)) \
        ENGINE = Kafka(feed, kafka_format = 'CSVWithNamesAndTypes') \
        SETTINGS format_csv_delimiter = ';', format_csv_null_representation = 'NA', kafka_flush_interval_ms = 500;
    CREATE MATERIALIZED VIEW to_exports TO exports AS SELECT * FROM exports_queue;
    CREATE TABLE outbox (n UInt64) ENGINE = Kafka(feed, kafka_format = 'CSV')";

/// The keys and values of the named collection `feed`.
fn collection_values(rig: &Rig) -> [(&'static str, String); 4] {
    [
        ("kafka_broker_list", rig.brokers.address.clone()),
        ("kafka_topic_list", format!("{}-exports", rig.name)),
        ("kafka_group_name", "{database}-{table}".into()),
        // Such a table does not get the server's own setting.
        ("kafka.session_timeout_ms", "10000".into()),
    ]
}

/// Creates everything in both databases, and returns a client of each that acts as the owner.
fn create_set_ups(rig: &Rig, server: &ClickHouse) -> [Sql; 2] {
    std::fs::write(server.schemas().join("shop.proto"), PROTO).unwrap();
    add_topic(rig, "exports");
    let owner = Sql::new(&format!("{}/?user=owner", rig.url)).in_database(&rig.name);
    let values = collection_values(rig).map(|(key, value)| format!("`{key}` = '{value}'"));
    run_script(
        &owner,
        &format!("CREATE NAMED COLLECTION feed AS {}", values.join(", ")),
    );

    let reference = owner
        .create_database(&format!("{}_reference", rig.name))
        .unwrap();
    let scripts = [
        error_stream(rig),
        protobuf(rig),
        json_as_string(rig),
        dotted_columns(rig),
    ];
    let script = format!("{};\n{NAMED_COLLECTION_TABLES}", scripts.join(";\n"));
    for database in [&owner, &reference] {
        // Older servers take a view with columns that its table lacks, and newer ones must be told to.
        let mut lax = database.clone();
        if rig.count("system.settings WHERE name = 'allow_materialized_view_with_bad_select'") == 1
        {
            lax.url += "&allow_materialized_view_with_bad_select=1";
        }
        run_script(&lax, &script);
    }
    [owner, reference]
}

/// The bytes behind their length. There must be under 128.
fn length_prefixed(bytes: &[u8]) -> Vec<u8> {
    let mut encoded = vec![bytes.len() as u8];
    encoded.extend(bytes);
    encoded
}

/// A Protobuf field of under 128 bytes.
fn delimited(field: u8, bytes: &[u8]) -> Vec<u8> {
    const LENGTH_DELIMITED: u8 = 2;
    let mut encoded = vec![field << 3 | LENGTH_DELIMITED];
    encoded.extend(length_prefixed(bytes));
    encoded
}

/// A Protobuf field with a number below 16,384.
fn varint(field: u8, number: u64) -> Vec<u8> {
    vec![field << 3, number as u8 | 0x80, (number >> 7) as u8]
}

fn order(n: u64) -> Vec<u8> {
    let user = [varint(1, n + 1), delimited(2, b"Oslo")].concat();
    let item = |sku: &[u8], cents| {
        delimited(
            3,
            &[delimited(1, sku), delimited(2, &varint(1, cents))].concat(),
        )
    };
    let fields = [
        varint(1, n),
        delimited(2, &user),
        item(b"a", n + 2),
        item(b"b", 5),
        varint(4, 7),
    ];
    length_prefixed(&fields.concat())
}

/// Sends each number to every topic. Where a format allows it, a message has two.
fn send(rig: &Rig, numbers: Range<u64>) {
    let produce = |suffix: &str, messages: Vec<Vec<u8>>| {
        let topic = format!("{}{suffix}", rig.name);
        rig.brokers
            .produce(&topic, rig.partitions, messages)
            .unwrap();
    };
    let singly =
        |message: fn(u64) -> String| numbers.clone().map(|n| message(n).into_bytes()).collect();
    let in_pairs = |message: fn(u64, u64) -> Vec<u8>| {
        numbers
            .clone()
            .step_by(2)
            .map(|n| message(n, n + 1))
            .collect()
    };

    produce(
        "",
        singly(|n| format!(r#"{{"n":{n},"ts":"2026-03-01 10:00:00"}}"#)),
    );
    produce("", singly(|n| format!("{{broken {n}")));
    produce(
        "-orders",
        in_pairs(|first, second| [order(first), order(second)].concat()),
    );
    produce(
        "-documents",
        in_pairs(|first, second| {
            format!("{{\"n\": {first}}}\n{{\"n\":{second}, \"a\":[{{}}]}}").into()
        }),
    );
    // The engine does not look for `user.name` inside `user`.
    produce(
        "-dotted",
        singly(|n| {
            format!(
                r#"{{"n":{n},"user.id":{n},"user":{{"name":"ann"}},"tags.key":["k"],"tags.rank":[3]}}"#
            )
        }),
    );
    produce(
        "-exports",
        in_pairs(|first, second| {
            format!("city;n;note\nString;UInt64;Nullable(String)\n Oslo ;{first};NA\n\"a;b\";{second};x\n").into()
        }),
    );
}

fn wait_for_numbers(database: &Sql, count: u64) {
    for (table, query) in RESULTS {
        let expected = if table == "attempts" {
            2 * count
        } else {
            count
        };
        wait_for(&format!("{expected} rows in {table}"), || {
            database.count(&format!("({query})")).unwrap() as u64 >= expected
        });
    }
}

/// Imports the database, as an operator would who is first told what to fill in.
fn import_database(rig: &Rig) {
    let name = &rig.name;
    assert_has(
        &expect_failure(&mut import_command(rig, name)),
        &["so they may share it; give it with --set feed.kafka_group_name=VALUE"],
    );
    let with_group =
        format!("{name}.exports_queue --set feed.kafka_group_name={{database}}-{{table}} --json");
    let first_attempt = json_of(&expect_success(&mut import_command(rig, &with_group)));
    assert_has(
        &first_attempt["untranslated"].to_string(),
        &[
            "cannot see which settings the named collection feed has",
            "--set feed.kafka_broker_list=…",
            "--set feed.kafka_topic_list=…",
        ],
    );

    let options = collection_values(rig).map(|(key, value)| format!("--set feed.{key}={value}"));
    let arguments = format!("{name} --user owner {}", options.join(" "));
    let report = import(rig, &arguments);
    assert_has(
        &report,
        &[
            "for 11 views",
            "to_numbers becomes the view to_numbers of stream queue",
            "inner_table stays, behind a Null table: it has no TO table",
            "to_errors gets its bad messages from the dead-letter table",
            "outbox is left as it is",
            "stream exports_queue: the setting kafka_session_timeout_ms",
            "stream orders_queue: copy shop.proto",
        ],
    );
    assert_eq!(report.matches("stays, behind").count(), 1, "{report}");

    rig.folder.write("shop.proto", PROTO);
    let comparison = expect_success(&mut import_command(rig, &format!("{arguments} --compare")));
    assert_eq!(
        comparison.matches(": the same rows\n").count(),
        10,
        "{comparison}"
    );
}

#[test]
fn a_database_of_many_set_ups_moves_there_and_back_with_no_row_lost_repeated_or_changed() {
    let server = ClickHouse::with_users_and_kafka(OWNER, ENGINE_SESSION).unwrap();
    let rig = Rig::on_clickhouse(&server.sql(), 2);
    let [owner, reference] = create_set_ups(&rig, &server);
    let mut sent = 0;
    let mut send_burst = || {
        send(&rig, sent..sent + BURST);
        sent += BURST;
        sent
    };
    wait_for_numbers(&owner, send_burst());
    import_database(&rig);

    send_burst();
    switch(&rig, &owner);
    assert_has(&rig.run("check"), &["ok"]);
    let views = "system.tables WHERE database = currentDatabase() AND engine = 'MaterializedView'";
    let remaining_views = rig.query(&format!("SELECT name FROM {views} ORDER BY name"));
    assert_eq!(
        remaining_views,
        "inner_table\nto_attempts_dead_letters\nto_chained\nto_errors_dead_letters"
    );
    let mut host = rig.start();
    wait_for_numbers(&owner, send_burst());

    // The engine finds a backlog, and each of its views must get all of that.
    send_burst();
    assert!(host.terminate().unwrap().success());
    send_burst();
    go_back(&rig, &owner);
    let total = send_burst();
    wait_for_numbers(&owner, total);

    wait_for_numbers(&reference, total);
    for (table, query) in RESULTS {
        let rows_in = |database: &Sql| {
            let rows = database.run(query).unwrap();
            let mut lines: Vec<String> = rows.lines().map(String::from).collect();
            lines.sort();
            lines
        };
        assert_eq!(rows_in(&owner), rows_in(&reference), "{table}");
    }
    assert_eq!(
        rig.query("SELECT * FROM orders WHERE N = 130"),
        "130\t131\tOslo\t7\t['a','b']\t[132,5]"
    );
    assert_eq!(
        rig.count("weirhouse_dead_letters WHERE stage != 'decode' OR stream != 'queue'"),
        0
    );
}
