//! `weirhouse plugin build`: runs the language's own compiler with the right options.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::language::Language;

const EXAMPLES: &str = "\
Examples:
  weirhouse plugin build
  weirhouse plugin build plugins/clicks --out /etc/weirhouse/clicks.wasm";

const RUST_TARGET: &str = "wasm32-unknown-unknown";
const CARGO_SETTINGS: [&str; 4] = [
    "target.wasm32-unknown-unknown.rustflags=['-C','target-feature=+simd128']",
    // Line tables give a panic's backtrace its source lines, and cost nothing at run time.
    "profile.release.debug='line-tables-only'",
    "profile.release.lto=true",
    "profile.release.codegen-units=1",
];

/// A program that builds plugins.
struct Tool {
    name: &'static str,
    /// Where in the plugin's folder it is looked for, before PATH.
    local_folder: &'static str,
    install_command: &'static str,
}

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
const COMPONENTIZE_PY: Tool = Tool {
    name: "componentize-py",
    local_folder: ".venv/bin",
    install_command: "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1",
};
const JCO: Tool = Tool {
    name: "jco",
    local_folder: "node_modules/.bin",
    install_command: "npm install",
};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The plugin's folder, as `weirhouse plugin new` made it
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// The .wasm file to write [default: the one that the folder's weirhouse.toml names, or else the folder's name]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let given_folder = arguments.folder.display();
    let folder = arguments
        .folder
        .canonicalize()
        .with_context(|| format!("cannot open {given_folder}"))?;
    let Some(language) = Language::of_folder(&folder) else {
        bail!(
            "{given_folder} has no Cargo.toml, plugin.py or plugin.js; go into a folder that `weirhouse plugin new` \
             made"
        );
    };
    let output = match &arguments.out {
        Some(path) => path.clone(),
        None => arguments.folder.join(default_file_name(&folder)),
    };

    // A host or `try --watch` may be watching the file, and must never see half of it.
    let partial = std::path::absolute(&output)?.with_extension("partial.wasm");
    eprintln!("Building {}…", output.display());
    match language {
        Language::Rust => build_rust(&folder, &partial)?,
        Language::Python => build_python(&folder, &partial)?,
        Language::JavaScript => build_javascript(&folder, &partial)?,
    }
    fs::rename(&partial, &output).with_context(|| format!("cannot write {}", output.display()))?;

    let kilobytes = output.metadata()?.len() / 1000;
    println!("Built {}, {kilobytes} kB", output.display());
    Ok(())
}

/// The one plugin that the folder's config expects beside it, or else the folder's name.
fn default_file_name(folder: &Path) -> String {
    // The config cannot be loaded in the usual way before its plugin is built.
    let text = fs::read_to_string(folder.join("weirhouse.toml")).unwrap_or_default();
    let config: Value = toml::from_str(&text).unwrap_or_default();

    let mut names = Vec::new();
    for stream in items(&config["stream"]) {
        for view in items(&stream["view"]) {
            if let Some(name) = view["plugin"].as_str()
                && name.ends_with(".wasm")
                && !name.contains(['/', '$'])
            {
                names.push(name);
            }
        }
    }
    names.dedup();

    match names[..] {
        [only] => only.to_owned(),
        _ => format!("{}.wasm", folder.file_name().unwrap_or_default().display()),
    }
}

/// Empty for a value that is no array.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn build_rust(folder: &Path, output: &Path) -> Result<()> {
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

fn build_python(folder: &Path, output: &Path) -> Result<()> {
    let mut command = COMPONENTIZE_PY.command(folder)?;
    // It takes the plugin's own dependencies from this environment.
    let environment = folder.join(".venv");
    if environment.exists() {
        command.env("VIRTUAL_ENV", environment);
    }
    command
        .args(["-d", "wit", "-w", "plugin"])
        .args(["componentize", "-p", ".", "weirhouse_guest"])
        .arg("-o")
        .arg(output);
    run_tool(command)?;
    Ok(())
}

fn build_javascript(folder: &Path, output: &Path) -> Result<()> {
    let mut command = JCO.command(folder)?;
    command
        .args(["componentize", "weirhouse_guest.js"])
        .args(["--wit", "wit"])
        .args(["--bundle", "--bundle-config", "weirhouse/bundle.js"])
        .args(["--disable", "http", "fetch-event"])
        .arg("-o")
        .arg(output);
    run_tool(command)?;
    Ok(())
}

impl Tool {
    /// A command that runs the tool in the plugin's folder, and lets its errors through to the terminal.
    fn command(&self, folder: &Path) -> Result<Command> {
        let path_variable = env::var_os("PATH").unwrap_or_default();
        let mut search_folders = vec![folder.join(self.local_folder)];
        search_folders.extend(env::split_paths(&path_variable));

        let mut candidates = search_folders.iter().map(|folder| folder.join(self.name));
        let Some(program) = candidates.find(|path| path.is_file()) else {
            bail!(
                "{} is not installed; install it with:\n\n  {}",
                self.name,
                self.install_command
            );
        };
        let mut command = Command::new(program);
        command.current_dir(folder).stderr(Stdio::inherit());
        Ok(command)
    }
}

/// Runs a command to its end, and returns its stdout.
fn run_tool(mut command: Command) -> Result<Vec<u8>> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "the plugin does not build; the compiler's errors are above"
    );
    Ok(output.stdout)
}
