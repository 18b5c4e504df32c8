//! Keeps a stream's status and log up to date with what its coordinator sees.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use weirhouse_kafka::Error;
use weirhouse_ledger::{Time, Vanished};
use weirhouse_model::{TopicPartition, ViewName};

use super::StreamLedger;
use super::blocks::Blocks;
use super::health::{Health, NO_ANSWER, ViewFacts};
use super::log::{StreamLog, log_totals};
use crate::Clock;
use crate::prepare::Prepared;
use crate::reader::Processed;
use crate::sink::Receipt;
use crate::telemetry::{CursorStatus, Notice, Observation, State, StreamTelemetry, ViewReport};

/// A batch that a view has read and not yet stored.
struct UnstoredBatch {
    end: i64,
    /// The Kafka timestamp of its first message.
    oldest_at: f64,
}

/// The coordinator's parts that a report is made from.
pub(super) struct Snapshot<'a> {
    pub prepared: &'a Prepared,
    pub ledger: &'a StreamLedger,
    pub blocks: &'a Blocks,
    pub is_in_group: bool,
    pub requests_unanswered_since: Option<Time>,
}

pub(super) struct Reporter {
    clock: Clock,
    telemetry: Arc<StreamTelemetry>,
    health: Health,
    log: StreamLog,
    /// In offset order. The first batch gives the age of the view's oldest unstored message.
    unstored: BTreeMap<(ViewName, TopicPartition), VecDeque<UnstoredBatch>>,
    /// When the stream as a whole last had no trouble, or started.
    untroubled_at: Time,
}

impl Reporter {
    pub(super) fn new(clock: Clock, telemetry: Arc<StreamTelemetry>, prepared: &Prepared) -> Self {
        telemetry.report_decoder(&prepared.config.decode);
        Self {
            clock,
            telemetry,
            health: Health::new(clock, prepared),
            log: StreamLog::default(),
            unstored: BTreeMap::new(),
            untroubled_at: clock.now(),
        }
    }

    pub(super) fn kafka_error(&mut self, summary: &'static str, error: &Error) {
        self.telemetry.record_error(Notice::new(
            self.clock.time_of_day(),
            format!("{summary}: {error}"),
        ));
        self.health.record_kafka_error(error);
        self.log.kafka_error(self.clock.now(), summary, error);
    }

    /// An error of the group's client, which goes on trying.
    pub(super) fn group_error(&mut self, error: &Error) {
        let summary = if error.is_refused_join() {
            "this host cannot join its consumer group, and loads nothing"
        } else {
            "a connection failed"
        };
        self.kafka_error(summary, error);
    }

    pub(super) fn observation(&mut self, observation: &Observation) {
        self.health.record_observation(observation);
    }

    pub(super) fn assignment(&mut self) {
        self.telemetry.record_rebalance();
        self.health.record_assignment();
    }

    pub(super) fn revoke(&mut self) {
        self.health.record_revoke();
        self.telemetry.record_rebalance();
    }

    pub(super) fn commit(&mut self, result: &Result<(), Error>) {
        self.telemetry.record_commit(result);
        self.health.record_commit(result);
        if let Err(error) = result {
            self.kafka_error("a commit failed, and will be sent again", error);
        }
    }

    /// Reports that Kafka has truncated offsets whose rows a view had stored.
    pub(super) fn vanished(&self, Vanished { view, range }: &Vanished) {
        let reason = format!(
            "Kafka has lost the end of the log: offsets {} to {} were stored, and no longer \
             exist. Their rows stay in the table, and the view reads the new messages from \
             offset {0}",
            range.start,
            range.end - 1
        );
        tracing::warn!(
            view = &**view,
            topic = range.partition.topic.as_str(),
            partition = range.partition.index,
            "{reason}"
        );
        let mut notice = Notice::new(self.clock.time_of_day(), reason).on(range.partition);
        notice.view = Some(view.to_string());
        notice.offset = Some(range.start);
        self.telemetry.record_error(notice);
    }

    /// Forgets the batches that these views had read after `from`, since the new lane reads them again.
    pub(super) fn lane_started(
        &mut self,
        partition: TopicPartition,
        from: i64,
        views: &[ViewName],
    ) {
        tracing::debug!(
            topic = partition.topic.as_str(),
            partition = partition.index,
            from,
            ?views,
            "reading"
        );
        for view in views {
            if let Some(batches) = self.unstored.get_mut(&(view.clone(), partition)) {
                batches.retain(|batch| batch.end <= from);
            }
        }
    }

    pub(super) fn batch(
        &mut self,
        partition: TopicPartition,
        views: &[ViewName],
        batch: &Processed,
    ) {
        tracing::debug!(
            partition = partition.index,
            end = batch.end,
            messages = batch.messages,
            "batch"
        );
        let Some(rows) = &batch.output else { return };
        self.log.count(batch.messages, 0);
        self.telemetry.record_batch(batch.messages, &rows.output);
        self.telemetry
            .record_unknown_keys(&rows.output.unknown_keys);
        for (view, output) in views.iter().zip(&rows.output.views) {
            if let Some(oldest_at) = output.oldest_at {
                self.unstored
                    .entry((view.clone(), partition))
                    .or_default()
                    .push_back(UnstoredBatch {
                        end: batch.end,
                        oldest_at,
                    });
            }
        }
    }

    pub(super) fn stored(&mut self, receipt: &Receipt) {
        self.log.count(0, receipt.counts.rows_out);
    }

    /// Works out each view's state and cursors, logs any trouble, and updates the stream's status.
    pub(super) fn publish(&mut self, snapshot: &Snapshot<'_>) {
        let now = self.clock.now();
        self.log.summarise(now);
        self.telemetry
            .report_decoder(&snapshot.prepared.config.decode);
        self.health.record_progress(&self.telemetry.views());
        let stream_trouble = self
            .health
            .stream_trouble(snapshot.is_in_group, snapshot.requests_unanswered_since);
        if stream_trouble.is_none() {
            self.untroubled_at = now;
        }
        // Every start and most rebalances leave a host outside its group for a moment.
        let is_passing = stream_trouble.is_some() && now < self.untroubled_at + NO_ANSWER;

        let stalls = snapshot.ledger.stalls();
        let mut reports = Vec::new();
        for view in &snapshot.prepared.program.views {
            let view_stalls = stalls.iter().filter(|stall| stall.view == view.name);
            let facts = ViewFacts {
                view,
                stall: view_stalls.min_by_key(|stall| !stall.is_held),
                oldest_insert: snapshot.blocks.oldest_insert(&view.name),
                stream_trouble: stream_trouble.as_ref(),
            };
            let is_paused = view.config.paused || snapshot.ledger.is_paused(&view.name);
            let hindrance = if is_paused {
                None
            } else {
                self.health.hindrance(&facts, snapshot.prepared)
            };
            let state = match &hindrance {
                Some(hindrance) => hindrance.state,
                None if is_paused => State::Paused,
                None if snapshot.ledger.is_catching_up(&view.name) => State::CatchingUp,
                None => State::Running,
            };
            if !(is_passing && state == State::Waiting) {
                self.log.view_state(now, &view.name, hindrance.as_ref());
                if let Some(hindrance) = &hindrance {
                    self.telemetry.record_error(hindrance.notice.clone());
                }
            }

            let cursors = self.cursors(&view.name, snapshot.ledger);
            reports.push(ViewReport {
                name: view.name.to_string(),
                version: view.version,
                tables: view.config.table_names(),
                state,
                trouble: hindrance.map(|hindrance| hindrance.notice),
                lacks_cursors: cursors.len() < snapshot.ledger.partitions().count(),
                cursors,
            });
        }

        let is_in_group = snapshot.is_in_group || self.health.is_standby();
        self.telemetry.report_running(
            snapshot.prepared.config.flush,
            is_in_group,
            stream_trouble,
            reports,
        );
    }

    fn cursors(&mut self, view: &ViewName, ledger: &StreamLedger) -> Vec<CursorStatus> {
        let mut cursors = Vec::new();
        for (partition, metadata) in ledger.partitions() {
            let Some(cursor) = metadata.and_then(|metadata| metadata.cursors.get(view)) else {
                continue;
            };
            let mut status = CursorStatus::new(partition, cursor.offset);
            if let Some(batches) = self.unstored.get_mut(&(view.clone(), partition)) {
                batches.retain(|batch| batch.end > cursor.offset);
                status.oldest_at = batches.front().map(|batch| batch.oldest_at);
            }
            cursors.push(status);
        }
        cursors
    }

    pub(super) fn log_totals(&self) {
        log_totals(&self.telemetry.status());
    }
}
