//! Runs a whole batch on the calling thread.

use std::sync::Arc;

use crate::batch::{Batch, Output};
use crate::error::TransformError;
use crate::pace::{Pace, Slice};
use crate::program::Program;
use crate::slice::{SliceProgress, SliceRun};

/// Runs a batch slice by slice, for the commands that have no scheduler and no memory budget.
pub struct BatchRun {
    program: Arc<Program>,
    batch: Batch,
    next_message: usize,
    message_limit: usize,
}

impl BatchRun {
    /// `message_limit` is the most bytes that the rows of one message may take.
    pub fn new(program: Arc<Program>, batch: Batch, message_limit: usize) -> Self {
        Self {
            program,
            batch,
            next_message: 0,
            message_limit,
        }
    }

    /// The next slice's output, or `None` after the last. After an error it can be called again.
    pub fn next_output(&mut self) -> Result<Option<Output>, TransformError> {
        let messages = &self.batch.messages;
        let remaining = self.next_message..messages.len();
        if remaining.is_empty() {
            return Ok(None);
        }

        let mut pace = Pace::new(1, self.message_limit);
        loop {
            let mut slice = pace.next_slice(messages, remaining.clone(), self.message_limit);
            // Nothing is reserved, so the highest limit costs nothing, and keeps most batches whole.
            slice.limit.bytes = self.message_limit;
            slice.limit.is_final = slice.indexes.len() == 1;

            if let Some(output) = self.run_slice(slice.clone())? {
                self.next_message = output.end;
                return Ok(Some(output));
            }
            pace.record_overflow(messages, &slice.indexes, slice.limit.bytes);
        }
    }

    /// Returns `None` if the rows do not fit the slice's limit.
    fn run_slice(&self, slice: Slice) -> Result<Option<Output>, TransformError> {
        let mut run = SliceRun::new(self.program.clone(), self.batch.clone(), slice);
        loop {
            match run.advance()? {
                SliceProgress::More => {}
                SliceProgress::OutOfRoom => return Ok(None),
                SliceProgress::Done(output) => return Ok(Some(output)),
            }
        }
    }
}
