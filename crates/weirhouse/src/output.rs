//! Formats a command's results and errors, and writes the results to stdout.
//!
//! Once the reader has gone, as `head` does, output is dropped. The command still does its work, and its exit code
//! says how that went.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde::Serialize;
use weirhouse_transform::Stage;

static HAS_READER_GONE: AtomicBool = AtomicBool::new(false);

/// Escapes control characters other than line ends, so that text from a message, a plugin or a server cannot steer the
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether stdout's reader has gone, so that a command which would print for ever can end.
pub(crate) fn has_reader_gone() -> bool {
    HAS_READER_GONE.load(Ordering::Relaxed)
}

/// Prints bytes as they are.
pub(crate) fn print_raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(bytes.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            HAS_READER_GONE.store(true, Ordering::Relaxed);
            Ok(())
        }
        result => Ok(result?),
    }
}

/// Prints text, made [`printable`], and a line end.
pub(crate) fn print_line(text: impl AsRef<str>) -> Result<()> {
    print_raw(printable(text.as_ref()) + "\n")
}

/// Prints a value as one line of JSON.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value)?;
    print_raw(json + "\n")
}

/// An error and its causes as a line for stderr.
pub(crate) fn error_line(error: &anyhow::Error) -> String {
    printable(&format!("error: {error:#}\n"))
}

/// Makes one error of several, whose [`error_line`] reads as if each had been printed in turn.
pub(crate) fn join_errors(messages: &[String]) -> anyhow::Error {
    anyhow::anyhow!(messages.join("\n\nerror: "))
}

/// Who rejects a row, in words that follow "by". A step's reason names the step.
pub(crate) fn name_rejecter(view: Option<&str>, stage: Stage) -> String {
    match view {
        Some(view) => format!("view {view}"),
        None if stage == Stage::Plugin => "the stream".to_owned(),
        None => "the decoder".to_owned(),
    }
}

/// Aligns rows under a header and a rule. The last line has no line end.
pub(crate) fn format_table(header: &[&str], rows: &[Vec<String>]) -> String {
    let mut widths: Vec<usize> = header.iter().map(|title| title.chars().count()).collect();
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    let rule: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
    let mut lines = vec![format_row(header, &widths), format_row(&rule, &widths)];
    lines.extend(rows.iter().map(|row| format_row(row, &widths)));
    lines.join("\n")
}

fn format_row(cells: &[impl AsRef<str>], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, width) in cells.iter().zip(widths) {
        line += &format!("  {:width$}", cell.as_ref());
    }
    line.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_line_ends_are_kept() {
        assert_eq!(printable("é\x1b[2J\r\n"), "é\\u{1b}[2J\\r\n");
    }

    #[test]
    fn a_column_is_as_wide_as_its_widest_cell() {
        let rows = [vec!["clicks".to_owned(), "7".to_owned()]];

        let table = format_table(&["view", "lag"], &rows);

        assert_eq!(table, "  view    lag\n  ──────  ───\n  clicks  7");
    }
}
