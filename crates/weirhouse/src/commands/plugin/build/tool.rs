//! Finds and runs the programs that build plugins.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// A program that builds plugins.
pub(super) struct Tool {
    pub name: &'static str,
    /// Where in the plugin's folder it is looked for, before PATH.
    pub local_folder: &'static str,
    pub install_command: &'static str,
}

impl Tool {
    /// A command that runs the tool in the plugin's folder, and lets its errors through to the terminal.
    pub(super) fn command(&self, folder: &Path) -> Result<Command> {
        let path_variable = env::var_os("PATH").unwrap_or_default();
        let mut search_folders = vec![folder.join(self.local_folder)];
        search_folders.extend(env::split_paths(&path_variable));

        let mut candidates = search_folders.iter().map(|folder| folder.join(self.name));
        let Some(program) = candidates.find(|path| path.is_file()) else {
            bail!(
                "{} is not installed; install it with:\n\n  {}",
                self.name,
                self.install_command
            );
        };
        let mut command = Command::new(program);
        command.current_dir(folder).stderr(Stdio::inherit());
        Ok(command)
    }
}

/// Runs a command to its end, and returns its stdout.
pub(super) fn run_tool(mut command: Command) -> Result<Vec<u8>> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "the plugin does not build; the compiler's errors are above"
    );
    Ok(output.stdout)
}
