//! `weirhouse status`: cursors and lag from Kafka, with what the running hosts add.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use weirhouse_pipeline::status::{GroupStatus, MemberStatus, State, StreamStatus};
use weirhouse_pipeline::{Host, StreamConfig};

use super::hosts::{Addresses, Hosts};
use super::output::{duration, printable, say, say_json, table, time};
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

/// Gives each view the worst state that any host reports, and the sum of their counts.
pub fn merge(group: &mut GroupStatus, hosts: &[&StreamStatus]) {
    for view in &mut group.views {
        let own = hosts
            .iter()
            .flat_map(|host| &host.views)
            .filter(|own| own.name == view.name);
        let Some(worst) = own
            .clone()
            .max_by_key(|own| (own.state != State::Paused, own.state as u8))
        else {
            continue;
        };
        (view.state, view.trouble, view.version) =
            (worst.state, worst.trouble.clone(), worst.version.clone());
        for own in own {
            (view.counts, view.delay_seconds) = (
                view.counts + own.counts,
                view.delay_seconds + own.delay_seconds,
            );
            view.delays
                .iter_mut()
                .zip(own.delays)
                .for_each(|(sum, more)| *sum += more);
            view.last_stored_at = view
                .last_stored_at
                .into_iter()
                .chain(own.last_stored_at)
                .reduce(f64::max);
        }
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
        let known = [
            view.name.clone(),
            view.state.name().replace('_', " "),
            view.lag.to_string(),
            age(view.lag_seconds),
        ];
        known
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
            let (state, place) = (view.state.name(), super::doctor::place(trouble));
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
            let numbers = [own.partition.into(), own.offset, own.end, own.lag]
                .map(|number| number.to_string());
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

fn stream<'a>(
    host: &Host,
    hosts: &'a Hosts,
    stream: &StreamConfig,
) -> Result<(GroupStatus, Vec<&'a StreamStatus>), weirhouse_pipeline::Problem> {
    let own: Vec<_> = hosts.of(stream).into_iter().map(|host| host.2).collect();
    let mut group = host.group_status(stream)?;
    merge(&mut group, &own);
    Ok((group, own))
}

fn once(config: &Config, host: &Host, arguments: &Arguments) -> Result<()> {
    let hosts = arguments.hosts.ask(config);
    let streams = config.streams.iter().enumerate();
    let streams = streams.map(|(at, each)| {
        stream(host, &hosts, each).map_err(|problem| config.problems(at, &[problem]))
    });
    let streams = streams.collect::<Result<Vec<_>>>()?;
    if arguments.json {
        let reached = hosts
            .reached
            .iter()
            .map(|(address, host)| json!({ "address": address, "version": host.version, "not_ready": host.not_ready }));
        let (reached, streams): (Vec<_>, Vec<_>) = (
            reached.collect(),
            streams.iter().map(|stream| &stream.0).collect(),
        );
        return say_json(
            &json!({ "streams": streams, "hosts": reached, "unreached": hosts.unreached }),
        );
    }
    if arguments.watch && std::io::stdout().is_terminal() {
        print!("\x1b[2J\x1b[H");
    }
    streams
        .iter()
        .try_for_each(|(group, own)| say(text(group, own, arguments.partitions)))?;
    Ok(hosts.unreached.iter().try_for_each(say)?)
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(path)?;
    let (_runtime, host) = super::host(&config)?;
    loop {
        match once(&config, &host, arguments) {
            Err(error) if arguments.watch && !error.is::<std::io::Error>() => {
                eprintln!("error: {}", printable(&format!("{error:#}")))
            }
            Ok(()) if arguments.watch => {}
            result => return result,
        }
        std::thread::sleep(Duration::from_secs(2));
    }
}
