//! `weirhouse view pause`, `resume`, `rewind`, `skip` and `forget`, which edit a view's cursors.

use anyhow::Result;
use weirhouse_ops::cursors::{CursorEdit, Rewind};
use weirhouse_ops::pause::PauseEdit;
use weirhouse_ops::selection::Position;

use super::target::Target;
use crate::commands::ranges::{PartitionOptions, parse_position};
use crate::config::Config;

const REWIND_EXAMPLES: &str = "\
Examples:
  weirhouse view rewind clicks --to 2026-01-05T00:00:00Z
  weirhouse view rewind clicks --to 1500 --topic events --partition 0 --partition 3";

#[derive(clap::Args)]
#[command(after_help = REWIND_EXAMPLES)]
pub(crate) struct RewindArguments {
    #[command(flatten)]
    target: Target,

    /// Where to go back to: earliest, a time such as 2026-01-05T00:00:00Z, an age such as 24h, or an offset
    #[arg(long, value_name = "POSITION", value_parser = parse_position)]
    to: Position,

    #[command(flatten)]
    partitions: PartitionOptions,
}

pub(super) fn rewind(config: &Config, arguments: &RewindArguments) -> Result<()> {
    let target = &arguments.target;
    let index = target.choose_stream(config)?;
    let stream = &config.streams[index];
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &error);

    let rewind = Rewind {
        to: arguments.to,
        partitions: arguments.partitions.to_choice(stream)?,
    };
    let edit = CursorEdit::rewind(&connections, stream, target.view(), rewind).map_err(explain)?;
    let moves = edit.moves();
    if moves.is_empty() {
        eprintln!(
            "A rewind only moves back, and no cursor is past that place; `weirhouse status --partitions` shows them."
        );
    }

    let note = "Rows that the table has for these messages are NOT removed: delete them first, or they will be \
                there twice. `weirhouse view repair` does both.";
    let note = with_word_of_hosts(note, &edit);
    say_if_paused(&edit);
    target
        .review()
        .confirm_and_run(&moves, &note, || edit.apply().map_err(explain))
}

pub(super) fn skip(config: &Config, target: &Target) -> Result<()> {
    let index = target.choose_stream(config)?;
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &error);

    let edit =
        CursorEdit::skip(&connections, &config.streams[index], target.view()).map_err(explain)?;
    let note = "`weirhouse dead-letters replay` can send dead letters again later.";
    let note = with_word_of_hosts(note, &edit);
    say_if_paused(&edit);
    target
        .review()
        .confirm_and_run(&edit.moves(), &note, || edit.apply().map_err(explain))
}

pub(super) fn forget(config: &Config, target: &Target) -> Result<()> {
    let index = target.choose_stream(config)?;
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &error);

    let edit =
        CursorEdit::forget(&connections, &config.streams[index], target.view()).map_err(explain)?;
    let note = "If the view is put back, it starts as a new one.";
    target
        .review()
        .confirm_and_run(&edit.moves(), note, || edit.apply().map_err(explain))
}

pub(super) fn pause(config: &Config, target: &Target) -> Result<()> {
    let index = target.choose_stream(config)?;
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &error);

    let edit =
        PauseEdit::pause(&connections, &config.streams[index], target.view()).map_err(explain)?;
    let note = "It stays paused through restarts and reloads, until `weirhouse view resume`. Mind the topic's retention.";
    target
        .review()
        .confirm_and_run(edit.moves(), note, || edit.apply().map_err(explain))
}

pub(super) fn resume(config: &Config, target: &Target) -> Result<()> {
    let index = target.choose_stream(config)?;
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &error);

    let edit =
        PauseEdit::resume(&connections, &config.streams[index], target.view()).map_err(explain)?;
    let note = "It reads what it has missed, and then rejoins the other views.";
    target
        .review()
        .confirm_and_run(edit.moves(), note, || edit.apply().map_err(explain))
}

fn with_word_of_hosts(note: &str, edit: &CursorEdit<'_>) -> String {
    if !edit.has_hosts() {
        return note.to_owned();
    }
    format!(
        "The hosts will pause the view for this, and first store what they can, so these offsets may move on.\n{note}"
    )
}

/// An earlier attempt may have paused it, without the operator's knowing.
fn say_if_paused(edit: &CursorEdit<'_>) {
    if edit.is_paused() {
        eprintln!("The view is paused, and stays so until `weirhouse view resume`.");
    }
}
