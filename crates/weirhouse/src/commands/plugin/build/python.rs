//! Builds a Python plugin with componentize-py.

use std::path::Path;

use anyhow::Result;

use super::tool::{Tool, run_tool};

const COMPONENTIZE_PY: Tool = Tool {
    name: "componentize-py",
    local_folder: ".venv/bin",
    install_command: "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1",
};

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    let mut command = COMPONENTIZE_PY.command(folder)?;
    // It takes the plugin's own dependencies from this environment.
    let environment = folder.join(".venv");
    if environment.exists() {
        command.env("VIRTUAL_ENV", environment);
    }
    command
        .args(["-d", "wit", "-w", "plugin"])
        .args(["componentize", "-p", ".", "weirhouse_guest"])
        .arg("-o")
        .arg(output);
    run_tool(command)?;
    Ok(())
}
