//! Builds the host and the plugins. Cargo shows its progress on stderr, and stdout stays clean.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::cargo::cargo;
use crate::paths;
use crate::process::run;
use crate::tools::{self, WASM_TARGET};

/// How the host is compiled.
#[derive(Clone, Copy)]
pub enum Profile {
    /// Quick to build, and slow to run.
    Debug,
    /// What users run.
    Release,
}

/// Builds the `weirhouse` binary, and returns its path.
pub fn build_host(profile: Profile) -> Result<PathBuf> {
    match profile {
        Profile::Debug => {
            run(&mut cargo("build --locked --workspace"))?;
            Ok(paths::target().join("debug/weirhouse"))
        }
        Profile::Release => {
            run(&mut cargo("build --locked --release --package weirhouse"))?;
            Ok(paths::target().join("release/weirhouse"))
        }
    }
}

/// Builds every plugin into [`paths::plugins`], which it returns.
pub fn build_plugins() -> Result<PathBuf> {
    let build_folder = paths::target().join("wasm");
    let toolchain = tools::wasm_toolchain()?;
    let mut build = cargo("build --release --locked");
    build
        .args(["--target", WASM_TARGET])
        .arg("--target-dir")
        .arg(&build_folder)
        .current_dir(paths::root().join("plugins"))
        .env("PATH", tools::path_with(toolchain)?);
    run(&mut build)?;

    let plugins = paths::plugins();
    fs::create_dir_all(&plugins)?;
    for entry in fs::read_dir(build_folder.join(WASM_TARGET).join("release"))? {
        let entry = entry?;
        let path = entry.path();
        if path.extension() == Some("wasm".as_ref()) {
            fs::copy(path, plugins.join(entry.file_name()))?;
        }
    }
    Ok(plugins)
}
