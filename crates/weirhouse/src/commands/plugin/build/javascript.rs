//! Builds a JavaScript plugin with jco.

use std::path::Path;

use anyhow::Result;

use super::tool::{Tool, run_tool};

const JCO: Tool = Tool {
    name: "jco",
    local_folder: "node_modules/.bin",
    install_command: "npm install",
};

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    let mut command = JCO.command(folder)?;
    command
        .args(["componentize", "weirhouse_guest.js"])
        .args(["--wit", "wit"])
        .args(["--bundle", "--bundle-config", "weirhouse/bundle.js"])
        .args(["--disable", "http", "fetch-event"])
        .arg("-o")
        .arg(output);
    run_tool(command)?;
    Ok(())
}
