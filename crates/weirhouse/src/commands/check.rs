//! `weirhouse check`: everything that `run` checks at start, and the brokers' limits, without joining the group.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use weirhouse_ops::Connections;
use weirhouse_ops::limits::check_broker_limits;
use weirhouse_ops::sample::{Sampled, SampledReject, sample};
use weirhouse_runtime::prepare::{Losses, Prepared};

use super::output::{say, say_json};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also run about this many recent messages of each topic through the decoder and the views, show the rejects, and fail if most are rejected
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
    fn add_stream(
        &mut self,
        config: &Config,
        index: usize,
        connections: &Connections,
        sample_size: Option<u32>,
    ) {
        let stream = &config.streams[index];
        let prepared = match connections.check(stream, Losses::Accept) {
            Ok(prepared) => Some(prepared),
            Err(errors) => {
                self.errors.extend(
                    errors
                        .chunks(1)
                        .map(|error| config.explain(index, error).to_string()),
                );
                // Tables may not be ready before a move, and the sample is wanted then most of all.
                if sample_size.is_none()
                    || config.offline(index, &connections.host.sandbox).is_err()
                {
                    return;
                }
                None
            }
        };
        self.lines.push(format!("stream {}", stream.name));
        let topics = prepared
            .as_ref()
            .map_or(Vec::new(), |prepared| self.add_topics(prepared));
        let views = prepared
            .as_ref()
            .map_or(Vec::new(), |prepared| self.add_views(prepared));
        let mut sampled = None;
        if let Some(count) = sample_size {
            match sample(connections, stream, prepared.as_deref(), count) {
                Ok(result) => self.add_sample(&stream.name, sampled.insert(result)),
                Err(error) => self
                    .errors
                    .push(config.explain(index, &[error]).to_string()),
            }
        }
        self.streams.push(
            json!({ "name": stream.name, "topics": topics, "views": views, "sample": sampled }),
        );
    }

    fn add_topics(&mut self, prepared: &Prepared) -> Vec<Value> {
        let mut topics = Vec::new();
        for name in &prepared.config.topics {
            if let Some(Ok(topic)) = prepared.topics.get(name) {
                self.lines.push(format!(
                    "  topic {name}, {} partitions",
                    topic.partition_count()
                ));
                topics
                    .push(json!({ "name": name.as_str(), "partitions": topic.partition_count() }));
            }
        }
        topics
    }

    fn add_views(&mut self, prepared: &Prepared) -> Vec<Value> {
        self.warnings.extend(prepared.warnings.iter().cloned());
        self.warnings
            .extend(prepared.holds.values().map(ToString::to_string));
        let mut views = Vec::new();
        for view in &prepared.program.views {
            self.lines.push(format!(
                "  view {} into {}",
                view.name,
                view.tables.join(", ")
            ));
            views.push(json!({ "name": view.name, "tables": view.tables }));
        }
        views
    }

    fn add_sample(&mut self, stream: &str, sampled: &Sampled) {
        self.lines.extend(sample_lines(sampled));
        for (view, count) in sampled.mostly_rejected() {
            let by = view.map_or("its decoder".into(), |view| format!("view {view}"));
            self.errors.push(format!(
                "stream {stream}: {by} would set aside {count} of {} recent messages; mend what their reasons name",
                sampled.messages
            ));
        }
        for name in &sampled.blank_columns {
            self.warnings.push(format!("no sampled message of stream {stream} has a value for the column {name:?}; check its name or `path`"));
        }
    }

    fn gather(&mut self, path: &Path, sample_size: Option<u32>) -> Result<()> {
        let config = Config::load(path)?;
        let connections = config.connect()?;
        for index in 0..config.streams.len() {
            self.add_stream(&config, index, &connections, sample_size);
        }
        // With Kafka away, each further request would only wait for its timeout.
        if self.errors.is_empty() {
            for (index, error) in check_broker_limits(&connections, &config.streams) {
                self.errors
                    .push(config.explain(index, &[error]).to_string());
            }
        }
        Ok(())
    }
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let mut report = Report::default();
    if let Err(error) = report.gather(path, arguments.sample) {
        report.errors.push(format!("{error:#}"));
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
