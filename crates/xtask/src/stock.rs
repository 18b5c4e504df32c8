//! The built stock plugins in `plugins/built`, which the host's binary carries.
//!
//! They are kept in the repository, since `cargo install` may have no WebAssembly toolchain. A hash of their
//! sources lies beside them, by which the lint step tells when they are out of date.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::cargo::cargo;
use crate::paths;
use crate::process::run;
use crate::tools::{self, WASM_TARGET};

const SOURCES_FILE: &str = "sources.sha256";
/// What all of them are built from, besides their own folders.
const SHARED_SOURCES: [&str; 6] = [
    "crates/sdk/Cargo.toml",
    "crates/sdk/src",
    "crates/sdk-macros/src",
    "plugins/Cargo.lock",
    "plugins/Cargo.toml",
    "wit/plugin.wit",
];

/// The folder of the built files.
pub fn folder() -> PathBuf {
    paths::root().join("plugins/built")
}

/// The name of each stock plugin, in order. Those are the plugins with a sample, but for the scaffold.
pub fn names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(paths::root().join("plugins"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name != "hello" && entry.path().join("sample.jsonl").exists() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// Builds them again, and replaces the files in [`folder`].
pub fn rebuild() -> Result<()> {
    let names = names()?;
    let build_folder = paths::target().join("stock");
    run(&mut build_command(&build_folder)?)?;

    fs::create_dir_all(folder())?;
    for name in &names {
        let file_name = format!("{name}.wasm");
        let built = build_folder
            .join(WASM_TARGET)
            .join("release")
            .join(&file_name);
        fs::write(folder().join(file_name), fs::read(built)?)?;
    }
    fs::write(folder().join(SOURCES_FILE), hash_of_sources()?)?;
    Ok(())
}

/// Builds with no debug information, and with no path of the machine in a panic's message.
fn build_command(build_folder: &Path) -> Result<Command> {
    let cargo_home = match env::var_os("CARGO_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir()
            .context("there is no home folder")?
            .join(".cargo"),
    };
    let mut flags = vec![
        "-Ctarget-feature=+simd128".to_owned(),
        format!("--remap-path-prefix={}=weirhouse", paths::root().display()),
    ];
    // There is a folder for each registry, which has the registry's host in its name.
    for registry in fs::read_dir(cargo_home.join("registry/src"))? {
        flags.push(format!(
            "--remap-path-prefix={}=crates",
            registry?.path().display()
        ));
    }

    let mut build = cargo("build --release --locked");
    build
        .args(["--target", WASM_TARGET])
        .arg("--target-dir")
        .arg(build_folder)
        .current_dir(paths::root().join("plugins"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
        .env("CARGO_PROFILE_RELEASE_STRIP", "symbols")
        .env("PATH", tools::path_with(tools::wasm_toolchain()?)?);
    Ok(build)
}

/// Fails if a source has changed since they were built.
pub fn check_current() -> Result<()> {
    let recorded = fs::read_to_string(folder().join(SOURCES_FILE))?;
    ensure!(
        recorded == hash_of_sources()?,
        "the stock plugins in plugins/built are older than their sources; run `cargo xtask stock`"
    );
    Ok(())
}

fn hash_of_sources() -> Result<String> {
    let mut sources: Vec<String> = SHARED_SOURCES.map(String::from).into();
    for name in names()? {
        sources.push(format!("plugins/{name}/Cargo.toml"));
        sources.push(format!("plugins/{name}/src"));
        let build_script = format!("plugins/{name}/build.rs");
        if paths::root().join(&build_script).exists() {
            sources.push(build_script);
        }
    }

    let mut hash = Sha256::new();
    for source in sources {
        add_to_hash(&mut hash, Path::new(&source))?;
    }
    Ok(format!("{:x}\n", hash.finalize()))
}

/// Adds a file, or all files under a folder. `path` is relative to the top of the checkout.
fn add_to_hash(hash: &mut Sha256, path: &Path) -> Result<()> {
    let absolute = paths::root().join(path);
    if !absolute.is_dir() {
        hash.update(path.as_os_str().as_encoded_bytes());
        hash.update(Sha256::digest(fs::read(absolute)?));
        return Ok(());
    }

    let mut names = Vec::new();
    for entry in fs::read_dir(absolute)? {
        names.push(entry?.file_name());
    }
    names.sort();
    for name in names {
        add_to_hash(hash, &path.join(name))?;
    }
    Ok(())
}
