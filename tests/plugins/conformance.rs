//! What a plugin in any language must pass.

use std::path::Path;

use xtask::paths;

use super::project::Project;
use crate::rig::assert_has;

/// Asserts that a new project passes its own test, builds, and gives the rows that come with it.
/// Returns what `try` printed.
pub(super) fn assert_scaffold_works(project: &Project, test_command: &str) -> String {
    project.run(test_command);
    project.run("weirhouse plugin build");
    project.try_sample()
}

/// Replaces the project's `source` file by its namesake in `tests/conformance`, and asserts that it
/// gives the same output as in every other language.
///
/// Line 5 of the input crashes the plugin, which each language reports in its own way. Returns that
/// report.
pub(super) fn assert_conforms(project: &Project, source: &str) -> String {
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
