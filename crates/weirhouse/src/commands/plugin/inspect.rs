//! `weirhouse plugin inspect`: shows what a plugin declares that it reads and writes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weirhouse_sandbox::{CONTRACT, Declaration, Sandbox};
use weirhouse_types::Field;

use crate::config::{Config, default_state_dir};
use crate::output::{print_json, print_line};

const EXAMPLES: &str = r#"Examples:
  weirhouse plugin inspect
  weirhouse plugin inspect clicks.wasm --with '{"threshold":10}'"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The plugin's .wasm file. If views in the config use it, it is shown as each of them sets it up
    /// [default: the plugin of every view]
    file: Option<PathBuf>,

    /// Settings to give the plugin, as a JSON object, in place of its view's `config`
    #[arg(long = "with", value_name = "JSON", requires = "file")]
    plugin_config: Option<String>,

    /// Print a line of JSON for each plugin
    #[arg(long)]
    json: bool,
}

/// What a plugin declares can depend on its config and on the stream's columns. So it is shown as a view uses it,
/// where one does.
pub(super) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    match &arguments.file {
        Some(file) => inspect_file(file, config_path, arguments),
        None => inspect_config(config_path, arguments),
    }
}

fn inspect_config(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let sandbox = config.host.sandbox()?;
    let views_shown = show_views(&config, &sandbox, None, arguments)?;
    ensure!(
        views_shown > 0,
        "no view in {} has a plugin; name a .wasm file",
        config_path.display()
    );
    Ok(())
}

/// It needs no config, and passes over one that does not load.
fn inspect_file(file: &Path, config_path: &Path, arguments: &Arguments) -> Result<()> {
    let name = file.display().to_string();
    let wasm = std::fs::read(file).with_context(|| format!("cannot read {name}"))?;
    let config = Config::load(config_path).ok();
    let sandbox = match &config {
        Some(config) => config.host.sandbox()?,
        None => Sandbox::new(Some(default_state_dir().join("compiled")))?,
    };
    if let Some(config) = &config {
        let views_shown = show_views(config, &sandbox, Some(&wasm), arguments)?;
        if views_shown > 0 {
            return Ok(());
        }
    }

    let plugin = sandbox
        .load(&wasm)
        .with_context(|| format!("{name} cannot be used"))?;
    let plugin_config = arguments.plugin_config.as_deref().unwrap_or("{}");
    let declaration = plugin.declare(plugin_config, &[]).with_context(|| {
        format!("{name} needs a config or a stream; give --with JSON, or -c FILE for a config that has its view")
    })?;
    show_declaration(&name, &declaration, arguments)
}

/// Shows each view that has a plugin, or that has `only_plugin`, and returns how many there are.
fn show_views(
    config: &Config,
    sandbox: &Sandbox,
    only_plugin: Option<&[u8]>,
    arguments: &Arguments,
) -> Result<usize> {
    let mut views_shown = 0;
    for (index, stream) in config.streams.iter().enumerate() {
        for view in &stream.views {
            let Some(wasm) = view.plugin.as_deref() else {
                continue;
            };
            if only_plugin.is_some_and(|only| only != wasm) {
                continue;
            }

            let columns = config.stream_columns(index, sandbox)?;
            let plugin_config = arguments.plugin_config.as_ref().unwrap_or(&view.config);
            let name = format!("view {}", view.name);
            let unusable = || format!("the plugin of {name} cannot be used");
            let plugin = sandbox.load(wasm).with_context(unusable)?;
            let declaration = plugin
                .declare(plugin_config, &columns)
                .with_context(unusable)?;
            show_declaration(&name, &declaration, arguments)?;
            views_shown += 1;
        }
    }
    Ok(views_shown)
}

fn show_declaration(name: &str, declaration: &Declaration, arguments: &Arguments) -> Result<()> {
    if arguments.json {
        return print_json(&to_json(name, declaration));
    }

    print_line(format!("{name}, plugin contract {CONTRACT}"))?;
    print_line("reads")?;
    for field in &declaration.reads {
        print_line(format!("  {field}"))?;
    }
    for output in &declaration.outputs {
        print_line(format!("writes {}", output.name))?;
        for column in &output.copied {
            print_line(format!("  {column}, copied from the stream"))?;
        }
        for field in &output.computed {
            print_line(format!("  {field}"))?;
        }
    }
    print_line("")
}

fn to_json(name: &str, declaration: &Declaration) -> Value {
    let mut outputs = Vec::new();
    for output in &declaration.outputs {
        let computed = fields_to_json(&output.computed);
        outputs.push(json!({ "name": output.name, "copied": output.copied, "computed": computed }));
    }
    let reads = fields_to_json(&declaration.reads);
    json!({ "name": name, "contract": CONTRACT, "reads": reads, "outputs": outputs })
}

fn fields_to_json(fields: &[Field]) -> Value {
    fields
        .iter()
        .map(|field| json!({ "name": field.name, "type": field.ty.to_string() }))
        .collect()
}
