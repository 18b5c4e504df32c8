//! Kafka and ClickHouse, as far as delivery depends on them.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_ledger::{END, GroupOffsets, Metadata, TopicOffsets};
use weirhouse_model::{
    BlockId, Commit, Committed, Range, TopicId, TopicName, TopicPartition, ViewName,
};

pub type Row = (TopicPartition, i64);

#[derive(Default)]
pub struct Log {
    /// Offsets have gaps.
    pub offsets: Vec<i64>,
    pub end: i64,
}

#[derive(Default)]
pub struct Kafka {
    pub logs: BTreeMap<TopicPartition, Log>,
    pub stored: BTreeMap<TopicPartition, Committed>,
    /// The broker checks a commit's generation, and not who owns its partitions.
    pub generation: u64,
}

impl Kafka {
    pub fn rows(
        &self,
        partition: TopicPartition,
        start: i64,
        end: i64,
    ) -> impl Iterator<Item = Row> + '_ {
        let offsets = self.logs[&partition].offsets.iter();
        offsets
            .filter(move |offset| (start..end).contains(offset))
            .map(move |offset| (partition, *offset))
    }

    /// New partitions go to two topics in turn, so that blocks span both.
    pub fn add_partition(&mut self) {
        let count = self.logs.len();
        let partition = TopicName::new(["a", "b"][count % 2]).partition(count as i32 / 2);
        self.stored.insert(partition, Committed::default());
        self.logs.insert(partition, Log::default());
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
        if commit.metadata.len() > 4096 {
            return Err(format!("metadata of {} characters", commit.metadata.len()));
        }
        let metadata = Metadata::decode(commit.metadata.as_bytes(), commit.partition.topic)
            .unwrap()
            .unwrap();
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
    last: BTreeMap<(TopicPartition, i64), i64>,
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
        for row in rows.iter().filter(|row| row.1 % 2 == part) {
            let last = self.last.entry((row.0, part)).or_insert(-1);
            if !self.rows.insert(*row) && !self.resent.contains(row) {
                return Err(format!("{row:?} is stored twice"));
            }
            if row.1 < *last && !self.resent.contains(row) {
                return Err(format!("{row:?} is stored after offset {last}"));
            }
            *last = row.1.max(*last);
        }
        Ok(true)
    }

    /// What an operator does before a rewind.
    pub fn delete(&mut self, range: Range) {
        for rows in [&mut self.rows, &mut self.at_risk, &mut self.must_arrive] {
            rows.retain(|row| row.0 != range.partition || row.1 < range.start);
        }
        self.last.retain(|key, _| key.0 != range.partition);
    }

    /// A storage error: the token is logged, and the rows are not stored.
    pub fn spend(&mut self, (block, generation): (BlockId, u8), part: i64, rows: &[Row]) -> bool {
        self.resent.extend(rows);
        self.tokens.insert((block, generation, part))
    }
}
