//! Decides whether a view is held or waiting, and why.
//!
//! A view counts as running only while no error stops it, Kafka answers, its inserts get replies, and
//! its cursors move if it is behind.

use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_kafka::{Error, Topic};
use weirhouse_ledger::{Stall, Time};
use weirhouse_model::{TopicName, TopicPartition};
use weirhouse_transform::View;

use super::blocks::InsertInFlight;
use crate::Clock;
use crate::prepare::{NO_MATCHING_TOPIC, Prepared};
use crate::telemetry::{Notice, Observation, State, ViewStatus};

/// How long Kafka or an insert may give no answer before the views are said to wait for it.
pub(super) const NO_ANSWER: Duration = Duration::from_secs(10);
/// How long a view that is behind may store nothing, if that is more than three flush intervals.
const NO_PROGRESS: Duration = Duration::from_secs(30);

/// What keeps a view from running.
pub(super) struct Hindrance {
    pub state: State,
    pub notice: Notice,
}

/// What the other parts of the coordinator know of one view.
pub(super) struct ViewFacts<'a> {
    pub view: &'a View,
    /// Why the ledger says that it is not advancing. A stall that holds the view is preferred.
    pub stall: Option<&'a Stall>,
    pub oldest_insert: Option<InsertInFlight<'a>>,
    pub stream_trouble: Option<&'a Notice>,
}

struct Progress {
    /// The sum of the view's cursor offsets, as a cheap way to see that one has moved.
    cursor_sum: i64,
    /// When a cursor last moved, or the view was last not behind.
    moved_at: Time,
}

pub(super) struct Health {
    clock: Clock,
    kafka_answered_at: Time,
    last_kafka_error: Option<String>,
    /// Why the broker does not keep the metadata of commits.
    refused_metadata: Option<String>,
    /// Whether this host is in the group, and has been given no partition.
    is_standby: bool,
    /// A rebalance takes the partitions for a moment, and is no trouble until it has taken long.
    revoked_at: Option<Time>,
    unreadable_topic: Option<(TopicName, String)>,
    unanswered_partition: Option<TopicPartition>,
    progress: BTreeMap<String, Progress>,
}

/// The first topic that cannot be read, and the text of its error.
fn first_unreadable_topic<E: ToString>(
    topics: &BTreeMap<TopicName, Result<Topic, E>>,
) -> Option<(TopicName, String)> {
    for (name, topic) in topics {
        if let Err(error) = topic {
            return Some((*name, error.to_string()));
        }
    }
    None
}

impl Health {
    pub(super) fn new(clock: Clock, prepared: &Prepared) -> Self {
        Self {
            clock,
            kafka_answered_at: clock.now(),
            last_kafka_error: None,
            refused_metadata: None,
            is_standby: false,
            revoked_at: None,
            unreadable_topic: first_unreadable_topic(&prepared.topics),
            unanswered_partition: None,
            progress: BTreeMap::new(),
        }
    }

    pub(super) fn record_observation(&mut self, observation: &Observation) {
        self.kafka_answered_at = self.clock.now();
        self.is_standby = observation.is_standby;
        self.unreadable_topic = first_unreadable_topic(&observation.topics);
        self.unanswered_partition = observation.unanswered.first().copied();
    }

    pub(super) fn record_kafka_error(&mut self, error: &Error) {
        self.last_kafka_error = Some(error.to_string());
    }

    pub(super) fn record_commit(&mut self, result: &Result<(), Error>) {
        match result {
            Ok(()) => self.refused_metadata = None,
            Err(error) if error.is_refused_metadata() => {
                self.refused_metadata = Some(error.to_string())
            }
            Err(_) => {}
        }
    }

    pub(super) fn record_assignment(&mut self) {
        self.last_kafka_error = None;
    }

    pub(super) fn record_revoke(&mut self) {
        self.revoked_at = Some(self.clock.now());
    }

    fn is_rebalancing(&self) -> bool {
        self.revoked_at
            .is_some_and(|revoked_at| self.overdue(revoked_at, NO_ANSWER).is_none())
    }

    /// Restarts the no-progress timer of each view that has moved, has no lag, or is paused. The lag in
    /// `views` must have been measured.
    pub(super) fn record_progress(&mut self, views: &[ViewStatus]) {
        let now = self.clock.now();
        let mut before = std::mem::take(&mut self.progress);
        for view in views {
            let cursor_sum = view
                .cursors
                .iter()
                .fold(0i64, |sum, cursor| sum.wrapping_add(cursor.offset));
            let progress = match before.remove(&view.name) {
                Some(last)
                    if last.cursor_sum == cursor_sum
                        && view.lag > 0
                        && view.state != State::Paused =>
                {
                    last
                }
                _ => Progress {
                    cursor_sum,
                    moved_at: now,
                },
            };
            self.progress.insert(view.name.clone(), progress);
        }
    }

    pub(super) fn is_standby(&self) -> bool {
        self.is_standby
    }

    fn notice(&self, reason: impl ToString) -> Notice {
        Notice::new(self.clock.time_of_day(), reason)
    }

    /// Seconds since then, if that is longer than the limit.
    fn overdue(&self, since: Time, limit: Duration) -> Option<u64> {
        let age = self.clock.now().saturating_sub(since);
        if age <= limit {
            return None;
        }
        Some(age.as_secs())
    }

    /// What keeps all of the stream's views from running.
    pub(super) fn stream_trouble(
        &self,
        is_in_group: bool,
        requests_unanswered_since: Option<Time>,
    ) -> Option<Notice> {
        let reason = if let Some(seconds) = self.overdue(self.kafka_answered_at, NO_ANSWER) {
            format!("Kafka has not answered for {seconds} s")
        } else if !is_in_group && !self.is_standby && !self.is_rebalancing() {
            "it has not been let into its consumer group".to_owned()
        } else {
            let seconds = self.overdue(requests_unanswered_since?, NO_ANSWER)?;
            format!("Kafka has taken no commit for {seconds} s")
        };
        Some(match &self.last_kafka_error {
            Some(error) => self.notice(format!("{reason}; the last error: {error}")),
            None => self.notice(reason),
        })
    }

    /// The worst thing that keeps a view from running. What needs a person comes first.
    pub(super) fn hindrance(
        &self,
        facts: &ViewFacts<'_>,
        prepared: &Prepared,
    ) -> Option<Hindrance> {
        let mut hindrance = match self.reason_to_hold(facts, prepared) {
            Some(notice) => Hindrance {
                state: State::Held,
                notice,
            },
            None => Hindrance {
                state: State::Waiting,
                notice: self.reason_to_wait(facts, prepared)?,
            },
        };
        hindrance.notice.view = Some(facts.view.name.to_string());
        Some(hindrance)
    }

    fn notice_of_stall(&self, stall: &Stall) -> Notice {
        let mut notice = self.notice(&stall.reason).on(stall.partition);
        notice.offset = stall.offset;
        if let Some(failed_at) = stall.failed_at {
            notice.at -= self.clock.now().saturating_sub(failed_at).as_secs_f64();
        }
        notice
    }

    fn reason_to_hold(&self, facts: &ViewFacts<'_>, prepared: &Prepared) -> Option<Notice> {
        if let Some(hold) = prepared.holds.get(&facts.view.name) {
            return Some(self.notice(hold));
        }
        if let Some(reason) = &self.refused_metadata {
            return Some(self.notice(reason));
        }
        if let Some((topic, reason)) = &self.unreadable_topic {
            return Some(Notice {
                topic: Some(topic.to_string()),
                ..self.notice(reason)
            });
        }
        if let Some(stall) = facts.stall
            && stall.is_held
        {
            return Some(self.notice_of_stall(stall));
        }
        None
    }

    fn reason_to_wait(&self, facts: &ViewFacts<'_>, prepared: &Prepared) -> Option<Notice> {
        if prepared.config.topics.is_empty() {
            return Some(self.notice(NO_MATCHING_TOPIC));
        }
        if let Some(trouble) = facts.stream_trouble {
            return Some(trouble.clone());
        }
        if let Some(stall) = facts.stall {
            return Some(self.notice_of_stall(stall));
        }
        if let Some(insert) = &facts.oldest_insert
            && let Some(seconds) = self.overdue(insert.since, NO_ANSWER)
            && let Some(range) = insert.manifest.ranges.first()
        {
            let reason = format!(
                "its insert has had no reply for {seconds} s; check the server's load, \
                 and ZooKeeper if the table is replicated"
            );
            return Some(Notice {
                offset: Some(range.start),
                ..self.notice(reason).on(range.partition)
            });
        }
        if let Some(partition) = self.unanswered_partition {
            return Some(
                self.notice("the partition has no leader, or its leader does not answer")
                    .on(partition),
            );
        }
        let limit = NO_PROGRESS.max(3 * prepared.config.flush);
        let seconds = self.overdue(self.progress.get(&*facts.view.name)?.moved_at, limit)?;
        Some(self.notice(format!(
            "it is behind, and has stored nothing for {seconds} s"
        )))
    }
}
