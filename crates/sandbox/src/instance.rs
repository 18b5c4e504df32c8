//! One instance of a plugin, and calls into it under the view's limits.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};

use crate::guest::{Guest, Log, cut};
use crate::schema::InputBatch;
use crate::wit::{self, view};
use crate::{Plugin, PluginError};

/// An interpreter takes far longer to start than to transform a batch.
const START_CPU: Duration = Duration::from_secs(20);
const BACKTRACE_FRAMES: usize = 12;

/// What one view's plugin may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Bytes for each instance, over all its memories. A view has up to one instance per worker.
    pub memory: usize,
    /// The thread's CPU time for one call. It is checked every 50 ms.
    pub cpu: Duration,
    /// Bytes from one call, counted after the host has gathered the copied columns.
    pub output: usize,
    /// Log lines in one second.
    pub log_lines: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            cpu: Duration::from_secs(2),
            output: 256 << 20,
            log_lines: 100,
        }
    }
}

/// What one call may use. None of it is above the view's [`Limits`].
#[derive(Clone, Copy)]
pub(crate) struct CallLimits {
    pub cpu: Duration,
    pub output: usize,
    /// Bytes that the guest's memories may grow by.
    pub growth: usize,
}

/// Why a call gave no usable output.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("it returned more than its output limit; raise the view's `max_output`")]
    OutputTooLarge,
    #[error("its memory grew by more than one call may add")]
    GrewTooFast,
    /// It trapped, returned an error, or returned something invalid.
    #[error("{0}")]
    Failed(String),
}

impl From<String> for CallError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

pub(crate) struct Instance {
    store: Store<Guest>,
    exports: wit::Plugin,
    pub calls: u64,
    /// It trapped, and cannot be entered again.
    pub dead: bool,
}

impl Instance {
    pub fn start(
        plugin: &Plugin,
        limits: Limits,
        log: Arc<Log>,
        config: &str,
        source: &view::Schema,
    ) -> Result<(Self, view::Plan), PluginError> {
        let mut store = Store::new(plugin.pre.engine(), Guest::new(limits, log));
        store.limiter(|guest| guest);

        store.epoch_deadline_callback(|store| {
            store
                .data()
                .check_cpu()
                .map(|()| UpdateDeadline::Continue(1))
        });
        let mut exports = None;
        let start_limits = CallLimits {
            cpu: START_CPU.max(limits.cpu),
            output: limits.output,
            growth: usize::MAX,
        };
        let plan = call(&mut store, start_limits, |store| {
            exports
                .insert(plugin.pre.instantiate(&mut *store)?)
                .weirhouse_plugin_view()
                .call_configure(store, config, source)
        });
        let plan = plan
            .map_err(|error| PluginError::Unusable(error.to_string()))?
            .map_err(PluginError::Refused)?;
        let exports = exports.ok_or_else(|| PluginError::Unusable("it did not start".into()))?;
        Ok((
            Self {
                store,
                exports,
                calls: 0,
                dead: false,
            },
            plan,
        ))
    }

    pub fn transform(
        &mut self,
        input: &InputBatch<'_>,
        limits: CallLimits,
    ) -> Result<view::Outcome, CallError> {
        self.calls += 1;
        let result = call(&mut self.store, limits, |store| {
            let view = self.exports.weirhouse_plugin_view();
            let transform = view.func_transform().func().typed(&*store)?;
            let (outcome,) = transform.call(store, (input,))?;
            Ok(outcome)
        });
        self.dead = result.is_err();
        Ok(result??)
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.store.data().out_of_memory
    }
}

/// The outer error is a trap, and the inner one is the guest's own.
fn call<T>(
    store: &mut Store<Guest>,
    limits: CallLimits,
    enter: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<Result<T, String>>,
) -> Result<Result<T, String>, CallError> {
    store.data_mut().begin_call(limits);
    // This stops an oversized output while it is still in the guest's memory.
    store.set_hostcall_fuel(limits.output.saturating_add(1 << 20));
    store.set_epoch_deadline(1);
    let result = enter(store);
    let said = store.data_mut().end_call();
    match result {
        Ok(result) => Ok(result.map_err(cut)),
        Err(_) if store.data().grew_too_fast => Err(CallError::GrewTooFast),
        Err(error) if error.root_cause().to_string().contains("fuel") => {
            Err(CallError::OutputTooLarge)
        }
        Err(error) => Err(CallError::Failed(describe(&error, said))),
    }
}

fn describe(error: &wasmtime::Error, said: Option<String>) -> String {
    let cause = error.root_cause().to_string();
    let mut text = match (error.downcast_ref::<Trap>(), said) {
        (Some(Trap::UnreachableCodeReached), Some(said)) => said,
        (Some(Trap::StackOverflow), _) => {
            "it overflowed its stack; look for endless recursion".into()
        }
        (Some(Trap::MemoryOutOfBounds), _) => {
            "it reached outside its memory, as a stack overflow does; look for endless recursion"
                .into()
        }
        (_, Some(said)) => format!("{cause}\n{said}"),
        _ => cause,
    };
    let mut frames = Vec::new();
    for frame in error
        .downcast_ref::<WasmBacktrace>()
        .map_or(&[][..], WasmBacktrace::frames)
    {
        let symbols = frame
            .symbols()
            .iter()
            .map(|symbol| (symbol.name(), symbol.file().zip(symbol.line())));
        frames.extend(
            symbols.chain(
                frame
                    .symbols()
                    .is_empty()
                    .then(|| (frame.func_name(), None)),
            ),
        );
    }
    let frames = frames.into_iter().filter_map(|(name, place)| {
        Some((format!("{:#}", rustc_demangle::demangle(name?)), place))
    });
    // The frames that only raise the panic say nothing about its cause.
    let raises = |name: &str| {
        ["panic", "__rust", "abort", "std::sys::", "_failed"]
            .iter()
            .any(|part| name.contains(part))
    };
    // Nor do those of the SDK and the standard library, which lead to the author's code.
    let is_glue = |file: &str| {
        ["crates/sdk/", "/library/core/", "/library/std/"]
            .iter()
            .any(|part| file.contains(part))
    };
    let frames = frames
        .skip_while(|frame| raises(&frame.0))
        .filter(|frame| !frame.1.is_some_and(|place| is_glue(place.0)));
    for (name, place) in frames.take(BACKTRACE_FRAMES) {
        let _ = write!(
            text,
            "\n  in {name}{}",
            place.map_or(String::new(), |(file, line)| format!(" at {file}:{line}"))
        );
    }
    cut(text)
}
