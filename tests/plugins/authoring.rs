//! The plugin author's loop in each language: make a project, test it, build it and try it.

use std::path::Path;

use xtask::{paths, tools};

use super::project::Project;
use crate::rig::{Folder, assert_has, expect_failure, expect_success, hostile, read_from_checkout};

/// Asserts that a new project passes its own test, builds, and gives the rows that come with it.
/// Returns what `try` printed.
fn assert_scaffold_works(project: &Project, test_command: &str) -> String {
    project.run(test_command);
    project.run("weirhouse plugin build");
    project.try_sample()
}

/// Replaces the project's `source` file by its namesake in `tests/conformance`, and asserts that it
/// gives the same output as in every other language.
///
/// Line 5 of the input crashes the plugin, which each language reports in its own way. Returns that
/// report.
fn assert_conforms(project: &Project, source: &str) -> String {
    let suite = paths::root().join("tests/conformance");
    for path in [source, "weirhouse.toml", "input.jsonl"] {
        let file_name = Path::new(path).file_name().unwrap();
        project.write(path, std::fs::read(suite.join(file_name)).unwrap());
    }
    project.run("weirhouse plugin build");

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

#[test]
fn a_rust_plugin_is_made_tested_built_and_tried() {
    let toolchain = tools::wasm_toolchain().unwrap();
    let project = Project::new("my-plugin", "", toolchain.clone());

    assert_scaffold_works(&project, "cargo test");
    let description = project.run("weirhouse plugin inspect");
    assert_has(
        &description,
        &["reads\n  url String", "ts, copied", "host String"],
    );

    let crash = assert_conforms(&project, "src/lib.rs");
    assert_has(&crash, &["src/lib.rs:64:5: told to crash", "in view at "]);

    // A field that cannot be a column is a compile error at that field.
    let hello = include_str!("../../plugins/hello/src/lib.rs");
    project.write(
        "src/lib.rs",
        hello.replace("url: &'a str", "url: &'a str, n: usize"),
    );
    let error = project.run_failing("weirhouse plugin build");
    assert_has(&error, &["`usize` cannot be a column", "src/lib.rs:4:35"]);

    // A project can also begin as a copy of a stock plugin.
    let copy = Project::new("totals", "--from rollup", toolchain);
    assert_scaffold_works(&copy, "cargo test");
}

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
            "in each at plugin.py:65: raise ValueError",
        ],
    );
}

#[test]
fn a_javascript_plugin_is_made_tested_built_and_tried() {
    let toolchain = tools::node_tools().unwrap();
    let project = Project::new("script", "--lang js", Some(toolchain));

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
        &["Error: told to crash", "in each at plugin.js:16:"],
    );
}

#[test]
fn a_missing_tool_gives_the_command_that_installs_it() {
    let build_without_tools = |language: &str| {
        let project = Project::new("p", &format!("--lang {language}"), None);
        let mut build = project.command("weirhouse plugin build");
        expect_failure(build.env("PATH", "/nowhere"))
    };

    assert_has(&build_without_tools("rust"), &["rustup"]);
    assert_has(
        &build_without_tools("python"),
        &["pip install componentize-py"],
    );
    assert_has(&build_without_tools("js"), &["npm install"]);
}

/// How many lines are neither blank, nor `//` comments, nor Rust's unit tests.
fn count_lines_of_code(source: &str) -> usize {
    let before_tests = source.split("#[cfg(test)]").next().unwrap();
    before_tests
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .count()
}

#[test]
fn hello_world_is_at_most_twelve_lines() {
    for path in [
        "plugins/hello/src/lib.rs",
        "sdks/python/template/plugin.py",
        "sdks/js/template/plugin.js",
    ] {
        let lines = count_lines_of_code(&read_from_checkout(path));
        assert!(lines <= 12, "{path} has {lines} lines");
    }
}

#[test]
fn try_warns_of_a_plugin_that_keeps_state() {
    let view = hostile::view_section();
    let folder = Folder::with_config(&format!(
        "[[stream]]\nname = 's'\ncolumns = 'id UInt8, pad String, act String, n UInt8'\n{view}"
    ));
    let warns_of = |act: &str| {
        folder.write("input", format!(r#"{{"act":"{act}"}}"#));
        let output = expect_success(&mut folder.command("try input"));
        output.contains("differs between two runs")
    };

    // The sandbox's random numbers are the same in each call, but a static counter is not.
    assert!(!warns_of("random"));
    assert!(warns_of("remember"));
}
