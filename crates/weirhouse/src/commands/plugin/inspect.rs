//! `weirhouse plugin inspect`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weirhouse_sandbox::{CONTRACT, Declaration, Sandbox};
use weirhouse_types::Field;

use crate::commands::output::{say, say_json};
use crate::config::{Config, default_state_dir};

#[derive(clap::Args)]
pub struct Arguments {
    /// A .wasm file [default: every plugin in the config]
    file: Option<PathBuf>,
    /// The plugin's config as JSON, in place of its view's
    #[arg(long, value_name = "JSON", requires = "file")]
    with: Option<String>,
    /// Print a JSON line for each plugin
    #[arg(long)]
    json: bool,
}

fn print(name: &str, Declaration { reads, outputs }: &Declaration, as_json: bool) -> Result<()> {
    if as_json {
        let fields = |fields: &[Field]| -> Vec<_> {
            fields
                .iter()
                .map(|field| json!({ "name": field.name, "type": field.ty.to_string() }))
                .collect()
        };
        let outputs = outputs
            .iter()
            .map(|(name, copied, computed)| json!({ "name": name, "copied": copied, "computed": fields(computed) }));
        let outputs: Vec<_> = outputs.collect();
        return say_json(
            &json!({ "name": name, "contract": CONTRACT, "reads": fields(reads), "outputs": outputs }),
        );
    }
    let mut lines = vec![
        format!("{name}, plugin contract {CONTRACT}"),
        "reads".into(),
    ];
    lines.extend(reads.iter().map(|field| format!("  {field}")));
    for (name, copied, computed) in outputs {
        lines.push(format!("writes {name}"));
        lines.extend(
            copied
                .iter()
                .map(|name| format!("  {name}, copied from the stream")),
        );
        lines.extend(computed.iter().map(|field| format!("  {field}")));
    }
    Ok(say(lines.join("\n") + "\n")?)
}

pub fn run(path: &Path, Arguments { file, with, json }: &Arguments) -> Result<()> {
    let read = |file: &PathBuf| {
        std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
    };
    let wasm = file.as_ref().map(read).transpose()?;
    let config = if wasm.is_some() {
        Config::load(path).ok()
    } else {
        Some(Config::load(path)?)
    };
    let state_dir = config
        .as_ref()
        .map_or_else(default_state_dir, |config| config.host.state_dir.clone());
    let (sandbox, mut found) = (Sandbox::new(Some(state_dir.join("compiled")))?, false);
    // What a plugin declares can depend on its config and on the stream's columns.
    for (config, (at, stream)) in config.iter().flat_map(|config| {
        config
            .streams
            .iter()
            .enumerate()
            .map(move |each| (config, each))
    }) {
        for view in &stream.views {
            let Some(own) = view
                .plugin
                .as_deref()
                .filter(|own| wasm.as_ref().is_none_or(|wasm| wasm == own))
            else {
                continue;
            };
            let source = config.columns(at, &sandbox)?;
            let name = format!("view {}", view.name);
            let declared = sandbox
                .load(own)
                .and_then(|plugin| plugin.declare(with.as_ref().unwrap_or(&view.config), &source));
            print(
                &name,
                &declared.with_context(|| format!("the plugin of {name} cannot be used"))?,
                *json,
            )?;
            found = true;
        }
    }
    if let Some((file, wasm)) = file.as_ref().zip(wasm).filter(|_| !found) {
        let name = file.display().to_string();
        let plugin = sandbox
            .load(&wasm)
            .with_context(|| format!("{name} cannot be used"))?;
        let declared = plugin.declare(with.as_deref().unwrap_or("{}"), &[]).with_context(|| {
            format!("{name} needs a config or a stream; give --with JSON, or -c FILE for a config that has its view")
        })?;
        return print(&name, &declared, *json);
    }
    ensure!(
        found,
        "no view in {} has a plugin; name a .wasm file",
        path.display()
    );
    Ok(())
}
