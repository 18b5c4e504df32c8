//! What a partition's commit metadata holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{BlockId, LeaderEpoch, Range, TopicId, TopicName, TopicPartition, ViewName};

/// In a backfill's group, the cursor that marks where its range ends. No view's name has a colon.
pub const END: &str = ":end";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub id: BlockId,
    /// Seconds from the Unix epoch.
    pub sealed_at: u64,
    /// In the order of their partitions.
    pub ranges: Vec<Range>,
    /// That of each range's last message, where the broker gave one.
    pub epochs: BTreeMap<TopicPartition, LeaderEpoch>,
    /// For a block over several topics, the id that each had. Otherwise it is empty.
    pub topic_ids: BTreeMap<TopicName, TopicId>,
}

impl Manifest {
    pub(crate) fn is_in_order(&self) -> bool {
        self.ranges
            .is_sorted_by(|first, second| first.partition < second.partition)
    }

    pub fn range(&self, partition: TopicPartition) -> Option<Range> {
        self.ranges
            .iter()
            .copied()
            .find(|range| range.partition == partition)
    }
}

/// Which token each of a view's inserts uses for a block, by the key that the driver gives the insert.
///
/// It holds only those that are past the first generation, which is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generations(pub(crate) BTreeMap<usize, u8>);

impl Generations {
    /// From the generation of each key, beginning with 0.
    pub fn of_list(list: &[u8]) -> Self {
        let mut generations = Self::default();
        for (insert, generation) in list.iter().enumerate() {
            generations.raise(insert, *generation);
        }
        generations
    }

    pub fn to_list(&self) -> Vec<u8> {
        let len = self.0.last_key_value().map_or(0, |(insert, _)| insert + 1);
        (0..len).map(|insert| self.of(insert)).collect()
    }

    pub fn of(&self, insert: usize) -> u8 {
        self.0.get(&insert).copied().unwrap_or(0)
    }

    pub fn raise(&mut self, insert: usize, generation: u8) {
        if generation > self.of(insert) {
            self.0.insert(insert, generation);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (insert, generation) in &other.0 {
            self.raise(*insert, *generation);
        }
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .all(|(insert, generation)| self.of(*insert) >= *generation)
    }
}

/// A block that a view may or may not have stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Open {
    pub manifest: Arc<Manifest>,
    /// Names the plugin, config and columns that made the block's rows. It may have only its first bytes.
    pub fingerprint: u64,
    pub generations: Generations,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The view has stored everything before this offset.
    pub offset: i64,
    /// That of the last message that it read before `offset`. `None` until it has stored one.
    pub epoch: Option<LeaderEpoch>,
    /// The log has lost messages before `offset`, and it is not known from where. The view reads nothing.
    pub has_diverged: bool,
    /// Where the view first read. What lies before is a backfill's.
    pub began: i64,
    pub open: Option<Open>,
}

impl Cursor {
    pub fn at(offset: i64) -> Self {
        Self {
            offset,
            epoch: None,
            has_diverged: false,
            began: offset,
            open: None,
        }
    }

    /// For a move by an operator, after which the last message that the view read says nothing.
    pub(crate) fn move_to(&mut self, offset: i64) {
        self.offset = offset;
        self.epoch = None;
        self.has_diverged = false;
    }
}

/// A block that a view has stored, kept until no sibling holds its manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Done {
    pub block: BlockId,
    pub view: ViewName,
    pub generations: Generations,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// Tells a recreated topic from the one that these offsets belong to.
    pub topic_id: TopicId,
    /// The topic's partitions when the group first read it. Later ones are read from their beginning.
    pub first_partitions: u32,
    /// Each of the topic's partitions below this has had an offset, so one that has none has lost it.
    pub begun_partitions: u32,
    /// How often an operator has moved these cursors.
    pub edits: u32,
    pub cursors: BTreeMap<ViewName, Cursor>,
    pub done: Vec<Done>,
    /// The other topics in which the blocks of `done` may have siblings.
    pub done_topics: BTreeSet<TopicName>,
}

impl Metadata {
    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        self.cursors
            .values()
            .filter_map(|cursor| Some(&cursor.open.as_ref()?.manifest))
    }

    /// The topics of the siblings of its open and done blocks. One may come several times.
    pub(crate) fn sibling_topics(&self) -> impl Iterator<Item = TopicName> {
        let of_open = self
            .manifests()
            .flat_map(|manifest| &manifest.ranges)
            .map(|range| range.partition.topic);
        of_open.chain(self.done_topics.iter().copied())
    }

    pub(crate) fn retain_done(&mut self, keep: impl FnMut(&Done) -> bool) {
        self.done.retain(keep);
        if self.done.is_empty() {
            self.done_topics.clear();
        }
    }

    pub fn open(&self, block: BlockId, view: &str) -> Option<&Open> {
        self.cursors
            .get(view)?
            .open
            .as_ref()
            .filter(|open| open.manifest.id == block)
    }

    pub(crate) fn finished(&self, block: BlockId, view: &str) -> Option<&Done> {
        self.done
            .iter()
            .find(|done| done.block == block && *done.view == *view)
    }

    /// Moves a view's cursor past its open block, and lists the block as done.
    pub fn close(&mut self, partition: TopicPartition, view: &ViewName) {
        let Some(cursor) = self.cursors.get_mut(view) else {
            return;
        };
        let Some(Open {
            manifest,
            generations,
            ..
        }) = cursor.open.take()
        else {
            return;
        };
        cursor.offset = manifest
            .range(partition)
            .map_or(cursor.offset, |range| range.end);
        cursor.epoch = manifest.epochs.get(&partition).copied().or(cursor.epoch);
        for &topic in manifest.topic_ids.keys() {
            if topic != partition.topic {
                self.done_topics.insert(topic);
            }
        }
        self.done.push(Done {
            block: manifest.id,
            view: view.clone(),
            generations,
        });
    }

    /// The offset to commit: the slowest cursor among the views that count, or among all if none of them has one.
    pub fn offset(&self, counts: impl Fn(&str) -> bool) -> Option<i64> {
        let cursors = || self.cursors.iter();
        let counted = cursors()
            .filter(|(view, _)| counts(view))
            .map(|(_, cursor)| cursor.offset)
            .min();
        counted.or_else(|| cursors().map(|(_, cursor)| cursor.offset).min())
    }
}
