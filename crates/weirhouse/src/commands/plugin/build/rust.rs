//! Builds a Rust plugin with Cargo.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::items;
use super::tool::{Tool, run_tool};

const RUST_TARGET: &str = "wasm32-unknown-unknown";
const CARGO_SETTINGS: [&str; 4] = [
    "target.wasm32-unknown-unknown.rustflags=['-C','target-feature=+simd128']",
    // Line tables give a panic's backtrace its source lines, and cost nothing at run time.
    "profile.release.debug='line-tables-only'",
    "profile.release.lto=true",
    "profile.release.codegen-units=1",
];

const INSTALL_RUST: &str = "curl --proto '=https' -sSf https://sh.rustup.rs | sh";
const RUSTC: Tool = Tool {
    name: "rustc",
    local_folder: "",
    install_command: INSTALL_RUST,
};
const CARGO: Tool = Tool {
    name: "cargo",
    local_folder: "",
    install_command: INSTALL_RUST,
};

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    let rustc = RUSTC.command(folder)?;
    let mut cargo = CARGO.command(folder)?;
    ensure_wasm_target(rustc)?;

    cargo
        .args(["build", "--release", "--lib"])
        .args(["--target", RUST_TARGET])
        .args(["--message-format", "json-render-diagnostics"]);
    for setting in CARGO_SETTINGS {
        cargo.args(["--config", setting]);
    }
    let messages = run_tool(cargo)?;

    let built = find_built_wasm(&messages)
        .context("cargo made no .wasm file; add crate-type = [\"cdylib\"] under [lib]")?;
    fs::copy(built, output)?;
    Ok(())
}

fn ensure_wasm_target(mut rustc: Command) -> Result<()> {
    rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]);
    let stdout = run_tool(rustc)?;
    let library_folder = String::from_utf8_lossy(&stdout);
    ensure!(
        Path::new(library_folder.trim()).exists(),
        "this Rust cannot build for WebAssembly; add the target with:\n\n  rustup target add {RUST_TARGET}\n\n\
         or, without rustup, get a toolchain that has it and put its bin folder first on PATH:\n\n  \
         micromamba create -p ~/rust-wasm -c conda-forge rust rust-std-{RUST_TARGET}"
    );
    Ok(())
}

/// The last `.wasm` file that cargo's JSON messages name. Dependencies are built before the plugin.
fn find_built_wasm(cargo_stdout: &[u8]) -> Option<PathBuf> {
    let messages = serde_json::Deserializer::from_slice(cargo_stdout).into_iter::<Value>();
    let mut built = None;
    for message in messages.map_while(Result::ok) {
        let mut files = items(&message["filenames"])
            .iter()
            .filter_map(Value::as_str);
        if let Some(file) = files.find(|file| file.ends_with(".wasm")) {
            built = Some(PathBuf::from(file));
        }
    }
    built
}
