//! `weirhouse view`: moves one view's cursors, or fills in a range for it.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use weirhouse_model::TopicName;
use weirhouse_ops::Connections;
use weirhouse_ops::backfill::{self, Backfill, Started};
use weirhouse_ops::cursors::{CursorEdit, Move, Rewind, RewindTarget};
use weirhouse_runtime::Ending;

use super::output::{say, say_json};
use super::plan::{confirm, moves_table};
use crate::config::{Config, StartPoint};

const REDRAW_EVERY: Duration = Duration::from_millis(100);
const LOG_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a range of history for one view, beside running hosts. Run it again to resume
    Backfill {
        #[command(flatten)]
        target: Target,
        /// earliest, or a time such as 2026-01-05T00:00:00Z
        #[arg(long, default_value = "earliest")]
        from: StartPoint,
        /// A time, or latest [default: the offsets at which the view began]
        #[arg(long)]
        to: Option<StartPoint>,
        /// The most messages a second
        #[arg(long)]
        rate: Option<u32>,
    },
    /// Move a view back, so that it stores those messages again. The hosts must be stopped
    Rewind {
        #[command(flatten)]
        target: Target,
        /// earliest, a time, or an offset
        #[arg(long, value_parser = time_or_offset)]
        to: RewindTarget,
        /// Only this topic
        #[arg(long)]
        topic: Option<String>,
        /// Only this partition. It can be given several times
        #[arg(long)]
        partition: Vec<i32>,
    },
    /// Make dead letters of a view's open blocks, and accept what Kafka has removed or lost. The hosts must be stopped
    Skip(Target),
    /// Drop the cursors of a view that has left the config. The hosts must be stopped
    Forget(Target),
}

#[derive(clap::Args)]
pub struct Target {
    view: String,
    /// The stream, if the view's name does not tell
    #[arg(long)]
    stream: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Print the plan and the result as JSON lines
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("expected \"earliest\", \"latest\", a time such as \"2026-01-05T00:00:00Z\", or an offset")]
struct NotTimeOrOffset;

fn time_or_offset(text: &str) -> Result<RewindTarget, NotTimeOrOffset> {
    if let Ok(offset @ 0..) = text.parse::<i64>() {
        return Ok(RewindTarget::Offset(offset));
    }
    let StartPoint(start) = text.parse().map_err(|_| NotTimeOrOffset)?;
    Ok(RewindTarget::Position(start))
}

impl Target {
    /// Shows the plan, and returns whether there is anything to do. It fails unless the operator agrees.
    fn agree(&self, moves: &[Move], note: &str) -> Result<bool> {
        if self.json {
            say_json(&json!({ "view": self.view, "plan": moves }))?;
        } else if moves.is_empty() {
            say(format!(
                "There is nothing to do for the view {}.",
                self.view
            ))?;
        } else {
            say(format!(
                "view {}\n{}\n{note}",
                self.view,
                moves_table(moves)
            ))?;
        }
        if !moves.is_empty() && !self.yes {
            confirm()?;
        }
        Ok(!moves.is_empty())
    }

    fn done(&self) -> Result<()> {
        if self.json {
            say_json(&json!({ "view": self.view, "done": true }))
        } else {
            Ok(say("Done.")?)
        }
    }
}

pub fn run(path: &Path, command: &Command) -> Result<()> {
    let (Command::Backfill { target, .. }
    | Command::Rewind { target, .. }
    | Command::Skip(target)
    | Command::Forget(target)) = command;
    let mut config = Config::load(path)?;
    let view = &target.view;
    let index = config.choose_stream(target.stream.as_deref(), Some(view))?;
    if matches!(command, Command::Backfill { .. }) {
        config.host = backfill::host_config(config.host);
    }
    let connections = config.connect()?;
    let stream = &config.streams[index];
    let explain = |error| config.explain(index, &[error]);
    let (edit, note) = match command {
        Command::Backfill { from, to, rate, .. } => {
            let view = stream
                .view(view)
                .with_context(|| format!("the config has no view {view:?}"))?;
            let job = Backfill::plan(&connections, stream, view, from.0, to.map(|to| to.0))
                .map_err(explain)?;
            if !target.agree(
                &job.moves,
                &format!("Its progress is kept in the group {}.", job.stream.group),
            )? {
                return Ok(());
            }
            let started = job
                .start(&connections, *rate)
                .map_err(|errors| anyhow::anyhow!(errors[0].clone()))?;
            run_backfill(&connections, started)?;
            return target.done();
        }
        Command::Rewind {
            to,
            topic,
            partition,
            ..
        } => {
            let topic = topic.as_deref().map(TopicName::new);
            let names: Vec<&str> = stream.topics.iter().map(|topic| topic.as_str()).collect();
            ensure!(
                topic.is_none_or(|topic| stream.topics.contains(&topic)),
                "choose a --topic: {}",
                names.join(", ")
            );
            let rewind = Rewind {
                to: *to,
                topic,
                partitions: partition.clone(),
            };
            let note = "Rows that the table has for these messages are NOT removed: delete them first, or they will be there twice.";
            (
                CursorEdit::rewind(&connections, stream, view, &rewind),
                note,
            )
        }
        Command::Skip(_) => (
            CursorEdit::skip(&connections, stream, view),
            "`weirhouse dead-letters replay` can send dead letters again later.",
        ),
        Command::Forget(_) => (
            CursorEdit::forget(&connections, stream, view),
            "If the view is put back, it starts as a new one.",
        ),
    };
    let edit = edit.map_err(explain)?;
    let moves = edit.moves();
    if moves.is_empty() && matches!(command, Command::Rewind { .. }) {
        eprintln!(
            "A rewind only moves back, and no cursor is past that place; `weirhouse status --partitions` shows them."
        );
    }
    if !target.agree(&moves, note)? {
        return Ok(());
    }
    edit.apply().map_err(explain)?;
    target.done()
}

/// Shows its progress, and stops it on a signal.
fn run_backfill(connections: &Connections, started: Started) -> Result<()> {
    let Started {
        task,
        handle,
        progress,
    } = started;
    let total = progress.total();
    let bar = ProgressBar::new(total).with_style(ProgressStyle::with_template(
        "{wide_bar} {human_pos} of {human_len}, {eta} left",
    )?);
    let ending = connections.wait(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut redraw = tokio::time::interval(REDRAW_EVERY);
        let mut log = tokio::time::interval_at(tokio::time::Instant::now() + LOG_EVERY, LOG_EVERY);
        let mut job = std::pin::pin!(task.run());
        loop {
            tokio::select! {
                ending = &mut job => return std::io::Result::Ok(ending),
                _ = terminate.recv() => handle.stop(),
                _ = interrupt.recv() => handle.stop(),
                _ = redraw.tick() => bar.set_position(progress.done()),
                _ = log.tick(), if !std::io::stderr().is_terminal() => tracing::info!(done = bar.position(), total, "backfilling"),
            }
        }
    })?;
    bar.finish_and_clear();
    match ending {
        Ending::Done => Ok(()),
        Ending::Stopped => bail!(
            "stopped at {} of {total} offsets; run the same command to go on",
            progress.done()
        ),
        Ending::Unfinished(reason) => {
            bail!("{reason}\n  Nothing is lost; run the same command to go on")
        }
        Ending::Refused(errors) => {
            bail!(Vec::from_iter(errors.iter().map(ToString::to_string)).join("\n"))
        }
    }
}
