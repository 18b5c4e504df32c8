//! A decode stays within its memory limit, whatever a few bytes of input ask for.

use weirhouse_decode::{Decoded, Decoder, Format, MemoryLimit, Spec};

use crate::harness::Expected::Reject;
use crate::harness::{ORIGIN, decode, json_spec, messages, spec};

const FINAL_MIB: MemoryLimit = MemoryLimit {
    bytes: 1 << 20,
    is_final: true,
};
const PROVISIONAL_MIB: MemoryLimit = MemoryLimit {
    is_final: false,
    ..FINAL_MIB
};

fn decode_within(spec: &Spec, values: &[&[u8]], limit: MemoryLimit) -> Decoded {
    let decoder = Decoder::new(spec, None).unwrap();
    decoder
        .decode_within(&messages(values), 0..values.len(), ORIGIN, limit)
        .unwrap()
}

/// A JSON array that has the item so many times.
fn array_of(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// A number as Avro writes it.
fn avro_long(number: usize) -> Vec<u8> {
    let mut rest = number * 2;
    let mut bytes = Vec::new();
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

/// An Avro container with this many blocks of rows that take no bytes.
fn container(blocks: usize, rows_in_block: usize) -> Vec<u8> {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"v","type":"null"}]}"#;
    let sync_marker = [7; 16];

    // The header is a map of one entry.
    let mut bytes = b"Obj\x01".to_vec();
    bytes.extend(avro_long(1));
    for text in ["avro.schema", schema] {
        bytes.extend(avro_long(text.len()));
        bytes.extend(text.bytes());
    }
    bytes.extend(avro_long(0));
    bytes.extend(sync_marker);

    for _ in 0..blocks {
        bytes.extend(avro_long(rows_in_block));
        bytes.extend(avro_long(0));
        bytes.extend(sync_marker);
    }
    bytes
}

#[test]
fn a_decode_stops_before_the_first_message_that_does_not_fit() {
    let spec = json_spec("v FixedString(65536)");

    let decoded = decode_within(&spec, &[&b"{}"[..]; 1000], FINAL_MIB);

    assert_eq!(decoded.end, 15);
    assert_eq!(decoded.batch.len, 15);
    assert!(decoded.rejects.is_empty());
}

#[test]
fn a_message_that_does_not_fit_on_its_own_is_rejected_only_under_the_final_limit() {
    let wide = "FixedString(1000)";
    let nulls = array_of("null", 2000);
    let ones = array_of("1", 2000);
    let entries: Vec<String> = (0..2000).map(|key| format!(r#""{key}":"""#)).collect();
    let entries = entries.join(",");
    let cases = [
        (format!("v {wide}"), array_of("{}", 2000)),
        (format!("v Array({wide})"), format!(r#"{{"v":{nulls}}}"#)),
        (
            format!("v Map(String, {wide})"),
            format!(r#"{{"v":{{{entries}}}}}"#),
        ),
        (
            format!("v JSON(a Array({wide}))"),
            format!(r#"{{"v":{{"a":{nulls}}}}}"#),
        ),
        (
            format!("v Nested(a UInt8, b {wide})"),
            format!(r#"{{"v.a":{ones}}}"#),
        ),
    ];

    for (columns, message) in cases {
        let spec = json_spec(&columns);
        let values = [message.as_bytes(), b"{}"];

        let undecided = decode_within(&spec, &values, PROVISIONAL_MIB);
        let rejected = decode_within(&spec, &values, FINAL_MIB);

        assert_eq!(undecided.end, 0, "{columns}");
        assert!(undecided.rejects.is_empty(), "{columns}");
        assert_eq!(rejected.end, 1, "{columns}");
        assert_eq!(rejected.batch.len, 0, "{columns}");
        let reason = &rejected.rejects[0].reason;
        assert!(reason.contains("memory budget"), "{columns}: {reason}");
    }
}

#[test]
fn a_message_just_under_the_limit_is_decoded() {
    let spec = json_spec("v FixedString(1000)");
    let message = array_of("{}", 900);

    let decoded = decode_within(&spec, &[message.as_bytes()], FINAL_MIB);

    assert_eq!(decoded.batch.len, 900);
}

#[test]
fn the_blocks_of_an_avro_container_share_one_limit_on_values() {
    let spec = spec(Format::Avro, "v Nullable(UInt8)");

    let found = decode(&spec, &[&container(1, 20_000), &container(15, 20_000)]);

    assert_eq!(found[0].rows().matches("null").count(), 20_000);
    found[1].assert_is(Reject("more values than its size allows"));
}

#[test]
fn which_member_of_a_variant_gets_a_value_does_not_depend_on_the_limit() {
    // As a String it would fit, but as an array it does not.
    let columns = "v Variant(Array(Int256), String)";
    let array = array_of("1", 50_000);
    let cases = [
        (Format::Json, format!(r#"{{"v":{array}}}"#)),
        (Format::Tsv, array),
    ];

    for (format, message) in cases {
        let spec = spec(format, columns);

        let decoded = decode_within(&spec, &[message.as_bytes()], PROVISIONAL_MIB);

        assert_eq!(decoded.end, 0);
    }
}
