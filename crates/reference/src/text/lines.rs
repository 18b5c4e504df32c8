//! Lines of text, which may end in LF, CRLF or CR.

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) struct Line<'a> {
    /// The line without its line break.
    pub(super) text: &'a str,
    /// The offset of its first byte.
    pub(super) start: usize,
    /// The offset after its line break.
    pub(super) end: usize,
}

/// The offset after a file's byte order mark, or zero if it has none.
pub(super) fn content_start(text: &str) -> usize {
    text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len()
}

/// The line that starts at `start`, unless the text ends there.
pub(super) fn line_at(text: &str, start: usize) -> Option<Line<'_>> {
    let rest = &text[start..];
    if rest.is_empty() {
        return None;
    }
    let length = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
    Some(Line {
        text: &rest[..length],
        start,
        end: start + length + line_break_length(&rest[length..]),
    })
}

/// The first line from `offset` on that has more than white space.
pub(super) fn next_filled_line(text: &str, mut offset: usize) -> Option<Line<'_>> {
    loop {
        let line = line_at(text, offset)?;
        if !line.text.trim_start().is_empty() {
            return Some(line);
        }
        offset = line.end;
    }
}

/// The length of the line break that `text` starts with, or zero.
pub(super) fn line_break_length(text: &str) -> usize {
    match text.as_bytes() {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

/// The number that an editor shows for the line with this offset. It reads all that comes before,
/// so it is only for errors.
pub(super) fn line_number(text: impl AsRef<[u8]>, offset: usize) -> usize {
    let bytes = text.as_ref();
    let ends_line = |index: &usize| !bytes[*index..].starts_with(b"\r\n");
    let breaks = memchr::memchr2_iter(b'\n', b'\r', &bytes[..offset]).filter(ends_line);
    breaks.count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_break_counts_once() {
        let text = "a\nb\r\nc\r\rd";
        for (letter, line) in [('a', 1), ('b', 2), ('c', 3), ('d', 5)] {
            assert_eq!(line_number(text, text.find(letter).unwrap()), line);
        }
    }
}
