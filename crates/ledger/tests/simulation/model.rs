//! Kafka and ClickHouse, as far as delivery depends on them.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_ledger::{BlockId, Commit, END, Metadata, Partition, Stored, ViewName};

pub type Row = (Partition, i64);

#[derive(Default)]
pub struct Log {
    /// Offsets have gaps.
    pub offsets: Vec<i64>,
    pub end: i64,
}

#[derive(Default)]
pub struct Kafka {
    pub logs: Vec<Log>,
    pub stored: BTreeMap<Partition, Stored>,
    /// The broker checks a commit's generation, and not who owns its partitions.
    pub generation: u64,
}

impl Kafka {
    pub fn rows(
        &self,
        partition: Partition,
        start: i64,
        end: i64,
    ) -> impl Iterator<Item = Row> + '_ {
        let offsets = self.logs[partition as usize].offsets.iter();
        offsets
            .filter(move |offset| (start..end).contains(offset))
            .map(move |offset| (partition, *offset))
    }

    pub fn add_partition(&mut self) {
        self.stored
            .insert(self.logs.len() as Partition, Stored::default());
        self.logs.push(Log::default());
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
        let metadata = Metadata::decode(commit.metadata.as_bytes())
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
            Stored {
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
    last: BTreeMap<(Partition, i64), i64>,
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
    pub fn delete(&mut self, range: weirhouse_ledger::Range) {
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
