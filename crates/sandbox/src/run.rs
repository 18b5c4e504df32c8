//! One batch on its way through a plugin. It tells a bad row from a broken plugin.

use std::convert::Infallible;
use std::fmt::Display;
use std::ops::Range;

use weirhouse_types::{Batch, Column, Reject};

use crate::counters::Counters;
use crate::error::{BrokenPluginError, CallError};
use crate::guest::CallEffects;
use crate::limits::{CallLimits, Limits, Room};
use crate::output::{OutputError, Piece};
use crate::random::RowIds;
use crate::transform::{CallRows, Transform};

/// Rows that must fail, and be most of those tried, before the plugin is to blame.
const FAILED_ROWS_TO_BLAME_PLUGIN: usize = 8;
/// Rows that are tried alone after the whole batch has failed. If most of them fail, the plugin is to blame.
const SAMPLES: usize = 2 * FAILED_ROWS_TO_BLAME_PLUGIN - 1;
/// A call that looks for a failing row among several gets `max_cpu` divided by this.
const SEARCH_CPU_DIVISOR: u32 = 8;
/// What a guest's memory may grow by in one call, unless the [`Room`] is final.
const USUAL_GROWTH_BYTES: usize = 64 << 20;

/// What happens when a plugin fails on most of its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowFailurePolicy {
    /// The run ends in a [`BrokenPluginError`], so that a bad deploy does not make every row a dead letter.
    HoldIfMostFail,
    /// Every row that fails is rejected. A sealed block needs this, since it must give the rows that it
    /// gave before, however it is cut into batches.
    AlwaysReject,
}

/// Where a [`Run`] stands after a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The run needs another call.
    More,
    /// Every row is in a piece or is rejected.
    Done,
    /// The plugin needs more memory than the [`Room`] gives, which is no row's fault. The run is over.
    OutOfRoom,
}

/// What a plugin made of one batch.
pub struct Outcome<T> {
    /// What the caller made of each call that succeeded, in the order of the rows.
    pub pieces: Vec<T>,
    /// The rows that were kept out of the sandbox, or that made a call fail. The pieces have the others.
    pub rejects: Vec<Reject>,
    /// What the plugin counted in the calls that gave the pieces.
    pub counters: Counters,
}

/// What came of calling the plugin with some rows.
enum Attempt<T> {
    Accepted(T),
    /// If it was for one row, this is the reason in that row's dead letter.
    Failed {
        reason: String,
    },
    OutOfRoom,
}

/// Runs a batch one call at a time, so that the caller can do other work in between.
///
/// The first call is given all rows. If it fails, a few samples from all over the batch are tried
/// alone, which finds a broken plugin far sooner than halving does. Then each part that fails is
/// halved, until the failing rows stand alone.
///
/// Only a row that fails alone, under the step's full limits, is rejected. So the rejects do not
/// depend on how the messages were cut into batches.
///
/// A row may be in many calls, and only its last one counts: that which succeeds, or in which it fails
/// alone. What the others log and count is dropped.
pub struct Run<T> {
    policy: RowFailurePolicy,
    room: Room,
    /// The columns that the plugin reads, in its types.
    inputs: Vec<Column>,
    ids: RowIds,
    /// The index in the batch of each row that may enter the sandbox.
    rows: Vec<u32>,
    /// The parts of `rows` that have yet to run. The last is next.
    pending_parts: Vec<Range<usize>>,
    /// The indexes into `rows` that have yet to be tried alone. The last is next.
    pending_samples: Vec<usize>,
    failed_samples: usize,
    failed_rows: usize,
    outcome: Outcome<T>,
}

impl Run<Piece> {
    /// Runs a whole batch at once, under the step's own limits alone.
    pub fn to_completion(
        transform: &Transform,
        batch: &Batch,
        policy: RowFailurePolicy,
    ) -> Result<Outcome<Piece>, BrokenPluginError> {
        let ids = RowIds::numbered(batch.len);
        let mut run = Self::new(transform, batch, ids, policy, Room::UNLIMITED)?;
        while run.advance(transform, batch, Ok::<Piece, Infallible>)? == Progress::More {}
        Ok(run.finish())
    }
}

impl<T> Run<T> {
    /// Converts the batch to the plugin's types, and rejects the rows that do not fit. It makes no call.
    pub fn new(
        transform: &Transform,
        batch: &Batch,
        ids: RowIds,
        policy: RowFailurePolicy,
        room: Room,
    ) -> Result<Self, BrokenPluginError> {
        let mut column_rejects = Vec::new();
        let inputs = transform.convert_inputs(batch, &mut column_rejects)?;

        // A row may be refused for several of its columns, and keeps the first reason.
        let mut rejects = Vec::new();
        let mut is_rejected = vec![false; batch.len];
        for reject in column_rejects {
            if !is_rejected[reject.row as usize] {
                is_rejected[reject.row as usize] = true;
                rejects.push(reject);
            }
        }

        let rows: Vec<u32> = (0..batch.len as u32)
            .filter(|row| !is_rejected[*row as usize])
            .collect();
        let mut pending_parts = Vec::new();
        if !rows.is_empty() {
            pending_parts.push(0..rows.len());
        }

        Ok(Self {
            policy,
            room,
            inputs,
            ids,
            rows,
            pending_parts,
            pending_samples: Vec::new(),
            failed_samples: 0,
            failed_rows: 0,
            outcome: Outcome {
                pieces: Vec::new(),
                rejects,
                counters: Counters::default(),
            },
        })
    }

    /// Makes the next call. `transform` and `batch` must be those that the run was made with.
    ///
    /// `accept` finishes the call's output. An error from it counts as a failure of the call.
    pub fn advance<E: Display>(
        &mut self,
        transform: &Transform,
        batch: &Batch,
        accept: impl Fn(Piece) -> Result<T, E>,
    ) -> Result<Progress, BrokenPluginError> {
        if let Some(sample) = self.pending_samples.pop() {
            // A sample's output is dropped. Its row runs again as one of a part.
            let (attempt, effects) = self.attempt(transform, batch, sample..sample + 1, accept)?;
            match attempt {
                Attempt::Accepted(_) => {}
                Attempt::Failed { reason } => {
                    if let Err(broken) = self.note_failed_sample(sample, reason) {
                        transform.log().write(effects.log_lines);
                        return Err(broken);
                    }
                }
                Attempt::OutOfRoom => return Ok(Progress::OutOfRoom),
            }
            return Ok(Progress::More);
        }

        if let Some(part) = self.pending_parts.pop() {
            let (attempt, effects) = self.attempt(transform, batch, part.clone(), accept)?;
            match attempt {
                Attempt::Accepted(_) if effects.has_ambiguous_random => {
                    self.separate_rows(transform, part);
                }
                Attempt::Accepted(piece) => self.keep_piece(transform, piece, effects),
                Attempt::Failed { reason } => {
                    if part.len() == 1 {
                        transform.log().write(effects.log_lines);
                    }
                    self.note_failed_part(part, reason);
                }
                Attempt::OutOfRoom => return Ok(Progress::OutOfRoom),
            }
        }
        if !self.pending_parts.is_empty() {
            return Ok(Progress::More);
        }

        self.check_failure_rate(transform)?;
        Ok(Progress::Done)
    }

    /// What the calls so far gave.
    pub fn pieces(&self) -> &[T] {
        &self.outcome.pieces
    }

    /// What the calls gave. It covers the whole batch once the run is [`Progress::Done`].
    pub fn finish(self) -> Outcome<T> {
        self.outcome
    }

    fn attempt<E: Display>(
        &self,
        transform: &Transform,
        batch: &Batch,
        part: Range<usize>,
        accept: impl Fn(Piece) -> Result<T, E>,
    ) -> Result<(Attempt<T>, CallEffects), BrokenPluginError> {
        let step_limits = transform.limits();
        let limits = self.call_limits(step_limits, part.len());
        let is_limited_by_room = self.room.bytes < step_limits.output;

        let rows = CallRows {
            batch,
            inputs: &self.inputs,
            ids: &self.ids,
            indexes: &self.rows[part],
        };
        let call = transform.call(&rows, limits)?;
        let attempt = match call.result {
            Ok(piece) => match accept(piece) {
                Ok(accepted) => Attempt::Accepted(accepted),
                Err(error) => Attempt::Failed {
                    reason: error.to_string(),
                },
            },
            Err(CallError::GrewTooFast) => Attempt::OutOfRoom,
            Err(CallError::Output(OutputError::TooLarge)) if is_limited_by_room => {
                Attempt::OutOfRoom
            }
            Err(error) => Attempt::Failed {
                reason: format!("the plugin failed: {error}"),
            },
        };
        Ok((attempt, call.effects))
    }

    fn keep_piece(&mut self, transform: &Transform, piece: T, mut effects: CallEffects) {
        self.outcome.pieces.push(piece);
        transform.log().write(effects.log_lines);
        transform.limit_counters(&mut effects.counters);
        self.outcome.counters.merge(&effects.counters);
    }

    /// Runs a part again whose random numbers may have gone to the wrong rows. In a call for a single row,
    /// they cannot.
    ///
    /// A language's runtime may draw some only once, as for its hash tables. So the whole batch is first
    /// only halved.
    fn separate_rows(&mut self, transform: &Transform, part: Range<usize>) {
        if part.len() == self.rows.len() {
            self.halve(part);
            return;
        }
        transform.warn_of_unseeded_random();
        let single_rows = part.rev().map(|row| row..row + 1);
        self.pending_parts.extend(single_rows);
    }

    fn call_limits(&self, step_limits: Limits, part_rows: usize) -> CallLimits {
        // A part in the middle of a search gets less CPU time, so that a row which loops for ever costs
        // a few times `max_cpu`, and not that much for each halving. Running out only halves the part.
        let is_searching = 1 < part_rows && part_rows < self.rows.len();
        let cpu = if is_searching {
            step_limits.cpu / SEARCH_CPU_DIVISOR
        } else {
            step_limits.cpu
        };
        let growth_bytes = if self.room.is_final {
            usize::MAX
        } else {
            USUAL_GROWTH_BYTES
        };

        CallLimits {
            cpu,
            output_bytes: step_limits.output.min(self.room.bytes),
            growth_bytes,
        }
    }

    fn note_failed_sample(
        &mut self,
        sample: usize,
        reason: String,
    ) -> Result<(), BrokenPluginError> {
        self.failed_samples += 1;
        if self.failed_samples == FAILED_ROWS_TO_BLAME_PLUGIN {
            return Err(BrokenPluginError::most_rows_fail(self.rows[sample], reason));
        }
        Ok(())
    }

    /// Rejects a single row, and halves a longer part.
    fn note_failed_part(&mut self, part: Range<usize>, reason: String) {
        if part.len() == 1 {
            let row = self.rows[part.start];
            self.outcome.rejects.push(Reject { row, reason });
            self.failed_rows += 1;
            return;
        }

        let is_whole_batch = part.len() == self.rows.len();
        let may_blame_plugin = self.policy == RowFailurePolicy::HoldIfMostFail;
        if is_whole_batch && may_blame_plugin && part.len() >= SAMPLES {
            let evenly_spread = (0..SAMPLES).map(|sample| sample * part.len() / SAMPLES);
            self.pending_samples = evenly_spread.rev().collect();
        }
        self.halve(part);
    }

    fn halve(&mut self, part: Range<usize>) {
        let middle = part.start + part.len() / 2;
        self.pending_parts.push(middle..part.end);
        self.pending_parts.push(part.start..middle);
    }

    /// Blames the plugin once enough rows have failed, over consecutive batches in which most did.
    fn check_failure_rate(&self, transform: &Transform) -> Result<(), BrokenPluginError> {
        if self.policy == RowFailurePolicy::AlwaysReject || self.rows.is_empty() {
            return Ok(());
        }
        let did_most_fail = self.failed_rows * 2 > self.rows.len();
        if !did_most_fail {
            transform.forget_failed_rows();
            return Ok(());
        }

        let failed_since_good_batch = transform.add_failed_rows(self.failed_rows);
        if failed_since_good_batch >= FAILED_ROWS_TO_BLAME_PLUGIN
            && let Some(last) = self.outcome.rejects.last()
        {
            let reason = last.reason.clone();
            return Err(BrokenPluginError::most_rows_fail(last.row, reason));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_plugin::{batch_of, hello, url_with_host_of};

    const URL: &[u8] = b"https://shop.example/";

    #[derive(Debug, thiserror::Error)]
    #[error("a poisoned row")]
    struct PoisonedError;

    /// Runs 40 rows. A call fails if it has a poisoned one, and otherwise gives its rows' indexes.
    fn run_with_poison(
        poisoned: Range<u32>,
        policy: RowFailurePolicy,
    ) -> Result<Outcome<Vec<u32>>, BrokenPluginError> {
        let transform = hello(Limits::default());
        let batch = batch_of(&[URL; 40]);
        let accept = |piece: Piece| {
            let origins = piece.outputs[0].origins.clone().unwrap();
            if origins.iter().any(|row| poisoned.contains(row)) {
                return Err(PoisonedError);
            }
            Ok(origins)
        };

        let mut run = Run::new(
            &transform,
            &batch,
            RowIds::numbered(40),
            policy,
            Room::UNLIMITED,
        )?;
        while run.advance(&transform, &batch, accept)? == Progress::More {}
        Ok(run.finish())
    }

    #[test]
    fn a_row_that_fails_its_call_is_rejected_and_the_others_keep_their_order() {
        let outcome = run_with_poison(23..24, RowFailurePolicy::HoldIfMostFail).unwrap();

        let others: Vec<u32> = (0..23).chain(24..40).collect();
        assert_eq!(outcome.pieces.concat(), others);
        assert_eq!(outcome.rejects.len(), 1);
        assert_eq!(outcome.rejects[0].row, 23);
        assert_eq!(outcome.rejects[0].reason, "a poisoned row");
    }

    #[test]
    fn when_most_rows_fail_the_policy_decides_who_is_to_blame() {
        let held = run_with_poison(0..30, RowFailurePolicy::HoldIfMostFail);
        let rejected = run_with_poison(0..30, RowFailurePolicy::AlwaysReject);

        assert!(held.err().unwrap().row().is_some());
        assert_eq!(rejected.unwrap().rejects.len(), 30);
    }

    #[test]
    fn text_that_is_not_utf8_is_kept_out_of_the_sandbox() {
        let transform = hello(Limits::default());
        let batch = batch_of(&[b"\xff", URL]);

        let outcome =
            Run::to_completion(&transform, &batch, RowFailurePolicy::AlwaysReject).unwrap();

        assert_eq!(outcome.rejects[0].row, 0);
        assert_eq!(outcome.pieces[0].outputs[0].origins, Some(vec![1]));
    }

    #[test]
    fn an_output_that_only_the_room_is_too_small_for_is_no_rows_fault() {
        let transform = hello(Limits::default());
        let batch = batch_of(&[&url_with_host_of(2000)]);
        let room = Room {
            bytes: 1000,
            is_final: false,
        };
        let mut run = Run::new(
            &transform,
            &batch,
            RowIds::numbered(1),
            RowFailurePolicy::AlwaysReject,
            room,
        )
        .unwrap();

        let progress = run.advance(&transform, &batch, Ok::<Piece, Infallible>);

        assert_eq!(progress.unwrap(), Progress::OutOfRoom);
        assert!(run.finish().rejects.is_empty());
    }
}
