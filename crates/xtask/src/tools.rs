//! Gets the toolchains and servers into one cache folder outside the checkout, and builds with them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::process::run;
use crate::versions::KafkaVersion;

const WASM: &str = "wasm32-unknown-unknown";
/// conda-forge has the compiler and the wasm library at this version.
const CONDA_RUST: &str = "1.96.0";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap_or(Path::new("."))
        .into()
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cache() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let base = variable("XDG_CACHE_HOME")
        .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"));
    variable("WEIRHOUSE_CACHE").unwrap_or(base.join("weirhouse"))
}

pub fn is_installed(program: &str) -> bool {
    Command::new(program)
        .arg("--version")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

/// Its output goes to stderr, since scripts read the stdout of `services` and `bench --json`.
fn installer(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdout(std::io::stderr());
    command
}

/// Runs `install` on a cache folder, unless it has already succeeded for this `content`.
fn cached(name: &str, content: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    std::fs::create_dir_all(cache())?;
    let (folder, stamp) = (
        cache().join(name),
        cache().join(format!("{name}.installed")),
    );
    let lock = std::fs::File::create(cache().join(format!("{name}.lock")))?;
    lock.lock()?;
    if !folder.exists() || std::fs::read_to_string(&stamp).ok().as_deref() != Some(content) {
        eprintln!("getting {name} into {}", folder.display());
        install(&folder)?;
        std::fs::write(stamp, content)?;
    }
    Ok(folder)
}

/// The `bin` folder of a Python environment with these packages.
pub fn python(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = cached(name, &packages.join(" "), |folder| {
        run(installer("python3").args(["-m", "venv"]).arg(folder))
            .context("Python 3 with venv is needed")?;
        run(installer(folder.join("bin/pip"))
            .args(["install", "--quiet"])
            .args(packages))
    });
    Ok(folder?.join("bin"))
}

/// Python's linters, the plugin compiler, and Confluent's serializers.
pub fn python_tools() -> Result<PathBuf> {
    python(
        "python-tools",
        &[
            "ruff==0.17.8",
            "mypy==2.5.0",
            "componentize-py==0.25.1",
            "confluent-kafka[avro,protobuf]==2.16.2",
        ],
    )
}

/// The `bin` folder of JavaScript's linters and the plugin compiler.
pub fn node_tools() -> Result<PathBuf> {
    let packages = [
        "@bytecodealliance/jco@1.42.0",
        "eslint@10.17.0",
        "typescript@7.1.2",
    ];
    let folder = cached("node", &packages.join(" "), |folder| {
        run(installer("npm")
            .args(["install", "--silent", "--prefix"])
            .arg(folder)
            .args(packages))
    });
    Ok(folder?.join("node_modules/.bin"))
}

/// A folder with these Maven artifacts, each as `group:artifact:version`, and all that they need.
fn jars(name: &str, artifacts: &[&str]) -> Result<PathBuf> {
    anyhow::ensure!(is_installed("java"), "Java 17 or later is not installed");
    let mut dependencies = String::new();
    for artifact in artifacts {
        dependencies += "<dependency>";
        for (tag, value) in ["groupId", "artifactId", "version"]
            .iter()
            .zip(artifact.split(':'))
        {
            dependencies += &format!("<{tag}>{value}</{tag}>");
        }
        dependencies += "</dependency>";
    }
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>weirhouse</groupId><artifactId>{name}</artifactId>\
         <version>1</version><dependencies>{dependencies}</dependencies></project>"
    );
    cached(name, &pom, |folder| {
        anyhow::ensure!(is_installed("mvn"), "Maven is not installed");
        let _ = std::fs::remove_dir_all(folder);
        std::fs::create_dir_all(folder)?;
        std::fs::write(folder.join("pom.xml"), &pom)?;
        run(installer("mvn")
            .args([
                "-q",
                "-B",
                "dependency:copy-dependencies",
                "-DoutputDirectory=.",
            ])
            .current_dir(folder))
    })
}

pub fn kafka_jars() -> Result<PathBuf> {
    let release = KafkaVersion::chosen()?.release();
    let broker = format!("org.apache.kafka:kafka_2.13:{release}");
    jars(
        &format!("kafka-{release}"),
        &[&broker, "org.slf4j:slf4j-simple:1.7.36"],
    )
}

pub fn zookeeper_jars() -> Result<PathBuf> {
    let artifacts = [
        "org.apache.zookeeper:zookeeper:3.9.3",
        "io.dropwizard.metrics:metrics-core:4.1.12.1",
        "org.xerial.snappy:snappy-java:1.1.10.5",
    ];
    jars("zookeeper", &artifacts)
}

/// Runs a class of these jars, tuned to start quickly.
pub fn java(jars: &Path, main: &str) -> Command {
    let mut command = Command::new("java");
    command.args([
        "-Xmx1g",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
    ]);
    command.arg(jars.join("*")).arg(main);
    command
}

/// A `bin` folder with a Rust that can build for wasm, or `None` if the one on PATH can.
pub fn wasm_toolchain() -> Result<Option<PathBuf>> {
    let library = Command::new("rustc")
        .args(["--print", "target-libdir", "--target", WASM])
        .output()?
        .stdout;
    if Path::new(String::from_utf8_lossy(&library).trim()).exists() {
        return Ok(None);
    }
    if !is_installed("micromamba") {
        return run(installer("rustup").args(["target", "add", WASM])).map(|()| None);
    }
    let packages = [
        format!("rust={CONDA_RUST}"),
        format!("rust-std-{WASM}={CONDA_RUST}"),
    ];
    let folder = cached(&format!("rust-{CONDA_RUST}"), WASM, |folder| {
        run(installer("micromamba")
            .args(["create", "-q", "-y", "-c", "conda-forge", "-p"])
            .arg(folder)
            .args(packages))
    });
    Ok(Some(folder?.join("bin")))
}

/// PATH with these folders first.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<std::ffi::OsString> {
    Ok(std::env::join_paths(folders.into_iter().chain(
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()),
    ))?)
}

/// Cargo in the checkout, without what `cargo run` adds to the environment, which would make build scripts run again.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new("cargo");
    command.args(arguments.split(' ')).current_dir(root());
    let added = |name: &String| {
        name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "CARGO"
    };
    for name in std::env::vars().map(|(name, _)| name).filter(added) {
        command.env_remove(name);
    }
    command
}

/// Builds every plugin into `target/plugins`, which it returns.
pub fn build_plugins() -> Result<PathBuf> {
    let (built, plugins) = (target().join("wasm"), root().join("target/plugins"));
    let mut build = cargo(&format!(
        "build --quiet --release --locked --target {WASM} --target-dir"
    ));
    run(build
        .arg(&built)
        .current_dir(root().join("plugins"))
        .env("PATH", path_with(wasm_toolchain()?)?))?;
    std::fs::create_dir_all(&plugins)?;
    for file in std::fs::read_dir(built.join(WASM).join("release"))? {
        let path = file?.path();
        if let Some(name) = path.file_name().filter(|_| {
            path.extension()
                .is_some_and(|extension| extension == "wasm")
        }) {
            std::fs::copy(&path, plugins.join(name))?;
        }
    }
    Ok(plugins)
}

/// Builds the host, and returns its path.
pub fn build_host(release: bool) -> Result<PathBuf> {
    run(&mut cargo(if release {
        "build --locked --release --package weirhouse"
    } else {
        "build --locked --workspace"
    }))?;
    Ok(target().join(if release {
        "release/weirhouse"
    } else {
        "debug/weirhouse"
    }))
}
