//! The raw format, with each framing.

use weirhouse_decode::{Format, Framing, Spec};

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{assert_decodes, spec};

fn raw_spec(framing: Option<Framing>) -> Spec {
    let mut spec = spec(Format::Raw, "line String");
    spec.value.framing = framing;
    spec
}

#[test]
fn with_no_framing_the_whole_message_is_a_row() {
    let spec = raw_spec(None);

    assert_decodes(&spec, &[(b"a\nb", Rows(r#""a\nb""#)), (b"", Rows(""))]);
}

#[test]
fn each_line_may_be_a_row() {
    let spec = raw_spec(Some(Framing::Lines));

    assert_decodes(
        &spec,
        &[
            (b"a\r\n\nb\n", Rows(r#""a";"";"b""#)),
            (b"c", Rows(r#""c""#)),
        ],
    );
}

#[test]
fn each_json_value_may_be_a_row() {
    let spec = raw_spec(Some(Framing::JsonValues));

    assert_decodes(
        &spec,
        &[
            (b"{\"a\":\n1}, 2\n{}", Rows(r#""{\"a\":\n1}";"2";"{}""#)),
            (b" [{}, [1]] ", Rows(r#""{}";"[1]""#)),
            (b"{}{", Reject("invalid JSON at byte 3")),
        ],
    );
}
