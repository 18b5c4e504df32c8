//! Quotes input in an error message.

/// The most bytes of input that a message shows.
pub(crate) const EXCERPT_BYTES: usize = 80;

/// The first 80 bytes of some input, quoted and escaped so that they are safe to print.
///
/// Longer input is followed by its whole length.
pub fn excerpt(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(EXCERPT_BYTES)];
    let shown = String::from_utf8_lossy(start);
    if bytes.len() > EXCERPT_BYTES {
        format!("{shown:?}… ({} bytes)", bytes.len())
    } else {
        format!("{shown:?}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(excerpt(b"a\n\x1b"), r#""a\n\u{1b}""#);
    }

    #[test]
    fn only_input_over_the_limit_is_cut() {
        let shown = "x".repeat(80);

        assert_eq!(excerpt(&[b'x'; 80]), format!("\"{shown}\""));
        assert_eq!(excerpt(&[b'x'; 81]), format!("\"{shown}\"… (81 bytes)"));
    }
}
