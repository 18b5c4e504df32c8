//! One view's part of a slice: its steps, and the conversion of what the last one gives.

use std::cell::Cell;
use std::sync::Arc;

use weirhouse_decode::MemoryLimit;
use weirhouse_sandbox::{Counters, Outcome, Piece, Progress, Rows, Run, cpu_time};

use crate::chain_run::{ChainOutput, ChainRun};
use crate::convert::{self, ConvertError, Converted};
use crate::counts::StepCounts;
use crate::dead_letter::{Reject, Stage};
use crate::error::{StepError, StepFailure};
use crate::place_columns::Places;
use crate::routing::{Route, Routed, RoutedSlice, Router, RoutingError, TableNeeds, route_rows};
use crate::rows::{SliceInput, StepRows};
use crate::step::Step;
use crate::trace::Trace;
use crate::view::View;

/// What a finished view made of the rows.
#[derive(Default)]
pub(crate) struct ViewRows {
    pub pieces: Vec<Converted>,
    /// For a routed view, the route of each table of its one piece.
    pub routes: Vec<Arc<Route>>,
    /// A sample of the keys that those tables skip.
    pub unknown_keys: Vec<String>,
    /// In the order of their rows, with one for each decoded row.
    pub rejects: Vec<Reject>,
    /// How many decoded rows are behind the pieces' rows.
    pub used_rows: usize,
    /// One for each of the view's steps.
    pub steps: Vec<StepCounts>,
    /// The size of the pieces and the rejects.
    pub bytes: usize,
    /// What the steps before the last allocated for their rows.
    pub peak_bytes: usize,
    pub trace: Trace,
}

/// What came of one call of [`ViewRun::advance`].
pub(crate) enum ViewProgress {
    More(ViewRun),
    Done(Box<ViewRows>),
    OutOfRoom,
    Needs(Box<TableNeeds>),
}

/// One view on its way through a slice's rows.
pub(crate) enum ViewRun {
    /// In the steps before its last.
    InChain(Box<ChainRun>, MemoryLimit),
    AtEnd(Box<EndRun>),
}

impl ViewRun {
    pub(crate) fn new(
        view: &View,
        rows: StepRows,
        slice: &SliceInput<'_>,
        limit: MemoryLimit,
    ) -> Result<Self, StepError> {
        let mut run = ChainRun::new(&view.chain, rows, view.needs_after_chain(), limit);
        run.reject_refused(slice).map_err(StepFailure::Copy)?;
        Ok(Self::InChain(Box::new(run), limit))
    }

    /// Calls a plugin once, or does all the work of a view that has none.
    pub(crate) fn advance(
        self,
        view: &View,
        slice: &SliceInput<'_>,
    ) -> Result<ViewProgress, StepError> {
        match self {
            Self::InChain(mut run, limit) => match run.advance(slice)? {
                Progress::More => Ok(ViewProgress::More(Self::InChain(run, limit))),
                Progress::OutOfRoom => Ok(ViewProgress::OutOfRoom),
                Progress::Done => Box::new(EndRun::new(run.finish(), limit)).advance(view, slice),
            },
            Self::AtEnd(run) => run.advance(view, slice),
        }
    }
}

/// Makes the tables' rows of what a view's chain gave.
///
/// A row that is rejected here takes its root's other rows with it. An aggregate cannot take back a
/// row that it has counted, so if there are any such rows, all is run again without them.
pub(crate) struct EndRun {
    chain: ChainOutput,
    limit: MemoryLimit,
    /// Kept between two calls of the plugin.
    plugin_run: Option<Run<Converted>>,
    /// The size of the rows that it has made.
    used_bytes: usize,
    counts: StepCounts,
    routes: Vec<Arc<Route>>,
    unknown_keys: Vec<String>,
}

impl EndRun {
    fn new(chain: ChainOutput, limit: MemoryLimit) -> Self {
        let counts = StepCounts {
            rows_in: chain.rows.batch().len as u64,
            ..StepCounts::default()
        };
        Self {
            chain,
            limit,
            plugin_run: None,
            used_bytes: 0,
            counts,
            routes: Vec::new(),
            unknown_keys: Vec::new(),
        }
    }

    fn advance(
        mut self: Box<Self>,
        view: &View,
        slice: &SliceInput<'_>,
    ) -> Result<ViewProgress, StepError> {
        let began = cpu_time();
        let progress = match (&view.last_step, &view.router) {
            (Some(step), _) => self.call_plugin(step, view, slice)?,
            (None, Some(router)) => self.route(view, router, slice)?,
            (None, None) => self.copy(view)?,
        };
        self.counts.cpu_time += cpu_time() - began;

        match progress {
            EndProgress::More => Ok(ViewProgress::More(ViewRun::AtEnd(self))),
            EndProgress::OutOfRoom => Ok(ViewProgress::OutOfRoom),
            EndProgress::Needs(needs) => Ok(ViewProgress::Needs(needs)),
            EndProgress::Done(outcome) => self.finish(outcome, view, slice),
        }
    }

    /// Runs a view that has no step: converts its stream's columns straight to its table's types.
    fn copy(&mut self, view: &View) -> Result<EndProgress, StepError> {
        let rows = &self.chain.rows;
        let converted = match view.targets.first() {
            Some(target) => convert::decoded_rows(rows.batch(), target, self.limit.bytes),
            None => convert::plugin_rows(
                declared_columns(view, rows),
                &[],
                &Places::default(),
                self.limit.bytes,
            ),
        };
        match converted {
            Ok(converted) => Ok(self.done_in_one_piece(converted)),
            Err(ConvertError::OutOfRoom) => Ok(EndProgress::OutOfRoom),
            Err(error) => Err(StepFailure::Convert(error).into()),
        }
    }

    /// Runs a routed view: converts each row for the table that it names.
    fn route(
        &mut self,
        view: &View,
        router: &Router,
        input: &SliceInput<'_>,
    ) -> Result<EndProgress, StepError> {
        let slice = RoutedSlice {
            rows: &self.chain.rows,
            input,
        };
        match route_rows(router, &slice, self.limit.bytes) {
            Ok(Routed {
                converted,
                routes,
                unknown_keys,
            }) => {
                self.routes = routes;
                self.unknown_keys = unknown_keys;
                Ok(self.done_in_one_piece(converted))
            }
            Err(RoutingError::Needs(tables)) => Ok(EndProgress::Needs(Box::new(TableNeeds {
                view: view.name.clone(),
                router: router.clone(),
                tables,
            }))),
            Err(RoutingError::Convert(ConvertError::OutOfRoom)) => Ok(EndProgress::OutOfRoom),
            Err(error) => Err(StepFailure::Routing(error).into()),
        }
    }

    fn done_in_one_piece(&mut self, converted: Converted) -> EndProgress {
        self.used_bytes = converted.value_bytes();
        EndProgress::Done(Outcome {
            pieces: vec![converted],
            rejects: Vec::new(),
            counters: Counters::default(),
        })
    }

    /// Makes one call of the plugin, and converts what it gave, which is a *piece*. One call usually
    /// covers the slice. After a call fails, the sandbox halves the rows in further calls to find those
    /// to blame.
    fn call_plugin(
        &mut self,
        step: &Step,
        view: &View,
        slice: &SliceInput<'_>,
    ) -> Result<EndProgress, StepError> {
        let rows = &self.chain.rows;
        if self.plugin_run.is_none() {
            self.plugin_run = step.start_run(rows, slice, self.limit)?;
        }
        let Some(mut run) = self.plugin_run.take() else {
            return Ok(EndProgress::OutOfRoom);
        };

        let room = self.limit.bytes.saturating_sub(self.used_bytes);
        let places = Places::of_input(view, rows.batch());
        let is_out_of_room = Cell::new(false);
        let accept = |piece| {
            let converted = convert::plugin_rows(piece, &view.targets, &places, room);
            is_out_of_room.set(matches!(converted, Err(ConvertError::OutOfRoom)));
            converted
        };
        let pieces_before = run.pieces().len();
        let progress = run.advance(step.transform(), rows.batch(), accept);

        // The plugin is not to blame for a call that failed for want of room.
        if is_out_of_room.get() {
            return Ok(EndProgress::OutOfRoom);
        }
        for piece in &run.pieces()[pieces_before..] {
            self.used_bytes += piece.value_bytes();
        }
        match progress.map_err(|broken| step.broken(broken, rows, slice))? {
            Progress::OutOfRoom => Ok(EndProgress::OutOfRoom),
            Progress::More if self.used_bytes > self.limit.bytes => Ok(EndProgress::OutOfRoom),
            Progress::More => {
                self.plugin_run = Some(run);
                Ok(EndProgress::More)
            }
            Progress::Done => Ok(EndProgress::Done(run.finish())),
        }
    }

    /// Notes the rejects, and starts over if they have left a part of some root's rows in the pieces.
    fn finish(
        mut self: Box<Self>,
        mut outcome: Outcome<Converted>,
        view: &View,
        slice: &SliceInput<'_>,
    ) -> Result<ViewProgress, StepError> {
        let rejected_before = self.chain.rejected.len();
        let mut has_rejected_sibling = false;
        for (stage, reject) in take_rejects(&mut outcome) {
            let reason = match &view.last_step {
                Some(step) => step.explain(&reject.reason),
                None => reject.reason,
            };
            let root = self.chain.rows.root_of(reject.row);
            self.chain.rejected.add(root, stage, reason, slice.decoded);
            has_rejected_sibling |= self.chain.rows.has_sibling(reject.row);
        }
        self.counts.rows_rejected += (self.chain.rejected.len() - rejected_before) as u64;

        if has_rejected_sibling {
            let remaining = self.chain.rows.without(&self.chain.rejected);
            self.chain.rows = remaining.map_err(StepFailure::Copy)?;
            self.used_bytes = 0;
            return Ok(ViewProgress::More(ViewRun::AtEnd(self)));
        }

        let bytes = self.used_bytes + self.chain.rejected.bytes();
        if bytes > self.limit.bytes {
            return Ok(ViewProgress::OutOfRoom);
        }
        let used_rows = self.count_used_roots(&outcome.pieces);

        let mut trace = Trace::default();
        if slice.batch.is_traced {
            trace = self.trace(&outcome.pieces, view, slice);
        }

        let mut steps = self.chain.counts;
        if view.last_step.is_some() {
            steps.push(StepCounts {
                rows_out: outcome.pieces.iter().map(Converted::row_count).sum(),
                counters: outcome.counters,
                is_aggregate: outcome.pieces.iter().any(|piece| piece.origins.is_none()),
                ..self.counts
            });
        }
        Ok(ViewProgress::Done(Box::new(ViewRows {
            pieces: outcome.pieces,
            routes: self.routes,
            unknown_keys: self.unknown_keys,
            rejects: self.chain.rejected.into_rejects(),
            used_rows,
            steps,
            bytes,
            peak_bytes: self.chain.bytes,
            trace,
        })))
    }

    fn trace(&self, pieces: &[Converted], view: &View, slice: &SliceInput<'_>) -> Trace {
        let rows = &self.chain.rows;
        let mut roots = rows.roots().to_vec();
        roots.dedup();
        roots.retain(|root| !self.chain.rejected.contains(*root));

        let place_of_row = |row: u32| slice.decoded.place_of(rows.root_of(row));
        let mut roots_of_rows = vec![Vec::new(); view.table_count(&self.routes)];
        for piece in pieces {
            for (places, origins) in roots_of_rows.iter_mut().zip(&piece.origins_of_rows) {
                match origins {
                    Some(origins) => places.extend(origins.iter().copied().map(place_of_row)),
                    // Without a step, each row is its own origin.
                    None if view.last_step.is_none() => {
                        places.extend((0..rows.batch().len as u32).map(place_of_row));
                    }
                    None => {}
                }
            }
        }
        if pieces.iter().any(|piece| piece.origins.is_none()) && view.last_step.is_some() {
            roots_of_rows.clear();
        }

        Trace {
            roots: roots
                .iter()
                .map(|root| slice.decoded.place_of(*root))
                .collect(),
            roots_of_rows,
        }
    }

    /// An aggregate does not say which rows it used, and is taken to have used all.
    fn count_used_roots(&self, pieces: &[Converted]) -> usize {
        let rows = &self.chain.rows;
        let mut roots = Vec::new();
        for piece in pieces {
            let Some(origins) = &piece.origins else {
                roots = rows.roots().to_vec();
                break;
            };
            roots.extend(origins.iter().map(|row| rows.root_of(*row)));
        }
        roots.dedup();
        roots.retain(|root| !self.chain.rejected.contains(*root));
        roots.len()
    }
}

/// How far one call, or the conversion, got.
enum EndProgress {
    More,
    Done(Outcome<Converted>),
    Needs(Box<TableNeeds>),
    OutOfRoom,
}

/// All rejects of a finished run, each with the stage that made it.
fn take_rejects(outcome: &mut Outcome<Converted>) -> Vec<(Stage, weirhouse_types::Reject)> {
    let mut rejects = Vec::new();
    for piece in &mut outcome.pieces {
        for reject in piece.rejected_by_plugin.drain(..) {
            rejects.push((Stage::Plugin, reject));
        }
        for reject in piece.rejected_by_table.drain(..) {
            rejects.push((Stage::Convert, reject));
        }
    }
    for reject in outcome.rejects.drain(..) {
        rejects.push((Stage::Plugin, reject));
    }
    rejects
}

/// The output of a view that has neither a step nor a table: its stream's columns as they are.
fn declared_columns(view: &View, rows: &StepRows) -> Piece {
    let batch = rows.batch();
    let declared = view.chain.output().declared().iter();
    let columns = declared.filter_map(|index| batch.columns[*index].clone());
    let output = Rows {
        len: batch.len,
        columns: columns.collect(),
        origins: None,
    };
    Piece {
        outputs: vec![output],
        rejects: Vec::new(),
    }
}
