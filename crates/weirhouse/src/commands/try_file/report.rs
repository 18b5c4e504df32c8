//! Formats what a trial gave: as tables for a person, or as JSON lines to save and compare.

use std::time::Duration;

use serde_json::json;
use weirhouse_ops::trial::{InnerStep, OutputTable, Trial, TrialReject};
use weirhouse_transform::Stage;

use super::messages::TriedMessages;
use crate::output::{format_table, name_rejecter};

const MAX_CELL_CHARACTERS: usize = 60;
/// How many rows are shown of a step that others follow.
const PREVIEW_ROWS: usize = 3;

/// A line for each row, and then for each reject. Users keep these in files for `--expect`, so their form is fixed.
pub(super) fn to_json_lines(trial: &Trial, messages: &TriedMessages) -> String {
    let mut lines = String::new();
    for table in &trial.tables {
        for row in &table.rows {
            lines += &row_to_json(table, row);
            lines.push('\n');
        }
    }
    for reject in &trial.rejects {
        let object =
            messages.reject_to_json(reject.message, reject.view.as_deref(), &reject.reason);
        lines += &format!("{object}\n");
    }
    lines
}

fn row_to_json(table: &OutputTable, row: &[String]) -> String {
    let row = table.row_to_json(row);
    let view = json!(table.view);
    let output = json!(table.output);
    format!(r#"{{"view":{view},"output":{output},"row":{row}}}"#)
}

/// Up to `limit` rows of each table, and then up to `limit` rejects.
pub(super) fn to_text(trial: &Trial, messages: &TriedMessages, limit: usize) -> String {
    let mut text = String::new();
    for table in &trial.tables {
        text += &format!("{}: {} rows\n", table_title(trial, table), table.rows.len());
        text += &format!("{}\n", format_rows(table, limit));
        text += &format!("{}\n", note_on_omitted(table.rows.len(), limit));
    }
    for reject in trial.rejects.iter().take(limit) {
        text += &format_reject(reject, messages);
    }
    text += &note_on_omitted(trial.rejects.len(), limit);
    text
}

/// The first of the rows that a step hands on.
pub(super) fn step_preview(step: &InnerStep, rows: &OutputTable, limit: usize) -> String {
    let title = step_title(step.view.as_deref(), &step.name);
    format!(
        "after {title}:\n{}\n\n",
        format_rows(rows, limit.min(PREVIEW_ROWS))
    )
}

fn step_title(view: Option<&str>, step: &str) -> String {
    match view {
        Some(view) => format!("view {view}, step {step}"),
        None => format!("step {step}"),
    }
}

/// The output is named only if its view has several.
fn table_title(trial: &Trial, table: &OutputTable) -> String {
    let of_view = trial.tables.iter().filter(|other| other.view == table.view);
    if of_view.count() > 1 {
        format!("view {}, output {}", table.view, table.output)
    } else {
        format!("view {}", table.view)
    }
}

fn format_rows(table: &OutputTable, limit: usize) -> String {
    let header: Vec<&str> = table.fields.iter().map(|field| &*field.name).collect();
    let mut rows = Vec::new();
    for row in table.rows.iter().take(limit) {
        rows.push(row.iter().map(|json| format_cell(json)).collect());
    }
    format_table(&header, &rows)
}

/// A string loses its quotes, and a long value its end.
fn format_cell(json: &str) -> String {
    let value = match json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(string) => string.replace("\\\"", "\""),
        None => json.to_owned(),
    };
    if value.chars().count() <= MAX_CELL_CHARACTERS {
        return value;
    }
    let start: String = value.chars().take(MAX_CELL_CHARACTERS - 1).collect();
    format!("{start}…")
}

fn format_reject(reject: &TrialReject, messages: &TriedMessages) -> String {
    let place = messages.place(reject.message);
    let rejecter = name_rejecter(reject.view.as_deref(), reject.stage);
    let reason = reject.reason.replace('\n', "\n  ");
    let excerpt = messages.excerpt(reject.message);
    format!("{place}, rejected by {rejecter}: {reason}\n  input: {excerpt}\n\n")
}

/// Empty if all of the `count` items are shown.
fn note_on_omitted(count: usize, limit: usize) -> String {
    if count <= limit {
        return String::new();
    }
    format!("  … and {} more; see --limit\n", count - limit)
}

/// What each step did and took, its counters, and then the totals in one line.
pub(super) fn summary(trial: &Trial, message_count: usize) -> String {
    let mut text = String::new();
    if !trial.steps.is_empty() {
        text += &format!("{}\n", steps_table(trial, message_count));
    }
    for step in &trial.steps {
        let of_same_name = trial.steps.iter().filter(|other| other.name == step.name);
        let is_name_shared = of_same_name.count() > 1;
        let view = match &step.view {
            Some(view) if is_name_shared => format!(", in view {view}"),
            _ => String::new(),
        };
        for (name, total) in step.counts.counters.iter() {
            text += &format!("counter {name} of {}: {total}{view}\n", step.name);
        }
    }
    text + &totals(trial, message_count)
}

fn steps_table(trial: &Trial, message_count: usize) -> String {
    let undecoded = trial
        .rejects
        .iter()
        .filter(|reject| reject.stage == Stage::Decode);
    let mut rows = vec![vec![
        "decoder".to_owned(),
        message_count.to_string(),
        trial.rows_in.to_string(),
        undecoded.count().to_string(),
        microseconds_each(trial.decode_time, message_count as u64),
    ]];
    for step in &trial.steps {
        let counts = &step.counts;
        rows.push(vec![
            step_title(step.view.as_deref(), &step.name),
            counts.rows_in.to_string(),
            counts.rows_out.to_string(),
            counts.rows_rejected.to_string(),
            microseconds_each(counts.cpu_time, counts.rows_in),
        ]);
    }
    format_table(&["stage", "in", "out", "rejects", "µs for each in"], &rows)
}

fn microseconds_each(time: Duration, count: u64) -> String {
    if count == 0 {
        return "-".to_owned();
    }
    format!("{:.2}", time.as_secs_f64() * 1e6 / count as f64)
}

fn totals(trial: &Trial, message_count: usize) -> String {
    let rows_in = trial.rows_in;
    let rows_out: usize = trial.tables.iter().map(|table| table.rows.len()).sum();
    let rejected = trial.rejects.len();
    // An empty file takes no time at all.
    let seconds = trial.cpu_time.as_secs_f64().max(1e-9);
    let rate = rows_in as f64 / seconds;
    format!(
        "{message_count} messages, {rows_in} rows in, {rows_out} rows out, {rejected} rejected; {rate:.0} rows per \
         second"
    )
}
