//! The admin server, which only reads.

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

/// The page can load nothing from outside, and no text in it can run.
const POLICY: &str =
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct Admin {
    telemetry: Arc<HostTelemetry>,
    stall: Duration,
    dropped_lines: DroppedLines,
}

fn reply(code: StatusCode, kind: &'static str, body: impl Into<String>) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (code, headers, body.into()).into_response()
}

async fn ready(State(admin): State<Arc<Admin>>) -> Response {
    let reasons = admin.status().not_ready;
    if reasons.is_empty() {
        reply(StatusCode::OK, TEXT, "ok\n")
    } else {
        reply(
            StatusCode::SERVICE_UNAVAILABLE,
            TEXT,
            reasons.join("\n") + "\n",
        )
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Response {
    reply(
        StatusCode::OK,
        prometheus::TEXT_FORMAT,
        metrics::render(&admin.status()),
    )
}

async fn status(State(admin): State<Arc<Admin>>) -> Response {
    reply(
        StatusCode::OK,
        "application/json",
        serde_json::to_string(&admin.status()).unwrap_or_default(),
    )
}

impl Admin {
    pub fn new(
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

    fn status(&self) -> HostStatus {
        HostStatus {
            log_lines_dropped: self.dropped_lines.count(),
            ..self.telemetry.status(self.stall)
        }
    }

    /// Serves on a thread of its own, so that no client of it can hold up an insert.
    pub fn spawn(self, address: SocketAddr) -> std::io::Result<()> {
        let fixed = |kind, body: &'static str| {
            get(move || async move { reply(StatusCode::OK, kind, body) })
        };
        let routes = Router::new()
            .route(
                "/",
                fixed("text/html; charset=utf-8", include_str!("page.html")),
            )
            .route(
                "/page.js",
                fixed("text/javascript; charset=utf-8", include_str!("page.js")),
            )
            .route("/healthz", fixed(TEXT, "ok\n"))
            .route("/readyz", get(ready))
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
}
