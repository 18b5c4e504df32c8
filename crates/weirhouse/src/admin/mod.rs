//! A host's admin server. It only reports: no request changes anything.

mod exposition;
mod metrics;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use weirhouse_runtime::telemetry::{HostStatus, HostTelemetry};

use crate::log::DroppedLines;

/// The page can load nothing from outside, and no text in it can run as a script.
const SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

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
        let routes = Router::new()
            .route("/", get(page))
            .route("/page.js", get(page_script))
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

async fn page() -> Response {
    let html = include_str!("page.html");
    reply(StatusCode::OK, "text/html; charset=utf-8", html)
}

async fn page_script() -> Response {
    let script = include_str!("page.js");
    reply(StatusCode::OK, "text/javascript; charset=utf-8", script)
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

async fn status(State(admin): State<Arc<Admin>>) -> Response {
    let json = serde_json::to_string(&admin.status()).unwrap_or_default();
    reply(StatusCode::OK, "application/json", json)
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
