//! `weirhouse peek`: shows a topic's recent messages, and the format that they seem to have.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};
use weirhouse_decode::Format;
use weirhouse_ops::peek::{MessageReader, Reading};
use weirhouse_ops::recognition::Recognition;
use weirhouse_ops::topic_sample::{SampledMessage, TopicSample};

use super::message::{message_to_json, print_field, shown, title_of};
use super::topic_access::{TopicAccess, shell_word, topic_name};
use crate::config::Config;
use crate::output::{print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse peek clicks --brokers kafka:9092
  weirhouse peek orders --registry http://registry:8081 --partition 3 -n 1
  weirhouse peek clicks -n 1000 --save sample.jsonl";

const MAX_SHOWN_ROWS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The topic to read
    topic: String,

    #[command(flatten)]
    access: TopicAccess,

    /// How many of the newest messages to take
    #[arg(short = 'n', long, default_value_t = 10, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    last: u32,

    /// Read only this partition [default: all]
    #[arg(short, long, value_name = "NUMBER")]
    partition: Option<i32>,

    /// Write the messages' values to this file, for `weirhouse try`, in place of showing them
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    save: Option<PathBuf>,

    /// Print the format and the whole messages as one line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let topic = topic_name(&arguments.topic)?;
    let mut config = Config::load_without_streams(config_path)?;
    arguments.access.apply_to(&mut config.host.kafka)?;
    let registry = arguments.access.registry()?;

    let sample = TopicSample::recent(
        &config.connect()?,
        topic,
        arguments.partition,
        arguments.last,
    )?;
    // The messages are worth seeing even if their schemas cannot be had.
    let recognition = match Recognition::of(&sample, registry.as_ref()) {
        Ok(recognition) => recognition,
        Err(error) => {
            tracing::warn!("{error}");
            Recognition::of(&sample, None).unwrap_or(None)
        }
    };
    let is_registry_usable = recognition
        .as_ref()
        .is_none_or(|found| found.format().is_some());
    let mut reader = MessageReader::new(topic, if is_registry_usable { registry } else { None });

    if arguments.json {
        return print_as_json(&sample, recognition.as_ref(), &mut reader);
    }
    if sample.messages.is_empty() {
        return match arguments.partition {
            Some(index) => print_line(format!("Partition {index} of {topic} has no messages.")),
            None => print_line(format!("{topic} has no messages.")),
        };
    }
    match &arguments.save {
        Some(path) => save(&sample, recognition.as_ref(), path)?,
        None => {
            for message in &sample.messages {
                print_message(message, &mut reader)?;
            }
        }
    }
    match recognition {
        Some(found) if found.format().is_none() => print_line(format!(
            "The messages seem to be {found}. Give that registry's URL with --registry to decode them."
        )),
        Some(found) => print_line(format!("The messages seem to be {found}.")),
        None => print_line("None of these messages has a value."),
    }
}

fn print_message(message: &SampledMessage, reader: &mut MessageReader) -> Result<()> {
    print_line(title_of(message))?;

    if let Some(key) = &message.key {
        match reader.read_key(message)? {
            Reading::Rows(rows) => print_field("key", &shown(rows.concat().as_bytes()))?,
            _ => print_field("key", &shown(key))?,
        }
    }
    for (name, value) in &message.headers {
        print_field("header", &format!("{}: {}", shown(name), shown(value)))?;
    }
    match (&message.value, reader.read(message)?) {
        (None, _) => print_field("value", "(none: a tombstone)")?,
        (Some(value), Reading::Bytes) => print_field("value", &shown(value))?,
        (Some(value), Reading::Undecodable(reason)) => {
            print_field("value", &shown(value))?;
            print_field("error", &reason)?;
        }
        (_, Reading::Rows(rows)) => {
            for row in rows.iter().take(MAX_SHOWN_ROWS) {
                print_field("value", &shown(row.as_bytes()))?;
            }
            if rows.len() > MAX_SHOWN_ROWS {
                print_field("value", &format!("… ({} rows)", rows.len()))?;
            }
        }
    }
    print_line("")
}

fn print_as_json(
    sample: &TopicSample,
    recognition: Option<&Recognition>,
    reader: &mut MessageReader,
) -> Result<()> {
    let mut messages = Vec::new();
    for message in &sample.messages {
        messages.push(message_as_json(message, reader)?);
    }
    print_json(&json!({
        "topic": sample.topic.as_str(),
        "format": recognition.and_then(Recognition::format),
        "description": recognition.map(ToString::to_string),
        "messages": messages,
    }))
}

fn message_as_json(message: &SampledMessage, reader: &mut MessageReader) -> Result<Value> {
    let mut object = message_to_json(message);
    match reader.read(message)? {
        Reading::Bytes => {}
        Reading::Rows(rows) => {
            object.insert("decoded".into(), rows.into());
        }
        Reading::Undecodable(reason) => {
            object.insert("error".into(), reason.into());
        }
    }
    Ok(object.into())
}

/// Writes a line for each value: as it is if `try` would read just that back, and else in base64.
fn save(sample: &TopicSample, recognition: Option<&Recognition>, path: &Path) -> Result<()> {
    let values = sample.messages.iter().map(SampledMessage::bytes);
    let values: Vec<&[u8]> = values.filter(|value| !value.is_empty()).collect();
    let has_schema = recognition.is_some_and(|found| {
        found.needs_registry() || matches!(found.format(), Some(Format::Avro | Format::Protobuf))
    });
    let is_line = |value: &&[u8]| {
        let is_control = |character: char| character.is_control() && character != '\t';
        str::from_utf8(value).is_ok_and(|text| !text.contains(is_control))
    };
    let is_text = !has_schema && values.iter().all(is_line);

    let mut file = Vec::new();
    for value in &values {
        if is_text {
            file.extend_from_slice(value);
        } else {
            file.extend(BASE64.encode(value).into_bytes());
        }
        file.push(b'\n');
    }
    fs::write(path, file).with_context(|| format!("cannot write {}", path.display()))?;

    let flag = if is_text { "" } else { " --messages base64" };
    print_line(format!(
        "Saved {} messages. To see their rows: weirhouse try {}{flag}",
        values.len(),
        shell_word(path)
    ))?;
    let left_out = sample.messages.len() - values.len();
    if left_out > 0 {
        print_line(format!("{left_out} more have no value, and are left out."))?;
    }
    Ok(())
}
