//! Runs plugins under limits, and checks everything that they return.
//!
//! [`Sandbox::load`] compiles a [`Plugin`]. With a view's config that becomes a [`Transform`], which
//! any number of threads can run.

mod declaration;
mod engine;
mod guest;
mod instance;
mod output;
mod plan;
mod run;
mod schema;
mod transform;
mod wasi;

pub use declaration::Declaration;
pub use engine::{Plugin, Sandbox};
pub use guest::cpu_time;
pub use instance::{CallError, Limits};
pub use output::{Piece, Rows};
pub use plan::{Output, Plan};
pub use run::{Accept, Outcome, Progress, Room, Run};
pub use transform::{Broken, Patience, Transform};

/// The version of `wit/` that this host speaks.
pub const CONTRACT: &str = "1.0.0";

/// A plugin that cannot be loaded or configured.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PluginError {
    #[error("{0}")]
    Unusable(String),
    /// The plugin's own answer to the config and the columns that it was given.
    #[error("{0}")]
    Refused(String),
}

/// The types of `wit/`. Public for tests that stand in for a guest.
#[doc(hidden)]
pub mod wit {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin", additional_derives: [PartialEq] });
    pub use exports::weirhouse::plugin::view;
    pub use weirhouse::plugin::host;
}
