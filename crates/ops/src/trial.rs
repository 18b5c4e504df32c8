//! Runs given messages through a stream's decoder and plugins, with no Kafka or ClickHouse, and keeps what comes out.

use std::sync::Arc;
use std::time::Duration;

use weirhouse_model::{Message, Messages};
use weirhouse_runtime::prepare::Offline;
use weirhouse_sandbox::{RowFailurePolicy, cpu_time};
use weirhouse_transform::{Batch, DeadLetter, Output, Program, TransformError, View};
use weirhouse_types::{Column, Field};

use crate::batches::{BatchError, BatchRunner};

/// The Kafka timestamp of every message, 2026-01-01. It is fixed so that a saved output stays true.
const TIMESTAMP_MILLIS: i64 = 1_767_225_600_000;

/// The rows of one output of one view.
#[derive(PartialEq)]
pub struct OutputTable {
    /// The view's name.
    pub view: String,
    /// The name that the view's plugin gives the output.
    pub output: String,
    /// The columns, as the view makes them and before any conversion to a table's types.
    pub fields: Vec<Field>,
    /// Each row's values as JSON, in the order of `fields`.
    pub rows: Vec<Vec<String>>,
}

/// A message, or one of its rows, that would become a dead letter.
#[derive(PartialEq)]
pub struct TrialReject {
    /// The message's index in the input.
    pub message: usize,
    /// The view that rejects it. `None` if it does not decode.
    pub view: Option<String>,
    /// What its dead letter would say.
    pub reason: String,
}

/// All that came of the messages.
pub struct Trial {
    /// One for each output of each view, even if it has no rows.
    pub tables: Vec<OutputTable>,
    /// In the order of their messages.
    pub rejects: Vec<TrialReject>,
    /// How many rows the decoder gave the views.
    pub rows_in: usize,
    /// What the decoder and the plugins took.
    pub cpu_time: Duration,
}

/// Why a trial stopped before its last message.
#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    /// A view's plugin is broken, so that a host would hold the view.
    #[error("view {view:?} would be held: {cause}")]
    ViewHeld {
        /// The view's name.
        view: String,
        /// How the plugin failed.
        cause: Box<dyn std::error::Error + Send + Sync>,
        /// The index in the input of a message on which it failed.
        message: usize,
    },
    /// The decoder or the schema registry failed.
    #[error(transparent)]
    Batch(BatchError),
}

impl TrialError {
    /// `first_message` is the index in the input of the batch's first message.
    fn of_batch(error: BatchError, first_message: usize) -> Self {
        match error {
            BatchError::Transform(TransformError::View {
                view,
                message,
                cause,
            }) => Self::ViewHeld {
                view: view.to_string(),
                cause,
                message: first_message + message.unwrap_or(0),
            },
            other => Self::Batch(other),
        }
    }
}

impl Trial {
    /// Runs `values` through `views`, as messages with no key on partition 0 of the stream's first topic.
    ///
    /// `message_limit` is the most bytes that the rows of one message may take.
    pub fn run(
        stream: &Offline,
        views: &[Arc<View>],
        values: &[&[u8]],
        row_failure_policy: RowFailurePolicy,
        message_limit: usize,
    ) -> Result<Self, TrialError> {
        let program = stream.program.with_views(views.to_vec());
        let runner = BatchRunner::new(program, stream.registry.clone(), message_limit);
        let partition = stream.config.topics[0].partition(0);

        let mut trial = Self::empty(runner.program());
        for (batch_index, values) in values.chunks(Batch::MAX_MESSAGES).enumerate() {
            let first_message = batch_index * Batch::MAX_MESSAGES;
            let messages = to_messages(values, first_message as i64);
            let batch = Batch::new(partition, messages, row_failure_policy);
            trial
                .run_batch(&runner, batch)
                .map_err(|error| TrialError::of_batch(error, first_message))?;
        }
        trial.rejects.sort_by_key(|reject| reject.message);
        Ok(trial)
    }

    fn empty(program: &Program) -> Self {
        let mut tables = Vec::new();
        for view in &program.views {
            for (output, fields) in view.outputs(&program.decoder) {
                tables.push(OutputTable {
                    view: view.name.to_string(),
                    output,
                    fields,
                    rows: Vec::new(),
                });
            }
        }
        Self {
            tables,
            rejects: Vec::new(),
            rows_in: 0,
            cpu_time: Duration::ZERO,
        }
    }

    fn run_batch(&mut self, runner: &BatchRunner, batch: Batch) -> Result<(), BatchError> {
        let mut resumed_at = cpu_time();
        runner.run(batch, |output| {
            // A host does not write rows as JSON, so the time for that is left out.
            self.cpu_time += cpu_time() - resumed_at;
            self.add_output(runner.program(), output);
            resumed_at = cpu_time();
        })
    }

    fn add_output(&mut self, program: &Program, output: Output) {
        // Every view is given the same rows.
        if let Some(view_output) = output.views.first() {
            self.rows_in += view_output.counts.rows_in as usize;
        }
        self.add_rejects(None, output.dead_letters);

        for (view, view_output) in program.views.iter().zip(output.views) {
            self.add_rejects(Some(&view.name), view_output.dead_letters);
            let tables = self
                .tables
                .iter_mut()
                .filter(|table| table.view == *view.name);
            for (table, pieces) in tables.zip(view_output.tables) {
                for columns in pieces {
                    table.add_rows(&columns);
                }
            }
        }
    }

    fn add_rejects(&mut self, view: Option<&str>, letters: Vec<DeadLetter>) {
        for letter in letters {
            self.rejects.push(TrialReject {
                // A message's offset is its index in the input.
                message: letter.offset as usize,
                view: view.map(String::from),
                reason: letter.reject.reason,
            });
        }
    }
}

impl OutputTable {
    fn add_rows(&mut self, columns: &[Column]) {
        let row_count = columns.first().map_or(0, Column::len);
        for row in 0..row_count {
            let values = columns.iter().map(|column| value_as_json(column, row));
            self.rows.push(values.collect());
        }
    }
}

fn to_messages(values: &[&[u8]], first_offset: i64) -> Messages {
    let mut messages = Messages::default();
    for (value, offset) in values.iter().zip(first_offset..) {
        messages.push(Message {
            offset,
            timestamp: Some(TIMESTAMP_MILLIS),
            key: None,
            value: Some(value),
        });
    }
    messages
}

fn value_as_json(column: &Column, row: usize) -> String {
    let mut json = Vec::new();
    column.cells().write_json(row, &mut json);
    // An object that was kept as it came may span lines.
    String::from_utf8_lossy(&json).replace(['\n', '\r'], " ")
}
