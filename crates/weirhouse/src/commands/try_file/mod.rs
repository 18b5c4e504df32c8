//! `weirhouse try`: the production decoder and sandbox on a file.

mod input;

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;
use weirhouse_ops::trial::{Table, Trial, TrialError};
use weirhouse_sandbox::Patience;

use super::output::{printable, table};
use crate::config::{Config, Stamps};

const CELL_WIDTH: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    /// Messages as the stream's format has them, or - for standard input
    file: PathBuf,
    /// The stream, if the config has several
    #[arg(long)]
    stream: Option<String>,
    /// Only this view
    #[arg(long)]
    view: Option<String>,
    /// How the file holds its messages [default: whole for Avro and Protobuf, else text]
    #[arg(long, value_enum)]
    messages: Option<input::Framing>,
    /// Print every row and reject as a JSON line
    #[arg(long)]
    json: bool,
    /// The most rows of each table, and rejects, to show without --json
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Compare with the saved output of --json, and fail with a diff if they differ
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Fail if anything is rejected
    #[arg(long)]
    strict: bool,
    /// Run again whenever the file, the config, a schema or a plugin changes
    #[arg(long)]
    watch: bool,
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let mut stamps = Stamps::of(
        [&path.into(), &arguments.file]
            .into_iter()
            .chain(&arguments.expect),
    );
    if !arguments.watch {
        return once(path, arguments, &mut stamps);
    }
    loop {
        if let Err(error) = once(path, arguments, &mut stamps) {
            eprintln!("error: {}", printable(&format!("{error:#}")));
        }
        // A plugin that is not built yet is in no list, so keep trying while the config does not load.
        let loaded = Config::load(path).is_ok();
        eprintln!("watching for changes…\n");
        while stamps.again() == stamps && (loaded || Config::load(path).is_err()) {
            std::thread::sleep(Duration::from_millis(200));
        }
        stamps = stamps.again();
    }
}

/// `stamps` gains the files that the config names.
fn once(path: &Path, arguments: &Arguments, stamps: &mut Stamps) -> Result<()> {
    let config = Config::load(path)?;
    stamps.include(&config.files);
    let at = config.choose_stream(arguments.stream.as_deref(), arguments.view.as_deref())?;
    let stream = config.offline(at, &config.host.sandbox()?)?;
    let program = &stream.program;
    let is_chosen = |name: &str| arguments.view.as_ref().is_none_or(|chosen| chosen == name);
    let views: Vec<_> = program
        .views
        .iter()
        .filter(|view| is_chosen(&view.name))
        .cloned()
        .collect();
    if views.is_empty() {
        bail!(
            "choose a --view: {}",
            program
                .views
                .iter()
                .map(|view| &*view.name)
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
    let mut bytes = Vec::new();
    match arguments.file.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes).map(drop),
        _ => std::fs::read(&arguments.file).map(|read| bytes = read),
    }
    .with_context(|| format!("cannot read {}", arguments.file.display()))?;
    let input = input::messages(bytes, &stream.config.decode.value, arguments.messages)?;
    let values: Vec<&[u8]> = input.iter().map(|(_, value)| value.as_slice()).collect();
    let run_trial = |patience| {
        Trial::run(
            &stream,
            &views,
            &values,
            patience,
            config.host.message_limit(),
        )
    };
    let trial = run_trial(Patience::UntilBroken).map_err(|error| match &error {
        TrialError::ViewHeld { message, .. } => {
            let (line, value) = &input[*message];
            anyhow!("{error}\n  line {line}: {}", shown(value))
        }
        TrialError::Batch(_) => error.into(),
    })?;

    // The second run meets instances that have run before, as every batch but the first does.
    let quiet = tracing::subscriber::NoSubscriber::default();
    let again = views
        .iter()
        .any(|view| view.plugin.is_some())
        .then(|| tracing::subscriber::with_default(quiet, || run_trial(Patience::Endless)));
    let differs = |again: &Trial| {
        trial
            .tables
            .iter()
            .zip(&again.tables)
            .find(|(first, second)| first != second)
            .map(|(table, _)| &table.view)
    };
    if let Some(view) = again.transpose()?.as_ref().and_then(differs) {
        tracing::warn!(
            view,
            "the output differs between two runs; a plugin must keep no state, or a replay after a crash gives other rows"
        );
    }

    let report = match &arguments.expect {
        Some(expected) => compare(expected, &json_lines(&trial, &input))?,
        None if arguments.json => json_lines(&trial, &input),
        None => printable(&text(&trial, &input, arguments.limit)),
    };
    std::io::stdout().write_all(report.as_bytes())?;
    let (rows_out, rate) = (
        trial
            .tables
            .iter()
            .map(|table| table.rows.len())
            .sum::<usize>(),
        trial.rows_in as f64 / trial.time.as_secs_f64().max(1e-9),
    );
    eprintln!(
        "{} messages, {} rows in, {rows_out} rows out, {} rejected; {rate:.0} rows per second",
        input.len(),
        trial.rows_in,
        trial.rejects.len()
    );
    if let Some(first) = trial.rejects.first().filter(|_| arguments.strict) {
        bail!(
            "line {} is rejected: {}",
            input[first.message].0,
            first.reason
        );
    }
    Ok(())
}

fn shown(message: &[u8]) -> String {
    let text = String::from_utf8_lossy(&message[..message.len().min(400)]).replace('\n', "\\n");
    if message.len() > 400 {
        format!("{text}… ({} bytes)", message.len())
    } else {
        text
    }
}

fn json_lines(trial: &Trial, input: &[(usize, Vec<u8>)]) -> String {
    let mut lines = String::new();
    for Table {
        view,
        output,
        fields,
        rows,
    } in &trial.tables
    {
        for row in rows {
            let members: Vec<String> = fields
                .iter()
                .zip(row)
                .map(|(field, value)| format!("{}:{value}", json!(field.name)))
                .collect();
            let _ = writeln!(
                lines,
                "{{\"view\":{},\"output\":{},\"row\":{{{}}}}}",
                json!(view),
                json!(output),
                members.join(",")
            );
        }
    }
    for reject in &trial.rejects {
        let _ = writeln!(
            lines,
            "{}",
            json!({ "view": reject.view, "line": input[reject.message].0, "reject": reject.reason })
        );
    }
    lines
}

fn compare(path: &Path, found: &str) -> Result<String> {
    let cure = "save it with `weirhouse try FILE --json > EXPECTED`";
    let expected = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {}; {cure}", path.display()))?;
    let expected: String = expected
        .trim_start_matches('\u{feff}')
        .lines()
        .filter(|line| !line.is_empty())
        .flat_map(|line| [line, "\n"])
        .collect();
    if expected != found {
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_secs(2))
            .diff_lines(expected.as_str(), found);
        print!(
            "{}",
            printable(
                &diff
                    .unified_diff()
                    .header(&path.display().to_string(), "this run")
                    .to_string()
            )
        );
        bail!(
            "the output differs from {}; if the new one is right, {cure}",
            path.display()
        );
    }
    Ok(format!("the output matches {}\n", path.display()))
}

fn text(trial: &Trial, input: &[(usize, Vec<u8>)], limit: usize) -> String {
    let mut text = String::new();
    let more = |count: usize| {
        if count > limit {
            format!("  … and {} more; see --limit\n", count - limit)
        } else {
            String::new()
        }
    };
    for Table {
        view,
        output,
        fields,
        rows,
    } in &trial.tables
    {
        let several = trial
            .tables
            .iter()
            .filter(|table| table.view == *view)
            .count()
            > 1;
        let _ = writeln!(
            text,
            "view {view}{}: {} rows",
            if several {
                format!(", output {output}")
            } else {
                String::new()
            },
            rows.len()
        );
        let cell = |json: &String| {
            let value = json
                .strip_prefix('"')
                .and_then(|text| text.strip_suffix('"'))
                .map_or(json.clone(), |text| text.replace("\\\"", "\""));
            if value.chars().count() > CELL_WIDTH {
                value.chars().take(CELL_WIDTH - 1).chain(['…']).collect()
            } else {
                value
            }
        };
        let header: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
        let shown = table(
            &header,
            rows.iter()
                .take(limit)
                .map(|row| row.iter().map(cell).collect()),
        );
        let _ = writeln!(text, "{shown}\n{}", more(rows.len()));
    }
    for reject in trial.rejects.iter().take(limit) {
        let ((line, message), by) = (
            &input[reject.message],
            reject
                .view
                .as_ref()
                .map_or("the decoder".into(), |view| format!("view {view}")),
        );
        let _ = writeln!(
            text,
            "line {line}, rejected by {by}: {}\n  input: {}\n",
            reject.reason.replace('\n', "\n  "),
            shown(message)
        );
    }
    text + &more(trial.rejects.len())
}
