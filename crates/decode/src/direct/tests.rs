//! Random columns and random messages, good and damaged, must give the same by a direct plan as by the plain way.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value as Json;
use weirhouse_model::{Message, Messages};

use super::{DIRECT_ROWS, plain_decoding};
use crate::{ColumnOptions, Decoder, Format, Layout, Origin, Path, SchemaFile, Spec};

const AVRO: &str = r#"{"type":"record","name":"R","fields":[
    {"name":"id","type":"long"}, {"name":"small","type":["null","int"]}, {"name":"text","type":["string","null"]},
    {"name":"seenAt","type":{"type":"long","logicalType":"timestamp-millis"}}, {"name":"ratio","type":"double"},
    {"name":"kind","type":{"type":"enum","name":"Kind","symbols":["A","B"]}}, {"name":"flag","type":"boolean"},
    {"name":"numbers","type":{"type":"array","items":["null","long"]}}, {"name":"labels","type":{"type":"map","values":"string"}},
    {"name":"either","type":["null","string","long"]},
    {"name":"inner","type":["null",{"type":"record","name":"Item","fields":[
        {"name":"n","type":"int"}, {"name":"name","type":["null","string"]}, {"name":"tags","type":{"type":"array","items":"string"}}]}]},
    {"name":"items","type":{"type":"array","items":"Item"}}]}"#;

const PROTO: &str = "syntax = 'proto3'; import 'google/protobuf/timestamp.proto';
    message R { int64 id = 1; optional uint32 small = 2; string text = 3; google.protobuf.Timestamp seenAt = 4; double ratio = 5;
        Kind kind = 6; bool flag = 7; repeated int64 numbers = 8; map<string, string> labels = 9;
        oneof choice { string either = 10; int64 other = 11; } Item inner = 12; repeated Item items = 200; }
    message Item { int32 n = 1; optional string name = 2; repeated string tags = 3; }
    enum Kind { A = 0; B = 1; }";

/// The ways in which a stream may declare each name.
const COLUMNS: &[(&str, &[&str])] = &[
    (
        "id",
        &[
            "Int64",
            "UInt8",
            "String",
            "Nullable(Float64)",
            "Array(UInt8)",
        ],
    ),
    ("ID", &["Int64"]),
    (
        "small",
        &[
            "Int32",
            "Nullable(Int32)",
            "Int32 DEFAULT 7",
            "Variant(String, Int32)",
        ],
    ),
    (
        "text",
        &[
            "String",
            "Nullable(String)",
            "Nullable(Int64)",
            "FixedString(20)",
        ],
    ),
    ("seen_at", &["DateTime64(3)", "Nullable(DateTime64(9))"]),
    ("ratio", &["Float64", "Float32", "Dynamic"]),
    ("kind", &["String", "Enum8('A' = 1, 'B' = 2)"]),
    ("flag", &["Bool", "UInt8"]),
    (
        "numbers",
        &[
            "Array(Int64)",
            "Array(Nullable(String))",
            "String",
            "Tuple(Int64, Int64)",
        ],
    ),
    (
        "labels",
        &["Map(String, String)", "String", "Tuple(a String)"],
    ),
    ("either", &["Nullable(String)", "Dynamic"]),
    ("choice", &["String"]),
    (
        "inner",
        &[
            "Tuple(n Int32, name String, tags Array(String))",
            "Tuple(name Nullable(String), lacking UInt8)",
            "Tuple(lacking UInt8)",
            "String",
        ],
    ),
    ("`inner.n`", &["Int32", "Nullable(Int32)"]),
    ("inner_name", &["String"]),
    (
        "items",
        &[
            "Array(Tuple(tags Array(String), N Int64))",
            "Nested(n Int32, name Nullable(String))",
            "Array(String)",
            "Array(Tuple(name String))",
        ],
    ),
    ("names", &["Array(Nullable(String))"]),
    ("lacking", &["UInt8", "String DEFAULT 'x'"]),
];

fn layout(format: Format, columns: &str, schema: &str) -> Layout {
    Layout {
        format,
        columns: Some(columns.into()),
        schema: vec![SchemaFile {
            name: "schema".into(),
            text: schema.into(),
        }],
        ..Layout::default()
    }
}

fn random_decoder(format: Format, schema: &str, rng: &mut Rng) -> Option<Decoder> {
    let mut columns = Vec::new();
    let mut options = BTreeMap::new();
    for (name, types) in COLUMNS {
        if rng.u8(..4) != 0 {
            continue;
        }
        columns.push(format!("{name} {}", rng.choice(*types)?));
        let own = ColumnOptions {
            path: (*name == "names").then(|| Path::Dotted("items[*].name".into())),
            required: rng.choice([None, None, None, None, Some(true), Some(false)])?,
            ..ColumnOptions::default()
        };
        if own.path.is_some() || own.required.is_some() {
            options.insert(name.trim_matches('`').to_owned(), own);
        }
    }
    let spec = Spec {
        value: layout(format, &columns.join(", "), schema),
        column: options,
        lenient: rng.u8(..4) == 0,
        ..Spec::default()
    };
    let mut decoder = Decoder::new(&spec, None).ok()?;
    let read = Vec::from_iter(decoder.declared().filter(|_| rng.u8(..5) != 0));
    decoder.read_only(read).unwrap();
    Some(decoder)
}

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn random_number(rng: &mut Rng) -> u64 {
    let bits = rng.choice([0, 3, 7, 7, 7, 14, 30]).unwrap();
    rng.u64(..1 << bits)
}

fn random_text(rng: &mut Rng) -> &'static str {
    rng.choice(["", "a", "12", "sixteen bytes ok", "seventeen bytes: é"])
        .unwrap()
}

fn write_avro(ty: &Json, root: &Json, rng: &mut Rng, out: &mut Vec<u8>) {
    let long = |number: usize, out: &mut Vec<u8>| varint(number as u64 * 2, out);
    if let Some(branches) = ty.as_array() {
        let branch = rng.usize(..branches.len());
        long(branch, out);
        return write_avro(&branches[branch], root, rng, out);
    }
    match ty.as_str().or(ty["type"].as_str()).unwrap() {
        "null" => {}
        "int" | "long" => varint(random_number(rng), out),
        "double" => out.extend(rng.f64().to_le_bytes()),
        "boolean" => out.push(rng.u8(..2)),
        "enum" => long(rng.usize(..2), out),
        "string" => {
            let text = random_text(rng);
            long(text.len(), out);
            out.extend(text.as_bytes());
        }
        "Item" => write_avro(&root["fields"][10]["type"][1], root, rng, out),
        "record" => {
            for field in ty["fields"].as_array().unwrap() {
                write_avro(&field["type"], root, rng, out);
            }
        }
        collection => {
            for _ in 0..rng.u8(..3) {
                long(1, out);
                if collection == "map" {
                    write_avro(&"string".into(), root, rng, out);
                }
                write_avro(ty.get("items").unwrap_or(&ty["values"]), root, rng, out);
            }
            long(0, out);
        }
    }
}

fn write_sized(number: u64, bytes: &[u8], out: &mut Vec<u8>) {
    varint(number << 3 | 2, out);
    varint(bytes.len() as u64, out);
    out.extend(bytes);
}

/// Fields in any order, of which some are unknown or come twice.
fn random_numbers(mut numbers: Vec<u64>, rng: &mut Rng) -> Vec<u64> {
    numbers.push(99);
    if rng.u8(..5) == 0 {
        numbers.push(*rng.choice(&numbers).unwrap());
    }
    numbers.retain(|_| rng.u8(..3) != 0);
    rng.shuffle(&mut numbers);
    numbers
}

fn protobuf_item(rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    for number in random_numbers(vec![1, 2, 3, 3], rng) {
        if number == 1 {
            out.push(8);
            varint(random_number(rng), &mut out);
        } else {
            write_sized(number, random_text(rng).as_bytes(), &mut out);
        }
    }
    out
}

fn protobuf_message(rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    for number in random_numbers(
        vec![1, 2, 3, 4, 5, 6, 7, 8, 8, 9, 9, 10, 11, 12, 200, 200],
        rng,
    ) {
        match number {
            3 | 10 => write_sized(number, random_text(rng).as_bytes(), &mut out),
            4 => write_sized(number, &[8, rng.u8(..128)], &mut out),
            5 => {
                out.push(5 << 3 | 1);
                out.extend(rng.f64().to_le_bytes());
            }
            6 | 7 => out.extend([(number << 3) as u8, rng.u8(..2)]),
            8 if rng.bool() => write_sized(number, &[rng.u8(..128), 0x81, 1], &mut out),
            9 => write_sized(number, &[10, 1, rng.u8(b'a'..b'c'), 18, 1, b'v'], &mut out),
            12 | 200 => write_sized(number, &protobuf_item(rng), &mut out),
            _ => {
                varint(number << 3, &mut out);
                varint(random_number(rng), &mut out);
            }
        }
    }
    out
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let position = rng.usize(..=bytes.len());
    let end = bytes.len().min(position + rng.usize(..2));
    bytes.splice(position..end, rng.bool().then(|| rng.u8(..)));
}

/// All that a decode tells its caller.
fn outcome(decoder: &Decoder, messages: &Messages) -> String {
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };
    let decoded = decoder.decode(messages, origin).unwrap();
    let mut json = Vec::new();
    for column in decoded.batch.columns.iter().flatten() {
        for row in 0..column.len() {
            column.cells().write_json(row, &mut json);
            json.push(b' ');
        }
        json.push(b'\n');
    }
    let json = String::from_utf8_lossy(&json);
    format!(
        "{json}{:?}\n{:?}\n{:?}",
        decoded.message_of_row, decoded.has_values, decoded.failures
    )
}

fn assert_both_ways_agree(
    format: Format,
    schema: &str,
    random_message: impl Fn(&mut Rng) -> Vec<u8>,
) {
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let Some(decoder) = random_decoder(format, schema, &mut rng) else {
            continue;
        };
        let mut messages = Messages::default();
        for _ in 0..20 {
            let mut bytes = random_message(&mut rng);
            if rng.u8(..4) == 0 {
                damage(&mut bytes, &mut rng);
            }
            messages.push(Message {
                value: Some(&bytes),
                ..Message::default()
            });
        }
        let plain = plain_decoding(|| outcome(&decoder, &messages));
        assert_eq!(outcome(&decoder, &messages), plain, "seed {seed}");
    }
    assert!(
        DIRECT_ROWS.get() > 3000,
        "only {} rows were read directly",
        DIRECT_ROWS.get()
    );
}

#[test]
fn avro_gives_the_same_rows_and_rejects_both_ways() {
    let schema: Json = serde_json::from_str(AVRO).unwrap();
    assert_both_ways_agree(Format::Avro, AVRO, |rng| {
        let mut bytes = Vec::new();
        write_avro(&schema, &schema, rng, &mut bytes);
        bytes
    });
}

#[test]
fn protobuf_gives_the_same_rows_and_rejects_both_ways() {
    assert_both_ways_agree(Format::Protobuf, PROTO, protobuf_message);
}

#[test]
fn two_records_whose_names_differ_only_in_case_give_the_same_both_ways() {
    let schema = r#"{"type":"record","name":"R","fields":[
        {"name":"user","type":{"type":"record","name":"A","fields":[{"name":"id","type":"int"}]}},
        {"name":"User","type":{"type":"record","name":"B","fields":[{"name":"name","type":"string"}]}}]}"#;
    let spec = Spec {
        value: layout(Format::Avro, "`user.id` Int32, `user.name` String", schema),
        ..Spec::default()
    };
    let decoder = Decoder::new(&spec, None).unwrap();
    let mut messages = Messages::default();
    messages.push(Message {
        value: Some(b"\x0e\x02x"),
        ..Message::default()
    });
    assert_eq!(
        outcome(&decoder, &messages),
        plain_decoding(|| outcome(&decoder, &messages))
    );
}
