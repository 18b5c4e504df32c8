//! The messages that `try` runs, from a file or from Kafka, and how a report names each.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use weirhouse_ops::trial::TrialInput;
use weirhouse_runtime::StreamConfig;

use super::input::FileFraming;

const MAX_EXCERPT_BYTES: usize = 400;

pub(super) struct TriedMessages {
    pub input: TrialInput,
    /// The line of each message, if they come from a file.
    lines: Option<Vec<usize>>,
}

impl TriedMessages {
    pub(super) fn of_file(
        path: &Path,
        framing: Option<FileFraming>,
        stream: &StreamConfig,
    ) -> Result<Self> {
        let file =
            read_file_or_stdin(path).with_context(|| format!("cannot read {}", path.display()))?;
        let layout = &stream.decode.value;
        let framing = framing.unwrap_or(FileFraming::default_for(layout));
        let messages = framing.split(file, layout)?;

        let values = messages.iter().map(|message| message.value.as_slice());
        Ok(Self {
            input: TrialInput::of_values(stream, values),
            lines: Some(messages.iter().map(|message| message.line).collect()),
        })
    }

    pub(super) fn of_topic(input: TrialInput) -> Self {
        Self { input, lines: None }
    }

    /// Where a message is, in words.
    pub(super) fn place(&self, index: usize) -> String {
        if let Some(lines) = &self.lines {
            return format!("line {}", lines[index]);
        }
        let (partition, message) = self.input.get(index);
        format!(
            "{} partition {} offset {}",
            partition.topic, partition.index, message.offset
        )
    }

    /// A reject's line in the JSON output. Users keep these in files, so their form is fixed.
    pub(super) fn reject_to_json(&self, index: usize, view: Option<&str>, reason: &str) -> Value {
        if let Some(lines) = &self.lines {
            return json!({ "view": view, "line": lines[index], "reject": reason });
        }
        let (partition, message) = self.input.get(index);
        json!({
            "view": view,
            "topic": partition.topic.as_str(),
            "partition": partition.index,
            "offset": message.offset,
            "reject": reason,
        })
    }

    /// The start of a message, on one line.
    pub(super) fn excerpt(&self, index: usize) -> String {
        let (_, message) = self.input.get(index);
        let value = message.value.unwrap_or_default();
        let start = &value[..value.len().min(MAX_EXCERPT_BYTES)];
        let text = String::from_utf8_lossy(start).replace('\n', "\\n");
        if start.len() == value.len() {
            return text;
        }
        format!("{text}… ({} bytes)", value.len())
    }
}

fn read_file_or_stdin(path: &Path) -> io::Result<Vec<u8>> {
    if path.as_os_str() != "-" {
        return fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}
