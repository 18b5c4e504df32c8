//! `weirhouse dead-letters`.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use weirhouse_model::ViewName;
use weirhouse_ops::Connections;
use weirhouse_ops::dead_letters::{self, LetterGroup, LetterSample};
use weirhouse_ops::text::time;
use weirhouse_runtime::StreamConfig;

use super::output::{say, say_json};
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Count dead letters by view and reason, with samples
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most groups to show, largest first
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// Send dead letters through today's decoder and plugins, to the views and rows that missed them
    Replay(Filter),
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only this stream
    #[arg(long)]
    stream: Option<String>,
    /// Only what this view missed
    #[arg(long)]
    view: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn show_group(group: &LetterGroup) -> std::io::Result<()> {
    let views = if group.missed_by.len() == 1 {
        "view"
    } else {
        "views"
    };
    let reason = match &group.samples[..] {
        [only] => only.reason.replace('\n', "\n  "),
        _ => group.reason.clone(),
    };
    say(format!(
        "{} in stream {}, {views} {}, stage {}, the last at {}\n  {reason}",
        group.count,
        group.stream,
        group.missed_by.join(", "),
        group.stage,
        time(group.last_failed_at.into())
    ))?;
    for LetterSample {
        topic,
        partition,
        offset,
        row,
        value,
        ..
    } in &group.samples
    {
        say(format!(
            "    {topic} partition {partition} offset {offset} row {row}: {}",
            value.replace('\n', "\\n")
        ))?;
    }
    Ok(())
}

fn list(connections: &Connections, streams: &[&str], filter: &Filter, limit: u32) -> Result<()> {
    let groups = dead_letters::list(connections, streams, filter.view.as_deref(), limit)?;
    if filter.json {
        return say_json(&json!({ "groups": groups }));
    }
    if groups.is_empty() {
        say("There are no dead letters.")?;
    }
    for group in &groups {
        show_group(group)?;
    }
    Ok(())
}

/// The view that was named, or else all that are not paused.
fn chosen_views(stream: &StreamConfig, filter: &Filter) -> Vec<ViewName> {
    let chosen = stream.views.iter().filter(|view| {
        filter
            .view
            .as_ref()
            .map_or(!view.paused, |name| *name == view.name)
    });
    chosen.map(|view| view.name.as_str().into()).collect()
}

fn replay(
    connections: &Connections,
    config: &Config,
    streams: &[usize],
    filter: &Filter,
) -> Result<()> {
    let has_views = |index: &usize| !chosen_views(&config.streams[*index], filter).is_empty();
    let streams: Vec<usize> = streams.iter().copied().filter(has_views).collect();
    ensure!(
        !streams.is_empty(),
        "the config has no such view, or all are paused; name one with --view"
    );
    for index in streams {
        let stream = &config.streams[index];
        let log_progress =
            |done: &dead_letters::Replayed| tracing::info!(letters = done.letters, "replaying");
        let done = dead_letters::replay(
            connections,
            stream,
            &chosen_views(stream, filter),
            log_progress,
        );
        let dead_letters::Replayed {
            letters,
            rows_stored,
            still_failing,
        } = done.map_err(|errors| config.explain(index, &errors))?;
        if filter.json {
            say_json(
                &json!({ "stream": stream.name, "letters": letters, "rows_stored": rows_stored, "still_failing": still_failing }),
            )?;
        } else {
            say(format!(
                "stream {}: {letters} letters replayed, {rows_stored} rows stored, {still_failing} still fail",
                stream.name
            ))?;
        }
    }
    Ok(())
}

pub fn run(path: &Path, command: &Command) -> Result<()> {
    let (Command::List { filter, .. } | Command::Replay(filter)) = command;
    let config = Config::load(path)?;
    let connections = config.connect()?;
    let streams: Vec<usize> = match &filter.stream {
        Some(name) => vec![config.choose_stream(Some(name), None)?],
        None => (0..config.streams.len()).collect(),
    };
    match command {
        Command::List { limit, .. } => {
            let names: Vec<&str> = streams
                .iter()
                .map(|index| config.streams[*index].name.as_str())
                .collect();
            list(&connections, &names, filter, *limit)
        }
        Command::Replay(_) => replay(&connections, &config, &streams, filter),
    }
}
