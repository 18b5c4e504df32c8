//! What tells a recreated topic from the one that was read, and an expired offset from none.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{Committed, TopicId, TopicName, TopicPartition};

use crate::lookup::TopicOffsets;
use crate::partitions::Partitions;
use crate::time::Time;

/// Whether what this host knows of a topic's partitions still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Continuity {
    SameTopic,
    /// It is gone, has been recreated, or cannot be seen. Its partitions must start over.
    Broken,
}

#[derive(Default)]
pub(crate) struct Topics {
    ids: BTreeMap<TopicName, TopicId>,
    /// The topics that were deleted while this host ran. One that is recreated is read from its start.
    recreated: BTreeSet<TopicName>,
    /// The partitions for which Kafka had an offset at the last lookup, or has taken one since.
    with_offsets: BTreeSet<TopicPartition>,
}

impl Topics {
    pub(crate) fn id(&self, topic: TopicName) -> Option<TopicId> {
        self.ids.get(&topic).copied()
    }

    pub(crate) fn recreated(&self) -> &BTreeSet<TopicName> {
        &self.recreated
    }

    pub(crate) fn has_offset(&self, partition: TopicPartition) -> bool {
        self.with_offsets.contains(&partition)
    }

    /// Kafka has taken a commit for the partition.
    pub(crate) fn record_offset(&mut self, partition: TopicPartition) {
        self.with_offsets.insert(partition);
    }

    /// Compares what a lookup says of a topic with what the one before said.
    pub(crate) fn follow(&mut self, topic: TopicName, offsets: &TopicOffsets) -> Continuity {
        let (id, partitions) = match offsets {
            TopicOffsets::Present { id, partitions } => (*id, partitions),
            TopicOffsets::Unavailable => return Continuity::Broken,
            TopicOffsets::Deleted => {
                self.recreated.insert(topic);
                return Continuity::Broken;
            }
        };

        let previous_id = self.ids.insert(topic, id);
        let has_other_id = previous_id.is_some_and(|previous| previous.differs_from(id));
        let has_lost_offset = self.replace_offsets(topic, partitions);
        // Where the broker has no topic ids, the offsets that it deletes with a topic are the only sign.
        if has_other_id || (!id.is_known() && has_lost_offset) {
            self.recreated.insert(topic);
            return Continuity::Broken;
        }
        Continuity::SameTopic
    }

    /// Returns whether one of the topic's partitions had an offset before, and has none now.
    fn replace_offsets(&mut self, topic: TopicName, partitions: &BTreeMap<i32, Committed>) -> bool {
        let mut looked_up = BTreeSet::new();
        for (&index, committed) in partitions {
            if committed.offset.is_some() {
                looked_up.insert(topic.partition(index));
            }
        }

        let count_before = self.with_offsets.len();
        self.with_offsets
            .retain(|partition| partition.topic != topic || looked_up.contains(partition));
        let has_lost_offset = self.with_offsets.len() < count_before;
        self.with_offsets.extend(looked_up);
        has_lost_offset
    }

    /// Writes into each partition's metadata how many of its topic's first partitions have an offset.
    ///
    /// If one of those offsets expires, the other partitions then show that there was one.
    pub(crate) fn record_begun_partitions(&self, now: Time, partitions: &mut Partitions) {
        // The set is in order, so each count stops at its topic's first gap.
        let mut counts = BTreeMap::<TopicName, u32>::new();
        for partition in &self.with_offsets {
            let count = counts.entry(partition.topic).or_default();
            if partition.index as u32 == *count {
                *count += 1;
            }
        }
        for partition in partitions.owned_mut() {
            if let Some(&count) = counts.get(&partition.id().topic) {
                partition.raise_begun_partitions(now, count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_ID: TopicId = TopicId(0);

    fn one_partition(id: TopicId, offset: Option<i64>) -> TopicOffsets {
        let committed = Committed {
            offset,
            metadata: Vec::new(),
        };
        TopicOffsets::Present {
            id,
            partitions: [(0, committed)].into(),
        }
    }

    /// What the second of two lookups says.
    fn continuity(first: &TopicOffsets, second: &TopicOffsets) -> Continuity {
        let topic = TopicName::new("clicks");
        let mut topics = Topics::default();
        assert_eq!(topics.follow(topic, first), Continuity::SameTopic);
        topics.follow(topic, second)
    }

    #[test]
    fn another_id_is_another_topic() {
        let before = one_partition(TopicId(1), Some(10));
        let after = one_partition(TopicId(2), Some(10));

        assert_eq!(continuity(&before, &after), Continuity::Broken);
    }

    #[test]
    fn a_lost_offset_is_not_another_topic_while_the_id_is_the_same() {
        let before = one_partition(TopicId(1), Some(10));
        let after = one_partition(TopicId(1), None);

        assert_eq!(continuity(&before, &after), Continuity::SameTopic);
    }

    #[test]
    fn a_lost_offset_is_another_topic_where_the_broker_has_no_ids() {
        let before = one_partition(NO_ID, Some(10));
        let after = one_partition(NO_ID, None);

        assert_eq!(continuity(&before, &after), Continuity::Broken);
    }
}
