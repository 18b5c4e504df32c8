//! Which table each row goes to, and the tables that `create` makes.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::{columns_of, numbers_in, reasons, routed_rig};
use crate::rig::{Rig, assert_has, read_from_checkout, wait_for_log};

#[test]
fn the_example_makes_a_table_for_each_type_and_try_shows_the_same() {
    let rig = Rig::new(1);
    let sample = read_from_checkout("examples/routing/sample.jsonl");
    rig.folder
        .write_config(&read_from_checkout("examples/routing/weirhouse.toml"));
    rig.produce(sample.lines());

    assert_has(
        &rig.run("ddl"),
        &[
            "`weirhouse run` creates what is missing",
            "`_wanted_table` String",
        ],
    );
    assert_has(
        &rig.run("check --sample 10"),
        &["6 recent messages, 0 rejects"],
    );
    assert_eq!(rig.query("SHOW TABLES"), "");
    rig.catch_up();

    let common = "type LowCardinality(String), at DateTime64(3), user_id UInt64";
    assert_eq!(
        columns_of(&rig, "event_purchase"),
        format!("{common}, total Nullable(Float64), skus Array(Nullable(String))")
    );
    assert_eq!(
        rig.query("SELECT user_id, plan, seats FROM event_signup ORDER BY at"),
        "1\tfree\t\\N\n2\tteam\t5"
    );
    assert_eq!(rig.query("SELECT sum(total) FROM event_purchase"), "51.75");
    assert_eq!(
        rig.query("SELECT user_id, _rest, _offset FROM unrouted_events"),
        "3\t{\"note\":\"sent by an old client\"}\t5"
    );
    assert_has(
        &rig.query("SHOW CREATE event_search"),
        &["PARTITION BY toYYYYMM(at)", "ORDER BY at"],
    );

    let tried = rig.folder.try_on(&sample, "");
    let search = tried
        .iter()
        .find(|row| row["output"] == "event_search")
        .unwrap();
    assert_eq!(search["row"]["results"], 14);
    assert_eq!(tried.len(), 6);
}

#[test]
fn each_table_reads_a_key_by_its_own_type_and_a_row_with_no_table_is_replayed_once_it_has_one() {
    let rig = routed_rig("", "table = 't_{kind}'");
    rig.create_table("t_a", "n UInt64, value Decimal(9, 2)");
    rig.create_table(
        "t_b",
        "n UInt64, value Array(String), kind String, _offset UInt64",
    );
    rig.produce([
        r#"{"kind":"a","n":0,"value":1.25} {"kind":"b","n":1,"value":["x"]} {"kind":"c","n":2}"#,
        r#"{"kind":"a","n":3,"value":["x"]}"#,
        r#"{"n":4}"#,
    ]);

    rig.catch_up();

    assert_eq!(rig.query("SELECT * FROM t_a"), "0\t1.25");
    assert_eq!(rig.query("SELECT * FROM t_b"), "1\t['x']\tb\t0");
    assert_has(
        &reasons(&rig),
        &[
            "there is no table",
            "`t_c`",
            "column \"value\"",
            "no value for {kind}",
        ],
    );

    rig.create_table("t_c", "n UInt64");
    rig.command("dead-letters replay").output().unwrap();
    assert_eq!(numbers_in(&rig, "t_c"), "[2]");
    assert_eq!(numbers_in(&rig, "t_a"), "[0]");
    assert_eq!(rig.count_dead_letters(), 2);
}

#[test]
fn a_table_that_is_made_under_a_running_host_takes_over_from_otherwise() {
    let rig = routed_rig(
        "columns = 'kind String, n UInt64'",
        "table = 't_{kind}'\notherwise = 'rest'",
    );
    assert_has(&rig.run_failing("check"), &["`rest`"]);
    rig.run("ddl --apply");
    let mut host = rig.start();
    rig.produce([r#"{"kind":"a","n":0}"#]);
    rig.wait_for_rows("rest", 1);

    rig.create_table("t_a", "n UInt64");
    wait_for_log(&mut host, "reloaded");
    rig.produce([r#"{"kind":"a","n":1}"#]);

    rig.wait_for_rows("t_a", 1);
    assert_eq!(rig.query("SELECT n, _wanted_table FROM rest"), "0\tt_a");
}

#[test]
fn a_header_and_a_group_of_the_pattern_name_the_table() {
    let rig = Rig::new(1);
    let name = &rig.name;
    rig.configure(&format!(
        "[[stream]]\nname = 's'\ntopics = '^{name}-(?<region>.+)'\ngroup = '{name}'\n\
         column.tenant.header = 'x-tenant'\n\
         view = [{{ name = 'v', table = '{name}.{{region}}_{{tenant}}', create = true }}]"
    ));
    for region in ["eu", "us.east"] {
        let topic = format!("{name}-{region}");
        rig.brokers.create_topic(&topic, 1, &[]).unwrap();
    }
    let producer = rig.brokers.producer(&[]).unwrap();
    for (n, region, tenant) in [(0, "eu", "ada"), (1, "us.east", "ada"), (2, "eu", "bo")] {
        let topic = format!("{name}-{region}");
        let header = Header {
            key: "x-tenant",
            value: Some(tenant),
        };
        let value = format!(r#"{{"n":{n}}}"#);
        let record = BaseRecord::to(&topic).payload(value.as_bytes());
        producer
            .send(record.headers(OwnedHeaders::new().insert(header)))
            .unwrap();
    }
    producer.flush().unwrap();

    rig.catch_up();

    assert_eq!(numbers_in(&rig, "eu_ada"), "[0]");
    assert_eq!(numbers_in(&rig, "`us.east_ada`"), "[1]");
    assert_eq!(rig.query("SELECT tenant, n FROM eu_bo"), "bo\t2");
}

#[test]
fn names_stay_text_and_no_more_tables_are_made_than_the_limit_allows() {
    let rig = routed_rig("", "table = '{kind}'\ncreate = true\nmax_tables = 2");
    let awkward = "a`; DROP TABLE b --";
    let too_long = "x".repeat(200);
    let event = |(n, kind): (u64, &str)| format!(r#"{{"kind":"{kind}","n":{n}}}"#);
    rig.produce(
        [
            (0, awkward),
            (1, "b"),
            (2, "weirhouse_dead_letters"),
            (3, &too_long),
        ]
        .map(event),
    );
    rig.catch_up();
    rig.produce([(4, "c"), (5, "b")].map(event));

    rig.catch_up();

    assert_eq!(numbers_in(&rig, "`a\\`; DROP TABLE b --`"), "[0]");
    assert_eq!(numbers_in(&rig, "b"), "[1,5]");
    assert_has(
        &reasons(&rig),
        &[
            "`max_tables` allows no more than 2",
            "has another job",
            "too long",
        ],
    );
    assert_eq!(rig.count_dead_letters(), 3);
}

#[test]
fn a_running_host_that_reaches_the_limit_sends_further_kinds_to_otherwise() {
    let rig = routed_rig(
        "",
        "table = 't_{kind}'\ncreate = true\nmax_tables = 3\notherwise = 'other'",
    );
    rig.produce((0..10).map(|n| format!(r#"{{"kind":{n},"n":{n}}}"#)));

    rig.catch_up();

    assert_eq!(rig.query("SHOW TABLES LIKE 't%'").lines().count(), 3);
    assert_eq!(rig.count("merge(currentDatabase(), '^t_')"), 3);
    assert_eq!(rig.count("other"), 7);
}

#[test]
fn a_column_that_a_plugin_gives_names_the_table_and_only_its_columns_are_stored() {
    let rig = routed_rig(
        "columns = 'line String'",
        "plugin = 'regex'\ntable = 'level_{level}'\ncreate = true\n\
         config = { column = 'line', pattern = '(?<level>\\w+) (?<n>\\d+)', types = { n = 'UInt64' } }",
    );
    rig.produce([r#"{"line":"warn 1","secret":"x"}"#, r#"{"line":"info 2"}"#]);

    rig.catch_up();

    assert_eq!(columns_of(&rig, "level_warn"), "level String, n UInt64");
    assert_eq!(rig.query("SELECT n, _offset FROM level_info"), "2\t1");
}

#[test]
fn mistakes_in_the_config_and_in_any_of_the_tables_are_found_by_check() {
    let cases = [
        ("otherwise = 'x'", "only with a template"),
        ("max_tables = 3", "only with `create = true`"),
        (
            "table = '{kind}.t'",
            "a message may not choose its database",
        ),
        (
            "table = 't_{kind}'\nsql = 'SELECT 1'",
            "a view with `sql` can have no template",
        ),
        (
            "table = 't_{kinds}'\nplugin = 'select'",
            "{kinds} is neither a group",
        ),
        ("evolve = true", "`v`"),
        (
            "table = 'nowhere.{kind}'\ncreate = true",
            "there is no database \"nowhere\"",
        ),
        ("table = 't_{kind}'", "non_replicated_deduplication_window"),
    ];
    let rig = Rig::new(1);
    rig.query("CREATE TABLE t_a (n UInt64) ENGINE = MergeTree ORDER BY n");

    for (view_keys, expected) in cases {
        rig.configure_stream(&format!(
            "columns = 'kind String, n UInt64'\n[[stream.view]]\nname = 'v'\n{view_keys}"
        ));
        assert_has(&rig.run_failing("check"), &[expected]);
    }
}

#[test]
fn ddl_gives_a_plugins_table_the_place_of_each_row_and_an_aggregates_table_none() {
    let rig = routed_rig(
        "columns = 'n UInt64, tags Array(Tuple(tag String))'",
        "plugin = 'select'\nconfig = { explode = 'tags', where = [{ column = 'n', op = '>', value = 0 }] }\n\
         [[stream.view]]\nname = 'totals'\nplugin = 'rollup'\nconfig = { keys = ['n'] }",
    );
    rig.run("ddl --apply");
    rig.produce([
        r#"{"n":0,"tags":[["x"]]}"#,
        r#"{"n":1,"tags":[["a"],["b"]]}"#,
        r#"{"n":2,"tags":[["c"]]}"#,
    ]);

    rig.catch_up();

    assert_eq!(
        rig.query("SELECT groupArray((n, _partition, _offset)), any(_topic) FROM v"),
        format!("[(1,0,1),(1,0,1),(2,0,2)]\t{}", rig.name)
    );
    assert!(!rig.query("DESCRIBE totals").contains("_offset"));
}

#[test]
fn a_plain_view_beside_a_routed_one_needs_columns_and_cannot_reject_unknown_keys() {
    let rig = routed_rig("", "create = true\n[[stream.view]]\nname = 'plain'");
    assert_has(&rig.run_failing("check"), &["declare those in `columns`"]);

    rig.edit_config(
        "flush =",
        "columns = 'n UInt64'\nunknown_keys = 'reject'\nflush =",
    );
    assert_has(&rig.run_failing("check"), &["a stream of their own"]);

    rig.edit_config("unknown_keys = 'reject'", "");
    rig.create_table("plain", "n UInt64");
    rig.produce([r#"{"n":0,"more":"x"}"#]);
    rig.catch_up();
    assert_eq!(rig.query("SELECT n, more FROM v"), "0\tx");
    assert_eq!(numbers_in(&rig, "plain"), "[0]");
}

#[test]
fn a_row_that_names_a_view_has_no_table_and_stops_nothing() {
    let rig = routed_rig("", "table = 't_{kind}'\ncreate = true\notherwise = 'other'");
    rig.query("CREATE VIEW t_recent AS SELECT 1");
    rig.produce([r#"{"kind":"recent","n":0}"#, r#"{"kind":"a","n":1}"#]);

    rig.catch_up();

    assert_eq!(rig.query("SELECT _wanted_table FROM other"), "t_recent");
    assert_eq!(numbers_in(&rig, "t_a"), "[1]");
}

#[test]
fn a_new_table_takes_a_nan_and_is_sorted_by_a_time_that_later_rows_may_lack() {
    let rig = routed_rig("", "create = true");
    rig.produce([r#"{"n":0,"ratio":NaN,"at":"2026-01-05T09:30:15Z"}"#]);
    rig.catch_up();
    rig.produce([r#"{"n":1,"ratio":0.5}"#, r#"{"n":2,"at":"soon"}"#]);

    rig.catch_up();

    assert_eq!(
        rig.query("SELECT n, ratio, at IS NULL FROM v ORDER BY n"),
        "0\tnan\t0\n1\t0.5\t1"
    );
    let key = rig.query(
        "SELECT sorting_key FROM system.tables WHERE database = currentDatabase() AND name = 'v'",
    );
    assert_eq!(key.trim_matches(['(', ')']), "at");
    // ClickHouse would refuse to change the type of a key.
    assert!(!reasons(&rig).contains("ALTER"), "{}", reasons(&rig));
    assert_eq!(rig.count_dead_letters(), 1);
}
