//! A temporary folder with a config file.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::commands::{BINARY, expect_success};

const CONFIG_FILE: &str = "weirhouse.toml";

/// A folder that is removed when dropped. It is all that a command such as `try` needs, which talks
/// to no server.
pub(crate) struct Folder(TempDir);

impl Folder {
    /// A folder whose config file is empty.
    pub(crate) fn new() -> Self {
        Self::with_config("")
    }

    pub(crate) fn with_config(config: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write_config(config);
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn config_path(&self) -> PathBuf {
        self.path().join(CONFIG_FILE)
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// Writes a file, and creates any folders in its name.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn read_config(&self) -> String {
        self.read(CONFIG_FILE)
    }

    pub(crate) fn write_config(&self, config: &str) {
        self.write(CONFIG_FILE, config);
    }

    /// `weirhouse` in this folder. `arguments` is split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(arguments.split(' '))
            .current_dir(self.path())
            .env("STATE_DIRECTORY", xtask::paths::target().join("state"));
        command
    }

    /// Runs `try --json` on this input, and returns the lines of JSON that it prints.
    pub(crate) fn try_on(&self, input: impl AsRef<[u8]>, flags: &str) -> Vec<Value> {
        self.write("input", input);
        let arguments = format!("try input --json {flags}");
        let output = expect_success(&mut self.command(arguments.trim()));
        output
            .lines()
            .filter(|line| line.starts_with('{'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
