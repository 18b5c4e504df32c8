//! Proves that a view has stored a range of Kafka, or says what differs and what cannot be proven. It stores nothing.
//!
//! The range is read again, and run through the view as it is now, without the rows that have dead letters. The
//! server hashes the rows that this gives. Some hundred thousand at a time, which is a *window*, they are compared with
//! the hashes of the table's rows.
//!
//! | Module | Job |
//! |---|---|
//! | `run` | Reads the range, runs the view, and accounts for each message |
//! | `method` | Decides how a table can be compared, if at all |
//! | `table` | Compares one table, window by window |
//! | `by_offset`, `by_hash`, `replacement` | The comparisons themselves, with no I/O |
//! | `report` | What is found |

mod by_hash;
mod by_offset;
mod method;
mod replacement;
mod report;
mod run;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_clickhouse::TableName;
use weirhouse_model::Range;
use weirhouse_runtime::prepare::{LossPolicy, Prepared, prepare_stream};
use weirhouse_runtime::routing::meet_needs;
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_transform::{TableAccess, TableNeed, TableNeeds, Target, View};

pub(crate) use self::method::Method;
pub use self::report::{Difference, DifferenceKind, Doubt, PartitionReport, Report, TableReport};
use self::run::Run;
pub(crate) use self::table::TableCheck;
use crate::batches::BatchRunner;
use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;
use crate::selection::{ChosenRanges, RangeChoice, total_offsets};

/// How a range is compared.
#[derive(Clone, Default)]
pub struct VerifyOptions {
    /// The most messages to read in a second.
    pub rate: Option<u32>,
    /// The columns not to compare.
    pub ignored_columns: Vec<String>,
}

/// How far the reading of a range has come. It counts offsets, which may be more than the messages.
#[derive(Clone, Copy)]
pub struct ReadProgress {
    /// Those that have been read.
    pub done: u64,
    /// Those of the whole range.
    pub total: u64,
}

/// A view that is ready to be compared with its tables.
pub struct Verifier<'a> {
    connections: &'a Connections,
    /// All of the config's, since any of their views may write to the same table.
    streams: &'a [StreamConfig],
    prepared: Arc<Prepared>,
    view: Arc<View>,
    runner: BatchRunner,
    options: VerifyOptions,
}

impl<'a> Verifier<'a> {
    /// Checks the view against its tables. `stream` is one of `streams`.
    pub fn new(
        connections: &'a Connections,
        streams: &'a [StreamConfig],
        stream: &StreamConfig,
        view: &str,
        options: VerifyOptions,
    ) -> Result<Self, Vec<StreamError>> {
        let preparing = prepare_stream(connections.host(), stream.clone(), LossPolicy::Hold);
        let prepared = Arc::new(connections.block_on(preparing)?);
        Self::of_prepared(connections, streams, prepared, view, options)
            .map_err(|error| vec![error])
    }

    /// It fails if the view cannot run.
    pub(crate) fn of_prepared(
        connections: &'a Connections,
        streams: &'a [StreamConfig],
        prepared: Arc<Prepared>,
        name: &str,
        options: VerifyOptions,
    ) -> Result<Self, StreamError> {
        if let Some(hold) = prepared.holds.get(name) {
            return Err(hold.clone());
        }
        let no_view = || OperationError::NoView(name.to_owned());
        let mut view = prepared.program.view(name).ok_or_else(no_view)?.clone();
        if let Some(router) = &view.router {
            view = Arc::new(view.with_router(router.with_access(TableAccess::Read)));
        }

        let program = prepared.program.with_views(vec![view.clone()]);
        Ok(Self {
            runner: BatchRunner::on_server(connections, program, prepared.registry.clone()),
            connections,
            streams,
            prepared,
            view,
            options,
        })
    }

    /// Compares what the view has passed of the chosen ranges. It is safe beside running hosts.
    pub fn verify(
        &self,
        choice: &RangeChoice,
        report_progress: impl FnMut(ReadProgress),
    ) -> Result<Report, StreamError> {
        let group = self.read_group()?;
        let chosen = choice.resolve(&group, &self.view.name)?;
        self.verify_chosen(&group, &chosen, report_progress)
    }

    /// The stream's group. It fails if the view has never run.
    pub(crate) fn read_group(&self) -> Result<Group, StreamError> {
        let group = Group::read(self.connections, &self.prepared.given)?;
        group.ensure_has_cursor(&self.prepared.given, &self.view.name)?;
        Ok(group)
    }

    /// `chosen` was resolved in `group`.
    pub(crate) fn verify_chosen(
        &self,
        group: &Group,
        chosen: &ChosenRanges,
        mut report_progress: impl FnMut(ReadProgress),
    ) -> Result<Report, StreamError> {
        let total = total_offsets(&chosen.ranges);
        let mut run = Run::start(self, &chosen.ranges)?;
        run.read(|done| report_progress(ReadProgress { done, total }))?;
        run.compare_totals(|| self.is_all_that_was_stored(group, &chosen.ranges))?;

        let mut report = run.finish();
        report.add_doubts_of(chosen);
        Ok(report)
    }

    /// Compares one message's rows, and leaves out what would take a look at the whole table.
    pub(crate) fn verify_message(&self, range: Range) -> Result<Report, StreamError> {
        let mut run = Run::start(self, &[range])?;
        run.read(|_| ())?;
        Ok(run.finish())
    }

    /// Whether the ranges have every message that the view has ever read, also now that they have been compared.
    fn is_all_that_was_stored(&self, group: &Group, ranges: &[Range]) -> Result<bool, StreamError> {
        let group = group.read_again(self.connections)?;
        for partition in group.partitions() {
            let Some(cursor) = group.cursor(partition, &self.view.name) else {
                continue;
            };
            let all_passed = Range {
                partition,
                start: 0,
                end: cursor.offset,
            };
            let is_covered = all_passed.is_empty() || ranges.contains(&all_passed);
            if !is_covered || cursor.open.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn view(&self) -> &View {
        &self.view
    }

    /// Whether its rows name their tables.
    pub(crate) fn has_template(&self) -> bool {
        let router = self.view.router.as_ref();
        router.is_some_and(|router| router.only_table().is_none())
    }

    /// A check for each table that the config names. A view with a template has none.
    pub(crate) fn table_checks(&self) -> Result<Vec<TableCheck>, StreamError> {
        let mut targets = self.view.targets.clone();
        if let Some(router) = &self.view.router
            && let Some(name) = router.only_table()
        {
            let needs = TableNeeds {
                view: self.view.name.clone(),
                router: router.clone(),
                tables: vec![TableNeed::of_table(name)],
            };
            let meeting = meet_needs(self.connections.host(), self.runner.program(), &needs);
            self.connections.block_on(meeting)?;
            targets.extend(router.routes().iter().map(|route| route.target().clone()));
        }

        let mut targets_by_table = BTreeMap::<&TableName, Vec<&Target>>::new();
        for target in &targets {
            targets_by_table
                .entry(target.binding.table())
                .or_default()
                .push(target);
        }
        let of_each_table = targets_by_table.values();
        of_each_table
            .map(|targets| TableCheck::new(self, targets))
            .collect()
    }
}
