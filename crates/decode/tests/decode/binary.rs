use weirhouse_decode::{Format, Framing};

use crate::{check, spec};

/// A length of 2^62, in Avro's and in Protobuf's reading alike a lie.
const HUGE: &[u8] = b"\x80\x80\x80\x80\x80\x80\x80\x80\x40";

fn avro(ty: &str, column: &str, cases: &[(&[u8], &str)]) {
    check(
        &spec(
            Format::Avro,
            column,
            &format!(r#"{{"type":"record","name":"R","fields":[{{"name":"v","type":{ty}}}]}}"#),
        ),
        cases,
    );
}

fn protobuf(body: &str, column: &str, cases: &[(&[u8], &str)]) {
    let imports =
        "import 'google/protobuf/timestamp.proto'; import 'google/protobuf/wrappers.proto';";
    let schema = format!(
        "syntax = 'proto3'; {imports} message R {{ {body} }} message Item {{ int32 n = 1; }} enum E {{ A = 0; B = 1; }}"
    );
    check(&spec(Format::Protobuf, column, &schema), cases);
}

#[test]
fn avro_logical_types_and_unions_keep_their_meaning() {
    let millis = r#"{"type":"long","logicalType":"timestamp-millis"}"#;
    avro(
        millis,
        "v DateTime64(9, 'UTC')",
        &[(
            b"\xf6\xb9\xdf\x83\xc5\x63",
            r#""2024-03-10T12:00:00.123000000Z""#,
        )],
    );
    avro(
        r#"["null","string","int"]"#,
        "",
        &[
            (b"\0", "null"),
            (b"\x02\x04hi", r#""hi""#),
            (b"\x04\x0e", r#""7""#),
            (b"\x06", "!no such branch"),
        ],
    );
    let decimal = r#""logicalType":"decimal","precision":4,"scale":2"#;
    avro(
        &format!(r#"{{"type":"bytes",{decimal}}}"#),
        "",
        &[
            (b"\x04\xff\x6a", "-1.50"),
            (b"\x06\x7f\0\0", "!out of range"),
        ],
    );
    avro(
        &format!(r#"{{"type":"fixed","name":"F","size":2,{decimal}}}"#),
        "v Float64",
        &[(b"\x07\xcf", "19.99")],
    );
    avro(
        r#"{"type":"bytes","logicalType":"big-decimal"}"#,
        "v Decimal(9, 3)",
        &[(b"\x08\x04\x07\xcf\x04", "19.990")],
    );
}

#[test]
fn avro_lengths_that_lie_cost_only_their_message() {
    avro(
        r#""string""#,
        "",
        &[
            (b"\x02a", r#""a""#),
            (HUGE, "!past the end"),
            (b"\x01", "!negative"),
            (b"\x02ab", "!left over"),
            (b"\0", r#""""#),
        ],
    );
    avro(
        r#"{"type":"array","items":"null"}"#,
        "",
        &[
            (HUGE, "!more values than its size allows"),
            (b"\x04\0", "[null,null]"),
        ],
    );
    avro(
        r#"{"type":"array","items":{"type":"record","name":"E","fields":[{"name":"x","type":"null"}]}}"#,
        "v Array(Tuple(x Nullable(Int64)))",
        &[(b"\xc0\xa9\x07\0", "!more values than its size allows")],
    );
    avro(
        r#"["null","R"]"#,
        "v String",
        &[
            (&[2; 100_000], "!128 deep"),
            (b"\x02\0", r#""{\"v\":null}""#),
        ],
    );
}

#[test]
fn protobuf_follows_presence_and_its_well_known_types() {
    protobuf(
        "int32 v = 1;",
        "",
        &[
            (b"\x08\x2a", "42"),
            (b"", "0"),
            (b"\x02\x08\x2a", "!no length before it"),
        ],
    );
    protobuf(
        "optional int32 v = 1; google.protobuf.BoolValue w = 2;",
        "",
        &[(b"", "null,null"), (b"\x08\0\x12\0", "0,false")],
    );
    let instant = r#""2024-03-10T12:00:00.000000005Z""#;
    protobuf(
        "google.protobuf.Timestamp v = 1;",
        "v DateTime64(9, 'UTC')",
        &[(b"\x0a\x08\x08\xc0\xc1\xb6\xaf\x06\x10\x05", instant)],
    );
    protobuf(
        "repeated Item v = 1;",
        "",
        &[(b"\x0a\0\x0a\x02\x08\x01", r#"[{"n":0},{"n":1}]"#)],
    );
    protobuf(
        "repeated sint32 v = 1;",
        "",
        &[(b"\x0a\x02\x01\x04\x08\x05", "[-1,2,-3]")],
    );
    protobuf(
        "map<string, E> v = 1;",
        "",
        &[(b"\x0a\x05\x0a\x01k\x10\x01\x0a\0", r#"{"k":"B","":"A"}"#)],
    );
    protobuf(
        "oneof o { int32 a = 1; string b = 2; }",
        "",
        &[
            (b"\x08\x01\x12\x01x", r#"null,"x""#),
            (b"\x12\x01x\x08\x01", "1,null"),
        ],
    );
}

#[test]
fn protobuf_lengths_that_lie_cost_only_their_message() {
    let (lie, groups) = ([b"\x0a", HUGE].concat(), [0x13; 100_000]);
    protobuf(
        "string v = 1;",
        "",
        &[
            (&lie, "!past the end"),
            (&groups, "!128 deep"),
            (b"\x08\x01", "!another type"),
            (b"\x0a\x01a", r#""a""#),
        ],
    );
}

#[test]
fn a_protobuf_column_finds_a_field_inside_another_by_an_underscore_unless_it_has_its_own() {
    protobuf(
        "Item my_item = 1; repeated Item items = 2;",
        "my_item_n UInt8, items_n Array(UInt8)",
        &[(b"\x0a\x02\x08\x07\x12\x02\x08\x01\x12\0", "7,[1,0]")],
    );
    protobuf(
        "Item item = 1; optional int32 item_n = 2;",
        "item_n Nullable(UInt8)",
        &[
            (b"\x0a\x02\x08\x07\x10\x03", "3"),
            (b"\x0a\x02\x08\x07", "null"),
        ],
    );
}

#[test]
fn a_oneofs_name_gives_its_member_to_a_column_and_is_no_part_of_the_messages_json() {
    protobuf(
        "oneof action { int32 buy = 1; Item sell = 2; } R next = 3;",
        "action Nullable(String), next String",
        &[
            (b"\x12\0\x1a\x02\x08\x01", r#""sell","{\"buy\":1}""#),
            (b"", r#"null,"""#),
        ],
    );
}

#[test]
fn an_unknown_enum_number_finds_a_member_only_in_an_enum_with_the_same_numbering() {
    for (column, stored) in [
        ("Enum8('A' = 1, 'B' = 2)", "!not a member"),
        ("Enum8('A' = 1, 'B' = 3, 'C' = 2)", "!not a member"),
        ("Enum8('A' = 0, 'B' = 1, 'C' = 2)", r#""C""#),
        ("String", r#""2""#),
        ("Int32", "2"),
    ] {
        protobuf("E v = 1;", &format!("v {column}"), &[(b"\x08\x02", stored)]);
    }
}

#[test]
fn length_delimited_messages_need_their_framing() {
    let mut spec = spec(
        Format::Protobuf,
        "",
        "syntax = 'proto3'; message R { string s = 4; }",
    );
    // As a bare message this is valid too: it has two unknown fields.
    let delimited = b"\x0d\x22\x0bab\x0a\x07abcdefg";
    check(
        &spec,
        &[
            (delimited, "!set framing = \"length-delimited\""),
            (b"\x22\x01a", r#""a""#),
        ],
    );
    spec.value.framing = Some(Framing::LengthDelimited);
    check(
        &spec,
        &[
            (b"\x03\x22\x01a\0\x03\x22\x01b", r#""a";"";"b""#),
            (b"\x22\x01a", "!remove `framing`"),
            (b"", ""),
        ],
    );
}
