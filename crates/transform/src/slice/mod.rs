//! Runs one slice a little at a time: the decode, the stream's steps, and then each view.

use std::sync::Arc;
use std::time::Duration;

use weirhouse_decode::{MemoryLimit, Origin};
use weirhouse_sandbox::{Progress, RowFailurePolicy, cpu_time};

use crate::batch::{Batch, Output, ViewOutput};
use crate::chain_run::ChainRun;
use crate::counts::{Counts, StepCounts};
use crate::dead_letter::{DeadLetter, Reject, Stage};
use crate::error::TransformError;
use crate::pace::Slice;
use crate::program::Program;
use crate::routing::add_cures_for_declared_columns;
use crate::rows::{SliceInput, StepRows};
use crate::selection::DecodedRows;
use crate::view::View;
use crate::view_run::{ViewProgress, ViewRows, ViewRun};

/// What came of one call of [`SliceRun::advance`].
pub enum SliceProgress {
    /// Call [`SliceRun::advance`] again.
    More,
    /// All views have run. The output may end before the slice does, if the rest did not fit.
    Done(Output),
    /// The rows do not fit the slice's limit. Run a smaller slice, or one with a higher limit.
    OutOfRoom,
}

/// The CPU time of a slice's stages.
#[derive(Clone, Debug, Default)]
pub struct CpuTimes {
    /// Shared by all views.
    pub decode: Duration,
    /// That of the stream's steps, which is shared too.
    pub steps: Duration,
    /// In the order of [`Program::views`].
    pub views: Vec<Duration>,
}

/// What a slice's run does next.
enum Phase {
    Decode,
    StreamSteps(Box<DecodedRows>, Box<ChainRun>),
    Views(Box<SharedRows>),
}

/// What the decoder and the stream's steps have made for all views.
struct SharedRows {
    decoded: DecodedRows,
    /// `None` if the steps' rows for the slice's only message were over the final limit.
    rows: Option<StepRows>,
    /// The rejects of the stream's steps.
    rejects: Vec<Reject>,
    /// How many decoded rows those stand for.
    rejected_rows: usize,
    steps: Vec<StepCounts>,
}

/// One slice on its way through a program. It goes a little at a time, so that a scheduler can let
/// other work run in between.
pub struct SliceRun {
    program: Arc<Program>,
    batch: Batch,
    slice: Slice,
    phase: Phase,
    /// The view that is under way, which is the one after those in `outputs`.
    view_run: Option<ViewRun>,
    outputs: Vec<ViewOutput>,
    /// The memory of the rows and dead letters in `outputs`.
    used_bytes: usize,
    /// As [`Output::peak_bytes`].
    peak_bytes: usize,
    /// A sample of the keys that the tables of routed views skip.
    unknown_keys: Vec<String>,
    cpu: CpuTimes,
}

impl SliceRun {
    /// Does no work yet.
    pub fn new(program: Arc<Program>, batch: Batch, slice: Slice) -> Self {
        let cpu = CpuTimes {
            views: vec![Duration::ZERO; program.views.len()],
            ..CpuTimes::default()
        };
        Self {
            program,
            batch,
            slice,
            phase: Phase::Decode,
            view_run: None,
            outputs: Vec::new(),
            used_bytes: 0,
            peak_bytes: 0,
            unknown_keys: Vec::new(),
            cpu,
        }
    }

    /// What the run has taken so far.
    pub fn cpu_times(&self) -> &CpuTimes {
        &self.cpu
    }

    /// Decodes the slice, or makes one call of one plugin. The run is over unless it returns
    /// [`SliceProgress::More`].
    pub fn advance(&mut self) -> Result<SliceProgress, TransformError> {
        match std::mem::replace(&mut self.phase, Phase::Decode) {
            Phase::Decode => self.decode(),
            Phase::StreamSteps(decoded, run) => self.advance_stream_steps(*decoded, run),
            Phase::Views(shared) if self.outputs.len() == self.program.views.len() => {
                Ok(SliceProgress::Done(self.finish(*shared)))
            }
            Phase::Views(shared) => {
                let progress = self.advance_view(&shared);
                self.phase = Phase::Views(shared);
                progress
            }
        }
    }

    fn decode(&mut self) -> Result<SliceProgress, TransformError> {
        let began = cpu_time();
        let origin = Origin {
            stream: &self.program.stream,
            topic: self.batch.partition.topic.as_str(),
            partition: self.batch.partition.index,
        };
        let indexes = self.slice.indexes.clone();
        let mut decoded = self.program.decoder.decode_within(
            &self.batch.messages,
            indexes,
            origin,
            self.slice.limit,
        )?;

        if decoded.end == self.slice.indexes.start {
            return Ok(SliceProgress::OutOfRoom);
        }
        add_cures_for_declared_columns(&mut decoded.rejects, &self.program);
        let mut decoded = DecodedRows::new(decoded);
        if let Some(wanted) = &self.batch.wanted_rows {
            decoded.keep_only(wanted, self.slice.indexes.start)?;
        }
        self.cpu.decode = cpu_time() - began;

        let rows = StepRows::of_decoded(&decoded);
        let wanted = if self.slice.limit.is_final {
            // Whether the message is rejected for its size must not depend on which views read it.
            (0..self.program.chain.output().fields().len()).collect()
        } else {
            self.program.needs_after_chain()
        };
        let run = ChainRun::new(&self.program.chain, rows, wanted, self.slice.limit);
        self.phase = Phase::StreamSteps(Box::new(decoded), Box::new(run));
        Ok(SliceProgress::More)
    }

    fn advance_stream_steps(
        &mut self,
        decoded: DecodedRows,
        mut run: Box<ChainRun>,
    ) -> Result<SliceProgress, TransformError> {
        let input = SliceInput {
            batch: &self.batch,
            decoded: &decoded,
        };
        let began = cpu_time();
        let progress = run.advance(&input);
        self.cpu.steps += cpu_time() - began;

        self.phase = match progress.map_err(TransformError::StreamStep)? {
            Progress::More => Phase::StreamSteps(Box::new(decoded), run),
            Progress::Done => {
                let output = run.finish();
                self.peak_bytes = output.bytes;
                Phase::Views(Box::new(SharedRows {
                    decoded,
                    rows: Some(output.rows),
                    rejected_rows: output.rejected.len(),
                    rejects: output.rejected.into_rejects(),
                    steps: output.counts,
                }))
            }
            Progress::OutOfRoom if self.slice.limit.is_final => {
                Phase::Views(Box::new(SharedRows {
                    rows: None,
                    rejects: self.reject_message(&decoded),
                    rejected_rows: decoded.batch().len,
                    steps: run.finish().counts,
                    decoded,
                }))
            }
            Progress::OutOfRoom => return Ok(SliceProgress::OutOfRoom),
        };
        Ok(SliceProgress::More)
    }

    /// Under the final limit each view has all of it, so that a message's fate in a view does not
    /// depend on which views read it together.
    fn limit_for_next_view(&self) -> MemoryLimit {
        let mut limit = self.slice.limit;
        if !limit.is_final {
            limit.bytes = limit.bytes.saturating_sub(self.used_bytes);
        }
        limit
    }

    /// Takes the view that is under way a little further, and keeps its output once it is done.
    ///
    /// Under an ordinary limit all views share the memory, and an overflow ends the run with
    /// `OutOfRoom`. Under the final limit, a view that overflows by itself rejects the message. Views
    /// that overflow only together give `MustRunAlone`, unless the policy is `AlwaysReject`, as for a
    /// sealed block.
    fn advance_view(&mut self, shared: &SharedRows) -> Result<SliceProgress, TransformError> {
        let index = self.outputs.len();
        let view = self.program.views[index].clone();
        let limit = self.limit_for_next_view();

        let mut output = match self.run_view(index, limit, shared)? {
            ViewProgress::More(run) => {
                self.view_run = Some(run);
                return Ok(SliceProgress::More);
            }
            ViewProgress::Done(mut view_rows) => {
                if view_rows.peak_bytes > 0 {
                    self.peak_bytes = self.peak_bytes.max(self.used_bytes + view_rows.peak_bytes);
                }
                self.used_bytes += view_rows.bytes;
                self.unknown_keys.append(&mut view_rows.unknown_keys);
                self.view_output(*view_rows, &view, shared)
            }
            ViewProgress::Needs(tables) => return Err(TransformError::Tables(tables)),
            ViewProgress::OutOfRoom if limit.is_final => self.output_without_message(&view, shared),
            ViewProgress::OutOfRoom => return Ok(SliceProgress::OutOfRoom),
        };
        output.counts.plugin_seconds = self.cpu.views[index].as_secs_f64();

        if !limit.is_final {
            // Dead letters repeat their messages once they are encoded.
            self.used_bytes += DeadLetter::bytes(&output.dead_letters);
            if self.used_bytes > self.slice.limit.bytes {
                return Ok(SliceProgress::OutOfRoom);
            }
        } else if self.used_bytes > limit.bytes
            && self.batch.row_failure_policy == RowFailurePolicy::HoldIfMostFail
        {
            return Err(TransformError::MustRunAlone {
                view: view.name.clone(),
            });
        }
        self.outputs.push(output);
        Ok(SliceProgress::More)
    }

    fn run_view(
        &mut self,
        index: usize,
        limit: MemoryLimit,
        shared: &SharedRows,
    ) -> Result<ViewProgress, TransformError> {
        let view = &self.program.views[index];
        let Some(rows) = &shared.rows else {
            return Ok(ViewProgress::Done(Box::default()));
        };
        let input = SliceInput {
            batch: &self.batch,
            decoded: &shared.decoded,
        };
        let run = match self.view_run.take() {
            Some(run) => Ok(run),
            None => ViewRun::new(view, rows.clone(), &input, limit),
        };

        let began = cpu_time();
        let progress = run.and_then(|run| run.advance(view, &input));
        self.cpu.views[index] += cpu_time() - began;
        progress.map_err(|cause| TransformError::View {
            view: view.name.clone(),
            cause,
        })
    }

    /// The rejects for the slice's only message, whose rows are over the final limit.
    fn reject_message(&self, decoded: &DecodedRows) -> Vec<Reject> {
        let reason = self.slice.limit.rejection();
        if self.batch.wanted_rows.is_none() {
            let message = self.slice.indexes.start;
            return vec![Reject::of_message(message, Stage::Memory, reason)];
        }
        // The message's other rows are stored, and a dead letter for all of it would have them sent
        // again.
        let every_row = 0..decoded.batch().len as u32;
        every_row
            .map(|row| decoded.reject(row, Stage::Convert, reason.clone()))
            .collect()
    }

    /// The output of a view whose rows for the slice's only message are over the final limit.
    fn output_without_message(&self, view: &View, shared: &SharedRows) -> ViewOutput {
        let view_rows = ViewRows {
            rejects: self.reject_message(&shared.decoded),
            ..ViewRows::default()
        };
        let mut output = self.view_output(view_rows, view, shared);
        output.counts.rows_filtered = 0;
        output.counts.rows_rejected = shared.decoded.batch().len as u64;
        output
    }

    fn view_output(&self, view_rows: ViewRows, view: &View, shared: &SharedRows) -> ViewOutput {
        let counts = self.count(&view_rows, shared);

        let mut rejects = view_rows.rejects;
        rejects.extend_from_slice(shared.decoded.absent());

        let mut tables = vec![Vec::new(); view.table_count(&view_rows.routes)];
        for piece in view_rows.pieces {
            for (table, columns) in tables.iter_mut().zip(piece.tables) {
                table.push(columns);
            }
        }

        let first_message = self.batch.messages.get(self.slice.indexes.start);
        ViewOutput {
            tables,
            routes: view_rows.routes,
            dead_letters: self.dead_letters(rejects),
            counts,
            steps: view_rows.steps,
            oldest_at: first_message.timestamp.map(|millis| millis as f64 / 1e3),
            trace: view_rows.trace,
        }
    }

    fn dead_letters(&self, mut rejects: Vec<Reject>) -> Vec<DeadLetter> {
        rejects.sort_by_key(|reject| (reject.message, reject.row));
        DeadLetter::for_rejects(&self.batch.messages, self.batch.partition, rejects)
    }

    fn count(&self, view_rows: &ViewRows, shared: &SharedRows) -> Counts {
        let decoded = &shared.decoded;
        let messages = decoded.end() - self.slice.indexes.start;
        let messages_decoded = decoded.messages_with_rows();
        let messages_rejected = decoded.undecoded().len();

        let rows_in = decoded.batch().len;
        let rows_rejected = shared.rejected_rows + view_rows.rejects.len();
        let rows_filtered = rows_in.saturating_sub(rows_rejected + view_rows.used_rows);

        Counts {
            messages: messages as u64,
            messages_decoded: messages_decoded as u64,
            messages_empty: (messages - messages_decoded - messages_rejected) as u64,
            messages_rejected: messages_rejected as u64,
            rows_in: rows_in as u64,
            rows_used: view_rows.used_rows as u64,
            rows_filtered: rows_filtered as u64,
            rows_rejected: (rows_rejected + decoded.absent().len()) as u64,
            ..Counts::default()
        }
    }

    fn finish(&mut self, shared: SharedRows) -> Output {
        let end = shared.decoded.end();
        let has_values = shared.decoded.has_values().to_vec();
        let unknown_keys = [shared.decoded.unknown_keys(), &self.unknown_keys].concat();
        let mut rejects = shared.decoded.into_undecoded();
        rejects.extend(shared.rejects);
        Output {
            end,
            has_values,
            unknown_keys,
            dead_letters: self.dead_letters(rejects),
            views: std::mem::take(&mut self.outputs),
            decode_seconds: self.cpu.decode.as_secs_f64(),
            steps: shared.steps,
            peak_bytes: self.peak_bytes,
        }
    }
}

#[cfg(test)]
mod tests;
