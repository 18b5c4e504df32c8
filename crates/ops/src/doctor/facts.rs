//! All that the checks know about one stream.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_clickhouse::Window;
use weirhouse_kafka::Broker;
use weirhouse_runtime::telemetry::{Change, HostStatus};

use super::verdict::CheckError;
use crate::hosts::HostedStream;
use crate::status::GroupStatus;

/// How much of a host's past rates are taken over, and for how long an error counts as recent.
pub(super) const RECENT_SECONDS: f64 = 300.0;

/// A fact, or why it could not be had.
pub(super) type Fact<T> = Result<T, CheckError>;

pub(super) struct Facts<'a> {
    /// In seconds from the Unix epoch, by this machine's clock. Each host's status has its own.
    pub now: f64,
    pub stream_name: String,
    pub flush_seconds: f64,
    /// The reached hosts that run the stream.
    pub hosts: Vec<HostedStream<'a>>,
    pub group: Fact<GroupStatus>,
    /// The config's `client.rack`.
    pub client_rack: Option<String>,
    pub broker_racks: Fact<Vec<Broker>>,
    pub failed_checks: Vec<FailedCheck>,
    pub targets: Fact<Vec<Target>>,
    pub replicas: Fact<Vec<ServerReplicas>>,
    pub dead_letters: Fact<Vec<LetterCount>>,
}

/// Something for which `weirhouse check` would fail.
pub(super) struct FailedCheck {
    /// The name of the view at fault, or else of the stream.
    pub object: String,
    pub cause: String,
}

/// A MergeTree that a view's rows reach.
pub(super) struct Target {
    pub view: String,
    /// The table, and how many deduplication tokens it remembers.
    pub window: Window,
    /// The active parts in its fullest partition.
    pub parts: u64,
}

/// One ClickHouse server's replicas of the targets.
pub(super) struct ServerReplicas {
    pub url: String,
    pub replicas: Result<Vec<Replica>, weirhouse_clickhouse::Error>,
}

/// A row of `system.replicas`. These columns need no ZooKeeper, which may be what is wrong.
#[derive(Row, Deserialize)]
pub(super) struct Replica {
    pub database: String,
    pub table: String,
    pub is_readonly: u8,
    /// In seconds.
    pub absolute_delay: u64,
    pub queue_size: u32,
}

/// The dead letters that are recorded under one view's name.
#[derive(Row, Deserialize)]
pub(super) struct LetterCount {
    /// Empty for messages that did not decode.
    pub view_name: String,
    /// Those of the last [`RECENT_SECONDS`].
    pub recent: u64,
    pub total: u64,
}

impl<'a> Facts<'a> {
    /// The hosts, for a check that cannot be made without one.
    pub(super) fn require_hosts(&self) -> Fact<&[HostedStream<'a>]> {
        if self.hosts.is_empty() {
            return Err(CheckError::NoHost);
        }
        Ok(&self.hosts)
    }

    /// How a view's counts have changed lately on each host, with that host's status.
    pub(super) fn recent_changes(&self, view: &str) -> Vec<(&'a HostStatus, Change)> {
        let mut changes = Vec::new();
        for hosted in &self.hosts {
            if let Some(change) = hosted.stream.change(view, RECENT_SECONDS) {
                changes.push((hosted.host, change));
            }
        }
        changes
    }

    /// How fast some `amount` of a view's has grown lately, in a second and over all hosts.
    pub(super) fn rate(&self, view: &str, amount: fn(&Change) -> f64) -> f64 {
        let mut rate = 0.0;
        for (_, change) in self.recent_changes(view) {
            rate += amount(&change) / change.seconds;
        }
        rate
    }

    /// The names of the views that some host has run for long enough to have rates.
    pub(super) fn measured_views(&self) -> Fact<Vec<&str>> {
        let mut names: Vec<&str> = self
            .require_hosts()?
            .iter()
            .flat_map(|hosted| &hosted.stream.views)
            .map(|view| view.name.as_str())
            .collect();
        names.sort_unstable();
        names.dedup();
        names.retain(|name| !self.recent_changes(name).is_empty());

        if names.is_empty() {
            return Err(CheckError::NoRates);
        }
        Ok(names)
    }

    /// Facts with one host, and with nothing in Kafka or ClickHouse.
    #[cfg(test)]
    pub(super) fn of_host(
        host: &'a HostStatus,
        stream: &'a weirhouse_runtime::telemetry::StreamStatus,
    ) -> Self {
        let hosted = HostedStream {
            address: "host",
            host,
            stream,
        };
        Self {
            now: host.now,
            stream_name: String::new(),
            flush_seconds: 0.0,
            hosts: vec![hosted],
            group: Ok(GroupStatus::default()),
            client_rack: None,
            broker_racks: Ok(Vec::new()),
            failed_checks: Vec::new(),
            targets: Ok(Vec::new()),
            replicas: Ok(Vec::new()),
            dead_letters: Ok(Vec::new()),
        }
    }
}
