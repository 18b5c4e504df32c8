//! A host's admin server. It only reports: no request changes anything.

mod exposition;
mod metrics;
mod page;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use percent_encoding::percent_decode_str;
use weirhouse_runtime::telemetry::{HostStatus, HostTelemetry};

use crate::log::DroppedLines;

/// The page can load nothing from outside, and no text in it can run as a script.
const SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// So many samples of a stream's history give its rates.
const SAMPLES_FOR_RATES: usize = 3;

/// What the routes read.
pub(crate) struct Admin {
    telemetry: Arc<HostTelemetry>,
    /// The config's `admin.stall`.
    stall: Duration,
    dropped_lines: DroppedLines,
}

impl Admin {
    pub(crate) fn new(
        telemetry: Arc<HostTelemetry>,
        stall: Duration,
        dropped_lines: DroppedLines,
    ) -> Self {
        Self {
            telemetry,
            stall,
            dropped_lines,
        }
    }

    /// Serves on a thread of its own, so that none of its clients can hold up an insert.
    pub(crate) fn spawn(self, address: SocketAddr) -> std::io::Result<()> {
        let routes = page::routes()
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .route("/status", get(status))
            .with_state(Arc::new(self));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        std::thread::Builder::new()
            .name("admin".into())
            .spawn(move || runtime.block_on(server::serve(address, routes)))?;
        Ok(())
    }

    fn status(&self) -> HostStatus {
        HostStatus {
            log_lines_dropped: self.dropped_lines.count(),
            ..self.telemetry.status(self.stall)
        }
    }
}

async fn liveness() -> Response {
    reply(StatusCode::OK, PLAIN_TEXT, "ok\n")
}

async fn readiness(State(admin): State<Arc<Admin>>) -> Response {
    let reasons = admin.status().not_ready;
    if reasons.is_empty() {
        return reply(StatusCode::OK, PLAIN_TEXT, "ok\n");
    }
    let lines = reasons.join("\n") + "\n";
    reply(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, lines)
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Response {
    let text = metrics::render(&admin.status());
    reply(StatusCode::OK, prometheus::TEXT_FORMAT, text)
}

async fn status(State(admin): State<Arc<Admin>>, RawQuery(query): RawQuery) -> Response {
    let mut status = admin.status();
    if let Some(query) = &query
        && let Some(names) = query.strip_prefix("history=")
    {
        shorten_other_histories(&mut status, names);
    }
    let json = serde_json::to_string(&status).unwrap_or_default();
    reply(StatusCode::OK, "application/json", json)
}

/// Histories are most of a status. `names` has the streams that keep theirs, percent-encoded and with commas between.
fn shorten_other_histories(status: &mut HostStatus, names: &str) {
    let decode = |name| percent_decode_str(name).decode_utf8_lossy();
    let names: Vec<_> = names.split(',').map(decode).collect();
    for stream in &mut status.streams {
        if !names.iter().any(|name| *name == stream.name) {
            let surplus = stream.history.len().saturating_sub(SAMPLES_FOR_RATES);
            stream.history.drain(..surplus);
        }
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<String>) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (status, headers, body.into()).into_response()
}
