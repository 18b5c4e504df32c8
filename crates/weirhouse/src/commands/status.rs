//! `weirhouse status`: cursors and lag from Kafka, with what the running hosts add.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use weirhouse_ops::Connections;
use weirhouse_ops::hosts::Hosts;
use weirhouse_ops::status::{GroupStatus, MemberStatus};
use weirhouse_ops::text::{duration, place, time};
use weirhouse_runtime::telemetry::StreamStatus;

use super::hosts::Addresses;
use super::output::{printable, say, say_json, table};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hosts: Addresses,
    /// Show every partition
    #[arg(long)]
    partitions: bool,
    /// Show it again every two seconds
    #[arg(long)]
    watch: bool,
    /// Print it as a line of JSON
    #[arg(long)]
    json: bool,
}

/// A number that may not be known.
fn known(number: i64, is_unknown: bool) -> String {
    if is_unknown {
        "unknown".into()
    } else {
        number.to_string()
    }
}

fn text(group: &GroupStatus, hosts: &[&StreamStatus], partitions: bool) -> String {
    let GroupStatus {
        name,
        group: id,
        members,
        views,
        ..
    } = group;
    let mut lines = vec![format!(
        "stream {name}: group {id}, {} partitions",
        group.partitions
    )];
    // Its client id is all that tells a host from another consumer, such as a Kafka engine table.
    lines.extend(members.iter().flatten().map(
        |MemberStatus {
             host,
             client_id,
             partitions,
         }| { format!("  member {client_id:?} at {host} holds {partitions}") },
    ));
    lines.extend(
        members
            .as_ref()
            .is_some_and(Vec::is_empty)
            .then(|| "  no host is running".into()),
    );
    lines.extend(group.topic_errors.iter().map(|error| format!("  {error}")));
    let age = |seconds: Option<f64>| seconds.map_or("-".into(), duration);
    let rows = views.iter().map(|view| {
        let changes = hosts
            .iter()
            .filter_map(|host| host.change(&view.name, 10.0));
        let rate = changes.fold(0.0, |sum, change| {
            sum + change.counts.rows_out as f64 / change.seconds
        });
        let counts = [
            rate as u64,
            view.counts.rows_out,
            view.counts.rows_rejected + view.counts.messages_rejected,
        ];
        let cells = [
            view.name.clone(),
            view.state.name().replace('_', " "),
            known(view.lag, view.lag_unknown),
            age(view.lag_seconds),
        ];
        cells
            .into_iter()
            .chain(counts.map(|count| {
                if hosts.is_empty() {
                    "-".into()
                } else {
                    count.to_string()
                }
            }))
            .collect()
    });
    lines.push(table(
        &[
            "view", "state", "lag", "behind", "rows/s", "rows out", "rejected",
        ],
        rows,
    ));
    for view in views {
        if let Some(trouble) = &view.trouble {
            let state = view.state.name();
            let place = place(trouble);
            lines.push(format!(
                "\n  {} is {state}{place}; at {}: {}",
                view.name,
                time(trouble.at),
                trouble.reason
            ));
        }
        let near = view
            .cursors
            .iter()
            .find_map(|cursor| Some((cursor, cursor.retention.as_ref()?)));
        lines.extend(near.map(|(cursor, why)| {
            format!(
                "\n  {} on {} partition {}: {why}",
                view.name, cursor.topic, cursor.partition
            )
        }));
    }
    if partitions {
        let cursors = views
            .iter()
            .flat_map(|view| view.cursors.iter().map(move |cursor| (view, cursor)));
        let rows = cursors.map(|(view, own)| {
            let numbers = [
                own.partition.to_string(),
                own.offset.to_string(),
                known(own.end, own.lag_unknown),
                known(own.lag, own.lag_unknown),
            ];
            [view.name.clone(), own.topic.clone()]
                .into_iter()
                .chain(numbers)
                .chain([age(own.lag_seconds)])
                .collect()
        });
        lines.push(format!(
            "\n{}",
            table(
                &[
                    "view",
                    "topic",
                    "partition",
                    "cursor",
                    "end",
                    "lag",
                    "behind"
                ],
                rows
            )
        ));
    }
    lines.join("\n") + "\n"
}

fn show_reloads(hosts: &Hosts) -> std::io::Result<()> {
    for (address, host) in &hosts.reached {
        if let Some(refusal) = &host.reload_refused {
            say(format!(
                "the host at {address} refused a reload at {}, and runs its old config: {}",
                time(refusal.at),
                refusal.reason
            ))?;
        }
        if let Some(outage) = &host.reload_waiting {
            say(format!(
                "the host at {address} has a reload waiting: {}",
                outage.reason
            ))?;
        }
    }
    Ok(())
}

fn once(config: &Config, connections: &Connections, arguments: &Arguments) -> Result<()> {
    let hosts = arguments.hosts.ask(config);
    let mut streams = Vec::new();
    for (index, stream) in config.streams.iter().enumerate() {
        let reports: Vec<&StreamStatus> = hosts
            .of(stream)
            .into_iter()
            .map(|(_, _, report)| report)
            .collect();
        let mut group = GroupStatus::read(connections, stream)
            .map_err(|error| config.explain(index, &[error]))?;
        group.merge(&reports);
        streams.push((group, reports));
    }
    if arguments.json {
        let reached = hosts.reached.iter().map(|(address, host)| {
            json!({
                "address": address,
                "version": host.version,
                "not_ready": host.not_ready,
                "reload_refused": host.reload_refused,
                "reload_waiting": host.reload_waiting,
            })
        });
        let groups: Vec<&GroupStatus> = streams.iter().map(|(group, _)| group).collect();
        return say_json(
            &json!({ "streams": groups, "hosts": Vec::from_iter(reached), "unreached": hosts.unreached }),
        );
    }
    if arguments.watch && std::io::stdout().is_terminal() {
        print!("\x1b[2J\x1b[H");
    }
    streams
        .iter()
        .try_for_each(|(group, own)| say(text(group, own, arguments.partitions)))?;
    show_reloads(&hosts)?;
    Ok(hosts.unreached.iter().try_for_each(say)?)
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(path)?;
    let connections = config.connect()?;
    loop {
        match once(&config, &connections, arguments) {
            Err(error) if arguments.watch && !error.is::<std::io::Error>() => {
                eprintln!("error: {}", printable(&format!("{error:#}")))
            }
            Ok(()) if arguments.watch => {}
            result => return result,
        }
        std::thread::sleep(Duration::from_secs(2));
    }
}
