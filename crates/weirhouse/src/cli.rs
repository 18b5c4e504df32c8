//! The command line. The doc comments of commands and arguments are their `--help`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::commands::{
    accept_offsets, check, ddl, dead_letters, doctor, import, init, peek, plugin, run, status,
    trace, try_file, verify, view,
};
use crate::config;
use crate::log::{DroppedLines, Log, LogFormat};
use crate::output::{print_line, print_raw};

const EXAMPLES: &str = "\
Examples:
  weirhouse init clicks --brokers kafka:9092 --url http://clickhouse:8123
  weirhouse ddl --apply
  weirhouse check --sample 1000
  weirhouse run
  weirhouse status --watch";

const GLOBAL_OPTIONS: &str = "Options of every command";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES)]
pub(crate) struct Cli {
    /// The config file. `weirhouse schema` describes its keys
    #[arg(short, long, default_value = "weirhouse.toml", value_name = "FILE")]
    #[arg(global = true, help_heading = GLOBAL_OPTIONS)]
    config: PathBuf,

    /// How to write the log, which goes to stderr. The variable WEIRHOUSE_LOG sets its level, such as debug
    #[arg(long, value_enum, default_value_t = LogFormat::Text, value_name = "FORMAT")]
    #[arg(global = true, help_heading = GLOBAL_OPTIONS, env = "WEIRHOUSE_LOG_FORMAT")]
    log_format: LogFormat,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show a topic's recent messages, and the format that they seem to have
    ///
    /// It needs no config, but uses the Kafka settings of one that is there. It joins no consumer group.
    Peek(peek::Arguments),

    /// Write a config for a topic, from a sample of its messages
    ///
    /// It recognises the format, chooses the columns and their types, and notes where the sample was ambiguous. It
    /// changes nothing in Kafka or ClickHouse.
    Init(init::Arguments),

    /// Load messages from Kafka into ClickHouse
    ///
    /// A process that runs this command is called a host. Start several with one config, and they share the
    /// partitions.
    ///
    /// SIGTERM or Ctrl-C stores what has been read, and exits. SIGHUP reloads the config's streams and plugins.
    Run(run::Arguments),

    /// Check the config, its plugins, and the topics and tables that it names
    ///
    /// It joins no consumer group and inserts nothing, so it is safe beside running hosts.
    Check(check::Arguments),

    /// Show the rows that a file of messages, or a topic's recent ones, would give
    ///
    /// It uses the same decoder, plugins and limits as `run`, and stores nothing. A file needs no Kafka, and no
    /// ClickHouse unless a step has a query.
    Try(try_file::Arguments),

    /// Print a CREATE TABLE for each table that the views write to
    ///
    /// The tables are set up to deduplicate inserts, which exactly-once delivery needs.
    Ddl(ddl::Arguments),

    /// Create, build and inspect plugins, the WebAssembly files that transform a view's rows
    #[command(subcommand)]
    Plugin(plugin::Command),

    /// Show each view's state and consumer lag
    ///
    /// Offsets and lag come from Kafka, so they need no running host. States and counts come from the hosts.
    Status(status::Arguments),

    /// Look for problems in Kafka, ClickHouse and the running hosts, and say what to do
    ///
    /// It changes nothing, and exits with 1 if a finding is critical.
    Doctor(doctor::Arguments),

    /// Prove that a view has stored a range of Kafka, or show which rows are missing, repeated or changed
    ///
    /// It reads the range again, runs the view as it is now, and compares the result with the view's tables and dead
    /// letters. Without --from, the range begins where the view did.
    ///
    /// It stores nothing, and is safe beside running hosts. It exits with 0 if they agree, and with 1 if not.
    Verify(verify::Arguments),

    /// Show one message, and whether each view has stored it, filtered it out, rejected it or not yet reached it
    Trace(trace::Arguments),

    /// Pause, backfill or repair a view, or move its cursors, the offsets up to which it has stored each partition
    #[command(subcommand)]
    View(view::Command),

    /// Resume the partitions whose offsets have expired, or belong to another topic or cluster
    ///
    /// Hosts read no such partition until you say where to go on. Stop them first.
    AcceptOffsets(accept_offsets::Arguments),

    /// List the messages and rows that were rejected, and load them again or discard them
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),

    /// Translate ClickHouse's Kafka engine tables into a config
    ///
    /// It also writes the SQL that switches over to Weirhouse and back, and shows which rows of recent messages would
    /// differ. It changes nothing on the server.
    Import(import::Arguments),

    /// Print the JSON Schema of the config file, for an editor to complete and check it with
    #[command(after_help = "Example:\n  weirhouse schema > weirhouse.schema.json")]
    Schema,

    /// Print a script that lets a shell complete commands and options
    #[command(
        after_help = "Example:\n  weirhouse completions bash > /etc/bash_completion.d/weirhouse"
    )]
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
}

impl Cli {
    /// Starts the kind of log that suits the command.
    pub(crate) fn start_log(&self) -> Log {
        match self.command {
            Command::Run(_) => Log::start_for_host(self.log_format),
            // A plugin's author wants to see all that it logs.
            Command::Try(_) => Log::start_for_command(self.log_format, "info,plugin=debug"),
            _ => Log::start_for_command(self.log_format, "info"),
        }
    }

    pub(crate) fn run(self, dropped_lines: DroppedLines) -> Result<()> {
        let config_path = &self.config;
        match &self.command {
            Command::Peek(arguments) => peek::run(config_path, arguments),
            Command::Init(arguments) => init::run(config_path, arguments),
            Command::Run(arguments) => run::run(config_path, arguments, dropped_lines),
            Command::Check(arguments) => check::run(config_path, arguments),
            Command::Try(arguments) => try_file::run(config_path, arguments),
            Command::Ddl(arguments) => ddl::run(config_path, arguments),
            Command::Plugin(command) => plugin::run(config_path, command),
            Command::Status(arguments) => status::run(config_path, arguments),
            Command::Doctor(arguments) => doctor::run(config_path, arguments),
            Command::Verify(arguments) => verify::run(config_path, arguments),
            Command::Trace(arguments) => trace::run(config_path, arguments),
            Command::View(command) => view::run(config_path, command),
            Command::AcceptOffsets(arguments) => accept_offsets::run(config_path, arguments),
            Command::DeadLetters(command) => dead_letters::run(config_path, command),
            Command::Import(arguments) => import::run(config_path, arguments),
            Command::Schema => print_line(format!("{:#}", config::json_schema())),
            Command::Completions { shell } => print_completions(*shell),
        }
    }
}

fn print_completions(shell: Shell) -> Result<()> {
    // The generator panics if a write fails, so it is not given stdout itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "weirhouse", &mut script);
    print_raw(script)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A command, with the words that call it, such as `weirhouse view skip`.
    struct NamedCommand {
        name: String,
        command: clap::Command,
    }

    fn all_commands() -> Vec<NamedCommand> {
        let mut commands = Vec::new();
        add_with_subcommands("weirhouse".into(), Cli::command(), &mut commands);
        commands
    }

    fn add_with_subcommands(
        name: String,
        command: clap::Command,
        commands: &mut Vec<NamedCommand>,
    ) {
        for subcommand in command.get_subcommands() {
            let name = format!("{name} {}", subcommand.get_name());
            add_with_subcommands(name, subcommand.clone(), commands);
        }
        commands.push(NamedCommand { name, command });
    }

    /// The lines under the heading with which a command's help ends.
    fn examples(command: &clap::Command) -> Vec<String> {
        let text = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let mut lines = text.lines();
        match lines.next() {
            Some("Example:" | "Examples:") => lines.map(|line| line.trim().to_owned()).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn every_command_and_argument_has_help() {
        for NamedCommand { name, command } in all_commands() {
            assert!(command.get_about().is_some(), "`{name}` has no help");
            for argument in command.get_arguments() {
                let id = argument.get_id();
                assert!(
                    argument.get_help().is_some(),
                    "`{name}` has no help for {id}"
                );
            }
        }
    }

    #[test]
    fn every_command_has_an_example() {
        for NamedCommand { name, command } in all_commands() {
            assert!(!examples(&command).is_empty(), "`{name}` has no example");
        }
    }

    #[test]
    fn every_example_calls_its_command_and_parses() {
        for NamedCommand { name, command } in all_commands() {
            for example in examples(&command) {
                // Examples have no space inside an argument, and what follows a `>` is for the shell.
                let words = example.split(' ').take_while(|word| *word != ">");

                let parsed = Cli::command().try_get_matches_from(words);

                assert!(
                    example.starts_with(&name),
                    "`{example}` is no example of `{name}`"
                );
                assert!(parsed.is_ok(), "`{example}`: {}", parsed.unwrap_err());
            }
        }
    }
}
