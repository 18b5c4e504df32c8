//! Formats what a trial gave: as tables for a person, or as JSON lines to save and compare.

use serde_json::json;
use weirhouse_ops::trial::{OutputTable, Trial, TrialReject};

use super::input::InputMessage;
use crate::output::format_table;

const MAX_CELL_CHARACTERS: usize = 60;
const MAX_EXCERPT_BYTES: usize = 400;

/// A line for each row, and then for each reject. Users keep these in files for `--expect`, so their form is fixed.
pub(super) fn to_json_lines(trial: &Trial, input: &[InputMessage]) -> String {
    let mut lines = String::new();
    for table in &trial.tables {
        for row in &table.rows {
            lines += &row_to_json(table, row);
            lines.push('\n');
        }
    }
    for reject in &trial.rejects {
        let line = input[reject.message].line;
        let object = json!({ "view": reject.view, "line": line, "reject": reject.reason });
        lines += &format!("{object}\n");
    }
    lines
}

/// The values are JSON already. They are joined as text, since parsing them would round large numbers.
fn row_to_json(table: &OutputTable, row: &[String]) -> String {
    let members: Vec<String> = std::iter::zip(&table.fields, row)
        .map(|(field, value)| format!("{}:{value}", json!(field.name)))
        .collect();
    let members = members.join(",");
    let view = json!(table.view);
    let output = json!(table.output);
    format!(r#"{{"view":{view},"output":{output},"row":{{{members}}}}}"#)
}

/// Up to `limit` rows of each table, and then up to `limit` rejects.
pub(super) fn to_text(trial: &Trial, input: &[InputMessage], limit: usize) -> String {
    let mut text = String::new();
    for table in &trial.tables {
        text += &format!("{}: {} rows\n", table_title(trial, table), table.rows.len());
        text += &format!("{}\n", format_rows(table, limit));
        text += &format!("{}\n", note_on_omitted(table.rows.len(), limit));
    }
    for reject in trial.rejects.iter().take(limit) {
        text += &format_reject(reject, &input[reject.message]);
    }
    text += &note_on_omitted(trial.rejects.len(), limit);
    text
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

fn format_reject(reject: &TrialReject, message: &InputMessage) -> String {
    let rejecter = match &reject.view {
        Some(view) => format!("view {view}"),
        None => "the decoder".to_owned(),
    };
    let reason = reject.reason.replace('\n', "\n  ");
    format!(
        "line {}, rejected by {rejecter}: {reason}\n  input: {}\n\n",
        message.line,
        excerpt(&message.value)
    )
}

/// Empty if all of the `count` items are shown.
fn note_on_omitted(count: usize, limit: usize) -> String {
    if count <= limit {
        return String::new();
    }
    format!("  … and {} more; see --limit\n", count - limit)
}

/// The start of a message, on one line.
pub(super) fn excerpt(value: &[u8]) -> String {
    let start = &value[..value.len().min(MAX_EXCERPT_BYTES)];
    let text = String::from_utf8_lossy(start).replace('\n', "\\n");
    if start.len() == value.len() {
        return text;
    }
    format!("{text}… ({} bytes)", value.len())
}

/// The counts and the speed, in one line.
pub(super) fn summary(trial: &Trial, message_count: usize) -> String {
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
