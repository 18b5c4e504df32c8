//! What the group has committed for every partition, and what that says of an open block.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Committed, Generations, Manifest, Metadata, MetadataError, TopicId, TopicName, TopicPartition,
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

/// The metadata of every partition of some topics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Survey {
    /// `None` for a partition that has no metadata of ours.
    pub partitions: BTreeMap<TopicPartition, Result<Option<Metadata>, MetadataError>>,
    /// The partitions whose offsets belong to an earlier topic of the same name.
    pub of_old_topic: BTreeSet<TopicPartition>,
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
    pub fn new(offsets: &GroupOffsets) -> Self {
        let mut survey = Self::default();
        for (&topic, offsets) in offsets {
            match offsets {
                TopicOffsets::Present { id, partitions } => {
                    survey.add_topic(topic, *id, partitions)
                }
                TopicOffsets::Deleted => {
                    survey.deleted.insert(topic);
                }
                TopicOffsets::Unavailable => {}
            }
        }
        survey
    }

    fn add_topic(&mut self, topic: TopicName, id: TopicId, partitions: &BTreeMap<i32, Committed>) {
        self.topic_ids.insert(topic, id);
        for (&index, committed) in partitions {
            let partition = topic.partition(index);
            let mut metadata = Metadata::of_committed(committed, topic);
            if matches!(&metadata, Ok(Some(metadata)) if metadata.topic_id.differs_from(id)) {
                self.of_old_topic.insert(partition);
                metadata = Ok(None);
            }
            self.partitions.insert(partition, metadata);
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
            if metadata.is_err() {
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
                Some(Ok(None)) => verdict.void = true,
                Some(Err(_)) | None => verdict.unreadable = true,
            }
        }
        verdict.void &= verdict.done.is_empty();
        verdict
    }
}
