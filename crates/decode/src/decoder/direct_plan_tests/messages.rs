//! Two schemas with the same fields, one in each format, and random messages of each.

use fastrand::Rng;
use serde_json::Value as Json;

use crate::document::bytes::{encode_zigzag, write_varint};

pub(super) const AVRO_SCHEMA: &str = r#"{"type":"record","name":"R","fields":[
    {"name":"id","type":"long"},
    {"name":"small","type":["null","int"]},
    {"name":"text","type":["string","null"]},
    {"name":"seenAt","type":{"type":"long","logicalType":"timestamp-millis"}},
    {"name":"ratio","type":"double"},
    {"name":"kind","type":{"type":"enum","name":"Kind","symbols":["A","B"]}},
    {"name":"flag","type":"boolean"},
    {"name":"numbers","type":{"type":"array","items":["null","long"]}},
    {"name":"labels","type":{"type":"map","values":"string"}},
    {"name":"either","type":["null","string","long"]},
    {"name":"inner","type":["null",{"type":"record","name":"Item","fields":[
        {"name":"n","type":"int"},
        {"name":"name","type":["null","string"]},
        {"name":"tags","type":{"type":"array","items":"string"}}]}]},
    {"name":"items","type":{"type":"array","items":"Item"}}]}"#;

/// Where in [`AVRO_SCHEMA`] the record `Item` is defined.
const AVRO_ITEM: &str = "/fields/10/type/1";

pub(super) const PROTO_SCHEMA: &str = "syntax = 'proto3';
    import 'google/protobuf/timestamp.proto';
    message R {
        int64 id = 1;
        optional uint32 small = 2;
        string text = 3;
        google.protobuf.Timestamp seenAt = 4;
        double ratio = 5;
        Kind kind = 6;
        bool flag = 7;
        repeated int64 numbers = 8;
        map<string, string> labels = 9;
        oneof choice { string either = 10; int64 other = 11; }
        Item inner = 12;
        repeated Item items = 200;
    }
    message Item { int32 n = 1; optional string name = 2; repeated string tags = 3; }
    enum Kind { A = 0; B = 1; }";

/// A field number that no message of [`PROTO_SCHEMA`] has.
const UNKNOWN_FIELD: u64 = 99;

// Protobuf's wire types.
const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;

/// Most take one byte as a varint.
fn random_number(rng: &mut Rng) -> u64 {
    let bits = rng.choice([0, 3, 7, 7, 7, 14, 30]).unwrap();
    rng.u64(..1 << bits)
}

fn random_text(rng: &mut Rng) -> &'static [u8] {
    let texts = ["", "a", "12", "sixteen bytes ok", "seventeen bytes: é"];
    rng.choice(texts).unwrap().as_bytes()
}

/// Removes, inserts or replaces one byte, or now and then changes nothing.
pub(super) fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let position = rng.usize(..=bytes.len());
    if rng.usize(..2) == 1 && position < bytes.len() {
        bytes.remove(position);
    }
    if rng.bool() {
        bytes.insert(position, rng.u8(..));
    }
}

/// `schema` is [`AVRO_SCHEMA`].
pub(super) fn avro_message(schema: &Json, rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    write_avro_value(schema, schema, rng, &mut out);
    out
}

fn write_avro_value(ty: &Json, schema: &Json, rng: &mut Rng, out: &mut Vec<u8>) {
    if let Some(branches) = ty.as_array() {
        let branch = rng.usize(..branches.len());
        write_avro_long(branch, out);
        write_avro_value(&branches[branch], schema, rng, out);
        return;
    }

    match ty.as_str().or(ty["type"].as_str()).unwrap() {
        "null" => {}
        "int" | "long" => write_varint(random_number(rng), out),
        "double" => out.extend(rng.f64().to_le_bytes()),
        "boolean" => out.push(rng.u8(..2)),
        "enum" => write_avro_long(rng.usize(..2), out),
        "string" => write_avro_string(random_text(rng), out),
        "Item" => write_avro_value(schema.pointer(AVRO_ITEM).unwrap(), schema, rng, out),
        "record" => {
            for field in ty["fields"].as_array().unwrap() {
                write_avro_value(&field["type"], schema, rng, out);
            }
        }
        array_or_map => {
            let item = ty.get("items").unwrap_or(&ty["values"]);
            for _ in 0..rng.u8(..3) {
                write_avro_long(1, out);
                if array_or_map == "map" {
                    write_avro_string(random_text(rng), out);
                }
                write_avro_value(item, schema, rng, out);
            }
            write_avro_long(0, out);
        }
    }
}

fn write_avro_long(number: usize, out: &mut Vec<u8>) {
    write_varint(encode_zigzag(number as i64), out);
}

fn write_avro_string(text: &[u8], out: &mut Vec<u8>) {
    write_avro_long(text.len(), out);
    out.extend(text);
}

/// A message `R` of [`PROTO_SCHEMA`].
pub(super) fn protobuf_message(rng: &mut Rng) -> Vec<u8> {
    let fields = [1, 2, 3, 4, 5, 6, 7, 8, 8, 9, 9, 10, 11, 12, 200, 200];
    let mut out = Vec::new();
    for field in random_fields(&fields, rng) {
        match field {
            3 | 10 => write_delimited_field(field, random_text(rng), &mut out),
            4 => {
                let mut timestamp = Vec::new();
                write_varint_field(1, rng.u8(..128).into(), &mut timestamp);
                write_delimited_field(field, &timestamp, &mut out);
            }
            5 => {
                write_tag(field, FIXED64, &mut out);
                out.extend(rng.f64().to_le_bytes());
            }
            6 | 7 => write_varint_field(field, rng.u8(..2).into(), &mut out),
            8 if rng.bool() => {
                let mut packed = Vec::new();
                write_varint(rng.u8(..128).into(), &mut packed);
                write_varint(129, &mut packed);
                write_delimited_field(field, &packed, &mut out);
            }
            9 => {
                let mut entry = Vec::new();
                write_delimited_field(1, &[rng.u8(b'a'..b'c')], &mut entry);
                write_delimited_field(2, b"v", &mut entry);
                write_delimited_field(field, &entry, &mut out);
            }
            12 | 200 => write_delimited_field(field, &protobuf_item(rng), &mut out),
            _ => write_varint_field(field, random_number(rng), &mut out),
        }
    }
    out
}

fn protobuf_item(rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    for field in random_fields(&[1, 2, 3, 3], rng) {
        match field {
            1 => write_varint_field(field, random_number(rng), &mut out),
            _ => write_delimited_field(field, random_text(rng), &mut out),
        }
    }
    out
}

/// Some of these field numbers in any order, perhaps with an unknown one, and one that comes twice.
fn random_fields(known: &[u64], rng: &mut Rng) -> Vec<u64> {
    let mut fields = known.to_vec();
    fields.push(UNKNOWN_FIELD);
    if rng.u8(..5) == 0 {
        fields.push(*rng.choice(&fields).unwrap());
    }
    fields.retain(|_| rng.u8(..3) != 0);
    rng.shuffle(&mut fields);
    fields
}

fn write_tag(field: u64, wire_type: u64, out: &mut Vec<u8>) {
    write_varint((field << 3) | wire_type, out);
}

fn write_varint_field(field: u64, number: u64, out: &mut Vec<u8>) {
    write_tag(field, VARINT, out);
    write_varint(number, out);
}

fn write_delimited_field(field: u64, bytes: &[u8], out: &mut Vec<u8>) {
    write_tag(field, DELIMITED, out);
    write_varint(bytes.len() as u64, out);
    out.extend(bytes);
}
