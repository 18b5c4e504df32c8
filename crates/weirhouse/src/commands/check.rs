//! `weirhouse check`: everything that `run` checks at start, without joining the group.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;
use weirhouse_pipeline::Checked;

use super::printable;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let (mut streams, mut warnings, mut errors, mut lines) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    match Config::load(path).and_then(|config| Ok((super::host(&config)?, config))) {
        Err(error) => errors.push(format!("{error:#}")),
        Ok(((_runtime, host), config)) => {
            for (at, stream) in config.streams.iter().enumerate() {
                let Checked { program, topics, warnings: more } = match host.check(stream.clone()) {
                    Ok(checked) => checked,
                    Err(problems) => {
                        errors.extend(problems.chunks(1).map(|problem| config.problems(at, problem).to_string()));
                        continue;
                    }
                };
                warnings.extend(more);
                let topics: Vec<_> =
                    stream.topics.iter().zip(topics).map(|(name, topic)| (name, topic.partitions)).collect();
                lines.push(format!("stream {}", stream.name));
                lines
                    .extend(topics.iter().map(|(name, partitions)| format!("  topic {name}, {partitions} partitions")));
                lines.extend(
                    program.views.iter().map(|view| format!("  view {} into {}", view.name, view.tables.join(", "))),
                );
                let topics: Vec<_> =
                    topics.iter().map(|(name, partitions)| json!({ "name": name, "partitions": partitions })).collect();
                let views: Vec<_> =
                    program.views.iter().map(|view| json!({ "name": view.name, "tables": view.tables })).collect();
                streams.push(json!({ "name": stream.name, "topics": topics, "views": views }));
            }
        }
    }
    let mut out = std::io::stdout();
    if arguments.json {
        writeln!(
            out,
            "{}",
            json!({ "ok": errors.is_empty(), "streams": streams, "warnings": warnings, "errors": errors })
        )?;
    } else {
        lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.extend(errors.is_empty().then(|| "ok".to_owned()));
        lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    if !errors.is_empty() {
        bail!(errors.join("\n\nerror: "));
    }
    Ok(())
}
