//! Messages whose schema is not the stream's own.
//!
//! The workspace's `tests/differential.rs` has the cases in which we follow other readers.

use std::sync::Arc;

use serde_json::{Value, json};
use weirhouse_decode::{Decoder, Format, RegisteredSchema, SchemaFile, SchemaLookup, Spec};

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{
    Case, assert_decodes, decode_messages, lenient, messages, spec, spec_error, spec_with_schema,
};

/// Decodes each case behind a registry's header, which names the `writer` schema.
#[track_caller]
fn assert_decodes_framed(spec: &Spec, writer: impl ToString, cases: &[Case<'_>]) {
    let mut spec = spec.clone();
    spec.value.framed = true;
    let schema = RegisteredSchema {
        files: vec![SchemaFile {
            name: SchemaFile::REGISTERED.into(),
            text: writer.to_string(),
        }],
        format: None,
    };
    let lookup: SchemaLookup = Arc::new(move |_| Ok(schema.clone()));

    for (body, expected) in cases {
        let value = [b"\0\0\0\0\x01", *body].concat();
        let found = decode_messages(&spec, &messages(&[&value]), Some(lookup.clone()));
        found[0].assert_is(*expected);
    }
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<Value> = fields
        .iter()
        .map(|(name, ty)| json!({ "name": name, "type": ty }))
        .collect();
    json!({ "type": "record", "name": name, "fields": fields })
}

fn record_of_ints(name: &str, fields: &[&str]) -> Value {
    let fields: Vec<_> = fields.iter().map(|field| (*field, json!("int"))).collect();
    record(name, &fields)
}

fn avro(columns: &str, reader: &Value) -> Spec {
    spec_with_schema(Format::Avro, columns, reader)
}

/// For a stream whose schema nobody chose: it is only the newest of the topic's subject.
fn avro_from_registry(columns: &str, newest: &Value) -> Spec {
    let mut spec = avro(columns, newest);
    spec.value.schema[0].name = SchemaFile::REGISTERED.into();
    spec
}

#[test]
fn a_record_of_another_name_is_another_type_even_with_the_same_fields() {
    let spec = avro("", &record_of_ints("a.Order", &["id"]));
    let in_other_namespace = record_of_ints("b.Order", &["id"]);
    let refund = record_of_ints("Refund", &["id"]);

    let other_type = Reject("it is a Refund, and the stream reads a.Order");
    assert_decodes_framed(&spec, in_other_namespace, &[(b"\x02", Rows("1"))]);
    assert_decodes_framed(&spec, &refund, &[(b"\x02", other_type)]);
    assert_decodes_framed(&lenient(spec), &refund, &[(b"\x02", Rows("1"))]);
}

#[test]
fn a_stream_that_names_its_record_rejects_the_other_branches_of_a_union() {
    let mut spec = spec(Format::Avro, "id UInt8");
    spec.value.message = Some("Order".into());
    let either = json!([
        record_of_ints("Order", &["id"]),
        record_of_ints("Refund", &["id"])
    ]);

    assert_decodes_framed(
        &spec,
        either,
        &[
            (b"\0\x02", Rows("1")),
            (b"\x02\x02", Reject("it is a Refund")),
        ],
    );
}

#[test]
fn under_a_subjects_newest_schema_other_types_may_share_the_declared_columns() {
    let newest = record_of_ints("Order", &["id", "total"]);
    let refund = record_of_ints("Refund", &["id"]);
    let cases = [
        ("id UInt8", Rows("1")),
        (
            "id UInt8, total UInt8",
            Reject("no field for the column \"total\""),
        ),
        ("", Reject("the stream reads Order")),
    ];

    for (columns, expected) in cases {
        let spec = avro_from_registry(columns, &newest);

        assert_decodes_framed(&spec, &refund, &[(b"\x02", expected)]);
    }
}

#[test]
fn under_a_subjects_newest_schema_a_field_may_once_have_been_null() {
    let spec = avro_from_registry("id UInt8", &record_of_ints("Order", &["id", "total"]));
    let older = record("Order", &[("id", json!(["null", "int"]))]);

    assert_decodes_framed(&spec, older, &[(b"\0", Rows("0"))]);
}

#[test]
fn under_a_subjects_newest_schema_an_older_version_may_lack_only_a_nullable_column() {
    let newest = record_of_ints("Order", &["id", "total"]);
    let nullable = avro_from_registry("id UInt8, total Nullable(UInt8)", &newest);
    let not_nullable = avro_from_registry("id UInt8, total UInt8", &newest);
    let older = record_of_ints("Order", &["id"]);

    assert_decodes_framed(&nullable, &older, &[(b"\x02", Rows("1,null"))]);
    assert_decodes_framed(
        &not_nullable,
        &older,
        &[(b"\x02", Reject("has no field \"total\""))],
    );
}

#[test]
fn a_branch_of_a_top_level_union_may_not_leave_a_false_zero() {
    let either = json!([
        record_of_ints("Order", &["id", "total"]),
        record_of_ints("Refund", &["id"]),
    ]);
    let not_nullable = avro("id UInt8, total UInt8", &either);
    let nullable = avro("id UInt8, total Nullable(UInt8)", &either);
    let implied = avro("", &either);
    let order = b"\0\x02\x04";
    let refund = b"\x02\x02";

    assert_decodes(
        &not_nullable,
        &[
            (order, Rows("1,2")),
            (refund, Reject("no field for the column \"total\"")),
        ],
    );
    assert_decodes(&nullable, &[(refund, Rows("1,null"))]);
    assert_decodes(&implied, &[(refund, Rows(r#""{\"Refund\":{\"id\":1}}""#))]);
}

#[test]
fn a_unions_branch_can_be_named_in_a_path_or_passed_through() {
    let event = json!([
        record_of_ints("p.Opened", &["door"]),
        record_of_ints("p.Closed", &["door"])
    ]);
    let columns = "`e.door` UInt8, `e.Closed.door` Nullable(UInt8)";
    let spec = avro(columns, &record("R", &[("e", event)]));

    assert_decodes(
        &spec,
        &[(b"\0\x04", Rows("2,null")), (b"\x02\x04", Rows("2,2"))],
    );
}

#[test]
fn a_top_level_map_fills_columns_by_key_or_a_lone_column_whole() {
    let map = json!({ "type": "map", "values": "int" });
    let cases = [
        ("", Rows(r#"{"a":1}"#)),
        ("a UInt8", Rows("1")),
        ("text String", Reject("fills no column")),
    ];

    for (columns, expected) in cases {
        let spec = avro(columns, &map);

        assert_decodes(&spec, &[(b"\x02\x02a\x02\0", expected)]);
    }
}

#[test]
fn what_the_writer_lacks_fails_only_a_column_that_takes_it() {
    let reader = record_of_ints("R", &["a", "b"]);
    let writer = record_of_ints("R", &["a"]);
    let cases = [
        (
            avro("", &reader),
            Reject("has no field \"b\", and the reader's has no valid default"),
        ),
        (avro("a UInt8", &reader), Rows("1")),
        (lenient(avro("", &reader)), Rows("1,0")),
    ];

    for (spec, expected) in cases {
        assert_decodes_framed(&spec, &writer, &[(b"\x02", expected)]);
    }
}

#[test]
fn a_null_that_the_reader_lacks_needs_a_nullable_column() {
    let reader = record_of_ints("R", &["a"]);
    let writer = record("R", &[("a", json!(["null", "int"]))]);
    let implied = avro("", &reader);
    let nullable = avro("a Nullable(UInt8)", &reader);

    assert_decodes_framed(&implied, &writer, &[(b"\0", Reject("has no null here"))]);
    assert_decodes_framed(&nullable, &writer, &[(b"\0", Rows("null"))]);
}

#[test]
fn a_nested_record_that_was_renamed_without_an_alias_must_have_every_field() {
    let around = |inner: Value| record("R", &[("m", inner)]);
    let spec = avro("", &around(record_of_ints("Money", &["amount"])));
    let same_fields = around(record_of_ints("Price", &["amount"]));
    let other_fields = around(record_of_ints("Weight", &["grams"]));

    assert_decodes_framed(&spec, same_fields, &[(b"\x02", Rows(r#"{"amount":1}"#))]);
    assert_decodes_framed(&spec, other_fields, &[(b"\x02", Reject("it is a Weight"))]);
}

#[test]
fn a_renamed_record_may_have_gained_an_optional_field_and_a_default_may_be_nan() {
    let renamed = json!({ "type": "record", "name": "ConnectDefault3", "fields": [
        { "name": "a", "type": "int" },
        { "name": "b", "type": ["null", "string"], "default": null },
    ]});
    let reader = json!({ "type": "record", "name": "R", "fields": [
        { "name": "t", "type": renamed },
        { "name": "f", "type": "double", "default": "NaN" },
    ]});
    let writer = record("R", &[("t", record_of_ints("ConnectDefault2", &["a"]))]);

    let stored = Rows(r#"{"a":1,"b":null},"NaN""#);
    assert_decodes_framed(&avro("", &reader), writer, &[(b"\x02", stored)]);
}

fn record_of_enum(symbols: &[&str], default: Option<&str>) -> Value {
    let ty = json!({ "type": "enum", "name": "E", "symbols": symbols, "default": default });
    record("R", &[("e", ty)])
}

#[test]
fn a_symbol_that_the_reader_lacks_is_kept_unless_its_own_file_has_a_default() {
    let writer = record_of_enum(&["A", "NEW"], None);
    let with_default = record_of_enum(&["A"], Some("A"));
    let without_default = record_of_enum(&["A"], None);
    let cases = [
        (avro("", &with_default), r#""A""#),
        (avro("", &without_default), r#""NEW""#),
        (avro_from_registry("", &with_default), r#""NEW""#),
    ];

    for (spec, stored) in cases {
        assert_decodes_framed(&spec, &writer, &[(b"\x02", Rows(stored))]);
    }
}

fn many_names() -> Vec<String> {
    (0..3000).map(|index| format!("f{index}")).collect()
}

#[test]
fn a_record_that_many_fields_refer_to_is_resolved_once() {
    let names = many_names();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut fields = vec![("first", json!(["null", record_of_ints("Wide", &names)]))];
    fields.extend(names.iter().map(|name| (*name, json!(["null", "Wide"]))));
    let spec = avro("first String", &record("R", &fields));

    let all_null = vec![0; fields.len()];
    assert_decodes(&spec, &[(&all_null, Rows(r#""""#))]);
}

#[test]
fn a_schema_past_the_limit_on_resolution_is_refused() {
    let names = many_names();
    let union: Value = names
        .iter()
        .map(|name| record_of_ints(name, &["n"]))
        .collect();

    let error = spec_error(&avro("n UInt8", &union));

    assert!(error.contains("too many fields and branches"), "{error}");
}

#[test]
fn top_level_bytes_have_no_length_behind_a_registrys_header() {
    let strict = spec(Format::Avro, "v String");
    let without_length: Case<'_> = (b"hello", Rows(r#""hello""#));
    let with_length = b"\x02a";

    assert_decodes_framed(
        &strict,
        json!("bytes"),
        &[without_length, (with_length, Rows(r#""\u0002a""#))],
    );
    assert_decodes_framed(
        &lenient(strict),
        json!("bytes"),
        &[without_length, (with_length, Rows(r#""a""#))],
    );
}

#[test]
fn message_indexes_count_a_maps_entry_only_where_the_schema_spells_it_out() {
    let spec = spec(Format::Protobuf, "a UInt8, b UInt8");
    let inner = "message A { int32 a = 1; int32 b = 2; } message B { int32 b = 1; int32 a = 2; }";
    let spelt_out = "message MEntry { option map_entry = true; string key = 1; string value = 2; }
        repeated MEntry m = 1;";
    let of_second_nested_type = b"\x04\0\x02\x08\x01\x10\x02";

    for (map, stored) in [(spelt_out, "1,2"), ("map<string, string> m = 1;", "2,1")] {
        let writer = format!("syntax = 'proto3'; message Outer {{ {map} {inner} }}");

        assert_decodes_framed(&spec, writer, &[(of_second_nested_type, Rows(stored))]);
    }
}

#[test]
fn another_protobuf_type_is_rejected_by_name_or_for_a_column_that_it_lacks() {
    let order = "syntax = 'proto3'; message Order { int32 id = 1; int32 total = 2; }";
    let older_order = "syntax = 'proto3'; message Order { int32 id = 1; }";
    let refund = "syntax = 'proto3'; message Refund { int32 id = 1; }";
    let both = format!("{order} message Refund {{ int32 id = 1; }}");
    let columns = "id UInt8, total UInt8";
    let without_schema = spec(Format::Protobuf, columns);
    let with_both = spec_with_schema(Format::Protobuf, columns, &both);
    let with_order = spec_with_schema(Format::Protobuf, columns, order);
    let first_type = b"\0\x08\x01";
    let second_type = b"\x02\x02\x08\x01";

    let lacks_total = Reject("it is a Refund, which has no field for the column \"total\"");
    assert_decodes_framed(
        &without_schema,
        &both,
        &[(first_type, Rows("1,0")), (second_type, lacks_total)],
    );
    assert_decodes_framed(&with_both, refund, &[(first_type, lacks_total)]);
    assert_decodes_framed(
        &with_order,
        refund,
        &[(first_type, Reject("the stream reads Order"))],
    );
    assert_decodes_framed(&with_order, older_order, &[(first_type, Rows("1,0"))]);
}

#[test]
fn options_and_the_imports_that_only_they_need_do_not_keep_a_schema_from_compiling() {
    let spec = spec(Format::Protobuf, "n UInt8, e String");
    let writer = r#"syntax = "proto3"; import "confluent/meta.proto"; import "validate/validate.proto";
        option (confluent.file_meta) = { doc: "x" };
        message M { int32 n = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int8" }] },
          (validate.rules).int32.gt = 0]; E e = 2 [(confluent.field_meta).tags = "PII"]; }
        enum E { option allow_alias = true; A = 0; ALSO_A = 0; }
        service S { rpc Get(elsewhere.Request) returns (M); }"#;

    assert_decodes_framed(&spec, writer, &[(b"\0\x08\x01", Rows(r#"1,"A""#))]);
}

#[test]
fn a_column_that_the_only_schema_cannot_fill_is_refused_at_the_start() {
    let schemas = [
        (Format::Avro, record_of_ints("R", &["id"]).to_string()),
        (
            Format::Protobuf,
            "syntax = 'proto3'; message R { int32 id = 1; }".into(),
        ),
    ];

    for (format, schema) in schemas {
        let misspelt = spec_with_schema(format, "id UInt8, totl UInt8", &schema);
        let nullable = spec_with_schema(format, "ID UInt8, more Nullable(UInt8)", &schema);

        let error = spec_error(&misspelt);

        assert!(error.contains("\"totl\" names no field"), "{error}");
        assert!(Decoder::new(&lenient(misspelt), None).is_ok());
        assert!(Decoder::new(&nullable, None).is_ok());
    }
}
