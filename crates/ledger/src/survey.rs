//! What the group has committed for every partition, and what that says of an open block.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Committed, Generations, Manifest, Metadata, MetadataError, TopicId, TopicName, TopicPartition,
    ViewName,
};

/// What Kafka says of one topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TopicOffsets {
    /// `partitions` has every partition of the topic.
    Present {
        id: TopicId,
        partitions: BTreeMap<i32, Committed>,
    },
    /// Kafka has neither the topic nor any offset of the group for it.
    Deleted,
    /// It cannot be read now, and may still exist.
    Unavailable,
}

pub type GroupOffsets = BTreeMap<TopicName, TopicOffsets>;

/// Why a partition is not read until an operator has said where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OffsetHold {
    #[error(
        "its offset was committed for another topic of this name, as after a fail-over by MirrorMaker. Stop the hosts, and run \
         `weirhouse accept-offsets` to go on from it; or, if the topic was recreated, add `--from earliest`"
    )]
    OtherTopic,
    #[error(
        "its offset has expired or was deleted, while the topic's other partitions have theirs. Stop the hosts, and run \
         `weirhouse accept-offsets --from` with a time, earliest or latest"
    )]
    Expired,
}

/// The metadata of every partition of some topics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Survey {
    /// `None` for a partition that has no metadata of ours.
    pub partitions: BTreeMap<TopicPartition, Result<Option<Metadata>, MetadataError>>,
    /// The partitions whose offsets belong to an earlier topic of the same name.
    pub of_old_topic: BTreeSet<TopicPartition>,
    pub holds: BTreeMap<TopicPartition, OffsetHold>,
    pub topic_ids: BTreeMap<TopicName, TopicId>,
    deleted: BTreeSet<TopicName>,
}

/// What the siblings say of one view's part in a block.
#[derive(Default)]
pub(crate) struct Verdict {
    /// A sibling never got the manifest, so nobody has inserted it and nobody will.
    pub void: bool,
    pub unreadable: bool,
    /// The highest that any sibling has.
    pub generations: Generations,
    pub done: Vec<Generations>,
}

impl Survey {
    /// `recreated` has the topics that this host has seen replaced.
    pub fn new(
        offsets: &GroupOffsets,
        views: &[ViewName],
        recreated: &BTreeSet<TopicName>,
    ) -> Self {
        let mut survey = Self::default();
        for (&topic, offsets) in offsets {
            match offsets {
                TopicOffsets::Present { id, partitions } => {
                    survey.topic_ids.insert(topic, *id);
                    for (&index, committed) in partitions {
                        survey.add_partition(
                            topic.partition(index),
                            committed,
                            views,
                            recreated.contains(&topic),
                        );
                    }
                    survey.hold_expired(topic, partitions);
                }
                TopicOffsets::Deleted => {
                    survey.deleted.insert(topic);
                }
                TopicOffsets::Unavailable => {}
            }
        }
        survey
    }

    fn add_partition(
        &mut self,
        partition: TopicPartition,
        committed: &Committed,
        views: &[ViewName],
        is_recreated: bool,
    ) {
        let mut decoded = Metadata::decode(&committed.metadata, partition.topic, views);
        if let Ok(Some(metadata)) = &decoded {
            // Otherwise someone else has moved the offset, and left our text beside it.
            let is_our_offset = metadata
                .cursors
                .values()
                .any(|cursor| Some(cursor.offset) == committed.offset);
            let is_of_other_topic = metadata
                .topic_id
                .differs_from(self.topic_ids[&partition.topic]);
            if is_of_other_topic && is_recreated && is_our_offset {
                // Kafka deletes a topic's offsets with it, but a commit of ours may have come just after.
                self.of_old_topic.insert(partition);
            } else if is_of_other_topic {
                self.holds.insert(partition, OffsetHold::OtherTopic);
            }
            if is_of_other_topic || !is_our_offset {
                decoded = Ok(None);
            }
        }
        self.partitions.insert(partition, decoded);
    }

    fn hold_expired(&mut self, topic: TopicName, partitions: &BTreeMap<i32, Committed>) {
        let of_topic = self
            .ours()
            .filter(|(partition, _)| partition.topic == topic);
        let begun = of_topic
            .map(|(_, metadata)| metadata.begun_partitions)
            .max()
            .unwrap_or(0);
        for (&index, committed) in partitions {
            if committed.offset.is_none() && (index as u32) < begun {
                self.holds
                    .insert(topic.partition(index), OffsetHold::Expired);
            }
        }
    }

    pub fn ours(&self) -> impl Iterator<Item = (TopicPartition, &Metadata)> {
        let partitions = self.partitions.iter();
        partitions.filter_map(|(partition, metadata)| {
            Some((*partition, metadata.as_ref().ok()?.as_ref()?))
        })
    }

    /// The topics of which it knows every manifest that is open.
    pub fn fully_read_topics(&self) -> BTreeSet<TopicName> {
        let mut topics: BTreeSet<TopicName> = self
            .topic_ids
            .keys()
            .chain(&self.deleted)
            .copied()
            .collect();
        for (partition, metadata) in &self.partitions {
            if metadata.is_err() || self.holds.contains_key(partition) {
                topics.remove(&partition.topic);
            }
        }
        topics
    }

    /// Whether one of a block's topics has been deleted since it was sealed, and its metadata with it.
    fn has_lost_topic(&self, manifest: &Manifest, topic: TopicName) -> bool {
        let Some(sealed_id) = manifest.topic_ids.get(&topic) else {
            return false;
        };
        let is_recreated = self
            .topic_ids
            .get(&topic)
            .is_some_and(|id| id.differs_from(*sealed_id));
        is_recreated || self.deleted.contains(&topic)
    }

    pub fn judge(&self, manifest: &Manifest, view: &str) -> Verdict {
        let mut verdict = Verdict::default();
        for range in &manifest.ranges {
            // Such a sibling may have held the manifest, so its silence must not make the block void.
            if self.has_lost_topic(manifest, range.partition.topic) {
                continue;
            }
            match self.partitions.get(&range.partition) {
                Some(Ok(Some(sibling))) => {
                    if let Some(open) = sibling.open(manifest.id, view) {
                        verdict.generations.merge(&open.generations);
                    } else if let Some(done) = sibling.finished(manifest.id, view) {
                        verdict.generations.merge(&done.generations);
                        verdict.done.push(done.generations.clone());
                    } else {
                        verdict.void = true;
                    }
                }
                Some(Ok(None)) if self.holds.contains_key(&range.partition) => {
                    verdict.unreadable = true
                }
                Some(Ok(None)) => verdict.void = true,
                Some(Err(_)) | None => verdict.unreadable = true,
            }
        }
        verdict.void &= verdict.done.is_empty();
        verdict
    }
}
