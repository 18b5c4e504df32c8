//! A missing key is a default only in a message of the expected shape.

use serde_json::json;

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{Case, assert_decodes, assert_decodes_v, json_spec, json_spec_with, lenient};

#[test]
fn a_message_in_which_no_key_matches_is_rejected_unless_the_stream_is_lenient() {
    let strict = json_spec("id UInt8, name Nullable(String)");
    let in_envelope = br#"{"payload":{"id":1}}"#;

    assert_decodes(
        &strict,
        &[
            (in_envelope, Reject("has the key \"payload\"")),
            (b"{}", Rows("0,null")),
            (br#"{"name":null,"other":1}"#, Rows("0,null")),
        ],
    );
    assert_decodes(&lenient(strict), &[(in_envelope, Rows("0,null"))]);
}

#[test]
fn an_object_on_the_way_must_have_a_known_key_if_nothing_else_is_found() {
    let spec = json_spec_with("id UInt8", json!({ "id": { "path": "after.id" } }));

    assert_decodes(
        &spec,
        &[
            (
                br#"{"after":{"row":{"id":1}}}"#,
                Reject("has the key \"row\""),
            ),
            (br#"{"after":null,"op":"d"}"#, Rows("0")),
            (br#"{"after":{}}"#, Rows("0")),
        ],
    );
}

#[test]
fn a_tuple_needs_one_of_its_members_unless_they_are_all_nullable() {
    let spec = json_spec("t Tuple(a UInt8, b String), n Tuple(a Nullable(UInt8))");

    assert_decodes(
        &spec,
        &[
            (br#"{"t":{"x":1}}"#, Reject("none of its keys is a member")),
            (
                br#"{"t":{"a":1,"x":1},"n":{"x":1}}"#,
                Rows(r#"{"a":1,"b":""},{"a":null}"#),
            ),
        ],
    );
}

#[test]
fn a_path_that_meets_another_shape_is_rejected_and_one_that_meets_nothing_is_missing() {
    let spec = json_spec_with("n UInt8, id UInt8", json!({ "id": { "path": "user.id" } }));

    assert_decodes(
        &spec,
        &[
            (
                br#"{"n":1,"user":"ann"}"#,
                Reject("meets the string \"ann\" where it needs an object"),
            ),
            (br#"{"n":1,"user":[{"id":2}]}"#, Reject("meets an array")),
            (br#"{"n":1,"user":7}"#, Reject("meets a single value")),
            (br#"{"n":1,"user":"ann","user.id":2}"#, Rows("1,2")),
            (br#"{"n":1,"user":null}"#, Rows("1,0")),
            (br#"{"n":1,"user":""}"#, Rows("1,0")),
            (br#"{"n":1,"user":[]}"#, Rows("1,0")),
        ],
    );
}

#[test]
fn a_column_that_is_not_required_lets_its_path_meet_another_shape() {
    let options = json!({ "id": { "path": "user.id", "required": false } });
    let spec = json_spec_with("id UInt8", options);

    assert_decodes(&spec, &[(br#"{"user":"ann"}"#, Rows("0"))]);
}

#[test]
fn a_path_through_an_array_checks_the_array_and_each_item() {
    let options = json!({ "a": { "path": "x[0]" }, "b": { "path": "y[*].n" } });
    let spec = json_spec_with("a UInt8, b Array(UInt8)", options);

    assert_decodes(
        &spec,
        &[
            (br#"{"x":{"k":1}}"#, Reject("needs an array")),
            (br#"{"y":[{"n":1},2]}"#, Reject("needs an object")),
        ],
    );
}

#[test]
fn a_value_that_another_column_keeps_may_be_of_either_shape() {
    let spec = json_spec_with(
        "msg String, level Nullable(String), `msg.code` UInt8",
        json!({ "level": { "path": "msg.level" } }),
    );

    assert_decodes(&spec, &[(br#"{"msg":"plain"}"#, Rows(r#""plain",null,0"#))]);
}

#[test]
fn a_required_value_must_be_there() {
    let options = json!({
        "id": { "required": true },
        "t.a": { "required": true },
        "s": { "required": true },
    });
    let spec = json_spec_with(
        "id UInt8, s Nullable(String), t Tuple(a UInt8, b UInt8)",
        options,
    );

    assert_decodes(
        &spec,
        &[
            (br#"{"id":0,"s":null}"#, Rows(r#"0,null,{"a":0,"b":0}"#)),
            (
                br#"{"s":"x"}"#,
                Reject("column \"id\": the message has no value for it"),
            ),
            (
                br#"{"id":null,"s":"x"}"#,
                Reject("cannot take null: it is `required`"),
            ),
            (br#"{"id":1,"s":"x","t":{"b":1}}"#, Reject("column \"t.a\"")),
        ],
    );
}

#[test]
fn dotted_keys_may_be_flattened_at_any_level_and_a_columns_own_place_comes_first() {
    let by_name = json_spec("`a.b.c` UInt8");
    let by_path = json_spec_with("v UInt8", json!({ "v": { "path": "a.b.c" } }));
    let cases: [Case<'_>; 5] = [
        (br#"{"a.b":{"c":1}}"#, Rows("1")),
        (br#"{"a":{"b.c":2}}"#, Rows("2")),
        (br#"{"a.b":{"c":9},"a":{"b":{"c":3}}}"#, Rows("3")),
        (br#"{"a.b":{"c":"x"},"a":{"b":{"c":4}}}"#, Rows("4")),
        (br#"{"a.b":{"c":"x"}}"#, Reject("not a number")),
    ];

    assert_decodes(&by_name, &cases);
    assert_decodes(&by_path, &cases);
}

#[test]
fn a_nested_column_takes_objects_in_an_array_or_arrays_in_an_object() {
    let spec = json_spec("kv Nested(k String, v UInt8)");

    let row = Rows(r#"[{"k":"a","v":1}]"#);
    assert_decodes(
        &spec,
        &[
            (br#"{"kv":[{"k":"a","v":1}]}"#, row),
            (br#"{"kv":{"k":["a"],"v":[1]}}"#, row),
            (br#"{"kv.k":["a"],"kv":{"v":[1]}}"#, row),
            (br#"{"kv.k":["b"],"kv":null}"#, Reject("twice")),
            (b"{}", Rows("[]")),
            (
                br#"{"kv":{"k":["a"],"v":[1,2]}}"#,
                Reject("different lengths"),
            ),
        ],
    );
}

#[test]
fn a_map_may_be_sent_as_pairs() {
    let spec = json_spec("m Map(UInt8, String)");

    assert_decodes(
        &spec,
        &[
            (
                br#"{"m":[[1,"a"],{"key":2,"value":"b"}]}"#,
                Rows(r#"{"1":"a","2":"b"}"#),
            ),
            (br#"{"m":[[1,"a","b"]]}"#, Reject("an array of 3")),
            (br#"{"m":[{"k":1,"value":"a"}]}"#, Reject("no key \"key\"")),
            (
                br#"{"m":[{"key":1,"val":"a"}]}"#,
                Reject("no key \"value\""),
            ),
            (br#"{"m":[[null,"a"]]}"#, Reject("cannot take null")),
            (br#"{"m":[1]}"#, Reject("not an object")),
        ],
    );
}

#[test]
fn a_snake_case_name_finds_a_camel_case_key_that_no_other_column_has() {
    let spec =
        json_spec("seen_at UInt8, t Tuple(user_id UInt8), user_name String, username String");

    assert_decodes(
        &spec,
        &[
            (
                br#"{"seenAt":1,"T":{"UserId":2},"userName":"a"}"#,
                Rows(r#"1,{"user_id":2},"","a""#),
            ),
            (
                br#"{"SeenAt":"x","seen_at":3}"#,
                Rows(r#"3,{"user_id":0},"","""#),
            ),
        ],
    );
}

#[test]
fn an_array_or_an_object_goes_to_the_member_of_a_variant_that_keeps_it() {
    let cases = [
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
    ];

    for (members, value, stored) in cases {
        let spec = json_spec(&format!("v Variant({members})"));

        assert_decodes_v(&spec, value, Rows(stored));
    }
}
