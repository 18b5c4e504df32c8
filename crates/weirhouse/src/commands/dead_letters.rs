//! `weirhouse dead-letters`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use weirhouse_pipeline::Host;
use weirhouse_types::quote_text;

use super::output::{say, say_json, time};
use crate::config::Config;

/// Quoted values and numbers, but not a column's name or type, which differ between letters with one cause.
const SHAPE: &str = r#"replaceRegexpAll(replaceRegexpAll(splitByChar('\n', reason)[1],
    '(take|found|at|line|header) "(\\\\.|[^"\\\\])*"…?( \\(\\d+ bytes\\))?', '\\1 …'), '( -?|^)\\d[\\d.e+-]*\\b', ' …')"#;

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

#[derive(Serialize, Deserialize)]
struct Group {
    stream: String,
    view: String,
    missed_by: Vec<String>,
    stage: String,
    reason: String,
    count: u64,
    last_failed_at: u64,
    samples: Vec<Sample>,
}

#[derive(Serialize, Deserialize)]
struct Sample {
    topic: String,
    partition: u64,
    offset: u64,
    row: u32,
    reason: String,
    /// Its first 200 bytes.
    value: String,
}

fn list(host: &Host, streams: &[&str], filter: &Filter, limit: u32) -> Result<()> {
    let groups: Vec<Group> = match host.wait(host.server.table(&host.config.dead_letter_table)) {
        Err(error) if error.is_missing_table() => Vec::new(),
        table => {
            let streams: Vec<String> = streams.iter().map(|name| quote_text(name)).collect();
            let missed = filter
                .view
                .as_ref()
                .map_or("notEmpty(missed_by)".into(), |view| {
                    format!("has(missed_by, {})", quote_text(view))
                });
            let sample = "(topic, partition, offset, row, reason, left(value, 200))\
                ::Tuple(topic String, partition UInt64, offset UInt64, row UInt32, reason String, value String)";
            let sql = format!(
                "SELECT stream, view, arraySort(missed_by) AS views, stage, trimLeft({SHAPE}) AS shape, count() AS letters, toUnixTimestamp(max(failed_at)), groupArray(3)({sample}) \
                 FROM {} WHERE stream IN ({}) AND {missed} GROUP BY stream, view, views, stage, shape ORDER BY letters DESC, stream, views, shape LIMIT {limit}",
                table?.name,
                streams.join(", ")
            );
            host.wait(host.server.query_slowly(&sql))?
        }
    };
    if filter.json {
        return say_json(&json!({ "groups": groups }));
    }
    for Group {
        stream,
        missed_by,
        stage,
        reason,
        count,
        last_failed_at,
        samples,
        ..
    } in &groups
    {
        let view = format!(
            "view{} {}",
            if missed_by.len() == 1 { "" } else { "s" },
            missed_by.join(", ")
        );
        let reason = if let [only] = &samples[..] {
            only.reason.replace('\n', "\n  ")
        } else {
            reason.clone()
        };
        say(format!(
            "{count} in stream {stream}, {view}, stage {stage}, the last at {}\n  {reason}",
            time(*last_failed_at as f64)
        ))?;
        for Sample {
            topic,
            partition,
            offset,
            row,
            value,
            ..
        } in samples
        {
            say(format!(
                "    {topic} partition {partition} offset {offset} row {row}: {}",
                value.replace('\n', "\\n")
            ))?;
        }
    }
    Ok(if groups.is_empty() {
        say("There are no dead letters.")
    } else {
        Ok(())
    }?)
}

pub fn run(path: &Path, command: &Command) -> Result<()> {
    let (Command::List { filter, .. } | Command::Replay(filter)) = command;
    let config = Config::load(path)?;
    let (_runtime, host) = super::host(&config)?;
    let chosen = filter
        .stream
        .as_deref()
        .map(|name| config.choose_stream(Some(name), None))
        .transpose()?;
    let streams = config
        .streams
        .iter()
        .enumerate()
        .filter(|(at, _)| chosen.is_none_or(|chosen| chosen == *at));
    if let Command::List { limit, .. } = command {
        return list(
            &host,
            &streams.map(|(_, stream)| &*stream.name).collect::<Vec<_>>(),
            filter,
            *limit,
        );
    }
    let mut found = false;
    for (at, stream) in streams {
        let wanted = stream.views.iter().filter(|view| {
            filter
                .view
                .as_ref()
                .map_or(!view.paused, |name| *name == view.name)
        });
        let views: Vec<_> = wanted.map(|view| view.name.as_str().into()).collect();
        if views.is_empty() {
            continue;
        }
        found = true;
        let program = Arc::new(
            host.prepare(stream.clone())
                .map_err(|problems| config.problems(at, &problems))?
                .program,
        );
        let done = host.replay_dead_letters(&program, &views, |done| {
            tracing::info!(letters = done.letters, "replaying")
        });
        let done = done.map_err(|problem| config.problems(at, &[problem]))?;
        let (name, letters, rows, failing) = (
            &stream.name,
            done.letters,
            done.rows_stored,
            done.still_failing,
        );
        match filter.json {
            true => say_json(
                &json!({ "stream": name, "letters": letters, "rows_stored": rows, "still_failing": failing }),
            )?,
            false => say(format!(
                "stream {name}: {letters} letters replayed, {rows} rows stored, {failing} still fail"
            ))?,
        }
    }
    ensure!(
        found,
        "the config has no such view, or all are paused; name one with --view"
    );
    Ok(())
}
