//! `weirhouse dead-letters`: lists what was rejected, and replays or discards it.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use weirhouse_model::ViewName;
use weirhouse_ops::Connections;
use weirhouse_ops::dead_letters::{
    self, Discard, LetterChoice, LetterFilter, LetterGroup, ReplayTotals,
};
use weirhouse_ops::pause::paused_views;
use weirhouse_ops::text::format_time;
use weirhouse_runtime::{StreamConfig, StreamError};

use super::plan::ask_to_go_ahead;
use super::ranges::{parse_offsets, parse_time};
use crate::config::Config;
use crate::output::{print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters list
  weirhouse dead-letters replay";

const LIST_EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters list
  weirhouse dead-letters list --view clicks --limit 5 --json
  weirhouse dead-letters list --since 24h --reason timestamp";

const REPLAY_EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters replay
  weirhouse dead-letters replay --stream events --view clicks
  weirhouse dead-letters replay --partition 3 --offset 1200..1500";

const DROP_EXAMPLES: &str = "\
Examples:
  weirhouse dead-letters drop --until 30d
  weirhouse dead-letters drop --view clicks --reason healthcheck --yes";

/// Those of the dead-letter table's column.
const STAGES: [&str; 8] = [
    "fetch", "decode", "plugin", "convert", "insert", "memory", "skip", "lost",
];
/// How many groups of letters the plan of a drop shows.
const GROUPS_IN_PLAN: u32 = 20;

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
    /// --view names it. If a filter takes one of a message's letters, all of them are replayed.
    #[command(after_help = REPLAY_EXAMPLES)]
    Replay(Options),

    /// Delete dead letters, whose rows are then never stored
    ///
    /// It shows them, and asks first. With --view, a letter that other views also missed stays for those.
    #[command(after_help = DROP_EXAMPLES)]
    Drop {
        #[command(flatten)]
        options: Options,

        /// Delete them without asking first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only the dead letters of this stream [default: those of every stream in the config]
    #[arg(long)]
    stream: Option<String>,

    /// Only the messages and rows that this view missed
    #[arg(long)]
    view: Option<String>,

    /// Only what failed at this time or later, such as 2026-01-05T00:00:00Z, or within an age such as 24h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<i64>,

    /// Only what failed before this time, or longer ago than this age
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<i64>,

    /// Only the letters whose reason has this text, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: Option<String>,

    /// Only what failed at this stage
    #[arg(long, value_parser = STAGES)]
    stage: Option<String>,

    /// Only the messages of this topic
    #[arg(long)]
    topic: Option<String>,

    /// Only the messages of the partition with this number. Give it once for each
    #[arg(long = "partition", value_name = "PARTITION")]
    partitions: Vec<u32>,

    /// Only the message at this offset, or with 1200..1500, those from the first up to and without the second
    #[arg(long = "offset", value_name = "OFFSETS", value_parser = parse_offsets)]
    offsets: Option<Range<u64>>,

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
        Command::Drop { options, yes } => discard(&config, &connections, options, *yes),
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

    fn stream_names<'a>(&self, config: &'a Config) -> Result<Vec<&'a str>> {
        let indexes = self.chosen_streams(config)?.into_iter();
        Ok(indexes
            .map(|index| config.streams[index].name.as_str())
            .collect())
    }

    fn filter(&self) -> LetterFilter {
        LetterFilter {
            since: self.since,
            until: self.until,
            reason: self.reason.clone(),
            stage: self.stage.clone(),
            topic: self.topic.clone(),
            partitions: self.partitions.clone(),
            offsets: self.offsets.clone(),
        }
    }

    fn choice<'a>(&'a self, streams: &'a [&'a str]) -> LetterChoice<'a> {
        LetterChoice {
            streams,
            view: self.view.as_deref(),
            filter: self.filter(),
        }
    }

    /// The view that was named, if the stream has it, or else all that are not paused.
    fn views_to_replay(
        &self,
        connections: &Connections,
        stream: &StreamConfig,
    ) -> Result<Vec<ViewName>, StreamError> {
        let mut views = stream.view_names();
        if let Some(name) = &self.view {
            views.retain(|view| **view == **name);
            return Ok(views);
        }
        let paused = paused_views(connections, stream)?;
        views.retain(|view| !paused.contains(view));
        Ok(views)
    }
}

fn list(config: &Config, connections: &Connections, options: &Options, limit: u32) -> Result<()> {
    let streams = options.stream_names(config)?;
    let groups = dead_letters::list(connections, &options.choice(&streams), limit)?;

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
    let mut views_by_stream = Vec::new();
    for index in options.chosen_streams(config)? {
        let views = options
            .views_to_replay(connections, &config.streams[index])
            .map_err(|error| config.explain(index, &error))?;
        if !views.is_empty() {
            views_by_stream.push((index, views));
        }
    }
    ensure!(
        !views_by_stream.is_empty(),
        "the config has no such view, or all are paused; name one with --view"
    );

    for (index, views) in views_by_stream {
        let stream = &config.streams[index];
        let log_progress = |totals: &ReplayTotals| {
            tracing::info!(letters = totals.letters, "replaying dead letters")
        };
        let totals =
            dead_letters::replay(connections, stream, &views, &options.filter(), log_progress)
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

fn discard(
    config: &Config,
    connections: &Connections,
    options: &Options,
    is_confirmed: bool,
) -> Result<()> {
    let streams = options.stream_names(config)?;
    let choice = options.choice(&streams);
    let discard = Discard::plan(connections, &choice)?;
    let letters = discard.letters();
    let groups = dead_letters::list(connections, &choice, GROUPS_IN_PLAN)?;

    if options.json {
        print_json(&json!({ "letters": letters, "groups": groups }))?;
    } else if letters == 0 {
        print_line("There are no such dead letters.")?;
    } else {
        for group in &groups {
            print_group(group)?;
        }
        print_line(format!(
            "{letters} letters will be deleted, and their rows will never be stored."
        ))?;
    }
    if letters == 0 {
        return Ok(());
    }
    if !is_confirmed {
        ask_to_go_ahead()?;
    }

    discard.apply()?;
    if options.json {
        return print_json(&json!({ "done": true }));
    }
    print_line("Done.")
}
