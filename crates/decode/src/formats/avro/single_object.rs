//! Avro's single-object encoding, which starts a datum with a marker and its schema's fingerprint.

use serde_json::{Value as Json, json};

use super::parse::{full_name, namespace_of, qualify};

const MARKER: [u8; 2] = [0xc3, 0x01];
const PRIMITIVES: [&str; 8] = [
    "null", "boolean", "int", "long", "float", "double", "bytes", "string",
];

/// The bytes before a datum of this schema.
pub(super) fn header(schema: &Json) -> Vec<u8> {
    let canonical_text = canonical_form(schema, "").to_string();
    let fingerprint = crc_64_avro(canonical_text.as_bytes());
    [&MARKER[..], &fingerprint.to_le_bytes()].concat()
}

/// The specification's 64-bit fingerprint. It runs once for each schema, so it needs no table.
fn crc_64_avro(bytes: &[u8]) -> u64 {
    const POLYNOMIAL: u64 = 0xc15d_213a_a4d7_a795;

    let mut crc = POLYNOMIAL;
    for byte in bytes {
        crc ^= u64::from(*byte);
        for _ in 0..u8::BITS {
            let is_odd = crc & 1 == 1;
            crc >>= 1;
            if is_odd {
                crc ^= POLYNOMIAL;
            }
        }
    }
    crc
}

/// The specification's Parsing Canonical Form: full names, and only the keys that shape the bytes.
///
/// The order of the keys is part of the form, so this needs `serde_json`'s `preserve_order`.
fn canonical_form(schema: &Json, namespace: &str) -> Json {
    match schema {
        Json::String(kind) if PRIMITIVES.contains(&kind.as_str()) => schema.clone(),
        Json::String(reference) => qualify(reference, namespace).into(),
        Json::Array(branches) => branches
            .iter()
            .map(|branch| canonical_form(branch, namespace))
            .collect(),
        Json::Object(_) => canonical_definition(schema, namespace),
        _ => Json::Null,
    }
}

fn canonical_definition(schema: &Json, namespace: &str) -> Json {
    let name = full_name(schema, namespace);
    match schema["type"].as_str() {
        Some(kind @ ("record" | "error")) => {
            let mut fields = Vec::new();
            for field in schema["fields"].as_array().into_iter().flatten() {
                let ty = canonical_form(&field["type"], namespace_of(&name));
                fields.push(json!({ "name": field["name"], "type": ty }));
            }
            json!({ "name": name, "type": kind, "fields": fields })
        }
        Some("enum") => json!({ "name": name, "type": "enum", "symbols": schema["symbols"] }),
        Some("fixed") => json!({ "name": name, "type": "fixed", "size": schema["size"] }),
        Some("array") => {
            let items = canonical_form(&schema["items"], namespace);
            json!({ "type": "array", "items": items })
        }
        Some("map") => {
            let values = canonical_form(&schema["values"], namespace);
            json!({ "type": "map", "values": values })
        }
        _ => canonical_form(&schema["type"], namespace),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_shapes_the_bytes_is_in_the_canonical_form() {
        let schema = json!({ "type": "record", "namespace": "a", "name": "R", "doc": "x", "fields": [
            { "type": { "type": "long", "logicalType": "timestamp-millis" }, "name": "t", "default": 0 },
            { "name": "next", "type": ["null", "R"] },
        ]});

        let canonical = canonical_form(&schema, "");

        assert_eq!(
            canonical.to_string(),
            r#"{"name":"a.R","type":"record","fields":[{"name":"t","type":"long"},{"name":"next","type":["null","a.R"]}]}"#
        );
    }
}
