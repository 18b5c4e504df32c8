//! Running Cargo from a program that Cargo itself has started.

use std::env;
use std::process::Command;

use crate::paths;

/// Cargo in the top folder of the checkout. `arguments` are separated by spaces.
///
/// The variables that `cargo run` gave this process are left out. Some build scripts watch them,
/// and would run again whenever a build by hand followed one by `cargo xtask`.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new("cargo");
    command
        .args(arguments.split(' '))
        .current_dir(paths::root());
    for (name, _) in env::vars() {
        if is_set_by_cargo_run(&name) {
            command.env_remove(name);
        }
    }
    command
}

/// Cargo in the plugins' workspace, building for this machine rather than for WebAssembly.
pub fn cargo_for_native_plugins(arguments: &str) -> Command {
    let mut command = cargo(arguments);
    command
        .current_dir(paths::root().join("plugins"))
        .env("CARGO_TARGET_DIR", paths::native_plugins_target());
    command
}

fn is_set_by_cargo_run(variable: &str) -> bool {
    variable == "CARGO"
        || variable.starts_with("CARGO_PKG_")
        || variable.starts_with("CARGO_MANIFEST_")
}
