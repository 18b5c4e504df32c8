//! The options of columns and of their members.

use serde_json::json;

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{assert_decodes, assert_decodes_v, json_spec, json_spec_with, spec_error};

#[test]
fn base64_reaches_the_numbers_inside_a_column_each_with_its_own_scale() {
    let cases = [
        (
            "Tuple(id UInt64, a Decimal(9, 2), b Decimal(9, 1))",
            r#"{"id":"1234","a":"AfM=","b":"AfM="}"#,
            r#"{"id":1234,"a":4.99,"b":49.9}"#,
        ),
        (
            "Map(String, Array(Nullable(Decimal(9, 2))))",
            r#"{"lamp":["AfM=",null]}"#,
            r#"{"lamp":[4.99,null]}"#,
        ),
        (
            "Tuple(n UInt8, blob String)",
            r#"{"n":1,"blob":"aGk="}"#,
            r#"{"n":1,"blob":"hi"}"#,
        ),
    ];

    for (ty, value, stored) in cases {
        let spec = json_spec_with(&format!("v {ty}"), json!({ "v": { "encoding": "base64" } }));

        assert_decodes_v(&spec, value, Rows(stored));
    }
}

#[test]
fn a_member_has_options_of_its_own_at_any_depth() {
    let columns =
        "v Tuple(items Array(Tuple(name String, price Float64)), pair Tuple(DateTime, Date))";
    let options = json!({
        "v": { "epoch": "s" },
        "v.items.price": { "encoding": "base64", "scale": 1 },
        "v.pair.2": { "epoch": "days" },
    });
    let spec = json_spec_with(columns, options);

    assert_decodes_v(
        &spec,
        r#"{"items":[{"name":"lamp","price":"AfM="}],"pair":[19782,19782]}"#,
        Rows(
            r#"{"items":[{"name":"lamp","price":49.9}],"pair":["1970-01-01T05:29:42Z","2024-02-29"]}"#,
        ),
    );
}

#[test]
fn an_option_that_cannot_apply_is_refused() {
    let columns = "n UInt64, s String, day Date, t Tuple(name String, price Decimal(9, 2))";
    let cases = [
        (
            json!({ "n": { "epoch": "ms" } }),
            "`epoch` is for dates and times, and \"n\" is UInt64",
        ),
        (
            json!({ "s": { "date_order": "dmy" } }),
            "`date_order` is for dates",
        ),
        (json!({ "s": { "round": true } }), "`round` is for numbers"),
        (
            json!({ "day": { "encoding": "base64" } }),
            "`encoding` is for bytes and numbers",
        ),
        (
            json!({ "s": { "encoding": "base64", "scale": 2 } }),
            "`scale` is for numbers",
        ),
        (
            json!({ "t": { "encoding": "base64" } }),
            "column.\"t.MEMBER\".encoding",
        ),
        (json!({ "t.price": { "path": "p" } }), "is a member"),
        (
            json!({ "t.cost": { "round": true } }),
            "nor a member of one",
        ),
        (
            json!({ "n": { "encoding": "big-endian" } }),
            "is for `_key`, a `header`",
        ),
        (
            json!({ "n": { "header": "h", "path": "p" } }),
            "and no `path`",
        ),
    ];

    for (options, cause) in cases {
        let error = spec_error(&json_spec_with(columns, options));

        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn options_that_are_not_set_leave_a_spec_as_the_first_release_wrote_it() {
    let spec = json_spec_with("n UInt8", json!({ "n": { "round": true } }));

    let json = serde_json::to_string(&spec).unwrap();

    for key in ["lenient", "framing", "required", "\"header\":null"] {
        assert!(!json.contains(key), "{json}");
    }
}

#[test]
fn a_decimal_may_be_an_object_and_one_in_base64_is_told_its_option() {
    let spec = json_spec("v Decimal(9, 2)");

    assert_decodes(
        &spec,
        &[
            (br#"{"v":{"scale":2,"value":"AfM="}}"#, Rows("4.99")),
            (br#"{"v":{"scale":-2,"value":"AQ=="}}"#, Rows("100.00")),
            (br#"{"v":{"value":"4.99"}}"#, Rows("4.99")),
            (br#"{"v":"AfM="}"#, Reject("set encoding = \"base64\"")),
        ],
    );
}
