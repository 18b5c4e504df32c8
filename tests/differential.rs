//! The decoder beside fastavro, Google's Protobuf package and Confluent's serializers.
//!
//! The scripts in `oracles/` print seeded cases, each with a schema, messages, and the rows that the
//! other library reads from them. `DIFFERENTIAL_CASES=N` runs more of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use weirhouse_decode::{
    Decoder, Format, Layout, Origin, RegisteredSchema, SchemaFile, SchemaLookup, Spec,
};
use weirhouse_model::{Message, Messages};

use crate::rig::{expect_success, from_hex, python_script};

/// One line of an oracle's output.
#[derive(Debug, Deserialize)]
struct Case {
    seed: u64,
    /// The stream's own schema.
    schema: String,
    /// The writer's schema, where the messages carry a registry's id.
    registered: Option<String>,
    /// Which of a Protobuf schema's message types is sent.
    message: Option<String>,
    /// The config's `framing`, or null.
    #[serde(default)]
    framing: Value,
    messages: Vec<OracleMessage>,
}

#[derive(Debug, Deserialize)]
struct OracleMessage {
    /// In hex.
    value: String,
    /// Their values are in hex.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The rows that the oracle reads, or null if it rejects the message.
    rows: Value,
}

/// What our decoder makes of a message.
enum Outcome {
    Rows(Value),
    Rejected { reason: String },
}

/// How many messages both sides read alike, and how many both reject.
#[derive(Debug, Default)]
struct Tally {
    read: usize,
    rejected: usize,
}

/// Whether an object may have fields that the oracle's lacks.
#[derive(Clone, Copy, PartialEq)]
enum ExtraFields {
    Allowed,
    Forbidden,
}

fn run_oracle(script: &str) -> Vec<Case> {
    let count = std::env::var("DIFFERENTIAL_CASES").unwrap_or("200".into());
    let output = expect_success(python_script(script).arg(&count));
    let cases: Vec<Case> = output
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len().to_string(), count);
    cases
}

fn schema_file(name: &str, text: &str) -> SchemaFile {
    SchemaFile {
        name: name.into(),
        text: text.into(),
    }
}

/// A registry that gives this schema for every id.
fn constant_registry(format: Format, text: &str) -> SchemaLookup {
    let schema = RegisteredSchema {
        files: vec![schema_file(SchemaFile::REGISTERED, text)],
        format: Some(format),
    };
    Arc::new(move |_: &_| Ok(schema.clone()))
}

fn decoder_for(format: Format, case: &Case) -> Decoder {
    let registry = case
        .registered
        .as_ref()
        .map(|text| constant_registry(format, text));
    let value = Layout {
        format,
        schema: vec![schema_file("own", &case.schema)],
        message: case.message.clone(),
        framing: serde_json::from_value(case.framing.clone()).unwrap(),
        framed: registry.is_some(),
        ..Layout::default()
    };
    let spec = Spec {
        value,
        ..Spec::default()
    };
    Decoder::new(&spec, registry).unwrap_or_else(|error| panic!("{error} for {case:?}"))
}

fn decode(decoder: &Decoder, message: &OracleMessage) -> Outcome {
    let mut messages = Messages::default();
    messages.push(Message {
        value: Some(&from_hex(&message.value)),
        ..Message::default()
    });
    for (name, value) in &message.headers {
        messages.push_header(name.as_bytes(), &from_hex(value));
    }
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };

    let mut decoded = decoder.decode(&messages, origin).unwrap();
    if let Some(failure) = decoded.rejects.pop() {
        return Outcome::Rejected {
            reason: failure.reason,
        };
    }

    let mut rows = Vec::new();
    for row in 0..decoded.batch.len {
        let mut object = Map::new();
        for index in decoder.declared() {
            let column = decoded.batch.columns[index].as_ref().unwrap();
            let mut json = Vec::new();
            column.cells().write_json(row, &mut json);
            let name = decoder.fields()[index].name.clone();
            object.insert(name, serde_json::from_slice(&json).unwrap());
        }
        rows.push(Value::Object(object));
    }
    Outcome::Rows(Value::Array(rows))
}

/// Compares as JSON, except that `1` equals `1.0`, and that an expected `{"$json": …}` stands for a
/// string of that JSON. Such a string may also have fields that only the writer's schema has.
fn agrees(found: &Value, expected: &Value, extra_fields: ExtraFields) -> bool {
    match (found, expected) {
        (Value::String(text), _) if expected.get("$json").is_some() => serde_json::from_str(text)
            .is_ok_and(|json| agrees(&json, &expected["$json"], ExtraFields::Allowed)),
        (Value::Array(found), Value::Array(expected)) => {
            let mut pairs = found.iter().zip(expected);
            found.len() == expected.len()
                && pairs.all(|(found, expected)| agrees(found, expected, extra_fields))
        }
        (Value::Object(found), Value::Object(expected)) => {
            if extra_fields == ExtraFields::Forbidden && found.len() != expected.len() {
                return false;
            }
            expected.iter().all(|(key, expected)| {
                found
                    .get(key)
                    .is_some_and(|found| agrees(found, expected, extra_fields))
            })
        }
        (Value::Number(found), Value::Number(expected)) if found.is_f64() || expected.is_f64() => {
            found.as_f64() == expected.as_f64()
        }
        _ => found == expected,
    }
}

/// Decodes every message of an oracle's cases, and panics at the first disagreement.
fn compare(format: Format, script: &str) -> Tally {
    let mut tally = Tally::default();
    for case in run_oracle(script) {
        let decoder = decoder_for(format, &case);
        for message in &case.messages {
            match decode(&decoder, message) {
                Outcome::Rows(rows) if agrees(&rows, &message.rows, ExtraFields::Forbidden) => {
                    tally.read += 1;
                }
                Outcome::Rejected { .. } if message.rows.is_null() => tally.rejected += 1,
                Outcome::Rows(rows) => disagree(&case, message, &rows.to_string()),
                Outcome::Rejected { reason } => disagree(&case, message, &reason),
            }
        }
    }
    tally
}

fn disagree(case: &Case, message: &OracleMessage, found: &str) -> ! {
    let Case { seed, schema, .. } = case;
    let OracleMessage {
        value,
        headers,
        rows,
    } = message;
    let registered = case.registered.as_deref().unwrap_or_default();
    panic!(
        "seed {seed}\nfound {found}\nexpected {rows}\nfor {value} with headers {headers:?}\n\
         schema {schema}\nregistered {registered}"
    )
}

#[test]
fn evolving_avro_schemas_resolve_as_in_fastavro() {
    let tally = compare(Format::Avro, "oracles/avro_cases.py");

    assert!(tally.read > 500, "{tally:?}");
    assert!(tally.rejected > 20, "{tally:?}");
}

#[test]
fn generated_protobuf_messages_read_as_in_googles_package() {
    let tally = compare(Format::Protobuf, "oracles/protobuf_cases.py");

    assert!(tally.read > 500, "{tally:?}");
    assert_eq!(tally.rejected, 0, "{tally:?}");
}
