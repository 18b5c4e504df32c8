//! Runs messages through a stream's decoder and plugins, with no table behind them, and keeps what comes out.

use std::sync::Arc;
use std::time::Duration;

use weirhouse_model::{Message, Messages};
use weirhouse_runtime::prepare::Offline;
use weirhouse_sandbox::{Patience, cpu_time};
use weirhouse_transform::{Batch, Letter, Output, Program, TransformError, View};
use weirhouse_types::{Column, Field};

use crate::batches::{BatchError, BatchRunner};

/// Every message gets this Kafka timestamp, 2026-01-01, so that saved output stays true.
const TIMESTAMP: i64 = 1_767_225_600_000;

#[derive(PartialEq)]
pub struct Table {
    pub view: String,
    pub output: String,
    pub fields: Vec<Field>,
    /// Each row's values as JSON.
    pub rows: Vec<Vec<String>>,
}

#[derive(PartialEq)]
pub struct Rejected {
    /// The message's index in the input.
    pub message: usize,
    /// `None` if it did not decode.
    pub view: Option<String>,
    pub reason: String,
}

pub struct Trial {
    pub tables: Vec<Table>,
    pub rejects: Vec<Rejected>,
    pub rows_in: usize,
    /// The CPU time of the decoder and the plugins.
    pub time: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    /// `message` is the index of one that it failed on.
    #[error("view {view:?} would be held: {cause}")]
    ViewHeld {
        view: String,
        cause: String,
        message: usize,
    },
    #[error(transparent)]
    Batch(BatchError),
}

impl Trial {
    /// `values` are the messages. `message_limit` is the most that the rows of one may take.
    pub fn run(
        stream: &Offline,
        views: &[Arc<View>],
        values: &[&[u8]],
        patience: Patience,
        message_limit: usize,
    ) -> Result<Self, TrialError> {
        let program = Arc::new(stream.program.with_views(views.to_vec()));
        let runner = BatchRunner {
            program: program.clone(),
            registry: stream.registry.clone(),
            message_limit,
        };
        let mut trial = Self::empty(&program);
        let partition = stream.config.topics[0].partition(0);
        for (number, values) in values.chunks(Batch::MAX_MESSAGES).enumerate() {
            let first = number * Batch::MAX_MESSAGES;
            let mut messages = Messages::default();
            for (value, offset) in values.iter().zip(first as i64..) {
                messages.push(Message {
                    offset,
                    timestamp: Some(TIMESTAMP),
                    key: None,
                    value: Some(value),
                });
            }
            let mut resumed = cpu_time();
            let result = runner.run(Batch::new(partition, messages, patience), |output| {
                trial.time += cpu_time() - resumed;
                trial.add(&program, output);
                resumed = cpu_time();
            });
            result.map_err(|error| match error {
                BatchError::Transform(TransformError::View {
                    view,
                    message,
                    cause,
                }) => TrialError::ViewHeld {
                    view: view.to_string(),
                    cause,
                    message: first + message.unwrap_or(0),
                },
                other => TrialError::Batch(other),
            })?;
        }
        trial.rejects.sort_by_key(|reject| reject.message);
        Ok(trial)
    }

    fn empty(program: &Program) -> Self {
        let mut tables = Vec::new();
        for view in &program.views {
            for (output, fields) in view.outputs(&program.decoder) {
                tables.push(Table {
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
            time: Duration::ZERO,
        }
    }

    fn add(&mut self, program: &Program, output: Output) {
        self.rows_in += output
            .views
            .first()
            .map_or(0, |view| view.counts.rows_in as usize);
        self.add_rejects(None, output.letters);
        for (view, output) in program.views.iter().zip(output.views) {
            self.add_rejects(Some(&view.name), output.letters);
            let tables = self
                .tables
                .iter_mut()
                .filter(|table| table.view == *view.name);
            for (table, pieces) in tables.zip(output.tables) {
                for columns in pieces {
                    table.add(&columns);
                }
            }
        }
    }

    fn add_rejects(&mut self, view: Option<&str>, letters: Vec<Letter>) {
        for letter in letters {
            self.rejects.push(Rejected {
                message: letter.offset as usize,
                view: view.map(String::from),
                reason: letter.reject.reason,
            });
        }
    }
}

fn as_json(column: &Column, row: usize) -> String {
    let mut json = Vec::new();
    column.cells().write_json(row, &mut json);
    // An object that was kept as it came may span lines.
    String::from_utf8_lossy(&json).replace(['\n', '\r'], " ")
}

impl Table {
    fn add(&mut self, columns: &[Column]) {
        for row in 0..columns.first().map_or(0, Column::len) {
            self.rows
                .push(columns.iter().map(|column| as_json(column, row)).collect());
        }
    }
}
