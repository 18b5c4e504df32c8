//! Values that other loaders are known to store wrongly or to stall on, each through Kafka into a
//! real table.

use crate::rig::Rig;

/// A stream with the one column `v`, some messages, and what must become of them.
#[derive(Default)]
struct Case<'a> {
    column_type: &'a str,
    /// More of the stream's keys.
    keys: &'a str,
    /// The text of a file named `schema`.
    schema: &'a str,
    messages: Vec<Vec<u8>>,
    /// The value of `v` in each row, in order.
    stored: &'a [&'a str],
    dead_letters: usize,
}

#[track_caller]
fn check(case: Case<'_>) {
    let Case {
        column_type, keys, ..
    } = case;
    let rig = Rig::new(1);
    rig.folder.write("schema", case.schema);
    rig.create_table(
        "v",
        &format!("v {column_type}, _offset UInt64, _row UInt32"),
    );
    rig.configure_stream(&format!(
        "columns = \"v {column_type}\"\n{keys}\nview = [{{ name = 'v' }}]"
    ));
    rig.produce(&case.messages);

    rig.catch_up();

    let rows = rig.query("SELECT v FROM v ORDER BY _offset, _row");
    assert_eq!(rows, case.stored.join("\n"), "{column_type} {keys}");
    assert_eq!(
        rig.count_dead_letters(),
        case.dead_letters,
        "{column_type} {keys}"
    );
    assert_eq!(rig.committed(), case.messages.len() as i64);
}

/// A message `{"v":…}` for each value.
fn json(values: &[&str]) -> Vec<Vec<u8>> {
    values
        .iter()
        .map(|value| format!(r#"{{"v":{value}}}"#).into_bytes())
        .collect()
}

fn verbatim(messages: &[&[u8]]) -> Vec<Vec<u8>> {
    messages.iter().map(|message| message.to_vec()).collect()
}

#[test]
fn json_times_are_stored_as_meant_or_rejected() {
    check(Case {
        column_type: "DateTime64(3, 'UTC')",
        messages: json(&[
            r#""2024-03-10T14:00:00.250+02:00""#,
            r#""2024-03-10T12:00:00.25Z""#,
            r#""2024-03-10 12:00:00.007""#,
        ]),
        stored: &[
            "2024-03-10 12:00:00.250",
            "2024-03-10 12:00:00.250",
            "2024-03-10 12:00:00.007",
        ],
        ..Case::default()
    });
    check(Case {
        column_type: "DateTime('UTC')",
        messages: json(&[r#""0007-05-05 00:00:00""#]),
        dead_letters: 1,
        ..Case::default()
    });
}

#[test]
fn json_numbers_are_stored_as_meant_or_rejected() {
    // A double would round both.
    check(Case {
        column_type: "UInt64",
        messages: json(&["18446744073709551615", "9007199254740993"]),
        stored: &["18446744073709551615", "9007199254740993"],
        ..Case::default()
    });

    // A cast would wrap these round.
    check(Case {
        column_type: "Int64",
        messages: json(&["18446744073709551615"]),
        dead_letters: 1,
        ..Case::default()
    });
    check(Case {
        column_type: "UInt8",
        messages: json(&["300", "-1"]),
        dead_letters: 2,
        ..Case::default()
    });

    // Decimals as Kafka Connect writes them.
    check(Case {
        column_type: "Decimal(9, 2)",
        keys: "column.v = { encoding = 'base64', scale = 2 }",
        messages: json(&[r#""B88=""#, r#""/2o=""#]),
        stored: &["19.99", "-1.5"],
        ..Case::default()
    });
}

#[test]
fn json_objects_strings_and_arrays_are_stored_as_meant_or_rejected() {
    check(Case {
        column_type: "UInt8",
        keys: "column.v.path = 'v.size.w'",
        messages: json(&[r#"{"size":{"w":4}}"#]),
        stored: &["4"],
        ..Case::default()
    });

    // An object, half of a surrogate pair, and an escape that is cut short.
    check(Case {
        column_type: "String",
        messages: json(&[r#"{"k":[1,2]}"#, r#""a\ud83e""#, r#""a\u12""#]),
        stored: &[r#"{"k":[1,2]}"#, "a\u{fffd}"],
        dead_letters: 1,
        ..Case::default()
    });

    check(Case {
        column_type: "Array(String)",
        messages: json(&["null"]),
        stored: &["[]"],
        ..Case::default()
    });

    // One message with two rows.
    check(Case {
        column_type: "UInt8",
        messages: verbatim(&[br#"[{"v":1},{"v":2}]"#]),
        stored: &["1", "2"],
        ..Case::default()
    });
}

/// The schema of a record whose one field is `v`.
fn avro_schema(field_type: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{{"name":"v","type":{field_type}}}]}}"#)
}

#[test]
fn avro_values_are_stored_as_meant_or_rejected() {
    let keys = "format = 'avro'\nschema = 'schema'";

    // Milliseconds into a column of nanoseconds, and then a message that is cut short.
    check(Case {
        column_type: "DateTime64(9, 'UTC')",
        keys,
        schema: &avro_schema(r#"{"type":"long","logicalType":"timestamp-millis"}"#),
        messages: verbatim(&[b"\xf6\xb9\xdf\x83\xc5\x63", b"\xf6"]),
        stored: &["2024-03-10 12:00:00.123000000"],
        dead_letters: 1,
    });

    // Each branch of a union.
    check(Case {
        column_type: "Nullable(String)",
        keys,
        schema: &avro_schema(r#"["null","string","int"]"#),
        messages: verbatim(&[b"\0", b"\x02\x04hi", b"\x04\x0e"]),
        stored: &["\\N", "hi", "7"],
        ..Case::default()
    });
}

fn protobuf_schema(fields: &str) -> String {
    format!("syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; message R {{ {fields} }}")
}

#[test]
fn protobuf_values_are_stored_as_meant() {
    let keys = "format = 'protobuf'\nschema = 'schema'";

    check(Case {
        column_type: "DateTime64(9, 'UTC')",
        keys,
        schema: &protobuf_schema("google.protobuf.Timestamp v = 1;"),
        messages: verbatim(&[b"\x0a\x08\x08\xc0\xc1\xb6\xaf\x06\x10\x05"]),
        stored: &["2024-03-10 12:00:00.000000005"],
        ..Case::default()
    });

    // Protobuf leaves zeros out, so an empty message is a row, and an empty item is an element.
    check(Case {
        column_type: "Int32",
        keys,
        schema: &protobuf_schema("int32 v = 1;"),
        messages: verbatim(&[b"\x08\x2a", b""]),
        stored: &["42", "0"],
        ..Case::default()
    });
    check(Case {
        column_type: "Array(Int32)",
        keys: &format!("{keys}\ncolumn.v.path = 'i[*].v'"),
        schema: &protobuf_schema("message Item { int32 v = 1; } repeated Item i = 1;"),
        messages: verbatim(&[b"\x0a\0\x0a\x02\x08\x01"]),
        stored: &["[0,1]"],
        ..Case::default()
    });
}

#[test]
fn a_value_that_one_table_refuses_is_stored_once_in_the_other() {
    let rig = Rig::new(1);
    rig.create_table("text", "v String");
    rig.create_table("number", "v UInt8");
    rig.configure_stream("columns = 'v String'\nview = [{ name = 'text' }, { name = 'number' }]");
    rig.produce([r#"{"v":"5"}"#, r#"{"v":"five"}"#]);

    rig.catch_up();

    assert_eq!(rig.count("text"), 2);
    assert_eq!(rig.query("SELECT v FROM number"), "5");
    let letters = rig.query("SELECT view, offset FROM weirhouse_dead_letters");
    assert_eq!(letters, "number\t1");
}
