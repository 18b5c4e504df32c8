//! Results of ClickHouse queries.

use weirhouse_reference::DataFormat::Query;
use weirhouse_reference::{DataError, ReferenceData};

use crate::{assert_contains, load, open, refusal, row};

const HEADER: &str = "[\"id\", \"plan\"]\n[\"UInt64\", \"Nullable(String)\"]\n";
const EXCEPTION: &str = "Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)";

fn error_of(reply: impl AsRef<[u8]>) -> DataError {
    ReferenceData::new(Query, reply.as_ref().to_vec()).unwrap_err()
}

#[test]
fn a_result_has_types_and_its_values_keep_their_text() {
    let data = load(
        Query,
        format!("{HEADER}[18446744073709551615, \"a\\/b\"]\n[2, null]\n"),
    );
    let columns = data.columns().unwrap();
    assert_eq!(columns[1].name, "plan");
    assert_eq!(columns[1].type_name, "Nullable(String)");

    let by_id = open(&data, "id", &["plan"]).unwrap();
    assert_eq!(row(&by_id, "2"), r#"{"plan":null}"#);
    let by_plan = open(&data, "plan", &[]).unwrap();
    assert_eq!(
        row(&by_plan, "a/b"),
        r#"{"id":18446744073709551615,"plan":"a\/b"}"#
    );
    assert_eq!(by_plan.find("null"), Ok(None));
}

#[test]
fn a_result_may_have_no_rows() {
    let table = open(&load(Query, HEADER), "id", &[]).unwrap();
    assert_eq!(table.find("1"), Ok(None));
}

#[test]
fn a_reply_that_is_cut_inside_any_line_is_refused() {
    let reply = format!("{HEADER}[1, \"Köln\"]\n").into_bytes();
    for length in 0..reply.len() {
        // Only the transport can tell that whole rows are missing.
        if length == HEADER.len() {
            continue;
        }
        let line = reply[..length].split(|byte| *byte == b'\n').count();
        assert_eq!(
            error_of(&reply[..length]),
            DataError::ReplyCutShort { line }
        );
    }
}

#[test]
fn a_reply_that_ends_in_an_exception_is_refused_with_its_message() {
    let replies = [
        format!("{EXCEPTION}\n"),
        format!("{HEADER}[1, \"a\"]\n{EXCEPTION}\n"),
        format!("{HEADER}[1, \"a{EXCEPTION}\n"),
        format!("{HEADER}[1, \"a\"]\n[\"{EXCEPTION}\"]\n"),
        format!(
            "{HEADER}[1, \"a\"]\n\r\n__exception__\r\ntag\r\n{EXCEPTION}\n73 tag\r\n__exception__\r\n"
        ),
        format!("[\"id\"]\n[\"String\"]\n[\"a\"]\n[\"{EXCEPTION}\"]\n"),
    ];
    for reply in replies {
        let message = EXCEPTION.to_owned();
        assert_eq!(
            error_of(&reply),
            DataError::ReplyException { message },
            "{reply}"
        );
    }
}

#[test]
fn an_exception_from_one_of_clickhouses_libraries_is_no_row_either() {
    let messages = [
        "std::exception. Code: 1001, type: std::bad_alloc, e.what() = std::bad_alloc",
        "Poco::Exception. Code: 1000, e.code() = 0, Timeout",
    ];
    for message in messages.map(str::to_owned) {
        let reply = format!("[\"id\"]\n[\"String\"]\n[\"a\"]\n[\"{message}\"]\n");
        assert_eq!(error_of(reply), DataError::ReplyException { message });
    }
}

#[test]
fn an_exceptions_text_may_be_a_value() {
    let data = load(Query, format!("{HEADER}[1, \"{EXCEPTION}\"]\n"));
    assert_contains(&row(&open(&data, "id", &[]).unwrap(), "1"), EXCEPTION);
}

#[test]
fn totals_another_format_and_binary_strings_are_refused() {
    let totals = format!("{HEADER}[1, \"a\"]\n\n[0, \"\"]\n");
    assert_eq!(error_of(totals), DataError::ReplyMalformed { line: 4 });
    assert_eq!(error_of("1\ta\n"), DataError::ReplyMalformed { line: 1 });
    assert_eq!(
        error_of("[\"a\"]\n[]\n"),
        DataError::ReplyMalformed { line: 2 }
    );
    let binary = [HEADER.as_bytes(), b"[1, \"\xff\"]\n"].concat();
    assert_eq!(error_of(binary), DataError::ReplyNotUtf8 { line: 3 });
}

#[test]
fn a_repeated_key_names_both_rows_and_the_cure() {
    let error = refusal(
        Query,
        format!("{HEADER}[1, \"a\"]\n[2, \"b\"]\n[1, \"c\"]\n"),
    );
    assert_contains(
        &error,
        r#"rows 1 and 3 of the query's result both have the key "1""#,
    );
    assert_contains(&error, "FINAL or with LIMIT 1 BY");
}

#[test]
fn an_empty_key_is_never_found_and_may_repeat() {
    let result = "[\"id\"]\n[\"String\"]\n[\"\"]\n[\"a\"]\n[\"\"]\n";
    let table = open(&load(Query, result), "id", &[]).unwrap();
    assert_eq!(table.find(""), Ok(None));
    assert_eq!(row(&table, "a"), r#"{"id":"a"}"#);
}
