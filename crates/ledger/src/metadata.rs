//! What a partition's commit metadata holds.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub type Partition = i32;
pub type ViewName = Arc<str>;

/// In a backfill's group, the cursor that marks where its range ends. No view's name has a colon.
pub const END: &str = ":end";

/// Random, so that the same ranges of a re-created topic never repeat a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u128);

impl fmt::Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Offsets from `start` up to, and without, `end`. It says nothing of how many messages there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub partition: Partition,
    pub start: i64,
    pub end: i64,
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}..{}", self.partition, self.start, self.end)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub id: BlockId,
    /// Seconds from the Unix epoch.
    pub sealed_at: u64,
    /// In the order of their partitions.
    pub ranges: Vec<Range>,
}

impl Manifest {
    pub fn range(&self, partition: Partition) -> Option<Range> {
        self.ranges
            .iter()
            .copied()
            .find(|range| range.partition == partition)
    }
}

/// Which token each of a view's inserts uses for a block. The driver numbers the inserts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Generations(pub Vec<u8>);

impl Generations {
    pub fn of(&self, insert: usize) -> u8 {
        self.0.get(insert).copied().unwrap_or(0)
    }

    pub fn raise(&mut self, insert: usize, generation: u8) {
        if generation > self.of(insert) {
            self.0.resize(self.0.len().max(insert + 1), 0);
            self.0[insert] = generation;
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other
            .0
            .iter()
            .enumerate()
            .for_each(|(insert, generation)| self.raise(insert, *generation));
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .enumerate()
            .all(|(insert, generation)| self.of(insert) >= *generation)
    }
}

/// A block that a view may or may not have stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Open {
    pub manifest: Arc<Manifest>,
    /// Names the plugin, config and columns that made the block's rows.
    pub fingerprint: u64,
    pub generations: Generations,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The view has stored everything before this offset.
    pub offset: i64,
    /// Where the view first read. What lies before is a backfill's.
    pub began: i64,
    pub open: Option<Open>,
}

impl Cursor {
    pub fn at(offset: i64) -> Self {
        Self {
            offset,
            began: offset,
            open: None,
        }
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
    /// Tells a re-created topic from the one that these offsets belong to. Zero is unknown.
    pub topic_id: u64,
    /// The topic's partitions when the group first read it. Later ones are read from their beginning.
    pub first_partitions: u32,
    pub cursors: BTreeMap<ViewName, Cursor>,
    pub done: Vec<Done>,
}

impl Metadata {
    pub(crate) fn is_of_topic(&self, id: u64) -> bool {
        self.topic_id == id || self.topic_id.min(id) == 0
    }

    pub(crate) fn open(&self, block: BlockId, view: &str) -> Option<&Open> {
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
    pub fn close(&mut self, partition: Partition, view: &ViewName) {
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
