//! ClickHouse's backslash escapes, as in TSV and in its own string literals.

/// How NULL is written. It is no escape.
pub(super) const NULL: &[u8] = b"\\N";

/// Whether the text ends in an odd number of backslashes, the last of which escapes what follows.
pub(super) fn ends_in_escape(text: &[u8]) -> bool {
    let backslashes = text.iter().rev().take_while(|byte| **byte == b'\\');
    backslashes.count() % 2 == 1
}

/// Resolves the escapes. A backslash stays before an unknown letter or digit, and at the very end.
pub(super) fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    loop {
        match text {
            [] => return out,
            [b'\\', escaped, rest @ ..] => {
                push_escaped(*escaped, &mut out);
                text = rest;
            }
            [byte, rest @ ..] => {
                out.push(*byte);
                text = rest;
            }
        }
    }
}

fn push_escaped(escaped: u8, out: &mut Vec<u8>) {
    match escaped {
        b't' => out.push(b'\t'),
        b'n' => out.push(b'\n'),
        b'r' => out.push(b'\r'),
        b'0' => out.push(0),
        b'b' => out.push(0x08),
        b'f' => out.push(0x0c),
        _ if escaped.is_ascii_alphanumeric() => out.extend([b'\\', escaped]),
        _ => out.push(escaped),
    }
}
