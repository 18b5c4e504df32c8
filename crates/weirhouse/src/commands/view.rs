//! `weirhouse view`: moves one view's cursors, or fills in a range for it.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use weirhouse_pipeline::Ending;
use weirhouse_pipeline::jobs::{Backfill, CursorEdit, Move, Rewind};

use super::output::{say, say_json, table};
use crate::config::{Config, StartPoint};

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
        to: Result<weirhouse_ledger::Start, i64>,
        /// Only this topic
        #[arg(long)]
        topic: Option<String>,
        /// Only this partition. It can be given several times
        #[arg(long)]
        partition: Vec<i32>,
    },
    /// Make dead letters of a view's open blocks, and accept what retention removed. The hosts must be stopped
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

fn time_or_offset(text: &str) -> Result<Result<weirhouse_ledger::Start, i64>, String> {
    match text.parse::<u64>().map(i64::try_from) {
        Ok(Ok(offset)) => Ok(Err(offset)),
        _ => text
            .parse()
            .map(|StartPoint(start)| Ok(start))
            .map_err(|cause| format!("{cause}, or an offset")),
    }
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
            let rows = moves.iter().map(
                |Move {
                     topic,
                     partition,
                     from,
                     to,
                     effect,
                 }| {
                    let to = to.map_or("-".into(), |to| to.to_string());
                    vec![
                        topic.clone(),
                        partition.to_string(),
                        from.to_string(),
                        to,
                        effect.to_string(),
                    ]
                },
            );
            say(format!(
                "view {}\n{}\n{note}",
                self.view,
                table(
                    &["topic", "partition", "from", "to", "messages between"],
                    rows
                )
            ))?;
        }
        if !moves.is_empty() && !self.yes {
            eprint!("Go ahead? [y/N] ");
            let answer = std::io::stdin()
                .lines()
                .next()
                .transpose()?
                .unwrap_or_default();
            ensure!(
                ["y", "yes"].contains(&&*answer.trim().to_lowercase()),
                "nothing was changed; answer y, or give --yes"
            );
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
    let (at, view) = (
        config.choose_stream(target.stream.as_deref(), Some(&target.view))?,
        &target.view,
    );
    if matches!(command, Command::Backfill { .. }) {
        config.host = config.host.for_job();
    }
    let ((runtime, host), stream) = (super::host(&config)?, &config.streams[at]);
    let located = |problem| config.problems(at, &[problem]);
    let (edit, note) = match command {
        Command::Backfill { from, to, rate, .. } => {
            let view = stream
                .views
                .iter()
                .find(|own| own.name == *view)
                .with_context(|| format!("the config has no view {view:?}"))?;
            let job =
                Backfill::plan(&host, stream, view, from.0, to.map(|to| to.0)).map_err(located)?;
            if !target.agree(
                &job.moves,
                &format!("Its progress is kept in the group {}.", job.stream.group),
            )? {
                return Ok(());
            }
            let checked = host
                .prepare(job.stream.clone())
                .map_err(|problems| anyhow::anyhow!(problems[0].cause.clone()))?;
            let moves = job.moves.clone();
            backfill(&runtime, job.start(host, checked, *rate)?, &moves)?;
            return target.done();
        }
        Command::Rewind {
            to,
            topic,
            partition,
            ..
        } => {
            ensure!(
                topic
                    .as_ref()
                    .is_none_or(|topic| stream.topics.contains(topic)),
                "choose a --topic: {}",
                stream.topics.join(", ")
            );
            let rewind = Rewind {
                to: *to,
                topic: topic.clone(),
                partitions: partition.clone(),
            };
            let note = "Rows that the table has for these messages are NOT removed: delete them first, or they will be there twice.";
            (CursorEdit::rewind(&host, stream, view, &rewind), note)
        }
        Command::Skip(_) => (
            CursorEdit::skip(&host, stream, view),
            "`weirhouse dead-letters replay` can send dead letters again later.",
        ),
        Command::Forget(_) => (
            CursorEdit::forget(&host, stream, view),
            "If the view is put back, it starts as a new one.",
        ),
    };
    let edit = edit.map_err(located)?;
    if edit.moves.is_empty() && matches!(command, Command::Rewind { .. }) {
        eprintln!(
            "A rewind only moves back, and no cursor is past that place; `weirhouse status --partitions` shows them."
        );
    }
    if target.agree(&edit.moves, note)? {
        edit.apply().map_err(located).and_then(|()| target.done())
    } else {
        Ok(())
    }
}

fn backfill(
    runtime: &tokio::runtime::Runtime,
    stream: weirhouse_pipeline::Stream,
    moves: &[Move],
) -> Result<()> {
    let (board, control) = (stream.board(), stream.control());
    runtime.spawn(async move {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select!(_ = terminate.recv() => control.stop(), _ = interrupt.recv() => control.stop());
        std::io::Result::Ok(())
    });
    let total = moves
        .iter()
        .map(|each| each.to.unwrap_or(each.from) - each.from)
        .sum::<i64>() as u64;
    let done = || {
        let cursors: Vec<_> = board
            .status()
            .views
            .into_iter()
            .flat_map(|view| view.cursors)
            .collect();
        let start = |topic: &str, partition| {
            moves
                .iter()
                .find(|each| each.topic == topic && each.partition == partition)
        };
        cursors
            .iter()
            .filter_map(|own| Some(own.offset - start(&own.topic, own.partition)?.from))
            .sum::<i64>() as u64
    };
    let bar = ProgressBar::new(total).with_style(ProgressStyle::with_template(
        "{wide_bar} {human_pos} of {human_len}, {eta} left",
    )?);
    let job = std::thread::Builder::new()
        .name("stream".into())
        .spawn(|| stream.run())?;
    for tick in (1..).take_while(|_| !job.is_finished()) {
        std::thread::sleep(Duration::from_millis(100));
        bar.set_position(done());
        if tick % 50 == 0 && !std::io::stderr().is_terminal() {
            tracing::info!(done = bar.position(), total, "backfilling");
        }
    }
    bar.finish_and_clear();
    match job.join() {
        Ok(Ending::Done) => Ok(()),
        Ok(Ending::Stopped) => bail!(
            "stopped at {} of {total} offsets; run the same command to go on",
            done()
        ),
        Ok(Ending::Unfinished(reason)) => {
            bail!("{reason}\n  Nothing is lost; run the same command to go on")
        }
        Err(_) => bail!("an internal error; please report it"),
    }
}
