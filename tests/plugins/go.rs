//! Plugins in Go, as their authors make, test, build and try them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::conformance::{assert_conforms, assert_scaffold_works};
use super::project::Project;
use crate::rig::{assert_has, expect_failure};

#[test]
fn the_sdk_passes_its_unit_tests() {
    xtask::go::test_sdk().unwrap();
}

#[test]
fn a_go_plugin_is_made_tested_built_and_tried() {
    let project = Project::new("gopher", "--lang go", None);

    assert_scaffold_works(&project, "go test");

    let crash = assert_conforms(&project, "plugin.go");
    assert_has(
        &crash,
        &["panic: told to crash", "in Config.each at plugin.go:61"],
    );
}

#[test]
fn every_kind_and_function_of_the_contract_works_in_the_sandbox() {
    let project = Project::new("kinds", "--lang go", None);
    project.write("plugin.go", include_str!("go/kinds.go"));
    project.write("weirhouse.toml", include_str!("go/kinds.toml"));
    project.write("sample.jsonl", include_str!("go/kinds-input.jsonl"));
    project.write("expected.jsonl", include_str!("go/kinds-expected.jsonl"));
    project.write("names.csv", "id,name\n1,one\n");
    project.run("weirhouse plugin build");

    project.try_sample();

    let tables = project.run("weirhouse ddl").replace('`', "");
    assert_has(
        &tables,
        &[
            "ReplacingMergeTree(u64, u8)",
            "total SimpleAggregateFunction(sum",
            "least SimpleAggregateFunction(min",
            "most SimpleAggregateFunction(max",
        ],
    );
}

#[test]
fn a_go_that_is_too_old_gives_the_command_that_installs_another() {
    let project = Project::new("old", "--lang go", None);
    project.write("go", "#!/bin/sh\necho go version go1.19.8 linux/amd64\n");
    fs::set_permissions(project.path().join("go"), Permissions::from_mode(0o755)).unwrap();

    let mut build = project.command("weirhouse plugin build");
    let error = expect_failure(build.env("PATH", project.path()));

    assert_has(&error, &["Go 1.24 or later", "go1.19.8", "go-nocgo"]);
}
