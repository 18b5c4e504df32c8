//! Reads runs of ASCII digits.

/// The most digits that always fit an `i64`.
const MAX_I64_DIGITS: usize = 18;

/// Splits text after the digits that it starts with.
pub(crate) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    let first_other = text.iter().position(|byte| !byte.is_ascii_digit());
    text.split_at(first_other.unwrap_or(text.len()))
}

/// The number that at most 18 digits spell, or `None` if one is no digit. Empty text gives zero.
#[inline]
pub(crate) fn parse_digits(digits: &[u8]) -> Option<i64> {
    let mut number = 0;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        number = number * 10 + i64::from(digit);
    }
    Some(number)
}

/// The common case of an integer: an optional minus, and at most 18 digits.
#[inline]
pub(crate) fn parse_small_integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() || digits.len() > MAX_I64_DIGITS {
        return None;
    }
    let magnitude = parse_digits(digits)?;
    let is_negative = digits.len() < text.len();
    Some(if is_negative { -magnitude } else { magnitude })
}

/// A word with this in each of its bytes, for checking eight digits at once.
pub(crate) const fn in_each_byte(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_integer_has_up_to_18_digits() {
        assert_eq!(parse_small_integer(b"-007"), Some(-7));
        assert_eq!(parse_small_integer(&[b'9'; 18]), Some(10i64.pow(18) - 1));
        assert_eq!(parse_small_integer(&[b'9'; 19]), None);
    }

    #[test]
    fn other_spellings_are_not_small_integers() {
        for text in ["", "-", "+1", "1.0", "1e3", " 1", "1:"] {
            assert_eq!(parse_small_integer(text.as_bytes()), None, "{text}");
        }
    }
}
