//! Cuts a text file into the messages that a producer would have sent.

use std::ops::Range;

use memchr::{memchr, memchr_iter};

use super::csv::dialect::Dialect;
use crate::document::bytes::UTF8_BOM;
use crate::document::json::JsonReader;
use crate::document::source::Source;
use crate::spec::{Format, Framing, Layout};

/// The messages of a file, each with the number of its first line, from 1.
///
/// JSON may be lines, objects over several lines, or one array. A CSV row may span lines, and a
/// header is put before every row. Any other format gives its lines. Blank lines are left out, and
/// what cannot be parsed is cut at its line's end, for the decoder to reject.
pub fn split_text(text: &[u8], layout: &Layout) -> Vec<(usize, Vec<u8>)> {
    let text = text.strip_prefix(UTF8_BOM).unwrap_or(text);
    let dialect = match layout.format {
        Format::Csv | Format::Tsv => Dialect::new(layout).ok(),
        _ => None,
    };

    let spans = if layout.format == Format::Json || layout.framing == Some(Framing::JsonValues) {
        array_items(text).unwrap_or_else(|| cut(text, json_length))
    } else if let Some(dialect) = &dialect {
        cut(text, |rest| row_length(rest, dialect))
    } else {
        cut(text, line_length)
    };

    let mut messages = Vec::new();
    let mut line_number = 1;
    let mut counted_to = 0;
    for span in spans {
        line_number += memchr_iter(b'\n', &text[counted_to..span.start]).count();
        counted_to = span.start;

        let message = without_line_end(&text[span]);
        let is_blank = match &dialect {
            // A spreadsheet saves an empty row as its delimiters.
            Some(dialect) => dialect.has_only_delimiters(message),
            None => message.is_empty(),
        };
        if !is_blank {
            messages.push((line_number, message.to_vec()));
        }
    }

    if dialect.is_some() {
        let leading_lines = layout.csv.leading_lines().min(messages.len());
        let mut heading = Vec::new();
        for (_, line) in messages.drain(..leading_lines) {
            heading.extend(line);
            heading.push(b'\n');
        }
        for (_, row) in &mut messages {
            *row = [&heading[..], row].concat();
        }
    }
    messages
}

/// Cuts the text into pieces. `length` gives that of the first piece in what is left.
fn cut(text: &[u8], length: impl Fn(&[u8]) -> usize) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let end = start + length(&text[start..]);
        spans.push(start..end);
        start = end;
    }
    spans
}

fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The length of the first line, with its end.
fn line_length(text: &[u8]) -> usize {
    memchr(b'\n', text).map_or(text.len(), |end| end + 1)
}

fn row_length(text: &[u8], dialect: &Dialect) -> usize {
    let mut rest = text;
    match dialect.take_line(&mut rest, &mut Vec::new()) {
        Ok(()) => text.len() - rest.len(),
        Err(_) => line_length(text),
    }
}

/// The length of the lines of the first value.
///
/// A line goes on only if it ends as pretty-printed JSON does. So one that is cut off inside a string
/// stands alone, and does not swallow the good lines after it.
fn json_length(text: &[u8]) -> usize {
    let first_line = &text[..line_length(text)];
    let goes_on = matches!(first_line.trim_ascii().last(), Some(b'{' | b'[' | b','));
    let mut json = JsonReader::new(text);
    if goes_on && json.skip().is_ok() {
        json.position() + line_length(&text[json.position()..])
    } else {
        first_line.len()
    }
}

/// The items, if the whole text is one JSON array.
fn array_items(text: &[u8]) -> Option<Vec<Range<usize>>> {
    let mut json = JsonReader::new(text);
    if json.peek_byte() != Some(b'[') {
        return None;
    }

    let mut spans = Vec::new();
    let collected = json.read_sequence(|json| {
        let item = json.take_verbatim()?;
        let end = json.position();
        spans.push(end - item.len()..end);
        Ok(())
    });
    collected.ok()?;
    Some(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_value_may_span_lines_and_a_broken_line_stands_alone() {
        let text = b"{\"a\":\"cut\n\n{\n  \"a\": 1\n}\r\n";

        let messages = split_text(text, &Layout::default());

        let expected = [
            (1, b"{\"a\":\"cut".to_vec()),
            (3, b"{\n  \"a\": 1\n}".to_vec()),
        ];
        assert_eq!(messages, expected);
    }

    #[test]
    fn each_csv_row_gets_the_header() {
        let mut layout = Layout {
            format: Format::Csv,
            ..Layout::default()
        };
        layout.csv.header = true;

        let messages = split_text(b"a,b\n1,\"x\ny\"\n,\n2,z", &layout);

        let expected = [(2, b"a,b\n1,\"x\ny\"".to_vec()), (5, b"a,b\n2,z".to_vec())];
        assert_eq!(messages, expected);
    }
}
