//! `weirhouse check`: all that `run` checks as it starts, and the brokers' limits, without joining the group.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use weirhouse_ops::Connections;
use weirhouse_ops::limits::check_broker_limits;
use weirhouse_ops::sample::Sample;
use weirhouse_ops::status::JoinConflict;
use weirhouse_runtime::StreamConfig;
use weirhouse_runtime::prepare::{LossPolicy, Prepared};

use crate::config::Config;
use crate::output::{join_errors, name_rejecter, print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse check
  weirhouse check -c staging.toml --sample 1000";

/// How many of a sample's rejects are shown without `--json`.
const REJECTS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Also run about the last N messages of each topic through the decoder, the views and the tables' constraints, and show what is rejected.
    /// The check fails if a view would miss over half of them
    #[arg(long, value_name = "N")]
    sample: Option<u32>,

    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
}

/// What was found. The check goes on after an error, so that one run shows them all.
#[derive(Default)]
struct Report {
    streams: Vec<CheckedStream>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct CheckedStream {
    name: String,
    topics: Vec<CheckedTopic>,
    views: Vec<CheckedView>,
    sample: Option<Sample>,
}

#[derive(Serialize)]
struct CheckedTopic {
    name: String,
    partitions: i32,
}

#[derive(Serialize)]
struct CheckedView {
    name: String,
    tables: Vec<String>,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let mut report = Report::default();
    if let Err(error) = report.check_config(config_path, arguments.sample) {
        report.add_error(error);
    }

    if arguments.json {
        print_json(&json!({
            "ok": report.errors.is_empty(),
            "streams": report.streams,
            "warnings": report.warnings,
            "errors": report.errors,
        }))?;
    } else {
        report.print()?;
    }

    if !report.errors.is_empty() {
        return Err(join_errors(&report.errors));
    }
    Ok(())
}

impl Report {
    fn add_error(&mut self, error: anyhow::Error) {
        self.errors.push(format!("{error:#}"));
    }

    fn check_config(&mut self, config_path: &Path, sample_size: Option<u32>) -> Result<()> {
        let config = Config::load(config_path)?;
        let connections = config.connect()?;
        for index in 0..config.streams.len() {
            self.check_stream(&config, index, &connections, sample_size);
        }

        // If Kafka is down, each further request would only wait for its timeout.
        if self.errors.is_empty() {
            for conflict in check_broker_limits(&connections, &config.streams) {
                self.add_error(config.explain(conflict.stream, &conflict.error));
            }
        }
        Ok(())
    }

    fn check_stream(
        &mut self,
        config: &Config,
        index: usize,
        connections: &Connections,
        sample_size: Option<u32>,
    ) {
        let stream = &config.streams[index];
        let prepared = match connections.check(stream, LossPolicy::Accept) {
            Ok(prepared) => Some(prepared),
            Err(errors) => {
                for error in &errors {
                    self.add_error(config.explain(index, error));
                }
                // Before a migration the tables may not be ready, and that is when a sample is wanted most.
                let sandbox = connections.host().sandbox();
                if sample_size.is_none() || config.prepare_offline(index, sandbox).is_err() {
                    return;
                }
                None
            }
        };

        let mut checked = CheckedStream {
            name: stream.name.clone(),
            topics: Vec::new(),
            views: Vec::new(),
            sample: None,
        };
        if let Some(prepared) = &prepared {
            checked.topics = list_topics(prepared);
            checked.views = list_views(prepared);
            self.warnings.extend(prepared.warnings.iter().cloned());
            self.warnings
                .extend(prepared.holds.values().map(ToString::to_string));
            // It is no error, since a Kafka table that has been dropped is a member for a while longer.
            if let Some(conflict) = JoinConflict::read(connections, stream) {
                self.warnings.push(format!(
                    "stream {}: {conflict}; {}",
                    stream.name,
                    JoinConflict::CURE
                ));
            }
        }
        if let Some(count) = sample_size {
            match Sample::take(connections, stream, prepared.as_deref(), count) {
                Ok(sample) => {
                    self.judge_sample(stream, &sample);
                    checked.sample = Some(sample);
                }
                Err(error) => self.add_error(config.explain(index, &error)),
            }
        }
        self.streams.push(checked);
    }

    fn judge_sample(&mut self, config: &StreamConfig, sample: &Sample) {
        let stream = &config.name;
        let shared_rejecter = if config.steps.is_empty() {
            "its decoder"
        } else {
            "its decoder and steps"
        };
        for (view, missed) in sample.mostly_rejected() {
            let rejecter = view.map_or(shared_rejecter.into(), |view| format!("view {view}"));
            self.errors.push(format!(
                "stream {stream}: {rejecter} would set aside {missed} of {} recent messages; fix what their reasons \
                 name",
                sample.messages
            ));
        }
        for refusal in &sample.refused_views {
            self.errors.push(format!("stream {stream}: {refusal}"));
        }
        for column in &sample.blank_columns {
            self.warnings.push(format!(
                "no sampled message of stream {stream} has a value for the column {column:?}; check its name or `path`"
            ));
        }
    }

    /// Prints all but the errors, which go to stderr as the command fails.
    fn print(&self) -> Result<()> {
        for stream in &self.streams {
            print_line(format!("stream {}", stream.name))?;
            for topic in &stream.topics {
                print_line(format!(
                    "  topic {}, {} partitions",
                    topic.name, topic.partitions
                ))?;
            }
            for view in &stream.views {
                print_line(format!(
                    "  view {} into {}",
                    view.name,
                    view.tables.join(", ")
                ))?;
            }
            if let Some(sample) = &stream.sample {
                print_sample(sample)?;
            }
        }
        for warning in &self.warnings {
            print_line(format!("warning: {warning}"))?;
        }
        if self.errors.is_empty() {
            print_line("ok")?;
        }
        Ok(())
    }
}

fn list_topics(prepared: &Prepared) -> Vec<CheckedTopic> {
    let mut topics = Vec::new();
    for name in &prepared.config.topics {
        if let Some(Ok(topic)) = prepared.topics.get(name) {
            topics.push(CheckedTopic {
                name: name.to_string(),
                partitions: topic.partition_count(),
            });
        }
    }
    topics
}

fn list_views(prepared: &Prepared) -> Vec<CheckedView> {
    let views = prepared.program.views.iter();
    views
        .map(|view| CheckedView {
            name: view.name.to_string(),
            tables: view.tables.clone(),
        })
        .collect()
}

fn print_sample(sample: &Sample) -> Result<()> {
    let reject_count = sample.rejects.len();
    print_line(format!(
        "  {} recent messages, {reject_count} rejects",
        sample.messages
    ))?;

    for reject in sample.rejects.iter().take(REJECTS_SHOWN) {
        let rejecter = name_rejecter(reject.view.as_deref(), reject.stage);
        let reason = reject.reason.replace('\n', "\n      ");
        print_line(format!(
            "    {} partition {} offset {}, by {rejecter}: {reason}",
            reject.topic, reject.partition, reject.offset
        ))?;
    }
    if reject_count > REJECTS_SHOWN {
        print_line("    … --json has them all")?;
    }
    Ok(())
}
