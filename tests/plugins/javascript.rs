//! Plugins in JavaScript and TypeScript, as their authors make, test, build and try them.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use xtask::{mmdb, tools};

use super::conformance::{assert_conforms, assert_scaffold_works};
use super::project::Project;
use crate::rig::assert_has;

/// A new project, with its packages in place as if `npm install` had run.
fn new_project(language: &str) -> Project {
    let toolchain = tools::node_tools().unwrap();
    let packages = toolchain.parent().unwrap().to_owned();
    let project = Project::new("script", &format!("--lang {language}"), Some(toolchain));
    symlink(packages, project.path().join("node_modules")).unwrap();
    project
}

/// Builds the project with `source` in place of `file`, and returns the error.
fn build_failing(project: &Project, file: &str, source: &str) -> String {
    project.write(file, source);
    let error = project.run_failing("weirhouse plugin build");
    for trace_of_tools in ["node_modules", "    at ", "weirhouse_guest.js:"] {
        assert!(!error.contains(trace_of_tools), "{error}");
    }
    error
}

#[test]
fn a_javascript_plugin_is_made_tested_built_and_tried() {
    let project = new_project("js");

    assert_scaffold_works(&project, "npm test");

    // No compiler catches a misspelt output column, so the SDK must.
    let misspelling = "import { describe, write } from './weirhouse/columns.js'; \
                       write(describe('', { ref: 'string?' }), [{ reff: '' }]);";
    project.write("stray.js", misspelling);
    let error = project.run_failing("node stray.js");
    assert_has(&error, &["reff is not in `outputs`, which has ref"]);

    let crash = assert_conforms(&project, "plugin.js");
    assert_has(
        &crash,
        &["Error: told to crash", "in each at plugin.js:44:"],
    );
}

#[test]
fn a_typescript_plugin_is_made_tested_type_checked_built_and_tried() {
    let project = new_project("ts");
    project.write("types.ts", include_str!("javascript/types.ts"));

    assert_scaffold_works(&project, "npm test");

    let scaffold = fs::read_to_string(project.path().join("plugin.ts")).unwrap();
    let misspelt = scaffold.replace("push({ host:", "push({ hots:");
    assert_has(
        &build_failing(&project, "plugin.ts", &misspelt),
        &["plugin.ts(10,", "'hots' does not exist"],
    );

    project.write("plugin.test.ts", "");
    let crash = assert_conforms(&project, "plugin.ts");
    assert_has(
        &crash,
        &["Error: told to crash", "in each at plugin.ts:49:"],
    );
}

#[test]
fn the_sdk_passes_its_own_tests_on_node() {
    let project = new_project("js");
    project.write("sdk.test.js", include_str!("javascript/sdk.test.js"));

    let report = project.run("node --test --test-reporter=tap sdk.test.js");

    assert_has(&report, &["giving rows", "# fail 0"]);
}

#[test]
fn a_build_error_gives_the_authors_file_line_and_message() {
    let project = new_project("js");
    let scaffold = fs::read_to_string(project.path().join("plugin.js")).unwrap();
    let assert_error = |source: String, expected: &[&str]| {
        assert_has(&build_failing(&project, "plugin.js", &source), expected);
    };

    assert_error(
        format!("{scaffold}const broken = ;"),
        &["plugin.js:12:", "Unexpected token"],
    );
    assert_error(
        format!("{scaffold}import 'no-such-package';"),
        &["plugin.js:12: cannot find \"no-such-package\""],
    );
    assert_error(
        format!("{scaffold}throw new RangeError('too early');"),
        &["RangeError: too early", "the top level at plugin.js:12:"],
    );

    let losing_rows = scaffold
        .replace("each(", "async each(")
        .replace("visits.push(", "visits = visits.concat(");
    assert_error(
        losing_rows,
        &[
            "plugin.js:7: `each` cannot be async",
            "plugin.js:9: assigning to visits would lose its rows",
        ],
    );
}

/// The cases of `sandbox.js` that must be dead letters, each with a part of its reason.
const REFUSED_CASES: [(&str, &str); 14] = [
    ("async_function", "an async function cannot be used"),
    ("unawaited", "an async function cannot be used"),
    ("then", "a promise or"),
    ("digest", "a promise or"),
    ("microtask", "queueMicrotask cannot be used"),
    ("caught_timer", "setTimeout cannot be used"),
    ("returned", "`each` returned a row"),
    ("time_zone", "npm install moment-timezone"),
    ("date_locale", "toLocaleDateString would ignore"),
    ("number_locale", "toLocaleString would ignore"),
    ("array_locale", "toLocaleString would ignore"),
    ("collation", "localeCompare would ignore"),
    ("turkish", "toLocaleLowerCase would ignore"),
    ("intl", "npm install moment-timezone"),
];

/// The cases of `sandbox.js` that give a row, each with its text.
const WORKING_CASES: [(&str, &str); 8] = [
    ("top_level", "true"),
    ("hash", "ba7816bf"),
    ("no_locale", "12:00:00 i"),
    ("local_time", "2026-07-01 14:00"),
    ("range", "10 50,51 57 0"),
    ("large_integer", "18446744073709551615"),
    ("address", "NZ"),
    ("typed_row", "bigint 2026-01-05T00:00:00.000Z undefined"),
];

/// One build serves all that only the sandbox can show, since compiling it is slow.
#[test]
fn the_sandbox_refuses_what_would_be_wrong_and_serves_the_rest() {
    let project = new_project("js");
    project.write("plugin.js", include_str!("javascript/sandbox.js"));
    project.write("weirhouse.toml", include_str!("javascript/sandbox.toml"));
    project.write("digits.txt", "0123456789");
    project.write("accounts.jsonl", include_str!("javascript/accounts.jsonl"));
    let network = ("192.0.2.0/24", json!({ "country": { "iso_code": "NZ" } }));
    project.write("places.mmdb", mmdb::build(&[network]));
    project.run("weirhouse plugin build");

    assert_cases(&project);
    assert_dates_and_counters(&project);
    assert_every_draw_differs(&project);

    assert_has(
        &project.run("weirhouse ddl"),
        &["AggregatingMergeTree", "SimpleAggregateFunction(sum"],
    );

    // A lookup is opened before any row needs it, so a missing column refuses the config.
    project.write("accounts.jsonl", "{\"id\":7,\"opened\":null}\n");
    project.write("draw.jsonl", input_line("draw"));
    assert_has(
        &project.run_failing("weirhouse try draw.jsonl"),
        &["the plugin cannot be used", "accounts", "balance"],
    );
}

fn input_line(case: &str) -> String {
    format!("{{\"name\":\"{case}\"}}\n")
}

fn assert_cases(project: &Project) {
    // The host holds a view in which most rows fail, so each failing row has good ones beside it.
    let good_lines = WORKING_CASES.map(|(case, _)| input_line(case)).concat();
    let input = REFUSED_CASES.map(|(case, _)| input_line(case) + &good_lines);
    project.write("cases.jsonl", input.concat());

    let output = project.run("weirhouse try cases.jsonl --json");

    for (index, (case, reason)) in REFUSED_CASES.into_iter().enumerate() {
        let line_number = index * (WORKING_CASES.len() + 1) + 1;
        let place = format!("\"line\":{line_number},");
        let reject = output.lines().find(|line| line.contains(&place));
        assert_has(reject.expect(case), &[reason]);
    }
    for (_, text) in WORKING_CASES {
        assert_has(&output, &[&format!("\"text\":\"{text}\"")]);
    }
}

fn assert_dates_and_counters(project: &Project) {
    let input = r#"{"name":"next_day","day":"1960-02-28"}
{"name":"next_day","day":"2026-12-31"}
{"name":"large_count"}
"#;
    project.write("days.jsonl", input);

    assert_has(
        &project.run("weirhouse try days.jsonl --json --strict"),
        &[
            r#""next":"1960-02-29""#,
            r#""next":"2027-01-01""#,
            "counter bytes of ",
            ": 9223372036854775809",
        ],
    );
}

/// `--strict` also fails if a row's numbers depend on how the batch is cut.
fn assert_every_draw_differs(project: &Project) {
    const ROWS: usize = 200;
    const DRAWS_PER_ROW: usize = 5;
    project.write("draws.jsonl", input_line("draw").repeat(ROWS));

    let output = project.run("weirhouse try draws.jsonl --json --strict");

    let distinct_rows: HashSet<&str> = output
        .lines()
        .filter(|line| line.starts_with('{'))
        .collect();
    assert_eq!(distinct_rows.len(), ROWS * DRAWS_PER_ROW);
}
