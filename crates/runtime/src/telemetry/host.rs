//! The whole host's status, and whether it is ready.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{HostStatus, Notice, State, StreamStatus, StreamTelemetry};
use crate::Host;

/// After this long without a report, a stream's coordinator is taken to be stuck.
pub const SILENCE_SECONDS: f64 = 60.0;

#[derive(Clone, Default)]
struct Supervised {
    streams: Vec<Arc<StreamTelemetry>>,
    reload_refused: Option<Notice>,
    reload_waiting: Option<Notice>,
}

/// Gathers the status of a host and its streams, for the admin server.
pub struct HostTelemetry {
    host: Arc<Host>,
    started_at: f64,
    supervised: Mutex<Supervised>,
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once("VmRSS:")?;
    let number = rest.split_whitespace().next()?;
    let kibibytes: u64 = number.parse().ok()?;
    Some(kibibytes * 1024)
}

fn reasons_not_ready(stream: &StreamStatus, stall: Duration, now: f64) -> Vec<String> {
    let mut reasons = Vec::new();
    let silence = now - stream.last_poll_at;
    if let Some(trouble) = &stream.trouble {
        reasons.push(trouble.reason.clone());
    } else if silence > SILENCE_SECONDS {
        reasons.push(format!("it has said nothing for {silence:.0} s"));
    }
    // A block may take its whole flush interval to be sealed.
    let stall = stall.as_secs_f64().max(3.0 * stream.flush_seconds);
    for view in &stream.views {
        if view.state == State::Paused {
            continue;
        }
        let Some(change) = stream.change(&view.name, stall) else {
            continue;
        };
        let lag_has_grown = 0 < change.lag_before && change.lag_before < change.lag;
        if change.seconds >= stall && change.counts.blocks == 0 && lag_has_grown {
            reasons.push(format!(
                "view {:?} stored nothing for {:.0} s, while its lag grew from {} to {}",
                view.name, change.seconds, change.lag_before, change.lag
            ));
        }
    }
    reasons
}

impl HostTelemetry {
    /// The host counts as started now, and as not ready until the supervisor has given it streams.
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self {
            started_at: host.clock().time_of_day(),
            host,
            supervised: Mutex::default(),
        })
    }

    fn supervised(&self) -> MutexGuard<'_, Supervised> {
        self.supervised
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn notice(&self, reason: &str) -> Option<Notice> {
        Some(Notice::new(self.host.clock().time_of_day(), reason))
    }

    pub(crate) fn set_streams(&self, streams: Vec<Arc<StreamTelemetry>>) {
        self.supervised().streams = streams;
    }

    pub(crate) fn record_reload_applied(&self) {
        let mut supervised = self.supervised();
        supervised.reload_refused = None;
        supervised.reload_waiting = None;
    }

    pub(crate) fn record_reload_refused(&self, reason: &str) {
        let mut supervised = self.supervised();
        supervised.reload_refused = self.notice(reason);
        supervised.reload_waiting = None;
    }

    pub(crate) fn record_reload_waiting(&self, reason: &str) {
        self.supervised().reload_waiting = self.notice(reason);
    }

    /// `stall` is how long a view may store nothing, while its lag grows, before the host is not ready.
    pub fn status(&self, stall: Duration) -> HostStatus {
        let supervised = self.supervised().clone();
        let fetching = self.host.services().fetcher.health();
        let now = self.host.clock().time_of_day();

        let mut streams = Vec::new();
        let mut not_ready = Vec::new();
        for telemetry in &supervised.streams {
            let mut stream = telemetry.status();
            stream.connections.clone_from(&fetching.connections);
            if let Some(error) = &fetching.last_error {
                stream.errors.push_back(error.clone());
            }
            for reason in reasons_not_ready(&stream, stall, now) {
                not_ready.push(format!("stream {:?}: {reason}", stream.name));
            }
            streams.push(stream);
        }
        if streams.is_empty() {
            not_ready.push("it is starting".into());
        }

        HostStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            now,
            started_at: self.started_at,
            not_ready,
            workers: self.host.config().workers,
            resident_bytes: resident_bytes().unwrap_or(0),
            memory_budget_bytes: self.host.config().memory,
            pool: self.host.services().workers.minutes(),
            streams,
            reload_refused: supervised.reload_refused,
            reload_waiting: supervised.reload_waiting,
            log_lines_dropped: 0,
        }
    }
}
