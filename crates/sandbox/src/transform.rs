//! A plugin with one step's config, and its pool of instances.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use weirhouse_types::{Batch, Builder, Column, Conversion, Field, Reject, Rules};

use crate::counters::{CounterNames, Counters};
use crate::declaration::{Suggestions, TableSuggestion};
use crate::error::{CallError, DefectError, PluginError};
use crate::files::Files;
use crate::guest::CallEffects;
use crate::input::InputBatch;
use crate::instance::{Instance, InstanceSettings};
use crate::limits::{CallLimits, Limits};
use crate::log::PluginLog;
use crate::output::Piece;
use crate::plan::Plan;
use crate::plugin::Plugin;
use crate::random::RowIds;
use crate::schema::{GuestField, flatten_fields};
use crate::wit::view;

/// What a plugin is run with.
#[derive(Default)]
pub struct TransformSettings<'a> {
    /// The view that its log lines name, if it belongs to one.
    pub view: Option<&'a str>,
    /// The step that its log lines name, if it is one of several.
    pub step: Option<&'a str>,
    /// The plugin's own settings, as JSON.
    pub config: &'a str,
    /// The columns that it is given: the stream's, or those of the step before it.
    pub source: &'a [Field],
    /// They govern the conversion of those to the types that the plugin reads.
    pub rules: Rules,
    /// What it may use.
    pub limits: Limits,
    /// What it may read.
    pub files: Files,
}

/// A plugin with one step's config and limits. A [`Run`](crate::Run) takes a batch through it.
///
/// Threads may share it. It starts another instance whenever all of its instances are busy.
pub struct Transform {
    plugin: Arc<Plugin>,
    settings: InstanceSettings,
    /// What the first instance declared. Every later one must declare the same.
    declared_plan: view::Plan,
    plan: Plan,
    suggestions: Suggestions,
    /// For each of the plan's inputs, from the stream's type to the plugin's.
    conversions: Vec<Conversion>,
    idle_instances: Mutex<Vec<Instance>>,
    /// Failed rows since the last batch in which most passed. It shows a broken plugin on a quiet topic.
    failed_rows: AtomicUsize,
    counter_names: Mutex<CounterNames>,
    counters_warning: Once,
    random_warning: Once,
}

/// What came of calling a plugin that is not broken.
pub(crate) struct Call {
    /// If it is an error, the rows may be to blame.
    pub result: Result<Piece, CallError>,
    pub effects: CallEffects,
}

/// The rows of one call.
pub(crate) struct CallRows<'a> {
    pub batch: &'a Batch,
    /// The batch's columns that the plugin reads, in its types.
    pub inputs: &'a [Column],
    /// The identities of all the batch's rows, and not only of those to send.
    pub ids: &'a RowIds,
    /// The index in the batch of each row to send.
    pub indexes: &'a [u32],
}

impl Transform {
    /// Starts one instance, and checks what it reads and writes against the columns that it is given.
    pub fn new(plugin: Arc<Plugin>, settings: TransformSettings<'_>) -> Result<Self, PluginError> {
        let limits = settings.limits;
        let instance_settings = InstanceSettings {
            config: settings.config.into(),
            source: flatten_fields(settings.source),
            limits,
            files: settings.files,
            log: PluginLog::new(settings.view, settings.step, limits.log_lines),
        };
        let (instance, configured) = plugin.start(&instance_settings)?;
        let plan = Plan::new(&configured.plan, settings.source)?;

        let conversion_to = |field: &Field| Conversion {
            to: field.clone(),
            rules: settings.rules.clone(),
        };
        let conversions = plan.reads().map(conversion_to).collect();
        Ok(Self {
            plugin,
            settings: instance_settings,
            declared_plan: configured.plan,
            plan,
            suggestions: configured.suggestions,
            conversions,
            idle_instances: Mutex::new(vec![instance]),
            failed_rows: AtomicUsize::new(0),
            counter_names: Mutex::default(),
            counters_warning: Once::new(),
            random_warning: Once::new(),
        })
    }

    /// Leaves the whole columns that the plugin copies out of its rows, so that the caller can copy
    /// only those that are needed. [`Output::source_of`](crate::Output::source_of) tells which they are.
    pub fn defer_copies(&mut self) {
        self.plan.defer_copies();
    }

    /// What the plugin reads and writes with this config. It never changes.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether the plugin imports a function for random numbers. If not, a
    /// [`Run`](crate::Run) needs no [`RowIds`].
    pub fn may_draw_random(&self) -> bool {
        self.plugin.imports_random()
    }

    /// The table that the plugin suggests for the output of this name.
    pub fn suggestion(&self, output: &str) -> Option<&TableSuggestion> {
        self.suggestions.get(output)
    }

    /// Calls the plugin with no rows, and returns whether some output gives no origins.
    ///
    /// A plan does not say that. If the call fails, it is found out with the first real rows.
    pub fn is_aggregate(&self) -> bool {
        let empty_column =
            |conversion: &Conversion| Builder::new(&conversion.to.ty, &conversion.rules).finish();
        let columns: Vec<Column> = self.conversions.iter().map(empty_column).collect();
        let Ok(mut instance) = self.take_instance() else {
            return false;
        };
        let limits = CallLimits {
            cpu: self.limits().cpu,
            output_bytes: self.limits().output,
            growth_bytes: usize::MAX,
        };

        let input = InputBatch::new(0, &columns);
        let returned = instance.transform(&input, RowIds::default(), limits);
        instance.take_effects();
        self.put_back(instance);
        returned.is_ok_and(|outcome| outcome.outputs.iter().any(|rows| rows.origins.is_none()))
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

    /// Calls the plugin, and checks what it returns.
    pub(crate) fn call(
        &self,
        rows: &CallRows<'_>,
        limits: CallLimits,
    ) -> Result<Call, DefectError> {
        let indexes = rows.indexes;
        let mut columns = Vec::with_capacity(rows.inputs.len());
        for column in rows.inputs {
            let selected = column.take_rows(indexes);
            columns.push(selected.map_err(DefectError::InputNotSelected)?);
        }
        let input = InputBatch::new(indexes.len(), &columns);

        let mut instance = self.take_instance()?;
        let was_used = instance.is_used();
        let mut returned = instance.transform(&input, rows.ids.select(indexes), limits);

        // Earlier calls may have leaked the memory. A row is blamed only on an unused instance.
        let is_out_of_memory = returned.as_ref().is_err_and(CallError::is_out_of_memory);
        if is_out_of_memory && was_used && indexes.len() == 1 {
            instance = self.start_instance()?;
            returned = instance.transform(&input, rows.ids.select(indexes), limits);
        }
        let effects = instance.take_effects();
        self.put_back(instance);

        let check = |outcome| {
            let piece = Piece::check(
                outcome,
                &self.plan,
                rows.batch,
                indexes,
                limits.output_bytes,
            );
            piece.map_err(CallError::from)
        };
        let result = returned.and_then(check);
        Ok(Call { result, effects })
    }

    pub(crate) fn log(&self) -> &PluginLog {
        &self.settings.log
    }

    /// Drops the counters that are past the step's limit on their number.
    pub(crate) fn limit_counters(&self, counters: &mut Counters) {
        let names = self.counter_names.lock();
        let mut names = names.unwrap_or_else(PoisonError::into_inner);
        if names.drop_excess(counters) {
            self.counters_warning.call_once(|| {
                self.log()
                    .warn("the plugin has too many counters, and further ones are dropped");
            });
        }
    }

    pub(crate) fn warn_of_unseeded_random(&self) {
        self.random_warning.call_once(|| {
            self.log().warn(
                "the plugin draws random numbers without `seed-random`, and so is given one row at a \
                 time, which is slow; build it with this release's SDK",
            );
        });
    }

    fn put_back(&self, instance: Instance) {
        if !instance.has_trapped() {
            self.idle_instances().push(instance);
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
        let (instance, configured) = started.map_err(DefectError::NotStarted)?;
        if configured.plan != self.declared_plan {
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
        let rows = CallRows {
            batch: &batch,
            inputs: &inputs,
            ids: &RowIds::numbered(1),
            indexes: &[0],
        };
        transform.call(&rows, limits).unwrap().result.err()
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
