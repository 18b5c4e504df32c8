//! Compares one table with the rows that the view gives it, a window at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weirhouse_clickhouse::{
    Binding, Comparison, HashTotals, HashedRow, MergeRule, Storage, TableName,
};
use weirhouse_model::{Range, TopicPartition};
use weirhouse_runtime::StreamError;
use weirhouse_transform::Target;

use super::method::{Method, Obstacle};
use super::replacement::{Absence, explain_absences};
use super::report::{DifferenceKind, Differences, Doubt, Mismatch, Report, TableReport};
use super::{Verifier, by_hash, by_offset};
use crate::connections::Connections;

/// How long a replica gets to fetch the last rows that a view had stored when the comparison began.
const REPLICATION_TIME: Duration = Duration::from_secs(10);
const REPLICATION_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Offset 0 of partition 0 may have so many times the rows of any other message, before they look older than those
/// columns.
const MAX_FACTOR_AT_ZERO: u64 = 10;

/// A row that the view gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct GivenRow {
    /// Its message, or where that is not known, the messages that it may be from.
    pub origin: Range,
    pub hashed: HashedRow,
}

/// The messages that have been read since the last comparison.
#[derive(Default)]
pub(super) struct Window {
    ranges: BTreeMap<TopicPartition, Range>,
    /// Each partition's, in order.
    offsets: BTreeMap<TopicPartition, Vec<i64>>,
}

/// What one window shows of one table.
#[derive(Default)]
pub(super) struct Findings {
    pub mismatches: Vec<Mismatch>,
    /// The given rows that the table lacks. A ReplacingMergeTree may have replaced them.
    pub absent: Vec<GivenRow>,
    pub rows_stored: u64,
    /// The table's rows from offsets at which Kafka has no message.
    pub rows_without_message: u64,
    /// The table's other rows from offsets of which it has every given one.
    pub extra_rows: u64,
    pub most_rows_of_message: u64,
}

/// What all windows so far have shown.
#[derive(Default)]
struct Tally {
    given: HashTotals,
    rows_stored: u64,
    rows_replaced: u64,
    rows_maybe_replaced: u64,
    rows_without_message: u64,
    extra_rows: u64,
    most_rows_of_message: u64,
    differences: Differences,
}

/// The comparison of one table.
pub(crate) struct TableCheck {
    comparison: Comparison,
    storage: Storage,
    method: Method,
    feeds_materialized_views: bool,
    began_at: Instant,
    /// Those of the present window.
    given: Vec<GivenRow>,
    tally: Tally,
    doubts: Vec<Doubt>,
}

impl Window {
    /// `range` must begin where the last of its partition ended. `offsets` are those of its messages.
    pub(super) fn add(&mut self, range: Range, offsets: impl IntoIterator<Item = i64>) {
        self.ranges.entry(range.partition).or_insert(range).end = range.end;
        self.offsets
            .entry(range.partition)
            .or_default()
            .extend(offsets);
    }

    pub(super) fn has_message(&self, partition: TopicPartition, offset: i64) -> bool {
        let offsets = self.offsets.get(&partition);
        offsets.is_some_and(|offsets| offsets.binary_search(&offset).is_ok())
    }

    pub(super) fn message_count(&self) -> usize {
        self.offsets.values().map(Vec::len).sum()
    }

    pub(super) fn partition_count(&self) -> usize {
        self.ranges.len()
    }
}

impl TableCheck {
    /// `targets` are those by which the view writes to one table. There is at least one.
    pub(super) fn new(verifier: &Verifier<'_>, targets: &[&Target]) -> Result<Self, StreamError> {
        let bindings: Vec<&Binding> = targets.iter().map(|target| &target.binding).collect();
        let name = bindings[0].table();
        let connections = verifier.connections;
        let table = connections.block_on(connections.clickhouse().table_named(name))?;
        let storage = connections.block_on(connections.clickhouse().storage_of(name))?;
        let comparison = Comparison::new(
            table,
            &storage,
            &bindings,
            &verifier.options.ignored_columns,
        );
        Ok(Self {
            method: Method::choose(verifier, &comparison, bindings[0])?,
            comparison,
            storage,
            feeds_materialized_views: targets[0]
                .materialized_views
                .values()
                .any(|views| !views.is_empty()),
            began_at: Instant::now(),
            given: Vec::new(),
            tally: Tally::default(),
            doubts: Vec::new(),
        })
    }

    pub(crate) fn name(&self) -> &TableName {
        &self.comparison.table().name
    }

    pub(crate) fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    pub(crate) fn method(&self) -> &Method {
        &self.method
    }

    pub(crate) fn feeds_materialized_views(&self) -> bool {
        self.feeds_materialized_views
    }

    /// Its name as an operator writes it.
    pub(crate) fn label(&self) -> String {
        format!("{}.{}", self.name().database, self.name().table)
    }

    pub(super) fn add_given(&mut self, row: GivenRow) {
        self.tally.given.rows += 1;
        self.tally.given.sum = self.tally.given.sum.wrapping_add(row.hashed.hash);
        self.given.push(row);
    }

    /// How many rows wait for the window's comparison.
    pub(super) fn given_count(&self) -> usize {
        self.given.len()
    }

    /// Compares the rows that have been given since the last call, which are those of this window.
    pub(super) fn compare(
        &mut self,
        connections: &Connections,
        window: &Window,
    ) -> Result<(), StreamError> {
        let given = std::mem::take(&mut self.given);
        loop {
            let findings = self.find(connections, &given, window)?;
            let absences = self.explain(connections, &given, &findings.absent)?;

            let may_be_lag = self.storage.may_lag() && self.began_at.elapsed() < REPLICATION_TIME;
            if may_be_lag && absences.contains(&Absence::Missing) {
                std::thread::sleep(REPLICATION_POLL_INTERVAL);
                continue;
            }
            self.tally.add(findings, &absences);
            return Ok(());
        }
    }

    fn find(
        &self,
        connections: &Connections,
        given: &[GivenRow],
        window: &Window,
    ) -> Result<Findings, StreamError> {
        let server = connections.clickhouse();
        match self.method {
            Method::ByOffset if window.partition_count() > 0 => {
                let ranges: Vec<Range> = window.ranges.values().copied().collect();
                let stored = connections.block_on(self.comparison.hash_stored(server, &ranges))?;
                Ok(by_offset::compare(given, &stored, window))
            }
            Method::ByHash(_) if !given.is_empty() => {
                let hashes: Vec<u64> = given.iter().map(|row| row.hashed.hash).collect();
                let copies = connections.block_on(self.comparison.count_copies(server, &hashes))?;
                Ok(by_hash::compare(given, copies))
            }
            _ => Ok(Findings::default()),
        }
    }

    /// One for each absent row.
    fn explain(
        &self,
        connections: &Connections,
        given: &[GivenRow],
        absent: &[GivenRow],
    ) -> Result<Vec<Absence>, StreamError> {
        if absent.is_empty() || !self.replaces_rows() {
            return Ok(vec![Absence::Missing; absent.len()]);
        }
        let keys: Vec<u64> = absent.iter().map(|row| row.hashed.key).collect();
        let survivors =
            connections.block_on(self.comparison.survivors(connections.clickhouse(), &keys))?;

        Ok(explain_absences(given, absent, &survivors))
    }

    fn replaces_rows(&self) -> bool {
        matches!(self.comparison.merge_rule(), MergeRule::Replaces { .. })
    }

    /// Looks at the table as a whole, after the last window.
    ///
    /// `is_all_stored` says whether the range has every message that the view has read. It is asked after the table has
    /// been counted, so that no insert can have come between.
    pub(super) fn compare_totals(
        &mut self,
        connections: &Connections,
        is_all_stored: impl FnOnce() -> Result<bool, StreamError>,
    ) -> Result<(), StreamError> {
        match self.method.clone() {
            Method::ByOffset => self.look_for_rows_without_offsets(connections),
            // A row that comes twice replaces itself.
            Method::ByHash(_) if self.replaces_rows() => Ok(()),
            Method::ByHash(obstacle) => {
                let totals =
                    connections.block_on(self.comparison.totals(connections.clickhouse()))?;
                let has_other_writer = matches!(obstacle, Obstacle::OtherWriter(_));
                if totals == self.tally.given {
                    return Ok(());
                }
                if has_other_writer || !is_all_stored()? {
                    self.doubts.push(Doubt::RepeatsUnknown {
                        table: self.label(),
                        why: obstacle.to_string(),
                    });
                } else {
                    self.tally.account_for_whole_table(totals);
                }
                Ok(())
            }
            Method::None(_) => Ok(()),
        }
    }

    fn look_for_rows_without_offsets(
        &mut self,
        connections: &Connections,
    ) -> Result<(), StreamError> {
        if self.tally.differences.is_empty() {
            return Ok(());
        }
        let rows = connections.block_on(self.comparison.count_at_zero(connections.clickhouse()))?;
        if rows > MAX_FACTOR_AT_ZERO * self.tally.most_rows_of_message.max(1) {
            let table = self.label();
            self.doubts.push(Doubt::RowsWithoutOffsets { table, rows });
        }
        Ok(())
    }

    /// Adds all that it has found to the report.
    pub(super) fn finish(mut self, report: &mut Report) {
        self.add_doubts();
        let label = self.label();
        report.unproven.extend(self.doubts);
        report
            .differences
            .extend(self.tally.differences.into_list(Some(&label)));
        report.tables.push(TableReport {
            table: label,
            method: self.method.name(),
            rows_given: self.tally.given.rows,
            rows_stored: self.tally.rows_stored,
            rows_replaced: self.tally.rows_replaced + self.tally.rows_maybe_replaced,
        });
    }

    fn add_doubts(&mut self) {
        let label = self.label();
        let table = || label.clone();
        if let Method::None(obstacle) = &self.method {
            let why = obstacle.to_string();
            self.doubts.push(Doubt::NotCompared {
                table: table(),
                why,
            });
            return;
        }

        if self.feeds_materialized_views {
            self.doubts
                .push(Doubt::MaterializedViews { table: table() });
        }
        let columns = Vec::from_iter(self.comparison.unstable_columns().iter().cloned());
        if !columns.is_empty() {
            self.doubts.push(Doubt::UnstableColumns {
                table: table(),
                columns,
            });
        }
        if self.tally.rows_maybe_replaced > 0 {
            let rows = self.tally.rows_maybe_replaced;
            self.doubts.push(Doubt::ReplacementUnproven {
                table: table(),
                rows,
            });
        }
        if self.tally.rows_without_message > 0 {
            let rows = self.tally.rows_without_message;
            self.doubts.push(Doubt::MessagesGone {
                table: table(),
                rows,
            });
        }
        if self.tally.extra_rows > 0 {
            let rows = self.tally.extra_rows;
            self.doubts.push(Doubt::ExtraRows {
                table: table(),
                rows,
            });
        }
        if self.storage.has_ttl() && !self.tally.differences.is_empty() {
            self.doubts.push(Doubt::Ttl { table: table() });
        }
        if self.storage.may_lag() && self.tally.differences.has(DifferenceKind::Missing) {
            self.doubts.push(Doubt::ReplicaMayLag { table: table() });
        }
    }
}

impl Tally {
    /// `absences` has one for each absent row of the findings.
    fn add(&mut self, findings: Findings, absences: &[Absence]) {
        self.rows_stored += findings.rows_stored;
        self.rows_without_message += findings.rows_without_message;
        self.extra_rows += findings.extra_rows;
        self.most_rows_of_message = self.most_rows_of_message.max(findings.most_rows_of_message);
        for mismatch in findings.mismatches {
            self.differences.add(mismatch);
        }

        for (row, absence) in findings.absent.iter().zip(absences) {
            match absence {
                Absence::Replaced => self.rows_replaced += 1,
                Absence::MaybeReplaced => self.rows_maybe_replaced += 1,
                Absence::Missing => self.differences.add(Mismatch {
                    kind: DifferenceKind::Missing,
                    origin: Some(row.origin),
                    rows: 1,
                }),
            }
        }
    }

    /// For a table that should have just the given rows, and whose `totals` are not theirs.
    ///
    /// Equal rows in two windows can both be paired with one of the table's, so the windows may have shown nothing.
    fn account_for_whole_table(&mut self, totals: HashTotals) {
        let (kind, rows) = if totals.rows > self.rows_stored {
            (DifferenceKind::Unexpected, totals.rows - self.rows_stored)
        } else if totals.rows < self.rows_stored {
            (DifferenceKind::Missing, self.rows_stored - totals.rows)
        } else if self.differences.is_empty() {
            (DifferenceKind::Changed, 1)
        } else {
            return;
        };
        self.differences.add(Mismatch {
            kind,
            origin: None,
            rows,
        });
    }
}

#[cfg(test)]
pub(super) mod tests {
    use weirhouse_model::TopicName;

    use super::*;

    pub(in crate::verify) fn partition() -> TopicPartition {
        TopicName::new("clicks").partition(0)
    }

    pub(in crate::verify) fn given_row(offset: i64, hash: u64) -> GivenRow {
        GivenRow {
            origin: Range::single(partition(), offset),
            hashed: HashedRow {
                offset,
                hash,
                ..HashedRow::default()
            },
        }
    }

    #[test]
    fn totals_that_differ_are_a_difference_even_if_every_window_agreed() {
        for (rows, kind) in [
            (9, DifferenceKind::Missing),
            (10, DifferenceKind::Changed),
            (11, DifferenceKind::Unexpected),
        ] {
            let mut tally = Tally {
                rows_stored: 10,
                ..Tally::default()
            };

            tally.account_for_whole_table(HashTotals { rows, sum: 1 });

            assert!(tally.differences.has(kind), "{rows}");
        }
    }
}
