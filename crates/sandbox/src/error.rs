//! The ways in which a plugin fails: when it is loaded, in one call, or for good.
//!
//! The texts say "it" for the plugin, since each is shown after words that name it.

use weirhouse_types::TakeError;

use crate::output::OutputError;
use crate::plan::PlanError;
use crate::trap::TrapError;
use crate::wit::{CONTRACT, VIEW_INTERFACE};

/// A plugin cannot be loaded or configured.
#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    /// The host cannot use the plugin.
    #[error(transparent)]
    Unusable(#[from] UnusablePluginError),
    /// The plugin refused its config or the stream's columns, in these words of its own.
    #[error("{0}")]
    Refused(String),
}

/// Why the host cannot use a plugin.
#[derive(Debug, thiserror::Error)]
pub enum UnusablePluginError {
    /// wasmtime does not work on this machine, so no plugin can be used.
    #[error("cannot start the sandbox: {0:#}")]
    NoEngine(wasmtime::Error),
    /// The file lacks WebAssembly's magic number.
    #[error(
        "it is not WebAssembly: it starts with {start}, not \"\\0asm\"; name the built .wasm file"
    )]
    NotWasm {
        /// Its first bytes, quoted.
        start: String,
    },
    /// The file does not validate or compile.
    #[error("it is damaged ({0:#}); build it again")]
    Damaged(wasmtime::Error),
    /// The file is a core module that cannot be made into a component.
    #[error(
        "it is not a plugin ({0:#}); build it with `weirhouse plugin build`, \
         or for wasm32-unknown-unknown or wasm32-wasip2"
    )]
    NotComponent(wasmtime::Error),
    /// It does not export the contract's interface.
    #[error("it does not export {VIEW_INTERFACE}{CONTRACT}; build it with a Weirhouse SDK")]
    NoViewInterface,
    /// It exports another major version of the contract.
    #[error(
        "it was built for plugin contract {version}, and this host has {CONTRACT}; \
         build it with this release's SDK"
    )]
    OtherContract {
        /// The version that it exports.
        version: String,
    },
    /// Its imports or exports do not match the contract.
    #[error("it does not fit plugin contract {CONTRACT}: {0:#}")]
    NotLinked(wasmtime::Error),
    /// It trapped or passed a limit while it started.
    #[error(transparent)]
    NotStarted(#[from] CallError),
    /// What it reads and writes is malformed, or does not fit the stream.
    #[error(transparent)]
    Plan(#[from] PlanError),
}

impl From<PlanError> for PluginError {
    fn from(error: PlanError) -> Self {
        Self::Unusable(error.into())
    }
}

/// Why one call gave no usable output. With fewer rows, it may succeed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The guest's memory grew faster than the caller had room for.
    #[error("its memory grew by more than one call may add")]
    GrewTooFast,
    /// The guest panicked, passed a limit or did something forbidden.
    #[error(transparent)]
    Trapped(TrapError),
    /// The guest returned an error, in these words of its own.
    #[error("{0}")]
    Refused(String),
    /// What the guest returned is too large, or invalid.
    #[error(transparent)]
    Output(#[from] OutputError),
}

impl CallError {
    pub(crate) fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Trapped(trap) if trap.is_out_of_memory())
    }
}

/// The plugin is at fault and not the rows, so its view must be held.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct BrokenPluginError {
    cause: Box<DefectError>,
    row: Option<u32>,
}

impl BrokenPluginError {
    /// `reason` is why `row`, one of them, failed.
    pub(crate) fn most_rows_fail(row: u32, reason: String) -> Self {
        Self {
            cause: Box::new(DefectError::MostRowsFail { reason }),
            row: Some(row),
        }
    }

    /// The index in its batch of a row that the plugin failed on, if it got as far as any.
    pub fn row(&self) -> Option<u32> {
        self.row
    }
}

impl From<DefectError> for BrokenPluginError {
    fn from(cause: DefectError) -> Self {
        Self {
            cause: Box::new(cause),
            row: None,
        }
    }
}

/// What is wrong with a broken plugin.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DefectError {
    #[error("most rows fail, so the plugin needs fixing. For one of them, {reason}")]
    MostRowsFail { reason: String },
    #[error("the plugin does not start: {0}")]
    NotStarted(PluginError),
    #[error("the plugin gave another plan for the same config")]
    PlanChanged,
    #[error("a column that it reads was not decoded")]
    InputNotDecoded,
    #[error("{0}")]
    InputNotSelected(TakeError),
}
