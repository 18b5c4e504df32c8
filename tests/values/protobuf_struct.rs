//! Encodes JSON as a `google.protobuf.Struct`, which carries any value without a schema of its own.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use xtask::wire::varint;

// Protobuf's wire types.
const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const LENGTH_DELIMITED: u8 = 2;

// The field numbers of `Value`.
const NULL_VALUE: u8 = 1;
const NUMBER_VALUE: u8 = 2;
const STRING_VALUE: u8 = 3;
const BOOL_VALUE: u8 = 4;
const STRUCT_VALUE: u8 = 5;
const LIST_VALUE: u8 = 6;

// The field numbers of `Struct`, of its entries, and of `ListValue`.
const STRUCT_FIELDS: u8 = 1;
const ENTRY_KEY: u8 = 1;
const ENTRY_VALUE: u8 = 2;
const LIST_VALUES: u8 = 1;

/// A number of more characters than this goes as a string, since a double might not hold it.
const LONGEST_NUMBER: usize = 12;

pub(super) fn encode_object(json: &str) -> Vec<u8> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap();
    let mut encoded = Vec::new();
    for (key, value) in members {
        let mut entry = delimited(ENTRY_KEY, key.as_bytes());
        entry.extend(delimited(ENTRY_VALUE, &encode_value(value.get())));
        encoded.extend(delimited(STRUCT_FIELDS, &entry));
    }
    encoded
}

fn encode_array(json: &str) -> Vec<u8> {
    let items: Vec<&RawValue> = serde_json::from_str(json).unwrap();
    items
        .iter()
        .flat_map(|item| delimited(LIST_VALUES, &encode_value(item.get())))
        .collect()
}

fn encode_value(json: &str) -> Vec<u8> {
    match json.as_bytes()[0] {
        b'n' => vec![tag(NULL_VALUE, VARINT), 0],
        b't' | b'f' => vec![tag(BOOL_VALUE, VARINT), u8::from(json == "true")],
        b'"' => {
            let text: String = serde_json::from_str(json).unwrap();
            delimited(STRING_VALUE, text.as_bytes())
        }
        b'{' => delimited(STRUCT_VALUE, &encode_object(json)),
        b'[' => delimited(LIST_VALUE, &encode_array(json)),
        _ if json.len() > LONGEST_NUMBER => delimited(STRING_VALUE, json.as_bytes()),
        _ => {
            let number: f64 = json.parse().unwrap();
            let mut encoded = vec![tag(NUMBER_VALUE, FIXED_64)];
            encoded.extend(number.to_le_bytes());
            encoded
        }
    }
}

fn tag(field: u8, wire_type: u8) -> u8 {
    field << 3 | wire_type
}

fn delimited(field: u8, content: &[u8]) -> Vec<u8> {
    let mut encoded = vec![tag(field, LENGTH_DELIMITED)];
    varint(content.len() as u64, &mut encoded);
    encoded.extend(content);
    encoded
}
