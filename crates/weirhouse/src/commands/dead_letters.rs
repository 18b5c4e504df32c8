//! `weirhouse dead-letters`: lists what was rejected, and replays it.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use weirhouse_model::ViewName;
use weirhouse_ops::Connections;
use weirhouse_ops::dead_letters::{self, LetterGroup, ReplayTotals};
use weirhouse_ops::text::format_time;
use weirhouse_runtime::StreamConfig;

use crate::config::Config;
use crate::output::{print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters list
  weirhouse dead-letters replay";

const LIST_EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters list
  weirhouse dead-letters list --view clicks --limit 5 --json";

const REPLAY_EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters replay
  weirhouse dead-letters replay --stream events --view clicks";

#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(crate) enum Command {
    /// Count the dead letters by view and reason, and show a few messages of each group
    #[command(after_help = LIST_EXAMPLES)]
    List {
        #[command(flatten)]
        options: Options,

        /// The most groups to show. The largest come first
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
    },

    /// Send dead letters through the current decoder and plugins, and insert the rows that each view missed
    ///
    /// Run it once you have fixed the cause. It is safe beside running hosts, and can be stopped and run again.
    ///
    /// A letter that goes through is deleted, and one that fails again stays. A paused view is left out, unless
    /// --view names it.
    #[command(after_help = REPLAY_EXAMPLES)]
    Replay(Options),
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only the dead letters of this stream [default: those of every stream in the config]
    #[arg(long)]
    stream: Option<String>,

    /// Only the messages and rows that this view missed
    #[arg(long)]
    view: Option<String>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(config_path: &Path, command: &Command) -> Result<()> {
    let config = Config::load(config_path)?;
    let connections = config.connect()?;
    match command {
        Command::List { options, limit } => list(&config, &connections, options, *limit),
        Command::Replay(options) => replay(&config, &connections, options),
    }
}

impl Options {
    /// The index of the stream that was named, or else of every one.
    fn chosen_streams(&self, config: &Config) -> Result<Vec<usize>> {
        match &self.stream {
            Some(name) => Ok(vec![config.choose_stream(Some(name), None)?]),
            None => Ok((0..config.streams.len()).collect()),
        }
    }

    /// The view that was named, if the stream has it, or else all that are not paused.
    fn views_to_replay(&self, stream: &StreamConfig) -> Vec<ViewName> {
        let views = stream.views.iter().filter(|view| match &self.view {
            Some(name) => view.name == *name,
            None => !view.paused,
        });
        views.map(|view| view.name.as_str().into()).collect()
    }
}

fn list(config: &Config, connections: &Connections, options: &Options, limit: u32) -> Result<()> {
    let stream_names: Vec<&str> = options
        .chosen_streams(config)?
        .into_iter()
        .map(|index| config.streams[index].name.as_str())
        .collect();
    let groups = dead_letters::list(connections, &stream_names, options.view.as_deref(), limit)?;

    if options.json {
        return print_json(&json!({ "groups": groups }));
    }
    if groups.is_empty() {
        return print_line("There are no dead letters.");
    }
    for group in &groups {
        print_group(group)?;
    }
    Ok(())
}

fn print_group(group: &LetterGroup) -> Result<()> {
    let views = match &group.missed_by[..] {
        [only] => format!("view {only}"),
        several => format!("views {}", several.join(", ")),
    };
    let last_failed_at = format_time(group.last_failed_at.into());
    print_line(format!(
        "{} in stream {}, {views}, stage {}, the last at {last_failed_at}",
        group.count, group.stream, group.stage
    ))?;

    // A group's reason leaves out the values in which its letters differ, and a single letter's need not.
    let reason = match &group.samples[..] {
        [only] => only.reason.replace('\n', "\n  "),
        _ => group.reason.clone(),
    };
    print_line(format!("  {reason}"))?;

    for sample in &group.samples {
        let value = sample.value.replace('\n', "\\n");
        print_line(format!(
            "    {} partition {} offset {} row {}: {value}",
            sample.topic, sample.partition, sample.offset, sample.row
        ))?;
    }
    Ok(())
}

fn replay(config: &Config, connections: &Connections, options: &Options) -> Result<()> {
    let mut indexes = options.chosen_streams(config)?;
    indexes.retain(|&index| !options.views_to_replay(&config.streams[index]).is_empty());
    ensure!(
        !indexes.is_empty(),
        "the config has no such view, or all are paused; name one with --view"
    );

    for index in indexes {
        let stream = &config.streams[index];
        let views = options.views_to_replay(stream);
        let log_progress = |totals: &ReplayTotals| {
            tracing::info!(letters = totals.letters, "replaying dead letters")
        };
        let totals = dead_letters::replay(connections, stream, &views, log_progress)
            .map_err(|errors| config.explain_all(index, &errors))?;
        print_totals(&stream.name, &totals, options)?;
    }
    Ok(())
}

fn print_totals(stream: &str, totals: &ReplayTotals, options: &Options) -> Result<()> {
    if options.json {
        return print_json(&json!({
            "stream": stream,
            "letters": totals.letters,
            "rows_stored": totals.rows_stored,
            "still_failing": totals.still_failing,
        }));
    }
    print_line(format!(
        "stream {stream}: {} letters replayed, {} rows stored, {} still fail",
        totals.letters, totals.rows_stored, totals.still_failing
    ))
}
