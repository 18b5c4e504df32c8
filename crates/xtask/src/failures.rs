//! Repeats why tests failed at the very end of a run. Where cargo says it, a thousand lines follow.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// A test's message may hold a host's whole log, so only its start is repeated.
const LINES_OF_EACH_FAILURE: usize = 12;

/// Runs `cargo test` and passes its output on. If it fails, the error has each test's message.
pub(crate) fn run_and_report(tests: &mut Command) -> Result<()> {
    let spawned = tests.stdout(Stdio::piped()).spawn();
    let mut child = spawned.context("cannot run cargo")?;
    let stdout = child.stdout.take().context("cargo has no stdout")?;

    let mut lines = Vec::new();
    for bytes in BufReader::new(stdout).split(b'\n') {
        let line = String::from_utf8_lossy(&bytes?).into_owned();
        println!("{line}");
        lines.push(line);
    }

    if !child.wait()?.success() {
        bail!("tests failed\n\n{}", panic_messages(&lines).join("\n"));
    }
    Ok(())
}

/// The first lines of each panic in the output of `cargo test`. Its first line names the test.
fn panic_messages(output: &[String]) -> Vec<&str> {
    let mut messages = Vec::new();
    let mut lines_left = 0;
    for line in output {
        if line.starts_with("thread '") && line.contains(" panicked at ") {
            lines_left = LINES_OF_EACH_FAILURE;
        } else if ends_message(line) {
            lines_left = 0;
        }

        if lines_left > 0 {
            messages.push(line.as_str());
            lines_left -= 1;
        }
    }
    messages
}

/// Whether a backtrace, the next test's output or the list of failed tests begins here.
fn ends_message(line: &str) -> bool {
    line.eq_ignore_ascii_case("stack backtrace:")
        || line.starts_with("---- ")
        || line == "failures:"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_of_failing_run(output: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-c", "printf %s \"$0\"; exit 101", output]);
        run_and_report(&mut command).unwrap_err().to_string()
    }

    #[test]
    fn each_message_is_repeated_without_its_backtrace_or_the_tests_that_passed() {
        let output = "test a ... FAILED\n\
                      failures:\n\
                      ---- a stdout ----\n\
                      thread 'a' (7) panicked at a.rs:1:1:\n\
                      3 rows are repeated\n\
                      stack backtrace:\n\
                      0: main\n\
                      ---- b stdout ----\n\
                      thread 'b' (8) panicked at b.rs:2:1:\n\
                      gave up waiting\n\
                      failures:\n\
                      test c ... ok\n";

        let expected = "tests failed\n\n\
                        thread 'a' (7) panicked at a.rs:1:1:\n\
                        3 rows are repeated\n\
                        thread 'b' (8) panicked at b.rs:2:1:\n\
                        gave up waiting";
        assert_eq!(report_of_failing_run(output), expected);
    }

    #[test]
    fn a_long_message_is_cut() {
        let log = "a line of the log\n".repeat(1000);
        let output = format!("thread 'a' panicked at a.rs:1:1:\n{log}");

        let report = report_of_failing_run(&output);

        let lines_of_log = report.matches("a line of the log").count();
        assert_eq!(lines_of_log, LINES_OF_EACH_FAILURE - 1);
    }
}
