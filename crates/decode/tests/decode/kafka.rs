//! Columns from keys and headers.

use serde_json::json;
use weirhouse_decode::{Format, Layout, Spec};
use weirhouse_model::{Message, Messages};

use crate::decode_messages;
use crate::json::with;

fn decode(spec: &Spec, key: Option<&[u8]>, headers: &[(&str, &[u8])]) -> String {
    let mut messages = Messages::default();
    messages.push(Message {
        key,
        value: Some(br#"{"n":1,"tenant":"of the value"}"#),
        ..Message::default()
    });
    for (name, value) in headers {
        messages.push_header(name.as_bytes(), value);
    }
    decode_messages(spec, &messages, None).remove(0)
}

#[test]
fn a_column_takes_the_last_header_of_its_name() {
    let options = json!({ "tenant": { "header": "x-tenant", "required": true }, "tries": { "header": "tries" } });
    let spec = with("tenant String, n UInt8, tries Nullable(Int32)", options);
    assert_eq!(
        decode(&spec, None, &[("x-tenant", b"a"), ("x-tenant", b"b")]),
        r#"1,"b",null"#
    );
    assert_eq!(
        decode(&spec, None, &[("x-tenant", b"a"), ("tries", b"\0\0\0\x03")]),
        r#"1,"a",3"#
    );
    assert!(decode(&spec, None, &[]).contains("column \"tenant\": the message has no value"));
}

#[test]
fn all_headers_fill_a_map_unless_a_path_points_into_the_value() {
    let headers: [(&str, &[u8]); 2] = [("a", b"1"), ("b", b"")];
    let as_map = with("n UInt8, _headers Map(String, String)", json!({}));
    assert_eq!(decode(&as_map, None, &headers), r#"1,{"a":"1","b":""}"#);
    let from_value = with(
        "_headers String",
        json!({ "_headers": { "path": "tenant" } }),
    );
    assert_eq!(decode(&from_value, None, &headers), r#""of the value""#);
}

#[test]
fn a_key_may_be_one_json_value_or_a_binary_number() {
    let with_key = |format, columns: &str| Spec {
        key: Some(Layout {
            format,
            columns: Some(columns.into()),
            ..Layout::default()
        }),
        ..with("n UInt8", json!({}))
    };
    assert_eq!(
        decode(
            &with_key(Format::Json, "id String"),
            Some(br#""a\"b""#),
            &[]
        ),
        r#"1,"a\"b""#
    );
    assert_eq!(
        decode(
            &with_key(Format::Raw, "id Int32"),
            Some(b"\xff\xff\xff\xfe"),
            &[]
        ),
        "1,-2"
    );
    assert!(decode(&with_key(Format::Json, "id UInt8"), Some(b"1 2"), &[]).contains("in its key"));
    assert!(
        decode(&with_key(Format::Json, "a UInt8, b UInt8"), Some(b"1"), &[])
            .contains("exactly one column")
    );
}

#[test]
fn a_reject_names_a_payload_that_is_for_another_reader() {
    let glue = [&b"\x03\x00"[..], &[7; 16], b"{}"].concat();
    let cases: [(&[u8], _); 4] = [
        (b"\x1f\x8b\x08\0\0\0\0\0", "!compressed with gzip"),
        (b"\x28\xb5\x2f\xfd\0", "!compressed with zstd"),
        (&glue, "!AWS Glue"),
        (b"\0\0\0\0\0\0\0\0\x07{}", "!Apicurio"),
    ];
    crate::check(&with("n UInt8", json!({})), &cases);
    crate::check(&crate::spec(Format::Csv, "line String", ""), &cases[..2]);
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"f","type":"double"},{"name":"n","type":"int"}]}"#;
    let starts_with_zeros = crate::decode(
        &crate::spec(Format::Avro, "n UInt8", schema),
        &[b"\0\0\0\0\0\0\0\0\xd8\x04"],
    );
    assert!(starts_with_zeros[0].starts_with("!column \"n\""));
    let needs_id = with("id UInt8", json!({}));
    assert!(
        decode(&needs_id, None, &[("apicurio.value.globalId", b"\x07")])
            .contains("Apicurio's headers")
    );
}
