//! All that the checks go by, from Kafka, ClickHouse and the running hosts.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_clickhouse::Window;
use weirhouse_runtime::StreamConfig;
use weirhouse_runtime::prepare::Losses;
use weirhouse_runtime::telemetry::{Change, HostStatus, StreamStatus};
use weirhouse_types::quote_text;

use super::RECENT;
use super::replicas::{ServerReplicas, read_replicas};
use crate::Connections;
use crate::hosts::Hosts;
use crate::status::GroupStatus;

/// A fact, or why it could not be had.
pub type Known<T> = Result<T, String>;
pub type Reached<'a> = (&'a str, &'a HostStatus, &'a StreamStatus);

/// A MergeTree that a view's rows reach.
pub struct Target {
    pub view: String,
    pub window: Window,
    /// In its fullest table partition.
    pub parts: u64,
}

/// The dead letters that are recorded under one view's name.
#[derive(Row, Deserialize)]
pub struct LetterCount {
    pub view_name: String,
    pub recent: u64,
    pub total: u64,
}

pub struct Facts<'a> {
    pub now: f64,
    pub stream: String,
    pub flush: f64,
    pub hosts: Vec<Reached<'a>>,
    pub group: Known<GroupStatus>,
    pub client_rack: Option<String>,
    pub racks: Known<Vec<(i32, String)>>,
    /// What `check` refuses, each with its view.
    pub refusals: Vec<(String, String)>,
    pub targets: Known<Vec<Target>>,
    pub replicas: Known<Vec<ServerReplicas>>,
    pub letters: Known<Vec<LetterCount>>,
}

fn targets(
    connections: &Connections,
    stream: &StreamConfig,
) -> Result<Vec<Target>, weirhouse_clickhouse::Error> {
    let server = &connections.server;
    let mut targets = Vec::new();
    for (view, name) in stream
        .views
        .iter()
        .flat_map(|view| view.tables.values().map(move |name| (view, name)))
    {
        let table = match connections.wait(server.table(name)) {
            Err(error) if error.is_missing_table() => continue,
            table => table?,
        };
        for window in connections
            .wait(server.check_target(&table.name, &[]))?
            .windows
        {
            let sql = format!(
                "SELECT max(parts) FROM (SELECT count() AS parts FROM system.parts WHERE active AND {} GROUP BY partition)",
                window.table.condition("table")
            );
            let parts: Vec<u64> = connections.wait(server.query(&sql))?;
            targets.push(Target {
                view: view.name.clone(),
                window,
                parts: parts.first().copied().unwrap_or(0),
            });
        }
    }
    Ok(targets)
}

fn letters(
    connections: &Connections,
    stream: &StreamConfig,
) -> Result<Vec<LetterCount>, weirhouse_clickhouse::Error> {
    let Some(table) = connections.find_dead_letter_table()? else {
        return Ok(Vec::new());
    };
    let views = stream
        .views
        .iter()
        .map(|view| quote_text(&view.name))
        .collect::<Vec<_>>()
        .join(", ");
    // A replay for one view leaves a message's letter in two parts.
    let (stream, place) = (quote_text(&stream.name), "topic, partition, offset, row");
    connections.wait(connections.server.query(&format!(
        "SELECT CAST(view AS String) AS view_name, uniqExactIf(({place}), failed_at > now() - {RECENT}) AS recent, \
         uniqExact({place}) AS total FROM {table} \
         WHERE stream = {stream} AND hasAny(missed_by, [{views}]) GROUP BY view_name ORDER BY view_name"
    )))
}

impl<'a> Facts<'a> {
    pub fn gather(connections: &Connections, hosts: &'a Hosts, stream: &StreamConfig) -> Self {
        let hosts = hosts.of(stream);
        let kafka = &connections.host.config.kafka;
        let mut group = GroupStatus::read(connections, stream).map_err(|error| error.cause);
        let mut racks = Err("Kafka does not answer".to_owned());
        if let Ok(group) = &mut group {
            group.merge(&Vec::from_iter(hosts.iter().map(|(_, _, stream)| *stream)));
            let cluster = weirhouse_kafka::Cluster::connect(kafka, None);
            racks = cluster
                .and_then(|cluster| cluster.racks())
                .map_err(|error| error.to_string());
        }
        let mut refusals = Vec::new();
        for error in connections
            .check(stream, Losses::Hold)
            .err()
            .unwrap_or_default()
        {
            // Kafka's own faults have their check.
            if !error.from_kafka {
                let name = error
                    .view
                    .map_or(&stream.name, |index| &stream.views[index].name);
                refusals.push((name.clone(), error.cause));
            }
        }
        let targets = targets(connections, stream).map_err(|error| error.to_string());
        let replicas = match &targets {
            Ok(targets) => Ok(read_replicas(connections, targets)),
            Err(reason) => Err(reason.clone()),
        };
        Self {
            now: connections.host.clock().time_of_day(),
            stream: stream.name.clone(),
            flush: stream.flush.as_secs_f64(),
            hosts,
            group,
            client_rack: kafka.properties.get("client.rack").cloned(),
            racks,
            refusals,
            targets,
            replicas,
            letters: letters(connections, stream).map_err(|error| error.to_string()),
        }
    }

    pub fn group(&self) -> Known<&GroupStatus> {
        self.group.as_ref().map_err(String::clone)
    }

    /// The running hosts, for a check that only they can answer.
    pub fn hosts(&self) -> Known<&[Reached<'a>]> {
        let why = "no running host was reached; start one, or name its admin address with --host";
        if self.hosts.is_empty() {
            Err(why.into())
        } else {
            Ok(&self.hosts)
        }
    }

    /// What changed lately for a view on each host, with that host.
    pub fn changes<'s>(&'s self, view: &'s str) -> impl Iterator<Item = (&'s HostStatus, Change)> {
        self.hosts
            .iter()
            .filter_map(move |(_, host, stream)| Some((*host, stream.change(view, RECENT)?)))
    }

    /// A view's recent rate of something, over all hosts.
    pub fn rate(&self, view: &str, of: fn(&Change) -> f64) -> f64 {
        self.changes(view)
            .fold(0.0, |sum, (_, change)| sum + of(&change) / change.seconds)
    }

    /// The views that the hosts run, once they have run long enough to have rates.
    pub fn measured_views(&self) -> Known<Vec<&str>> {
        let mut names: Vec<&str> = self
            .hosts()?
            .iter()
            .flat_map(|host| &host.2.views)
            .map(|view| &*view.name)
            .collect();
        names.sort_unstable();
        names.dedup();
        names.retain(|name| self.changes(name).next().is_some());
        if names.is_empty() {
            Err("the host has only just started".into())
        } else {
            Ok(names)
        }
    }
}

#[cfg(test)]
impl<'a> Facts<'a> {
    pub fn of_host(now: f64, host: &'a HostStatus, stream: &'a StreamStatus) -> Self {
        Self {
            now,
            stream: String::new(),
            flush: 0.0,
            hosts: vec![("host", host, stream)],
            group: Ok(GroupStatus::default()),
            client_rack: None,
            racks: Ok(Vec::new()),
            refusals: Vec::new(),
            targets: Ok(Vec::new()),
            replicas: Ok(Vec::new()),
            letters: Ok(Vec::new()),
        }
    }
}
