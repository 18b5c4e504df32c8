//! `weirhouse try`: runs messages from a file or a topic through the same decoder and sandbox as a host.

mod input;
mod messages;
mod queries;
mod report;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use similar::TextDiff;
use tracing::subscriber::NoSubscriber;
use weirhouse_ops::trial::{Trial, TrialError, TrialInput, TrialRunner, Unrepeatable, inner_steps};
use weirhouse_runtime::StreamConfig;
use weirhouse_runtime::prepare::infer_columns;
use weirhouse_transform::Program;

use self::input::FileFraming;
use self::messages::TriedMessages;
use self::queries::Queries;
use crate::config::{Config, WatchedFiles};
use crate::output::{error_line, print_raw, printable};

const EXAMPLES: &str = "\
Examples:
  weirhouse try sample.jsonl
  weirhouse try --topic --last 1000
  weirhouse try access.log --step geoip --file plans=plans.csv
  weirhouse try sample.jsonl --json > expected.jsonl
  weirhouse try sample.jsonl --expect expected.jsonl
  weirhouse try orders.txt --view orders --messages base64";

const UNREPEATABLE: &str = "the output differs between two runs; a plugin must keep no state, and not depend on how \
    rows are cut into batches, or a replay after a crash gives other rows";

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// After this long, a diff is finished roughly: it is still right, and may be longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);
/// How many messages are run to show the rows between the steps.
const PREVIEW_MESSAGES: usize = 100;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A file of message values in the stream's format, or - for standard input
    #[arg(required_unless_present = "topic")]
    file: Option<PathBuf>,

    /// Take the stream's recent messages from Kafka, in place of a file. Nothing is stored or committed
    #[arg(long, conflicts_with_all = ["file", "messages"])]
    topic: bool,

    /// With --topic, about how many of each topic's last messages to take
    #[arg(long, default_value_t = 100, value_name = "N", conflicts_with = "file")]
    last: u32,

    /// The stream whose format and views to use. It is needed if the config has several, unless --view tells
    #[arg(long)]
    stream: Option<String>,

    /// Run only this view [default: all of the stream's]
    #[arg(long)]
    view: Option<String>,

    /// Stop after this step, and show the rows that it hands on
    #[arg(long)]
    step: Option<String>,

    /// Read this file in place of the steps' file or query of that name. It can be given several times
    #[arg(long = "file", id = "data_file", value_name = "NAME=PATH", value_parser = parse_data_file)]
    data_files: Vec<DataFile>,

    /// How the file holds its messages [default: whole for Avro, Protobuf or a schema registry, and otherwise text]
    #[arg(long, value_enum, value_name = "FRAMING")]
    messages: Option<FileFraming>,

    /// Print every row and every reject as a line of JSON, in place of tables
    #[arg(long)]
    json: bool,

    /// The most rows to show of each table, and the most rejects. It does not limit --json
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: usize,

    /// Compare the result with this file, which --json wrote earlier, and fail with a diff if they differ
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,

    /// Fail if any message or row is rejected, or if a plugin's output depends on how the rows are cut into batches
    #[arg(long)]
    strict: bool,

    /// Run again whenever the file, the config, a schema, a plugin or its data changes, until Ctrl-C
    #[arg(long)]
    watch: bool,
}

/// What `--file` gives.
#[derive(Clone)]
struct DataFile {
    name: String,
    path: PathBuf,
}

fn parse_data_file(text: &str) -> Result<DataFile> {
    let (name, path) = text
        .split_once('=')
        .context("write NAME=PATH, as in plans=plans.csv")?;
    Ok(DataFile {
        name: name.to_owned(),
        path: path.into(),
    })
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    if arguments.watch {
        watch(config_path, arguments)
    } else {
        try_once(Config::load(config_path)?, arguments)
    }
}

fn watch(config_path: &Path, arguments: &Arguments) -> ! {
    let mut watched = WatchedFiles::default();
    watched.add(config_path);
    let data_paths = arguments.data_files.iter().map(|file| &file.path);
    for path in arguments
        .file
        .iter()
        .chain(&arguments.expect)
        .chain(data_paths)
    {
        watched.add(path);
    }

    loop {
        let result = match Config::load(config_path) {
            Ok(config) => {
                watched.add_all(&config.files);
                watched.add_all(&config.data_paths());
                try_once(config, arguments)
            }
            Err(error) => Err(error),
        };
        if let Err(error) = result {
            eprint!("{}", error_line(&error));
        }
        wait_for_change(config_path, &mut watched);
    }
}

/// A plugin that has yet to be built is not watched. So it also counts as a change if a broken config starts to load.
fn wait_for_change(config_path: &Path, watched: &mut WatchedFiles) {
    let config_loads = || Config::load(config_path).is_ok();
    let was_broken = !config_loads();
    eprintln!("watching for changes…\n");
    loop {
        if watched.refresh() || (was_broken && config_loads()) {
            return;
        }
        thread::sleep(WATCH_INTERVAL);
    }
}

fn try_once(mut config: Config, arguments: &Arguments) -> Result<()> {
    let index = config.choose_stream(arguments.stream.as_deref(), arguments.view.as_deref())?;
    for file in &arguments.data_files {
        config.replace_file(index, &file.name, &file.path)?;
    }
    let mut messages = None;
    if arguments.topic {
        messages = Some(read_topic(&mut config, index, arguments.last)?);
    }
    let stream = config.prepare_offline(index, &config.host.sandbox()?)?;
    let program = choose_program(&stream.program, arguments)?;
    let messages = match messages {
        Some(messages) => messages,
        None => read_file(&stream.config, arguments)?,
    };

    let runner = TrialRunner {
        registry: stream.registry.as_ref(),
        message_limit: config.host.message_limit(),
    };
    let mut trial = runner
        .run(&program, &messages.input)
        .map_err(|error| with_failed_message(error, &messages))?;
    let unrepeatable = without_log(|| runner.find_unrepeatable(&program, &messages.input, &trial))?;

    if arguments.step.is_none() {
        let queries = Queries {
            config: &config,
            stream: index,
            needs_server: arguments.strict || arguments.expect.is_some(),
        };
        queries.run(&runner, &program, &messages.input, &mut trial)?;
    }

    let output = match &arguments.expect {
        Some(expected) => compare(expected, &report::to_json_lines(&trial, &messages))?,
        None if arguments.json => report::to_json_lines(&trial, &messages),
        None => {
            let previews = preview_steps(&runner, &program, &messages, arguments)?;
            printable(&(previews + &report::to_text(&trial, &messages, arguments.limit)))
        }
    };
    print_raw(output)?;
    if let Some(unrepeatable) = &unrepeatable
        && !arguments.strict
    {
        tracing::warn!(
            view = unrepeatable.view,
            step = unrepeatable.step,
            "{UNREPEATABLE}"
        );
    }
    eprintln!(
        "{}",
        printable(&report::summary(&trial, messages.input.len()))
    );

    if arguments.strict {
        return judge_strictly(&trial, unrepeatable, &messages);
    }
    Ok(())
}

fn judge_strictly(
    trial: &Trial,
    unrepeatable: Option<Unrepeatable>,
    messages: &TriedMessages,
) -> Result<()> {
    match unrepeatable {
        Some(Unrepeatable {
            view,
            step: Some(step),
        }) => bail!("view {view:?}, step {step:?}: {UNREPEATABLE}"),
        Some(Unrepeatable { view, step: None }) => bail!("view {view:?}: {UNREPEATABLE}"),
        None => {}
    }
    if let Some(reject) = trial.rejects.first() {
        bail!(
            "{} is rejected: {}",
            messages.place(reject.message),
            reject.reason
        );
    }
    Ok(())
}

/// The stream with only what `--view` and `--step` ask for.
fn choose_program(stream: &Program, arguments: &Arguments) -> Result<Program> {
    let mut program = stream.clone();
    if let Some(name) = &arguments.view {
        let Some(view) = stream.view(name) else {
            let names: Vec<&str> = stream.views.iter().map(|view| &*view.name).collect();
            bail!("choose a --view: {}", names.join(", "));
        };
        program.views = vec![view.clone()];
    }
    match &arguments.step {
        Some(name) => up_to_step(&program, name),
        None => Ok(program),
    }
}

fn up_to_step(program: &Program, name: &str) -> Result<Program> {
    let mut names = Vec::new();
    let mut matching = Vec::new();
    for step in inner_steps(program) {
        if step.name == name {
            matching.push(step.program);
        }
        names.push(step.name);
    }
    for view in &program.views {
        let Some(last) = &view.last_step else {
            continue;
        };
        if last.name() == name {
            matching.push(program.with_views(vec![view.clone()]));
        }
        names.push(last.name().to_owned());
    }

    match matching.len() {
        0 if names.is_empty() => bail!("there is no step; leave out --step"),
        0 => bail!("choose a --step: {}", names.join(", ")),
        1 => Ok(matching.remove(0)),
        _ => bail!("several views have a step named {name:?}; choose one with --view"),
    }
}

fn read_file(stream: &StreamConfig, arguments: &Arguments) -> Result<TriedMessages> {
    let path = arguments
        .file
        .as_ref()
        .context("name a file, or give --topic")?;
    TriedMessages::of_file(path, arguments.messages, stream)
}

/// With servers at hand, a stream that declares no columns also gets those of its tables, as in a host.
fn read_topic(config: &mut Config, index: usize, count: u32) -> Result<TriedMessages> {
    let connections = config.connect()?;
    let mut stream = config.streams[index].clone();
    if stream.registry.is_none() {
        let inferred = connections.block_on(infer_columns(connections.host(), &mut stream));
        inferred.map_err(|error| config.explain(index, &error))?;
    }

    let input = TrialInput::of_recent(&connections, &stream, count);
    let input = input.map_err(|error| config.explain(index, &error))?;
    config.streams[index] = stream;
    Ok(TriedMessages::of_topic(input))
}

/// The first few rows that each step hands on to the next.
fn preview_steps(
    runner: &TrialRunner<'_>,
    program: &Program,
    messages: &TriedMessages,
    arguments: &Arguments,
) -> Result<String> {
    let mut text = String::new();
    if arguments.step.is_some() {
        return Ok(text);
    }
    let first_messages = messages.input.first(PREVIEW_MESSAGES);
    for step in inner_steps(program) {
        let preview = without_log(|| runner.preview(&step.program, &first_messages))?;
        text += &report::step_preview(&step, &preview.tables[0], arguments.limit);
    }
    Ok(text)
}

/// For a second run of the same messages, in which the plugins would say all the same things again.
fn without_log<T>(run: impl FnOnce() -> T) -> T {
    tracing::subscriber::with_default(NoSubscriber::default(), run)
}

/// Adds the message on which a plugin broke to its error.
fn with_failed_message(error: TrialError, messages: &TriedMessages) -> anyhow::Error {
    let Some(message) = error.message() else {
        return error.into();
    };
    anyhow!(
        "{error}\n  {}: {}",
        messages.place(message),
        messages.excerpt(message)
    )
}

/// Returns the line that says that they match, or else prints a diff and fails.
fn compare(expected_path: &Path, actual: &str) -> Result<String> {
    let name = expected_path.display().to_string();
    let how_to_save = "save it with `weirhouse try FILE --json > EXPECTED`";
    let saved = fs::read_to_string(expected_path)
        .with_context(|| format!("cannot read {name}; {how_to_save}"))?;
    let expected = normalize_lines(&saved);
    if expected == actual {
        return Ok(format!("the output matches {name}\n"));
    }

    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(expected.as_str(), actual);
    let unified = diff.unified_diff().header(&name, "this run").to_string();
    print!("{}", printable(&unified));
    bail!("the output differs from {name}; if the new one is right, {how_to_save}")
}

/// Undoes what an editor or git may have done to a saved file: a byte order mark, CRLF and empty lines.
fn normalize_lines(text: &str) -> String {
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines
        .filter(|line| !line.is_empty())
        .flat_map(|line| [line, "\n"])
        .collect()
}
