//! The unit of work, what comes of it, and a way to run all of it on the calling thread.

use std::sync::Arc;

use weirhouse_model::{Messages, TopicPartition};
use weirhouse_sandbox::Patience;
use weirhouse_types::Column;

use crate::{Counts, Letter, Pace, Program, SliceRun, Step, TransformError, WantedRows};

/// Consecutive messages of one partition.
#[derive(Clone)]
pub struct Batch {
    pub partition: TopicPartition,
    pub messages: Arc<Messages>,
    pub patience: Patience,
    /// For a replay of dead letters, the rows that are wanted of each message. Otherwise all are.
    pub wanted_rows: Option<Arc<[WantedRows]>>,
}

impl Batch {
    /// A batch ends at either size, which keeps its columns within a core's cache.
    pub const MAX_MESSAGES: usize = 4096;
    pub const MAX_BYTES: usize = 1 << 20;

    pub fn new(partition: TopicPartition, messages: Messages, patience: Patience) -> Self {
        Self {
            partition,
            messages: Arc::new(messages),
            patience,
            wanted_rows: None,
        }
    }
}

/// What came of one slice.
pub struct Output {
    /// The index after its last message, which may be short of the slice's end.
    pub end: usize,
    /// For each of the decoder's fields, whether any message gave it a value.
    pub has_values: Vec<bool>,
    /// The messages that did not decode.
    pub letters: Vec<Letter>,
    /// In the order of [`Program::views`].
    pub views: Vec<ViewOutput>,
    pub decode_seconds: f64,
}

/// What one view made of a slice.
#[derive(Default)]
pub struct ViewOutput {
    /// For each of the view's tables, its rows in pieces. A piece is a set of columns.
    pub tables: Vec<Vec<Vec<Column>>>,
    pub letters: Vec<Letter>,
    pub counts: Counts,
    /// The Kafka timestamp of the first message, in seconds.
    pub oldest_at: Option<f64>,
}

impl ViewOutput {
    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let columns = self.tables.iter().flatten().flatten();
        columns.map(Column::bytes).sum::<usize>() + Letter::bytes(&self.letters)
    }
}

impl Output {
    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.views.iter().map(ViewOutput::bytes).sum::<usize>() + Letter::bytes(&self.letters)
    }
}

/// Runs a batch slice by slice, for the commands that have no scheduler and no memory budget.
pub struct BatchRun {
    program: Arc<Program>,
    batch: Batch,
    next_message: usize,
    message_limit: usize,
}

impl BatchRun {
    /// `message_limit` is the most that the rows of one message may take.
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
        let left = self.next_message..messages.len();
        if left.is_empty() {
            return Ok(None);
        }
        let mut pace = Pace::new(1, self.message_limit);
        loop {
            let mut slice = pace.next_slice(messages, left.clone(), self.message_limit);
            // Nothing is reserved, so the highest limit costs nothing, and keeps most batches whole.
            slice.limit.bytes = self.message_limit;
            slice.limit.is_final = slice.indexes.len() == 1;
            let mut run = SliceRun::new(self.program.clone(), self.batch.clone(), slice.clone());
            loop {
                match run.advance()? {
                    Step::More => {}
                    Step::OutOfRoom => break,
                    Step::Done(output) => {
                        self.next_message = output.end;
                        return Ok(Some(output));
                    }
                }
            }
            pace.record_overflow(messages, &slice.indexes, slice.limit.bytes);
        }
    }
}
