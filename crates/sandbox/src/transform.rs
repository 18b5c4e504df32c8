//! A plugin with one view's config, and its instances.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use weirhouse_types::{Batch, Column, Conversion, Field, Reject, Rules};

use crate::guest::Log;
use crate::instance::{CallError, CallLimits, Instance};
use crate::schema::{InputBatch, flatten_fields};
use crate::wit::view;
use crate::{Accept, Limits, Outcome, Piece, Plan, Plugin, PluginError, Progress, Room, Run};

/// Rows that must fail, and be most of those tried, before the plugin is to blame.
pub(crate) const BROKEN_AT: usize = 8;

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

    pub(crate) fn on_most_rows(row: u32, reason: &str) -> Self {
        Self {
            cause: format!(
                "most rows fail, so the plugin needs mending. For one of them, {reason}"
            ),
            row: Some(row),
        }
    }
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

    /// Runs a whole batch at once, under the view's own limits alone.
    pub fn run<T>(
        &self,
        batch: &Batch,
        patience: Patience,
        accept: Accept<'_, T>,
    ) -> Result<Outcome<T>, Broken> {
        let mut run = Run::new(self, batch, patience, Room::UNLIMITED)?;
        while run.advance(self, batch, accept)? == Progress::More {}
        Ok(run.finish())
    }

    /// The least that converting this batch to the types which the plugin reads allocates.
    pub fn least_input_bytes(&self, batch: &Batch) -> usize {
        let reads = self
            .plan
            .reads
            .iter()
            .map(|(field, _)| *field)
            .zip(&self.reads);
        let sizes = reads.filter_map(|(field, conversion)| {
            Some(conversion.least_bytes(batch.columns[field].as_ref()?))
        });
        sizes.fold(0, usize::saturating_add)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// Adds to the rows that have failed since the last good batch, and returns their number.
    pub(crate) fn count_failed_rows(&self, rows: usize) -> usize {
        self.failures.fetch_add(rows, Ordering::Relaxed) + rows
    }

    pub(crate) fn forget_failed_rows(&self) {
        self.failures.store(0, Ordering::Relaxed);
    }

    pub(crate) fn inputs(
        &self,
        batch: &Batch,
        rejects: &mut Vec<Reject>,
    ) -> Result<Vec<Column>, Broken> {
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

    /// Calls the plugin with these rows of `inputs`, and checks what it returns.
    pub(crate) fn call(
        &self,
        batch: &Batch,
        inputs: &[Column],
        rows: &[u32],
        limits: CallLimits,
    ) -> Result<Result<Piece, CallError>, Broken> {
        let columns: Result<Vec<Column>, _> =
            inputs.iter().map(|column| column.take(rows)).collect();
        let columns = columns.map_err(Broken::new)?;
        let input = InputBatch::new(rows.len(), &columns);
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut instance = reused.map_or_else(|| self.fresh(), Ok)?;
        let mut result = instance.transform(&input, limits);
        // Earlier calls may have used the memory up, and that is not this row's fault.
        if rows.len() == 1 && instance.ran_out_of_memory() && instance.calls > 1 {
            instance = self.fresh()?;
            result = instance.transform(&input, limits);
        }
        if !instance.dead {
            idle().push(instance);
        }
        Ok(
            result
                .and_then(|outcome| Piece::check(outcome, &self.plan, batch, rows, limits.output)),
        )
    }
}
