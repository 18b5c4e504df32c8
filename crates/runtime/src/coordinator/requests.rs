//! The ledger's requests to Kafka. Each runs as a task, and its reply comes back as an event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_ledger::{LaneId, LogQuestion, Time};
use weirhouse_model::{Commit, Start, TopicName, TopicPartition};

use super::StreamLedger;
use super::commit::CheckedCommit;
use super::event::{Event, LedgerEvent, Mailbox, Reply};
use crate::Host;
use crate::group::{Cluster, available_offsets, read_group_offsets};
use crate::log_check::check_log;

pub(super) struct Requests {
    cluster: Arc<dyn Cluster>,
    is_in_flight: bool,
    /// Since when no lookup or commit has succeeded, while one was wanted.
    unanswered_since: Option<Time>,
    /// The topics that have been read into a block since their ids were last checked.
    unverified: BTreeSet<TopicName>,
    /// The length of the longest metadata that the broker has been seen to keep.
    longest_kept: usize,
    /// The length of the longest metadata in the latest commit.
    longest_sent: usize,
}

impl Requests {
    pub(super) fn new(cluster: Arc<dyn Cluster>) -> Self {
        Self {
            cluster,
            is_in_flight: false,
            unanswered_since: None,
            unverified: BTreeSet::new(),
            longest_kept: 0,
            longest_sent: 0,
        }
    }

    /// Whether the ledger waits for a lookup's or a commit's reply.
    pub(super) fn is_in_flight(&self) -> bool {
        self.is_in_flight
    }

    pub(super) fn unanswered_since(&self) -> Option<Time> {
        self.unanswered_since
    }

    /// Has these topics' ids checked with the next commit, which must succeed before their blocks are
    /// inserted. A fetch carries on at its old offset in a recreated topic, and would not notice.
    pub(super) fn require_verification(&mut self, topics: impl Iterator<Item = TopicName>) {
        self.unverified.extend(topics);
    }

    fn begin(&mut self, now: Time) {
        self.is_in_flight = true;
        self.unanswered_since.get_or_insert(now);
    }

    pub(super) fn finish(&mut self, reply: &Reply) {
        self.is_in_flight = false;
        match reply {
            Reply::Committed(Ok(())) => {
                self.unverified.clear();
                self.longest_kept = self.longest_kept.max(self.longest_sent);
                self.unanswered_since = None;
            }
            Reply::LookedUp(Ok(_)) => self.unanswered_since = None,
            _ => {}
        }
    }

    pub(super) fn look_up(&mut self, now: Time, topics: Vec<TopicName>, mailbox: &mut Mailbox) {
        self.begin(now);
        let cluster = self.cluster.clone();
        mailbox.spawn(async move {
            Event::Reply(Reply::LookedUp(read_group_offsets(&*cluster, topics).await))
        });
    }

    pub(super) fn commit(
        &mut self,
        now: Time,
        commits: Vec<Commit>,
        ledger: &StreamLedger,
        mailbox: &mut Mailbox,
    ) {
        self.begin(now);

        let mut expected_ids = BTreeMap::new();
        let mut expected_offsets = Vec::new();
        for &Commit { partition, .. } in &commits {
            let id = ledger.topic_id(partition.topic).unwrap_or_default();
            if self.unverified.contains(&partition.topic) {
                expected_ids.insert(partition.topic, id);
            }
            if !id.is_known() && ledger.has_offset(partition) {
                expected_offsets.push(partition);
            }
        }

        // Metadata is read back only when it is longer than any that the broker has been seen to keep.
        let longest = commits.iter().max_by_key(|commit| commit.metadata.len());
        self.longest_sent = longest.map_or(0, |commit| commit.metadata.len());
        let mut to_read_back = None;
        if self.longest_sent > self.longest_kept {
            to_read_back = longest.cloned();
        }

        let commit = CheckedCommit {
            commits,
            expected_ids,
            expected_offsets,
            to_read_back,
        };
        let cluster = self.cluster.clone();
        mailbox.spawn(async move { Event::Reply(commit.send(&*cluster).await) });
    }

    /// Finds out whether a lane's partition was truncated. The ledger does not wait for the reply.
    pub(super) fn check_log(
        &mut self,
        host: Arc<Host>,
        lane: LaneId,
        question: LogQuestion,
        mailbox: &mut Mailbox,
    ) {
        // A recreated topic looks like a log that was cut.
        self.unverified.insert(lane.partition.topic);
        let cluster = self.cluster.clone();
        mailbox.spawn(async move {
            let result = check_log(&host, &*cluster, lane.partition, &question).await;
            LedgerEvent::LogChecked {
                lane,
                question,
                result,
            }
            .into()
        });
    }

    /// Finds the offset that `start` stands for in each partition. The ledger does not wait for the
    /// reply.
    pub(super) fn locate(
        &self,
        start: Start,
        partitions: Vec<TopicPartition>,
        mailbox: &mut Mailbox,
    ) {
        let cluster = self.cluster.clone();
        mailbox.spawn(async move {
            let names = partitions.iter().map(|partition| partition.topic).collect();
            let topics = cluster.describe_topics(names).await.unwrap_or_default();
            let offsets = available_offsets(&*cluster, &topics, &partitions, start).await;
            LedgerEvent::Located {
                start,
                partitions,
                offsets,
            }
            .into()
        });
    }
}
