//! A Dynamic column in Native: a Variant whose members the block names.
//!
//! Each block has the same members, one for each of JSON's scalars. Arrays and objects go into the shared member, where
//! each value carries its own type in ClickHouse's binary encoding. So does everything if the column allows fewer types.

use serde_json::Value as Json;
use weirhouse_types::{Cells, Dynamic, Type};

use super::{NO_MEMBER, Runs, string, varint};

/// In the order of their names, as a Variant has them.
const MEMBERS: [&str; 6] = [
    "Bool",
    "Float64",
    "Int64",
    "SharedVariant",
    "String",
    "UInt64",
];
const SHARED: usize = 3;

/// The codes of ClickHouse's binary encoding of types.
const NOTHING: u8 = 0x00;
const UINT64: u8 = 0x04;
const INT64: u8 = 0x0a;
const FLOAT64: u8 = 0x0e;
const STRING: u8 = 0x15;
const ARRAY: u8 = 0x1e;
const MAP: u8 = 0x27;
const DYNAMIC: u8 = 0x2b;
const BOOL: u8 = 0x2d;

/// A value in RowBinary, and its type in the binary encoding.
struct Encoded {
    ty: Vec<u8>,
    value: Vec<u8>,
}

fn has_own_members(max_types: u8) -> bool {
    usize::from(max_types) >= MEMBERS.len() - 1
}

pub(super) fn write_prefix(max_types: u8, out: &mut Vec<u8>) {
    let mut named = Vec::new();
    if has_own_members(max_types) {
        named = MEMBERS.to_vec();
        named.remove(SHARED);
    }
    // Version 1 has the most types that the column may get, and then the types that it has.
    out.extend(1u64.to_le_bytes());
    varint(max_types.into(), out);
    varint(named.len(), out);
    for name in named {
        string(name.as_bytes(), out);
    }
    // Each row has a discriminator of its own.
    out.extend(0u64.to_le_bytes());
}

pub(super) fn write_data(max_types: u8, pieces: &[Cells<'_>], runs: &Runs, out: &mut Vec<u8>) {
    let mut members: [Vec<u8>; MEMBERS.len()] = Default::default();
    for run in runs.as_slice() {
        let cells = pieces[run.piece()];
        for row in run.rows() {
            let value = Dynamic::read(&cells.values()[cells.span(row)]);
            let own_member = match value {
                Dynamic::Null => {
                    out.push(NO_MEMBER);
                    continue;
                }
                Dynamic::Bool(_) => 0,
                Dynamic::Float(_) => 1,
                Dynamic::Int(_) => 2,
                Dynamic::Json(_) => SHARED,
                Dynamic::String(_) => 4,
                Dynamic::UInt(_) => 5,
            };
            if has_own_members(max_types) && own_member != SHARED {
                out.push(own_member as u8);
                write_scalar(&value, &mut members[own_member]);
                continue;
            }
            out.push(if has_own_members(max_types) {
                SHARED as u8
            } else {
                0
            });
            let encoded = encode(&value);
            string(&[encoded.ty, encoded.value].concat(), &mut members[SHARED]);
        }
    }
    for member in members {
        out.extend(member);
    }
}

/// Returns its type's code.
fn write_scalar(value: &Dynamic<&[u8]>, out: &mut Vec<u8>) -> u8 {
    let (code, word) = match value {
        Dynamic::Null | Dynamic::Json(_) => return NOTHING,
        Dynamic::Bool(truth) => {
            out.push(u8::from(*truth));
            return BOOL;
        }
        Dynamic::String(text) => {
            string(text, out);
            return STRING;
        }
        Dynamic::Int(number) => (INT64, number.to_le_bytes()),
        Dynamic::UInt(number) => (UINT64, number.to_le_bytes()),
        Dynamic::Float(number) => (FLOAT64, number.to_le_bytes()),
    };
    out.extend(word);
    code
}

fn encode(value: &Dynamic<&[u8]>) -> Encoded {
    if let Dynamic::Json(text) = value {
        // The column took the text only once it had parsed.
        return encode_json(&serde_json::from_slice(text).unwrap_or_default());
    }
    let mut bytes = Vec::new();
    let code = write_scalar(value, &mut bytes);
    Encoded {
        ty: vec![code],
        value: bytes,
    }
}

fn encode_json(json: &Json) -> Encoded {
    match json {
        Json::Null => encode(&Dynamic::Null),
        Json::Bool(truth) => encode(&Dynamic::Bool(*truth)),
        Json::String(text) => encode(&Dynamic::String(text.as_bytes())),
        Json::Number(number) => {
            let integer = number
                .as_i64()
                .map(Dynamic::Int)
                .or(number.as_u64().map(Dynamic::UInt));
            encode(&integer.unwrap_or(Dynamic::Float(number.as_f64().unwrap_or(f64::NAN))))
        }
        Json::Array(items) => encode_array(&Vec::from_iter(items.iter().map(encode_json))),
        Json::Object(members) => {
            let mut bytes = Vec::new();
            varint(members.len(), &mut bytes);
            for (key, member) in members {
                let member = encode_json(member);
                string(key.as_bytes(), &mut bytes);
                bytes.extend(member.ty);
                bytes.extend(member.value);
            }
            Encoded {
                ty: vec![MAP, STRING, DYNAMIC, Type::DYNAMIC_TYPES],
                value: bytes,
            }
        }
    }
}

/// An array has its items' type if they all have the same. Otherwise each item carries its own.
fn encode_array(items: &[Encoded]) -> Encoded {
    let first_type = items.first().map_or(&[STRING][..], |item| &item.ty);
    let is_uniform = first_type != [NOTHING] && items.iter().all(|item| item.ty == first_type);
    let mut bytes = Vec::new();
    varint(items.len(), &mut bytes);
    for item in items {
        if !is_uniform {
            bytes.extend(&item.ty);
        }
        bytes.extend(&item.value);
    }
    let item_type = if is_uniform {
        first_type
    } else {
        &[DYNAMIC, Type::DYNAMIC_TYPES]
    };
    Encoded {
        ty: [&[ARRAY], item_type].concat(),
        value: bytes,
    }
}
