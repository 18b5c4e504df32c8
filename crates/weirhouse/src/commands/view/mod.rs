//! `weirhouse view`: fills in a range for one view, or moves its cursors.

mod backfill;
mod edit;
mod target;

use std::path::Path;

use anyhow::Result;

use self::target::Target;
use crate::config::Config;

const EXAMPLES: &str = "\
Examples:
  weirhouse view backfill clicks --from 2026-01-05
  weirhouse view skip clicks";

#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(crate) enum Command {
    /// Load a range of a topic's history for one view, while the hosts go on with new messages
    ///
    /// It shows the range, and asks first. If it is stopped, run the same command to resume it.
    Backfill(backfill::Arguments),

    /// Move a view back to earlier offsets, so that it stores those messages again
    ///
    /// Stop the hosts first. It deletes no rows, so delete those yourself or they will be there twice.
    Rewind(edit::RewindArguments),

    /// Move a view past messages that it cannot store
    ///
    /// Stop the hosts first. The messages of an insert that its table keeps refusing become dead letters.
    ///
    /// Messages that Kafka has removed by retention, or has lost, are given up.
    #[command(after_help = "Example:\n  weirhouse view skip clicks")]
    Skip(Target),

    /// Delete the offsets of a view that you have removed from the config
    ///
    /// Stop the hosts first. Until it is forgotten, a view that is put back goes on where it left off.
    #[command(after_help = "Example:\n  weirhouse view forget old_clicks --stream events")]
    Forget(Target),
}

pub(crate) fn run(config_path: &Path, command: &Command) -> Result<()> {
    let config = Config::load(config_path)?;
    match command {
        Command::Backfill(arguments) => backfill::run(config, arguments),
        Command::Rewind(arguments) => edit::rewind(&config, arguments),
        Command::Skip(target) => edit::skip(&config, target),
        Command::Forget(target) => edit::forget(&config, target),
    }
}
