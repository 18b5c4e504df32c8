//! A plugin that was built for the first release: how it is loaded, cached and tried.

use xtask::process::Process;

use super::project::Project;
use crate::rig::{assert_has, wait_for_log};

/// Never change this file: it stands for the plugins that users have built.
const VERSION_1: &[u8] = include_bytes!("../data/hello-1.0.0.wasm");

/// A new project, with the released plugin in place of a build.
fn released_project() -> Project {
    let project = Project::new("old", "", None);
    project.write("old.wasm", VERSION_1);
    project
}

/// Flips one bit in the project's only file of compiled code.
fn damage_cache(project: &Project) {
    let mut files = project.path().join("state/compiled").read_dir().unwrap();
    let path = files.next().unwrap().unwrap().path();
    let mut code = std::fs::read(&path).unwrap();
    code[5000] ^= 1;
    std::fs::write(path, code).unwrap();
}

#[test]
fn a_plugin_of_contract_1_runs_and_a_damaged_cache_is_rebuilt() {
    let project = released_project();
    project.try_sample();

    damage_cache(&project);

    assert_has(
        &project.try_sample(),
        &["is damaged, and is compiled again"],
    );
    assert_has(&project.try_sample(), &["from the cache path="]);
}

/// The released plugin, with each `@1.0.0` in its interfaces' names changed to `@2.0.0`.
fn plugin_of_contract_2() -> Vec<u8> {
    let mut wasm = VERSION_1.to_vec();
    for index in 0..VERSION_1.len() {
        if VERSION_1[index..].starts_with(b"@1.0.0") {
            wasm[index + 1] = b'2';
        }
    }
    wasm
}

#[test]
fn a_file_that_is_no_plugin_of_this_contract_is_refused() {
    let project = released_project();
    let assert_refused = |file: &[u8], cause: &str| {
        project.write("old.wasm", file);
        let refusal = project.run_failing("weirhouse check");
        assert_has(&refusal, &[cause, "weirhouse.toml:15"]);
    };
    let empty_module = b"\0asm\x01\0\0\0";

    assert_refused(
        &plugin_of_contract_2(),
        "built for plugin contract 2.0.0, and this host has 1.1.0",
    );
    assert_refused(b"fn view() {}", "it is not WebAssembly");
    assert_refused(empty_module, "does not export weirhouse:plugin/view");
    assert_refused(&VERSION_1[..9000], "it is damaged");
}

#[test]
fn try_shows_a_diff_and_watches_for_changes() {
    let project = released_project();
    let log_path = project.path().join("watch.log");
    let mut command = project.command("weirhouse try sample.jsonl --expect expected.jsonl --watch");
    let mut watcher = Process::spawn(&mut command, &log_path).unwrap();
    wait_for_log(&mut watcher, "watching for changes");
    assert_has(&watcher.log(), &["the output matches"]);

    project.write("sample.jsonl", r#"{"url":"https://other.example/"}"#);

    wait_for_log(&mut watcher, "the output differs from");
    assert_has(
        &watcher.log(),
        &[
            "\n-{\"view\":\"old\"",
            "\n+{\"view\":\"old\"",
            "other.example",
        ],
    );
}
