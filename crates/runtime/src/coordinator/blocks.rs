//! The rows of open blocks: encoding, replaying and inserting them, each as a task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::SetOnce;
use tracing::Instrument;
use weirhouse_ledger::{Generations, Manifest, Time};
use weirhouse_model::{BlockId, Failure, FailureKind, ViewName};

use super::StreamLedger;
use super::event::{LedgerEvent, Mailbox};
use crate::Host;
use crate::group::Cluster;
use crate::prepare::Prepared;
use crate::replay::ReplayRequest;
use crate::scheduler::Flow;
use crate::sink::{BlockRows, DeadLetterTable, InsertError, Payload, Receipt, Rows, encode_block};
use crate::telemetry::StreamTelemetry;

/// Past this age, other inserts may have pushed a block's token out of a table's deduplication window.
const OLD_BLOCK: Duration = Duration::from_secs(1800);

/// One view's part in a block.
struct Part {
    manifest: Arc<Manifest>,
    /// Set once a worker has encoded it.
    payload: Arc<SetOnce<Result<Payload, Failure>>>,
    /// When the insert that is in flight began.
    inserting_since: Option<Time>,
}

/// An insert that has had no reply yet.
pub(super) struct InsertInFlight<'a> {
    pub manifest: &'a Manifest,
    pub since: Time,
}

/// Keeps each view's encoded part of each open block, until the ledger discards it.
pub(super) struct Blocks {
    host: Arc<Host>,
    cluster: Arc<dyn Cluster>,
    telemetry: Arc<StreamTelemetry>,
    dead_letters: Arc<DeadLetterTable>,
    /// The queue on which the workers encode this stream's blocks.
    encoding: Flow,
    parts: BTreeMap<(BlockId, ViewName), Part>,
    /// When the first insert began that lost its connection, for the parts that are not stored yet.
    cut_short_at: BTreeMap<(BlockId, ViewName), Time>,
    /// The parts that are not stored yet, and have failed in a way that a changed table could explain.
    in_doubt: BTreeSet<(BlockId, ViewName)>,
    /// The parts that ClickHouse has refused for some of their rows, and that no attempt since may have stored.
    refused: BTreeSet<(BlockId, ViewName)>,
    /// For each view, the rows that ClickHouse has refused since the last block of which it took most.
    consecutive_refusals: BTreeMap<ViewName, u64>,
}

fn describe_ranges(manifest: &Manifest) -> String {
    let ranges: Vec<String> = manifest.ranges.iter().map(ToString::to_string).collect();
    ranges.join(" ")
}

impl Blocks {
    pub(super) fn new(
        host: Arc<Host>,
        cluster: Arc<dyn Cluster>,
        telemetry: Arc<StreamTelemetry>,
        dead_letters: Arc<DeadLetterTable>,
        stream: Arc<str>,
    ) -> Self {
        Self {
            encoding: Flow::new(host.services().workers.clone(), stream),
            host,
            cluster,
            telemetry,
            dead_letters,
            parts: BTreeMap::new(),
            cut_short_at: BTreeMap::new(),
            in_doubt: BTreeSet::new(),
            refused: BTreeSet::new(),
            consecutive_refusals: BTreeMap::new(),
        }
    }

    fn add_part(
        &mut self,
        manifest: &Arc<Manifest>,
        view: ViewName,
    ) -> Arc<SetOnce<Result<Payload, Failure>>> {
        let payload = Arc::new(SetOnce::new());
        let part = Part {
            manifest: manifest.clone(),
            payload: payload.clone(),
            inserting_since: None,
        };
        self.parts.insert((manifest.id, view), part);
        payload
    }

    /// Starts encoding a sealed block for each of its views, while its manifest is being committed.
    pub(super) fn seal(
        &mut self,
        manifest: &Arc<Manifest>,
        views: Arc<[ViewName]>,
        slices: Vec<Rows>,
        prepared: &Prepared,
        mailbox: &mut Mailbox,
    ) {
        tracing::debug!(block = %manifest.id, ranges = describe_ranges(manifest), ?views, "sealed");
        let rows = BlockRows {
            id: manifest.id,
            program: prepared.program.only(&views),
            is_read_alone: prepared.is_read_alone(&views),
            was_refused: false,
            missed_by: views,
            slices,
        };
        for (view, encoded) in encode_block(&self.host, &self.dead_letters, &self.encoding, rows) {
            let payload = self.add_part(manifest, view);
            mailbox.spawn_quiet(async move { _ = payload.set(encoded.await) });
        }
    }

    /// Starts a task for each of `views`, which makes its rows of an open block again from Kafka.
    ///
    /// Each view comes with the fingerprint of the version that began the block. `missed_by` is all
    /// views that have the block open, which its dead letters name.
    pub(super) fn replay(
        &self,
        manifest: &Arc<Manifest>,
        views: Vec<(ViewName, u64)>,
        missed_by: Arc<[ViewName]>,
        prepared: &Arc<Prepared>,
        ledger: &StreamLedger,
        mailbox: &mut Mailbox,
    ) {
        let block = manifest.id;
        let names: Vec<&ViewName> = views.iter().map(|(name, _)| name).collect();
        tracing::info!(
            %block,
            ranges = describe_ranges(manifest),
            views = ?names,
            "reading an open block again"
        );
        let sealed_at = Duration::from_secs(manifest.sealed_at);
        if self.host.clock().now() > sealed_at.saturating_add(OLD_BLOCK) {
            tracing::warn!(
                %block,
                "the block is over 30 minutes old; if it was stored before, and its token has left \
                 the table's deduplication window, its rows are stored twice"
            );
        }

        let mut topic_ids = manifest.topic_ids.clone();
        for range in &manifest.ranges {
            let topic = range.partition.topic;
            topic_ids
                .entry(topic)
                .or_insert_with(|| ledger.topic_id(topic).unwrap_or_default());
        }

        for (view, fingerprint) in views {
            let request = ReplayRequest {
                host: self.host.clone(),
                cluster: self.cluster.clone(),
                prepared: prepared.clone(),
                manifest: manifest.clone(),
                topic_ids: topic_ids.clone(),
                missed_by: missed_by.clone(),
                are_tables_in_doubt: self.in_doubt.contains(&(block, view.clone())),
                has_refused_rows: self.refused.contains(&(block, view.clone())),
                refused_before: self.consecutive_refusals.get(&view).copied().unwrap_or(0),
                account: self
                    .host
                    .budget()
                    .open_account(self.telemetry.buffered_bytes()),
            };
            mailbox.spawn(async move {
                let result = request.run(&view, fingerprint).await.map(Box::new);
                LedgerEvent::Replayed {
                    block,
                    view,
                    result,
                }
                .into()
            });
        }
    }

    pub(super) fn keep_replayed(
        &mut self,
        manifest: &Arc<Manifest>,
        view: ViewName,
        payload: Payload,
    ) {
        let _ = self.add_part(manifest, view).set(Ok(payload));
    }

    pub(super) fn discard(&mut self, block: BlockId, view: ViewName) {
        self.parts.remove(&(block, view));
    }

    /// Starts a task that waits for the view's part to be encoded, and sends it. `generations` says
    /// which deduplication token each INSERT uses.
    pub(super) fn insert(
        &mut self,
        block: BlockId,
        view: ViewName,
        generations: Generations,
        mailbox: &mut Mailbox,
    ) {
        let part = self
            .parts
            .get_mut(&(block, view.clone()))
            .expect("the ledger inserts only rows that it has not discarded");
        part.inserting_since = Some(self.host.clock().now());
        let payload = part.payload.clone();
        let sink = self.host.services().sink.clone();
        let span = tracing::info_span!("insert", %block, view = &*view);
        let send = async move {
            let result = match payload.wait().await {
                Ok(payload) => payload.send(&*sink, &generations).await,
                Err(failure) => Err(failure.clone().into()),
            };
            LedgerEvent::Inserted {
                block,
                view,
                result,
            }
            .into()
        };
        mailbox.spawn(send.instrument(span));
    }

    /// Counts and logs what came of an insert.
    pub(super) fn finish_insert(
        &mut self,
        block: BlockId,
        view: &ViewName,
        result: &Result<Receipt, InsertError>,
        mailbox: &mut Mailbox,
    ) {
        let key = (block, view.clone());
        let Some(part) = self.parts.get_mut(&key) else {
            return;
        };
        let now = self.host.clock().now();
        let began = part.inserting_since.take().unwrap_or(now);
        let manifest = part.manifest.clone();

        match result {
            Ok(receipt) => {
                tracing::debug!(%block, view = &**view, rows = receipt.counts.rows_out, "inserted");
                self.telemetry
                    .record_stored_block(view, receipt, now - began);
                self.in_doubt.remove(&key);
                self.refused.remove(&key);
                self.count_refused_rows(view, receipt);
                if receipt.cut_short {
                    self.cut_short_at.entry(key.clone()).or_insert(began);
                }
                if let Some(cut_short_at) = self.cut_short_at.remove(&key) {
                    mailbox.spawn_quiet(warn_if_restarted(
                        self.host.clone(),
                        cut_short_at,
                        view.clone(),
                        manifest,
                    ));
                }
            }
            Err(error) => {
                if matches!(error.failure.kind, FailureKind::TokenSpent { .. }) {
                    tracing::warn!(
                        view = &**view,
                        ranges = describe_ranges(&manifest),
                        reason = error.failure.reason,
                        "a storage error may have spent the token; these rows get a new one, \
                         and may be stored twice"
                    );
                }
                if error.failure.kind != FailureKind::TryAgain {
                    self.in_doubt.insert(key.clone());
                }
                if error.failure.kind == FailureKind::RowsRefused {
                    self.refused.insert(key.clone());
                } else if !error.failure.holds() {
                    self.refused.remove(&key);
                }
                if error.cut_short {
                    self.cut_short_at.entry(key).or_insert(began);
                }
            }
        }
    }

    /// On a quiet topic a block has only a row or two, so it takes several to show that most rows fail.
    fn count_refused_rows(&mut self, view: &ViewName, receipt: &Receipt) {
        if receipt.rows_refused * 2 > receipt.counts.rows_in {
            *self.consecutive_refusals.entry(view.clone()).or_default() += receipt.rows_refused;
        } else if receipt.counts.rows_in > 0 {
            self.consecutive_refusals.remove(view);
        }
    }

    pub(super) fn oldest_insert(&self, view: &ViewName) -> Option<InsertInFlight<'_>> {
        let parts = self.parts.iter().filter(|((_, other), _)| other == view);
        let inserts = parts.filter_map(|(_, part)| {
            Some(InsertInFlight {
                manifest: &part.manifest,
                since: part.inserting_since?,
            })
        });
        inserts.min_by_key(|insert| insert.since)
    }
}

/// Warns if ClickHouse has restarted since an insert began that lost its connection.
///
/// A table that is not replicated records a deduplication token before the rows are in place, so a
/// restart in between loses them.
async fn warn_if_restarted(host: Arc<Host>, since: Time, view: ViewName, manifest: Arc<Manifest>) {
    let Ok(uptime) = host.services().sink.uptime().await else {
        return;
    };
    if uptime <= host.clock().now() - since {
        tracing::warn!(
            view = &*view,
            ranges = describe_ranges(&manifest),
            "ClickHouse restarted under an insert into a table that is not replicated; \
             check that these rows are there"
        );
    }
}
