//! Checks the Go SDK, with the `go` on `PATH`.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::paths;
use crate::process::run;

const SDK_FOLDER: &str = "sdks/go/weirhouse";
const TEMPLATE_FOLDER: &str = "sdks/go/template";
/// Each is a program of its own, which is checked as if it were in the template's module.
const TEST_PLUGINS: [&str; 2] = ["tests/conformance/plugin.go", "tests/plugins/go/kinds.go"];

/// Whether there is a Go that is new enough for the SDK.
pub fn is_installed() -> bool {
    // The package `weak` came with Go 1.24, as did exports from WebAssembly.
    let output = go(SDK_FOLDER, "list weak").output();
    output.is_ok_and(|output| output.status.success())
}

/// Runs gofmt and `go vet`, the second both for this machine and for WebAssembly.
pub fn lint() -> Result<()> {
    ensure!(is_installed(), "Go 1.24 or later is not installed");
    check_format()?;

    run(&mut go(SDK_FOLDER, "vet"))?;
    run(&mut go(TEMPLATE_FOLDER, "vet"))?;
    for plugin in TEST_PLUGINS {
        run(go(TEMPLATE_FOLDER, "vet").arg(paths::root().join(plugin)))?;
    }

    let mut vet_for_wasm = go(SDK_FOLDER, "vet");
    vet_for_wasm.env("GOOS", "wasip1").env("GOARCH", "wasm");
    run(&mut vet_for_wasm)
}

/// Runs the SDK's unit tests.
pub fn test_sdk() -> Result<()> {
    run(&mut go(SDK_FOLDER, "test"))
}

fn check_format() -> Result<()> {
    let output = Command::new("gofmt")
        .args(["-l", SDK_FOLDER, TEMPLATE_FOLDER])
        .args(TEST_PLUGINS)
        .current_dir(paths::root())
        .output()
        .context("cannot run gofmt")?;
    ensure!(
        output.status.success(),
        "gofmt failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    // It succeeds even if it lists files.
    ensure!(
        output.stdout.is_empty(),
        "run `gofmt -w` on these files:\n{}",
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(())
}

/// A `go` command in a folder of the checkout. `arguments` are separated by spaces.
fn go(folder: &str, arguments: &str) -> Command {
    let mut command = Command::new("go");
    command
        .args(arguments.split(' '))
        .current_dir(paths::root().join(folder));
    command
}
