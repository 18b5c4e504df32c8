//! Views with `sql`: what they store, how a retry goes, and what the commands say of them.

use std::sync::{Arc, Mutex};

use xtask::clickhouse::Sql;

use crate::rig::faults::{NO_REPLY, Outage, Rows, leave_block_open};
use crate::rig::{ClusterRig, Flag, REPLICATED, Rig, SHORT_SESSION, WINDOW, assert_has, hostile};

/// Writes a config whose stream has these columns, and a view `v` with this SQL.
fn configure(rig: &Rig, columns: &str, sql: &str) {
    rig.configure_stream(&format!(
        "columns = '''{columns}'''\n[[stream.view]]\nname = 'v'\nsql = '''\n{sql}\n'''\n{SHORT_SESSION}"
    ));
}

#[test]
fn the_server_runs_the_sql_over_only_the_columns_that_it_names() {
    let mut rig = Rig::new(1);
    configure(
        &rig,
        "host String, tags Nested(name String), unused String",
        "-- from source, in a comment\n\
         select lower(host) as site, tag, _offset from source array join tags.name as tag\n\
         where host = 'A' or tag = 'z';",
    );
    assert_has(
        &rig.run("ddl --apply"),
        &["`site` String", "`_offset` UInt64"],
    );
    let requests = Arc::new(Mutex::new(String::new()));
    rig.proxy({
        let requests = requests.clone();
        move |insert| {
            let request = insert.request();
            let body = String::from_utf8_lossy(&request.body);
            *requests.lock().unwrap() += &format!("{}{body}", request.head);
            insert.pass()
        }
    });
    rig.produce([
        r#"{"host":"A","tags":[{"name":"x"},{"name":"y"}],"unused":"ballast"}"#,
        r#"{"host":"B","tags":[{"name":"x"},{"name":"z"}],"unused":"ballast"}"#,
    ]);

    rig.catch_up();

    assert_eq!(
        rig.query("SELECT * FROM v ORDER BY tag"),
        "a\tx\t0\na\ty\t0\nb\tz\t1"
    );
    let requests = requests.lock().unwrap();
    assert_has(&requests, &["FROM input("]);
    assert!(!requests.contains("ballast"));
    assert!(!requests.contains("query="), "the SQL is in the URL");
}

#[test]
fn the_sql_reads_what_the_steps_give_and_a_null_takes_the_tables_default() {
    let rig = Rig::new(1);
    rig.create_table(
        "items",
        "id UInt64, act String DEFAULT concat('of ', toString(id)), n UInt64",
    );
    rig.create_table("totals", "ids UInt64");
    rig.configure_stream(&format!(
        "{}\n[[stream.view]]\nname = 'items'\n\
         sql = \"SELECT * EXCEPT pad, nullIf(act, 'b') AS act FROM source WHERE _offset > 0\"\n{}\n\
         [[stream.view]]\nname = 'totals'\nplugin = 'rollup'\nconfig = {{ keys = ['id'] }}\n\
         sql = 'SELECT sum(id * count) AS ids FROM source'",
        hostile::ORDER_COLUMNS,
        hostile::explode_step("stream.view")
    ));
    rig.produce([hostile::order(1, &["a"]), hostile::order(2, &["a", "b"])]);

    rig.catch_up();

    assert_eq!(rig.query("SELECT id, act FROM items"), "2\ta\n2\tof 2");
    assert_eq!(rig.query("SELECT sum(ids) FROM totals"), "3");
}

#[test]
fn a_nested_goes_into_the_tables_columns_for_its_members() {
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64, tags Nested(name String, weight UInt8)");
    let columns = "n UInt64, tags Nested(name String, weight UInt16)";
    configure(
        &rig,
        columns,
        "SELECT * FROM source WHERE has(tags.name, 'a')",
    );
    rig.produce([
        r#"{"n":1,"tags":[{"name":"a","weight":1},{"name":"b","weight":2}]}"#,
        r#"{"n":2,"tags":[{"name":"a","weight":300}]}"#,
        r#"{"n":3,"tags":[]}"#,
    ]);

    rig.catch_up();

    assert_eq!(rig.query("SELECT * FROM v"), "1\t['a','b']\t[1,2]");
    assert_eq!(rig.count_dead_letters(), 1);
}

/// Undoes the end of an insert. A part that is dropped takes its token with it.
fn drop_newest_part(server: &Sql, table: &str) {
    let newest = format!(
        "SELECT argMax(name, max_block_number) FROM system.parts \
         WHERE database = currentDatabase() AND table = '{table}' AND active"
    );
    let part = server.run(&newest).unwrap();
    server
        .run(&format!(
            "ALTER TABLE {table} DROP PART '{part}' SETTINGS alter_sync = 2"
        ))
        .unwrap();
}

/// The first attempt stores all but its last part, and the second gets the rows in the opposite
/// order. The result has more rows than the server puts into a block by default.
fn assert_a_half_finished_insert_is_completed(
    rig: &mut Rig,
    undo_half: impl Fn(&Sql) + Send + Sync + 'static,
) {
    const NUMBERS: u64 = 1100;
    const COPIES: u64 = 2000;
    let database = &rig.name;
    let sql = format!(
        "SELECT toUInt64(n * {COPIES} + copy) AS m FROM source ARRAY JOIN range({COPIES}) AS copy \
         ORDER BY n * (SELECT sign FROM {database}.direction)"
    );
    configure(rig, "n UInt64", &format!("SELECT m AS n FROM ({sql})"));
    rig.set_flush("1h");
    rig.query("CREATE TABLE direction ENGINE = Memory AS SELECT toInt8(1) AS sign");

    let client = rig.sql.clone();
    let has_run = Flag::default();
    rig.proxy(move |insert| {
        let reply = insert.pass();
        if has_run.test_and_set() {
            return reply;
        }
        undo_half(&client);
        client.run("TRUNCATE direction").unwrap();
        client.run("INSERT INTO direction VALUES (-1)").unwrap();
        NO_REPLY
    });
    rig.produce_numbers(0..NUMBERS);

    rig.catch_up();

    assert_eq!(rig.query("SELECT sign FROM direction"), "-1");
    rig.assert_numbers("v", NUMBERS * COPIES);
}

#[test]
fn a_half_finished_insert_is_completed_whatever_the_order_of_its_rows() {
    let mut rig = Rig::new(2);
    rig.query(&format!(
        "CREATE TABLE v (n UInt64) ENGINE = MergeTree PARTITION BY n % 2 ORDER BY n {WINDOW}"
    ));

    assert_a_half_finished_insert_is_completed(&mut rig, |server| drop_newest_part(server, "v"));
}

#[test]
fn an_insert_that_one_shard_lacks_is_completed_whatever_the_order_of_its_rows() {
    let mut cluster = ClusterRig::shared();
    cluster.create_table("v_local", REPLICATED);
    cluster.create_distributed("v", "v_local");
    cluster.use_servers(&[0]);
    let servers = cluster.servers.clone();

    assert_a_half_finished_insert_is_completed(&mut cluster.rig, move |_| {
        for server in &servers {
            server.run("SYSTEM SYNC REPLICA v_local").unwrap();
        }
        drop_newest_part(&servers[2], "v_local");
    });
}

#[test]
fn an_open_block_is_finished_by_the_sql_that_began_it() {
    let mut rig = Rig::new(1);
    rig.create_table("v", "n UInt64, version UInt8");
    configure(&rig, "n UInt64", "SELECT n, 1 AS version FROM source");
    rig.produce_numbers(0..10);
    leave_block_open(&mut rig, Rows::Lost);
    rig.edit_config("1 AS version", "2 AS version");
    rig.produce_numbers(10..30);

    rig.catch_up();

    rig.assert_numbers("v", 30);
    assert_eq!(rig.count("v WHERE version = 1"), 10);
}

#[test]
fn a_block_whose_sql_no_longer_compiles_is_held_with_the_way_out() {
    let mut rig = Rig::new(1);
    rig.create_table("v", "n UInt64");
    rig.create_table("banned", "n UInt64");
    configure(
        &rig,
        "n UInt64",
        "SELECT n FROM source WHERE n NOT IN banned",
    );
    rig.produce_numbers(0..10);
    leave_block_open(&mut rig, Rows::Lost);
    rig.query("DROP TABLE banned");
    rig.edit_config(" WHERE n NOT IN banned", "");

    assert_has(
        &rig.fail_to_catch_up(),
        &["an earlier version", "banned", "set replay ="],
    );

    rig.edit_config("name = 'v'", "name = 'v'\nreplay = 'current'");
    rig.catch_up();
    rig.assert_numbers("v", 10);
}

/// A column's type, with two SQL expressions for its value.
struct Cast {
    column_type: &'static str,
    /// The column takes this one.
    good: &'static str,
    /// How the good value is stored.
    stored: &'static str,
    /// A cast would change this one.
    bad: &'static str,
}

const fn cast(
    column_type: &'static str,
    good: &'static str,
    stored: &'static str,
    bad: &'static str,
) -> Cast {
    Cast {
        column_type,
        good,
        stored,
        bad,
    }
}

#[rustfmt::skip]
const CASTS: [Cast; 24] = [
    cast("UInt8",                     "255",                       "255",                 "300"),
    cast("UInt64",                    "toInt64(7)",                "7",                   "-1"),
    cast("Int32",                     "2.0",                       "2",                   "2.5"),
    cast("Bool",                      "1",                         "true",                "5"),
    cast("Float32",                   "0.1",                       "0.1",                 "1e300"),
    cast("Decimal(9, 2)",             "0.29",                      "0.29",                "1.239"),
    cast("Decimal(9, 2)",             "'1.50'",                    "1.5",                 "'1.239'"),
    cast("Decimal(9, 1)",             "toDecimal32(1.5, 2)",       "1.5",                 "toDecimal32(1.25, 2)"),
    cast("UInt8",                     "'42'",                      "42",                  "'300'"),
    cast("UInt8",                     "toFixedString('42', 3)",    "42",                  "toFixedString('300', 3)"),
    cast("Array(Decimal(18, 8))",     "[0.0000001]",               "[0.0000001]",         "[1e-9]"),
    cast("Nullable(UInt8)",           "''",                        "\\N",                 "'x'"),
    cast("Nullable(UUID)",            "NULL",                      "\\N",                 "'x'"),
    cast("LowCardinality(String)",    "'a'",                       "a",                   "NULL"),
    cast("Enum8('a' = 1)",            "1",                         "a",                   "9"),
    cast("Date",                      "'2023-02-28'",              "2023-02-28",          "'2023-02-30'"),
    cast("Date",                      "toDateTime('2023-02-28')",  "2023-02-28",          "toDateTime('2023-02-28 01:00:00')"),
    cast("Date",                      "toDate32('2023-02-28')",    "2023-02-28",          "toDate32('1950-01-01')"),
    cast("DateTime",                  "1700000000",                "2023-11-14 22:13:20", "1700000000000"),
    cast("DateTime",                  "toDateTime64(1.5, 3)",      "1970-01-01 00:00:01", "toDateTime64('2200-01-01', 3)"),
    cast("DateTime64(1)",             "1700000000",                "2023-11-14 22:13:20.0", "1700000000000"),
    cast("Array(UInt8)",              "[1, 2]",                    "[1,2]",               "[1, 256]"),
    cast("Map(String, Int8)",         "map('a', 1)",               "{'a':1}",             "map('a', 128)"),
    cast("Tuple(a String, b UInt8)",  "('a', 1)",                  "('a',1)",             "('a', -1)"),
];

#[test]
fn a_value_that_a_cast_would_change_is_a_dead_letter_that_names_its_column() {
    // The message `n` has the bad value in the column `n`, and the messages after those have none.
    let rig = Rig::new(1);
    let mut columns = Vec::new();
    let mut values = Vec::new();
    for (index, case) in CASTS.iter().enumerate() {
        let Cast {
            column_type,
            good,
            bad,
            ..
        } = case;
        columns.push(format!("c{index} {column_type}"));
        values.push(format!("if(n = {index}, {bad}, {good}) AS c{index}"));
    }
    rig.create_table("v", &columns.join(", "));
    configure(
        &rig,
        "n UInt64",
        &format!("SELECT {} FROM source", values.join(", ")),
    );
    rig.produce_numbers(0..500);

    rig.catch_up();

    let stored: Vec<&str> = CASTS.iter().map(|case| case.stored).collect();
    assert_eq!(rig.query("SELECT DISTINCT * FROM v"), stored.join("\t"));
    assert_eq!(rig.count("v"), 500 - CASTS.len());
    let names_its_column = "position(reason, concat('column \"c', toString(offset), '\"'))";
    let letters = format!("weirhouse_dead_letters WHERE stage = 'insert' AND {names_its_column}");
    assert_eq!(rig.count(&letters), CASTS.len());
}

#[test]
fn check_and_ddl_show_an_error_in_the_sql_at_its_place() {
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64");
    // The SQL begins on line 14 of the config.
    let cases = [
        (
            "SELECT n\n  FROM source WHERE n = 'secret' ORDR n",
            "Syntax error",
            ":15:34\n  15 | … ORDR …",
        ),
        (
            "SELECT n FROM source\nWHERE m = 'secret'",
            "Unknown",
            ":15:7\n  15 | … m …",
        ),
        (
            "SELECT lower(n) AS n, 'secret' FROM source",
            "function lower",
            ":14:8\n  14 | … lower …",
        ),
        ("SELECT 1 AS n", "does not read the view's rows", "sql = …"),
        (
            "SELECT n FROM source UNION ALL SELECT n FROM source",
            "more than once",
            "sql = …",
        ),
        (
            "SELECT n + 1 AS m, n + 1 AS m FROM source",
            "two columns named \"m\"",
            "sql = …",
        ),
    ];
    for (sql, cause, place) in cases {
        configure(&rig, "n UInt64", sql);
        for command in ["check", "ddl"] {
            let output = rig.run_failing(command);

            assert_has(&output, &["view \"v\"", cause, place]);
            assert!(!output.contains("secret"), "{output}");
        }
    }

    let read_twice =
        "WITH rows AS (SELECT n FROM source) SELECT n FROM rows UNION ALL SELECT n FROM rows";
    for (sql, cause) in [
        (read_twice, "more than once"),
        ("SELECT n AS m FROM source", "has no column \"m\""),
        ("SELECT [n] AS n FROM source", "Array(UInt64)"),
    ] {
        configure(&rig, "n UInt64", sql);
        assert_has(&rig.run_failing("check"), &[cause, "sql = …"]);
    }
}

#[test]
fn check_warns_of_now_only_where_it_decides_the_partition() {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE v (time DateTime, seen DateTime, day Date MATERIALIZED toDate(time)) \
         ENGINE = MergeTree PARTITION BY day ORDER BY time {WINDOW}"
    ));

    configure(
        &rig,
        "t DateTime",
        "SELECT t AS time, now() AS seen FROM source",
    );
    assert!(!rig.run("check").contains("warning"));

    configure(
        &rig,
        "t DateTime",
        "WITH now() AS clock SELECT clock - 1 AS time, t AS seen FROM source",
    );
    assert_has(
        &rig.run("check"),
        &["warning", "makes \"time\" from now()", "partition or shard"],
    );
}

#[test]
fn try_runs_the_sql_on_a_server_and_says_so_when_there_is_none() {
    let mut rig = Rig::new(1);
    configure(
        &rig,
        "n UInt64",
        "SELECT sum(intDiv(12, n)) AS total, max(_offset) AS last FROM source",
    );
    rig.folder
        .write("input", "{\"n\":1}\n{\"n\":0}\n{\"n\":4}\n");
    let try_input = format!("try {}", rig.folder.path().join("input").display());

    let output = rig.run(&format!("{try_input} --json"));
    assert_has(
        &output,
        &[
            r#""row":{"total":15,"last":2}"#,
            "Division by zero, in intDiv",
            "1 rejected",
        ],
    );

    let outage = Outage::install(&mut rig);
    outage.begin();
    let output = rig.run(&format!("{try_input} --json"));
    assert_has(
        &output,
        &["needs a server, and was not run", r#""row":{"n":4}"#],
    );
    assert_has(
        &rig.run_failing(&format!("{try_input} --strict")),
        &["needs a server"],
    );
}

#[test]
fn a_view_with_sql_is_paused_and_backfilled_on_its_own() {
    let rig = Rig::numbers(2, &["plain"], "");
    rig.produce_numbers(0..100);
    rig.catch_up();
    rig.create_table("v", "n UInt64");
    rig.extend_config("[[stream.view]]\nname = 'v'\nsql = 'SELECT n FROM source'\npaused = false");
    rig.catch_up();

    rig.edit_config("paused = false", "paused = true");
    rig.produce_numbers(100..200);
    rig.catch_up();
    assert_eq!(rig.count("plain"), 200);
    assert_eq!(rig.count("v"), 0);

    rig.edit_config("paused = true", "");
    rig.catch_up();
    rig.run("view backfill v --yes");
    rig.assert_numbers("v", 200);
}
