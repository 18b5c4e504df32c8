//! A missing key is a default only in a message of the expected shape.

use serde_json::json;
use weirhouse_decode::{Format, Spec};

use crate::json::with;
use crate::{check, spec};

#[test]
fn a_message_in_which_no_key_matches_is_rejected_unless_the_stream_is_lenient() {
    let strict = with("id UInt8, name Nullable(String)", json!({}));
    let envelope = br#"{"payload":{"id":1}}"#;
    check(
        &strict,
        &[
            (envelope, "!has the key \"payload\""),
            (b"{}", "0,null"),
            (br#"{"name":null,"other":1}"#, "0,null"),
        ],
    );
    check(
        &Spec {
            lenient: true,
            ..strict
        },
        &[(envelope, "0,null")],
    );
}

#[test]
fn an_object_on_the_way_must_have_a_known_key_if_nothing_else_is_found() {
    check(
        &with("id UInt8", json!({ "id": { "path": "after.id" } })),
        &[
            (br#"{"after":{"row":{"id":1}}}"#, "!has the key \"row\""),
            (br#"{"after":null,"op":"d"}"#, "0"),
            (br#"{"after":{}}"#, "0"),
        ],
    );
    check(
        &with(
            "t Tuple(a UInt8, b String), n Tuple(a Nullable(UInt8))",
            json!({}),
        ),
        &[
            (br#"{"t":{"x":1}}"#, "!none of its keys is a member"),
            (
                br#"{"t":{"a":1,"x":1},"n":{"x":1}}"#,
                r#"{"a":1,"b":""},{"a":null}"#,
            ),
        ],
    );
}

#[test]
fn a_path_that_meets_another_shape_is_rejected_and_one_that_meets_nothing_is_missing() {
    let options = json!({ "id": { "path": "user.id" } });
    check(
        &with("n UInt8, id UInt8", options),
        &[
            (
                br#"{"n":1,"user":"ann"}"#,
                "!meets the string \"ann\" where it needs an object",
            ),
            (br#"{"n":1,"user":[{"id":2}]}"#, "!meets an array"),
            (br#"{"n":1,"user":7}"#, "!meets a single value"),
            (br#"{"n":1,"user":"ann","user.id":2}"#, "1,2"),
            (br#"{"n":1,"user":null}"#, "1,0"),
            (br#"{"n":1,"user":""}"#, "1,0"),
            (br#"{"n":1,"user":[]}"#, "1,0"),
        ],
    );
    check(
        &with(
            "id UInt8",
            json!({ "id": { "path": "user.id", "required": false } }),
        ),
        &[(br#"{"user":"ann"}"#, "0")],
    );
    check(
        &with(
            "a UInt8, b Array(UInt8)",
            json!({ "a": { "path": "x[0]" }, "b": { "path": "y[*].n" } }),
        ),
        &[
            (br#"{"x":{"k":1}}"#, "!needs an array"),
            (br#"{"y":[{"n":1},2]}"#, "!needs an object"),
        ],
    );
}

#[test]
fn a_value_that_another_column_keeps_may_be_of_either_shape() {
    check(
        &with(
            "msg String, level Nullable(String), `msg.code` UInt8",
            json!({ "level": { "path": "msg.level" } }),
        ),
        &[(br#"{"msg":"plain"}"#, r#""plain",null,0"#)],
    );
}

#[test]
fn a_required_value_must_be_there() {
    let options = json!({ "id": { "required": true }, "t.a": { "required": true }, "s": { "required": true } });
    check(
        &with(
            "id UInt8, s Nullable(String), t Tuple(a UInt8, b UInt8)",
            options,
        ),
        &[
            (br#"{"id":0,"s":null}"#, r#"0,null,{"a":0,"b":0}"#),
            (
                br#"{"s":"x"}"#,
                "!column \"id\": the message has no value for it",
            ),
            (
                br#"{"id":null,"s":"x"}"#,
                "!cannot take null: it is `required`",
            ),
            (br#"{"id":1,"s":"x","t":{"b":1}}"#, "!column \"t.a\""),
        ],
    );
}

#[test]
fn dotted_keys_may_be_flattened_at_any_level_and_a_columns_own_place_comes_first() {
    let cases: [(&[u8], _); 5] = [
        (br#"{"a.b":{"c":1}}"#, "1"),
        (br#"{"a":{"b.c":2}}"#, "2"),
        (br#"{"a.b":{"c":9},"a":{"b":{"c":3}}}"#, "3"),
        (br#"{"a.b":{"c":"x"},"a":{"b":{"c":4}}}"#, "4"),
        (br#"{"a.b":{"c":"x"}}"#, "!not a number"),
    ];
    check(&with("`a.b.c` UInt8", json!({})), &cases);
    check(
        &with("v UInt8", json!({ "v": { "path": "a.b.c" } })),
        &cases,
    );
}

#[test]
fn a_nested_column_takes_objects_in_an_array_or_arrays_in_an_object() {
    let row = r#"[{"k":"a","v":1}]"#;
    check(
        &with("kv Nested(k String, v UInt8)", json!({})),
        &[
            (br#"{"kv":[{"k":"a","v":1}]}"#, row),
            (br#"{"kv":{"k":["a"],"v":[1]}}"#, row),
            (br#"{"kv.k":["a"],"kv":{"v":[1]}}"#, row),
            (br#"{"kv.k":["b"],"kv":null}"#, "!twice"),
            (b"{}", "[]"),
            (br#"{"kv":{"k":["a"],"v":[1,2]}}"#, "!different lengths"),
        ],
    );
}

#[test]
fn a_map_may_be_sent_as_pairs() {
    check(
        &with("m Map(UInt8, String)", json!({})),
        &[
            (
                br#"{"m":[[1,"a"],{"key":2,"value":"b"}]}"#,
                r#"{"1":"a","2":"b"}"#,
            ),
            (br#"{"m":[[1,"a","b"]]}"#, "!an array of 3"),
            (br#"{"m":[{"k":1,"value":"a"}]}"#, "!no key \"key\""),
            (br#"{"m":[{"key":1,"val":"a"}]}"#, "!no key \"value\""),
            (br#"{"m":[[null,"a"]]}"#, "!cannot take null"),
            (br#"{"m":[1]}"#, "!not an object"),
        ],
    );
}

#[test]
fn a_csv_header_matches_loosely_and_may_not_both_lack_a_column_and_have_a_strange_name() {
    let mut spec = spec(
        Format::Csv,
        "id UInt8, seen_at Date, note Nullable(String)",
        "",
    );
    spec.value.csv.header = true;
    let row = r#"1,"2024-02-29",null"#;
    check(
        &spec,
        &[
            (b"ID,Seen At,extra\n1,2024-02-29,x", row),
            (b"id,seenAt\n1,2024-02-29", row),
            (b"id,Seen At,seen_at\n1,1999-01-01,2024-02-29", row),
            (
                b"id,Last Seen\n1,2024-02-29",
                "!lacks the column \"seen_at\", and has \"Last Seen\"",
            ),
            (b"id,\n1,", r#"1,"1970-01-01",null"#),
        ],
    );
}

#[test]
fn a_snake_case_name_finds_a_camel_case_key_that_no_other_column_has() {
    check(
        &with(
            "seen_at UInt8, t Tuple(user_id UInt8), user_name String, username String",
            json!({}),
        ),
        &[
            (
                br#"{"seenAt":1,"T":{"UserId":2},"userName":"a"}"#,
                r#"1,{"user_id":2},"","a""#,
            ),
            (br#"{"SeenAt":"x","seen_at":3}"#, r#"3,{"user_id":0},"","""#),
        ],
    );
}

#[test]
fn an_array_or_an_object_goes_to_the_member_of_a_variant_that_keeps_it() {
    for (members, value, stored) in [
        ("Array(Int64), Array(Bool)", "[true,false]", "[true,false]"),
        ("Array(Bool), Array(Float64)", "[1.0,0.0]", "[1.0,0.0]"),
        (
            "Array(DateTime), Array(Float64), Array(Int8)",
            "[300]",
            "[300.0]",
        ),
        (
            "Array(Float32), Array(Float64)",
            "[0.123456789012]",
            "[0.123456789012]",
        ),
        (
            "Array(Nullable(Int64)), Array(Nullable(String))",
            r#"[null,"007"]"#,
            r#"[null,"007"]"#,
        ),
        (
            "Tuple(a Nullable(Int8)), Tuple(b Nullable(Int8))",
            r#"{"b":1}"#,
            r#"{"b":1}"#,
        ),
        (
            "Tuple(a Int8), Map(String, Int8)",
            r#"{"a":1,"b":1}"#,
            r#"{"a":1,"b":1}"#,
        ),
    ] {
        let spec = with(&format!("v Variant({members})"), json!({}));
        check(&spec, &[(format!(r#"{{"v":{value}}}"#).as_bytes(), stored)]);
    }
}
