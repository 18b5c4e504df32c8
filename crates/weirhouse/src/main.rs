//! The `weirhouse` command.

mod admin;
mod allocator;
mod commands;
mod config;
mod log;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use log::{Log, LogFormat};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The config file
    #[arg(
        short,
        long,
        global = true,
        default_value = "weirhouse.toml",
        value_name = "FILE"
    )]
    config: PathBuf,
    /// How to write the log, which goes to stderr. WEIRHOUSE_LOG sets its level
    #[arg(long, global = true, value_enum, default_value_t = LogFormat::Text, env = "WEIRHOUSE_LOG_FORMAT")]
    log_format: LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Move messages from Kafka into ClickHouse. SIGTERM drains, and SIGHUP reloads the streams
    Run(commands::run::Arguments),
    /// Check the config, plugins, topics, tables and deduplication, consuming nothing
    Check(commands::check::Arguments),
    /// Run the decoder and the plugins on a file, with no Kafka or ClickHouse
    Try(commands::try_file::Arguments),
    /// Print a CREATE TABLE, ready for exactly-once, for each view's output
    Ddl(commands::ddl::Arguments),
    /// Make, build and inspect plugins
    #[command(subcommand)]
    Plugin(commands::plugin::Command),
    /// Show each view's state, cursors and lag, with or without a running host
    Status(commands::status::Arguments),
    /// Say what is wrong and what to do. Fails on a critical finding
    Doctor(commands::doctor::Arguments),
    /// Backfill a view, or move its cursors
    #[command(subcommand)]
    View(commands::view::Command),
    /// Go on with partitions whose offsets have expired, or come from another cluster. The hosts must be stopped
    AcceptOffsets(commands::accept_offsets::Arguments),
    /// See rejects, and send them through again
    #[command(subcommand)]
    DeadLetters(commands::dead_letters::Command),
    /// Write a config, and the SQL for the switch, from a Kafka engine table
    Import(commands::import::Arguments),
    /// Print the config's JSON Schema
    Schema,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let Cli {
        config,
        log_format,
        command,
    } = Cli::parse();
    weirhouse_kafka::when_threads_are_many(allocator::return_freed_memory_early);
    let log = match &command {
        Command::Run(_) => Log::start_for_host(log_format),
        Command::Try(_) => Log::start_for_command(log_format, "info,plugin=debug"),
        _ => Log::start_for_command(log_format, "info"),
    };
    let dropped_lines = log.dropped_lines();
    let work = std::thread::Builder::new()
        .stack_size(weirhouse_runtime::scheduler::STACK_BYTES)
        .spawn(move || match command {
            Command::Run(arguments) => commands::run::run(&config, &arguments, dropped_lines),
            Command::Check(arguments) => commands::check::run(&config, &arguments),
            Command::Try(arguments) => commands::try_file::run(&config, &arguments),
            Command::Ddl(arguments) => commands::ddl::run(&config, &arguments),
            Command::Plugin(command) => commands::plugin::run(&config, command),
            Command::Status(arguments) => commands::status::run(&config, &arguments),
            Command::Doctor(arguments) => commands::doctor::run(&config, &arguments),
            Command::View(command) => commands::view::run(&config, &command),
            Command::AcceptOffsets(arguments) => commands::accept_offsets::run(&config, &arguments),
            Command::DeadLetters(command) => commands::dead_letters::run(&config, &command),
            Command::Import(arguments) => commands::import::run(&config, &arguments),
            Command::Schema => Ok(commands::output::say(format!("{:#}", config::schema()))?),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "weirhouse", &mut script);
                Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
            }
        });
    let error = match work.map(std::thread::JoinHandle::join) {
        Ok(Ok(Ok(()))) => return ExitCode::SUCCESS,
        Ok(Ok(Err(error))) => error,
        Ok(Err(_)) => anyhow::anyhow!("an internal error; please report it"),
        Err(error) => error.into(),
    };
    match error.downcast_ref::<std::io::Error>() {
        // The reader of our output has seen enough, as `head` does.
        Some(error) if error.kind() == std::io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        _ => log.report_failure(&error),
    }
    ExitCode::FAILURE
}
