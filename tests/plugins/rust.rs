//! Plugins in Rust, as their authors make, test, build and try them.

use xtask::tools;

use super::conformance::{assert_conforms, assert_scaffold_works};
use super::project::Project;
use crate::rig::assert_has;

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
    assert_has(&crash, &["src/lib.rs:102:5: told to crash", "in view at "]);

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
