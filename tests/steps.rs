//! Chains of steps, as `try`, `ddl` and `plugin inspect` show them with no server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::rig::hostile::{ORDER_COLUMNS, explode_step, order, step};
use crate::rig::{Folder, assert_has, expect_failure, expect_success, plugin};

const VIEW: &str = "[[stream.view]]\nname = 'v'";
const COUNT_BY_ID: &str = "[[stream.view.step]]\nplugin = 'rollup'\nconfig = { keys = ['id'] }";

/// A stream of orders, whose config goes on with these sections.
fn orders(sections: &[&str]) -> Folder {
    let sections = sections.join("\n");
    Folder::with_config(&format!(
        "[[stream]]\nname = 's'\n{ORDER_COLUMNS}\n{sections}"
    ))
}

/// The view `v` gives a row for each item, with what the plugin has said to it.
fn items_through_plugin(more_sections: &str) -> Folder {
    orders(&[
        VIEW,
        &explode_step("stream.view"),
        &step("stream.view"),
        more_sections,
    ])
}

fn column(lines: &[Value], name: &str) -> Vec<Value> {
    let rows = lines.iter().filter_map(|line| line.get("row"));
    rows.map(|row| row[name].clone()).collect()
}

fn rejects(lines: &[Value]) -> Vec<&Value> {
    let rejects = lines.iter().filter(|line| line.get("reject").is_some());
    rejects.collect()
}

fn succeed(folder: &Folder, arguments: &str) -> String {
    expect_success(&mut folder.command(arguments))
}

fn fail(folder: &Folder, arguments: &str) -> String {
    expect_failure(&mut folder.command(arguments))
}

#[test]
fn a_reject_in_any_step_is_one_for_its_message_and_leaves_none_of_its_rows() {
    let passing_step = "[[stream.view.step]]\nplugin = 'select'";
    for act in ["reject", "panic"] {
        for after_plugin in ["", passing_step] {
            let input = [
                order(1, &["a", "b"]),
                order(2, &["a", act, act, "b"]),
                order(3, &["a"]),
            ];

            let lines = items_through_plugin(after_plugin).try_on(input.join("\n"), "");

            assert_eq!(column(&lines, "id"), [1, 1, 3], "{act}");
            let [reject] = rejects(&lines)[..] else {
                panic!("{lines:?}")
            };
            assert_eq!(reject["line"], 2);
            assert_has(&reject.to_string(), &[r#"step \"hostile\": "#, "told to"]);
        }
    }
}

#[test]
fn an_aggregate_counts_no_row_of_a_message_that_an_earlier_step_rejects() {
    let input = [order(1, &["a", "b"]), order(2, &["a", "reject"])];

    let lines = items_through_plugin(COUNT_BY_ID).try_on(input.join("\n"), "");

    assert_eq!(column(&lines, "id"), [1]);
    assert_eq!(column(&lines, "count"), [2]);
}

#[test]
fn an_aggregate_that_rejects_one_row_of_a_message_counts_none_of_its_others() {
    let sum = "[[stream.view.step]]\nplugin = 'rollup'\nconfig = { sum = ['n'] }";
    let folder = orders(&[VIEW, &explode_step("stream.view"), sum]);
    folder.write_config(&folder.read_config().replace("n UInt64", "n UInt256"));
    let too_large_to_add = "9".repeat(60);
    let input = [
        json!({ "items": [{ "n": 1 }, { "n": 2 }] }),
        json!({ "items": [{ "n": 10 }, { "n": too_large_to_add }] }),
    ];

    let lines = folder.try_on(input.map(|order| order.to_string()).join("\n"), "");

    assert_eq!(column(&lines, "sum_n"), [3]);
    assert_eq!(column(&lines, "count"), [2]);
    assert_eq!(rejects(&lines)[0]["line"], 2);
}

#[test]
fn a_streams_steps_run_once_and_every_view_sees_their_columns() {
    let folder = orders(&[
        &explode_step("stream"),
        &step("stream"),
        "[[stream.view]]\nname = 'copy'",
        VIEW,
        COUNT_BY_ID,
    ]);
    let input = [order(1, &["count", "count"]), order(2, &["reject"])].join("\n");

    let lines = folder.try_on(input, "");
    let text = succeed(&folder, "try input");

    assert_eq!(
        lines[0]["row"],
        json!({ "id": 1, "pad": "", "said": "count" })
    );
    assert_eq!(lines[2]["row"], json!({ "id": 1, "count": 2 }));
    let shared_reject =
        json!({ "view": null, "line": 2, "reject": "step \"hostile\": told to reject" });
    assert_eq!(rejects(&lines), [&shared_reject]);
    assert_has(
        &text,
        &[
            "line 2, rejected by the stream",
            "counter acts of hostile: 2\n",
        ],
    );
}

#[test]
fn a_step_can_read_a_virtual_column_that_no_earlier_step_has_kept() {
    let keep_offset =
        "[[stream.view.step]]\nplugin = 'select'\nconfig = { keep = ['_offset', 'said'] }";
    let input = [order(7, &[]), order(8, &["a", "b"]), order(9, &["c"])];

    let lines = items_through_plugin(keep_offset).try_on(input.join("\n"), "");

    assert_eq!(column(&lines, "_offset"), [1, 1, 2]);
}

#[test]
fn a_column_that_steps_only_pass_on_never_enters_the_sandbox() {
    let pad = "p".repeat(10 << 20);
    let limited_view = format!("{VIEW}\nmax_memory = '4MiB'");
    let folder = orders(&[
        &limited_view,
        &explode_step("stream.view"),
        &step("stream.view"),
    ]);

    let lines = folder.try_on(
        json!({ "pad": pad, "items": [{ "act": "a" }] }).to_string(),
        "",
    );

    assert!(column(&lines, "pad") == [pad]);
}

#[test]
fn only_the_last_step_of_a_view_may_be_an_aggregate() {
    let in_view = orders(&[VIEW, COUNT_BY_ID, "[[stream.view.step]]\nplugin = 'select'"]);
    let in_stream = orders(&[&COUNT_BY_ID.replace("stream.view", "stream"), VIEW]);

    for folder in [in_view, in_stream] {
        let error = fail(&folder, "ddl");

        assert_has(
            &error,
            &[
                "step \"rollup\": it is an aggregate",
                "must be the last step of a view",
                "weirhouse.toml:",
            ],
        );
    }
}

#[test]
fn random_numbers_differ_for_each_row_and_do_not_depend_on_the_batch() {
    for act in ["seeded-random", "random"] {
        let folder = items_through_plugin("");
        let input = vec![order(1, &[act, act]); 300].join("\n");

        // `--strict` runs them again in other batches, and fails if anything differs.
        let numbers = column(&folder.try_on(input, "--strict"), "said");

        let distinct: BTreeSet<String> = numbers.iter().map(Value::to_string).collect();
        assert_eq!(distinct.len(), 600, "{act}");
        let is_run_row_by_row = succeed(&folder, "try input").contains("one row at a time");
        assert_eq!(is_run_row_by_row, act == "random");
    }
}

#[test]
fn strict_fails_a_step_whose_output_depends_on_the_batch_and_passes_an_aggregate() {
    let folder = items_through_plugin(COUNT_BY_ID);
    folder.write("input", vec![order(1, &["a"]); 3].join("\n"));
    succeed(&folder, "try input --strict");

    folder.write("input", vec![order(1, &["batch-size"]); 3].join("\n"));

    assert_has(
        &succeed(&folder, "try input"),
        &["differs between two runs"],
    );
    assert_has(
        &fail(&folder, "try input --strict"),
        &["step \"hostile\": the output differs"],
    );
}

#[test]
fn what_a_failing_batch_logs_and_counts_is_not_repeated_for_each_halving() {
    let folder = items_through_plugin("");
    let mut input = vec![order(1, &["count"]); 100];
    input[40] = order(2, &["log-and-panic"]);
    folder.write("input", input.join("\n"));

    let output = succeed(&folder, "try input --limit 0");

    assert_eq!(output.matches("about to panic").count(), 1, "{output}");
    assert_has(&output, &["counter acts of hostile: 99\n"]);
}

#[test]
fn try_ddl_and_inspect_show_each_step() {
    let folder = orders(&[
        &explode_step("stream"),
        VIEW,
        &step("stream.view"),
        COUNT_BY_ID,
    ]);
    folder.write("input", order(1, &["a", "b"]));

    let tried = succeed(&folder, "try input");
    let after_plugin = folder.try_on(order(1, &["a", "b"]), "--step hostile");
    let tables = succeed(&folder, "ddl");
    let inspected = succeed(&folder, "plugin inspect");

    assert_has(
        &tried,
        &[
            "after step select:",
            "after view v, step hostile:",
            "view v: 1 rows",
        ],
    );
    for stage in [
        "decoder",
        "step select",
        "view v, step hostile",
        "view v, step rollup",
    ] {
        let line = tried
            .lines()
            .find(|line| line.starts_with(&format!("  {stage}  ")));
        let microseconds = line.unwrap().rsplit(' ').next().unwrap();
        assert!(microseconds.parse::<f64>().unwrap() > 0.0, "{tried}");
    }
    assert_eq!(column(&after_plugin, "said"), ["a", "b"]);
    assert_has(
        &tables,
        &[
            "-- step hostile makes said, and passes on 2\n-- step rollup makes id, count",
            "SimpleAggregateFunction(sum, UInt64)",
            "ENGINE = AggregatingMergeTree ORDER BY (",
        ],
    );
    assert_has(
        &inspected,
        &[
            "stream s, step select",
            "view v, step hostile",
            "suggests AggregatingMergeTree ORDER BY (id)",
        ],
    );
}

#[test]
fn a_suggested_table_outlasts_later_steps_and_is_refused_without_its_key() {
    let folder = |settings: &str| {
        Folder::with_config(&format!(
            "[[stream]]\nname = 's'\n\
             columns = 'op String, before Tuple(id UInt64, card String), after Tuple(id UInt64, card String)'\n\
             {VIEW}\n\
             step = [{{ plugin = 'debezium', config = {{ {settings} }} }}, \
             {{ plugin = 'redact', config = {{ drop = ['card'] }} }}]"
        ))
    };

    let with_key = succeed(&folder("key = ['id']"), "ddl");
    let without_key = fail(&folder(""), "ddl");

    assert_has(
        &with_key,
        &["ENGINE = ReplacingMergeTree(`version`, `is_deleted`) ORDER BY (`id`)"],
    );
    assert_has(
        &without_key,
        &["must replace rows by a key", "key = [\"id\"]"],
    );
    assert!(!without_key.contains("CREATE"), "{without_key}");
}

#[test]
fn a_file_beside_the_config_goes_before_the_stock_plugin_of_its_name() {
    let folder = Folder::with_config(&format!(
        "[[stream]]\nname = 's'\ncolumns = 'id UInt64, pad String, act String, n UInt64'\n{VIEW}\nplugin = 'select'"
    ));
    let with_stock = folder.try_on(r#"{"act":"a"}"#, "");

    folder.write("select", std::fs::read(plugin("hostile")).unwrap());
    let with_file = folder.try_on(r#"{"act":"a"}"#, "");

    assert_eq!(column(&with_stock, "act"), ["a"]);
    assert_eq!(column(&with_file, "said"), ["a"]);
}

#[test]
fn try_takes_a_file_in_place_of_a_query() {
    let folder = orders(&[
        VIEW,
        "plugin = 'lookup'\nconfig = { column = 'id', keep = [] }\nfiles.table.query = 'SELECT 1'",
    ]);
    folder.write("plans.csv", "id,plan\n1,team\n");

    let lines = folder.try_on(order(1, &[]), "--file table=plans.csv");

    assert_eq!(column(&lines, "plan"), ["team"]);
    assert_has(
        &fail(&folder, "try input --file tabel=plans.csv"),
        &["a file named \"tabel\""],
    );
}

#[test]
fn a_mistake_in_a_step_is_shown_at_its_line() {
    // The stream and the view take five lines.
    for (keys, line, cause) in [
        ("plugin = 'regexp'", 6, "the stock plugins are debezium, "),
        (
            "plugin = 'select'\n[[stream.view.step]]\nplugin = 'select'",
            6,
            "give `plugin` or steps",
        ),
        (
            "config.a = 1\n[[stream.view.step]]\nplugin = 'select'",
            6,
            "move it into that",
        ),
        ("files.a = 'a.csv'", 6, "`files` is for a plugin"),
        (
            "plugin = 'select'\nfiles.a = 'a.csv'",
            7,
            "the file \"a\" of view \"v\": cannot read",
        ),
        (
            "step = [\n{ plugin = 'select' },\n{ plugin = 'select', files.a = 'a.csv' }]",
            8,
            "the file \"a\" of view \"v\", step \"select-2\": cannot read",
        ),
        (
            "step = [\n{ plugin = 'select', config.keep = ['id'] },\n{ plugin = 'url', config.column = 'pad' }]",
            8,
            "which the step before it does not give",
        ),
        ("plugin = 'select'\nfiles.a = 7", 7, "a path in quotes"),
        (
            "plugin = 'select'\nfiles.a = 'SELECT 1'",
            7,
            "write a query as",
        ),
        ("plugin = 'select'\nfiles.a = { qeury = 'x' }", 7, "query"),
        (
            "plugin = 'select'\nfiles.a = { refresh = '1s' }",
            7,
            "give a `path` or a `query`",
        ),
        (
            "plugin = 'select'\nfiles.a = { path = 'a', refresh = '1s' }",
            7,
            "`refresh` is for a query",
        ),
        (
            "plugin = 'select'\nfiles.a = { path = 'weirhouse.toml', max_bytes = 9 }",
            7,
            "over 9 bytes",
        ),
        (
            "plugin = 'lookup'\nconfig.column = 'id'",
            7,
            "needs a file named \"table\"",
        ),
        (
            "step = [\n{ plugin = 'select' },\n{ plugin = 'select', name = 'select' }]",
            8,
            "an earlier step is named",
        ),
        (
            "step = [\n{ plugin = 'select' },\n{ plugin = 'select', config.keep = ['di'] }]",
            8,
            "step \"select-2\"",
        ),
    ] {
        let error = fail(&orders(&[VIEW, keys]), "ddl");

        assert_has(&error, &[&format!("weirhouse.toml:{line}:"), cause]);
    }
}
