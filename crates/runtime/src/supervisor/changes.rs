//! Follows what changes under a running stream with no reload: its topics, its tables and its files.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use weirhouse_ledger::Time;

use super::backoff::Backoff;
use crate::Host;
use crate::files::{FileWatchers, NewVersion};
use crate::prepare::{Prepared, prepare_again};
use crate::routing::have_table_lists_changed;
use crate::telemetry::StreamTelemetry;

/// How often the topics that a pattern matches are listed, and the tables of a routed view.
const LIST_EVERY: Duration = Duration::from_secs(3);

/// It serves one config. A reload makes another.
pub(super) struct Changes {
    host: Arc<Host>,
    files: FileWatchers,
    /// The coordinator notifies it when an insert finds a table changed.
    tables_changed: Arc<Notify>,
    /// When the tables are next checked without a notice from the coordinator, as they are while a view is held.
    check_tables_at: Option<Time>,
    backoff: Backoff,
    /// `None` unless the stream has a pattern or a routed view.
    list_at: Option<Time>,
}

impl Changes {
    pub(super) fn new(
        host: &Arc<Host>,
        prepared: &Prepared,
        telemetry: &Arc<StreamTelemetry>,
        tables_changed: Arc<Notify>,
    ) -> Self {
        let mut changes = Self {
            host: host.clone(),
            files: FileWatchers::start(host, prepared, telemetry),
            tables_changed,
            check_tables_at: None,
            backoff: Backoff::default(),
            list_at: None,
        };
        let has_routed_view = prepared
            .config
            .views
            .iter()
            .any(|view| view.routing.is_some());
        if has_routed_view || !prepared.config.patterns.is_empty() {
            changes.list_at = Some(host.clock().now() + LIST_EVERY);
        }
        changes.plan_check(has_holds(prepared));
        changes
    }

    /// Returns the stream prepared anew, once its topics, its tables, its holds or a file have changed.
    pub(super) async fn next(&mut self, prepared: &Arc<Prepared>) -> Arc<Prepared> {
        loop {
            let clock = self.host.clock();
            let check_at = self.check_tables_at;
            let list_at = self.list_at;
            let changed = tokio::select! {
                biased;
                () = clock.sleep_until(check_at.unwrap_or_default()), if check_at.is_some() => {
                    self.check_tables(prepared).await
                }
                () = self.tables_changed.notified(), if check_at.is_none() => self.check_tables(prepared).await,
                offer = self.files.next_version() => self.take_version(prepared, offer).await,
                () = clock.sleep_until(list_at.unwrap_or_default()), if list_at.is_some() => {
                    self.list_topics_and_tables(prepared).await
                }
            };
            if let Some(changed) = changed {
                return Arc::new(changed);
            }
        }
    }

    async fn list_topics_and_tables(&mut self, prepared: &Prepared) -> Option<Prepared> {
        let with_other_topics = prepared.with_present_topics(&self.host).await;
        let have_other_tables = have_table_lists_changed(&self.host, prepared).await;
        self.list_at = Some(self.host.clock().now() + LIST_EVERY);

        match have_other_tables {
            Ok(true) => self.check_tables_at = Some(self.host.clock().now()),
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "cannot look for new or changed tables"),
        }
        match with_other_topics {
            Ok(changed) => changed,
            Err(error) => {
                tracing::warn!(%error, "cannot look for new topics");
                None
            }
        }
    }

    async fn check_tables(&mut self, prepared: &Prepared) -> Option<Prepared> {
        let Ok(refreshed) = prepare_again(&self.host, prepared).await else {
            self.plan_check(true);
            return None;
        };
        let has_changed = !refreshed.has_same_tables(prepared);
        if has_changed {
            self.backoff = Backoff::default();
        }
        self.plan_check(has_holds(&refreshed));
        if !has_changed {
            return None;
        }
        Some(refreshed)
    }

    fn plan_check(&mut self, must_retry: bool) {
        self.check_tables_at = None;
        if must_retry {
            self.check_tables_at = Some(self.host.clock().now() + self.backoff.next_pause());
        }
    }

    async fn take_version(
        &mut self,
        prepared: &Arc<Prepared>,
        offer: NewVersion,
    ) -> Option<Prepared> {
        let NewVersion { id, file, reply } = offer;
        let host = self.host.clone();
        let old = prepared.clone();
        let restart = move || old.with_new_version(&id, file, host.sandbox());
        match self.host.call_blocking(restart).await {
            Ok(changed) => {
                let _ = reply.send(Ok(()));
                self.files.pause();
                // A view may be held for want of this file.
                self.backoff = Backoff::default();
                if has_holds(&changed) {
                    self.check_tables_at = Some(self.host.clock().now());
                }
                Some(changed)
            }
            Err(error) => {
                let _ = reply.send(Err(error));
                None
            }
        }
    }
}

fn has_holds(prepared: &Prepared) -> bool {
    prepared.unpaused_holds().next().is_some()
}
