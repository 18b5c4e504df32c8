//! One view's ClickHouse table, which checks each row as it arrives.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{BlockId, TopicPartition, ViewName};

use crate::log::Row;
use crate::violation::Violation;

/// A table has this many table partitions, and a row's offset decides which it is in. Each
/// remembers tokens on its own, and an insert may reach only the first.
pub(crate) const PARTS: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Token {
    pub(crate) block: BlockId,
    pub(crate) generation: u8,
}

pub(crate) struct Table {
    view: ViewName,
    rows: BTreeSet<Row>,
    /// With the table partition that has recorded each.
    tokens: BTreeSet<(Token, i64)>,
    /// The latest row of each Kafka partition in each table partition.
    latest: BTreeMap<(TopicPartition, i64), Row>,
    /// Rows that the docs allow to come twice or late, such as those under a spent token.
    may_repeat: BTreeSet<Row>,
    /// Rows under a spent token. Losing them is the documented gap, until they are in `must_arrive`.
    at_risk: BTreeSet<Row>,
    /// Rows under a spent token whose next generation has reached Kafka.
    must_arrive: BTreeSet<Row>,
}

impl Table {
    pub(crate) fn new(view: &ViewName) -> Self {
        Self {
            view: view.clone(),
            rows: BTreeSet::new(),
            tokens: BTreeSet::new(),
            latest: BTreeMap::new(),
            may_repeat: BTreeSet::new(),
            at_risk: BTreeSet::new(),
            must_arrive: BTreeSet::new(),
        }
    }

    /// Returns whether this table partition had not seen the token.
    pub(crate) fn record_token(&mut self, token: Token, part: i64) -> bool {
        self.tokens.insert((token, part))
    }

    pub(crate) fn record_token_in_all_parts(&mut self, token: Token) {
        self.tokens.extend((0..PARTS).map(|part| (token, part)));
    }

    /// Stores those of the rows that belong to this table partition.
    pub(crate) fn store(&mut self, part: i64, rows: &[Row]) -> Result<(), Violation> {
        for &row in rows.iter().filter(|row| row.offset % PARTS == part) {
            let is_new = self.rows.insert(row);
            let latest = self.latest.entry((row.partition, part)).or_insert(row);
            if !self.may_repeat.contains(&row) {
                let view = self.view.clone();
                if !is_new {
                    return Err(Violation::StoredTwice { view, row });
                }
                if row < *latest {
                    let later = *latest;
                    return Err(Violation::OutOfOrder { view, row, later });
                }
            }
            *latest = row.max(*latest);
        }
        Ok(())
    }

    /// A storage error: the token is recorded, and the rows are not stored. Returns whether the
    /// token was new, since a known one is dropped before it reaches the storage.
    pub(crate) fn spend_token(&mut self, token: Token, part: i64, rows: &[Row]) -> bool {
        self.may_repeat.extend(rows);
        if !self.record_token(token, part) {
            return false;
        }
        self.at_risk.extend(rows);
        self.must_arrive.retain(|row| !rows.contains(row));
        true
    }

    pub(crate) fn require(&mut self, rows: &[Row]) {
        self.must_arrive.extend(rows);
    }

    pub(crate) fn allow_repeats(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.may_repeat.extend(rows);
    }

    /// Rows that an operator has made dead letters count as stored.
    pub(crate) fn set_aside(&mut self, rows: &[Row]) {
        self.rows.extend(rows);
    }

    /// What an operator does before a rewind.
    pub(crate) fn delete_from(&mut self, partition: TopicPartition, start: i64) {
        for rows in [&mut self.rows, &mut self.at_risk, &mut self.must_arrive] {
            rows.retain(|row| row.partition != partition || row.offset < start);
        }
        self.latest.retain(|(of_row, _), _| *of_row != partition);
    }

    pub(crate) fn may_be_passed(&self, row: &Row) -> bool {
        self.rows.contains(row) || self.at_risk.contains(row)
    }

    /// For the end of a run.
    pub(crate) fn is_missing(&self, row: &Row) -> bool {
        let is_excused = self.at_risk.contains(row) && !self.must_arrive.contains(row);
        !self.rows.contains(row) && !is_excused
    }
}
