//! `weirhouse try`: runs a file of messages through the same decoder and sandbox as a host.

mod input;
mod report;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use similar::TextDiff;
use tracing::subscriber::NoSubscriber;
use weirhouse_ops::trial::{Trial, TrialError};
use weirhouse_runtime::prepare::Offline;
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::View;

use self::input::{FileFraming, InputMessage};
use crate::config::{Config, WatchedFiles};
use crate::output::{error_line, printable};

const EXAMPLES: &str = "\
Examples:
  weirhouse try sample.jsonl
  weirhouse try sample.jsonl --json > expected.jsonl
  weirhouse try sample.jsonl --expect expected.jsonl
  weirhouse try orders.txt --view orders --messages base64";

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// After this long, a diff is finished roughly: it is still right, and may be longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A file of message values in the stream's format, or - for standard input
    file: PathBuf,

    /// The stream whose format and views to use. It is needed if the config has several, unless --view tells
    #[arg(long)]
    stream: Option<String>,

    /// Run only this view [default: all of the stream's]
    #[arg(long)]
    view: Option<String>,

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

    /// Fail if any message or row is rejected
    #[arg(long)]
    strict: bool,

    /// Run again whenever the file, the config, a schema or a plugin changes, until Ctrl-C
    #[arg(long)]
    watch: bool,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    if arguments.watch {
        watch(config_path, arguments)
    } else {
        try_once(&Config::load(config_path)?, arguments)
    }
}

fn watch(config_path: &Path, arguments: &Arguments) -> ! {
    let mut watched = WatchedFiles::default();
    watched.add(config_path);
    watched.add(&arguments.file);
    if let Some(expected) = &arguments.expect {
        watched.add(expected);
    }

    loop {
        let result = match Config::load(config_path) {
            Ok(config) => {
                watched.add_all(&config.files);
                try_once(&config, arguments)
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

fn try_once(config: &Config, arguments: &Arguments) -> Result<()> {
    let index = config.choose_stream(arguments.stream.as_deref(), arguments.view.as_deref())?;
    let stream = config.prepare_offline(index, &config.host.sandbox()?)?;
    let views = choose_views(&stream, arguments.view.as_deref())?;
    let input = read_input(&stream, arguments)?;

    let trial = run_trial(&stream, &views, &input, config.host.message_limit())?;
    let output = match &arguments.expect {
        Some(expected) => compare(expected, &report::to_json_lines(&trial, &input))?,
        None if arguments.json => report::to_json_lines(&trial, &input),
        None => printable(&report::to_text(&trial, &input, arguments.limit)),
    };
    io::stdout().write_all(output.as_bytes())?;
    eprintln!("{}", report::summary(&trial, input.len()));

    if arguments.strict
        && let Some(reject) = trial.rejects.first()
    {
        bail!(
            "line {} is rejected: {}",
            input[reject.message].line,
            reject.reason
        );
    }
    Ok(())
}

/// The view with this name, or else all of them.
fn choose_views(stream: &Offline, name: Option<&str>) -> Result<Vec<Arc<View>>> {
    let views = &stream.program.views;
    let Some(name) = name else {
        return Ok(views.to_vec());
    };
    let Some(view) = views.iter().find(|view| *view.name == *name) else {
        let names: Vec<&str> = views.iter().map(|view| &*view.name).collect();
        bail!("choose a --view: {}", names.join(", "));
    };
    Ok(vec![view.clone()])
}

fn read_input(stream: &Offline, arguments: &Arguments) -> Result<Vec<InputMessage>> {
    let path = &arguments.file;
    let file =
        read_file_or_stdin(path).with_context(|| format!("cannot read {}", path.display()))?;
    let layout = &stream.config.decode.value;
    let framing = arguments
        .messages
        .unwrap_or(FileFraming::default_for(layout));
    framing.split(file, layout)
}

fn read_file_or_stdin(path: &Path) -> io::Result<Vec<u8>> {
    if path.as_os_str() != "-" {
        return fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Runs the messages. With a plugin it runs them twice, and warns if the rows differ.
fn run_trial(
    stream: &Offline,
    views: &[Arc<View>],
    input: &[InputMessage],
    message_limit: usize,
) -> Result<Trial> {
    let values: Vec<&[u8]> = input
        .iter()
        .map(|message| message.value.as_slice())
        .collect();
    let run =
        |row_failure_policy| Trial::run(stream, views, &values, row_failure_policy, message_limit);
    let trial =
        run(RowFailurePolicy::HoldIfMostFail).map_err(|error| with_failed_message(error, input))?;

    if views.iter().any(|view| view.plugin.is_some()) {
        // This run meets instances that have run before, as every batch of a host's but the first does. It is not
        // logged, since the plugins would say all the same things again.
        let again = tracing::subscriber::with_default(NoSubscriber::default(), || {
            run(RowFailurePolicy::AlwaysReject)
        })?;
        warn_if_different(&trial, &again);
    }
    Ok(trial)
}

/// Adds the message on which a plugin broke to its error.
fn with_failed_message(error: TrialError, input: &[InputMessage]) -> anyhow::Error {
    let TrialError::ViewHeld { message, .. } = error else {
        return error.into();
    };
    let InputMessage { line, value } = &input[message];
    anyhow!("{error}\n  line {line}: {}", report::excerpt(value))
}

fn warn_if_different(first: &Trial, second: &Trial) {
    let mut pairs = std::iter::zip(&first.tables, &second.tables);
    if let Some((table, _)) = pairs.find(|(first, second)| first != second) {
        tracing::warn!(
            view = table.view,
            "the output differs between two runs; a plugin must keep no state, or a replay after a crash gives other \
             rows"
        );
    }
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
