//! Messages whose schema is not the stream's own. `tests/differential.rs` has the cases in which we follow others.

use std::sync::Arc;

use serde_json::{Value, json};
use weirhouse_decode::{Decoder, Format, RegisteredSchema, SchemaFile, SchemaLookup, Spec};

use crate::{assert_fits, decode_messages, messages, spec};

/// Each body goes behind a registry's header, which names the `writer` schema.
#[track_caller]
fn check_framed(mut spec: Spec, writer: impl ToString, cases: &[(&[u8], &str)]) {
    spec.value.framed = true;
    let schema = RegisteredSchema {
        files: vec![SchemaFile {
            name: SchemaFile::REGISTERED.into(),
            text: writer.to_string(),
        }],
        format: None,
    };
    let lookup: SchemaLookup = Arc::new(move |_| Ok(schema.clone()));
    for (body, wanted) in cases {
        let message = [b"\0\0\0\0\x01", *body].concat();
        assert_fits(
            &decode_messages(&spec, &messages(&[&message]), Some(lookup.clone()))[0],
            wanted,
        );
    }
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = Vec::from_iter(
        fields
            .iter()
            .map(|(name, ty)| json!({ "name": name, "type": ty })),
    );
    json!({ "type": "record", "name": name, "fields": fields })
}

fn ints(name: &str, fields: &[&str]) -> Value {
    record(
        name,
        &Vec::from_iter(fields.iter().map(|field| (*field, json!("int")))),
    )
}

fn avro(columns: &str, reader: &Value) -> Spec {
    spec(Format::Avro, columns, &reader.to_string())
}

fn lenient(spec: Spec) -> Spec {
    Spec {
        lenient: true,
        ..spec
    }
}

#[test]
fn a_record_of_another_name_is_another_type_even_with_the_same_fields() {
    let order = avro("", &ints("a.Order", &["id"]));
    check_framed(order.clone(), ints("b.Order", &["id"]), &[(b"\x02", "1")]);
    check_framed(
        order.clone(),
        ints("Refund", &["id"]),
        &[(b"\x02", "!it is a Refund, and the stream reads a.Order")],
    );
    check_framed(lenient(order), ints("Refund", &["id"]), &[(b"\x02", "1")]);

    let mut named = spec(Format::Avro, "id UInt8", "");
    named.value.message = Some("Order".into());
    let either = json!([ints("Order", &["id"]), ints("Refund", &["id"])]);
    check_framed(
        named,
        either,
        &[(b"\0\x02", "1"), (b"\x02\x02", "!it is a Refund")],
    );
}

#[test]
fn under_a_subjects_newest_schema_other_types_may_share_the_declared_columns() {
    let newest = |columns| {
        let mut spec = avro(columns, &ints("Order", &["id", "total"]));
        spec.value.schema[0].name = SchemaFile::REGISTERED.into();
        spec
    };
    let refund = ints("Refund", &["id"]);
    check_framed(newest("id UInt8"), &refund, &[(b"\x02", "1")]);
    check_framed(
        newest("id UInt8, total UInt8"),
        &refund,
        &[(b"\x02", "!no field for the column \"total\"")],
    );
    check_framed(newest(""), &refund, &[(b"\x02", "!the stream reads Order")]);

    let once_optional = record("Order", &[("id", json!(["null", "int"]))]);
    check_framed(newest("id UInt8"), &once_optional, &[(b"\0", "0")]);

    let older = ints("Order", &["id"]);
    check_framed(
        newest("id UInt8, total Nullable(UInt8)"),
        &older,
        &[(b"\x02", "1,null")],
    );
    check_framed(
        newest("id UInt8, total UInt8"),
        &older,
        &[(b"\x02", "!has no field \"total\"")],
    );
}

#[test]
fn a_branch_of_a_top_level_union_may_not_leave_a_false_zero() {
    let either = json!([ints("Order", &["id", "total"]), ints("Refund", &["id"])]);
    crate::check(
        &avro("id UInt8, total UInt8", &either),
        &[
            (b"\0\x02\x04", "1,2"),
            (b"\x02\x02", "!no field for the column \"total\""),
        ],
    );
    crate::check(
        &avro("id UInt8, total Nullable(UInt8)", &either),
        &[(b"\x02\x02", "1,null")],
    );
    crate::check(
        &avro("", &either),
        &[(b"\x02\x02", r#""{\"Refund\":{\"id\":1}}""#)],
    );
}

#[test]
fn a_unions_branch_can_be_named_in_a_path_or_passed_through() {
    let schema = record(
        "R",
        &[(
            "e",
            json!([ints("p.Opened", &["door"]), ints("p.Closed", &["door"])]),
        )],
    );
    let columns = "`e.door` UInt8, `e.Closed.door` Nullable(UInt8)";
    crate::check(
        &avro(columns, &schema),
        &[(b"\0\x04", "2,null"), (b"\x02\x04", "2,2")],
    );
}

#[test]
fn a_top_level_map_fills_columns_by_key_or_a_lone_column_whole() {
    let map = json!({ "type": "map", "values": "int" });
    let message = b"\x02\x02a\x02\0";
    crate::check(&avro("", &map), &[(message, r#"{"a":1}"#)]);
    crate::check(&avro("a UInt8", &map), &[(message, "1")]);
    crate::check(&avro("text String", &map), &[(message, "!fills no column")]);
}

#[test]
fn what_the_writer_lacks_fails_only_a_column_that_takes_it() {
    let reader = ints("R", &["a", "b"]);
    let writer = ints("R", &["a"]);
    check_framed(
        avro("", &reader),
        &writer,
        &[(
            b"\x02",
            "!has no field \"b\", and the reader's has no valid default",
        )],
    );
    check_framed(avro("a UInt8", &reader), &writer, &[(b"\x02", "1")]);
    check_framed(lenient(avro("", &reader)), &writer, &[(b"\x02", "1,0")]);

    let optional = record("R", &[("a", json!(["null", "int"]))]);
    check_framed(
        avro("", &writer),
        &optional,
        &[(b"\0", "!has no null here")],
    );
    check_framed(
        avro("a Nullable(UInt8)", &writer),
        &optional,
        &[(b"\0", "null")],
    );
}

#[test]
fn a_nested_record_that_was_renamed_without_an_alias_must_have_every_field() {
    let around = |inner: Value| record("R", &[("m", inner)]);
    let reader = avro("", &around(ints("Money", &["amount"])));
    check_framed(
        reader.clone(),
        around(ints("Price", &["amount"])),
        &[(b"\x02", r#"{"amount":1}"#)],
    );
    check_framed(
        reader,
        around(ints("Weight", &["grams"])),
        &[(b"\x02", "!it is a Weight")],
    );
}

#[test]
fn a_renamed_record_may_have_gained_an_optional_field_and_a_default_may_be_nan() {
    let mut newer = ints("ConnectDefault3", &["a"]);
    let optional = json!({ "name": "b", "type": ["null", "string"], "default": null });
    newer["fields"].as_array_mut().unwrap().push(optional);
    let mut reader = record("R", &[("t", newer), ("f", json!("double"))]);
    reader["fields"][1]["default"] = json!("NaN");
    let writer = record("R", &[("t", ints("ConnectDefault2", &["a"]))]);
    check_framed(
        avro("", &reader),
        writer,
        &[(b"\x02", r#"{"a":1,"b":null},"NaN""#)],
    );
}

#[test]
fn a_symbol_that_the_reader_lacks_is_kept_unless_its_own_file_has_a_default() {
    let with_enum = |symbols: &[&str], default: Option<&str>| {
        record(
            "R",
            &[(
                "e",
                json!({ "type": "enum", "name": "E", "symbols": symbols, "default": default }),
            )],
        )
    };
    let writer = with_enum(&["A", "NEW"], None);
    let mut with_default = avro("", &with_enum(&["A"], Some("A")));
    check_framed(with_default.clone(), &writer, &[(b"\x02", r#""A""#)]);
    check_framed(
        avro("", &with_enum(&["A"], None)),
        &writer,
        &[(b"\x02", r#""NEW""#)],
    );
    with_default.value.schema[0].name = SchemaFile::REGISTERED.into();
    check_framed(with_default, &writer, &[(b"\x02", r#""NEW""#)]);
}

#[test]
fn a_record_that_many_fields_refer_to_is_resolved_once_and_a_schema_past_the_limit_is_refused() {
    let names = Vec::from_iter((0..3000).map(|index| format!("f{index}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut fields = vec![("first", json!(["null", ints("Wide", &names)]))];
    fields.extend(names.iter().map(|name| (*name, json!(["null", "Wide"]))));
    crate::check(
        &avro("first String", &record("R", &fields)),
        &[(&[0; 3001], r#""""#)],
    );

    let union = Value::from_iter(names.iter().map(|name| ints(name, &["n"])));
    let error = Decoder::new(&avro("n UInt8", &union), None).err().unwrap();
    assert!(
        error.cause.contains("too many fields and branches"),
        "{error}"
    );
}

#[test]
fn top_level_bytes_have_no_length_behind_a_registrys_header() {
    let bytes = spec(Format::Avro, "v String", "");
    check_framed(
        bytes.clone(),
        json!("bytes"),
        &[(b"hello", r#""hello""#), (b"\x02a", r#""\u0002a""#)],
    );
    check_framed(
        lenient(bytes),
        json!("bytes"),
        &[(b"hello", r#""hello""#), (b"\x02a", r#""a""#)],
    );
}

#[test]
fn message_indexes_count_a_maps_entry_only_where_the_schema_spells_it_out() {
    let inner = "message A { int32 a = 1; int32 b = 2; } message B { int32 b = 1; int32 a = 2; }";
    let entry = "message MEntry { option map_entry = true; string key = 1; string value = 2; } repeated MEntry m = 1;";
    let columns = spec(Format::Protobuf, "a UInt8, b UInt8", "");
    let second_nested = b"\x04\0\x02\x08\x01\x10\x02";
    for (map, row) in [(entry, "1,2"), ("map<string, string> m = 1;", "2,1")] {
        let schema = format!("syntax = 'proto3'; message Outer {{ {map} {inner} }}");
        check_framed(columns.clone(), schema, &[(second_nested, row)]);
    }
}

#[test]
fn another_protobuf_type_is_rejected_by_name_or_for_a_column_that_it_lacks() {
    const ORDER: &str = "syntax = 'proto3'; message Order { int32 id = 1; int32 total = 2; }";
    const REFUND: &str = "syntax = 'proto3'; message Refund { int32 id = 1; }";
    let both = format!("{ORDER} message Refund {{ int32 id = 1; }}");
    let columns = |schema: &str| spec(Format::Protobuf, "id UInt8, total UInt8", schema);
    let lacks_total = "!it is a Refund, which has no field for the column \"total\"";
    check_framed(
        columns(""),
        &both,
        &[(b"\0\x08\x01", "1,0"), (b"\x02\x02\x08\x01", lacks_total)],
    );
    check_framed(columns(&both), REFUND, &[(b"\0\x08\x01", lacks_total)]);
    check_framed(
        columns(ORDER),
        REFUND,
        &[(b"\0\x08\x01", "!the stream reads Order")],
    );
    check_framed(
        columns(ORDER),
        REFUND.replace("Refund", "Order"),
        &[(b"\0\x08\x01", "1,0")],
    );
}

#[test]
fn options_and_the_imports_that_only_they_need_do_not_keep_a_schema_from_compiling() {
    let schema = r#"syntax = "proto3"; import "confluent/meta.proto"; import "validate/validate.proto";
        option (confluent.file_meta) = { doc: "x" };
        message M { int32 n = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int8" }] },
          (validate.rules).int32.gt = 0]; E e = 2 [(confluent.field_meta).tags = "PII"]; }
        enum E { option allow_alias = true; A = 0; ALSO_A = 0; }
        service S { rpc Get(elsewhere.Request) returns (M); }"#;
    check_framed(
        spec(Format::Protobuf, "n UInt8, e String", ""),
        schema,
        &[(b"\0\x08\x01", r#"1,"A""#)],
    );
}

#[test]
fn a_column_that_the_only_schema_cannot_fill_is_refused_at_the_start() {
    let schemas = [
        (Format::Avro, ints("R", &["id"]).to_string()),
        (
            Format::Protobuf,
            "syntax = 'proto3'; message R { int32 id = 1; }".into(),
        ),
    ];
    for (format, schema) in schemas {
        let misspelt = spec(format, "id UInt8, totl UInt8", &schema);
        let error = Decoder::new(&misspelt, None).err().unwrap();
        assert!(error.cause.contains("\"totl\" names no field"), "{error}");
        assert!(Decoder::new(&lenient(misspelt), None).is_ok());
        assert!(
            Decoder::new(
                &spec(format, "ID UInt8, more Nullable(UInt8)", &schema),
                None
            )
            .is_ok()
        );
    }
}
