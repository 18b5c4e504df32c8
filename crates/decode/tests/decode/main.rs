//! The decoder alone: users' reported faults, the limits, and seeded comparisons.

mod binary;
mod budget;
mod json;
mod kafka;
mod options;
mod resolution;
mod shapes;
mod text;

use weirhouse_decode::{Decoder, Format, Layout, Origin, SchemaFile, SchemaLookup, Spec};
use weirhouse_model::{Message, Messages};

fn spec(format: Format, columns: &str, schema: &str) -> Spec {
    let schema = (!schema.is_empty()).then(|| SchemaFile {
        name: "schema".into(),
        text: schema.into(),
    });
    let columns = (!columns.is_empty()).then(|| columns.into());
    Spec {
        value: Layout {
            format,
            columns,
            schema: Vec::from_iter(schema),
            ..Layout::default()
        },
        ..Spec::default()
    }
}

fn messages(values: &[&[u8]]) -> Messages {
    let mut messages = Messages::default();
    for value in values {
        messages.push(Message {
            value: Some(value),
            ..Message::default()
        });
    }
    messages
}

fn decode(spec: &Spec, values: &[&[u8]]) -> Vec<String> {
    decode_messages(spec, &messages(values), None)
}

/// Each message's rows as JSON, with `;` between rows, or `!` and why it is rejected.
fn decode_messages(spec: &Spec, messages: &Messages, lookup: Option<SchemaLookup>) -> Vec<String> {
    let decoder = Decoder::new(spec, lookup).unwrap();
    let decoded = decoder
        .decode(
            messages,
            Origin {
                stream: "s",
                topic: "t",
                partition: 0,
            },
        )
        .unwrap();
    let mut results = vec![Vec::new(); messages.len()];
    for (row, message) in decoded.message_of_row.iter().enumerate() {
        let out = &mut results[*message as usize];
        for at in decoder.declared() {
            out.extend((!out.is_empty()).then_some(if at == 0 { b';' } else { b',' }));
            decoded.batch.columns[at]
                .as_ref()
                .unwrap()
                .cells()
                .write_json(row, out);
        }
    }
    decoded.failures.iter().for_each(|failure| {
        results[failure.message].extend(format!("!{}", failure.reason).bytes())
    });
    results
        .iter()
        .map(|bytes| String::from_utf8_lossy(bytes).into())
        .collect()
}

/// A result that starts with `!` need only be part of the reason.
#[track_caller]
fn assert_fits(found: &str, wanted: &str) {
    let fits = match wanted.strip_prefix('!') {
        Some(part) => found.starts_with('!') && found.contains(part),
        None => found == wanted,
    };
    assert!(fits, "{found:.300} is not {wanted}");
}

/// Decodes the messages as one batch.
#[track_caller]
fn check(spec: &Spec, cases: &[(&[u8], &str)]) {
    let results = decode(spec, &cases.iter().map(|case| case.0).collect::<Vec<_>>());
    for ((_, wanted), found) in cases.iter().zip(results) {
        assert_fits(&found, wanted);
    }
}
