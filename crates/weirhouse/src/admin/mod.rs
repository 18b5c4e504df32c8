//! The admin server, which only reads.

mod metrics;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use weirhouse_pipeline::Host;
use weirhouse_pipeline::status::{self, Board, HostStatus, StreamStatus};

/// The page can load nothing from outside, and no text in it can run.
const POLICY: &str =
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'";
/// Seconds after which a stream's thread is taken to be stuck.
pub const SILENCE: f64 = 60.0;

pub struct Admin {
    host: Arc<Host>,
    started_at: f64,
    stall: Duration,
    /// Set once the streams run.
    pub boards: OnceLock<Vec<Arc<Board>>>,
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(
        status
            .split_once("VmRSS:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()?
            * 1024,
    )
}

fn not_ready(stream: &StreamStatus, stall: f64, now: f64) -> Vec<String> {
    // A block may take its whole flush interval to be sealed.
    let stall = stall.max(3.0 * stream.flush_seconds);
    let active = stream
        .views
        .iter()
        .filter(|view| view.state != status::State::Paused);
    let stalled = active.filter_map(|view| {
        let change = stream.change(&view.name, stall)?;
        let (name, before, lag, seconds) = (&view.name, change.lag_before, change.lag, change.seconds);
        (seconds >= stall && change.counts.blocks == 0 && 0 < before && before < lag).then(|| {
            format!("view {name:?} stored nothing for {seconds:.0} s, while its lag grew from {before} to {lag}")
        })
    });
    let silent = now - stream.last_poll_at;
    let silent = (silent > SILENCE).then(|| format!("it has waited for Kafka for {silent:.0} s"));
    stalled
        .chain(silent)
        .map(|reason| format!("stream {:?}: {reason}", stream.name))
        .collect()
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

impl Admin {
    pub fn new(host: Arc<Host>, stall: Duration) -> Arc<Self> {
        Arc::new(Self {
            host,
            started_at: status::now(),
            stall,
            boards: OnceLock::new(),
        })
    }

    fn status(&self) -> HostStatus {
        let streams: Vec<_> = self
            .boards
            .get()
            .into_iter()
            .flatten()
            .map(|board| board.status())
            .collect();
        let now = status::now();
        let starting = self
            .boards
            .get()
            .is_none()
            .then(|| "it is starting; its log says what it waits for".into());
        HostStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            now,
            started_at: self.started_at,
            not_ready: streams
                .iter()
                .flat_map(|stream| not_ready(stream, self.stall.as_secs_f64(), now))
                .chain(starting)
                .collect(),
            workers: self.host.config.workers,
            resident_bytes: resident_bytes().unwrap_or(0),
            memory_budget_bytes: self.host.config.memory,
            pool: self.host.pool_use(),
            streams,
        }
    }

    /// Messages matter more than the page, so an address that is taken is only tried again.
    pub async fn serve(self: Arc<Self>, address: SocketAddr) {
        const TEXT: &str = "text/plain; charset=utf-8";
        let fixed = |kind, body: &'static str| {
            get(move || async move { reply(StatusCode::OK, kind, body) })
        };
        // Off the threads that send inserts.
        let of_status = |answer: fn(HostStatus) -> Response| {
            get(move |State(admin): State<Arc<Self>>| async move {
                let response = tokio::task::spawn_blocking(move || answer(admin.status())).await;
                response.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
            })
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
            .route(
                "/readyz",
                of_status(|status| match status.not_ready.is_empty() {
                    true => reply(StatusCode::OK, TEXT, "ok\n"),
                    false => reply(
                        StatusCode::SERVICE_UNAVAILABLE,
                        TEXT,
                        status.not_ready.join("\n") + "\n",
                    ),
                }),
            )
            .route(
                "/metrics",
                of_status(|status| {
                    reply(
                        StatusCode::OK,
                        prometheus::TEXT_FORMAT,
                        metrics::render(&status),
                    )
                }),
            )
            .route(
                "/status",
                of_status(|status| {
                    reply(
                        StatusCode::OK,
                        "application/json",
                        serde_json::to_string(&status).unwrap_or_default(),
                    )
                }),
            )
            .with_state(self);
        for attempt in 0u64.. {
            match tokio::net::TcpListener::bind(address).await {
                Ok(listener) => {
                    tracing::info!(address = %listener.local_addr().unwrap_or(address), "the admin server is listening");
                    let _ = axum::serve(listener, routes.clone()).await;
                }
                Err(error) if attempt == 0 => {
                    tracing::warn!(%address, %error, "the admin server cannot listen, and will try again; set `admin.listen`");
                }
                Err(_) => {}
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
}
