//! `cargo xtask dist`: a release archive.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::process::run as run_command;
use xtask::tools::{self, cargo};

const PLUGINS: [&str; 7] = [
    "debezium", "redact", "regex", "rollup", "select", "visits", "revenue",
];

/// The licence files of every crate that the host and the plugins are built with, and of the C code inside those.
fn third_party_licences() -> Result<String> {
    let mut by_text =
        std::collections::BTreeMap::<String, std::collections::BTreeSet<String>>::new();
    for workspace in ["Cargo.toml", "plugins/Cargo.toml"] {
        let metadata = cargo(&format!(
            "metadata --locked --format-version 1 --filter-platform host-tuple --manifest-path {workspace}"
        ))
        .output()?;
        let metadata: serde_json::Value =
            serde_json::from_slice(&metadata.stdout).context("cargo metadata failed")?;
        for package in metadata["packages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|package| !package["source"].is_null())
        {
            let [name, version, licence, manifest] =
                ["name", "version", "license", "manifest_path"]
                    .map(|key| package[key].as_str().unwrap_or_default());
            let inside = |folder: &Path| {
                folder
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path())
                    .collect::<Vec<_>>()
            };
            let top = inside(Path::new(manifest).parent().unwrap_or(Path::new("")));
            let is_licence = |path: &std::path::PathBuf| {
                let name = path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .to_uppercase();
                ["LICENSE", "LICENCE", "COPYING", "NOTICE"]
                    .iter()
                    .any(|start| name.starts_with(start))
            };
            let files = top
                .iter()
                .cloned()
                .chain(top.iter().flat_map(|folder| inside(folder)))
                .filter(is_licence);
            let mut texts: Vec<String> = files
                .filter_map(|path| std::fs::read_to_string(path).ok())
                .collect();
            texts.extend(
                texts
                    .is_empty()
                    .then(|| "These crates name their licence, and carry no copy of it.".into()),
            );
            texts.into_iter().for_each(|text| {
                _ = by_text
                    .entry(text)
                    .or_default()
                    .insert(format!("{name} {version} ({licence})"))
            });
        }
    }
    let sections = by_text.into_iter().map(|(text, names)| {
        format!(
            "{}\n{}\n\n{}\n",
            "=".repeat(78),
            Vec::from_iter(names).join("\n"),
            text.trim()
        )
    });
    Ok(sections.collect())
}

pub fn run() -> Result<()> {
    let (binary, plugins, out) = (
        tools::build_host(true)?,
        tools::build_plugins()?,
        tools::target().join("dist"),
    );
    let name = format!(
        "weirhouse-{}-{}-{}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH,
        std::env::consts::OS
    );
    let folder = out.join(&name);
    let _ = std::fs::remove_dir_all(&folder);
    ["plugins", "completions"]
        .iter()
        .try_for_each(|inner| std::fs::create_dir_all(folder.join(inner)))?;
    let sources = [
        "README.md",
        "CONTRIBUTING.md",
        "LICENSE-MIT",
        "LICENSE-APACHE",
        "wit",
        "docs",
        "deploy",
        "examples",
    ];
    run_command(
        Command::new("cp")
            .arg("-R")
            .args(sources)
            .arg(&binary)
            .arg(&folder)
            .current_dir(tools::root()),
    )?;
    run_command(Command::new("strip").arg(folder.join("weirhouse")))?;
    for file in PLUGINS.map(|plugin| format!("{plugin}.wasm")) {
        std::fs::copy(plugins.join(&file), folder.join("plugins").join(file))?;
    }
    let example = folder.join("examples/clicks/weirhouse.toml");
    std::fs::write(
        &example,
        std::fs::read_to_string(&example)?.replace("target/plugins", "plugins"),
    )?;
    for (shell, file) in [
        ("bash", "weirhouse.bash"),
        ("zsh", "_weirhouse"),
        ("fish", "weirhouse.fish"),
    ] {
        run_command(Command::new(&binary).args(["completions", shell]).stdout(
            std::fs::File::create(folder.join("completions").join(file))?,
        ))?;
    }
    std::fs::write(folder.join("THIRD-PARTY-LICENSES"), third_party_licences()?)?;
    run_command(
        Command::new("tar")
            .args(["-czf", &format!("{name}.tar.gz"), &name])
            .current_dir(&out),
    )?;
    println!("{}.tar.gz", folder.display());
    Ok(())
}
