//! Makes specs and messages, and says what became of each message.

use serde_json::Value;
use weirhouse_decode::{Decoder, Format, Layout, Origin, SchemaFile, SchemaLookup, Spec};
use weirhouse_model::{Message, Messages};

pub(crate) const ORIGIN: Origin<'static> = Origin {
    stream: "s",
    topic: "t",
    partition: 0,
};

/// What a message gave: its rows as [`Expected::Rows`] spells them, or why it was rejected.
#[derive(Debug, PartialEq)]
pub(crate) enum Found {
    Rows(String),
    Reject(String),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected<'a> {
    /// Each declared column's value as JSON, with `,` between columns and `;` between rows.
    Rows(&'a str),
    /// A part of the reason.
    Reject(&'a str),
}

/// A message's value, and what it must give.
pub(crate) type Case<'a> = (&'a [u8], Expected<'a>);

impl Found {
    #[track_caller]
    pub(crate) fn rows(&self) -> &str {
        match self {
            Self::Rows(rows) => rows,
            Self::Reject(reason) => panic!("it was rejected: {reason}"),
        }
    }

    #[track_caller]
    pub(crate) fn reason(&self) -> &str {
        match self {
            Self::Reject(reason) => reason,
            Self::Rows(rows) => panic!("it was not rejected: {rows:.300}"),
        }
    }

    #[track_caller]
    pub(crate) fn assert_is(&self, expected: Expected<'_>) {
        match expected {
            Expected::Rows(rows) => assert_eq!(self.rows(), rows),
            Expected::Reject(part) => {
                let reason = self.reason();
                assert!(reason.contains(part), "{reason:.300} lacks {part}");
            }
        }
    }
}

/// With no `columns`, they come from the schema.
pub(crate) fn spec(format: Format, columns: &str) -> Spec {
    let mut layout = Layout {
        format,
        ..Layout::default()
    };
    if !columns.is_empty() {
        layout.columns = Some(columns.into());
    }
    Spec {
        value: layout,
        ..Spec::default()
    }
}

pub(crate) fn spec_with_schema(format: Format, columns: &str, schema: impl ToString) -> Spec {
    let mut spec = spec(format, columns);
    spec.value.schema.push(SchemaFile {
        name: "schema".into(),
        text: schema.to_string(),
    });
    spec
}

pub(crate) fn json_spec(columns: &str) -> Spec {
    spec(Format::Json, columns)
}

/// `options` is what the config has under `[stream.column]`.
pub(crate) fn json_spec_with(columns: &str, options: Value) -> Spec {
    Spec {
        column: serde_json::from_value(options).unwrap(),
        ..json_spec(columns)
    }
}

pub(crate) fn lenient(spec: Spec) -> Spec {
    Spec {
        lenient: true,
        ..spec
    }
}

pub(crate) fn messages(values: &[&[u8]]) -> Messages {
    let mut messages = Messages::default();
    for value in values {
        messages.push(Message {
            value: Some(value),
            ..Message::default()
        });
    }
    messages
}

/// Why a decoder cannot be made for this spec.
#[track_caller]
pub(crate) fn spec_error(spec: &Spec) -> String {
    match Decoder::new(spec, None) {
        Ok(_) => panic!("the spec was accepted"),
        Err(error) => error.to_string(),
    }
}

pub(crate) fn decode(spec: &Spec, values: &[&[u8]]) -> Vec<Found> {
    decode_messages(spec, &messages(values), None)
}

/// Decodes the messages as one batch.
pub(crate) fn decode_messages(
    spec: &Spec,
    messages: &Messages,
    lookup: Option<SchemaLookup>,
) -> Vec<Found> {
    let decoder = Decoder::new(spec, lookup).unwrap();
    let decoded = decoder.decode(messages, ORIGIN).unwrap();

    let mut rows_of_message = vec![Vec::new(); messages.len()];
    for (row, message) in decoded.message_of_row.iter().enumerate() {
        let mut values = Vec::new();
        for field in decoder.declared() {
            let column = decoded.batch.columns[field].as_ref().unwrap();
            let mut json = Vec::new();
            column.cells().write_json(row, &mut json);
            values.push(String::from_utf8_lossy(&json).into_owned());
        }
        rows_of_message[*message as usize].push(values.join(","));
    }

    let mut found: Vec<Found> = rows_of_message
        .iter()
        .map(|rows| Found::Rows(rows.join(";")))
        .collect();
    for reject in decoded.rejects {
        assert!(
            rows_of_message[reject.message].is_empty(),
            "{reject:?} has rows"
        );
        found[reject.message] = Found::Reject(reject.reason);
    }
    found
}

/// Decodes the cases as one batch, so that a bad message must also leave its neighbours whole.
#[track_caller]
pub(crate) fn assert_decodes(spec: &Spec, cases: &[Case<'_>]) {
    let values: Vec<&[u8]> = cases.iter().map(|(value, _)| *value).collect();
    for (found, (_, expected)) in decode(spec, &values).iter().zip(cases) {
        found.assert_is(*expected);
    }
}

/// Decodes the JSON message `{"v":VALUE}`.
#[track_caller]
pub(crate) fn assert_decodes_v(spec: &Spec, value: &str, expected: Expected<'_>) {
    let message = format!(r#"{{"v":{value}}}"#);
    assert_decodes(spec, &[(message.as_bytes(), expected)]);
}
