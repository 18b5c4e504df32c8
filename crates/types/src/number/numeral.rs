//! Splits the text of a decimal number into its parts.

use super::digits::split_digits;
use super::scaled::ScaledInteger;

/// A larger exponent is read as this one. No text has enough digits for that to matter.
const MAX_EXPONENT: i64 = 1 << 40;

/// Whether the text is a decimal number, with or without a sign, a point and an exponent.
///
/// It may be of any size. `inf`, `nan` and text with spaces around it are not numerals.
pub fn is_numeral(text: &[u8]) -> bool {
    Numeral::parse(text).is_some()
}

/// A decimal number as it was written: `[sign] whole [. fraction] [e exponent]`.
#[derive(Clone, Copy)]
pub(crate) struct Numeral<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Numeral<'a> {
    pub(crate) fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = match rest {
            [b'.', after_point @ ..] => split_digits(after_point),
            _ => (&[][..], rest),
        };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }

        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => parse_exponent(exponent)?,
            _ => return None,
        };
        Some(Self {
            is_negative,
            whole,
            fraction,
            exponent,
        })
    }

    /// The number times 10^`scale`, or `None` beyond 256 bits.
    pub(crate) fn scaled(self, scale: u8) -> Option<ScaledInteger> {
        let whole_digits = self.whole.len() as i64 + self.exponent + i64::from(scale);
        ScaledInteger::from_digits(self.is_negative, self.digits(), whole_digits)
    }

    /// The whole part of the number times 10^`scale`, if that fits.
    pub(crate) fn scaled_to_i128(self, scale: u8) -> Option<i128> {
        self.scaled(scale)?.to_i128()
    }

    /// The digits without the zeros at either end.
    pub(crate) fn significant_digits(self) -> Vec<u8> {
        let mut digits: Vec<u8> = self.digits().skip_while(|digit| *digit == 0).collect();
        while digits.last() == Some(&0) {
            digits.pop();
        }
        digits
    }

    /// The value of each digit, on both sides of the point.
    fn digits(self) -> impl Iterator<Item = u8> {
        let characters = self.whole.iter().chain(self.fraction);
        characters.map(|digit| digit - b'0')
    }
}

/// Returns whether the text starts with a minus, and the text after any sign.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (is_negative, rest) = split_sign(text);
    let (digits, rest) = split_digits(rest);
    if digits.is_empty() || !rest.is_empty() {
        return None;
    }

    let mut magnitude = 0;
    for digit in digits {
        magnitude = MAX_EXPONENT.min(magnitude * 10 + i64::from(digit - b'0'));
    }
    Some(if is_negative { -magnitude } else { magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::number::scaled::IntegerType;

    fn scaled(text: &str, scale: u8) -> Option<ScaledInteger> {
        Numeral::parse(text.as_bytes()).unwrap().scaled(scale)
    }

    #[test]
    fn a_numeral_has_a_digit_and_nothing_around_it() {
        for text in ["0", "+1", "-.5", "5.", "1E-3", "007"] {
            assert!(is_numeral(text.as_bytes()), "{text}");
        }
        for text in ["", "-", ".", "e3", "1e", "1e+", "1e3.0", " 1", "1,5", "inf"] {
            assert!(!is_numeral(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn scaling_moves_the_point_and_notes_what_is_lost() {
        for (text, scale, whole, is_exact) in [
            ("1.5", 2, 150, true),
            ("-1.239", 2, -123, false),
            ("1200e-2", 0, 12, true),
            ("5e-3", 1, 0, false),
            ("0e99999999999999999999", 0, 0, true),
        ] {
            let number = scaled(text, scale).unwrap();

            assert_eq!(number.to_i128(), Some(whole), "{text}");
            assert_eq!(number.is_exact(), is_exact, "{text}");
        }
    }

    #[test]
    fn a_half_rounds_away_from_zero() {
        for (text, nearest) in [
            ("2.5", 3),
            ("-2.5", -3),
            ("2.49", 2),
            ("0.05", 0),
            ("5e-2", 0),
        ] {
            let number = scaled(text, 0).unwrap().rounded().unwrap();

            assert_eq!(number.to_i128(), Some(nearest), "{text}");
        }
    }

    #[test]
    fn rounding_up_can_add_a_digit() {
        let number = scaled("99.5", 0).unwrap();

        assert_eq!(number.digits(), 2);
        assert_eq!(number.rounded().unwrap().digits(), 3);
    }

    #[test]
    fn a_number_fits_a_type_up_to_its_very_edge() {
        for (text, ty, fits) in [
            ("127", IntegerType::signed(8), true),
            ("128", IntegerType::signed(8), false),
            ("-128", IntegerType::signed(8), true),
            ("-129", IntegerType::signed(8), false),
            ("255", IntegerType::unsigned(8), true),
            ("256", IntegerType::unsigned(8), false),
            ("-0", IntegerType::unsigned(8), true),
            ("-1", IntegerType::unsigned(8), false),
        ] {
            assert_eq!(scaled(text, 0).unwrap().fits(ty), fits, "{text}");
        }
    }

    #[test]
    fn nothing_beyond_256_bits_is_read() {
        assert!(scaled("1e77", 0).is_some());
        assert!(scaled("1e78", 0).is_none());
        assert!(scaled("1e99999999999999999999", 0).is_none());
    }
}
