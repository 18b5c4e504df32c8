//! The raw format: a message, or each line or JSON value of it, is the value of one column.

use weirhouse_types::{Builder, Value};

use super::misdirected::ensure_uncompressed;
use super::registry::header::PartMetadata;
use crate::document::bytes::strip_bom;
use crate::document::json::JsonReader;
use crate::fill::rows::Rows;
use crate::fill::untyped::push_untyped;
use crate::reject::Outcome;
use crate::spec::Framing;

pub(super) fn decode(
    bytes: &[u8],
    framing: Option<Framing>,
    metadata: &PartMetadata<'_>,
    rows: &mut Rows<'_>,
) -> Outcome {
    match framing {
        Some(Framing::Lines) => add_lines(bytes, rows),
        Some(Framing::JsonValues) => add_json_values(bytes, rows),
        _ => add_row(rows, |column| {
            push_untyped(column, bytes, metadata.registry_header)
        }),
    }
}

/// As in ClickHouse's LineAsString, an empty line is a row. Unlike there, a CR before the LF is left out.
fn add_lines(bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    ensure_uncompressed(bytes)?;
    for line in strip_bom(bytes)?.split_inclusive(|byte| *byte == b'\n') {
        let text = match line {
            [text @ .., b'\r', b'\n'] | [text @ .., b'\n'] => text,
            unended => unended,
        };
        add_row(rows, |column| column.push(Value::Text(text)))?;
    }
    Ok(())
}

/// As in ClickHouse's JSONAsString, the values may have commas between them, and brackets around them all.
fn add_json_values(bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut json = JsonReader::new(strip_bom(bytes)?);
    json.read_sequence(|json| {
        let text = json.take_verbatim()?;
        add_row(rows, |column| column.push(Value::Text(text)))
    })
}

/// Adds a row, whose one column `push` fills.
fn add_row(rows: &mut Rows<'_>, push: impl FnOnce(&mut Builder) -> Outcome) -> Outcome {
    let name = rows.plan().name(0);
    rows.add(|builders, _| push(&mut builders[0]).map_err(|error| error.within(name)))
}
