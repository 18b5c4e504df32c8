//! `weirhouse plugin build`: runs the language's own compiler with the right options.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::Language;

const TARGET: &str = "wasm32-unknown-unknown";
/// Line tables give a panic's backtrace its source lines, and cost nothing at run time.
const CARGO_CONFIG: [&str; 4] = [
    "target.wasm32-unknown-unknown.rustflags=['-C','target-feature=+simd128']",
    "profile.release.debug='line-tables-only'",
    "profile.release.lto=true",
    "profile.release.codegen-units=1",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The file to write [default: the one that the folder's weirhouse.toml names, or FOLDER.wasm]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// The one plugin that the folder's config expects beside it, or else the folder's name.
fn default_name(folder: &Path) -> String {
    let config = std::fs::read_to_string(folder.join("weirhouse.toml")).unwrap_or_default();
    let config = toml::from_str::<serde_json::Value>(&config).unwrap_or_default();
    let views = config["stream"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|stream| stream["view"].as_array());
    let mut names: Vec<&str> = views
        .flatten()
        .filter_map(|view| view["plugin"].as_str())
        .collect();
    names.retain(|name| !name.contains(['/', '$']) && name.ends_with(".wasm"));
    names.dedup();
    match names[..] {
        [only] => only.into(),
        _ => format!("{}.wasm", folder.file_name().unwrap_or_default().display()),
    }
}

/// A tool from the plugin's folder, or else from PATH.
fn tool(folder: &Path, local: &str, name: &str, install: &str) -> Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = [folder.join(local)]
        .into_iter()
        .chain(std::env::split_paths(&path))
        .map(|place| place.join(name));
    let Some(found) = places.find(|path| path.is_file()) else {
        bail!("{name} is not installed; install it with:\n\n  {install}");
    };
    let mut command = Command::new(found);
    command.current_dir(folder).stderr(Stdio::inherit());
    Ok(command)
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "the plugin does not build; the compiler's errors are above"
    );
    Ok(output.stdout)
}

fn rust(folder: &Path, out: &Path) -> Result<()> {
    let rustup = "curl --proto '=https' -sSf https://sh.rustup.rs | sh";
    let [mut rustc, mut cargo] = [
        tool(folder, "", "rustc", rustup)?,
        tool(folder, "", "cargo", rustup)?,
    ];
    let library = output(rustc.args(["--print", "target-libdir", "--target", TARGET]))?;
    ensure!(
        Path::new(String::from_utf8_lossy(&library).trim()).exists(),
        "this Rust cannot build for WebAssembly; add the target with:\n\n  rustup target add {TARGET}\n\n\
         or, without rustup, get a toolchain that has it and put its bin folder first on PATH:\n\n  \
         micromamba create -p ~/rust-wasm -c conda-forge rust rust-std-{TARGET}"
    );
    cargo.args([
        "build",
        "--release",
        "--lib",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
    ]);
    let messages = output(
        cargo.args(
            CARGO_CONFIG
                .iter()
                .flat_map(|setting| ["--config", setting]),
        ),
    )?;
    let messages = serde_json::Deserializer::from_slice(&messages)
        .into_iter::<serde_json::Value>()
        .map_while(Result::ok);
    let built = messages.filter_map(|message| {
        let mut files = message["filenames"]
            .as_array()?
            .iter()
            .filter_map(|file| file.as_str());
        files.find(|file| file.ends_with(".wasm")).map(String::from)
    });
    let built = built
        .last()
        .context("cargo made no .wasm file; add crate-type = [\"cdylib\"] under [lib]")?;
    Ok(std::fs::copy(built, out).map(drop)?)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let shown = arguments.folder.display();
    let folder = arguments
        .folder
        .canonicalize()
        .with_context(|| format!("cannot open {shown}"))?;
    let language = Language::value_variants()
        .iter()
        .find(|language| folder.join(language.marker()).exists());
    let language = language.with_context(|| {
        format!("{shown} has no Cargo.toml, plugin.py or plugin.js; go into a folder that `weirhouse plugin new` made")
    })?;
    let out = arguments
        .out
        .clone()
        .unwrap_or_else(|| arguments.folder.join(default_name(&folder)));
    // A host or `try --watch` may be watching the file, and must never see half of it.
    let partial = std::path::absolute(&out)?.with_extension("partial.wasm");
    eprintln!("Building {}…", out.display());
    match language {
        Language::Rust => rust(&folder, &partial)?,
        Language::Python => {
            let install = "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1";
            let mut command = tool(&folder, ".venv/bin", "componentize-py", install)?;
            // It takes the plugin's own dependencies from this environment.
            command.envs(
                Some(("VIRTUAL_ENV", folder.join(".venv"))).filter(|(_, path)| path.exists()),
            );
            output(
                command
                    .args("-d wit -w plugin componentize -p . weirhouse_guest -o".split(' '))
                    .arg(&partial),
            )?;
        }
        Language::Js => {
            let mut command = tool(&folder, "node_modules/.bin", "jco", "npm install")?;
            let options = "componentize weirhouse_guest.js --wit wit --bundle --bundle-config weirhouse/bundle.js --disable http fetch-event -o";
            output(command.args(options.split(' ')).arg(&partial))?;
        }
    }
    std::fs::rename(&partial, &out).with_context(|| format!("cannot write {}", out.display()))?;
    println!(
        "Built {}, {} kB",
        out.display(),
        out.metadata()?.len() / 1000
    );
    Ok(())
}
