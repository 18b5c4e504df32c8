//! Plugins in C, as their authors make, build and try them.

use std::fs;

use super::conformance::assert_fills_table;
use super::project::Project;
use crate::rig::assert_has;

const TEMPLATE: &str = include_str!("../../sdks/c/template/plugin.c");

#[test]
fn a_c_plugin_is_made_built_and_tried() {
    let project = Project::new("plain", "--lang c", None);

    let build = project.run("weirhouse plugin build");

    assert!(!build.contains("warning"), "{build}");
    project.try_sample();
    assert_fills_table(&project);

    // A batch that is larger than the memory at the start makes that grow.
    let long_hit = format!("{{\"url\":\"x://{}/\"}}\n", "h".repeat(1000));
    project.write("long.jsonl", long_hit.repeat(500));
    let rows = project.run("weirhouse try long.jsonl --strict --json");
    assert_eq!(rows.matches(&"h".repeat(1000)).count(), 500);

    let config = fs::read_to_string(project.path().join("weirhouse.toml")).unwrap();
    project.write("weirhouse.toml", config + "config = { stray = 1 }\n");
    let refusal = project.run_failing("weirhouse try sample.jsonl");
    assert_has(&refusal, &["it takes no `config`"]);
}

#[test]
fn a_c_file_builds_without_a_copy_of_the_contract_and_a_wild_pointer_names_its_line() {
    let project = Project::new("alone", "--lang c", None);
    fs::remove_dir_all(project.path().join("wit")).unwrap();
    let marker = "reject_count++;";
    let line = TEMPLATE.lines().position(|line| line.contains(marker));
    let wild_write = "*(volatile int *)0xfffffff0 = 1;";
    project.write("plugin.c", TEMPLATE.replace(marker, wild_write));
    project.run("weirhouse plugin build");

    let output = project.run("weirhouse try sample.jsonl");

    let place = format!("plugin.c:{}", line.unwrap() + 1);
    assert_has(&output, &["shop.example", "in transform at", &place]);
}

#[test]
fn a_misspelt_export_is_named() {
    let project = Project::new("misspelt", "--lang c", None);
    project.write("plugin.c", TEMPLATE.replace("#transform", "#transfrom"));

    let error = project.run_failing("weirhouse plugin build");

    assert_has(&error, &["do not match the contract", "transf"]);
    assert!(!project.path().join("misspelt.partial.wasm").exists());
}
