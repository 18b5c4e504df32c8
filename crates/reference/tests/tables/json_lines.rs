//! JSON Lines files.

use weirhouse_reference::DataFormat::JsonLines;

use crate::{assert_contains, column_names, load, open, refusal, row};

#[test]
fn the_columns_are_the_members_of_all_objects() {
    let data = load(
        JsonLines,
        "{\"id\":1,\"a\":[1,{\"b\":2}]}\n{\"c\":true,\"id\":2}\n",
    );
    assert_eq!(column_names(&data), ["id", "a", "c"]);
    let table = open(&data, "id", &[]).unwrap();
    assert_eq!(row(&table, "1"), r#"{"id":1,"a":[1,{"b":2}],"c":null}"#);
    assert_eq!(row(&table, "2"), r#"{"id":2,"a":null,"c":true}"#);
}

#[test]
fn numbers_keep_their_text() {
    let object = r#"{"id":340282366920938463463374607431768211455,"a":1.10,"b":1e999,"c":-0}"#;
    let table = open(&load(JsonLines, object), "id", &[]).unwrap();
    assert_eq!(
        row(&table, "340282366920938463463374607431768211455"),
        object
    );
}

#[test]
fn a_key_is_a_strings_content_or_another_values_text() {
    let file = r#"
        {"id": "caf\u00e9 \"x\"", "n": 1}
        {"\u0069d": 1.50, "n": 2}
        {"id": true, "n": 3}
        {"id": "", "n": 4}
        {"id": null, "n": 5}
        {"id": null, "n": 6}
        {"n": 7}
    "#;
    let table = open(&load(JsonLines, file), "id", &["n"]).unwrap();
    for (key, number) in [("café \"x\"", 1), ("1.50", 2), ("true", 3)] {
        assert_eq!(row(&table, key), format!("{{\"n\":{number}}}"));
    }
    assert_eq!(table.find("1.5"), Ok(None));
    assert_eq!(table.find("null"), Ok(None));
    assert_eq!(table.find(""), Ok(None));
}

#[test]
fn a_byte_order_mark_crlf_and_empty_lines_change_nothing() {
    let file = "\u{feff}{\"ID\":1,\"Plan\":\"free\"}\r\n\r\n \t\r\n{\"ID\":2,\"Plan\":\"pro\"} ";
    let table = open(&load(JsonLines, file), "id", &["plan"]).unwrap();
    assert_eq!(row(&table, "1"), r#"{"plan":"free"}"#);
    assert_eq!(row(&table, "2"), r#"{"plan":"pro"}"#);
}

#[test]
fn a_malformed_file_is_refused_with_the_cause_and_the_line() {
    let cases = [
        ("\n\n", "it is empty"),
        (
            "{\"a\":1}\n{\"b\":2}\n",
            r#"no column "id". Its columns are "a", "b""#,
        ),
        ("[{\"id\":1},{\"id\":2}]", "line 1 starts a JSON array"),
        ("\n[\n  {\"id\":1}\n]\n", "line 2 starts a JSON array"),
        (
            "{\n  \"id\": 1\n}\n",
            "line 1 is not one whole JSON object: it ends before",
        ),
        (
            "{\"id\":1}\n{\"id\":2},\n",
            "line 2 is not one whole JSON object: trailing characters at column 9",
        ),
        (
            "{\"id\":1}\n7\n",
            "line 2 is not one whole JSON object: it does not start",
        ),
        (
            "{\"id\":1,\"id\":2}\n",
            r#"line 1 has the member "id" twice"#,
        ),
        (
            "{\"id\":1}\n{\"id\":[2]}\n",
            r#"on line 2, the column "id" has an array"#,
        ),
        ("{\"id\":\"\\ud800\"}\n", "a broken escape"),
        (
            "{\"id\":1}\n\n{\"id\":\"1\"}\n",
            r#"lines 1 and 3 both have the key "1""#,
        ),
    ];
    for (file, cause) in cases {
        assert_contains(&refusal(JsonLines, file), cause);
    }
}

#[test]
fn there_is_a_limit_on_different_members() {
    let file = |count| -> String { (0..count).map(|n| format!("{{\"c{n}\":1}}\n")).collect() };
    assert_eq!(column_names(&load(JsonLines, file(1024))).len(), 1024);
    assert_contains(
        &refusal(JsonLines, file(1025)),
        "by line 1025 it has more than 1024",
    );
}

#[test]
fn a_deeply_nested_value_passes_through() {
    let object = format!(
        "{{\"id\":1,\"a\":{}{}}}",
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let table = open(&load(JsonLines, &object), "id", &[]).unwrap();
    assert_eq!(row(&table, "1"), object);
}
