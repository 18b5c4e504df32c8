//! Plugins in JavaScript, as their authors make, test, build and try them.

use xtask::tools;

use super::conformance::{assert_conforms, assert_scaffold_works};
use super::project::Project;
use crate::rig::assert_has;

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
