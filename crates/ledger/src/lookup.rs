//! What the group has committed for every partition, and what that says of an open block.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use weirhouse_model::{Committed, TopicId, TopicName, TopicPartition, ViewName};

use crate::metadata::{Generations, Manifest, Metadata, MetadataError};

/// How often to look again while something depends on other hosts' metadata.
pub(crate) const LOOKUP_INTERVAL: Duration = Duration::from_secs(3);

/// What Kafka says of one topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TopicOffsets {
    /// The topic exists.
    Present {
        /// It changes when the topic is recreated.
        id: TopicId,
        /// What the group holds for every partition of the topic, by its index.
        partitions: BTreeMap<i32, Committed>,
    },
    /// Kafka has neither the topic nor any offset of the group for it.
    Deleted,
    /// It cannot be read now, and may still exist.
    Unavailable,
}

/// The answer to [`Action::LookUpGroup`](crate::Action::LookUpGroup): an entry for each topic that was asked for.
pub type GroupOffsets = BTreeMap<TopicName, TopicOffsets>;

/// Why a partition is not read until an operator has said from where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OffsetHold {
    /// The metadata has another topic's id, so its offsets may mean other messages here.
    #[error(
        "its offset was committed for another topic of this name, as after a fail-over by MirrorMaker. Stop the hosts, and run \
         `weirhouse accept-offsets` to go on from it; or, if the topic was recreated, add `--from earliest`"
    )]
    OtherTopic,
    /// It has no offset, and the other partitions' metadata shows that it once had one.
    #[error(
        "its offset has expired or was deleted, while the topic's other partitions have theirs. Stop the hosts, and run \
         `weirhouse accept-offsets --from` with a time, earliest or latest"
    )]
    Expired,
}

/// What a lookup has found on one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Ours(Metadata),
    /// No metadata of ours. The offset, if there is one, was set by another consumer or by hand.
    Foreign {
        offset: Option<i64>,
    },
    /// A late commit of ours, for an earlier topic of the same name.
    OfDeletedTopic,
    Held(OffsetHold),
    Unreadable(MetadataError),
}

/// The metadata of every partition of some topics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupLookup {
    partitions: BTreeMap<TopicPartition, Found>,
    /// The ids of the topics that exist.
    topic_ids: BTreeMap<TopicName, TopicId>,
    deleted_topics: BTreeSet<TopicName>,
}

impl GroupLookup {
    /// `views` has the names that the metadata may hold only as ids. `recreated` has the topics
    /// that this host has seen replaced.
    pub(crate) fn new(
        offsets: &GroupOffsets,
        views: &[ViewName],
        recreated: &BTreeSet<TopicName>,
    ) -> Self {
        let mut lookup = Self::default();
        for (&topic, topic_offsets) in offsets {
            match topic_offsets {
                TopicOffsets::Present { id, partitions } => {
                    lookup.topic_ids.insert(topic, *id);
                    for (&index, committed) in partitions {
                        let found = interpret(committed, topic, *id, views, recreated);
                        lookup.partitions.insert(topic.partition(index), found);
                    }
                    lookup.hold_expired(topic, partitions);
                }
                TopicOffsets::Deleted => {
                    lookup.deleted_topics.insert(topic);
                }
                TopicOffsets::Unavailable => {}
            }
        }
        lookup
    }

    /// Holds each partition that has no offset, although another one says that it had begun.
    fn hold_expired(&mut self, topic: TopicName, partitions: &BTreeMap<i32, Committed>) {
        let counts = self
            .ours_of(topic)
            .map(|metadata| metadata.begun_partitions);
        let begun_partitions = counts.max().unwrap_or(0);
        for (&index, committed) in partitions {
            if committed.offset.is_none() && (index as u32) < begun_partitions {
                let expired = Found::Held(OffsetHold::Expired);
                self.partitions.insert(topic.partition(index), expired);
            }
        }
    }

    pub(crate) fn partitions(&self) -> &BTreeMap<TopicPartition, Found> {
        &self.partitions
    }

    /// The partitions that have metadata of ours.
    pub(crate) fn ours(&self) -> impl Iterator<Item = (TopicPartition, &Metadata)> {
        let partitions = self.partitions.iter();
        partitions.filter_map(|(partition, found)| match found {
            Found::Ours(metadata) => Some((*partition, metadata)),
            _ => None,
        })
    }

    /// The views that an operator has paused, on any partition.
    pub(crate) fn paused_views(&self) -> BTreeSet<ViewName> {
        let cursors = self.ours().flat_map(|(_, metadata)| &metadata.cursors);
        let paused = cursors.filter(|(_, cursor)| cursor.is_paused);
        paused.map(|(view, _)| view.clone()).collect()
    }

    fn ours_of(&self, topic: TopicName) -> impl Iterator<Item = &Metadata> {
        let of_topic = self.ours().filter(move |(id, _)| id.topic == topic);
        of_topic.map(|(_, metadata)| metadata)
    }

    /// The unknown id, which is zero, if the topic was not looked up.
    pub(crate) fn topic_id(&self, topic: TopicName) -> TopicId {
        self.topic_ids.get(&topic).copied().unwrap_or_default()
    }

    pub(crate) fn partition_count(&self, topic: TopicName) -> u32 {
        let partitions = self.partitions.keys();
        partitions.filter(|id| id.topic == topic).count() as u32
    }

    /// How many partitions the topic had when the group first read it. On a first read, that is its
    /// present count.
    pub(crate) fn first_partitions(&self, topic: TopicName) -> u32 {
        let counts = self
            .ours_of(topic)
            .map(|metadata| metadata.first_partitions);
        counts.min().unwrap_or_else(|| self.partition_count(topic))
    }

    /// The topics of which it knows every block that is open.
    pub(crate) fn fully_read_topics(&self) -> BTreeSet<TopicName> {
        let mut topics = self.deleted_topics.clone();
        topics.extend(self.topic_ids.keys());
        for (partition, found) in &self.partitions {
            if matches!(found, Found::Held(_) | Found::Unreadable(_)) {
                topics.remove(&partition.topic);
            }
        }
        topics
    }

    /// Asks each of a block's siblings what it knows of one view's part in the block.
    pub(crate) fn judge(&self, manifest: &Manifest, view: &str) -> Verdict {
        let mut verdict = Verdict::default();
        for sibling in manifest.siblings() {
            // Such a sibling may have had the manifest, so its silence must not make the block void.
            if self.has_lost_topic(manifest, sibling.topic) {
                continue;
            }
            match self.partitions.get(&sibling) {
                Some(Found::Ours(metadata)) => verdict.add_sibling(metadata, manifest, view),
                Some(Found::Foreign { .. } | Found::OfDeletedTopic) => {
                    verdict.has_sibling_without_it = true;
                }
                Some(Found::Held(_) | Found::Unreadable(_)) | None => {
                    verdict.has_unreadable_sibling = true;
                }
            }
        }
        verdict
    }

    /// Whether one of a block's topics has been deleted since it was sealed, and its metadata with it.
    fn has_lost_topic(&self, manifest: &Manifest, topic: TopicName) -> bool {
        let Some(&id_when_sealed) = manifest.topic_ids.get(&topic) else {
            return false;
        };
        let is_recreated = self.topic_id(topic).differs_from(id_when_sealed);
        is_recreated || self.deleted_topics.contains(&topic)
    }
}

/// Decides whether what is committed for a partition is ours, and of the topic as it is now.
fn interpret(
    committed: &Committed,
    topic: TopicName,
    topic_id: TopicId,
    views: &[ViewName],
    recreated: &BTreeSet<TopicName>,
) -> Found {
    let foreign = Found::Foreign {
        offset: committed.offset,
    };
    let metadata = match Metadata::decode(&committed.metadata, topic, views) {
        Ok(Some(metadata)) => metadata,
        Ok(None) => return foreign,
        Err(error) => return Found::Unreadable(error),
    };

    // An offset of ours is always some view's cursor. Any other was moved by a tool that left our text.
    let mut cursors = metadata.cursors.values();
    let is_our_offset = cursors.any(|cursor| Some(cursor.offset) == committed.offset);

    if metadata.topic_id.differs_from(topic_id) {
        // Kafka deletes a topic's offsets with it, but a commit of ours may have come just after.
        if is_our_offset && recreated.contains(&topic) {
            return Found::OfDeletedTopic;
        }
        return Found::Held(OffsetHold::OtherTopic);
    }
    if !is_our_offset {
        return foreign;
    }
    Found::Ours(metadata)
}

/// What the siblings say of one view's part in a block.
#[derive(Default)]
pub(crate) struct Verdict {
    has_sibling_without_it: bool,
    has_unreadable_sibling: bool,
    /// The highest that any sibling has.
    generations: Generations,
    /// The generations of each sibling that lists the block as done.
    done: Vec<Generations>,
}

impl Verdict {
    fn add_sibling(&mut self, sibling: &Metadata, manifest: &Manifest, view: &str) {
        if let Some(open) = sibling.open_block(manifest.id, view) {
            self.generations.merge(&open.generations);
        } else if let Some(done) = sibling.done_block(manifest.id, view) {
            self.generations.merge(&done.generations);
            self.done.push(done.generations.clone());
        } else {
            self.has_sibling_without_it = true;
        }
    }

    /// Whether a sibling never got the manifest, so that nobody has inserted the block and nobody will.
    ///
    /// A done entry outweighs that: the silent sibling must then have lost its metadata since.
    pub(crate) fn is_void(&self) -> bool {
        self.has_sibling_without_it && self.done.is_empty()
    }

    pub(crate) fn has_unreadable_sibling(&self) -> bool {
        self.has_unreadable_sibling
    }

    pub(crate) fn generations(&self) -> &Generations {
        &self.generations
    }

    /// Whether a sibling says that the block was stored under tokens at least as new as these.
    pub(crate) fn is_stored_under(&self, generations: &Generations) -> bool {
        self.done.iter().any(|done| done.covers(generations))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weirhouse_model::{BlockId, Range};

    use super::*;
    use crate::metadata::{Cursor, MetadataLimit, OpenBlock};

    const VIEW: &str = "visits";

    fn topic() -> TopicName {
        TopicName::new("clicks")
    }

    /// Offsets 0 to 10 of partitions 0 and 1.
    fn manifest() -> Manifest {
        let range = |partition| Range {
            partition,
            start: 0,
            end: 10,
        };
        Manifest {
            id: BlockId(1),
            sealed_at: 0,
            ranges: topic().partitions(2).map(range).collect(),
            epochs: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
        }
    }

    fn without_block() -> Metadata {
        Metadata {
            cursors: [(VIEW.into(), Cursor::at(0))].into(),
            ..Metadata::default()
        }
    }

    fn with_open_block(generations: &[u8]) -> Metadata {
        let mut metadata = without_block();
        metadata.cursors.get_mut(VIEW).unwrap().open = Some(OpenBlock {
            manifest: Arc::new(manifest()),
            fingerprint: 1,
            generations: Generations::of_list(generations),
        });
        metadata
    }

    fn with_done_block() -> Metadata {
        let mut metadata = with_open_block(&[]);
        metadata.close_block(topic().partition(1), &VIEW.into());
        metadata
    }

    fn committed(metadata: &Metadata) -> Committed {
        Committed {
            offset: metadata.commit_offset(|_| true),
            metadata: metadata.encode(topic(), MetadataLimit::default()).into(),
        }
    }

    fn judge(first: Committed, second: Committed) -> Verdict {
        let offsets = TopicOffsets::Present {
            id: TopicId::default(),
            partitions: [(0, first), (1, second)].into(),
        };
        let lookup = GroupLookup::new(&[(topic(), offsets)].into(), &[], &BTreeSet::new());
        lookup.judge(&manifest(), VIEW)
    }

    #[test]
    fn a_block_that_one_sibling_never_got_is_void() {
        let verdict = judge(
            committed(&with_open_block(&[])),
            committed(&without_block()),
        );

        assert!(verdict.is_void());
    }

    #[test]
    fn a_block_that_all_siblings_have_open_is_neither_void_nor_stored() {
        let open = committed(&with_open_block(&[]));

        let verdict = judge(open.clone(), open);

        assert!(!verdict.is_void());
        assert!(!verdict.is_stored_under(verdict.generations()));
    }

    #[test]
    fn a_block_that_one_sibling_lists_as_done_is_stored() {
        let verdict = judge(
            committed(&with_open_block(&[])),
            committed(&with_done_block()),
        );

        assert!(verdict.is_stored_under(verdict.generations()));
    }

    #[test]
    fn done_under_a_token_that_another_sibling_has_replaced_proves_nothing() {
        let with_next_token = committed(&with_open_block(&[1]));

        let verdict = judge(with_next_token, committed(&with_done_block()));

        assert!(!verdict.is_stored_under(verdict.generations()));
    }

    #[test]
    fn a_sibling_that_cannot_be_read_does_not_make_a_block_void() {
        let newer = Committed {
            offset: Some(0),
            metadata: "weirhouse:99:".into(),
        };

        let verdict = judge(committed(&with_open_block(&[])), newer);

        assert!(verdict.has_unreadable_sibling());
        assert!(!verdict.is_void());
    }
}
