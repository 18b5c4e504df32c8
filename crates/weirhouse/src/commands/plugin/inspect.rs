//! `weirhouse plugin inspect`: shows what a plugin declares that it reads and writes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weirhouse_runtime::StreamConfig;
use weirhouse_runtime::prepare::Offline;
use weirhouse_sandbox::{CONTRACT, Declaration, Files, Sandbox, TableEngine, TableSuggestion};
use weirhouse_transform::{FileContents, StepConfig};
use weirhouse_types::Field;

use crate::config::{Config, default_state_dir, stock_plugin};
use crate::output::{print_json, print_line};

const EXAMPLES: &str = r#"Examples:
  weirhouse plugin inspect
  weirhouse plugin inspect clicks.wasm --with '{"threshold":10}'"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The plugin's .wasm file, or a stock plugin's name. If steps in the config use it, it is shown as each of them
    /// sets it up [default: every step of every stream and view]
    file: Option<PathBuf>,

    /// Settings to give the plugin, as a JSON object, in place of its step's `config`
    #[arg(long = "with", value_name = "JSON", requires = "file")]
    plugin_config: Option<String>,

    /// Print a line of JSON for each plugin
    #[arg(long)]
    json: bool,
}

/// What a plugin declares can depend on its config and on the stream's columns. So it is shown as a step uses it,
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
    let steps_shown = show_steps(&config, &sandbox, None, arguments)?;
    ensure!(
        steps_shown > 0,
        "no view in {} has a plugin; name a .wasm file",
        config_path.display()
    );
    Ok(())
}

/// It needs no config, and passes over one that does not load.
fn inspect_file(file: &Path, config_path: &Path, arguments: &Arguments) -> Result<()> {
    let name = file.display().to_string();
    let wasm = match stock_plugin(&name) {
        Some(wasm) if !file.is_file() => wasm.to_vec(),
        _ => std::fs::read(file).with_context(|| format!("cannot read {name}"))?,
    };
    let config = Config::load(config_path).ok();
    let sandbox = match &config {
        Some(config) => config.host.sandbox()?,
        None => Sandbox::new(Some(default_state_dir().join("compiled")))?,
    };
    if let Some(config) = &config {
        let steps_shown = show_steps(config, &sandbox, Some(&wasm), arguments)?;
        if steps_shown > 0 {
            return Ok(());
        }
    }

    let plugin = sandbox
        .load(&wasm)
        .with_context(|| format!("{name} cannot be used"))?;
    let plugin_config = arguments.plugin_config.as_deref().unwrap_or("{}");
    let declaration = plugin.declare(plugin_config, &[], Files::new()).with_context(|| {
        format!("{name} needs a config or a stream; give --with JSON, or -c FILE for a config that has its view")
    })?;
    show_declaration(&name, &declaration, arguments)
}

/// A step, with where it stands in its stream.
struct PlacedStep<'a> {
    /// As the output names it.
    title: String,
    config: &'a StepConfig,
    /// All that a row goes through before it.
    earlier: Vec<StepConfig>,
}

/// The stream's steps, and then each view's.
fn list_steps(stream: &StreamConfig) -> Vec<PlacedStep<'_>> {
    let mut steps = Vec::new();
    for (index, config) in stream.steps.iter().enumerate() {
        steps.push(PlacedStep {
            title: format!("stream {}, step {}", stream.name, config.name),
            config,
            earlier: stream.steps[..index].to_vec(),
        });
    }
    for view in &stream.views {
        for (index, config) in view.steps.iter().enumerate() {
            let title = match config.shown_name() {
                Some(name) => format!("view {}, step {name}", view.name),
                None => format!("view {}", view.name),
            };
            let earlier = [&stream.steps, &view.steps[..index]].concat();
            steps.push(PlacedStep {
                title,
                config,
                earlier,
            });
        }
    }
    steps
}

/// Shows each step, or each that has `only_plugin`, and returns how many there are.
fn show_steps(
    config: &Config,
    sandbox: &Sandbox,
    only_plugin: Option<&[u8]>,
    arguments: &Arguments,
) -> Result<usize> {
    let mut steps_shown = 0;
    for (index, stream) in config.streams.iter().enumerate() {
        let mut steps = list_steps(stream);
        steps.retain(|step| only_plugin.is_none_or(|only| *only == *step.config.plugin));
        if steps.is_empty() {
            continue;
        }

        let contents = config.load_files(index)?;
        for step in steps {
            let declaration = declare(&step, stream, &contents, sandbox, arguments)
                .with_context(|| format!("the plugin of {} cannot be used", step.title))?;
            show_declaration(&step.title, &declaration, arguments)?;
            steps_shown += 1;
        }
    }
    Ok(steps_shown)
}

/// The steps before it must fit together. It need not fit them, since this is how to find out why it does not.
fn declare(
    step: &PlacedStep<'_>,
    stream: &StreamConfig,
    contents: &FileContents,
    sandbox: &Sandbox,
    arguments: &Arguments,
) -> Result<Declaration> {
    let up_to_step = StreamConfig {
        steps: step.earlier.clone(),
        views: Vec::new(),
        ..stream.clone()
    };
    let before = Offline::new(up_to_step, contents, sandbox)?;
    let columns = before.program.chain.output().fields();

    let plugin_config = arguments
        .plugin_config
        .as_ref()
        .unwrap_or(&step.config.config);
    let files = step.config.files_from(contents)?;
    Ok(sandbox
        .load(&step.config.plugin)?
        .declare(plugin_config, columns, files)?)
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
        if let Some(suggestion) = &output.suggestion {
            print_line(format!("suggests {}", describe_suggestion(suggestion)))?;
        }
    }
    print_line("")
}

fn engine_name(suggestion: &TableSuggestion) -> &'static str {
    match suggestion.engine {
        TableEngine::KeepAll => "MergeTree",
        TableEngine::Replacing(_) => "ReplacingMergeTree",
        TableEngine::Aggregating(_) => "AggregatingMergeTree",
    }
}

fn describe_suggestion(suggestion: &TableSuggestion) -> String {
    format!(
        "{} ORDER BY ({})",
        engine_name(suggestion),
        suggestion.key.join(", ")
    )
}

fn to_json(name: &str, declaration: &Declaration) -> Value {
    let mut outputs = Vec::new();
    for output in &declaration.outputs {
        let computed = fields_to_json(&output.computed);
        let mut object =
            json!({ "name": output.name, "copied": output.copied, "computed": computed });
        if let Some(suggestion) = &output.suggestion {
            object["table"] = json!({ "engine": engine_name(suggestion), "key": suggestion.key });
        }
        outputs.push(object);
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
