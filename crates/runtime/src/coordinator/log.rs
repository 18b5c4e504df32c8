//! What a stream logs of its progress and its troubles, without repeating itself.

use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_kafka::Error;
use weirhouse_ledger::{EditRequests, Time};
use weirhouse_model::{TopicName, ViewName};

use super::StreamLedger;
use super::health::Hindrance;
use crate::prepare::Prepared;
use crate::telemetry::{State, StreamStatus};

const SUMMARY_EVERY: Duration = Duration::from_secs(60);
/// How long a warning that keeps coming is left out of the log.
const REPEAT_AFTER: Duration = Duration::from_secs(30);
/// Two reasons that begin with this much of the same text count as one.
const GIST_CHARACTERS: usize = 60;

struct LoggedReason {
    /// The start of the reason, without the numbers that change from one attempt to the next.
    gist: String,
    logged_at: Time,
}

#[derive(Default)]
pub(super) struct StreamLog {
    messages: usize,
    rows: u64,
    summary_at: Time,
    kafka_warned_at: BTreeMap<&'static str, Time>,
    hindered_views: BTreeMap<ViewName, LoggedReason>,
}

impl StreamLog {
    pub(super) fn count(&mut self, messages: usize, rows: u64) {
        self.messages += messages;
        self.rows += rows;
    }

    pub(super) fn summarise(&mut self, now: Time) {
        if now < self.summary_at {
            return;
        }
        self.summary_at = now + SUMMARY_EVERY;
        if self.messages > 0 || self.rows > 0 {
            tracing::info!(messages = self.messages, rows = self.rows, "progress");
            self.messages = 0;
            self.rows = 0;
        }
    }

    pub(super) fn kafka_error(&mut self, now: Time, summary: &'static str, error: &Error) {
        if self
            .kafka_warned_at
            .get(summary)
            .is_some_and(|warned_at| now < *warned_at + REPEAT_AFTER)
        {
            tracing::debug!(%error, "{summary}");
        } else {
            self.kafka_warned_at.insert(summary, now);
            tracing::warn!(%error, "{summary}");
        }
    }

    pub(super) fn view_state(&mut self, now: Time, name: &ViewName, hindrance: Option<&Hindrance>) {
        let view = &**name;
        let Some(Hindrance { state, notice }) = hindrance else {
            if self.hindered_views.remove(name).is_some() {
                tracing::info!(view, "the view is no longer held or waiting on this host");
            }
            return;
        };

        let gist: String = notice
            .reason
            .chars()
            .filter(|character| !character.is_ascii_digit())
            .take(GIST_CHARACTERS)
            .collect();
        if self
            .hindered_views
            .get(name)
            .is_some_and(|logged| logged.gist == gist && now < logged.logged_at + REPEAT_AFTER)
        {
            return;
        }
        self.hindered_views.insert(
            name.clone(),
            LoggedReason {
                gist,
                logged_at: now,
            },
        );

        if *state == State::Held {
            tracing::error!(
                view,
                topic = notice.topic,
                partition = notice.partition,
                offset = notice.offset,
                reason = notice.reason,
                "the view is held"
            );
        } else {
            tracing::warn!(
                view,
                topic = notice.topic,
                partition = notice.partition,
                offset = notice.offset,
                reason = notice.reason,
                "the view is waiting, and will try again"
            );
        }
    }
}

/// Names the topics that a pattern has begun or ceased to match.
pub(super) fn log_topic_changes(before: &Prepared, after: &Prepared) {
    for topic in &after.config.topics {
        if !before.config.topics.contains(topic) {
            tracing::info!(topic = topic.as_str(), "a new topic matches the pattern");
        }
    }
    for topic in &before.config.topics {
        if !after.config.topics.contains(topic) {
            tracing::info!(topic = topic.as_str(), "a topic is gone, and is let go");
        }
    }
}

/// Says what operators now ask of this host's partitions, in a line for each view and kind of edit.
pub(super) fn log_edit_requests(requests: &EditRequests, ledger: &StreamLedger) {
    let mut partition_counts = BTreeMap::<_, usize>::new();
    for (partition, metadata) in ledger.partitions() {
        if let Some(request) = requests.get(&partition)
            && metadata.is_some_and(|metadata| request.is_next_for(metadata))
        {
            let edit = (request.view(), request.kind());
            *partition_counts.entry(edit).or_default() += 1;
        }
    }
    for ((view, kind), partitions) in partition_counts {
        tracing::info!(
            view = &**view,
            edit = kind.name(),
            partitions,
            "an operator edits the view's cursors"
        );
    }
}

/// Says from which offsets each view's present version applies.
pub(super) fn log_versions(prepared: &Prepared, ledger: &StreamLedger) {
    for view in &prepared.program.views {
        for topic in &prepared.config.topics {
            let offsets = next_block_offsets(ledger, &view.name, *topic);
            tracing::info!(
                view = &*view.name,
                version = format!("{:016x}", view.version),
                paused = view.config.paused,
                topic = topic.as_str(),
                from = offsets.join(" "),
                "reloaded"
            );
        }
    }
}

/// Where the view's next block begins in each partition of a topic, as `partition:offset`.
fn next_block_offsets(ledger: &StreamLedger, view: &ViewName, topic: TopicName) -> Vec<String> {
    let mut offsets = Vec::new();
    for (partition, metadata) in ledger.partitions() {
        if partition.topic == topic
            && let Some(metadata) = metadata
            && let Some(cursor) = metadata.cursors.get(view)
        {
            let open_range = cursor
                .open
                .as_ref()
                .and_then(|open| open.manifest.range(partition));
            let offset = open_range.map_or(cursor.offset, |range| range.end);
            offsets.push(format!("{}:{offset}", partition.index));
        }
    }
    offsets
}

pub(super) fn log_totals(status: &StreamStatus) {
    for view in &status.views {
        tracing::info!(
            view = view.name,
            messages = view.counts.messages,
            rows_out = view.counts.rows_out,
            rejected = view.counts.messages_rejected + view.counts.rows_rejected,
            plugin_seconds = view.counts.plugin_seconds,
            encode_seconds = view.counts.encode_seconds,
            "totals"
        );
    }
    tracing::info!(
        messages = status.messages,
        commits = status.commits,
        decode_seconds = status.decode_seconds,
        step_seconds = status.step_seconds,
        "stopped"
    );
}
