//! Cuts a text file into the messages that a producer would have sent.

use crate::csv::Csv;
use crate::json::Json;
use crate::source::Source;
use crate::{Format, Framing, Layout};

/// The messages of a file, each with the number of its first line.
///
/// JSON may be lines, objects over several lines, or one array. A CSV row may span lines, and a
/// header is put before every row. Any other format gives its lines.
pub fn split_text(text: &[u8], layout: &Layout) -> Vec<(usize, Vec<u8>)> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let csv = matches!(layout.format, Format::Csv | Format::Tsv)
        .then(|| Csv::new(layout.format, &layout.csv).ok())
        .flatten();
    let is_json = layout.format == Format::Json || layout.framing == Some(Framing::JsonValues);
    let spans = match layout.format {
        _ if is_json => array_items(text).unwrap_or_else(|| spans(text, json_len)),
        _ => spans(text, |rest| {
            let mut after = rest;
            csv.as_ref()?
                .line(&mut after, &mut Vec::new())
                .ok()
                .map(|()| rest.len() - after.len())
        }),
    };
    let (mut line, mut counted) = (1, 0);
    let mut messages = spans.into_iter().filter_map(|(start, end)| {
        line += text[counted..start]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        counted = start;
        let message = text[start..end]
            .strip_suffix(b"\n")
            .unwrap_or(&text[start..end]);
        let message = message.strip_suffix(b"\r").unwrap_or(message);
        // A spreadsheet saves an empty row as its delimiters.
        let blank = csv
            .as_ref()
            .map_or(message.is_empty(), |csv| csv.is_blank(message));
        (!blank).then(|| (line, message.to_vec()))
    });
    match csv
        .as_ref()
        .filter(|csv| csv.header)
        .and_then(|_| messages.next())
    {
        Some((_, header)) => messages
            .map(|(line, row)| (line, [&header[..], b"\n", &row].concat()))
            .collect(),
        None => messages.collect(),
    }
}

/// Cuts where `len` says, or else at the end of the line.
fn spans(text: &[u8], len: impl Fn(&[u8]) -> Option<usize>) -> Vec<(usize, usize)> {
    let (mut spans, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let rest = &text[start..];
        let end = start + len(rest).unwrap_or_else(|| line_len(rest));
        spans.push((start, end));
        start = end;
    }
    spans
}

fn line_len(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1)
}

/// The lines of the value that starts on this one. A line that ends inside a string stands alone.
fn json_len(text: &[u8]) -> Option<usize> {
    let first = text[..line_len(text)].trim_ascii();
    let mut json = Json::new(text);
    (first.ends_with(b"{") || first.ends_with(b"[") || first.ends_with(b","))
        .then(|| json.skip().ok())??;
    Some(json.position() + line_len(&text[json.position()..]))
}

fn array_items(text: &[u8]) -> Option<Vec<(usize, usize)>> {
    let mut json = Json::new(text);
    let mut frame = (json.byte()? == b'[').then(|| json.enter().ok())??;
    let mut spans = Vec::new();
    while json.next_item(&mut frame).ok()? {
        let start = json.byte().map(|_| json.position())?;
        json.skip().ok()?;
        spans.push((start, json.position()));
    }
    json.end().ok().map(|()| spans)
}
