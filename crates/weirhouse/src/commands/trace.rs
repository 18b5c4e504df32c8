//! `weirhouse trace`: shows one message, and what has become of it in each view.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use weirhouse_model::TopicName;
use weirhouse_ops::selection::{PartitionChoice, Position};
use weirhouse_ops::trace::{FoundMessage, KeyMatches, KeySearch, MessageTrace, Tracer, ViewTrace};
use weirhouse_ops::verify::ReadProgress;
use weirhouse_runtime::StreamError;

use super::message::{message_to_json, print_field, shown, title_of};
use super::progress::ProgressDisplay;
use super::ranges::{PartitionOptions, parse_position};
use crate::config::Config;
use crate::output::{print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse trace --partition 3 --offset 1200
  weirhouse trace --key order-1047 --from 24h";

/// How many of a message's decoded rows the text shows.
const MAX_SHOWN_ROWS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("message").required(true))]
pub(crate) struct Arguments {
    /// The message's stream. It is needed if the config has several, unless just one of them reads the --topic
    #[arg(long)]
    stream: Option<String>,

    #[command(flatten)]
    partitions: PartitionOptions,

    /// The message's offset in its partition
    #[arg(long, group = "message", conflicts_with_all = ["from", "to", "limit"])]
    offset: Option<u64>,

    /// The message's key, as text. Kafka has no index of keys, so the whole range is read
    #[arg(long, group = "message")]
    key: Option<String>,

    /// The same for a key that is not text, as hexadecimal digits
    #[arg(long, group = "message", value_name = "HEX")]
    key_hex: Option<String>,

    /// Where the search for a key begins: earliest, a time such as 2026-01-05T00:00:00Z, an age, or an offset
    #[arg(long, default_value = "1h", value_name = "POSITION", value_parser = parse_position)]
    from: Position,

    /// Where it ends
    #[arg(long, default_value = "latest", value_name = "POSITION", value_parser = parse_position)]
    to: Position,

    /// How many of a key's newest messages to trace
    #[arg(long, default_value_t = 3, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,

    /// Print each message, whole, as one line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let index = choose_stream(&config, arguments)?;
    let stream = &config.streams[index];
    let partitions = arguments.partitions.to_choice(stream)?;
    let connections = config.connect()?;
    let explain = |error: StreamError| config.explain(index, &error);
    let tracer = Tracer::new(&connections, &config.streams, stream)
        .map_err(|errors| config.explain_all(index, &errors))?;

    let messages = match arguments.offset {
        Some(offset) => {
            let offset = offset.try_into().unwrap_or(i64::MAX);
            vec![
                tracer
                    .find_by_offset(&partitions, offset)
                    .map_err(explain)?,
            ]
        }
        None => {
            let mut display = ProgressDisplay::new("searching")?;
            let show = move |progress: ReadProgress| display.show(progress.done, progress.total);
            let search = arguments.key_search(partitions)?;
            newest_of(tracer.find_by_key(&search, show).map_err(explain)?)?
        }
    };

    for found in &messages {
        let trace = tracer.trace(found).map_err(explain)?;
        if arguments.json {
            print_as_json(found, &trace)?;
        } else {
            print_as_text(found, &trace)?;
        }
    }
    Ok(())
}

fn choose_stream(config: &Config, arguments: &Arguments) -> Result<usize> {
    if arguments.stream.is_none()
        && let Some(topic) = arguments.partitions.topic()
    {
        let reads_topic = |index: &usize| config.streams[*index].reads(TopicName::new(topic));
        let readers: Vec<usize> = (0..config.streams.len()).filter(reads_topic).collect();
        if let [only] = readers[..] {
            return Ok(only);
        }
    }
    config.choose_stream(arguments.stream.as_deref(), None)
}

impl Arguments {
    fn key_search(&self, partitions: PartitionChoice) -> Result<KeySearch> {
        let key = match &self.key_hex {
            Some(digits) => hex::decode(digits)
                .context("--key-hex takes two hexadecimal digits for each byte")?,
            None => self.key.clone().unwrap_or_default().into_bytes(),
        };
        Ok(KeySearch {
            key,
            from: self.from,
            to: self.to,
            partitions,
            limit: self.limit as usize,
        })
    }
}

fn newest_of(matches: KeyMatches) -> Result<Vec<FoundMessage>> {
    let shown_count = matches.newest.len() as u64;
    if shown_count == 0 {
        bail!(
            "no message in that range has this key. By default it is the last hour; --from can reach further back"
        );
    }
    if matches.count > shown_count {
        eprintln!(
            "{} messages have this key, and these are the newest; see --limit.",
            matches.count
        );
    }
    Ok(matches.newest)
}

fn print_as_text(found: &FoundMessage, trace: &MessageTrace) -> Result<()> {
    let message = &found.message;
    print_line(format!("{} {}", found.partition.topic, title_of(message)))?;
    if let Some(key) = &message.key {
        print_field("key", &shown(key))?;
    }
    for (name, value) in &message.headers {
        print_field("header", &format!("{}: {}", shown(name), shown(value)))?;
    }
    match &message.value {
        Some(value) => print_field("value", &shown(value))?,
        None => print_field("value", "(none: a tombstone)")?,
    }

    let rows = &trace.decoded.rows;
    for row in rows.iter().take(MAX_SHOWN_ROWS) {
        print_field("row", &shown(trace.decoded.row_to_json(row).as_bytes()))?;
    }
    if rows.len() > MAX_SHOWN_ROWS {
        print_field("row", &format!("… ({} rows)", rows.len()))?;
    }
    if let Some(reason) = &trace.decode_error {
        print_field("error", reason)?;
    }

    for view in &trace.views {
        print_field("view", &describe(view))?;
    }
    print_line("")
}

/// A line for the view's fate, and one for each table, dead letter and detail.
fn describe(view: &ViewTrace) -> String {
    let mut lines = vec![format!("{}: {}", view.view, view.fate.words())];
    for table in &view.tables {
        let mut line = format!(
            "{} has {} of {} rows",
            table.table, table.rows_stored, table.rows_given
        );
        if table.rows_replaced > 0 {
            line += &format!(", and has replaced {}", table.rows_replaced);
        }
        lines.push(line);
    }
    for letter in &view.dead_letters {
        lines.push(format!(
            "row {}, stage {}: {}",
            letter.row, letter.stage, letter.reason
        ));
    }
    lines.extend(view.details.iter().cloned());
    lines.join("\n  ")
}

/// Its JSON is public.
#[derive(serde::Serialize)]
struct TraceJson<'a> {
    message: Value,
    /// They stay text, since parsing would round large numbers.
    rows: Vec<Box<RawValue>>,
    error: Option<&'a str>,
    views: &'a [ViewTrace],
}

fn print_as_json(found: &FoundMessage, trace: &MessageTrace) -> Result<()> {
    let mut message = message_to_json(&found.message);
    message.insert("topic".into(), json!(found.partition.topic.as_str()));

    let mut rows = Vec::new();
    for row in &trace.decoded.rows {
        rows.push(RawValue::from_string(trace.decoded.row_to_json(row))?);
    }
    print_json(&TraceJson {
        message: message.into(),
        rows,
        error: trace.decode_error.as_deref(),
        views: &trace.views,
    })
}
