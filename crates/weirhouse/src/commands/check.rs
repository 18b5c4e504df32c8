//! `weirhouse check`: everything that `run` checks at start, without joining the group.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use weirhouse_pipeline::jobs::{Sampled, SampledReject};
use weirhouse_pipeline::{Checked, Host, Program};

use super::output::{say, say_json};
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

fn sample_lines(
    Sampled {
        messages, rejects, ..
    }: &Sampled,
) -> Vec<String> {
    let shown = rejects.iter().take(20).map(
        |SampledReject {
             topic,
             partition,
             offset,
             view,
             reason,
         }| {
            let by = view
                .as_ref()
                .map_or("the decoder".into(), |view| format!("view {view}"));
            format!(
                "    {topic} partition {partition} offset {offset}, by {by}: {}",
                reason.replace('\n', "\n      ")
            )
        },
    );
    let more = (rejects.len() > 20).then(|| "    … --json has them all".into());
    [format!(
        "  {messages} recent messages, {} rejects",
        rejects.len()
    )]
    .into_iter()
    .chain(shown)
    .chain(more)
    .collect()
}

/// What was found, as JSON in `streams` and as text in `lines`.
#[derive(Default)]
struct Report {
    streams: Vec<Value>,
    lines: Vec<String>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

impl Report {
    fn add_stream(&mut self, config: &Config, at: usize, host: &Arc<Host>, sample: Option<u32>) {
        let stream = &config.streams[at];
        let Checked {
            program,
            topics,
            warnings,
        } = match host.check(stream.clone()) {
            Ok(checked) => checked,
            Err(problems) => {
                self.errors.extend(
                    problems
                        .chunks(1)
                        .map(|problem| config.problems(at, problem).to_string()),
                );
                // Tables may not be ready before a move, and the sample is wanted then most of all.
                let Some(program) = sample.and_then(|_| config.program(at, &host.sandbox).ok())
                else {
                    return;
                };
                Checked {
                    program: Program {
                        views: Vec::new(),
                        ..program
                    },
                    topics: Vec::new(),
                    warnings: Vec::new(),
                }
            }
        };
        self.warnings.extend(warnings);
        self.lines.push(format!("stream {}", stream.name));
        let topics = stream.topics.iter().zip(topics).map(|(name, topic)| {
            self.lines
                .push(format!("  topic {name}, {} partitions", topic.partitions));
            json!({ "name": name, "partitions": topic.partitions })
        });
        let topics: Vec<_> = topics.collect();
        let views = program.views.iter().map(|view| {
            self.lines.push(format!(
                "  view {} into {}",
                view.name,
                view.tables.join(", ")
            ));
            json!({ "name": view.name, "tables": view.tables })
        });
        let views: Vec<_> = views.collect();
        let sample = sample
            .map(|count| host.sample(program.into(), count))
            .transpose()
            .unwrap_or_else(|problem| {
                self.errors
                    .push(config.problems(at, &[problem]).to_string());
                None
            });
        self.lines.extend(sample.iter().flat_map(sample_lines));
        self.warnings.extend(sample.iter().flat_map(|sample| &sample.blank_columns).map(|name| {
            format!(
                "no sampled message of stream {} has a value for the column {name:?}; check its name or `path`",
                stream.name
            )
        }));
        self.streams.push(
            json!({ "name": stream.name, "topics": topics, "views": views, "sample": sample }),
        );
    }
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let mut report = Report::default();
    match Config::load(path).and_then(|config| Ok((super::host(&config)?, config))) {
        Err(error) => report.errors.push(format!("{error:#}")),
        Ok(((_runtime, host), config)) => {
            (0..config.streams.len())
                .for_each(|at| report.add_stream(&config, at, &host, arguments.sample));
        }
    }
    let Report {
        streams,
        mut lines,
        warnings,
        errors,
    } = report;
    if arguments.json {
        say_json(
            &json!({ "ok": errors.is_empty(), "streams": streams, "warnings": warnings, "errors": errors }),
        )?;
    } else {
        lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.extend(errors.is_empty().then(|| "ok".to_owned()));
        lines.iter().try_for_each(say)?;
    }
    if !errors.is_empty() {
        bail!(errors.join("\n\nerror: "));
    }
    Ok(())
}
