//! Plugins in Python, as their authors make, test, build and try them.

use xtask::tools;

use super::conformance::{assert_conforms, assert_scaffold_works};
use super::project::Project;
use crate::rig::assert_has;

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
