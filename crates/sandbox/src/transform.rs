//! A plugin with one view's config, and its pool of instances.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weirhouse_types::{Batch, Column, Conversion, Field, Reject, Rules};

use crate::error::{CallError, DefectError, PluginError};
use crate::input::InputBatch;
use crate::instance::{Instance, InstanceSettings};
use crate::limits::{CallLimits, Limits};
use crate::log::PluginLog;
use crate::output::Piece;
use crate::plan::Plan;
use crate::plugin::Plugin;
use crate::schema::{GuestField, flatten_fields};
use crate::wit::view;

/// A plugin with one view's config and limits. A [`Run`](crate::Run) takes a batch through it.
///
/// Threads may share it. It starts another instance whenever all of its instances are busy.
pub struct Transform {
    plugin: Arc<Plugin>,
    settings: InstanceSettings,
    /// What the first instance declared. Every later one must declare the same.
    declared_plan: view::Plan,
    plan: Plan,
    /// For each of the plan's inputs, from the stream's type to the plugin's.
    conversions: Vec<Conversion>,
    idle_instances: Mutex<Vec<Instance>>,
    /// Failed rows since the last batch in which most passed. It shows a broken plugin on a quiet topic.
    failed_rows: AtomicUsize,
}

/// What came of calling a plugin that is not broken.
pub(crate) enum CallOutcome {
    Returned(Piece),
    /// The rows may be to blame.
    Failed(CallError),
}

impl Transform {
    /// Starts one instance, and checks what it reads and writes against the stream.
    ///
    /// `view` is the name in the log, `config` is JSON, and `source` has the stream's columns. `rules`
    /// govern the conversion of those to the types that the plugin reads.
    pub fn new(
        plugin: Arc<Plugin>,
        view: &str,
        config: &str,
        source: &[Field],
        rules: &Rules,
        limits: Limits,
    ) -> Result<Self, PluginError> {
        let settings = InstanceSettings {
            config: config.into(),
            source: flatten_fields(source),
            limits,
            log: Arc::new(PluginLog::new(view, limits.log_lines)),
        };
        let (instance, declared_plan) = plugin.start(&settings)?;
        let plan = Plan::new(&declared_plan, source)?;

        let conversion_to = |field: &Field| Conversion {
            to: field.clone(),
            rules: rules.clone(),
        };
        let conversions = plan.reads().map(conversion_to).collect();
        Ok(Self {
            plugin,
            settings,
            declared_plan,
            plan,
            conversions,
            idle_instances: Mutex::new(vec![instance]),
            failed_rows: AtomicUsize::new(0),
        })
    }

    /// What the plugin reads and writes with this config. It never changes.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A lower bound on the bytes that converting this batch to the plugin's types allocates.
    pub fn least_input_bytes(&self, batch: &Batch) -> usize {
        let mut bytes: usize = 0;
        for (input, conversion) in self.plan.inputs().iter().zip(&self.conversions) {
            if let Some(column) = &batch.columns[input.source_index] {
                bytes = bytes.saturating_add(conversion.least_bytes(column));
            }
        }
        bytes
    }

    pub(crate) fn limits(&self) -> Limits {
        self.settings.limits
    }

    /// Adds to the rows that have failed since the last good batch, and returns the new total.
    pub(crate) fn add_failed_rows(&self, rows: usize) -> usize {
        self.failed_rows.fetch_add(rows, Ordering::Relaxed) + rows
    }

    pub(crate) fn forget_failed_rows(&self) {
        self.failed_rows.store(0, Ordering::Relaxed);
    }

    /// Converts the columns that the plugin reads to its types.
    ///
    /// A row whose value does not fit is added to `rejects`, once for each such column.
    pub(crate) fn convert_inputs(
        &self,
        batch: &Batch,
        rejects: &mut Vec<Reject>,
    ) -> Result<Vec<Column>, DefectError> {
        let mut columns = Vec::new();
        for (input, conversion) in self.plan.inputs().iter().zip(&self.conversions) {
            let Some(source) = &batch.columns[input.source_index] else {
                return Err(DefectError::InputNotDecoded);
            };
            let column = conversion.apply(source, rejects);
            if !input.declared.is_utf8(column.cells(), 0..batch.len) {
                reject_invalid_text(&input.declared, &column, rejects);
            }
            columns.push(column);
        }
        Ok(columns)
    }

    /// Calls the plugin with these rows of `inputs`, and checks what it returns.
    pub(crate) fn call(
        &self,
        batch: &Batch,
        inputs: &[Column],
        rows: &[u32],
        limits: CallLimits,
    ) -> Result<CallOutcome, DefectError> {
        let mut columns = Vec::with_capacity(inputs.len());
        for column in inputs {
            let selected = column.take_rows(rows);
            columns.push(selected.map_err(DefectError::InputNotSelected)?);
        }
        let input = InputBatch::new(rows.len(), &columns);

        let mut instance = self.take_instance()?;
        let was_used = instance.is_used();
        let mut returned = instance.transform(&input, limits);

        // Earlier calls may have leaked the memory. A row is blamed only on an unused instance.
        let is_out_of_memory = returned.as_ref().is_err_and(CallError::is_out_of_memory);
        if is_out_of_memory && was_used && rows.len() == 1 {
            instance = self.start_instance()?;
            returned = instance.transform(&input, limits);
        }
        if !instance.has_trapped() {
            self.idle_instances().push(instance);
        }

        let outcome = match returned {
            Ok(outcome) => outcome,
            Err(error) => return Ok(CallOutcome::Failed(error)),
        };
        match Piece::check(outcome, &self.plan, batch, rows, limits.output_bytes) {
            Ok(piece) => Ok(CallOutcome::Returned(piece)),
            Err(error) => Ok(CallOutcome::Failed(error.into())),
        }
    }

    fn idle_instances(&self) -> MutexGuard<'_, Vec<Instance>> {
        self.idle_instances
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn take_instance(&self) -> Result<Instance, DefectError> {
        if let Some(instance) = self.idle_instances().pop() {
            return Ok(instance);
        }
        self.start_instance()
    }

    fn start_instance(&self) -> Result<Instance, DefectError> {
        let started = self.plugin.start(&self.settings);
        let (instance, plan) = started.map_err(DefectError::NotStarted)?;
        if plan != self.declared_plan {
            return Err(DefectError::PlanChanged);
        }
        Ok(instance)
    }
}

/// Rejects each row of the column that has text which is not UTF-8.
#[cold]
fn reject_invalid_text(declared: &GuestField, column: &Column, rejects: &mut Vec<Reject>) {
    let name = &declared.field().name;
    let reason = format!("column {name:?} is not UTF-8; read it as bytes in the plugin");

    for row in 0..column.len() {
        if !declared.is_utf8(column.cells(), row..row + 1) {
            rejects.push(Reject {
                row: row as u32,
                reason: reason.clone(),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::output::OutputError;
    use crate::test_plugin::{batch_of, hello, url_with_host_of};

    const MIB: usize = 1 << 20;
    const UNLIMITED: CallLimits = CallLimits {
        cpu: Duration::MAX,
        output_bytes: usize::MAX,
        growth_bytes: usize::MAX,
    };

    /// Calls the plugin with one row, which makes it return this many bytes.
    fn error_for(
        transform: &Transform,
        host_bytes: usize,
        limits: CallLimits,
    ) -> Option<CallError> {
        let batch = batch_of(&[&url_with_host_of(host_bytes)]);
        let inputs = transform.convert_inputs(&batch, &mut Vec::new()).unwrap();
        match transform.call(&batch, &inputs, &[0], limits).unwrap() {
            CallOutcome::Returned(_) => None,
            CallOutcome::Failed(error) => Some(error),
        }
    }

    /// It fails if a new version of wasmtime rewords its error for exhausted host-call fuel.
    #[test]
    fn an_output_far_over_its_limit_is_stopped_inside_the_guest() {
        let transform = hello(Limits::default());
        let limits = CallLimits {
            output_bytes: 1000,
            ..UNLIMITED
        };

        let error = error_for(&transform, 2 * MIB, limits).unwrap();

        assert!(matches!(error, CallError::Output(OutputError::TooLarge)));
        let has_trapped = transform.idle_instances().is_empty();
        assert!(has_trapped);
    }

    #[test]
    fn fast_growth_fails_the_call_and_the_next_call_gets_a_new_instance() {
        let transform = hello(Limits::default());
        let limits = CallLimits {
            growth_bytes: MIB,
            ..UNLIMITED
        };

        let too_fast = error_for(&transform, 2 * MIB, limits);
        let next = error_for(&transform, 10, limits);

        assert!(matches!(too_fast, Some(CallError::GrewTooFast)));
        assert!(next.is_none());
    }

    #[test]
    fn passing_the_memory_limit_is_recognized_and_names_the_cure() {
        let transform = hello(Limits {
            memory: 2 * MIB,
            ..Limits::default()
        });

        let error = error_for(&transform, 2 * MIB, UNLIMITED).unwrap();

        assert!(error.is_out_of_memory());
        assert!(error.to_string().contains("`max_memory`"), "{error}");
    }
}
