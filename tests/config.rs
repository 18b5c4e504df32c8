//! Mistakes in the config point at their line.

use crate::rig::*;

const STREAM: &str = "[[stream]]\nname = 's'\ncolumns = 'n UInt8'\n[[stream.view]]\nname = 'v'\n";

#[test]
fn errors_give_the_line_and_the_cure_and_never_a_secret() {
    for (config, parts) in [
        (
            STREAM.replace("columns", "colums"),
            &["weirhouse.toml:3:1", "did you mean `columns`?"][..],
        ),
        (
            STREAM.replace("columns", "kafka_group_name = 'g'\ncolumns"),
            &[":3:1", "did you mean `group`?"],
        ),
        (
            STREAM.replace("columns", "format = 'jsno'\ncolumns"),
            &[":3:10", "did you mean `json`?"],
        ),
        (
            STREAM.replace("columns", "flush = 5\ncolumns"),
            &[":3:9", "\"500ms\""],
        ),
        (
            STREAM.replace("UInt8", "AggregateFunction(sum, Int32)"),
            &[
                ":3:11",
                "column \"n\": the type AggregateFunction is not supported",
            ],
        ),
        (
            STREAM.replace("'s'", "'${NOT_SET}'"),
            &[":2:8", "NOT_SET is not set"],
        ),
        (
            format!("{STREAM}plugin = 'absent.wasm'"),
            &[":6:10", "cannot read absent.wasm"],
        ),
        (
            format!(
                "{STREAM}plugin = {:?}\nconfig = {{ nope = 1 }}",
                plugin("regex")
            ),
            &[":7:10", "its `config` is wrong"],
        ),
        (
            format!("{STREAM}[[stream.view]]\nname = 'v'"),
            &[":7:8", "two views named"],
        ),
        (
            format!("{STREAM}[stream.column.m]\nround = true"),
            &[":6:", "\"m\" is not one of the stream's `columns`"],
        ),
        (
            format!("{STREAM}[clickhouse]\npasword = 'hunter2'"),
            &[":7:1", "did you mean `password`?"],
        ),
        (
            format!("{STREAM}[clickhouse]\npassword = hunter2"),
            &[":7:12"],
        ),
        (
            format!("{STREAM}[kafka.properties]\n'sasl.pasword' = 'hunter2'"),
            &[":7:", "sasl.pasword"],
        ),
        (
            format!("{STREAM}[kafka.properties]\n'enable.auto.commit' = true"),
            &[":7:", "rows are not stored yet"],
        ),
        (
            format!("{STREAM}[kafka.properties]\nauto.offset.reset = 'latest'"),
            &["skip or repeat", "`start`"],
        ),
        (
            format!("{STREAM}[kafka.properties]\n'isolation.level' = 'read_uncommitted'"),
            &["aborted messages"],
        ),
    ] {
        let error = output(&mut Folder::new(&config).command("try -"), false);
        assert_has(&error, parts);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn check_reports_topics_and_tables_and_consumes_nothing() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..3);
    assert_has(
        &output(&mut rig.command("check"), true),
        &["view v into v", "\nok"],
    );
    assert_has(
        &output(&mut rig.command("check --json"), true),
        &["{\"ok\":true,"],
    );
    assert_eq!(
        (rig.query("SHOW TABLES"), rig.count("v"), rig.committed()),
        ("v".into(), 0, 0)
    );
    rig.edit_config("name = 'v'", "name = 'v'\ntable = 'absent'");
    assert_has(
        &output(&mut rig.command("check --json"), false),
        &[
            "{\"ok\":false,",
            "there is no table \"absent\"",
            "weirhouse.toml:13:9",
        ],
    );
    rig.edit_config(
        "clickhouse.url",
        "clickhouse.password = 'hunter2'\nclickhouse.url",
    );
    let refused = output(&mut rig.command("check"), false);
    assert!(
        refused.contains("`clickhouse.password`") && !refused.contains("hunter2"),
        "{refused}"
    );
}

#[test]
fn a_stream_with_more_views_than_the_metadata_holds_is_refused() {
    let rig = Rig::new(1);
    rig.stream(
        &(0..209)
            .map(|view| format!("[[stream.view]]\nname = 'view_{view:05}'\n"))
            .collect::<String>(),
    );
    assert_has(
        &output(&mut rig.command("check"), false),
        &["only 208 views"],
    );
}
