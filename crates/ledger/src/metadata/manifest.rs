//! The record of which messages a block holds.

use std::collections::BTreeMap;

use weirhouse_model::{BlockId, LeaderEpoch, Range, TopicId, TopicName, TopicPartition};

/// All that another host needs to make the same block again. It never changes once it is sealed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    /// It is part of every deduplication token of the block.
    pub id: BlockId,
    /// In seconds from the Unix epoch.
    pub sealed_at: u64,
    /// One for each sibling, in the order of their partitions.
    pub ranges: Vec<Range>,
    /// The epoch of each range's last message, where the broker gave one.
    pub epochs: BTreeMap<TopicPartition, LeaderEpoch>,
    /// For a block over several topics, the id that each had. Otherwise it is empty.
    pub topic_ids: BTreeMap<TopicName, TopicId>,
}

impl Manifest {
    /// The block's offsets in this partition, if it is one of the siblings.
    pub fn range(&self, partition: TopicPartition) -> Option<Range> {
        let mut ranges = self.ranges.iter().copied();
        ranges.find(|range| range.partition == partition)
    }

    /// The partitions that the block spans.
    pub(crate) fn siblings(&self) -> impl Iterator<Item = TopicPartition> {
        self.ranges.iter().map(|range| range.partition)
    }

    /// Whether the ranges are in the order of their partitions, with none twice.
    pub(crate) fn is_in_order(&self) -> bool {
        self.siblings().is_sorted_by(|first, second| first < second)
    }
}
