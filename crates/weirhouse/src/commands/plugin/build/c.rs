//! Builds a freestanding C plugin with clang.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use anyhow::Result;

use super::component;
use super::tool::{Tool, run_tool};

const INSTALL_LLVM: &str = "sudo apt-get install clang lld    # or on macOS: brew install llvm lld";
const CLANG: Tool = Tool {
    name: "clang",
    local_folder: "",
    install_command: INSTALL_LLVM,
};
const LINKER: Tool = Tool {
    name: "wasm-ld",
    local_folder: "",
    install_command: INSTALL_LLVM,
};

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    let mut clang = CLANG.command(folder)?;
    // clang runs the linker itself, but does not say how to get one.
    LINKER.command(folder)?;

    clang
        .args(["--target=wasm32", "-O2", "-Wall"])
        .args(["-ffreestanding", "-nostdlib", "-Wl,--no-entry"])
        // With these instructions, a copy needs no `memcpy` from a C library.
        .arg("-mbulk-memory")
        // Line tables give a trap its source lines.
        .args(["-gline-tables-only", "-fdebug-compilation-dir=."])
        // A stack that overflows then traps, and does not overwrite the static data.
        .args(["-Wl,--stack-first", "-Wl,-z,stack-size=1048576"])
        .arg("-o")
        .arg(output)
        .args(source_files(folder)?);
    run_tool(clang)?;

    component::wrap_in_place(folder, output)
}

/// The names of the folder's `.c` files, in a fixed order.
fn source_files(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        if Path::new(&name).extension() == Some("c".as_ref()) {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}
