//! One instance of a plugin, and calls into it under its step's limits.

use std::time::Duration;

use wasmtime::{Store, UpdateDeadline};

use crate::declaration::Suggestions;
use crate::error::{CallError, PluginError, UnusablePluginError};
use crate::files::Files;
use crate::guest::{CallEffects, GuestState};
use crate::input::InputBatch;
use crate::limits::{CallLimits, LimitError, Limits};
use crate::log::{PluginLog, truncate};
use crate::output::OutputError;
use crate::random::RowIds;
use crate::trap::TrapError;
use crate::wit::{self, view};

/// The least CPU time for starting. An interpreter takes far longer over that than over a batch.
const START_CPU: Duration = Duration::from_secs(20);
/// What a result may have besides its columns, such as the reasons for rejects.
const RESULT_OVERHEAD_BYTES: usize = 1 << 20;

/// What every instance of one step is started with.
pub(crate) struct InstanceSettings {
    /// The step's config, as JSON.
    pub config: String,
    /// The columns that the step is given.
    pub source: view::Schema,
    pub limits: Limits,
    pub files: Files,
    pub log: PluginLog,
}

/// What a guest said when it was configured.
pub(crate) struct Configuration {
    pub plan: view::Plan,
    pub suggestions: Suggestions,
}

/// A configured guest, with its own memory. One thread calls it at a time.
pub(crate) struct Instance {
    store: Store<GuestState>,
    exports: wit::Plugin,
    is_used: bool,
    has_trapped: bool,
}

impl Instance {
    /// Instantiates and configures a plugin. Also returns what it declared.
    pub(crate) fn start(
        plugin: &wit::PluginPre<GuestState>,
        settings: &InstanceSettings,
    ) -> Result<(Self, Configuration), PluginError> {
        let guest = GuestState::new(settings.limits, settings.files.clone());
        let mut store = Store::new(plugin.engine(), guest);
        store.limiter(|guest| guest.meter());
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().meter().check_cpu()?;
            Ok(UpdateDeadline::Continue(1))
        });

        let limits = CallLimits {
            cpu: START_CPU.max(settings.limits.cpu),
            output_bytes: settings.limits.output,
            growth_bytes: usize::MAX,
        };
        let started = enter_guest(&mut store, limits, RowIds::default(), |store| {
            let exports = plugin.instantiate(&mut *store)?;
            let view = exports.weirhouse_plugin_view();
            let plan = view.call_configure(store, &settings.config, &settings.source)?;
            Ok((exports, plan))
        });
        let effects = store.data_mut().take_effects();
        settings.log.write(effects.log_lines);
        let (exports, plan) = started.map_err(UnusablePluginError::NotStarted)?;
        let plan = plan.map_err(|reason| PluginError::Refused(truncate(reason)))?;

        let instance = Self {
            store,
            exports,
            is_used: false,
            has_trapped: false,
        };
        let suggestions = effects.suggestions;
        Ok((instance, Configuration { plan, suggestions }))
    }

    /// Calls the contract's `transform`. The outcome has not been checked.
    pub(crate) fn transform(
        &mut self,
        input: &InputBatch<'_>,
        rows: RowIds,
        limits: CallLimits,
    ) -> Result<view::Outcome, CallError> {
        let returned = enter_guest(&mut self.store, limits, rows, |store| {
            // The generated `call_transform` wants owned buffers, which would cost a copy.
            let untyped = *self.exports.weirhouse_plugin_view().func_transform().func();
            let transform = untyped.typed::<_, (Result<view::Outcome, String>,)>(&*store)?;
            let (outcome,) = transform.call(store, (input,))?;
            Ok(outcome)
        });
        self.is_used = true;
        self.has_trapped = returned.is_err();

        let outcome = returned?;
        outcome.map_err(|reason| CallError::Refused(truncate(reason)))
    }

    /// Takes the effects of its last call. They must be taken before the next.
    pub(crate) fn take_effects(&mut self) -> CallEffects {
        self.store.data_mut().take_effects()
    }

    /// Whether it has been given any rows.
    pub(crate) fn is_used(&self) -> bool {
        self.is_used
    }

    /// An instance that has trapped cannot be called again.
    pub(crate) fn has_trapped(&self) -> bool {
        self.has_trapped
    }
}

/// Runs guest code under these limits. After any error, the guest cannot be entered again.
fn enter_guest<T>(
    store: &mut Store<GuestState>,
    limits: CallLimits,
    rows: RowIds,
    call: impl FnOnce(&mut Store<GuestState>) -> wasmtime::Result<T>,
) -> Result<T, CallError> {
    store.data_mut().begin_call(limits, rows);
    // Host-call fuel counts the bytes copied out of the guest. It stops an oversized output
    // while that is still in the guest's memory.
    store.set_hostcall_fuel(limits.output_bytes.saturating_add(RESULT_OVERHEAD_BYTES));
    store.set_epoch_deadline(1);

    let result = call(store);

    let explanation = store.data_mut().stdio().end_call();
    result.map_err(|error| classify(error, explanation))
}

#[cold]
fn classify(error: wasmtime::Error, explanation: Option<String>) -> CallError {
    if let Some(LimitError::Growth) = error.downcast_ref() {
        CallError::GrewTooFast
    } else if is_hostcall_fuel_exhausted(&error) {
        CallError::Output(OutputError::TooLarge)
    } else {
        CallError::Trapped(TrapError::new(error, explanation))
    }
}

/// Whether wasmtime refused to copy more bytes out of the guest.
///
/// Text is all that wasmtime offers here. The error's type is private, and the store does not say how
/// much of this fuel a call has left. A test in `transform.rs` pins the wording.
fn is_hostcall_fuel_exhausted(error: &wasmtime::Error) -> bool {
    let text = error.root_cause().to_string();
    text.ends_with("fuel allocated for hostcalls has been exhausted")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_recognized_under_the_context_that_wasmtime_adds() {
        let stopped_by = |limit| wasmtime::Error::new(limit).context("wasm backtrace");

        let growth = classify(stopped_by(LimitError::Growth), None);
        let memory = classify(stopped_by(LimitError::Memory(1)), None);

        assert!(matches!(growth, CallError::GrewTooFast));
        assert!(memory.is_out_of_memory());
    }

    #[test]
    fn a_trap_that_only_mentions_fuel_is_not_an_oversized_output() {
        let error = wasmtime::Error::msg("it called wasi:fuel/pump#start");

        assert!(matches!(classify(error, None), CallError::Trapped(_)));
    }
}
