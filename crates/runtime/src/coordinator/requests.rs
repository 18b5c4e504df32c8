//! The ledger's requests to Kafka. Each runs as a task, and its reply comes back as an event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join;
use weirhouse_ledger::Time;
use weirhouse_model::{Commit, Start, TopicId, TopicName, TopicPartition};

use super::StreamLedger;
use super::event::{Event, LedgerEvent, Mailbox, Reply};
use crate::group::{Cluster, available_offsets, read_group_offsets};

pub(super) struct Requests {
    cluster: Arc<dyn Cluster>,
    is_in_flight: bool,
    /// Since when no survey or commit has succeeded, while one was wanted.
    unanswered_since: Option<Time>,
    /// The topics that have been read into a block since their ids were last checked.
    unverified: BTreeSet<TopicName>,
}

impl Requests {
    pub fn new(cluster: Arc<dyn Cluster>) -> Self {
        Self {
            cluster,
            is_in_flight: false,
            unanswered_since: None,
            unverified: BTreeSet::new(),
        }
    }

    /// Whether the ledger waits for a survey's or a commit's reply.
    pub fn is_in_flight(&self) -> bool {
        self.is_in_flight
    }

    pub fn unanswered_since(&self) -> Option<Time> {
        self.unanswered_since
    }

    /// A fetch carries on at its old offset in a recreated topic. So these topics' ids are checked with the
    /// next commit, which is what allows their blocks to be inserted.
    pub fn require_verification(&mut self, topics: impl Iterator<Item = TopicName>) {
        self.unverified.extend(topics);
    }

    fn begin(&mut self, now: Time) {
        self.is_in_flight = true;
        self.unanswered_since.get_or_insert(now);
    }

    pub fn finish(&mut self, reply: &Reply) {
        self.is_in_flight = false;
        match reply {
            Reply::Committed(Ok(())) => {
                self.unverified.clear();
                self.unanswered_since = None;
            }
            Reply::Surveyed(Ok(_)) => self.unanswered_since = None,
            _ => {}
        }
    }

    pub fn survey(&mut self, now: Time, topics: Vec<TopicName>, mailbox: &mut Mailbox) {
        self.begin(now);
        let cluster = self.cluster.clone();
        mailbox.spawn(async move {
            Event::Reply(Reply::Surveyed(read_group_offsets(&*cluster, topics).await))
        });
    }

    pub fn commit(
        &mut self,
        now: Time,
        commits: Vec<Commit>,
        ledger: &StreamLedger,
        mailbox: &mut Mailbox,
    ) {
        self.begin(now);
        let topics = commits.iter().map(|commit| commit.partition.topic);
        let unverified = topics.filter(|topic| self.unverified.contains(topic));
        let expected_ids = unverified
            .map(|topic| (topic, ledger.topic_id(topic).unwrap_or_default()))
            .collect();
        let cluster = self.cluster.clone();
        mailbox.spawn(async move {
            Event::Reply(verify_and_commit(&*cluster, expected_ids, commits).await)
        });
    }

    /// The ledger does not wait for this one.
    pub fn locate(&self, start: Start, partitions: Vec<TopicPartition>, mailbox: &mut Mailbox) {
        let cluster = self.cluster.clone();
        mailbox.spawn(async move {
            let topics = cluster
                .describe_topics(partitions.iter().map(|partition| partition.topic).collect())
                .await;
            let offsets =
                available_offsets(&*cluster, &topics.unwrap_or_default(), &partitions, start).await;
            LedgerEvent::Located {
                start,
                partitions,
                offsets,
            }
            .into()
        });
    }
}

/// The two requests go together, to save each block a round trip. That is safe, since the ledger takes a failed
/// commit for one that may have landed, and metadata with a recreated topic's old id is ignored.
async fn verify_and_commit(
    cluster: &dyn Cluster,
    expected_ids: BTreeMap<TopicName, TopicId>,
    commits: Vec<Commit>,
) -> Reply {
    if expected_ids.is_empty() {
        return Reply::Committed(cluster.commit(commits).await);
    }
    let names = expected_ids.keys().copied().collect();
    let (described, committed) =
        join(cluster.describe_topics(names), cluster.commit(commits)).await;
    let topics = match described {
        Ok(topics) => topics,
        Err(error) => return Reply::Unverified(Some(error)),
    };
    for (name, expected_id) in expected_ids {
        if !matches!(topics.get(&name), Some(Ok(topic)) if !topic.id.differs_from(expected_id)) {
            return Reply::Unverified(None);
        }
    }
    Reply::Committed(committed)
}
