//! What the stream logs of its progress.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weirhouse_ledger::{Time, ViewName};

use super::Stream;
use crate::status::{Board, Counts, Notice, ViewStatus, now};

const REPORT_EVERY: Duration = Duration::from_millis(400);
const VERIFY_EVERY: Duration = Duration::from_secs(5);
const SUMMARY_EVERY: Duration = Duration::from_secs(60);
/// How long a warning that keeps coming is left out of the log.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Log {
    board: Arc<Board>,
    pub messages: usize,
    pub rows: u64,
    report_at: Time,
    verify_at: Time,
    summary_at: Time,
    warned: BTreeMap<&'static str, Instant>,
    /// The views in trouble: the start of each one's reason, and when that was last said.
    troubled: BTreeMap<ViewName, (String, Time)>,
}

impl Log {
    pub fn new(board: Arc<Board>) -> Self {
        Self {
            board,
            ..Self::default()
        }
    }

    /// Logs a failed request to Kafka, unless one of its kind just was.
    pub fn kafka<T>(
        &mut self,
        what: &'static str,
        result: Result<T, weirhouse_kafka::Error>,
    ) -> Option<T> {
        let repeated = self
            .warned
            .get(what)
            .is_some_and(|at| at.elapsed() < REPEAT_AFTER);
        if let Err(error) = &result {
            self.board.note_error(Notice {
                at: now(),
                reason: format!("{what}: {error}"),
                ..Notice::default()
            });
        }
        match &result {
            Err(error) if repeated => tracing::debug!(%error, "{what}"),
            Err(error) => {
                self.warned.insert(what, Instant::now());
                tracing::warn!(%error, "{what}");
            }
            Ok(_) => {}
        }
        result.ok()
    }

    fn summarise(&mut self) {
        if self.messages > 0 || self.rows > 0 {
            tracing::info!(
                messages = std::mem::take(&mut self.messages),
                rows = std::mem::take(&mut self.rows),
                "progress"
            );
        }
    }
}

impl Stream {
    pub(super) fn report(&mut self) {
        let now = self.now();
        if now < self.progress.report_at {
            return;
        }
        self.progress.report_at = now + REPORT_EVERY;
        if now >= self.progress.summary_at {
            self.progress.summary_at = now + SUMMARY_EVERY;
            self.progress.summarise();
        }
        if now >= self.progress.verify_at && self.stop_by.is_none() {
            (0..self.topics.len()).for_each(|topic| _ = self.verify_topic(topic));
            self.progress.verify_at = self.now() + VERIFY_EVERY;
        }
        let troubles = self.topics.iter().flat_map(|topic| {
            topic
                .ledger
                .troubles()
                .into_iter()
                .map(|trouble| (topic.name.clone(), trouble))
        });
        let mut troubles: Vec<_> = troubles.collect();
        troubles.sort_by_key(|(_, trouble)| (trouble.view.clone(), !trouble.held));
        troubles.dedup_by_key(|(_, trouble)| trouble.view.clone());
        self.publish(&troubles);
        let mut before = std::mem::take(&mut self.progress.troubled);
        for (topic, trouble) in troubles {
            let gist: String = trouble
                .reason
                .chars()
                .filter(|char| !char.is_ascii_digit())
                .take(40)
                .collect();
            let said = before
                .remove(&trouble.view)
                .filter(|(said, at)| *said == gist && now < *at + REPEAT_AFTER);
            let (view, partition, offset, reason) = (
                &*trouble.view,
                trouble.partition,
                trouble.offset,
                &trouble.reason,
            );
            match said {
                None if trouble.held => {
                    tracing::error!(view, topic, partition, offset, reason, "the view is held")
                }
                None => {
                    tracing::warn!(
                        view,
                        topic,
                        partition,
                        offset,
                        reason,
                        "the view is waiting, and will try again"
                    )
                }
                Some(_) => {}
            }
            self.progress
                .troubled
                .insert(trouble.view, said.unwrap_or((gist, now)));
        }
        before.keys().for_each(|view| {
            tracing::info!(view = &**view, "the view is no longer held or waiting here")
        });
    }

    pub(super) fn log_totals(&self) {
        let status = self.board.edit();
        for ViewStatus { name, counts, .. } in &status.views {
            let Counts {
                messages,
                rows_out,
                plugin_seconds,
                encode_seconds,
                ..
            } = counts;
            let rejected = counts.messages_rejected + counts.rows_rejected;
            tracing::info!(
                view = name,
                messages,
                rows_out,
                rejected,
                plugin_seconds,
                encode_seconds,
                "totals"
            );
        }
        tracing::info!(
            messages = status.messages,
            commits = status.commits,
            decode_seconds = status.decode_seconds,
            "stopped"
        );
    }

    /// Says from which offsets each view's present version applies.
    pub(super) fn log_versions(&self) {
        for (topic, view) in self
            .topics
            .iter()
            .flat_map(|topic| self.program.views.iter().map(move |view| (topic, view)))
        {
            let offsets = topic
                .ledger
                .partitions()
                .filter_map(|(partition, metadata)| {
                    let cursor = metadata?.cursors.get(&view.name)?;
                    let open = cursor
                        .open
                        .as_ref()
                        .and_then(|open| open.manifest.range(partition));
                    Some(format!(
                        "{partition}:{}",
                        open.map_or(cursor.offset, |range| range.end)
                    ))
                });
            let (from, version) = (
                offsets.collect::<Vec<_>>().join(" "),
                format!("{:016x}", view.fingerprint),
            );
            tracing::info!(
                view = &*view.name,
                version,
                paused = view.config.paused,
                topic = topic.name,
                from,
                "reloaded"
            );
        }
    }
}
