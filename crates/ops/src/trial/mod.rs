//! Runs given messages through a stream's decoder and steps, and keeps what comes out. It stores nothing.

mod input;
mod query;
mod steps;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use input::TrialInput;
pub use steps::{InnerStep, Unrepeatable, inner_steps};
use weirhouse_clickhouse::TableName;
use weirhouse_registry::Registry;
use weirhouse_sandbox::{RowFailurePolicy, cpu_time};
use weirhouse_transform::{
    Batch, DeadLetter, Output, Program, Route, Stage, StepCounts, StepError, TransformError,
};
use weirhouse_types::{Column, Field};

use self::input::Batching;
use crate::batches::{BatchError, BatchRunner};

/// The rows of one output of one view.
#[derive(PartialEq)]
pub struct OutputTable {
    /// The view's name.
    pub view: String,
    /// The name that the view's plugin gives the output. For a routed view, that of the table.
    pub output: String,
    /// The columns, as the view makes them and before any conversion to a table's types.
    pub fields: Vec<Field>,
    /// Each row's values as JSON, in the order of `fields`.
    pub rows: Vec<Vec<String>>,
}

impl OutputTable {
    /// One of its rows as a JSON object. The values are joined as text, since parsing them would round large numbers.
    pub fn row_to_json(&self, row: &[String]) -> String {
        let members: Vec<String> = std::iter::zip(&self.fields, row)
            .map(|(field, value)| format!("{}:{value}", serde_json::json!(field.name)))
            .collect();
        format!("{{{}}}", members.join(","))
    }
}

/// A message, or one of its rows, that would become a dead letter.
#[derive(PartialEq)]
pub struct TrialReject {
    /// The message's index in the input.
    pub message: usize,
    /// The view that rejects it. `None` if the decoder or a step of the stream does.
    pub view: Option<String>,
    /// Where it is rejected.
    pub stage: Stage,
    /// What its dead letter would say.
    pub reason: String,
}

/// What one step did over all the messages.
pub struct StepTotals {
    /// `None` for one of the stream's.
    pub view: Option<String>,
    /// Its name.
    pub name: String,
    /// Its rows, its time and its counters.
    pub counts: StepCounts,
}

/// All that came of the messages.
pub struct Trial {
    /// One for each output of each view, even if it has no rows. A routed view has one for each table that gets
    /// rows.
    pub tables: Vec<OutputTable>,
    /// In the order of their messages.
    pub rejects: Vec<TrialReject>,
    /// How many rows the decoder gave.
    pub rows_in: usize,
    /// The stream's steps, and then each view's.
    pub steps: Vec<StepTotals>,
    /// What the decoder took.
    pub decode_time: Duration,
    /// What the decoder and the steps took.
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
        cause: StepError,
        /// The index in the input of a message on which it failed.
        message: usize,
    },
    /// A step of the stream is broken, so that a host would hold every view.
    #[error("every view would be held: {cause}")]
    StreamHeld {
        /// How the step failed.
        cause: StepError,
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
            BatchError::Transform(TransformError::View { view, cause }) => Self::ViewHeld {
                view: view.to_string(),
                message: first_message + cause.message().unwrap_or(0),
                cause,
            },
            BatchError::Transform(TransformError::StreamStep(cause)) => Self::StreamHeld {
                message: first_message + cause.message().unwrap_or(0),
                cause,
            },
            other => Self::Batch(other),
        }
    }

    /// The index in the input of a message on which a plugin failed.
    pub fn message(&self) -> Option<usize> {
        match self {
            Self::ViewHeld { message, .. } | Self::StreamHeld { message, .. } => Some(*message),
            Self::Batch(_) => None,
        }
    }
}

/// Runs trials of one stream.
pub struct TrialRunner<'a> {
    /// Fetches the schemas that messages name, if the stream has a registry.
    pub registry: Option<&'a Arc<Registry>>,
    /// The most bytes that the rows of one message may take.
    pub message_limit: usize,
}

impl TrialRunner<'_> {
    /// Runs the messages as a host would.
    pub fn run(&self, program: &Program, input: &TrialInput) -> Result<Trial, TrialError> {
        self.run_with(
            program,
            input,
            Batching::Even,
            RowFailurePolicy::HoldIfMostFail,
        )
    }

    /// As [`TrialRunner::run`], for a look at some rows, where no plugin is to be taken for broken.
    pub fn preview(&self, program: &Program, input: &TrialInput) -> Result<Trial, TrialError> {
        self.run_with(
            program,
            input,
            Batching::Even,
            RowFailurePolicy::AlwaysReject,
        )
    }

    fn run_with(
        &self,
        program: &Program,
        input: &TrialInput,
        batching: Batching,
        policy: RowFailurePolicy,
    ) -> Result<Trial, TrialError> {
        let runner = BatchRunner::new(program.clone(), self.registry.cloned(), self.message_limit);
        let mut trial = Trial::empty(program);
        for indexes in input.batches(batching) {
            let first_message = indexes.start;
            let (partition, _) = input.get(first_message);
            let batch = Batch::new(partition, input.copy(indexes), policy);
            trial
                .run_batch(&runner, batch, first_message)
                .map_err(|error| TrialError::of_batch(error, first_message))?;
        }
        trial.rejects.sort_by_key(|reject| reject.message);
        Ok(trial)
    }
}

impl Trial {
    fn empty(program: &Program) -> Self {
        let totals = |view: Option<&str>, name: &str| StepTotals {
            view: view.map(String::from),
            name: name.to_owned(),
            counts: StepCounts::default(),
        };
        let mut steps = Vec::new();
        for step in program.chain.plugins() {
            steps.push(totals(None, step.name()));
        }
        let mut tables = Vec::new();
        for view in &program.views {
            for step in view.steps() {
                steps.push(totals(Some(&view.name), step.name()));
            }
            if view.router.is_some() {
                continue;
            }
            for (output, fields) in view.outputs() {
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
            steps,
            decode_time: Duration::ZERO,
            cpu_time: Duration::ZERO,
        }
    }

    /// `first_message` is the index in the input of the batch's first message.
    fn run_batch(
        &mut self,
        runner: &BatchRunner,
        batch: Batch,
        first_message: usize,
    ) -> Result<(), BatchError> {
        let mut resumed_at = cpu_time();
        runner.run(batch, |output| {
            // A host does not write rows as JSON, so the time for that is left out.
            self.cpu_time += cpu_time() - resumed_at;
            self.add_output(runner.program(), output, first_message);
            resumed_at = cpu_time();
        })
    }

    fn add_output(&mut self, program: &Program, output: Output, first_message: usize) {
        // Every view counts the same decoded rows.
        if let Some(view_output) = output.views.first() {
            self.rows_in += view_output.counts.rows_in as usize;
        }
        self.decode_time += Duration::from_secs_f64(output.decode_seconds);
        self.add_steps(None, &output.steps);
        self.add_rejects(None, output.dead_letters, first_message);

        for (view, view_output) in program.views.iter().zip(output.views) {
            self.add_steps(Some(&view.name), &view_output.steps);
            self.add_rejects(Some(&view.name), view_output.dead_letters, first_message);
            if view.router.is_some() {
                self.add_routed_rows(&view.name, view_output.routes, view_output.tables);
                continue;
            }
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

    /// A table that has got more columns goes on as another entry.
    fn add_routed_rows(
        &mut self,
        view: &str,
        routes: Vec<Arc<Route>>,
        tables: Vec<Vec<Vec<Column>>>,
    ) {
        for (route, pieces) in routes.into_iter().zip(tables) {
            let TableName { database, table } = route.table_name();
            let empty = OutputTable {
                view: view.to_owned(),
                output: if database.is_empty() {
                    table.clone()
                } else {
                    format!("{database}.{table}")
                },
                fields: route.target().binding.fields().cloned().collect(),
                rows: Vec::new(),
            };
            let is_same = |other: &OutputTable| {
                other.view == empty.view
                    && other.output == empty.output
                    && other.fields == empty.fields
            };
            let known_index = self.tables.iter().position(is_same);
            let index = match known_index {
                Some(index) => index,
                None => {
                    self.tables.push(empty);
                    self.tables.len() - 1
                }
            };
            for columns in pieces {
                self.tables[index].add_rows(&columns);
            }
        }
    }

    fn add_steps(&mut self, view: Option<&str>, counts: &[StepCounts]) {
        let steps = self
            .steps
            .iter_mut()
            .filter(|step| step.view.as_deref() == view);
        for (step, counts) in steps.zip(counts) {
            step.counts += counts;
        }
    }

    fn add_rejects(&mut self, view: Option<&str>, letters: Vec<DeadLetter>, first_message: usize) {
        for letter in letters {
            self.rejects.push(TrialReject {
                message: first_message + letter.reject.message,
                view: view.map(String::from),
                stage: letter.reject.stage,
                reason: letter.reject.reason,
            });
        }
    }

    fn is_aggregate(&self, view: &str) -> bool {
        let mut steps = self.steps.iter();
        steps.any(|step| step.view.as_deref() == Some(view) && step.counts.is_aggregate)
    }

    /// Whether a view has the same rows in both, and misses the same messages.
    fn has_same_result(&self, other: &Self, view: &str) -> bool {
        self.tables_of(view).eq(other.tables_of(view))
            && self.missed_by(view) == other.missed_by(view)
    }

    fn tables_of(&self, view: &str) -> impl Iterator<Item = &OutputTable> {
        self.tables.iter().filter(move |table| table.view == view)
    }

    fn missed_by(&self, view: &str) -> BTreeSet<usize> {
        let rejects = self.rejects.iter();
        let missed =
            rejects.filter(|reject| reject.view.as_deref().is_none_or(|name| name == view));
        missed.map(|reject| reject.message).collect()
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

fn value_as_json(column: &Column, row: usize) -> String {
    let mut json = Vec::new();
    column.cells().write_json(row, &mut json);
    // An object that was kept as it came may span lines.
    String::from_utf8_lossy(&json).replace(['\n', '\r'], " ")
}
