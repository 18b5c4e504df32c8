//! JSON: its values, its layouts, paths and limits.

use serde_json::json;
use weirhouse_decode::Limits;

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{assert_decodes, assert_decodes_v, json_spec, json_spec_with, lenient};

#[test]
fn edge_cases_of_times_numbers_and_text_are_stored_or_rejected() {
    let millis = "DateTime64(3, 'UTC')";
    let cases = [
        (
            millis,
            r#""2024-03-10T14:00:00.250+02:00""#,
            Rows(r#""2024-03-10T12:00:00.250Z""#),
        ),
        (
            millis,
            r#""2024-03-10T12:00:00.25Z""#,
            Rows(r#""2024-03-10T12:00:00.250Z""#),
        ),
        (
            millis,
            r#""2024-03-10 12:00:00.007""#,
            Rows(r#""2024-03-10T12:00:00.007Z""#),
        ),
        (
            "DateTime('UTC')",
            r#""0007-05-05 00:00:00""#,
            Reject("outside the type's range"),
        ),
        (
            "UInt64",
            "18446744073709551615",
            Rows("18446744073709551615"),
        ),
        ("UInt64", "9007199254740993", Rows("9007199254740993")),
        ("Int64", "18446744073709551615", Reject("out of range")),
        (
            "UInt8",
            "300",
            Reject("column \"v\" (UInt8) cannot take 300"),
        ),
        ("UInt8", "-1", Reject("cannot take -1")),
        ("String", r#"{"k":[1,2]}"#, Rows(r#""{\"k\":[1,2]}""#)),
        ("Array(String)", "null", Rows("[]")),
        ("String", r#""a\ud83e""#, Rows("\"a\u{fffd}\"")),
        ("String", r#""a\u12""#, Reject("an escape")),
    ];

    for (ty, value, expected) in cases {
        let spec = json_spec(&format!("v {ty}"));

        assert_decodes_v(&spec, value, expected);
    }
}

#[test]
fn a_decimal_in_base64_keeps_its_sign() {
    let options = json!({ "p": { "encoding": "base64", "scale": 2 } });
    let spec = json_spec_with("p Decimal(9, 2)", options);

    assert_decodes(
        &spec,
        &[
            (br#"{"p":"B88="}"#, Rows("19.99")),
            (br#"{"p":"/2o="}"#, Rows("-1.50")),
        ],
    );
}

#[test]
fn a_message_holds_its_rows_in_any_layout_and_decodes_whole_or_not_at_all() {
    let spec = json_spec("n UInt8");

    assert_decodes(
        &spec,
        &[
            (br#"[{"n":1},{"n":2}]"#, Rows("1;2")),
            (b"\xef\xbb\xbf{\"n\":1}\r\n{\"N\":2}\r\n", Rows("1;2")),
            (br#"{"n":1}{"n":256}{"n":3}"#, Reject("256")),
            (br#"{"n":4}{"n":5},{}"#, Rows("4;5;0")),
            (b" ", Rows("")),
            (b"[1]", Reject("expected an object")),
            (br#"{"n":1,"n":1}"#, Reject("twice")),
            (br#"{"N":1,"n":2}"#, Rows("2")),
        ],
    );
}

#[test]
fn paths_lead_through_objects_arrays_dotted_keys_and_strings() {
    let message = br#"{"box":{"size":{"w":4}},"items":[{"n":1},{"n":2}],"a.b":{"c":5},"text":"{\"in\":[6]}"}"#;
    let cases = [
        ("UInt8", "box.size.w", "4"),
        ("UInt8", "items[1].n", "2"),
        ("Array(UInt8)", "items[*].n", "[1,2]"),
        ("UInt8", "[\"a.b\"].c", "5"),
        ("UInt8", "text.in[0]", "6"),
        ("Nullable(UInt8)", "items[2].n", "null"),
    ];

    for (ty, path, stored) in cases {
        let spec = json_spec_with(&format!("v {ty}"), json!({ "v": { "path": path } }));

        assert_decodes(&spec, &[(message, Rows(stored))]);
    }
}

/// An object whose one key, which no column takes, holds this many arrays inside each other.
fn nested_arrays(count: usize) -> Vec<u8> {
    let arrays = "[".repeat(count) + &"]".repeat(count);
    format!(r#"{{"x":{arrays}}}"#).into_bytes()
}

#[test]
fn the_limit_on_depth_holds_on_both_sides() {
    let spec = lenient(json_spec("n UInt8"));

    assert_decodes(
        &spec,
        &[
            (&nested_arrays(127), Rows("0")),
            (&nested_arrays(128), Reject("128 deep")),
            (&nested_arrays(1_000_000), Reject("128 deep")),
        ],
    );
}

#[test]
fn the_limits_on_bytes_and_rows_hold_on_both_sides() {
    let mut spec = json_spec("n UInt8");
    spec.limits = Limits {
        message_bytes: 8,
        message_rows: 2,
    };

    assert_decodes(
        &spec,
        &[
            (b"{}{}    ", Rows("0;0")),
            (b"{}{}     ", Reject("`max_message_bytes`")),
            (b"{}{}{}", Reject("`max_message_rows`")),
        ],
    );
}
