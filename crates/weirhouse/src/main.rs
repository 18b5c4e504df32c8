//! The `weirhouse` command, which loads Kafka topics into ClickHouse exactly once.
//!
//! This crate is the part that faces the operator. It reads arguments and the config file, and prints results. The
//! running host is in `weirhouse-runtime`, and the work of most other commands is in `weirhouse-ops`.
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`] | The list of commands, and the options that all of them take |
//! | [`commands`] | For each command, its arguments and its output |
//! | [`config`] | Reads `weirhouse.toml`, and points errors at its lines |
//! | [`admin`] | A host's HTTP server: its page, probes, metrics and status |
//! | [`log`], [`output`] | What is written to stderr, and to stdout |
//! | [`allocator`] | The global allocator |
//!
//! # Adding a command
//!
//! 1. Put its work in a module of `weirhouse-ops`, which returns values and prints nothing.
//! 2. Add a file to [`commands`], with an `Arguments` struct and a `run` function. `commands/doctor.rs` is a short
//!    model. Give each argument a doc comment, which is its help, and the struct an `after_help` with an example. A
//!    test in [`cli`] fails without them.
//! 3. Add a variant to `cli::Command`, and an arm to `Cli::run`.
//! 4. Test it from outside, in the repository's `tests/`, and describe it in `docs/`.

mod admin;
mod allocator;
mod cli;
mod commands;
mod config;
mod log;
mod output;

use std::process::ExitCode;
use std::thread;

use anyhow::{Result, bail};
use clap::Parser;
use weirhouse_runtime::scheduler::STACK_BYTES;

use crate::cli::Cli;
use crate::log::DroppedLines;

fn main() -> ExitCode {
    let cli = Cli::parse();
    weirhouse_kafka::when_threads_are_many(allocator::return_freed_memory_early);
    let log = cli.start_log();

    match run_on_large_stack(cli, log.dropped_lines()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log.report_failure(&error);
            ExitCode::FAILURE
        }
    }
}

/// Some commands run plugins on their own thread, which therefore needs a worker's stack whatever `ulimit -s` says.
fn run_on_large_stack(cli: Cli, dropped_lines: DroppedLines) -> Result<()> {
    let command = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || cli.run(dropped_lines))?;
    match command.join() {
        Ok(result) => result,
        Err(_panic) => bail!("an internal error; please report it"),
    }
}
