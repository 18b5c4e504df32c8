//! Notices new versions of a running stream's files.
//!
//! Each file has a task, so that a slow query delays no other file. A task offers each new version to
//! the stream, and reports what became of it. Whatever fails, the stream goes on with the old version.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tracing::Instrument;
use weirhouse_ledger::Time;
use weirhouse_transform::FileId;

use super::FileError;
use super::load::{LoadedFile, Stamp, load};
use crate::prepare::Prepared;
use crate::telemetry::{FileStatus, Notice, StreamTelemetry};
use crate::{Clock, FileConfig, FileOrigin, Host};

/// How often a file on disk is looked at. A change counts once the file has rested for this long.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The longest pause before a file that could not be used is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// A new version has the views drop what they have read and not sealed. With no pause after one, files that
/// keep changing could keep them from ever sealing a block.
const PAUSE_BETWEEN_VERSIONS: Duration = Duration::from_secs(3);
/// How much of a version's SHA-256 is shown.
const VERSION_HEX_DIGITS: usize = 16;

/// A version of a file that the stream does not run with yet.
pub(crate) struct NewVersion {
    pub id: FileId,
    pub file: LoadedFile,
    /// For whether the stream has taken it.
    pub reply: oneshot::Sender<Result<(), FileError>>,
}

/// Watches all of one stream's files, until it is dropped.
pub(crate) struct FileWatchers {
    _tasks: JoinSet<()>,
    offers: mpsc::Receiver<NewVersion>,
    clock: Clock,
    /// No offer is passed on before this.
    paused_until: Time,
}

impl FileWatchers {
    pub(crate) fn start(
        host: &Arc<Host>,
        prepared: &Prepared,
        telemetry: &Arc<StreamTelemetry>,
    ) -> Self {
        let (sender, offers) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        telemetry.forget_files();
        for (id, config) in &prepared.config.files {
            let mut watcher = FileWatcher {
                host: host.clone(),
                telemetry: telemetry.clone(),
                offers: sender.clone(),
                id: id.clone(),
                config: config.clone(),
                status: FileStatus {
                    name: config.name.clone(),
                    step: config.step.clone(),
                    id: id.hash().to_owned(),
                    ..FileStatus::default()
                },
                stamp: None,
            };
            watcher.note_start(prepared);
            tasks.spawn(watcher.run().in_current_span());
        }
        Self {
            _tasks: tasks,
            offers,
            clock: host.clock(),
            paused_until: Time::ZERO,
        }
    }

    /// Lets the stream work with the version that it has just taken.
    pub(crate) fn pause(&mut self) {
        self.paused_until = self.clock.now() + PAUSE_BETWEEN_VERSIONS;
    }

    /// Waits for ever if the stream has no files. It can be cancelled without losing an offer.
    pub(crate) async fn next_version(&mut self) -> NewVersion {
        self.clock.sleep_until(self.paused_until).await;
        match self.offers.recv().await {
            Some(offer) => offer,
            None => std::future::pending().await,
        }
    }
}

struct FileWatcher {
    host: Arc<Host>,
    telemetry: Arc<StreamTelemetry>,
    offers: mpsc::Sender<NewVersion>,
    id: FileId,
    config: FileConfig,
    status: FileStatus,
    /// That of the file on disk when it was last due.
    stamp: Option<Stamp>,
}

fn version_of(file: &LoadedFile) -> &str {
    &file.data.digest()[..VERSION_HEX_DIGITS]
}

impl FileWatcher {
    fn note_start(&mut self, prepared: &Prepared) {
        let mut error = None;
        match prepared.files.get(&self.id) {
            Some(Ok(file)) => {
                self.note_version(file);
                self.stamp = file.stamp;
                error.clone_from(&file.stale_because);
            }
            Some(Err(cause)) => error = Some(cause.to_string()),
            None => {}
        }
        self.report(error);
    }

    async fn run(mut self) {
        loop {
            self.wait_until_due().await;
            let error = match self.refresh().await {
                Ok(()) => None,
                Err(error) => Some(error.of(&self.config).to_string()),
            };

            let reported = self.status.error.as_ref().map(|notice| &notice.reason);
            if error.is_some() && error.as_ref() != reported {
                tracing::warn!(
                    file = self.config.name,
                    reason = error,
                    "cannot refresh a file; its old version stays in use"
                );
            }
            self.report(error);
        }
    }

    async fn wait_until_due(&mut self) {
        match self.config.origin.clone() {
            FileOrigin::Path(path) => self.wait_for_change(&path).await,
            FileOrigin::Query { refresh, .. } if self.status.error.is_some() => {
                self.host.clock().sleep(refresh.min(RETRY_INTERVAL)).await;
            }
            FileOrigin::Query { refresh, .. } => self.host.clock().sleep(refresh).await,
        }
    }

    /// A file that is still being written is left until it rests.
    async fn wait_for_change(&mut self, path: &Path) {
        let clock = self.host.clock();
        let retry_at = clock.now() + RETRY_INTERVAL;
        let mut at_last_poll = self.stamp;
        loop {
            clock.sleep(POLL_INTERVAL).await;
            let path = path.to_owned();
            let current = self.host.call_blocking(move || Stamp::read(&path)).await;

            let is_retry_due = self.status.error.is_some() && clock.now() >= retry_at;
            let has_rested = current == at_last_poll;
            let has_changed = current != self.stamp;
            if has_rested && (has_changed || is_retry_due) {
                self.stamp = current;
                return;
            }
            at_last_poll = current;
        }
    }

    /// Loads the file, and offers it to the stream unless that runs with this version already.
    async fn refresh(&mut self) -> Result<(), FileError> {
        let file = load(&self.host, &self.id, &self.config).await?;
        let version = version_of(&file).to_owned();
        if version == self.status.version {
            return Ok(());
        }

        let (reply, answer) = oneshot::channel();
        let offer = NewVersion {
            id: self.id.clone(),
            file: file.clone(),
            reply,
        };
        let _ = self.offers.send(offer).await;
        match answer.await {
            Ok(Ok(())) => {
                self.note_version(&file);
                tracing::info!(
                    file = self.config.name,
                    step = self.config.step,
                    version,
                    bytes = self.status.bytes,
                    "a file has a new version"
                );
                Ok(())
            }
            Ok(Err(error)) => Err(error),
            // The stream is reloading or stopping, and will drop this task.
            Err(_) => std::future::pending().await,
        }
    }

    fn note_version(&mut self, file: &LoadedFile) {
        self.status.version = version_of(file).to_owned();
        self.status.bytes = file.data.bytes().len() as u64;
        self.status.loaded_at = Some(self.host.clock().time_of_day());
    }

    /// A failure keeps the time at which the failures began.
    fn report(&mut self, error: Option<String>) {
        let now = self.host.clock().time_of_day();
        let since = self.status.error.as_ref().map_or(now, |notice| notice.at);
        self.status.error = error.map(|reason| Notice::new(since, reason));
        self.telemetry.report_file(self.status.clone());
    }
}
