//! Asks Kafka for a stream's topics and lag every few seconds, so that its coordinator never has to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use weirhouse_kafka::Error;
use weirhouse_ledger::Time;
use weirhouse_model::{TopicName, TopicPartition};

use super::{StreamTelemetry, ViewStatus, Watermarks};
use crate::Host;
use crate::group::{Cluster, Topics};

const ROUND_EVERY: Duration = Duration::from_secs(2);
/// Between two warnings about one view's retention, and between two readings of a topic's.
const RETENTION_EVERY: Duration = Duration::from_secs(300);

/// What the group has told this host.
#[derive(Clone, Default)]
pub(crate) struct Assignment {
    /// Those that it has asked for.
    pub topics: Vec<TopicName>,
    pub partitions: BTreeSet<TopicPartition>,
    pub is_in_group: bool,
}

/// What Kafka said in one round.
pub(crate) struct Observation {
    pub topics: Topics,
    /// The assigned partitions whose leader did not answer, or that have none.
    pub unanswered: Vec<TopicPartition>,
    /// The group has let this host in, although it has told it nothing. Under KIP-848 a member with
    /// no partition hears nothing.
    pub is_standby: bool,
}

pub(crate) struct Monitor {
    host: Arc<Host>,
    cluster: Arc<dyn Cluster>,
    telemetry: Arc<StreamTelemetry>,
    watermarks: Watermarks,
    retention_read_at: Time,
    /// The cursors that were behind in the last round, with no known age or already standing still.
    standing_cursors: BTreeSet<(TopicPartition, i64)>,
    warned_at: BTreeMap<String, Time>,
}

impl Monitor {
    pub(crate) fn new(
        host: Arc<Host>,
        cluster: Arc<dyn Cluster>,
        telemetry: Arc<StreamTelemetry>,
    ) -> Self {
        Self {
            retention_read_at: host.clock().now(),
            host,
            cluster,
            telemetry,
            watermarks: Watermarks::default(),
            standing_cursors: BTreeSet::new(),
            warned_at: BTreeMap::new(),
        }
    }

    /// Runs until the assignment's sender is dropped.
    pub(crate) async fn run(
        mut self,
        mut assignment: watch::Receiver<Assignment>,
        report: impl Fn(Result<Observation, Error>),
    ) {
        let clock = self.host.clock();
        loop {
            let current = assignment.borrow_and_update().clone();
            let observation = self.observe(&current).await;
            let kafka_answers = observation.is_ok();
            self.telemetry.set_watermarks(self.watermarks.clone());
            report(observation);

            let views = self.telemetry.views();
            self.telemetry.record_sample(&views);
            self.warn_of_retention(&views);
            if kafka_answers {
                self.read_ages(&views).await;
            }
            tokio::select! {
                biased;
                changed = assignment.changed() => if changed.is_err() { return },
                () = clock.sleep(ROUND_EVERY) => {}
            }
        }
    }

    async fn observe(&mut self, assignment: &Assignment) -> Result<Observation, Error> {
        let clock = self.host.clock();
        if clock.now() > self.retention_read_at + RETENTION_EVERY {
            self.retention_read_at = clock.now();
            self.watermarks.forget_retention();
        }
        self.telemetry
            .report_member_id(self.cluster.member_id().await);
        let topics = self
            .cluster
            .describe_topics(assignment.topics.clone())
            .await?;
        let partitions: Vec<TopicPartition> = assignment.partitions.iter().copied().collect();
        let unanswered = self
            .watermarks
            .read_bounds(&*self.cluster, &topics, &partitions, clock.time_of_day())
            .await;
        let is_standby =
            !assignment.is_in_group && self.cluster.is_member_without_assignment().await;
        Ok(Observation {
            topics,
            unanswered,
            is_standby,
        })
    }

    /// Finds how old the oldest unstored message is, where the coordinator cannot say. That costs a
    /// fetch, so it is done only for a cursor that is behind and has not moved since the last round.
    async fn read_ages(&mut self, views: &[ViewStatus]) {
        let mut behind = BTreeSet::new();
        let mut wanted = BTreeSet::new();
        for cursor in views.iter().flat_map(|view| &view.cursors) {
            let position = (cursor.topic_partition(), cursor.offset);
            if cursor.lag == 0 || cursor.lag_unknown {
                continue;
            }
            if self.standing_cursors.contains(&position) {
                wanted.insert(position);
                behind.insert(position);
            } else if cursor.oldest_at.is_none() {
                behind.insert(position);
            }
        }
        self.standing_cursors = behind;
        self.watermarks.read_timestamps(&self.host, &wanted).await;
        if !wanted.is_empty() {
            self.telemetry.set_watermarks(self.watermarks.clone());
        }
    }

    fn warn_of_retention(&mut self, views: &[ViewStatus]) {
        let now = self.host.clock().now();
        for view in views {
            let cursor_at_risk = view
                .cursors
                .iter()
                .find(|cursor| cursor.retention.is_some());
            let Some(cursor) = cursor_at_risk else {
                continue;
            };
            if let Some(&warned_at) = self.warned_at.get(&view.name)
                && now < warned_at + RETENTION_EVERY
            {
                continue;
            }

            self.warned_at.insert(view.name.clone(), now);
            tracing::warn!(
                view = view.name,
                topic = cursor.topic,
                partition = cursor.partition,
                reason = cursor.retention,
                "retention is overtaking the view; resume or fix it, or raise the topic's retention"
            );
        }
    }
}
