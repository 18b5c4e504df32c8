//! Takes a slice's rows through a chain, one call of one plugin at a time.

use std::convert::Infallible;

use weirhouse_decode::MemoryLimit;
use weirhouse_sandbox::{Outcome, Piece, Progress, Run, cpu_time};
use weirhouse_types::{Column, TakeError};

use crate::chain::{Chain, ChainStep, ColumnSet};
use crate::counts::StepCounts;
use crate::dead_letter::Stage;
use crate::error::{StepError, StepFailure};
use crate::rows::{RejectedRoots, SliceInput, StepRows};
use crate::schema::ColumnSource;

/// What is kept for each row besides its columns: its origin, its root, and its identity.
const ROW_OVERHEAD_BYTES: usize = 32;

/// What a chain has made of some rows, so far or in all.
pub(crate) struct ChainOutput {
    /// What the last step that has finished gave. No row has a rejected root.
    pub rows: StepRows,
    pub rejected: RejectedRoots,
    /// One for each step.
    pub counts: Vec<StepCounts>,
    /// What the steps have allocated for their rows. A column that is passed on may live until the end, so
    /// none counts as freed.
    pub bytes: usize,
}

/// One chain on its way through a slice's rows.
///
/// Each step runs to its end before the next begins. The rows of the roots that it has rejected are then
/// dropped, so that no later step sees a part of a root's rows, and an aggregate counts none of them.
pub(crate) struct ChainRun {
    chain: Chain,
    limit: MemoryLimit,
    /// The columns that are needed before each step, and after the last. No others are copied.
    needs: Vec<ColumnSet>,
    next_step: usize,
    /// Kept between two calls of that step's plugin.
    plugin_run: Option<Run<Piece>>,
    /// The size of what those calls have given.
    piece_bytes: usize,
    output: ChainOutput,
}

impl ChainRun {
    /// `wanted` has the columns of the chain's output that will be read.
    pub(crate) fn new(
        chain: &Chain,
        rows: StepRows,
        wanted: ColumnSet,
        limit: MemoryLimit,
    ) -> Self {
        Self {
            chain: chain.clone(),
            limit,
            needs: chain.needs_at_each_step(wanted),
            next_step: 0,
            plugin_run: None,
            piece_bytes: 0,
            output: ChainOutput {
                rows,
                rejected: RejectedRoots::default(),
                counts: vec![StepCounts::default(); chain.steps().len()],
                bytes: 0,
            },
        }
    }

    /// Before the first call, takes out the rows that ClickHouse has refused, and rejects their roots.
    pub(crate) fn reject_refused(&mut self, slice: &SliceInput<'_>) -> Result<(), TakeError> {
        let refused = &slice.batch.refused_rows;
        if refused.is_empty() {
            return Ok(());
        }
        let output = &mut self.output;
        for &root in output.rows.roots() {
            if let Some(reason) = refused.get(&slice.decoded.place_of(root)) {
                output
                    .rejected
                    .add(root, Stage::Insert, reason.clone(), slice.decoded);
            }
        }
        output.rows = output.rows.without(&output.rejected)?;
        Ok(())
    }

    /// Makes one call, unless all steps have run.
    pub(crate) fn advance(&mut self, slice: &SliceInput<'_>) -> Result<Progress, StepError> {
        let index = self.next_step;
        let Some(step) = self.chain.steps().get(index).cloned() else {
            return Ok(Progress::Done);
        };

        let began = cpu_time();
        let progress = self.call_plugin(&step, slice);
        self.output.counts[index].cpu_time += cpu_time() - began;
        progress
    }

    /// It covers all steps once the run is [`Progress::Done`].
    pub(crate) fn finish(self) -> ChainOutput {
        self.output
    }

    fn call_plugin(
        &mut self,
        chain_step: &ChainStep,
        slice: &SliceInput<'_>,
    ) -> Result<Progress, StepError> {
        let step = chain_step.step();
        let input = &self.output.rows;
        let room = MemoryLimit {
            bytes: self.limit.bytes.saturating_sub(self.output.bytes),
            ..self.limit
        };
        if self.plugin_run.is_none() {
            self.piece_bytes = 0;
            self.plugin_run = step.start_run(input, slice, room)?;
        }
        let Some(mut run) = self.plugin_run.take() else {
            return Ok(Progress::OutOfRoom);
        };

        let pieces_before = run.pieces().len();
        let progress = run.advance(step.transform(), input.batch(), Ok::<Piece, Infallible>);
        let progress = progress.map_err(|broken| step.broken(broken, input, slice))?;
        for piece in &run.pieces()[pieces_before..] {
            self.piece_bytes += piece_bytes(piece);
        }
        if self.piece_bytes > room.bytes {
            return Ok(Progress::OutOfRoom);
        }

        match progress {
            Progress::OutOfRoom => Ok(Progress::OutOfRoom),
            Progress::More => {
                self.plugin_run = Some(run);
                Ok(Progress::More)
            }
            Progress::Done => match self.finish_step(chain_step, run.finish(), slice) {
                Err(StepFailure::Copy(TakeError::TooLarge)) => Ok(Progress::OutOfRoom),
                result => result.map_err(|cause| step.failed(cause)),
            },
        }
    }

    /// Notes the step's rejects, and makes the rows for the next one.
    fn finish_step(
        &mut self,
        chain_step: &ChainStep,
        outcome: Outcome<Piece>,
        slice: &SliceInput<'_>,
    ) -> Result<Progress, StepFailure> {
        let ChainOutput {
            rows: input,
            rejected,
            counts,
            bytes: chain_bytes,
        } = &mut self.output;

        let rejected_before = rejected.len();
        let refused = outcome.pieces.iter().flat_map(|piece| &piece.rejects);
        for reject in refused.chain(&outcome.rejects) {
            let reason = chain_step.step().explain(&reject.reason);
            rejected.add(
                input.root_of(reject.row),
                Stage::Plugin,
                reason,
                slice.decoded,
            );
        }

        let mut handover = Handover::new(input, &outcome.pieces)?;
        if rejected.len() > rejected_before {
            handover.drop_rejected(rejected);
        }
        let wanted = &self.needs[self.next_step + 1];
        *chain_bytes += self.piece_bytes + handover.bytes_to_pass_on(chain_step, wanted);
        if *chain_bytes + rejected.bytes() > self.limit.bytes {
            return Ok(Progress::OutOfRoom);
        }
        let output = handover.into_rows(chain_step, wanted)?;

        let counts = &mut counts[self.next_step];
        counts.rows_in = input.batch().len as u64;
        counts.rows_out = output.batch().len as u64;
        counts.rows_rejected = (rejected.len() - rejected_before) as u64;
        counts.counters = outcome.counters;
        *input = output;
        self.next_step += 1;
        Ok(Progress::More)
    }
}

/// A step that computes no column can still give very many rows.
fn piece_bytes(piece: &Piece) -> usize {
    let rows = &piece.outputs[0];
    let columns = rows.columns.iter();
    let value_bytes: usize = columns
        .map(|column| column.cells().bytes_of(0..column.len()))
        .sum();
    value_bytes + rows.len * ROW_OVERHEAD_BYTES
}

/// Joins what a step's calls gave with the columns that it only passes on.
struct Handover<'a> {
    input: &'a StepRows,
    pieces: &'a [Piece],
    /// For each row to hand on, the input row that it came from.
    origins: Vec<u32>,
    /// For each row to hand on, its index among those of all pieces. `None` if none is dropped.
    kept: Option<Vec<u32>>,
}

impl<'a> Handover<'a> {
    fn new(input: &'a StepRows, pieces: &'a [Piece]) -> Result<Self, StepFailure> {
        let mut origins = Vec::new();
        for piece in pieces {
            let Some(of_piece) = &piece.outputs[0].origins else {
                return Err(StepFailure::Aggregate);
            };
            origins.extend_from_slice(of_piece);
        }
        Ok(Self {
            input,
            pieces,
            origins,
            kept: None,
        })
    }

    fn drop_rejected(&mut self, rejected: &RejectedRoots) {
        let origins = &self.origins;
        let is_kept = |row: &u32| !rejected.contains(self.input.root_of(origins[*row as usize]));
        let kept: Vec<u32> = (0..origins.len() as u32).filter(is_kept).collect();
        if kept.len() < origins.len() {
            self.origins = kept.iter().map(|row| origins[*row as usize]).collect();
            self.kept = Some(kept);
        }
    }

    /// An origin of four bytes can repeat a very large value, so this is asked before anything is copied.
    fn bytes_to_pass_on(&self, chain_step: &ChainStep, wanted: &ColumnSet) -> usize {
        let every_row = 0..self.input.batch().len as u32;
        if self.origins.iter().copied().eq(every_row) {
            // The input's columns are shared as they are.
            return 0;
        }
        let mut bytes = 0;
        for column in wanted {
            if let ColumnSource::Input(index) = chain_step.sources()[*column]
                && let Some(source) = &self.input.batch().columns[index]
            {
                bytes += source.cells().bytes_to_take(&self.origins);
            }
        }
        bytes
    }

    fn into_rows(self, chain_step: &ChainStep, wanted: &ColumnSet) -> Result<StepRows, TakeError> {
        let mut columns = vec![None; chain_step.sources().len()];
        for &column in wanted {
            columns[column] = match chain_step.sources()[column] {
                ColumnSource::Input(index) => self.pass_on(index)?,
                ColumnSource::Call(index) => {
                    let ty = &chain_step.output().fields()[column].ty;
                    Some(self.join_pieces(ty, index)?)
                }
            };
        }

        let batch = weirhouse_types::Batch {
            len: self.origins.len(),
            columns,
        };
        let roots = self.origins.iter().map(|row| self.input.root_of(*row));
        Ok(StepRows::new(batch, roots.collect()))
    }

    /// `None` if the column was not decoded.
    fn pass_on(&self, index: usize) -> Result<Option<Column>, TakeError> {
        match &self.input.batch().columns[index] {
            Some(column) => column.take_rows(&self.origins).map(Some),
            None => Ok(None),
        }
    }

    fn join_pieces(&self, ty: &weirhouse_types::Type, index: usize) -> Result<Column, TakeError> {
        let parts = self
            .pieces
            .iter()
            .map(|piece| &piece.outputs[0].columns[index]);
        let joined = Column::concatenate(ty, &Vec::from_iter(parts))?;
        match &self.kept {
            Some(kept) => joined.take_rows(kept),
            None => Ok(joined),
        }
    }
}
