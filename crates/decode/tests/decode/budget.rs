//! A decode stays within its memory limit, whatever a few bytes of input ask for.

use weirhouse_decode::{Decoded, Decoder, Format, MemoryLimit, Origin, Spec};
use weirhouse_model::{Message, Messages};

use crate::{decode, spec};

const MIB: usize = 1 << 20;

fn decode_within(spec: &Spec, values: &[&[u8]], is_final: bool) -> Decoded {
    let mut messages = Messages::default();
    for value in values {
        messages.push(Message {
            value: Some(value),
            ..Message::default()
        });
    }
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };
    let limit = MemoryLimit {
        bytes: MIB,
        is_final,
    };
    let decoder = Decoder::new(spec, None).unwrap();
    decoder
        .decode_within(&messages, 0..values.len(), origin, limit)
        .unwrap()
}

fn repeated(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// A number as Avro writes it.
fn long(number: usize) -> Vec<u8> {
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
    let marker = [7; 16];
    let mut bytes = b"Obj\x01".to_vec();
    bytes.extend(long(1));
    for text in ["avro.schema", schema] {
        bytes.extend(long(text.len()));
        bytes.extend(text.bytes());
    }
    bytes.extend(long(0));
    bytes.extend(marker);
    for _ in 0..blocks {
        bytes.extend(long(rows_in_block));
        bytes.extend(long(0));
        bytes.extend(marker);
    }
    bytes
}

#[test]
fn a_decode_stops_before_the_first_message_that_does_not_fit() {
    let spec = spec(Format::Json, "v FixedString(65536)", "");
    let decoded = decode_within(&spec, &[&b"{}"[..]; 1000], true);
    assert_eq!(decoded.end, 15);
    assert_eq!(decoded.batch.len, 15);
    assert!(decoded.failures.is_empty());
}

#[test]
fn a_message_that_does_not_fit_on_its_own_is_rejected_only_under_the_final_limit() {
    let wide = "FixedString(1000)";
    let entries: Vec<String> = (0..2000).map(|key| format!(r#""{key}":"""#)).collect();
    let cases = [
        (format!("v {wide}"), repeated("{}", 2000)),
        (
            format!("v Array({wide})"),
            format!(r#"{{"v":{}}}"#, repeated("null", 2000)),
        ),
        (
            format!("v Map(String, {wide})"),
            format!(r#"{{"v":{{{}}}}}"#, entries.join(",")),
        ),
        (
            format!("v JSON(a Array({wide}))"),
            format!(r#"{{"v":{{"a":{}}}}}"#, repeated("null", 2000)),
        ),
        (
            format!("v Nested(a UInt8, b {wide})"),
            format!(r#"{{"v.a":{}}}"#, repeated("1", 2000)),
        ),
    ];
    for (columns, message) in cases {
        let spec = spec(Format::Json, &columns, "");
        let values = [message.as_bytes(), b"{}"];

        let undecided = decode_within(&spec, &values, false);
        assert_eq!(
            (undecided.end, undecided.failures.len()),
            (0, 0),
            "{columns}"
        );

        let rejected = decode_within(&spec, &values, true);
        assert_eq!((rejected.end, rejected.batch.len), (1, 0), "{columns}");
        assert!(
            rejected.failures[0].reason.contains("memory budget"),
            "{columns}"
        );
    }
}

#[test]
fn a_message_just_under_the_limit_is_decoded() {
    let spec = spec(Format::Json, "v FixedString(1000)", "");
    let decoded = decode_within(&spec, &[repeated("{}", 900).as_bytes()], true);
    assert_eq!(decoded.batch.len, 900);
}

#[test]
fn the_blocks_of_an_avro_container_share_one_limit_on_values() {
    let spec = spec(Format::Avro, "v Nullable(UInt8)", "");
    let results = decode(&spec, &[&container(1, 20_000), &container(15, 20_000)]);
    assert_eq!(results[0].matches("null").count(), 20_000);
    assert!(
        results[1].contains("more values than its size allows"),
        "{:.100}",
        results[1]
    );
}

#[test]
fn which_member_of_a_variant_gets_a_value_does_not_depend_on_the_limit() {
    let columns = "v Variant(Array(Int256), String)";
    let array = repeated("1", 50_000);
    for (format, message) in [
        (Format::Json, format!(r#"{{"v":{array}}}"#)),
        (Format::Tsv, array),
    ] {
        let decoded = decode_within(&spec(format, columns, ""), &[message.as_bytes()], false);
        assert_eq!(decoded.end, 0);
    }
}
