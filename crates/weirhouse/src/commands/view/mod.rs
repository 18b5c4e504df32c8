//! `weirhouse view`: stores a range for one view, or edits its cursors.

mod backfill;
mod edit;
mod job;
mod repair;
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
    /// Stop a view on every host, while the other views go on
    ///
    /// It returns once no host is storing the view's rows. The pause is kept in Kafka, and so outlasts restarts.
    #[command(after_help = "Example:\n  weirhouse view pause clicks")]
    Pause(Target),

    /// Let a paused view go on from where it stopped
    #[command(after_help = "Example:\n  weirhouse view resume clicks")]
    Resume(Target),

    /// Delete the rows that came from a range of messages, and store them again with the view as it is now
    ///
    /// The hosts go on meanwhile. It first compares the range, shows what it would do, and asks. The table needs the
    /// columns _partition and _offset. If it is stopped, run the same command to resume it.
    Repair(repair::Arguments),

    /// Load a range of a topic's history for one view, while the hosts go on with new messages
    ///
    /// It shows the range, and asks first. If it is stopped, run the same command to resume it.
    Backfill(backfill::Arguments),

    /// Move a view back to earlier offsets, so that it stores those messages again
    ///
    /// It deletes no rows, so delete those yourself or they will be there twice. The hosts may be running.
    Rewind(edit::RewindArguments),

    /// Move a view past messages that it cannot store
    ///
    /// The messages of an insert that its table keeps refusing become dead letters. The hosts may be running.
    ///
    /// Messages that Kafka has removed by retention, or has lost, are given up.
    #[command(after_help = "Example:\n  weirhouse view skip clicks")]
    Skip(Target),

    /// Delete the offsets of a view that you have removed from the config
    ///
    /// Until it is forgotten, a view that is put back goes on where it left off. Reload running hosts first.
    #[command(after_help = "Example:\n  weirhouse view forget old_clicks --stream events")]
    Forget(Target),
}

pub(crate) fn run(config_path: &Path, command: &Command) -> Result<()> {
    let config = Config::load(config_path)?;
    match command {
        Command::Pause(target) => edit::pause(&config, target),
        Command::Resume(target) => edit::resume(&config, target),
        Command::Repair(arguments) => repair::run(config, arguments),
        Command::Backfill(arguments) => backfill::run(config, arguments),
        Command::Rewind(arguments) => edit::rewind(&config, arguments),
        Command::Skip(target) => edit::skip(&config, target),
        Command::Forget(target) => edit::forget(&config, target),
    }
}
