//! Programs that run to their end.

use std::process::Command;

use xtask::{paths, tools};

/// The path of the `weirhouse` under test.
pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_weirhouse");

/// Runs a command that must exit with 0. Returns its stdout and then its stderr.
#[track_caller]
pub(crate) fn expect_success(command: &mut Command) -> String {
    expect_exit_code(command, 0)
}

/// Runs a command that must exit with 1, so that a panic does not pass for a refusal. Returns its
/// stdout and then its stderr.
#[track_caller]
pub(crate) fn expect_failure(command: &mut Command) -> String {
    expect_exit_code(command, 1)
}

#[track_caller]
fn expect_exit_code(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let text = format!("{stdout}{stderr}");
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

/// A command that runs a script under `tests/`, with Confluent's packages installed. Warnings are
/// off, since they would mix with the output that tests parse.
pub(crate) fn python_script(script: &str) -> Command {
    let interpreter = tools::python_tools().unwrap().join("python");
    let mut command = Command::new(interpreter);
    command.args(["-W", "ignore"]);
    command.arg(paths::root().join("tests").join(script));
    command
}
