//! What a plugin in any language must pass.

use std::collections::HashSet;
use std::path::Path;

use xtask::paths;

use super::project::Project;
use crate::rig::{Rig, assert_has};

/// What the cases need in the project's folder, besides the plugin's source.
const SUITE_FILES: [&str; 7] = [
    "weirhouse.toml",
    "input.jsonl",
    "reference.toml",
    "reference-input.jsonl",
    "reference-expected.jsonl",
    "products.csv",
    "prefix.txt",
];

/// More than one batch holds, so that numbers which restart with each call would repeat.
const DRAWING_ORDERS: usize = 5000;

/// Asserts that a new project passes its own test, builds, and gives the rows that come with it,
/// also in a real table.
/// Returns what `try` printed.
pub(super) fn assert_scaffold_works(project: &Project, test_command: &str) -> String {
    project.run(test_command);
    project.run("weirhouse plugin build");
    let tried = project.try_sample();
    assert_fills_table(project);
    tried
}

/// Follows the manual from a built project to rows in ClickHouse.
pub(super) fn assert_fills_table(project: &Project) {
    let rig = Rig::new(1);
    let read = |name: &str| std::fs::read_to_string(project.path().join(name)).unwrap();
    let mut config: toml::Table = read("weirhouse.toml").parse().unwrap();
    let stream = config["stream"][0].as_table_mut().unwrap();
    for key in ["topics", "group"] {
        stream.insert(key.into(), rig.name.clone().into());
    }
    let servers = toml::toml! {
        kafka.brokers = (rig.brokers.address.clone())
        clickhouse.url = (rig.url.clone())
        clickhouse.database = (rig.name.clone())
        admin.listen = "off"
    };
    config.extend(servers);
    project.write("live.toml", config.to_string());
    rig.produce(read("sample.jsonl").lines());

    project.run("weirhouse -c live.toml ddl --apply");
    let table = rig.query("SHOW TABLES");
    project.run("weirhouse -c live.toml run --until-caught-up");

    assert_eq!(
        rig.count(&table),
        read("expected.jsonl").matches("\"row\":").count()
    );
}

/// Replaces the project's `source` file by its namesake in `tests/conformance`, and asserts that it
/// gives the same output as in every other language. `reference.md` there describes the cases.
///
/// Line 5 of the input crashes the plugin, which each language reports in its own way. Returns that
/// report.
pub(super) fn assert_conforms(project: &Project, source: &str) -> String {
    let suite = paths::root().join("tests/conformance");
    for path in SUITE_FILES.into_iter().chain([source]) {
        let file_name = Path::new(path).file_name().unwrap();
        project.write(path, std::fs::read(suite.join(file_name)).unwrap());
    }
    project.run("weirhouse plugin build");

    let crash = assert_types_and_rejects(project);
    assert_files_and_counters(project);
    assert_random_numbers(project);
    assert_table_suggestions(project);
    crash
}

/// Returns the report of the crash.
fn assert_types_and_rejects(project: &Project) -> String {
    let output = project.run("weirhouse try input.jsonl --json");
    let (crash, other_lines): (Vec<&str>, Vec<&str>) = output
        .lines()
        .filter(|line| line.starts_with('{'))
        .partition(|line| line.contains("\"line\":5,"));
    let expected: Vec<&str> = include_str!("../conformance/expected.jsonl")
        .lines()
        .collect();
    assert_eq!(other_lines, expected);
    assert_has(&output, &["saw 2 items"]);

    assert_has(
        &project.run("weirhouse try input.jsonl"),
        &[
            "line 5, rejected by view conformance",
            r#"input: {"id":5,"coupon":"crash"}"#,
        ],
    );
    crash.concat()
}

fn assert_files_and_counters(project: &Project) {
    let output = project.run(
        "weirhouse try reference-input.jsonl -c reference.toml --expect reference-expected.jsonl",
    );

    assert_eq!(counter(&output, "orders"), Some("3"), "{output}");
    assert_eq!(
        counter(&output, "unknown_cents"),
        Some("5000000007"),
        "{output}"
    );
}

/// The value in the line `counter NAME of STEP: VALUE` that `try` printed.
fn counter<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    let start = format!("counter {name} of ");
    let line = output.lines().find(|line| line.starts_with(&start))?;
    line.rsplit(": ").next()
}

fn assert_random_numbers(project: &Project) {
    let order = "{\"id\":1,\"coupon\":\"draw\"}\n";
    project.write("draws.jsonl", order.repeat(DRAWING_ORDERS));

    let output = project.run("weirhouse try draws.jsonl -c reference.toml --strict --json");

    // The orders are all alike, so two rows differ only by what was drawn.
    let rows: Vec<&str> = output
        .lines()
        .filter(|line| line.starts_with('{'))
        .collect();
    let distinct_rows: HashSet<&str> = rows.iter().copied().collect();
    assert_eq!(rows.len(), 2 * DRAWING_ORDERS);
    assert_eq!(distinct_rows.len(), rows.len());
}

fn assert_table_suggestions(project: &Project) {
    let output = project.run("weirhouse ddl -c reference.toml");

    let unquoted = output.replace('`', "");
    assert_has(
        &unquoted,
        &[
            "ENGINE = ReplacingMergeTree(cents)",
            "ORDER BY (id, sku)",
            "ORDER BY (at, id)",
        ],
    );
}
