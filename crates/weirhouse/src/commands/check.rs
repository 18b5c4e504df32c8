//! `weirhouse check`: everything that `run` checks at start, without joining the group.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;
use weirhouse_pipeline::jobs::{Sampled, SampledReject};
use weirhouse_pipeline::{Checked, Program};

use super::output::printable;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also run about this many recent messages of each topic through the decoder and the views, and show the rejects
    #[arg(long, value_name = "N")]
    sample: Option<u32>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn sample_lines(Sampled { messages, rejects, .. }: &Sampled) -> Vec<String> {
    let shown = rejects.iter().take(20).map(|SampledReject { topic, partition, offset, view, reason }| {
        let by = view.as_ref().map_or("the decoder".into(), |view| format!("view {view}"));
        format!("    {topic} partition {partition} offset {offset}, by {by}: {}", reason.replace('\n', "\n      "))
    });
    let more = (rejects.len() > 20).then(|| "    … --json has them all".into());
    [format!("  {messages} recent messages, {} rejects", rejects.len())].into_iter().chain(shown).chain(more).collect()
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let (mut streams, mut warnings, mut errors, mut lines) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    match Config::load(path).and_then(|config| Ok((super::host(&config)?, config))) {
        Err(error) => errors.push(format!("{error:#}")),
        Ok(((_runtime, host), config)) => {
            for (at, stream) in config.streams.iter().enumerate() {
                let checked = host.check(stream.clone());
                // Tables may not be ready before a move, and the sample is wanted then most of all.
                let program = match &checked {
                    Ok(_) => None,
                    Err(_) => arguments.sample.and_then(|_| config.program(at, &host.sandbox).ok()),
                };
                let Checked { program, topics, warnings: more } = match (checked, program) {
                    (Ok(checked), _) => checked,
                    (Err(problems), program) => {
                        errors.extend(problems.chunks(1).map(|problem| config.problems(at, problem).to_string()));
                        let Some(program) = program else { continue };
                        Checked {
                            program: Program { views: Vec::new(), ..program },
                            topics: Vec::new(),
                            warnings: Vec::new(),
                        }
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
                let sample = arguments.sample.map(|count| host.sample(program.into(), count)).transpose();
                let sample = sample.unwrap_or_else(|problem| {
                    errors.push(config.problems(at, &[problem]).to_string());
                    None
                });
                lines.extend(sample.iter().flat_map(sample_lines));
                warnings.extend(sample.iter().flat_map(|sample| &sample.blank_columns).map(|name| {
                    format!(
                        "no sampled message of stream {} has a value for the column {name:?}; check its name or `path`",
                        stream.name
                    )
                }));
                streams.push(json!({ "name": stream.name, "topics": topics, "views": views, "sample": sample }));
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
