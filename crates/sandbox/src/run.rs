//! One batch on its way through a plugin. It tells a bad row from a broken plugin.

use std::ops::Range;
use std::time::Duration;

use weirhouse_types::{Batch, Column, Reject};

use crate::instance::{CallError, CallLimits};
use crate::transform::BROKEN_AT;
use crate::{Broken, Patience, Piece, Transform};

/// Rows that are tried alone after the whole batch has failed.
const SAMPLES: usize = 2 * BROKEN_AT - 1;
/// A call that looks for a failing row among several gets this fraction of `max_cpu`.
const SEARCH_CPU_DIVISOR: u32 = 8;
/// What a guest's memory may grow by in one call, unless the [`Room`] is final.
const USUAL_GROWTH: usize = 64 << 20;

/// The memory that the caller has reserved for one call's output.
#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: usize,
    /// Whether the caller can neither reserve more nor give fewer rows.
    pub is_final: bool,
}

impl Room {
    /// Only the view's own limits apply.
    pub const UNLIMITED: Self = Self {
        bytes: usize::MAX,
        is_final: true,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The run needs another call.
    More,
    Done,
    /// The plugin needs more memory than the [`Room`] gives, which is no row's fault. The run is over.
    OutOfRoom,
}

pub struct Outcome<T> {
    pub pieces: Vec<T>,
    /// The rows that were kept out of the sandbox, or that made the plugin fail. The pieces have the others.
    pub rejects: Vec<Reject>,
}

/// Finishes one call's output. An error from it counts as the call's failure.
pub type Accept<'a, T> = &'a dyn Fn(Piece) -> Result<T, String>;

enum Call<T> {
    Accepted(T),
    Failed(String),
    OutOfRoom,
}

/// Runs a batch one call at a time, so that the caller can do other work in between.
///
/// The first call is given all rows. If it fails, [`SAMPLES`] rows from all over the batch are tried
/// alone, which finds a broken plugin far sooner than halving does. Then each part that fails is
/// halved, until the failing rows stand alone.
///
/// Only a row that fails alone, under the view's full limits, is rejected. So the rejects do not
/// depend on how the messages were cut into batches.
pub struct Run<T> {
    patience: Patience,
    room: Room,
    inputs: Vec<Column>,
    /// The batch's rows that may enter the sandbox.
    rows: Vec<u32>,
    /// Parts of `rows` that have yet to run. The last is next.
    parts: Vec<Range<usize>>,
    /// Indexes into `rows` that have yet to be tried alone.
    samples: Vec<usize>,
    failed_samples: usize,
    failed_rows: usize,
    outcome: Outcome<T>,
}

impl<T> Run<T> {
    pub fn new(
        transform: &Transform,
        batch: &Batch,
        patience: Patience,
        room: Room,
    ) -> Result<Self, Broken> {
        let mut rejects = Vec::new();
        let inputs = transform.inputs(batch, &mut rejects)?;
        let mut is_kept = vec![true; batch.len];
        // A row may be refused for several of its columns, and keeps the first reason.
        rejects.retain(|reject| std::mem::take(&mut is_kept[reject.row as usize]));
        let rows: Vec<u32> = (0..batch.len as u32)
            .filter(|row| is_kept[*row as usize])
            .collect();
        let mut parts = Vec::new();
        if !rows.is_empty() {
            parts.push(0..rows.len());
        }
        Ok(Self {
            patience,
            room,
            inputs,
            rows,
            parts,
            samples: Vec::new(),
            failed_samples: 0,
            failed_rows: 0,
            outcome: Outcome {
                pieces: Vec::new(),
                rejects,
            },
        })
    }

    /// Makes the next call. `transform` and `batch` are those that the run was made with.
    pub fn advance(
        &mut self,
        transform: &Transform,
        batch: &Batch,
        accept: Accept<'_, T>,
    ) -> Result<Progress, Broken> {
        if let Some(sample) = self.samples.pop() {
            return match self.call(transform, batch, sample..sample + 1, accept)? {
                Call::Accepted(_) => Ok(Progress::More),
                Call::Failed(reason) => self.note_failed_sample(sample, &reason),
                Call::OutOfRoom => Ok(Progress::OutOfRoom),
            };
        }
        if let Some(part) = self.parts.pop() {
            match self.call(transform, batch, part.clone(), accept)? {
                Call::Accepted(piece) => self.outcome.pieces.push(piece),
                Call::Failed(reason) => self.note_failed_part(part, reason),
                Call::OutOfRoom => return Ok(Progress::OutOfRoom),
            }
        }
        if !self.parts.is_empty() {
            return Ok(Progress::More);
        }
        self.judge(transform)?;
        Ok(Progress::Done)
    }

    /// What the calls so far gave.
    pub fn pieces(&self) -> &[T] {
        &self.outcome.pieces
    }

    /// What the calls gave, once the run is [`Progress::Done`].
    pub fn finish(self) -> Outcome<T> {
        self.outcome
    }

    fn note_failed_sample(&mut self, sample: usize, reason: &str) -> Result<Progress, Broken> {
        self.failed_samples += 1;
        if self.failed_samples == BROKEN_AT {
            return Err(Broken::on_most_rows(self.rows[sample], reason));
        }
        Ok(Progress::More)
    }

    fn note_failed_part(&mut self, part: Range<usize>, reason: String) {
        if part.len() == 1 {
            let row = self.rows[part.start];
            self.outcome.rejects.push(Reject { row, reason });
            self.failed_rows += 1;
            return;
        }
        let is_whole_batch = part.len() == self.rows.len();
        if is_whole_batch && self.patience == Patience::UntilBroken && part.len() >= SAMPLES {
            let spread = (0..SAMPLES).map(|sample| sample * part.len() / SAMPLES);
            self.samples = spread.rev().collect();
        }
        let middle = part.start + part.len() / 2;
        self.parts.push(middle..part.end);
        self.parts.push(part.start..middle);
    }

    /// Blames the plugin once enough rows have failed in batches where most did.
    fn judge(&self, transform: &Transform) -> Result<(), Broken> {
        if self.patience == Patience::Endless || self.rows.is_empty() {
            return Ok(());
        }
        if self.failed_rows * 2 <= self.rows.len() {
            transform.forget_failed_rows();
            return Ok(());
        }
        let failed_in_a_row = transform.count_failed_rows(self.failed_rows);
        match self.outcome.rejects.last() {
            Some(last) if failed_in_a_row >= BROKEN_AT => {
                Err(Broken::on_most_rows(last.row, &last.reason))
            }
            _ => Ok(()),
        }
    }

    /// A part in the middle of a search gets less CPU time, so that a row which loops for ever costs a
    /// few times `max_cpu` and not once for each halving. Running out only leads to smaller parts.
    fn cpu_limit(&self, max_cpu: Duration, rows: usize) -> Duration {
        if 1 < rows && rows < self.rows.len() {
            max_cpu / SEARCH_CPU_DIVISOR
        } else {
            max_cpu
        }
    }

    fn call(
        &self,
        transform: &Transform,
        batch: &Batch,
        part: Range<usize>,
        accept: Accept<'_, T>,
    ) -> Result<Call<T>, Broken> {
        let of_view = transform.limits();
        let limits = CallLimits {
            cpu: self.cpu_limit(of_view.cpu, part.len()),
            output: of_view.output.min(self.room.bytes),
            growth: if self.room.is_final {
                usize::MAX
            } else {
                USUAL_GROWTH
            },
        };
        let call = match transform.call(batch, &self.inputs, &self.rows[part], limits)? {
            Ok(piece) => match accept(piece) {
                Ok(accepted) => Call::Accepted(accepted),
                Err(reason) => Call::Failed(reason),
            },
            Err(CallError::GrewTooFast) => Call::OutOfRoom,
            Err(CallError::OutputTooLarge) if self.room.bytes < of_view.output => Call::OutOfRoom,
            Err(error) => Call::Failed(format!("the plugin failed: {error}")),
        };
        Ok(call)
    }
}
