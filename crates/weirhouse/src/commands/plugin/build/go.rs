//! Builds a Go plugin with Go's own compiler.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::component;
use super::tool::{Tool, run_tool};

/// Go 1.24 was the first that could export a function from WebAssembly.
const LEAST_MINOR_VERSION: u32 = 24;

const GO: Tool = Tool {
    name: "go",
    local_folder: "",
    install_command: "micromamba create -p ~/go-sdk -c conda-forge go-nocgo && export PATH=~/go-sdk/bin:$PATH\n\n\
                      or get it from https://go.dev/dl/",
};

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    ensure_new_enough(GO.command(folder)?)?;

    let mut go = GO.command(folder)?;
    go.env("GOOS", "wasip1")
        .env("GOARCH", "wasm")
        .args(["build", "-buildmode=c-shared"])
        // The same source then gives the same file, wherever it is built.
        .args(["-trimpath", "-buildvcs=false"])
        // The sandbox has no files to read time zones from.
        .arg("-tags=timetzdata")
        // The SDK takes memory from the runtime, and seeds math/rand, by names that Go does not export.
        .arg("-ldflags=-checklinkname=0")
        .arg("-o")
        .arg(output)
        .arg(".");
    run_tool(go)?;

    component::wrap_in_place(folder, output)
}

fn ensure_new_enough(mut go: Command) -> Result<()> {
    // In the plugin's folder, Go 1.21 and later first try to fetch the version that go.mod asks for.
    let output = go.arg("version").output().context("cannot run go")?;
    let description = String::from_utf8_lossy(&output.stdout);
    ensure!(
        minor_version(&description).is_some_and(|minor| minor >= LEAST_MINOR_VERSION),
        "a plugin needs Go 1.{LEAST_MINOR_VERSION} or later, and `go version` says {:?}; install it with:\n\n  {}",
        description.trim(),
        GO.install_command
    );
    Ok(())
}

/// The 24 of `go version go1.24.3 linux/amd64`.
fn minor_version(description: &str) -> Option<u32> {
    let (_, from_minor) = description.split_once("go1.")?;
    let mut numbers = from_minor.split(|character: char| !character.is_ascii_digit());
    numbers.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_minor_version_is_found_in_every_kind_of_release() {
        for (description, minor) in [
            ("go version go1.19.8 linux/amd64", Some(19)),
            ("go version go1.25rc1 darwin/arm64", Some(25)),
            ("go version devel go1.27-0a1b2c3 linux/amd64", Some(27)),
            ("", None),
        ] {
            assert_eq!(minor_version(description), minor, "{description}");
        }
    }
}
