//! Builds a Python plugin with componentize-py.
//!
//! The folder has its own copy of the SDK, which may be of any release. Its `weirhouse/guest`
//! does most of the work, inside the interpreter that is being built.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::tool::Tool;

const COMPONENTIZE_PY: Tool = Tool {
    name: "componentize-py",
    local_folder: ".venv/bin",
    install_command: "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1",
};

/// Where the SDK leaves an error in the author's code. Older SDKs write neither of these files.
const ERROR_FILE: &str = "__pycache__/weirhouse-error.txt";
/// Where the SDK leaves warnings, and the list of what the plugin carries.
const NOTES_FILE: &str = "__pycache__/weirhouse-notes.txt";

/// Where Python itself looks for time zones, so that the plugin gets those of its unit tests.
const ZONE_FOLDERS: [&str; 4] = [
    "/usr/share/zoneinfo",
    "/usr/lib/zoneinfo",
    "/usr/share/lib/zoneinfo",
    "/etc/zoneinfo",
];

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    let mut command = compile_command(folder, output)?;
    // A build that was interrupted may have left these.
    take_report(folder, ERROR_FILE);
    take_report(folder, NOTES_FILE);

    let finished = command
        .stderr(Stdio::piped())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let notes = take_report(folder, NOTES_FILE);

    // The compiler says the same, but inside two tracebacks of its own.
    if let Some(error) = take_report(folder, ERROR_FILE) {
        bail!("the plugin does not build:\n\n{}", error.trim_end());
    }
    eprint!("{}", String::from_utf8_lossy(&finished.stderr));
    if !finished.status.success() {
        bail!("the plugin does not build; the compiler's errors are above");
    }
    eprint!("{}", notes.unwrap_or_default());
    Ok(())
}

fn compile_command(folder: &Path, output: &Path) -> Result<Command> {
    let mut command = COMPONENTIZE_PY.command(folder)?;
    // It takes the plugin's own dependencies from this environment.
    let environment = folder.join(".venv");
    if environment.exists() {
        command.env("VIRTUAL_ENV", environment);
    }
    command.args(["-d", "wit", "-w", "plugin"]);
    command.args(["componentize", "-p", "."]);
    // The module path is the only way to show the build a folder.
    if let Some(zones) = zone_folder() {
        command.arg("-p").arg(zones);
    }
    command.arg("weirhouse_guest").arg("-o").arg(output);
    Ok(command)
}

fn zone_folder() -> Option<PathBuf> {
    let mut folders = ZONE_FOLDERS.iter().map(Path::new);
    let found = folders.find(|folder| folder.join("Etc/UTC").is_file())?;
    found.canonicalize().ok()
}

/// Reads and removes one of the SDK's reports, if it is there.
fn take_report(folder: &Path, name: &str) -> Option<String> {
    let path = folder.join(name);
    let text = fs::read_to_string(&path).ok()?;
    fs::remove_file(&path).ok()?;
    Some(text)
}
