//! A plugin project that `weirhouse plugin new` has made, outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use xtask::{paths, tools};

use crate::rig::{BINARY, Folder, expect_failure, expect_success};

pub(super) struct Project {
    /// The project is removed with it.
    _parent: Folder,
    path: PathBuf,
    /// A folder to add to `PATH`, with the language's tools.
    toolchain: Option<PathBuf>,
}

impl Project {
    /// Runs `weirhouse plugin new {name} {flags}`.
    pub(super) fn new(name: &str, flags: &str, toolchain: Option<PathBuf>) -> Self {
        let parent = Folder::new();
        let arguments = format!("plugin new {name} {flags}");
        expect_success(&mut parent.command(arguments.trim()));
        let path = parent.path().join(name);
        Self {
            _parent: parent,
            path,
            toolchain,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path.join(name), content).unwrap();
    }

    /// A command line as the author would type it in the project's folder. It has a state directory
    /// of its own, so the cache of compiled code starts empty.
    pub(super) fn command(&self, line: &str) -> Command {
        let (program, arguments) = line.split_once(' ').unwrap();
        let program = if program == "weirhouse" {
            BINARY
        } else {
            program
        };
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .current_dir(&self.path)
            .env("PATH", tools::path_with(self.toolchain.clone()).unwrap())
            .env("WEIRHOUSE_LOG", "info,weirhouse_sandbox=debug")
            .env("STATE_DIRECTORY", self.path.join("state"))
            .env("CARGO_TARGET_DIR", paths::target().join("scaffold"));
        command
    }

    /// Runs a command line that must succeed, and returns what it printed.
    #[track_caller]
    pub(super) fn run(&self, line: &str) -> String {
        expect_success(&mut self.command(line))
    }

    /// Runs a command line that must fail, and returns what it printed.
    #[track_caller]
    pub(super) fn run_failing(&self, line: &str) -> String {
        expect_failure(&mut self.command(line))
    }

    /// Asserts that the plugin turns the project's sample into its expected rows. Returns what `try`
    /// printed.
    #[track_caller]
    pub(super) fn try_sample(&self) -> String {
        self.run("weirhouse try sample.jsonl --expect expected.jsonl")
    }
}
