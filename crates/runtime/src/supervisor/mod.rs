//! Starts, reloads and stops each stream on its own. One stream's fault ends no other.

mod admission;
mod backoff;
mod changes;
mod plans;
mod stream;
mod streams;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use plans::Accepted;
pub use plans::RefusedConfigError;
pub use stream::{Plan, StreamHandle, StreamTask};
use streams::{Ended, Streams};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::telemetry::HostTelemetry;
use crate::{Ending, Host, RunOptions, StreamConfig, StreamError};

/// How long after `host.drain` a stream may take to leave its group.
const LEAVING_TIME: Duration = Duration::from_secs(10);

/// What an operator asks of a running host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// The first drains, and the second stops at once.
    Stop,
    /// Reads the config again, and applies all of it or none.
    Reload,
}

/// Says where in the config file the errors of the stream with this index are.
pub type Explain = Box<dyn Fn(usize, &[StreamError]) -> String + Send + Sync>;

/// The part of a config that a reload can change.
pub struct LoadedConfig {
    /// In the order of the file.
    pub streams: Vec<StreamConfig>,
    /// Turns a stream's errors into a message that points into the file.
    pub explain: Explain,
}

/// Where a reload gets the new config.
pub trait ConfigSource: Send + Sync {
    /// Reads the config again, for a reload. It may block.
    fn load(&self) -> Result<LoadedConfig, RefusedConfigError>;
}

/// Why [`Supervisor::run`] did not end well.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// No stream was started.
    #[error(transparent)]
    Refused(#[from] RefusedConfigError),
    /// Nothing is lost, but something was not stored, for these reasons.
    #[error("{}", .0.join("\n"))]
    Unfinished(Vec<String>),
}

/// Runs all streams of a host. See [`Supervisor::run`].
pub struct Supervisor {
    host: Arc<Host>,
    source: Arc<dyn ConfigSource>,
    telemetry: Arc<HostTelemetry>,
    streams: Streams,
    config: LoadedConfig,
    /// The reload that is being checked.
    reload: Option<BoxFuture<'static, Result<Accepted, RefusedConfigError>>>,
    /// Why each stream that has ended did not finish, by its name.
    unfinished: BTreeMap<String, String>,
}

impl Supervisor {
    /// Runs the streams until all have ended.
    pub async fn run(
        host: Arc<Host>,
        config: LoadedConfig,
        source: Arc<dyn ConfigSource>,
        options: RunOptions,
        telemetry: Arc<HostTelemetry>,
        mut signals: UnboundedReceiver<Signal>,
    ) -> Result<(), RunError> {
        let mut streams = Streams::new(host.clone(), options, &config.streams);
        let stream_telemetry = streams.telemetry();
        telemetry.set_streams(stream_telemetry.clone());

        let mut reload_is_wanted = false;
        let mut starting = Box::pin(plans::at_start(&host, config, &stream_telemetry));
        let accepted = loop {
            tokio::select! {
                biased;
                Some(signal) = signals.recv() => match signal {
                    Signal::Stop => return Ok(()),
                    Signal::Reload => reload_is_wanted = true,
                },
                accepted = &mut starting => break accepted?,
            }
        };
        drop(starting);
        streams.apply(accepted.plans);
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            streams = accepted.config.streams.len(),
            workers = host.config().workers,
            "started"
        );

        let mut supervisor = Self {
            host,
            source,
            telemetry,
            streams,
            config: accepted.config,
            reload: None,
            unfinished: BTreeMap::new(),
        };
        if reload_is_wanted {
            supervisor.begin_reload();
        }
        supervisor.supervise(&mut signals).await;
        supervisor.drain(&mut signals).await
    }

    /// Returns when it is asked to stop, or no stream is left.
    async fn supervise(&mut self, signals: &mut UnboundedReceiver<Signal>) {
        while self.streams.any_is_running() {
            tokio::select! {
                biased;
                Some(signal) = signals.recv() => match signal {
                    Signal::Stop => {
                        tracing::info!("stopping; a second signal stops at once");
                        return;
                    }
                    Signal::Reload => self.begin_reload(),
                },
                Some(ended) = self.streams.next_ended() => self.record_ending(ended),
                Some(checked) = OptionFuture::from(self.reload.as_mut()) => self.finish_reload(checked),
            }
        }
    }

    async fn drain(mut self, signals: &mut UnboundedReceiver<Signal>) -> Result<(), RunError> {
        self.streams.stop_all();
        let clock = self.host.clock();
        let deadline = clock.now() + self.host.config().drain + LEAVING_TIME;
        while self.streams.any_is_running() {
            tokio::select! {
                biased;
                Some(signal) = signals.recv() => if signal == Signal::Stop { break },
                Some(ended) = self.streams.next_ended() => self.record_ending(ended),
                () = clock.sleep_until(deadline) => break,
            }
        }
        let mut reasons: Vec<String> = self.unfinished.into_values().collect();
        if self.streams.any_is_running() {
            reasons.push(
                "stopped without draining; the next host to start goes on from the last commit"
                    .into(),
            );
        }
        if reasons.is_empty() {
            Ok(())
        } else {
            Err(RunError::Unfinished(reasons))
        }
    }

    /// It takes the place of a reload that is still being checked.
    fn begin_reload(&mut self) {
        let checking = plans::at_reload(
            self.host.clone(),
            self.source.clone(),
            self.streams.configs(),
            self.telemetry.clone(),
        );
        self.reload = Some(checking.boxed());
    }

    fn finish_reload(&mut self, checked: Result<Accepted, RefusedConfigError>) {
        self.reload = None;
        match checked {
            Ok(accepted) => {
                // Streams that had ended start again.
                self.unfinished.clear();
                self.streams.apply(accepted.plans);
                self.config = accepted.config;
                self.telemetry.set_streams(self.streams.telemetry());
                self.telemetry.record_reload_applied();
            }
            Err(refusal) => {
                self.telemetry.record_reload_refused(&refusal.0);
                tracing::error!(
                    reason = refusal.0,
                    "the new config is refused, and the old one keeps running"
                );
            }
        }
    }

    fn record_ending(&mut self, ended: Ended) {
        let index = self
            .config
            .streams
            .iter()
            .position(|stream| stream.name == ended.name);
        let reason = match (ended.ending, index) {
            (Ending::Done | Ending::Stopped, _) | (Ending::Refused(_), None) => return,
            (Ending::Unfinished(reason), _) => format!("stream {:?}: {reason}", ended.name),
            (Ending::Refused(errors), Some(index)) => (self.config.explain)(index, &errors),
        };
        if self.streams.any_is_running() {
            tracing::error!(reason, "a stream has ended, and the others go on");
        }
        if !ended.was_retiring {
            self.unfinished.insert(ended.name, reason);
        }
    }
}
