//! Installs toolchains, linters and servers, each at a pinned version, into [`paths::cache`].
//!
//! A tool is installed when it is first asked for, by its own ecosystem's package manager.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo::cargo;
use crate::paths;
use crate::process::run;
use crate::versions::KafkaVersion;

/// The target that Rust plugins are compiled for.
pub const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// conda-forge has both the compiler and the WebAssembly library at this version.
const CONDA_RUST_VERSION: &str = "1.96.0";
const CARGO_DENY_VERSION: &str = "0.19.0";

const PYTHON_TOOLS: [&str; 4] = [
    "ruff==0.17.8",
    "mypy==2.5.0",
    "componentize-py==0.25.1",
    "confluent-kafka[avro,protobuf]==2.16.2",
];
const NODE_TOOLS: [&str; 7] = [
    "@bytecodealliance/jco@1.42.0",
    "@types/node@20.19.43",
    "eslint@10.17.0",
    "moment-timezone@0.6.6",
    "oxlint@1.99.0",
    "tsx@4.23.16",
    "typescript@7.1.2",
];
const ZOOKEEPER_ARTIFACTS: [&str; 3] = [
    "org.apache.zookeeper:zookeeper:3.9.3",
    "io.dropwizard.metrics:metrics-core:4.1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.5",
];

/// Whether `program` is on `PATH`, and answers when asked for its version.
pub fn is_installed(program: &str) -> bool {
    let version_flag = if program == "kcat" { "-V" } else { "--version" };
    Command::new(program)
        .arg(version_flag)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

/// A value for `PATH` in which these folders come before the present ones.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let present_path = env::var_os("PATH").unwrap_or_default();
    let folders = folders.into_iter().chain(env::split_paths(&present_path));
    Ok(env::join_paths(folders)?)
}

/// The `bin` folder of the Python environment `name`, for which `pip install` gets these arguments.
pub fn python(name: &str, pip_arguments: &[&str]) -> Result<PathBuf> {
    let folder = install_once(name, &pip_arguments.join(" "), |folder| {
        let mut venv = installer("python3");
        venv.args(["-m", "venv"]).arg(folder);
        run(&mut venv).context("Python 3 with venv is needed")?;

        let mut pip = installer(folder.join("bin/pip"));
        pip.args(["install", "--quiet"]).args(pip_arguments);
        run(&mut pip)
    })?;
    Ok(folder.join("bin"))
}

/// The `bin` folder of Python's linters, its plugin compiler, and Confluent's serializers.
pub fn python_tools() -> Result<PathBuf> {
    python("python-tools", &PYTHON_TOOLS)
}

/// The `bin` folder of the linters and the plugin compiler for JavaScript and TypeScript. Its parent has
/// the packages that their test plugins import. It needs npm.
pub fn node_tools() -> Result<PathBuf> {
    let folder = install_once("node", &NODE_TOOLS.join(" "), |folder| {
        let mut npm = installer("npm");
        npm.args(["install", "--silent", "--prefix"])
            .arg(folder)
            .args(NODE_TOOLS);
        run(&mut npm)
    })?;
    Ok(folder.join("node_modules/.bin"))
}

/// The `bin` folder of a Rust that can build for [`WASM_TARGET`], or `None` if the one on `PATH` can.
///
/// Without micromamba, this has rustup add the target to the Rust on `PATH`.
pub fn wasm_toolchain() -> Result<Option<PathBuf>> {
    if rustc_has_wasm_target()? {
        return Ok(None);
    }
    if !is_installed("micromamba") {
        run(installer("rustup").args(["target", "add", WASM_TARGET]))?;
        return Ok(None);
    }

    let name = format!("rust-{CONDA_RUST_VERSION}");
    let packages = [
        format!("rust={CONDA_RUST_VERSION}"),
        format!("rust-std-{WASM_TARGET}={CONDA_RUST_VERSION}"),
    ];
    let folder = install_once(&name, WASM_TARGET, |folder| {
        install_from_conda_forge(folder, &packages)
    })?;
    Ok(Some(folder.join("bin")))
}

fn rustc_has_wasm_target() -> Result<bool> {
    // rustc prints where the target's library would be, whether or not it is there.
    let output = Command::new("rustc")
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .output()?;
    let library_folder = String::from_utf8_lossy(&output.stdout);
    Ok(Path::new(library_folder.trim()).exists())
}

/// The `cargo-deny` program. Without micromamba it is compiled, which takes some minutes, once.
pub fn cargo_deny() -> Result<PathBuf> {
    let folder = install_once("cargo-deny", CARGO_DENY_VERSION, |folder| {
        // micromamba and Cargo each refuse a folder that the other has filled.
        let _ = fs::remove_dir_all(folder);
        if is_installed("micromamba") {
            install_from_conda_forge(folder, &[format!("cargo-deny={CARGO_DENY_VERSION}")])
        } else {
            install_from_source(folder, &format!("cargo-deny@{CARGO_DENY_VERSION}"))
        }
    })?;
    Ok(folder.join("bin/cargo-deny"))
}

fn install_from_conda_forge(folder: &Path, packages: &[String]) -> Result<()> {
    let mut micromamba = installer("micromamba");
    micromamba
        .args(["create", "-q", "-y", "-c", "conda-forge", "-p"])
        .arg(folder)
        .args(packages);
    run(&mut micromamba)
}

fn install_from_source(folder: &Path, package: &str) -> Result<()> {
    let mut install = cargo("install --locked --root");
    install.arg(folder).arg(package);
    // With no build folder named, Cargo uses a temporary one, and ours stays small.
    install.env_remove("CARGO_TARGET_DIR");
    run(&mut install)
}

/// The folder of jars for the [chosen](KafkaVersion::chosen) Kafka. It needs Java and Maven.
pub fn kafka_jars() -> Result<PathBuf> {
    let release = KafkaVersion::chosen()?.release();
    let broker = format!("org.apache.kafka:kafka_2.13:{release}");
    let logger = "org.slf4j:slf4j-simple:1.7.36";
    jars(&format!("kafka-{release}"), &[&broker, logger])
}

/// The folder of ZooKeeper's jars. It needs Java and Maven.
pub fn zookeeper_jars() -> Result<PathBuf> {
    jars("zookeeper", &ZOOKEEPER_ARTIFACTS)
}

/// A command that runs a class from a folder of jars, on a JVM that is tuned to start quickly.
pub fn java(jars: &Path, main_class: &str) -> Command {
    let mut command = Command::new("java");
    command
        .args(["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .arg("-cp")
        .arg(jars.join("*"))
        .arg(main_class);
    command
}

/// A folder with these Maven artifacts, each as `group:artifact:version`, and all that they need.
fn jars(name: &str, artifacts: &[&str]) -> Result<PathBuf> {
    ensure!(is_installed("java"), "Java 17 or later is not installed");

    let pom = maven_project(name, artifacts);
    install_once(name, &pom, |folder| copy_maven_dependencies(folder, &pom))
}

fn copy_maven_dependencies(folder: &Path, pom: &str) -> Result<()> {
    ensure!(is_installed("mvn"), "Maven is not installed");

    // Every jar in the folder goes on the class path, so none of another version may stay.
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;
    fs::write(folder.join("pom.xml"), pom)?;

    let mut maven = installer("mvn");
    maven
        .args(["-q", "-B", "dependency:copy-dependencies"])
        .arg("-DoutputDirectory=.")
        .current_dir(folder);
    run(&mut maven)
}

/// The `pom.xml` of a project that does nothing but depend on these artifacts.
fn maven_project(name: &str, artifacts: &[&str]) -> String {
    const TAGS: [&str; 3] = ["groupId", "artifactId", "version"];

    let mut dependencies = String::new();
    for artifact in artifacts {
        dependencies += "<dependency>";
        for (tag, value) in TAGS.iter().zip(artifact.split(':')) {
            dependencies += &format!("<{tag}>{value}</{tag}>");
        }
        dependencies += "</dependency>";
    }
    format!(
        "<project><modelVersion>4.0.0</modelVersion>\
         <groupId>weirhouse</groupId><artifactId>{name}</artifactId><version>1</version>\
         <dependencies>{dependencies}</dependencies></project>"
    )
}

/// Returns the cache's folder `name`, after calling `install` to fill it if it is missing or stale.
///
/// `stamp` describes what the folder should hold. It is written to `NAME.installed` only after
/// `install` has succeeded, so an install that was interrupted, or one of another version, is made
/// again. A lock on `NAME.lock` makes other threads and processes wait for the first.
fn install_once(
    name: &str,
    stamp: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = paths::cache();
    fs::create_dir_all(&cache)?;
    let lock_file = File::create(cache.join(format!("{name}.lock")))?;
    lock_file.lock()?;

    let folder = cache.join(name);
    let stamp_file = cache.join(format!("{name}.installed"));
    let is_current = fs::read_to_string(&stamp_file).is_ok_and(|installed| installed == stamp);
    if !folder.exists() || !is_current {
        eprintln!("getting {name} into {}", folder.display());
        install(&folder)?;
        fs::write(stamp_file, stamp)?;
    }
    Ok(folder)
}

/// A command whose output goes to stderr, since scripts read the stdout of `services` and `bench --json`.
fn installer(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdout(io::stderr());
    command
}
