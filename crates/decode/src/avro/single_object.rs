//! Avro's single-object encoding, which starts a datum with a marker and its schema's fingerprint.

use serde_json::{Value as Json, json};

use super::schema::{full_name, namespace_of, qualify};

const PRIMITIVES: [&str; 8] = [
    "null", "boolean", "int", "long", "float", "double", "bytes", "string",
];

/// The bytes before a datum of this schema.
pub(super) fn header(schema: &Json) -> Vec<u8> {
    let fingerprint = crc_64_avro(canonical(schema, "").to_string().as_bytes());
    [&[0xc3, 0x01][..], &fingerprint.to_le_bytes()].concat()
}

fn crc_64_avro(bytes: &[u8]) -> u64 {
    const POLYNOMIAL: u64 = 0xc15d_213a_a4d7_a795;
    let mut crc = POLYNOMIAL;
    for byte in bytes {
        crc ^= u64::from(*byte);
        for _ in 0..8 {
            crc = if crc & 1 == 1 {
                (crc >> 1) ^ POLYNOMIAL
            } else {
                crc >> 1
            };
        }
    }
    crc
}

/// The specification's Parsing Canonical Form: full names, and only the keys that shape the bytes, in a fixed order.
fn canonical(schema: &Json, namespace: &str) -> Json {
    let name = full_name(schema, namespace);
    match (schema, schema["type"].as_str()) {
        (Json::String(kind), _) if PRIMITIVES.contains(&kind.as_str()) => schema.clone(),
        (Json::String(defined), _) => qualify(defined, namespace).into(),
        (Json::Array(branches), _) => branches
            .iter()
            .map(|branch| canonical(branch, namespace))
            .collect(),
        (_, Some(kind @ ("record" | "error"))) => {
            let field = |field: &Json| json!({ "name": field["name"], "type": canonical(&field["type"], namespace_of(&name)) });
            let fields: Json = schema["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .map(field)
                .collect();
            json!({ "name": name, "type": kind, "fields": fields })
        }
        (_, Some("enum")) => json!({ "name": name, "type": "enum", "symbols": schema["symbols"] }),
        (_, Some("fixed")) => json!({ "name": name, "type": "fixed", "size": schema["size"] }),
        (_, Some("array")) => {
            json!({ "type": "array", "items": canonical(&schema["items"], namespace) })
        }
        (_, Some("map")) => {
            json!({ "type": "map", "values": canonical(&schema["values"], namespace) })
        }
        (Json::Object(_), _) => canonical(&schema["type"], namespace),
        _ => Json::Null,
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
        assert_eq!(
            canonical(&schema, "").to_string(),
            r#"{"name":"a.R","type":"record","fields":[{"name":"t","type":"long"},{"name":"next","type":["null","a.R"]}]}"#
        );
    }
}
