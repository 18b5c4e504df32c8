//! Kafka, as far as delivery depends on it.

use std::collections::BTreeMap;

use weirhouse_ledger::{
    Cursors, END, EditRequest, EditRequests, GroupOffsets, Manifest, Metadata, MetadataLimit,
    TopicOffsets,
};
use weirhouse_model::{
    Commit, Committed, LeaderEpoch, TopicId, TopicName, TopicPartition, ViewName,
};

use crate::log::{Log, Row};
use crate::table::Table;
use crate::violation::Violation;

const TOPIC_ID: TopicId = TopicId(7);

pub(crate) struct Kafka {
    pub(crate) logs: BTreeMap<TopicPartition, Log>,
    pub(crate) committed: BTreeMap<TopicPartition, Committed>,
    /// What operators have committed to the group of requests.
    pub(crate) edit_requests: EditRequests,
    /// The broker checks a commit's generation, and not who owns its partitions.
    pub(crate) generation: u64,
    pub(crate) limit: MetadataLimit,
    /// All that the group has, for reading its metadata.
    pub(crate) views: Vec<ViewName>,
    topics: Vec<TopicName>,
}

impl Kafka {
    pub(crate) fn new(topics: &[&str], limit: MetadataLimit) -> Self {
        Self {
            logs: BTreeMap::new(),
            committed: BTreeMap::new(),
            edit_requests: EditRequests::new(),
            generation: 0,
            limit,
            views: Vec::new(),
            topics: topics.iter().map(|name| TopicName::new(name)).collect(),
        }
    }

    pub(crate) fn has_several_topics(&self) -> bool {
        self.topics.len() > 1
    }

    /// New partitions go to each topic in turn, so that blocks span them.
    pub(crate) fn add_partition(&mut self) {
        let number = self.logs.len();
        let topic = self.topics[number % self.topics.len()];
        let partition = topic.partition((number / self.topics.len()) as i32);
        self.committed.insert(partition, Committed::default());
        self.logs.insert(partition, Log::new(partition));
    }

    /// How many partitions were added before this one.
    pub(crate) fn number_of(&self, partition: TopicPartition) -> usize {
        let topic_index = self
            .topics
            .iter()
            .position(|topic| *topic == partition.topic);
        partition.index as usize * self.topics.len() + topic_index.unwrap()
    }

    /// A block's messages, without those that have taken the place of lost ones.
    pub(crate) fn surviving_rows(&self, manifest: &Manifest) -> Vec<Row> {
        let mut rows = Vec::new();
        for range in &manifest.ranges {
            let last_epoch = manifest.epochs.get(&range.partition).copied();
            let in_range = self.logs[&range.partition].rows(range.start, range.end);
            rows.extend(in_range.filter(|row| is_no_later_than(row, last_epoch)));
        }
        rows
    }

    pub(crate) fn decode(&self, partition: TopicPartition, text: impl AsRef<[u8]>) -> Metadata {
        let decoded = Metadata::decode(text.as_ref(), partition.topic, &self.views);
        decoded.unwrap().unwrap_or_default()
    }

    pub(crate) fn cursors(&self) -> Cursors {
        Cursors::read(&self.offsets(&self.topics), &self.views).unwrap()
    }

    /// Whether the view is paused on each of these partitions.
    pub(crate) fn is_paused_on(
        &self,
        mut partitions: impl Iterator<Item = TopicPartition>,
        view: &str,
    ) -> bool {
        partitions.all(|partition| {
            let metadata = self.decode(partition, &self.committed[&partition].metadata);
            metadata
                .cursors
                .get(view)
                .is_some_and(|cursor| cursor.is_paused)
        })
    }

    /// The requests as a host reads them, from their text.
    pub(crate) fn read_edit_requests(&self) -> EditRequests {
        let mut requests = EditRequests::new();
        for (&partition, request) in &self.edit_requests {
            let text = request.encode(partition.topic);
            assert!(text.len() <= self.limit.0);
            requests.insert(
                partition,
                EditRequest::decode(text.as_bytes(), partition.topic).unwrap(),
            );
        }
        requests
    }

    pub(crate) fn topics(&self) -> &[TopicName] {
        &self.topics
    }

    pub(crate) fn offsets(&self, topics: &[TopicName]) -> GroupOffsets {
        let mut offsets = GroupOffsets::new();
        for &topic in topics {
            let mut partitions = BTreeMap::new();
            for (partition, committed) in &self.committed {
                if partition.topic == topic {
                    partitions.insert(partition.index, committed.clone());
                }
            }
            let id = TOPIC_ID;
            offsets.insert(topic, TopicOffsets::Present { id, partitions });
        }
        offsets
    }

    /// Applies a commit, after checking that no cursor in it passes a row that is not stored.
    pub(crate) fn commit(
        &mut self,
        commit: &Commit,
        tables: &BTreeMap<ViewName, Table>,
    ) -> Result<(), Violation> {
        if commit.metadata.len() > self.limit.0 {
            return Err(Violation::MetadataTooLong(commit.metadata.len()));
        }
        let cursors = self.decode(commit.partition, &commit.metadata).cursors;
        if cursors
            .values()
            .all(|cursor| cursor.offset != commit.offset)
        {
            return Err(Violation::StrayOffset(commit.offset));
        }

        for (view, cursor) in cursors {
            if *view == *END {
                continue;
            }
            for row in self.logs[&commit.partition].rows(0, cursor.offset) {
                // A later row has replaced one that the view read, and the view has yet to notice.
                if is_no_later_than(&row, cursor.epoch) && !tables[&view].may_be_passed(&row) {
                    let cursor = cursor.offset;
                    return Err(Violation::Lost { view, cursor, row });
                }
            }
        }

        let committed = Committed {
            offset: Some(commit.offset),
            metadata: commit.metadata.clone().into(),
        };
        self.committed.insert(commit.partition, committed);
        Ok(())
    }
}

fn is_no_later_than(row: &Row, epoch: Option<LeaderEpoch>) -> bool {
    epoch.is_none_or(|epoch| LeaderEpoch(row.epoch) <= epoch)
}
