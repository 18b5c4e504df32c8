//! `weirhouse verify`: compares a range of Kafka with a view's tables and dead letters.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;
use weirhouse_ops::verify::{Difference, ReadProgress, Report, Verifier, VerifyOptions};

use super::progress::ProgressDisplay;
use super::ranges::RangeOptions;
use super::topic_access::shell_word;
use crate::config::Config;
use crate::output::{format_table, print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse verify clicks
  weirhouse verify clicks --from 24h --rate 100000 --json";

/// How many of a difference's offsets the text shows.
const SHOWN_OFFSETS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The name of the view
    view: String,

    /// The view's stream. It is needed if several have a view of that name
    #[arg(long)]
    stream: Option<String>,

    #[command(flatten)]
    ranges: RangeOptions,

    /// Read at most N messages a second, to spare Kafka and ClickHouse [default: no limit]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,

    /// Do not compare this column, as when its reference data has changed since. Give it once for each
    #[arg(long = "ignore-column", value_name = "NAME")]
    ignored_columns: Vec<String>,

    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let index = config.choose_stream(arguments.stream.as_deref(), Some(&arguments.view))?;
    let stream = &config.streams[index];
    let choice = arguments.ranges.to_choice(stream)?;
    let connections = config.connect()?;

    let options = VerifyOptions {
        rate: arguments.rate,
        ignored_columns: arguments.ignored_columns.clone(),
    };
    let verifier = Verifier::new(
        &connections,
        &config.streams,
        stream,
        &arguments.view,
        options,
    )
    .map_err(|errors| config.explain_all(index, &errors))?;
    let mut display = ProgressDisplay::new("verifying")?;
    let show = move |progress: ReadProgress| display.show(progress.done, progress.total);
    let report = verifier
        .verify(&choice, show)
        .map_err(|error| config.explain(index, &error))?;

    if arguments.json {
        print_as_json(&report)?;
    } else {
        print_as_text(&report, arguments)?;
    }
    if report.has_compared_nothing() {
        bail!("none of the view's tables can be verified");
    }
    if !report.agrees() {
        let rows: u64 = report
            .differences
            .iter()
            .map(|difference| difference.rows)
            .sum();
        bail!("{rows} rows differ");
    }
    Ok(())
}

fn print_as_json(report: &Report) -> Result<()> {
    let ranges = report.differing_ranges();
    let mut object = serde_json::to_value(report)?;
    object["agrees"] = json!(report.agrees());
    object["differing_ranges"] = ranges.iter().map(ToString::to_string).collect();
    print_json(&object)
}

fn print_as_text(report: &Report, arguments: &Arguments) -> Result<()> {
    print_line(format!("view {} of stream {}", report.view, report.stream))?;
    if !report.has_compared_nothing() {
        print_line(format!(
            "{}\n\n{}",
            ranges_table(report),
            tables_table(report)
        ))?;
    }
    if !report.differences.is_empty() {
        print_line(format!("\nDifferences:\n{}", differences_table(report)))?;
        let kinds: BTreeSet<_> = report
            .differences
            .iter()
            .map(|difference| difference.kind)
            .collect();
        for kind in kinds {
            print_line(format!("  {}: {}", kind.name(), kind.meaning()))?;
        }
    }
    if !report.unproven.is_empty() {
        print_line("\nNot proven:")?;
        for doubt in &report.unproven {
            print_line(format!("  {doubt}"))?;
        }
    }

    if let Some(command) = repair_command(report, arguments) {
        print_line(format!(
            "\nIf the view is right as it is now, this mends them:\n  {command}"
        ))?;
    }
    if !report.agrees() {
        return Ok(());
    }
    if report.partitions.is_empty() {
        return print_line(
            "\nThe view has stored no message of that range, so there was nothing to compare.",
        );
    }
    print_line("\nKafka, the tables and the dead letters agree.")
}

fn ranges_table(report: &Report) -> String {
    let mut rows = Vec::new();
    for range in &report.partitions {
        rows.push(vec![
            range.topic.clone(),
            range.partition.to_string(),
            range.from.to_string(),
            range.to.to_string(),
            range.messages.to_string(),
            or_dash(range.filtered),
            range.dead_letters.to_string(),
        ]);
    }
    let header = [
        "topic",
        "partition",
        "from",
        "to",
        "messages",
        "filtered",
        "dead letters",
    ];
    format_table(&header, &rows)
}

fn tables_table(report: &Report) -> String {
    let mut rows = Vec::new();
    for table in report.tables.iter().filter(|table| table.is_compared()) {
        rows.push(vec![
            table.table.clone(),
            table.method.to_owned(),
            table.rows_given.to_string(),
            table.rows_stored.to_string(),
            table.rows_replaced.to_string(),
        ]);
    }
    format_table(
        &["table", "compared by", "rows given", "stored", "replaced"],
        &rows,
    )
}

fn differences_table(report: &Report) -> String {
    let mut rows = Vec::new();
    for difference in &report.differences {
        rows.push(vec![
            or_dash(difference.table.as_ref()),
            difference.kind.name().to_owned(),
            difference.rows.to_string(),
            or_dash(difference.topic.as_ref()),
            or_dash(difference.partition),
            or_dash(difference.from),
            or_dash(difference.to),
            first_offsets(difference),
        ]);
    }
    let header = [
        "table",
        "kind",
        "rows",
        "topic",
        "partition",
        "from",
        "to",
        "offsets",
    ];
    format_table(&header, &rows)
}

fn first_offsets(difference: &Difference) -> String {
    let shown = difference.offsets.iter().take(SHOWN_OFFSETS);
    let mut words: Vec<String> = shown.map(ToString::to_string).collect();
    if difference.offsets.len() > SHOWN_OFFSETS {
        words.push("…".to_owned());
    }
    words.join(" ")
}

/// `None` if nothing differs, or a table has no offsets to repair it by.
fn repair_command(report: &Report, arguments: &Arguments) -> Option<String> {
    let ranges = report.differing_ranges();
    if ranges.is_empty() || !report.has_offsets_everywhere() {
        return None;
    }
    let mut command = format!(
        "weirhouse view repair {}",
        shell_word(Path::new(&report.view))
    );
    if let Some(stream) = &arguments.stream {
        command += &format!(" --stream {}", shell_word(Path::new(stream)));
    }
    for range in ranges {
        command += &format!(" --range {range}");
    }
    Some(command)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
