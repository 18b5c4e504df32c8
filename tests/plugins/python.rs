//! Plugins in Python, as their authors make, test, build and try them.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use xtask::{paths, tools};

use super::conformance::{assert_conforms, assert_scaffold_works};
use super::project::Project;
use crate::rig::assert_has;

const SITE_PACKAGES: &str = ".venv/lib/python3.11/site-packages";
const NATIVE_FILE: &str = "speedy/_native.cpython-311-x86_64-linux-gnu.so";

/// Each case of `python/project/plugin.py` that works, and the text that it gives.
const WORKING_CASES: [(&str, &str); 15] = [
    ("strptime", "2024-02-01T00:00:00+01:00"),
    ("zones", "2024-07-01T22:30:00+10:30"),
    ("codecs", "d182a0786e2d2d7464612e6465"),
    ("standard", "b"),
    ("own module", "42"),
    ("packages", "HELLO pure"),
    ("get_data", "inside"),
    ("beside", "beside"),
    ("relative", "beside"),
    ("glob", "['one.txt', 'two.txt']"),
    ("version", "1.2.3"),
    ("lookup", "({'plan': 'gold'}, None, ['id', 'plan'])"),
    ("range", r"(b'plan', b'gold\n', b'')"),
    // What CPython gives outside the sandbox.
    ("seeded", "654"),
    // It clears its output, which must not take away the rows above.
    ("clear", "kept"),
];

/// Each case that fails, and a part of the reason.
const FAILING_CASES: [(&str, &str); 11] = [
    ("absent", "lacks the standard module lzma"),
    ("unused", "No module named 'unused_tool'; install it"),
    ("native", NATIVE_FILE),
    ("unnamed", "does not carry this file"),
    ("write", "cannot write files"),
    ("deep", "in fail at helpers/late.py:7: raise KeyError"),
    ("return row", "would be lost; append each row"),
    ("return generator", "returned generator"),
    ("return coroutine", "returned coroutine"),
    ("wrong class", "output results: it holds Result"),
    (
        "wrong type",
        "output totals, column total: it holds int, and cannot take str '12'",
    ),
];

/// More than one batch holds.
const DRAWING_ROWS: usize = 5000;
/// How many sources of random numbers each of those rows draws from.
const SOURCES: usize = 8;

#[test]
fn a_python_plugin_is_made_tested_built_and_tried_and_its_code_is_cached() {
    let toolchain = tools::python_tools().unwrap();
    let project = Project::new("snake", "--lang python", Some(toolchain));

    let first_try = assert_scaffold_works(&project, "python3 -m unittest");
    assert_has(&first_try, &["compiling a large plugin"]);

    let second_try = project.run("weirhouse try sample.jsonl");
    assert_has(&second_try, &["from the cache path="]);
    assert!(!second_try.contains("compiling"), "{second_try}");

    let crash = assert_conforms(&project, "plugin.py");
    assert_has(
        &crash,
        &[
            "ValueError: told to crash",
            "in each at plugin.py:89: raise ValueError",
        ],
    );
}

#[test]
fn the_python_sdk_passes_its_unit_tests() {
    let output = project_of_cases().run("python3 -m unittest --verbose test_sdk");

    assert_has(&output, &["test_sdk.Values", "\nOK"]);
}

#[test]
fn a_python_plugin_has_its_libraries_and_data_and_loses_no_row() {
    let project = project_of_cases();

    let built = project.run("weirhouse plugin build");

    assert_has(&built, &["Carrying tables,", "the package greeter,"]);
    assert_cases_work(&project);
    assert_cases_fail(&project);
    assert_draws_differ(&project);
    assert_has(
        &project.run("weirhouse ddl"),
        &["AggregatingMergeTree", "SimpleAggregateFunction(sum"],
    );

    project.write("plans.csv", "id,tier\n");
    let refusal = project.run_failing("weirhouse try draws.jsonl");
    assert_has(&refusal, &["plans", "plan", "tier"]);
    assert!(!refusal.contains("most rows fail"), "{refusal}");
}

#[test]
fn a_python_plugin_that_cannot_work_does_not_build_and_says_where() {
    let project = project_of_cases();
    let error_for = |source: &str| {
        project.write("plugin.py", source);
        let error = project.run_failing("weirhouse plugin build");
        assert!(!error.contains("Traceback"), "{error}");
        error
    };

    assert_has(
        &error_for("import re\ndef broken(:\n"),
        &[
            "SyntaxError: invalid syntax",
            "at plugin.py:2: def broken(:",
        ],
    );

    let template = fs::read_to_string(paths::root().join("sdks/python/template/plugin.py"));
    let late_import = "def late():\n    from speedy import _native\n";
    assert_has(
        &error_for(&format!("{late_import}{}", template.unwrap())),
        &[
            "the package speedy needs the native extension",
            NATIVE_FILE,
            "at plugin.py:2: from speedy import _native",
        ],
    );
}

/// A new project with the files of `python/project`, and an environment with `python/site-packages`.
fn project_of_cases() -> Project {
    let toolchain = tools::python_tools().unwrap();
    let project = Project::new("cases", "--lang python", Some(toolchain));
    let fixtures = paths::root().join("tests/plugins/python");
    let site_packages = project.path().join(SITE_PACKAGES);

    copy_folder(&fixtures.join("project"), project.path());
    copy_folder(&fixtures.join("site-packages"), &site_packages);
    fs::write(site_packages.join(NATIVE_FILE), "machine code").unwrap();
    project
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap() {
        let source = entry.unwrap().path();
        let target = to.join(source.file_name().unwrap());
        if source.is_dir() {
            copy_folder(&source, &target);
        } else {
            fs::copy(&source, &target).unwrap();
        }
    }
}

/// Runs one row for each of these cases, and returns the JSON lines that `try` printed.
fn try_cases(project: &Project, file: &str, names: &[&str], flags: &str) -> Vec<Value> {
    let lines: Vec<String> = names
        .iter()
        .map(|name| json!({ "name": name }).to_string())
        .collect();
    project.write(file, lines.join("\n"));

    let output = project.run(&format!("weirhouse try {file} {flags}"));
    output
        .lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn assert_cases_work(project: &Project) {
    let names = WORKING_CASES.map(|(name, _)| name);

    let lines = try_cases(project, "working.jsonl", &names, "--json --strict");

    let rows: Vec<&Value> = lines.iter().map(|line| &line["row"]).collect();
    let expected = WORKING_CASES.map(|(name, text)| json!({ "name": name, "text": text }));
    assert_eq!(rows, expected.iter().collect::<Vec<_>>());
}

fn assert_cases_fail(project: &Project) {
    // The host would hold a view in which most rows fail.
    let groups = FAILING_CASES.map(|(name, _)| [name, "clear", "clear", "clear", "clear"]);

    let lines = try_cases(project, "failing.jsonl", groups.as_flattened(), "--json");

    let reasons: Vec<&str> = lines
        .iter()
        .filter_map(|line| line["reject"].as_str())
        .collect();
    assert_eq!(reasons.len(), FAILING_CASES.len(), "{reasons:?}");
    for (reason, (_, expected)) in reasons.iter().zip(FAILING_CASES) {
        assert_has(reason, &[expected]);
    }
}

/// `--strict` fails if the draws depend on how the batch is cut.
fn assert_draws_differ(project: &Project) {
    let names = vec!["draw"; DRAWING_ROWS];

    let lines = try_cases(project, "draws.jsonl", &names, "--json --strict");

    let draws: HashSet<&str> = lines
        .iter()
        .filter_map(|line| line["row"]["text"].as_str())
        .collect();
    assert_eq!(draws.len(), DRAWING_ROWS * SOURCES);
}
