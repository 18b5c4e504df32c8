//! Runs a configured plugin over batches, and tells a bad row from a broken plugin.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use weirhouse_types::{Batch, Column, Conversion, Field, Reject, Rules};

use crate::guest::Log;
use crate::instance::Instance;
use crate::schema::{flatten_column, flatten_fields};
use crate::wit::view;
use crate::{Limits, Piece, Plan, Plugin, PluginError};

/// Rows that must fail, and be most of those tried, before the plugin is to blame.
const BROKEN_AT: usize = 8;

/// A plugin with one view's config and limits.
pub struct Transform {
    plugin: Arc<Plugin>,
    config: String,
    source: view::Schema,
    limits: Limits,
    log: Arc<Log>,
    given_plan: view::Plan,
    plan: Plan,
    reads: Vec<Conversion>,
    idle: Mutex<Vec<Instance>>,
    /// Failed rows since the last batch in which most rows passed. It catches a broken plugin on a quiet topic.
    failures: AtomicUsize,
}

/// Whether a plugin that fails on most rows is reported as [`Broken`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    UntilBroken,
    /// For a sealed block, which must give the rows that it gave before, however it is cut into batches.
    Endless,
}

/// The plugin is at fault and not the rows, so its view must be held.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Broken {
    cause: String,
    /// A row that it failed on.
    pub row: Option<u32>,
}

impl Broken {
    fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            row: None,
        }
    }

    fn on_most_rows(row: u32, reason: &str) -> Self {
        Self {
            cause: format!(
                "most rows fail, so the plugin needs mending. For one of them, {reason}"
            ),
            row: Some(row),
        }
    }
}

pub struct Outcome<T> {
    pub pieces: Vec<T>,
    /// The rows that were kept out of the sandbox, or that made the plugin fail. The pieces have the others.
    pub rejects: Vec<Reject>,
}

/// One batch on its way through.
struct Run<'a, T> {
    batch: &'a Batch,
    inputs: Vec<Column>,
    accept: &'a dyn Fn(Piece) -> Result<T, String>,
}

impl Transform {
    /// `config` is JSON, and `source` has the stream's columns.
    pub fn new(
        plugin: Arc<Plugin>,
        view: &str,
        config: &str,
        source: &[Field],
        rules: &Rules,
        limits: Limits,
    ) -> Result<Self, PluginError> {
        let schema = flatten_fields(source);
        let log = Arc::new(Log::new(view, limits.log_lines));
        let (instance, given_plan) =
            Instance::start(&plugin, limits, log.clone(), config, &schema)?;
        let plan = Plan::new(&given_plan, source).map_err(PluginError::Unusable)?;
        let reads = plan
            .reads()
            .map(|field| Conversion {
                to: field.clone(),
                rules: rules.clone(),
            })
            .collect();
        let (idle, failures) = (Mutex::new(vec![instance]), AtomicUsize::new(0));
        Ok(Self {
            plugin,
            config: config.into(),
            source: schema,
            limits,
            log,
            given_plan,
            plan,
            reads,
            idle,
            failures,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// `accept` finishes each call's output. An error from it counts as the call's failure.
    pub fn run<T>(
        &self,
        batch: &Batch,
        patience: Patience,
        accept: &dyn Fn(Piece) -> Result<T, String>,
    ) -> Result<Outcome<T>, Broken> {
        let mut outcome = Outcome {
            pieces: Vec::new(),
            rejects: Vec::new(),
        };
        let run = Run {
            batch,
            inputs: self.inputs(batch, &mut outcome.rejects)?,
            accept,
        };
        let mut kept = vec![true; batch.len];
        outcome
            .rejects
            .retain(|reject| std::mem::take(&mut kept[reject.row as usize]));
        let rows: Vec<u32> = (0..batch.len as u32)
            .filter(|row| kept[*row as usize])
            .collect();
        let (mut pending, mut failed) = (vec![&rows[..]], 0);
        while let Some(part) = pending.pop().filter(|part| !part.is_empty()) {
            match (self.call(&run, part)?, part) {
                (Ok(piece), _) => outcome.pieces.push(piece),
                (Err(reason), &[row]) => {
                    outcome.rejects.push(Reject { row, reason });
                    failed += 1;
                }
                (Err(_), _) => {
                    if part.len() == rows.len() && patience == Patience::UntilBroken {
                        self.sample(&run, part)?;
                    }
                    let (first, second) = part.split_at(part.len() / 2);
                    pending.extend([second, first]);
                }
            }
        }
        match outcome.rejects.last() {
            _ if patience == Patience::Endless || rows.is_empty() => {}
            Some(last) if failed * 2 > rows.len() => {
                if self.failures.fetch_add(failed, Ordering::Relaxed) + failed >= BROKEN_AT {
                    return Err(Broken::on_most_rows(last.row, &last.reason));
                }
            }
            _ => self.failures.store(0, Ordering::Relaxed),
        }
        Ok(outcome)
    }

    fn inputs(&self, batch: &Batch, rejects: &mut Vec<Reject>) -> Result<Vec<Column>, Broken> {
        let inputs = self
            .plan
            .reads
            .iter()
            .zip(&self.reads)
            .map(|((at, wire), conversion)| {
                let source = batch.columns[*at]
                    .as_ref()
                    .ok_or_else(|| Broken::new("a column that it reads was not decoded"))?;
                let column = conversion.apply(source, rejects);
                if !wire.is_utf8(column.cells(), 0..batch.len) {
                    let reason = format!(
                        "column {:?} is not UTF-8; read it as bytes in the plugin",
                        wire.field.name
                    );
                    let bad =
                        (0..batch.len).filter(|row| !wire.is_utf8(column.cells(), *row..row + 1));
                    rejects.extend(bad.map(|row| Reject {
                        row: row as u32,
                        reason: reason.clone(),
                    }));
                }
                Ok(column)
            });
        inputs.collect()
    }

    /// Tries rows from all over the batch, which is far cheaper than halving when every row fails.
    fn sample<T>(&self, run: &Run<'_, T>, rows: &[u32]) -> Result<(), Broken> {
        const SAMPLES: usize = 2 * BROKEN_AT - 1;
        let mut failed = 0;
        for row in (0..SAMPLES)
            .filter(|_| rows.len() >= SAMPLES)
            .map(|at| rows[at * rows.len() / SAMPLES])
        {
            if let Err(reason) = self.call(run, &[row])? {
                failed += 1;
                if failed == BROKEN_AT {
                    return Err(Broken::on_most_rows(row, &reason));
                }
            }
        }
        Ok(())
    }

    fn fresh(&self) -> Result<Instance, Broken> {
        match Instance::start(
            &self.plugin,
            self.limits,
            self.log.clone(),
            &self.config,
            &self.source,
        ) {
            Ok((instance, plan)) if plan == self.given_plan => Ok(instance),
            Ok(_) => Err(Broken::new(
                "the plugin gave another plan for the same config",
            )),
            Err(cause) => Err(Broken::new(format!("the plugin does not start: {cause}"))),
        }
    }

    fn call<T>(&self, run: &Run<'_, T>, rows: &[u32]) -> Result<Result<T, String>, Broken> {
        let mut input = view::Batch {
            len: rows.len() as u32,
            columns: Vec::new(),
        };
        for column in &run.inputs {
            flatten_column(
                column.take(rows).map_err(Broken::new)?.cells(),
                &mut input.columns,
            );
        }
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut instance = reused.map_or_else(|| self.fresh(), Ok)?;
        let mut result = instance.transform(&input);
        // Earlier calls may have used the memory up, and that is not this row's fault.
        if rows.len() == 1 && instance.ran_out_of_memory() && instance.calls > 1 {
            instance = self.fresh()?;
            result = instance.transform(&input);
        }
        if !instance.dead {
            idle().push(instance);
        }
        let piece = result.and_then(|outcome| {
            Piece::check(outcome, &self.plan, run.batch, rows, self.limits.output)
        });
        Ok(piece
            .map_err(|cause| format!("the plugin failed: {cause}"))
            .and_then(run.accept))
    }
}
