//! `cargo xtask dist`: a release archive.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::artifacts::{Profile, build_host, build_plugins};
use xtask::process::run as run_command;
use xtask::{paths, stock};

use crate::licences::{HOST_MANIFEST, PLUGINS_MANIFEST, third_party_licences};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The files and folders of the checkout that go into the archive.
const CHECKOUT_FILES: [&str; 8] = [
    "README.md",
    "CONTRIBUTING.md",
    "LICENSE-MIT",
    "LICENSE-APACHE",
    "wit",
    "docs",
    "deploy",
    "examples",
];

/// Those that `examples/clicks` uses.
const EXAMPLE_PLUGINS: [&str; 2] = ["visits", "revenue"];

/// Each shell, with the name that it expects of a completion script.
const COMPLETION_FILES: [(&str, &str); 3] = [
    ("bash", "weirhouse.bash"),
    ("zsh", "_weirhouse"),
    ("fish", "weirhouse.fish"),
];

pub(crate) fn run() -> Result<()> {
    let binary = build_host(Profile::Release)?;
    build_plugins()?;

    let dist_folder = paths::target().join("dist");
    let name = format!("weirhouse-{VERSION}-{ARCH}-{OS}");
    let release = dist_folder.join(&name);
    // An earlier run may have left one.
    let _ = fs::remove_dir_all(&release);
    fs::create_dir_all(&release)?;

    add_checkout_files(&release)?;
    add_binary(&release, &binary)?;
    add_plugins(&release)?;
    add_completions(&release, &binary)?;
    fs::write(
        release.join("THIRD-PARTY-LICENSES"),
        third_party_licences(&[HOST_MANIFEST, PLUGINS_MANIFEST])?,
    )?;

    let archive = format!("{name}.tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["-czf", &archive, &name])
        .current_dir(&dist_folder);
    run_command(&mut tar)?;

    println!("{}", dist_folder.join(archive).display());
    Ok(())
}

fn add_checkout_files(release: &Path) -> Result<()> {
    let mut copy = Command::new("cp");
    copy.arg("-R")
        .args(CHECKOUT_FILES)
        .arg(release)
        .current_dir(paths::root());
    run_command(&mut copy)?;

    // A release has its plugins in another place than a checkout has.
    let example_file = release.join("examples/clicks/weirhouse.toml");
    let example = fs::read_to_string(&example_file)?;
    fs::write(example_file, example.replace("target/plugins", "plugins"))?;
    Ok(())
}

fn add_binary(release: &Path, binary: &Path) -> Result<()> {
    let copy = release.join("weirhouse");
    fs::copy(binary, &copy)?;
    run_command(Command::new("strip").arg(copy))
}

fn add_plugins(release: &Path) -> Result<()> {
    let folder = release.join("plugins");
    fs::create_dir(&folder)?;
    // A config may name a stock plugin by its file, as well as by its name.
    for name in stock::names()? {
        let file_name = format!("{name}.wasm");
        fs::copy(stock::folder().join(&file_name), folder.join(file_name))?;
    }
    for name in EXAMPLE_PLUGINS {
        fs::copy(paths::plugin(name), folder.join(format!("{name}.wasm")))?;
    }
    Ok(())
}

fn add_completions(release: &Path, binary: &Path) -> Result<()> {
    let folder = release.join("completions");
    fs::create_dir(&folder)?;
    for (shell, file_name) in COMPLETION_FILES {
        let script = File::create(folder.join(file_name))?;
        let mut host = Command::new(binary);
        host.args(["completions", shell]).stdout(script);
        run_command(&mut host)?;
    }
    Ok(())
}
