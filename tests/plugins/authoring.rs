//! What the plugin author's loop does in every language.

use xtask::paths;

use super::project::Project;
use crate::rig::{Folder, assert_has, expect_failure, expect_success, hostile, read_from_checkout};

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
    assert_has(&build_without_tools("go"), &["conda-forge go-nocgo"]);
    assert_has(&build_without_tools("c"), &["install clang lld"]);
}

#[test]
fn each_stock_plugin_makes_a_project_that_needs_nothing_of_the_checkout() {
    let mut project_count = 0;
    for entry in paths::root().join("plugins").read_dir().unwrap() {
        let folder = entry.unwrap().path();
        let name = folder.file_name().unwrap().to_str().unwrap();
        if name == "hello" || !folder.join("sample.jsonl").exists() {
            continue;
        }
        let project = Project::new("mine", &format!("--from {name}"), None);
        let read = |file: &str| std::fs::read_to_string(project.path().join(file)).unwrap();

        // Cargo refuses a key that is inherited from a workspace which the project lacks.
        let description = project.run("cargo metadata --no-deps --format-version 1");
        assert_has(&description, &[r#""name":"mine""#]);
        assert!(!read("Cargo.toml").contains("../"), "{name}");
        assert_has(&read("weirhouse.toml"), &[r#"plugin = "mine.wasm""#]);
        project_count += 1;
    }
    assert!(project_count >= 11, "found only {project_count}");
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
        "sdks/js/template-ts/plugin.ts",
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
