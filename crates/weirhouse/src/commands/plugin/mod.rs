//! `weirhouse plugin`: the commands for a plugin's author.

mod build;
mod inspect;
mod language;
mod new;

use std::path::Path;

use anyhow::Result;

const EXAMPLES: &str = "\
Examples:
  weirhouse plugin new clicks
  weirhouse plugin build clicks
  weirhouse plugin inspect -c clicks/weirhouse.toml";

#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(crate) enum Command {
    /// Create a folder with a working plugin, its SDK, a config, sample messages and a test
    New(new::Arguments),

    /// Compile the plugin in a folder to a .wasm file
    ///
    /// It runs the language's own compiler. If that is missing, it prints the command that installs it.
    Build(build::Arguments),

    /// Show the columns that a plugin reads and writes
    Inspect(inspect::Arguments),
}

pub(crate) fn run(config_path: &Path, command: &Command) -> Result<()> {
    match command {
        Command::New(arguments) => new::run(arguments),
        Command::Build(arguments) => build::run(arguments),
        Command::Inspect(arguments) => inspect::run(config_path, arguments),
    }
}
