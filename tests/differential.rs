//! The decoder beside fastavro, Google's Protobuf package and Confluent's serializers, on seeded schemas and messages.
//!
//! `DIFFERENTIAL_CASES=N` runs more of them.

use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use weirhouse_decode::{
    Decoder, Format, Layout, Origin, RegisteredSchema, SchemaFile, SchemaLookup, Spec,
};
use weirhouse_model::{Message, Messages};

use crate::rig::*;

fn cases(script: &str) -> Vec<Value> {
    let count = std::env::var("DIFFERENTIAL_CASES").unwrap_or("200".into());
    let mut python = Command::new(xtask::tools::python_tools().unwrap().join("python"));
    python
        .args(["-W", "ignore"])
        .arg(xtask::tools::root().join("tests/oracles").join(script))
        .arg(&count);
    let cases = Vec::from_iter(
        output(&mut python, true)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    );
    assert_eq!(cases.len().to_string(), count);
    cases
}

fn decoder(format: Format, case: &Value) -> Decoder {
    let file = |name: &str, text: &str| SchemaFile {
        name: name.into(),
        text: text.into(),
    };
    let lookup = case["registered"].as_str().map(|text| {
        let schema = RegisteredSchema {
            files: vec![file(SchemaFile::REGISTERED, text)],
            format: Some(format),
        };
        Arc::new(move |_: &_| Ok(schema.clone())) as SchemaLookup
    });
    let value = Layout {
        format,
        schema: vec![file("own", case["schema"].as_str().unwrap())],
        message: case["message"].as_str().map(String::from),
        framing: serde_json::from_value(case["framing"].clone()).unwrap(),
        framed: lookup.is_some(),
        ..Layout::default()
    };
    let spec = Spec {
        value,
        ..Spec::default()
    };
    Decoder::new(&spec, lookup).unwrap_or_else(|error| panic!("{error} for {case}"))
}

/// The message's rows, or why it is rejected.
fn decode(decoder: &Decoder, message: &Value) -> Result<Value, String> {
    let mut messages = Messages::default();
    messages.push(Message {
        value: Some(&from_hex(message["value"].as_str().unwrap())),
        ..Message::default()
    });
    for (name, value) in message["headers"].as_object().into_iter().flatten() {
        messages.push_header(name.as_bytes(), &from_hex(value.as_str().unwrap()));
    }
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };
    let mut decoded = decoder.decode(&messages, origin).unwrap();
    if let Some(failure) = decoded.failures.pop() {
        return Err(failure.reason);
    }
    let cell = |column: usize, row: usize| {
        let mut json = Vec::new();
        decoded.batch.columns[column]
            .as_ref()
            .unwrap()
            .cells()
            .write_json(row, &mut json);
        (
            decoder.fields()[column].name.clone(),
            serde_json::from_slice::<Value>(&json).unwrap(),
        )
    };
    let row = |row| Value::from_iter(decoder.declared().map(|column| cell(column, row)));
    Ok((0..decoded.batch.len).map(row).collect())
}

/// `{"$json": …}` stands for a String of that JSON, which may also have fields that only the writer's schema has.
fn agrees(found: &Value, expected: &Value, may_have_more: bool) -> bool {
    match (found, expected) {
        (Value::String(text), _) if expected.get("$json").is_some() => {
            serde_json::from_str(text).is_ok_and(|json| agrees(&json, &expected["$json"], true))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found
                    .iter()
                    .zip(expected)
                    .all(|pair| agrees(pair.0, pair.1, may_have_more))
        }
        (Value::Object(found), Value::Object(expected)) => {
            let has = |(key, value)| {
                found
                    .get(key)
                    .is_some_and(|own| agrees(own, value, may_have_more))
            };
            (may_have_more || found.len() == expected.len()) && expected.iter().all(has)
        }
        (Value::Number(found), Value::Number(expected)) if found.is_f64() || expected.is_f64() => {
            found.as_f64() == expected.as_f64()
        }
        _ => found == expected,
    }
}

/// Returns how many messages both sides read, and how many both reject.
fn compare(format: Format, script: &str) -> (usize, usize) {
    let mut read = 0;
    let mut rejected = 0;
    for case in cases(script) {
        let decoder = decoder(format, &case);
        for message in case["messages"].as_array().unwrap() {
            match decode(&decoder, message) {
                Ok(rows) if agrees(&rows, &message["rows"], false) => read += 1,
                Err(_) if message["rows"].is_null() => rejected += 1,
                found => panic!(
                    "seed {}\nfound {}\nfor {message}\nschema {}\nregistered {}",
                    case["seed"],
                    found.unwrap_or_else(Value::from),
                    case["schema"].as_str().unwrap(),
                    case["registered"].as_str().unwrap_or_default()
                ),
            }
        }
    }
    (read, rejected)
}

#[test]
fn evolving_avro_schemas_resolve_as_in_fastavro() {
    let (read, rejected) = compare(Format::Avro, "avro_cases.py");
    assert!(
        read > 500 && rejected > 20,
        "{read} read, {rejected} rejected"
    );
}

#[test]
fn generated_protobuf_messages_read_as_in_googles_package() {
    let (read, rejected) = compare(Format::Protobuf, "protobuf_cases.py");
    assert!(
        read > 500 && rejected == 0,
        "{read} read, {rejected} rejected"
    );
}
