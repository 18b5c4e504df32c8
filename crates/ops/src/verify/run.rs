//! Reads a range again, runs the view, and accounts for each message: as rows, as filtered, or as a dead letter.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{Messages, Range, TopicPartition};
use weirhouse_runtime::fetcher::Chunk;
use weirhouse_runtime::{StreamError, Throttle};
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{Batch, DeadLetter, Output, RowPlace, Target, WantedRows};
use weirhouse_types::Column;

use super::Verifier;
use super::method::Method;
use super::report::{DifferenceKind, Differences, Doubt, Mismatch, PartitionReport, Report};
use super::table::{GivenRow, TableCheck, Window};
use crate::batches::read_ranges;
use crate::dead_letters::{LetterIndex, MissedRows};
use crate::error::OperationError;
use crate::selection::total_offsets;

/// A window ends at this many messages or rows. Each costs a scan of the table, and about 300 bytes for each row.
const WINDOW_ROWS: usize = 500_000;
/// It also ends at this many partitions, so that the query for their ranges stays short.
const WINDOW_PARTITIONS: usize = 500;

/// One comparison of some ranges.
pub(super) struct Run<'a> {
    verifier: &'a Verifier<'a>,
    ranges: Vec<Range>,
    letters: LetterIndex<'a>,
    tables: Vec<TableCheck>,
    window: Window,
    /// The `to` of each is as far as it has been read.
    partitions: BTreeMap<TopicPartition, PartitionReport>,
    /// The rows that are rejected, and have no dead letter.
    unrecorded: Differences,
}

/// One chunk, and what is known so far of its messages.
struct ChunkAccount<'a> {
    range: Range,
    messages: &'a Messages,
    /// By offset.
    letters: BTreeMap<i64, MissedRows>,
    /// The offsets of the messages that have given a row or a reject. `None` if the view does not show that.
    used: Option<BTreeSet<i64>>,
}

impl<'a> Run<'a> {
    pub(super) fn start(verifier: &'a Verifier<'a>, ranges: &[Range]) -> Result<Self, StreamError> {
        let mut partitions = BTreeMap::new();
        for range in ranges {
            let report = PartitionReport {
                topic: range.partition.topic.to_string(),
                partition: range.partition.index,
                from: range.start,
                to: range.start,
                filtered: Some(0),
                ..PartitionReport::default()
            };
            partitions.insert(range.partition, report);
        }

        let stream = &verifier.prepared.config.name;
        Ok(Self {
            verifier,
            ranges: ranges.to_vec(),
            letters: LetterIndex::read(verifier.connections, stream, &verifier.view.name)?,
            tables: verifier.table_checks()?,
            window: Window::default(),
            partitions,
            unrecorded: Differences::default(),
        })
    }

    /// Reads and compares all the ranges. `report_progress` is given how many offsets have been read.
    pub(super) fn read(&mut self, mut report_progress: impl FnMut(u64)) -> Result<(), StreamError> {
        let is_comparable = |table: &TableCheck| !matches!(table.method(), Method::None(_));
        if !self.tables.is_empty() && !self.tables.iter().any(is_comparable) {
            self.partitions.clear();
            return Ok(());
        }

        let connections = self.verifier.connections;
        let clock = connections.host().clock();
        let mut throttle = self.verifier.options.rate.map(Throttle::new);
        let mut done = 0;
        read_ranges(connections, &self.ranges.clone(), |chunk| {
            if let Some(throttle) = &mut throttle {
                throttle.record(clock.now(), chunk.messages.len());
                connections.block_on(async { clock.sleep_until(throttle.next_at()).await });
            }
            done += total_offsets(&[self.add_chunk(&chunk)?]);
            if self.is_window_full() {
                self.compare_window()?;
            }
            report_progress(done);
            Ok(())
        })?;
        self.compare_window()
    }

    /// Returns the chunk's range.
    fn add_chunk(&mut self, chunk: &Chunk) -> Result<Range, StreamError> {
        let range = Range {
            partition: chunk.partition,
            start: self.partitions[&chunk.partition].to,
            end: chunk.end,
        };
        let mut account = ChunkAccount {
            range,
            messages: &chunk.messages,
            letters: self.letters.missed_in(range)?,
            used: Some(BTreeSet::new()),
        };

        let mut batch = Batch::new(
            chunk.partition,
            chunk.messages.clone(),
            RowFailurePolicy::HoldIfMostFail,
        );
        batch.is_traced = true;
        if !account.letters.is_empty() {
            batch.wanted_rows = Some(
                account
                    .offsets()
                    .map(|offset| account.wanted_rows(offset))
                    .collect(),
            );
        }
        // Each slice is dealt with at once, since all of a batch's rows may not fit in memory.
        let mut outcome = Ok(());
        self.verifier.runner.run(batch, |output| {
            if outcome.is_ok() {
                outcome = self.add_output(&output, &mut account);
            }
        })?;
        outcome?;

        self.window.add(range, account.offsets());
        if let Some(report) = self.partitions.get_mut(&chunk.partition) {
            account.add_to(report);
        }
        Ok(range)
    }

    fn add_output(
        &mut self,
        output: &Output,
        account: &mut ChunkAccount<'_>,
    ) -> Result<(), StreamError> {
        let of_view = &output.views[0];
        for reject in output.dead_letters.iter().chain(&of_view.dead_letters) {
            account.mark_used(reject.offset);
            if !account.has_letter_for(reject) {
                self.unrecorded.add(Mismatch {
                    kind: DifferenceKind::Unrecorded,
                    origin: Some(Range::single(reject.partition, reject.offset)),
                    rows: 1,
                });
            }
        }

        let targets = of_view.targets(&self.verifier.view);
        for (index, (target, pieces)) in targets.zip(&of_view.tables).enumerate() {
            let mut roots = of_view.trace.roots_of_rows.get(index).map(Vec::as_slice);
            if !target.binding.sends_rows_as_they_are() {
                roots = None;
            }
            self.add_rows(target, pieces, roots, account)?;
        }
        Ok(())
    }

    /// Has the server hash one table's rows of a slice. `roots` has the decoded row behind each, if that is known.
    fn add_rows(
        &mut self,
        target: &Target,
        pieces: &[Vec<Column>],
        roots: Option<&[RowPlace]>,
        account: &mut ChunkAccount<'_>,
    ) -> Result<(), StreamError> {
        let connections = self.verifier.connections;
        let index = self.index_of_table(target)?;
        let table = &mut self.tables[index];

        let offsets = roots.map(|roots| account.offsets_of(roots));
        for &offset in offsets.iter().flatten() {
            account.mark_used(offset);
        }
        let has_offsets = table.comparison().has_offsets();
        let is_compared = !matches!(table.method(), Method::None(_));
        if offsets.is_none() && !(has_offsets && is_compared) {
            account.used = None;
        }
        if !is_compared {
            return Ok(());
        }

        let hashing =
            table
                .comparison()
                .hash_given(connections.clickhouse(), &target.binding, pieces);
        for (index, hashed) in connections.block_on(hashing)?.into_iter().enumerate() {
            let mut offset = offsets
                .as_ref()
                .and_then(|offsets| offsets.get(index))
                .copied();
            if has_offsets {
                let is_own_partition = hashed.partition == account.range.partition.index;
                let is_own_offset = offset.is_none_or(|offset| offset == hashed.offset);
                if !is_own_partition || !is_own_offset || !account.has_message(hashed.offset) {
                    return Err(OperationError::FalseOffsets(table.label()).into());
                }
                offset = Some(hashed.offset);
                account.mark_used(hashed.offset);
            }
            let origin = offset.map_or(account.range, |offset| {
                Range::single(account.range.partition, offset)
            });
            table.add_given(GivenRow { origin, hashed });
        }
        Ok(())
    }

    /// A routed view's table gets its check when the first row names it.
    fn index_of_table(&mut self, target: &Target) -> Result<usize, StreamError> {
        let name = target.binding.table();
        if let Some(index) = self.tables.iter().position(|table| table.name() == name) {
            return Ok(index);
        }
        self.tables.push(TableCheck::new(self.verifier, &[target])?);
        Ok(self.tables.len() - 1)
    }

    fn is_window_full(&self) -> bool {
        let rows: usize = self.tables.iter().map(TableCheck::given_count).sum();
        rows.max(self.window.message_count()) >= WINDOW_ROWS
            || self.window.partition_count() >= WINDOW_PARTITIONS
    }

    fn compare_window(&mut self) -> Result<(), StreamError> {
        let window = std::mem::take(&mut self.window);
        for table in &mut self.tables {
            table.compare(self.verifier.connections, &window)?;
        }
        Ok(())
    }

    /// As [`TableCheck::compare_totals`], for each table.
    pub(super) fn compare_totals(
        &mut self,
        is_all_stored: impl Fn() -> Result<bool, StreamError>,
    ) -> Result<(), StreamError> {
        for table in &mut self.tables {
            table.compare_totals(self.verifier.connections, &is_all_stored)?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Report {
        let view = &self.verifier.view;
        let stream = &self.verifier.prepared.config;
        let mut report = Report {
            stream: stream.name.clone(),
            view: view.name.to_string(),
            partitions: self.partitions.into_values().collect(),
            ..Report::default()
        };
        for table in self.tables {
            table.finish(&mut report);
        }
        report.differences.extend(self.unrecorded.into_list(None));

        if self.verifier.has_template() {
            report.unproven.push(Doubt::OtherRoutedTables);
        }
        let mut steps = stream.steps.iter().chain(&view.config.steps);
        if !report.differences.is_empty() && steps.any(|step| !step.files.is_empty()) {
            report.unproven.push(Doubt::ReferenceData);
        }
        report
    }
}

impl ChunkAccount<'_> {
    fn offsets(&self) -> impl Iterator<Item = i64> {
        (0..self.messages.len()).map(|index| self.messages.get(index).offset)
    }

    fn offsets_of(&self, roots: &[RowPlace]) -> Vec<i64> {
        let messages = roots.iter().map(|root| self.messages.get(root.message));
        messages.map(|message| message.offset).collect()
    }

    fn has_message(&self, offset: i64) -> bool {
        let index = self.messages.count_before(offset);
        index < self.messages.len() && self.messages.get(index).offset == offset
    }

    /// A row that has a dead letter is not meant to be in the table.
    fn wanted_rows(&self, offset: i64) -> WantedRows {
        match self.letters.get(&offset) {
            None => WantedRows::All,
            Some(MissedRows::All) => WantedRows::Only(BTreeSet::new()),
            Some(MissedRows::Some(rows)) => WantedRows::Except(rows.clone()),
        }
    }

    fn has_letter_for(&self, reject: &DeadLetter) -> bool {
        match self.letters.get(&reject.offset) {
            None => false,
            Some(MissedRows::All) => true,
            Some(MissedRows::Some(rows)) => rows.contains(&reject.reject.row),
        }
    }

    fn mark_used(&mut self, offset: i64) {
        if let Some(used) = &mut self.used {
            used.insert(offset);
        }
    }

    fn add_to(&self, report: &mut PartitionReport) {
        report.to = self.range.end;
        report.messages += self.messages.len() as u64;
        let (lettered, others): (Vec<i64>, Vec<i64>) = self
            .offsets()
            .partition(|offset| self.letters.contains_key(offset));
        report.dead_letters += lettered.len() as u64;

        report.filtered = match (report.filtered, &self.used) {
            (Some(so_far), Some(used)) => {
                let unused = others.iter().filter(|offset| !used.contains(offset));
                Some(so_far + unused.count() as u64)
            }
            _ => None,
        };
    }
}
