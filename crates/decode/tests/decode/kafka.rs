//! Columns from keys and headers, and payloads that are for another reader.

use serde_json::json;
use weirhouse_decode::{Format, Layout, Spec};
use weirhouse_model::{Message, Messages};

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{
    Case, Found, assert_decodes, decode, decode_messages, json_spec, json_spec_with, spec,
    spec_with_schema,
};

const VALUE: &[u8] = br#"{"n":1,"tenant":"of the value"}"#;

/// Decodes [`VALUE`] with this key and these headers.
fn decode_record(spec: &Spec, key: Option<&[u8]>, headers: &[(&str, &[u8])]) -> Found {
    let mut messages = Messages::default();
    messages.push(Message {
        key,
        value: Some(VALUE),
        ..Message::default()
    });
    for (name, value) in headers {
        messages.push_header(name.as_bytes(), value);
    }
    decode_messages(spec, &messages, None).remove(0)
}

#[test]
fn a_column_takes_the_last_header_of_its_name() {
    let options = json!({
        "tenant": { "header": "x-tenant", "required": true },
        "tries": { "header": "tries" },
    });
    let spec = json_spec_with("tenant String, n UInt8, tries Nullable(Int32)", options);

    let repeated = decode_record(&spec, None, &[("x-tenant", b"a"), ("x-tenant", b"b")]);
    let binary = decode_record(&spec, None, &[("x-tenant", b"a"), ("tries", b"\0\0\0\x03")]);
    let missing = decode_record(&spec, None, &[]);

    repeated.assert_is(Rows(r#"1,"b",null"#));
    binary.assert_is(Rows(r#"1,"a",3"#));
    missing.assert_is(Reject("column \"tenant\": the message has no value"));
}

#[test]
fn all_headers_fill_a_map_unless_a_path_points_into_the_value() {
    let headers: [(&str, &[u8]); 2] = [("a", b"1"), ("b", b"")];
    let as_map = json_spec("n UInt8, _headers Map(String, String)");
    let with_path = json_spec_with(
        "_headers String",
        json!({ "_headers": { "path": "tenant" } }),
    );

    let from_kafka = decode_record(&as_map, None, &headers);
    let from_value = decode_record(&with_path, None, &headers);

    from_kafka.assert_is(Rows(r#"1,{"a":"1","b":""}"#));
    from_value.assert_is(Rows(r#""of the value""#));
}

#[test]
fn a_key_may_be_one_json_value_or_a_binary_number() {
    let cases: [(Format, &str, Case<'_>); 4] = [
        (
            Format::Json,
            "id String",
            (br#""a\"b""#, Rows(r#"1,"a\"b""#)),
        ),
        (Format::Raw, "id Int32", (b"\xff\xff\xff\xfe", Rows("1,-2"))),
        (Format::Json, "id UInt8", (b"1 2", Reject("in its key"))),
        (
            Format::Json,
            "a UInt8, b UInt8",
            (b"1", Reject("exactly one column")),
        ),
    ];

    for (format, columns, (key, expected)) in cases {
        let mut spec = json_spec("n UInt8");
        spec.key = Some(Layout {
            format,
            columns: Some(columns.into()),
            ..Layout::default()
        });

        let found = decode_record(&spec, Some(key), &[]);

        found.assert_is(expected);
    }
}

#[test]
fn a_reject_names_the_compression_of_a_payload() {
    let cases: [Case<'_>; 2] = [
        (b"\x1f\x8b\x08\0\0\0\0\0", Reject("compressed with gzip")),
        (b"\x28\xb5\x2f\xfd\0", Reject("compressed with zstd")),
    ];

    assert_decodes(&json_spec("n UInt8"), &cases);
    assert_decodes(&spec(Format::Csv, "line String"), &cases);
}

#[test]
fn a_reject_names_the_header_of_another_registry() {
    let spec = json_spec("n UInt8");
    let of_glue = [&b"\x03\x00"[..], &[7; 16], b"{}"].concat();
    let of_apicurio = b"\0\0\0\0\0\0\0\0\x07{}";

    assert_decodes(
        &spec,
        &[
            (&of_glue, Reject("AWS Glue")),
            (of_apicurio, Reject("Apicurio")),
        ],
    );
}

#[test]
fn a_reject_names_apicurios_kafka_headers() {
    let spec = json_spec("id UInt8");

    let found = decode_record(&spec, None, &[("apicurio.value.globalId", b"\x07")]);

    found.assert_is(Reject("Apicurio's headers"));
}

#[test]
fn a_bad_value_is_not_blamed_on_bytes_that_only_look_like_a_header() {
    let schema = json!({ "type": "record", "name": "R", "fields": [
        { "name": "f", "type": "double" },
        { "name": "n", "type": "int" },
    ]});
    let spec = spec_with_schema(Format::Avro, "n UInt8", schema);

    let found = decode(&spec, &[b"\0\0\0\0\0\0\0\0\xd8\x04"]);

    let reason = found[0].reason();
    assert!(reason.starts_with("column \"n\""), "{reason}");
}
