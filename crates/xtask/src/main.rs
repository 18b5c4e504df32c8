//! `cargo xtask`: builds, runs and tests a checkout, and downloads the tools that this takes.

mod bench;
mod demo;
mod dist;
mod failures;
mod fuzz;
mod licences;
mod lint;
mod services;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xtask::artifacts::{Profile, build_host, build_plugins};
use xtask::{chaos, stock};

/// Builds, runs and tests Weirhouse.
///
/// Tools and servers are downloaded when first needed, into $WEIRHOUSE_CACHE or else
/// ~/.cache/weirhouse. Every server listens on loopback, and stops when the command ends.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start the services, run examples/clicks, show the tables, and stop
    ///
    /// If CLICKHOUSE_URL is set, that server is used, and its database weirhouse_demo is replaced.
    Demo,

    /// Check the format, lint, and run every test
    ///
    /// If CLICKHOUSE_URL is set, the tests make their databases on that server.
    #[command(after_help = "Example: cargo xtask test rewind")]
    Test(test::Arguments),

    /// Make target/release/weirhouse and target/plugins/NAME.wasm, and print where they are
    Build,

    /// Build the stock plugins again into plugins/built, from where the binary takes them
    Stock,

    /// Start Kafka and ClickHouse, print their addresses, and wait for Ctrl-C
    ///
    /// It prints KAFKA_BROKERS=... and CLICKHOUSE_URL=... Export both, and `cargo test` uses these
    /// servers rather than start its own.
    #[command(after_help = "Example: cargo xtask services --topic tutorial")]
    Services(services::Arguments),

    /// Measure CPU beside ClickHouse's Kafka engine, and fail if a figure misses its target
    #[command(after_help = "Example: cargo xtask bench --only copy,views --runs 3")]
    Bench(bench::Arguments),

    /// Kill hosts under live traffic, and compare the tables with the materialized views
    #[command(after_help = "Example: cargo xtask chaos --cluster --kills 20 --messages 100000")]
    Chaos(chaos::Plan),

    /// Fuzz the parsers with libFuzzer
    #[command(after_help = "Example: cargo xtask fuzz json csv --seconds 60")]
    Fuzz(fuzz::Arguments),

    /// Make a release archive in target/dist, and print where it is
    Dist,
}

/// An error is printed without this program's own backtrace, which would bury it.
fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Test(arguments) => test::run(&arguments),
        Task::Build => build(),
        Task::Stock => build_stock(),
        Task::Services(arguments) => services::run(&arguments),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Chaos(plan) => run_chaos(plan),
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::Dist => dist::run(),
    }
}

fn build() -> Result<()> {
    let binary = build_host(Profile::Release)?;
    let plugins = build_plugins()?;
    println!("{}", binary.display());
    println!("{}", plugins.display());
    Ok(())
}

/// The built files hold other people's code, whose licences must go with them.
fn build_stock() -> Result<()> {
    stock::rebuild()?;
    let licences = licences::third_party_licences(&[licences::PLUGINS_MANIFEST])?;
    Ok(std::fs::write(
        stock::folder().join("THIRD-PARTY-LICENSES"),
        licences,
    )?)
}

fn run_chaos(plan: chaos::Plan) -> Result<()> {
    build_plugins()?;
    let binary = build_host(Profile::Release)?;
    chaos::run(&binary, plan)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn help_describes_every_command_and_argument() {
        let command_line = Task::command();

        for command in command_line.get_subcommands() {
            assert!(command.get_about().is_some(), "{command}");
            for argument in command.get_arguments() {
                let name = argument.get_id();
                assert!(argument.get_help().is_some(), "{command} {name}");
            }
        }
    }

    #[test]
    fn the_examples_in_help_are_valid_commands() {
        let command_line = Task::command();
        let commands = command_line.get_subcommands();

        for example in commands.filter_map(|command| command.get_after_help()) {
            let example = example.to_string();
            let words = example.trim_start_matches("Example: cargo ").split(' ');

            assert!(Task::try_parse_from(words).is_ok(), "{example}");
        }
    }
}
