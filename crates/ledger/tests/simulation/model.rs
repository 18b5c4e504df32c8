//! Kafka and ClickHouse, as far as delivery depends on them.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_ledger::{
    Cursors, END, GroupOffsets, LogCheck, Manifest, Metadata, MetadataLimit, TopicOffsets,
};
use weirhouse_model::{
    BlockId, Commit, Committed, LeaderEpoch, Position, Range, TopicId, TopicName, TopicPartition,
    ViewName,
};

/// A message. One that takes a lost one's offset has a later epoch, so they sort in the order of their writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub partition: TopicPartition,
    pub epoch: u32,
    pub offset: i64,
}

#[derive(Default)]
pub struct Log {
    /// Their offsets have gaps.
    pub rows: Vec<Row>,
    pub end: i64,
    pub epoch: u32,
    pub was_cut: bool,
    /// Up to here a cursor may lack an epoch. Such a cursor cannot notice a cut, which is a documented limit.
    without_epochs: i64,
}

impl Log {
    pub fn append(&mut self, partition: TopicPartition, has_message: bool) {
        if has_message {
            self.rows.push(Row {
                partition,
                epoch: self.epoch,
                offset: self.end,
            });
        }
        self.end += 1;
    }

    pub fn forget_epochs(&mut self) {
        self.without_epochs = self.end;
    }

    /// An unclean election, which loses up to this many offsets. Returns whether it lost any.
    pub fn cut(&mut self, offsets: i64) -> bool {
        self.epoch += 1;
        let Some(kept) = self
            .rows
            .iter()
            .find(|row| row.offset >= self.without_epochs)
        else {
            return false;
        };
        let end = (self.end - offsets).max(kept.offset + 1);
        self.rows.retain(|row| row.offset < end);
        let is_cut = end < self.end;
        self.was_cut |= is_cut;
        self.end = end;
        is_cut
    }

    pub fn check(&self, position: Position) -> LogCheck {
        let is_later = |row: &&Row| position.epoch.is_some_and(|epoch| row.epoch > epoch.0);
        let first_later = self.rows.iter().find(is_later);
        match first_later.map_or(self.end, |row| row.offset) {
            offset if offset < position.offset => LogCheck::DivergesAt(offset),
            _ => LogCheck::Intact,
        }
    }
}

#[derive(Default)]
pub struct Kafka {
    pub logs: BTreeMap<TopicPartition, Log>,
    pub stored: BTreeMap<TopicPartition, Committed>,
    /// The broker checks a commit's generation, and not who owns its partitions.
    pub generation: u64,
    pub limit: MetadataLimit,
    pub has_two_topics: bool,
    /// All that the group has, for reading its metadata.
    pub views: Vec<ViewName>,
}

impl Kafka {
    pub fn rows(
        &self,
        partition: TopicPartition,
        start: i64,
        end: i64,
    ) -> impl Iterator<Item = Row> + '_ {
        let rows = self.logs[&partition].rows.iter().copied();
        rows.filter(move |row| (start..end).contains(&row.offset))
    }

    /// A block's messages, without those that have taken the place of lost ones.
    pub fn surviving_rows(&self, manifest: &Manifest) -> Vec<Row> {
        let mut rows = Vec::new();
        for range in &manifest.ranges {
            let epoch = manifest
                .epochs
                .get(&range.partition)
                .map_or(u32::MAX, |epoch| epoch.0);
            rows.extend(
                self.rows(range.partition, range.start, range.end)
                    .filter(|row| row.epoch <= epoch),
            );
        }
        rows
    }

    /// With two topics, new partitions go to each in turn, so that blocks span both.
    pub fn add_partition(&mut self) {
        let count = self.logs.len();
        let topics = if self.has_two_topics { 2 } else { 1 };
        let partition =
            TopicName::new(["a", "b"][count % topics]).partition((count / topics) as i32);
        self.stored.insert(partition, Committed::default());
        self.logs.insert(partition, Log::default());
    }

    pub fn decode(&self, partition: TopicPartition, metadata: impl AsRef<[u8]>) -> Metadata {
        Metadata::decode(metadata.as_ref(), partition.topic, &self.views)
            .unwrap()
            .unwrap_or_default()
    }

    pub fn cursors(&self) -> Cursors {
        Cursors::read(&self.offsets(&self.topics()), &self.views).unwrap()
    }

    pub fn topics(&self) -> Vec<TopicName> {
        self.logs.keys().map(|partition| partition.topic).collect()
    }

    pub fn offsets(&self, topics: &[TopicName]) -> GroupOffsets {
        let offsets_of = |topic: TopicName| {
            let stored = self
                .stored
                .iter()
                .filter(|(partition, _)| partition.topic == topic);
            let partitions =
                stored.map(|(partition, committed)| (partition.index, committed.clone()));
            TopicOffsets::Present {
                id: TopicId(7),
                partitions: partitions.collect(),
            }
        };
        topics
            .iter()
            .map(|topic| (*topic, offsets_of(*topic)))
            .collect()
    }

    /// Applies a commit, and checks that no cursor in it passes a row that is not stored.
    pub fn commit(
        &mut self,
        commit: &Commit,
        tables: &BTreeMap<ViewName, Table>,
    ) -> Result<(), String> {
        if commit.metadata.len() > self.limit.0 {
            return Err(format!("metadata of {} characters", commit.metadata.len()));
        }
        let metadata = self.decode(commit.partition, &commit.metadata);
        if metadata
            .cursors
            .values()
            .all(|cursor| cursor.offset != commit.offset)
        {
            return Err(format!(
                "the committed offset {} is no view's cursor",
                commit.offset
            ));
        }
        for (view, cursor) in metadata.cursors.iter().filter(|(view, _)| ***view != *END) {
            let table = &tables[view];
            let missing = self
                .rows(commit.partition, 0, cursor.offset)
                .filter(|row| {
                    cursor
                        .epoch
                        .is_none_or(|epoch| LeaderEpoch(row.epoch) <= epoch)
                })
                .find(|row| !table.rows.contains(row) && !table.at_risk.contains(row));
            if let Some(row) = missing {
                return Err(format!(
                    "{view}'s cursor {} passes {row:?}, which is not stored",
                    cursor.offset
                ));
            }
        }
        self.stored.insert(
            commit.partition,
            Committed {
                offset: Some(commit.offset),
                metadata: commit.metadata.clone().into(),
            },
        );
        Ok(())
    }
}

/// A table with two table partitions. Each remembers tokens on its own, and an insert may reach only one.
#[derive(Default)]
pub struct Table {
    pub rows: BTreeSet<Row>,
    tokens: BTreeSet<(BlockId, u8, i64)>,
    last: BTreeMap<(TopicPartition, i64), Row>,
    /// Rows under a spent token, which the next generation may repeat or bring late.
    pub resent: BTreeSet<Row>,
    /// Rows under a spent token. Losing them is the documented gap, until they are in `must_arrive`.
    pub at_risk: BTreeSet<Row>,
    /// Rows under a spent token whose next generation reached Kafka.
    pub must_arrive: BTreeSet<Row>,
}

impl Table {
    /// Returns whether the token was new.
    pub fn insert(
        &mut self,
        token: Option<(BlockId, u8)>,
        part: i64,
        rows: &[Row],
    ) -> Result<bool, String> {
        if token.is_some_and(|(block, generation)| !self.tokens.insert((block, generation, part))) {
            return Ok(false);
        }
        for row in rows.iter().filter(|row| row.offset % 2 == part) {
            let last = self.last.entry((row.partition, part)).or_insert(*row);
            if !self.rows.insert(*row) && !self.resent.contains(row) {
                return Err(format!("{row:?} is stored twice"));
            }
            if row < last && !self.resent.contains(row) {
                return Err(format!("{row:?} is stored after {last:?}"));
            }
            *last = (*row).max(*last);
        }
        Ok(true)
    }

    /// What an operator does before a rewind.
    pub fn delete(&mut self, range: Range) {
        for rows in [&mut self.rows, &mut self.at_risk, &mut self.must_arrive] {
            rows.retain(|row| row.partition != range.partition || row.offset < range.start);
        }
        self.last.retain(|key, _| key.0 != range.partition);
    }

    /// A storage error: the token is logged, and the rows are not stored.
    pub fn spend(&mut self, (block, generation): (BlockId, u8), part: i64, rows: &[Row]) -> bool {
        self.resent.extend(rows);
        self.tokens.insert((block, generation, part))
    }
}
