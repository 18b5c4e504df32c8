//! Runs some rows through a view, and asks ClickHouse whether it would take what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_clickhouse::{Binding, Select, Violation};
use weirhouse_decode::SchemaError;
use weirhouse_model::{Failure, Messages};
use weirhouse_registry::Registry;
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{
    Batch, BatchRun, Program, RefusedRows, RowPlace, Trace, TransformError, WantedRows,
};

use crate::prepare::ViewVersion;
use crate::routing::meet_needs;
use crate::scheduler::Flow;
use crate::{Host, StreamError};

/// What ClickHouse says of some rows.
pub(super) enum Answer {
    /// It would refuse just these, which may be none.
    Refuses(RefusedRows),
    /// It would refuse some, for this reason, and nothing says which.
    RefusesSome(String),
}

/// The checks of what a view made of one slice.
pub(super) struct SliceChecks {
    pub trace: Trace,
    /// One for each table, or `None` where it has no rows or can refuse none.
    tables: Vec<Option<TableCheck>>,
}

struct TableCheck {
    select: Select,
    /// Reads the answer.
    binding: Binding,
}

/// Asks about the rows of one view.
pub(super) struct Probe {
    host: Arc<Host>,
    /// It has only that view.
    program: Arc<Program>,
    registry: Option<Arc<Registry>>,
    flow: Flow,
}

impl Probe {
    pub(super) fn new(host: Arc<Host>, version: &ViewVersion) -> Self {
        let program = Arc::new(version.program.clone());
        Self {
            flow: Flow::new(host.services().workers.clone(), program.stream.clone()),
            host,
            program,
            registry: version.registry.clone(),
        }
    }

    /// Whether the server can be asked about any of the view's tables.
    pub(super) fn has_checks(&self) -> bool {
        self.program.views.iter().any(|view| view.may_be_refused())
    }

    /// Begins to run a batch. It goes a slice at a time, so the rows of only one are in memory.
    pub(super) fn start(&self, mut batch: Batch) -> BatchRun {
        batch.is_traced = true;
        batch.row_failure_policy = RowFailurePolicy::AlwaysReject;
        BatchRun::new(
            self.program.clone(),
            batch,
            self.host.config().message_limit(),
        )
    }

    /// Has a worker run the next slice. `None` after the last. The run is handed back with it.
    pub(super) async fn next_slice(
        &self,
        mut run: BatchRun,
    ) -> Result<Option<(SliceChecks, BatchRun)>, Failure> {
        loop {
            let program = self.program.clone();
            let job = self
                .flow
                .run_once(move || (make_checks(&program, &mut run), run));
            let (result, unfinished) = job.await?;
            run = unfinished;

            match (result, &self.registry) {
                (Ok(checks), _) => return Ok(checks.map(|checks| (checks, run))),
                (Err(TransformError::Schema(SchemaError::Pending(key))), Some(registry)) => {
                    registry.fetch(key).await.map_err(Failure::try_again)?;
                }
                (Err(TransformError::Tables(needs)), _) => {
                    meet_needs(&self.host, &self.program, &needs).await?
                }
                (Err(error), _) => return Err(Failure::needs_person(error)),
            }
        }
    }

    /// Asks about each table in turn.
    pub(super) async fn ask(&self, checks: &SliceChecks) -> Result<Answer, Failure> {
        let mut refused = RefusedRows::new();
        for (index, check) in checks.tables.iter().enumerate() {
            let Some(TableCheck { select, binding }) = check else {
                continue;
            };
            let answer = match self.host.services().sink.select(select).await {
                Ok(answer) => answer,
                Err(error) => match error.refusal() {
                    Some(reason) => return Ok(Answer::RefusesSome(reason.to_owned())),
                    None => return Err(StreamError::from(error).into()),
                },
            };

            let violations = binding.violations(&answer).map_err(Failure::needs_person)?;
            let mut roots: &[RowPlace] = &[];
            if binding.sends_rows_as_they_are()
                && violations.len() < Violation::MAX_LISTED
                && let Some(table_roots) = checks.trace.roots_of_rows.get(index)
            {
                roots = table_roots;
            }

            for violation in violations {
                let Some(&root) = roots.get(violation.row) else {
                    return Ok(Answer::RefusesSome(violation.reason));
                };
                refused.entry(root).or_insert(violation.reason);
            }
        }
        Ok(Answer::Refuses(refused))
    }

    /// Asks about just these rows of the batch, which must be in order.
    pub(super) async fn ask_about(
        &self,
        batch: &Batch,
        rows: &[RowPlace],
    ) -> Result<Answer, Failure> {
        let part = Part::new(batch, rows);
        let mut run = self.start(part.batch.clone());
        let mut refused = RefusedRows::new();
        while let Some((checks, rest)) = self.next_slice(run).await? {
            match self.ask(&checks).await? {
                Answer::Refuses(refused_in_slice) => refused.extend(refused_in_slice),
                answer @ Answer::RefusesSome(_) => return Ok(answer),
            }
            run = rest;
        }
        Ok(Answer::Refuses(part.in_whole_batch(refused)))
    }
}

fn make_checks(
    program: &Program,
    run: &mut BatchRun,
) -> Result<Option<SliceChecks>, TransformError> {
    let Some(mut output) = run.next_output()? else {
        return Ok(None);
    };
    let rows = output.views.pop().unwrap_or_default();

    let mut tables = Vec::new();
    for view in &program.views {
        for (target, pieces) in rows.targets(view).zip(&rows.tables) {
            tables.push(target.binding.check(pieces).map(|select| TableCheck {
                select,
                binding: target.binding.clone(),
            }));
        }
    }
    Ok(Some(SliceChecks {
        tables,
        trace: rows.trace,
    }))
}

/// Some rows of a batch, as a batch of their own.
struct Part {
    batch: Batch,
    /// For each of its messages, the index in the whole batch.
    indexes: Vec<usize>,
}

impl Part {
    fn new(whole: &Batch, rows: &[RowPlace]) -> Self {
        let mut rows_by_message = BTreeMap::<usize, BTreeSet<u32>>::new();
        for place in rows {
            rows_by_message
                .entry(place.message)
                .or_default()
                .insert(place.row);
        }
        let indexes: Vec<usize> = rows_by_message.keys().copied().collect();

        let mut messages = Messages::default();
        for &index in &indexes {
            messages.push_from(&whole.messages, index);
        }
        let mut batch = Batch::new(whole.partition, messages, whole.row_failure_policy);
        batch.wanted_rows = Some(
            rows_by_message
                .into_values()
                .map(WantedRows::Only)
                .collect(),
        );
        Self { batch, indexes }
    }

    fn in_whole_batch(&self, refused: RefusedRows) -> RefusedRows {
        let mut moved = RefusedRows::new();
        for (mut place, reason) in refused {
            place.message = self.indexes[place.message];
            moved.insert(place, reason);
        }
        moved
    }
}
