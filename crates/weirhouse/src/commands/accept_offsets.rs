//! `weirhouse accept-offsets`: lets hosts go on with partitions whose offsets they cannot trust.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use weirhouse_ops::accept::Acceptance;

use super::output::{say, say_json};
use super::plan::{confirm, moves_table};
use crate::config::{Config, StartPoint};

const NOTE: &str = "Messages from there on that a table already has will be there twice, and those before it are not read.";

#[derive(clap::Args)]
pub struct Arguments {
    /// The stream, if the config has several
    #[arg(long)]
    stream: Option<String>,
    /// earliest, latest, or a time such as 2026-01-05T00:00:00Z [default: the offsets that the group has]
    #[arg(long)]
    from: Option<StartPoint>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Print the plan and the result as JSON lines
    #[arg(long)]
    json: bool,
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(path)?;
    let index = config.choose_stream(arguments.stream.as_deref(), None)?;
    let stream = &config.streams[index];
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &[error]);
    let acceptance = Acceptance::plan(&connections, stream, arguments.from.map(|from| from.0))
        .map_err(explain)?;
    if arguments.json {
        say_json(&json!({ "stream": stream.name, "plan": acceptance.moves }))?;
    } else if acceptance.moves.is_empty() {
        say(format!(
            "No partition of the stream {} is held for its offset.",
            stream.name
        ))?;
    } else {
        say(format!(
            "stream {}\n{}\n{NOTE}",
            stream.name,
            moves_table(&acceptance.moves)
        ))?;
    }
    if acceptance.moves.is_empty() {
        return Ok(());
    }
    if !arguments.yes {
        confirm()?;
    }
    acceptance.apply().map_err(explain)?;
    if arguments.json {
        say_json(&json!({ "stream": stream.name, "done": true }))
    } else {
        Ok(say("Done.")?)
    }
}
