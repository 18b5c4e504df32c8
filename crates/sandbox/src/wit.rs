//! The plugin contract: its version, and the types that are generated from `wit/`.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "plugin",
    additional_derives: [PartialEq],
    imports: {
        "weirhouse:plugin/host.count": trappable,
        "weirhouse:plugin/host.seed-random": trappable,
        "weirhouse:plugin/host.suggest-table": trappable,
    },
});

pub use exports::weirhouse::plugin::view;
pub use weirhouse::plugin::{files, host};

/// The version of `wit/` that this host speaks. It runs any plugin of the same major version.
pub const CONTRACT: &str = "1.1.0";
/// The name of the interface that a plugin exports, up to its version.
pub(crate) const VIEW_INTERFACE: &str = "weirhouse:plugin/view@";
