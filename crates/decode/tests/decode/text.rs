use serde_json::{Value, json};
use weirhouse_decode::{Format, Framing, Spec};

use crate::{check, spec};

fn with(format: Format, options: Value) -> Spec {
    let mut spec = spec(format, "n Nullable(Float64), s String", "");
    spec.value.csv = serde_json::from_value(options).unwrap();
    spec
}

#[test]
fn csv_follows_its_quoting_and_says_when_the_delimiter_looks_wrong() {
    let cases: [(&[u8], _); 7] = [
        (
            b"1,\"a,\"\"b\"\"\nc\"\r\n\\N,\n",
            r#"1.0,"a,\"b\"\nc";null,"""#,
        ),
        (b"1;a", "!set delimiter = \";\""),
        (b"\"1\"\t\"a\"", "!set delimiter = \"\\t\""),
        (b"1,a,b", "!3 fields, not 2"),
        (b"1,\"a", "!never closed"),
        (b"n,s\n1,a", "!set header = true"),
        (b"2,b", r#"2.0,"b""#),
    ];
    check(&with(Format::Csv, json!({})), &cases);
}

#[test]
fn options_give_a_header_nulls_a_decimal_comma_and_any_delimiter() {
    let options =
        json!({ "delimiter": "||", "header": true, "null": ["NA"], "decimal_comma": true });
    check(
        &with(Format::Csv, options),
        &[
            (
                b"s||x||N\na|b||0||1,5\n\"NA\"||0||NA",
                r#"1.5,"a|b";null,"NA""#,
            ),
            (b"a||b\n1||2", "!names no column"),
        ],
    );
    check(
        &with(Format::Tsv, json!({})),
        &[
            (b"1\ta\\tb\\\\\n\\N\t\"q\"", r#"1.0,"a\tb\\";null,"\"q\"""#),
            (b"1,5\ta", "!1,5"),
        ],
    );
}

#[test]
fn raw_takes_the_whole_message() {
    check(
        &spec(Format::Raw, "line String", ""),
        &[(b"a\nb", r#""a\nb""#), (b"", "")],
    );
}

#[test]
fn raw_may_take_each_line_or_each_json_value() {
    let mut spec = spec(Format::Raw, "line String", "");
    spec.value.framing = Some(Framing::Lines);
    check(&spec, &[(b"a\r\n\nb\n", r#""a";"";"b""#), (b"c", r#""c""#)]);
    spec.value.framing = Some(Framing::JsonValues);
    check(
        &spec,
        &[
            (b"{\"a\":\n1}, 2\n{}", r#""{\"a\":\n1}";"2";"{}""#),
            (b" [{}, [1]] ", r#""{}";"[1]""#),
            (b"{}{", "!invalid JSON at byte 3"),
        ],
    );
}

#[test]
fn a_tsv_with_quoted_fields_is_told_to_set_its_quote() {
    check(
        &with(Format::Tsv, json!({})),
        &[
            (b"\"1\"\t\"a\"", "!set `quote`"),
            (b"1\t\"a\tb\"", "!set `quote`"),
        ],
    );
}

#[test]
fn an_unquoted_field_has_its_own_type_in_a_variant_and_in_a_dynamic() {
    check(
        &spec(
            Format::Csv,
            "v Variant(String, Int64, Array(UInt8)), d Dynamic",
            "",
        ),
        &[
            (b"9,9.5", "9,9.5"),
            (b"\"9\",007", r#""9","007""#),
            (b"\"[1,2]\",true", "[1,2],true"),
            (b"[x],", r#""[x]",null"#),
        ],
    );
}
