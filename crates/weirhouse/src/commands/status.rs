//! `weirhouse status`: cursors and lag from Kafka, with what the running hosts add.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use weirhouse_ops::Connections;
use weirhouse_ops::hosts::{HostedStream, Hosts, ReachedHost};
use weirhouse_ops::status::{GroupStatus, JoinConflict};
use weirhouse_ops::text::{format_duration, format_place, format_time};
use weirhouse_runtime::telemetry::ViewStatus;

use super::hosts::HostAddresses;
use crate::config::Config;
use crate::output::{error_line, format_table, has_reader_gone, print_json, print_line, print_raw};

const EXAMPLES: &str = "\
Examples:
  weirhouse status --watch
  weirhouse status --partitions --host 10.0.0.5:9712 --host 10.0.0.6:9712";

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// How much of the past the column `rows/s` is taken over.
const RATE_SECONDS: f64 = 10.0;
/// How much of a view's version the table shows.
const VERSION_DIGITS: usize = 8;
const CLEAR_SCREEN: &str = "\x1b[2J\x1b[H";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    hosts: HostAddresses,

    /// Also show each view's offset and lag on every partition
    #[arg(long)]
    partitions: bool,

    /// Show the status again every two seconds, until Ctrl-C
    #[arg(long)]
    watch: bool,

    /// Print the status as one line of JSON, which always has every partition
    #[arg(long)]
    json: bool,
}

/// One stream's status, with the reached hosts that run it.
struct StreamReport<'a> {
    group: GroupStatus,
    hosts: Vec<HostedStream<'a>>,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let connections = config.connect()?;
    if !arguments.watch {
        return show_status(&config, &connections, arguments);
    }

    loop {
        if let Err(error) = show_status(&config, &connections, arguments) {
            // Kafka may come back, and a stdout that has failed will not.
            if error.is::<io::Error>() {
                return Err(error);
            }
            eprint!("{}", error_line(&error));
        }
        if has_reader_gone() {
            return Ok(());
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
}

fn show_status(config: &Config, connections: &Connections, arguments: &Arguments) -> Result<()> {
    let hosts = arguments.hosts.ask(config);
    let mut reports = Vec::new();
    for (index, stream) in config.streams.iter().enumerate() {
        let hosts = hosts.running(stream);
        let group = GroupStatus::read(connections, stream, &hosts)
            .map_err(|error| config.explain(index, &error))?;
        reports.push(StreamReport { group, hosts });
    }

    if arguments.json {
        return print_json(&to_json(&reports, &hosts));
    }
    if arguments.watch && io::stdout().is_terminal() {
        print_raw(CLEAR_SCREEN)?;
    }
    for report in &reports {
        print_stream(report, arguments)?;
    }
    for host in &hosts.reached {
        print_unapplied_reloads(host)?;
    }
    for unreached in &hosts.unreached {
        print_line(unreached.to_string())?;
    }
    Ok(())
}

fn to_json(reports: &[StreamReport<'_>], hosts: &Hosts) -> Value {
    let streams: Vec<&GroupStatus> = reports.iter().map(|report| &report.group).collect();
    let reached: Vec<Value> = hosts.reached.iter().map(host_to_json).collect();
    let unreached: Vec<String> = hosts.unreached.iter().map(ToString::to_string).collect();
    json!({ "streams": streams, "hosts": reached, "unreached": unreached })
}

fn host_to_json(host: &ReachedHost) -> Value {
    json!({
        "address": host.address,
        "version": host.status.version,
        "not_ready": host.status.not_ready,
        "reload_refused": host.status.reload_refused,
        "reload_waiting": host.status.reload_waiting,
    })
}

fn print_stream(report: &StreamReport<'_>, arguments: &Arguments) -> Result<()> {
    let group = &report.group;
    print_line(format!(
        "stream {}: group {}, {} partitions",
        group.name, group.group, group.partitions
    ))?;
    print_members(group)?;
    if let Some(conflict) = &group.join_conflict {
        print_line(format!("  {conflict}; {}", JoinConflict::CURE))?;
    }
    for error in &group.topic_errors {
        print_line(format!("  {error}"))?;
    }

    print_line(views_table(report))?;
    for view in &group.views {
        print_problems(view)?;
    }
    for hosted in &report.hosts {
        print_stale_files(hosted)?;
    }
    if arguments.partitions {
        print_line(format!("\n{}", partitions_table(&group.views)))?;
    }
    print_line("")
}

fn print_members(group: &GroupStatus) -> Result<()> {
    let Some(members) = &group.members else {
        return Ok(());
    };
    // A host that is kept out of the group may well be running.
    if members.is_empty() && group.join_conflict.is_none() {
        return print_line("  no host is running");
    }
    for member in members {
        match &member.reached_at {
            Some(address) => print_line(format!("  {member}, and answers at {address}"))?,
            None => print_line(format!("  {member}, and was NOT REACHED"))?,
        }
    }
    if !group.unreached_members().is_empty() {
        print_line(
            "  states and counts leave out the members that were not reached; name each host with --host",
        )?;
    }
    Ok(())
}

fn views_table(report: &StreamReport<'_>) -> String {
    // Only hosts have counts.
    let format_count = |count: u64| {
        if report.hosts.is_empty() {
            "-".to_owned()
        } else {
            count.to_string()
        }
    };

    let mut rows = Vec::new();
    for view in &report.group.views {
        let rate = rows_per_second(&view.name, &report.hosts);
        let rejected = view.counts.rows_rejected + view.counts.messages_rejected;
        rows.push(vec![
            view.name.clone(),
            view.state.name().replace('_', " "),
            number_or_unknown(view.lag, view.lag_unknown),
            format_age(view.lag_seconds),
            format_count(rate as u64),
            format_count(view.counts.rows_out),
            format_count(rejected),
            format_versions(&view.name, &report.hosts),
        ]);
    }
    let header = [
        "view", "state", "lag", "behind", "rows/s", "rows out", "rejected", "version",
    ];
    format_table(&header, &rows)
}

/// The start of each version of the view that some host runs.
fn format_versions(view: &str, hosts: &[HostedStream<'_>]) -> String {
    let reports = hosts.iter().flat_map(|hosted| &hosted.stream.views);
    let versions: BTreeSet<&str> = reports
        .filter(|report| report.name == view)
        .filter_map(|report| report.version.get(..VERSION_DIGITS))
        .collect();
    if versions.is_empty() {
        return "-".to_owned();
    }
    Vec::from_iter(versions).join(", ")
}

fn print_stale_files(hosted: &HostedStream<'_>) -> Result<()> {
    for file in &hosted.stream.files {
        if let Some(error) = &file.error {
            let address = hosted.address;
            let time = format_time(error.at);
            print_line(format!(
                "\n  refreshes fail on {address} since {time}: {}",
                error.reason
            ))?;
        }
    }
    Ok(())
}

fn rows_per_second(view: &str, hosts: &[HostedStream<'_>]) -> f64 {
    hosts
        .iter()
        .filter_map(|hosted| hosted.stream.change(view, RATE_SECONDS))
        .map(|change| change.counts.rows_out as f64 / change.seconds)
        .sum()
}

/// Prints why a view is held or waiting, and the first partition on which retention threatens it.
fn print_problems(view: &ViewStatus) -> Result<()> {
    if let Some(error) = &view.trouble {
        let state = view.state.name();
        let place = format_place(error);
        let time = format_time(error.at);
        print_line(format!(
            "\n  {} is {state}{place}; at {time}: {}",
            view.name, error.reason
        ))?;
    }
    for cursor in &view.cursors {
        if let Some(risk) = &cursor.retention {
            return print_line(format!(
                "\n  {} on {} partition {}: {risk}",
                view.name, cursor.topic, cursor.partition
            ));
        }
    }
    Ok(())
}

fn partitions_table(views: &[ViewStatus]) -> String {
    let mut rows = Vec::new();
    for view in views {
        for cursor in &view.cursors {
            rows.push(vec![
                view.name.clone(),
                cursor.topic.clone(),
                cursor.partition.to_string(),
                cursor.offset.to_string(),
                number_or_unknown(cursor.end, cursor.lag_unknown),
                number_or_unknown(cursor.lag, cursor.lag_unknown),
                format_age(cursor.lag_seconds),
            ]);
        }
    }
    let header = [
        "view",
        "topic",
        "partition",
        "cursor",
        "end",
        "lag",
        "behind",
    ];
    format_table(&header, &rows)
}

fn print_unapplied_reloads(host: &ReachedHost) -> Result<()> {
    let address = &host.address;
    if let Some(refusal) = &host.status.reload_refused {
        let time = format_time(refusal.at);
        print_line(format!(
            "the host at {address} refused a reload at {time}, and runs its old config: {}",
            refusal.reason
        ))?;
    }
    if let Some(outage) = &host.status.reload_waiting {
        print_line(format!(
            "the host at {address} has a reload waiting: {}",
            outage.reason
        ))?;
    }
    Ok(())
}

fn number_or_unknown(number: i64, is_unknown: bool) -> String {
    if is_unknown {
        "unknown".to_owned()
    } else {
        number.to_string()
    }
}

fn format_age(seconds: Option<f64>) -> String {
    seconds.map_or("-".to_owned(), format_duration)
}
