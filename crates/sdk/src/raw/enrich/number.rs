//! Reads decimal numbers exactly, into integers of up to 256 bits.

/// The digits of the largest 256-bit number.
const MAX_DIGITS: usize = 78;

/// A number times a power of ten, with what is then left of its fraction cut off.
pub(super) struct Scaled {
    is_negative: bool,
    /// The magnitude, least significant part first.
    limbs: [u64; 4],
    /// The magnitude's decimal digits, without leading zeros.
    digit_count: usize,
    is_exact: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum NumberError {
    NotANumber,
    TooLarge,
}

impl Scaled {
    /// Reads a number such as `-1.25e3`, and moves its point `scale` places to the right.
    pub(super) fn parse(text: &str, scale: u8) -> Result<Self, NumberError> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent: i32 = exponent.parse().map_err(|_| NumberError::NotANumber)?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = whole.bytes().chain(fraction.bytes());
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        if !has_digits || !digits.clone().all(|digit| digit.is_ascii_digit()) {
            return Err(NumberError::NotANumber);
        }

        let mut number = Self {
            is_negative: text.starts_with('-'),
            limbs: [0; 4],
            digit_count: 0,
            is_exact: true,
        };
        let mut places_before_point = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
        for digit in digits {
            if places_before_point > 0 {
                number.append_digit(digit - b'0')?;
            } else if digit != b'0' {
                number.is_exact = false;
            }
            places_before_point -= 1;
        }
        // Further zeros change nothing: the number is zero, or is too large already.
        for _ in 0..places_before_point.min(MAX_DIGITS as i64) {
            number.append_digit(0)?;
        }
        Ok(number)
    }

    fn append_digit(&mut self, digit: u8) -> Result<(), NumberError> {
        if self.digit_count == 0 && digit == 0 {
            return Ok(());
        }
        self.digit_count += 1;

        // Most numbers fit the first limb, and need no wider arithmetic.
        if self.digit_count <= u64::MAX.ilog10() as usize {
            self.limbs[0] = self.limbs[0] * 10 + u64::from(digit);
            return Ok(());
        }
        let mut carry = u128::from(digit);
        for limb in &mut self.limbs {
            let product = u128::from(*limb) * 10 + carry;
            *limb = product as u64;
            carry = product >> 64;
        }
        if carry != 0 {
            return Err(NumberError::TooLarge);
        }
        Ok(())
    }

    /// Whether nothing but zeros was cut off.
    pub(super) fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub(super) fn digit_count(&self) -> usize {
        self.digit_count
    }

    /// The number in two's complement, little-endian, if it fits in the first `width` bytes.
    pub(super) fn to_bytes(&self, width: usize, is_signed: bool) -> Option<[u8; 32]> {
        let is_negative = self.is_negative && self.digit_count > 0;
        let mut limbs = self.limbs;
        if is_negative {
            let mut carry = true;
            for limb in &mut limbs {
                (*limb, carry) = (!*limb).overflowing_add(u64::from(carry));
            }
        }
        let mut bytes = [0; 32];
        for (chunk, limb) in bytes.chunks_exact_mut(8).zip(limbs) {
            chunk.copy_from_slice(&limb.to_le_bytes());
        }

        let padding = if is_negative { 0xff } else { 0 };
        let is_narrow_enough = bytes[width..].iter().all(|byte| *byte == padding);
        let reads_as_negative = is_signed && bytes[width - 1] >= 0x80;
        if is_narrow_enough && reads_as_negative == is_negative {
            return Some(bytes);
        }
        None
    }

    pub(super) fn to_i128(&self) -> Option<i128> {
        let bytes = self.to_bytes(16, true)?;
        Some(i128::from_le_bytes(*bytes.first_chunk()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(text: &str, width: usize, is_signed: bool) -> bool {
        let number = Scaled::parse(text, 0).unwrap();
        number.to_bytes(width, is_signed).is_some()
    }

    #[test]
    fn the_point_moves_by_the_exponent_and_the_scale() {
        for (text, scale, expected) in [
            ("19.99", 2, 1999),
            ("-1e3", 0, -1000),
            ("4200e-2", 1, 420),
            ("-0.0", 0, 0),
            ("0e2000000000", 0, 0),
            ("-170141183460469231731687303715884105728", 0, i128::MIN),
        ] {
            let number = Scaled::parse(text, scale).unwrap();

            assert_eq!(number.to_i128(), Some(expected), "{text}");
            assert!(number.is_exact(), "{text}");
        }
        assert!(!Scaled::parse("0.999", 2).unwrap().is_exact());
    }

    #[test]
    fn each_width_takes_its_own_range_and_no_more() {
        assert!(fits("127", 1, true) && !fits("128", 1, true));
        assert!(fits("-128", 1, true) && !fits("-129", 1, true));
        assert!(fits("255", 1, false) && !fits("256", 1, false));
        assert!(!fits("-1", 32, false));
        assert!(fits("1e77", 32, false) && !fits("1e77", 32, true));
        assert_eq!(Scaled::parse("1e78", 0).err(), Some(NumberError::TooLarge));
    }

    #[test]
    fn other_text_is_not_a_number() {
        for text in ["", "-", ".", "1e", "0x1f", "1 ", "1.2.3", "inf", "--1"] {
            let error = Scaled::parse(text, 0).err();

            assert_eq!(error, Some(NumberError::NotANumber), "{text}");
        }
    }
}
