//! Values that other loaders are known to store wrongly or to stall on, each through Kafka into a real table.

use crate::rig::*;

/// `stored` has the column `v` of each row in order, and then a `!` for each dead letter.
#[track_caller]
fn case(keys: &str, schema: &str, ty: &str, messages: &[&[u8]], stored: &str) {
    let rig = Rig::new(1);
    rig.folder.write("schema", schema);
    rig.table("v", &format!("v {ty}, _offset UInt64, _row UInt32"));
    rig.stream(&format!(
        "columns = \"v {ty}\"\n{keys}\nview = [{{ name = 'v' }}]"
    ));
    rig.produce(messages);
    rig.catch_up();
    let rows = rig
        .query("SELECT v FROM v ORDER BY _offset, _row")
        .replace('\n', "|");
    assert_eq!(
        rows + &"!".repeat(rig.count("weirhouse_dead_letters")),
        stored,
        "{ty} {keys}"
    );
    assert_eq!(rig.committed(), messages.len() as i64);
}

#[track_caller]
fn json(keys: &str, ty: &str, values: &[&str], stored: &str) {
    let messages: Vec<String> = values
        .iter()
        .map(|value| format!(r#"{{"v":{value}}}"#))
        .collect();
    case(
        keys,
        "",
        ty,
        &messages.iter().map(String::as_bytes).collect::<Vec<_>>(),
        stored,
    );
}

#[test]
fn json_values_are_stored_as_meant_or_rejected() {
    let times = [
        r#""2024-03-10T14:00:00.250+02:00""#,
        r#""2024-03-10T12:00:00.25Z""#,
        r#""2024-03-10 12:00:00.007""#,
    ];
    json(
        "",
        "DateTime64(3, 'UTC')",
        &times,
        "2024-03-10 12:00:00.250|2024-03-10 12:00:00.250|2024-03-10 12:00:00.007",
    );
    json("", "DateTime('UTC')", &[r#""0007-05-05 00:00:00""#], "!");
    json(
        "",
        "UInt64",
        &["18446744073709551615", "9007199254740993"],
        "18446744073709551615|9007199254740993",
    );
    json("", "Int64", &["18446744073709551615"], "!");
    json("", "UInt8", &["300", "-1"], "!!");
    json(
        "column.v = { encoding = 'base64', scale = 2 }",
        "Decimal(9, 2)",
        &[r#""B88=""#, r#""/2o=""#],
        "19.99|-1.5",
    );
    json(
        "column.v.path = 'v.size.w'",
        "UInt8",
        &[r#"{"size":{"w":4}}"#],
        "4",
    );
    json(
        "",
        "String",
        &[r#"{"k":[1,2]}"#, r#""a\ud83e""#, r#""a\u12""#],
        "{\"k\":[1,2]}|a\u{fffd}!",
    );
    json("", "Array(String)", &["null"], "[]");
    case("", "", "UInt8", &[br#"[{"v":1},{"v":2}]"#], "1|2");
}

#[test]
fn avro_and_protobuf_values_are_stored_as_meant_or_rejected() {
    let (avro, nanos) = ("format = 'avro'\nschema = 'schema'", "DateTime64(9, 'UTC')");
    let record = |ty: &str| {
        format!(r#"{{"type":"record","name":"R","fields":[{{"name":"v","type":{ty}}}]}}"#)
    };
    let millis = record(r#"{"type":"long","logicalType":"timestamp-millis"}"#);
    case(
        avro,
        &millis,
        nanos,
        &[b"\xf6\xb9\xdf\x83\xc5\x63", b"\xf6"],
        "2024-03-10 12:00:00.123000000!",
    );
    case(
        avro,
        &record(r#"["null","string","int"]"#),
        "Nullable(String)",
        &[b"\0", b"\x02\x04hi", b"\x04\x0e"],
        "\\N|hi|7",
    );

    let protobuf = "format = 'protobuf'\nschema = 'schema'";
    let message = |fields: &str| {
        format!(
            "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; message R {{ {fields} }}"
        )
    };
    let at: &[u8] = b"\x0a\x08\x08\xc0\xc1\xb6\xaf\x06\x10\x05";
    case(
        protobuf,
        &message("google.protobuf.Timestamp v = 1;"),
        nanos,
        &[at],
        "2024-03-10 12:00:00.000000005",
    );
    case(
        protobuf,
        &message("int32 v = 1;"),
        "Int32",
        &[b"\x08\x2a", b""],
        "42|0",
    );
    let items = message("message Item { int32 v = 1; } repeated Item i = 1;");
    case(
        &format!("{protobuf}\ncolumn.v.path = 'i[*].v'"),
        &items,
        "Array(Int32)",
        &[b"\x0a\0\x0a\x02\x08\x01"],
        "[0,1]",
    );
}

#[test]
fn a_value_that_one_table_refuses_is_stored_once_in_the_other() {
    let rig = Rig::new(1);
    rig.table("text", "v String");
    rig.table("number", "v UInt8");
    rig.stream("columns = 'v String'\nview = [{ name = 'text' }, { name = 'number' }]");
    rig.produce([r#"{"v":"5"}"#, r#"{"v":"five"}"#]);
    rig.catch_up();
    assert_eq!(
        (rig.count("text"), &*rig.query("SELECT v FROM number")),
        (2, "5")
    );
    assert_eq!(
        rig.query("SELECT view, offset FROM weirhouse_dead_letters"),
        "number\t1"
    );
}
