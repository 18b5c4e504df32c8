//! Prints a binary integer or decimal of any length as decimal text.

use super::magnitude::Magnitude;

/// An integer or a decimal as bytes, as Avro, Debezium and Arrow have those of over 64 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BigNumber<'a> {
    /// The number times 10^`scale`, in any length. An empty slice stands for zero.
    pub bytes: &'a [u8],
    /// Whether the most significant byte comes first.
    pub big_endian: bool,
    /// Whether the bytes are in two's complement.
    pub signed: bool,
    /// The digits after the point.
    pub scale: u8,
}

impl<'a> BigNumber<'a> {
    /// A number as Java's `BigDecimal` writes it.
    pub(crate) fn signed_big_endian(bytes: &'a [u8], scale: u8) -> Self {
        Self {
            bytes,
            big_endian: true,
            signed: true,
            scale,
        }
    }

    pub(crate) fn signed_little_endian(bytes: &'a [u8], scale: u8) -> Self {
        Self {
            bytes,
            big_endian: false,
            signed: true,
            scale,
        }
    }

    pub(crate) fn unsigned_little_endian(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            big_endian: false,
            signed: false,
            scale: 0,
        }
    }

    /// The decimal text, with exactly `scale` digits after its point, or `None` beyond 256 bits.
    pub fn text(self) -> Option<String> {
        let mut magnitude = self.magnitude()?;

        let mut reversed = Vec::new();
        for _ in 0..self.scale {
            reversed.push(b'0' + magnitude.pop_digit());
        }
        if self.scale > 0 {
            reversed.push(b'.');
        }
        // There is always a digit before the point.
        reversed.push(b'0' + magnitude.pop_digit());
        while !magnitude.is_zero() {
            reversed.push(b'0' + magnitude.pop_digit());
        }
        if self.is_negative() {
            reversed.push(b'-');
        }
        Some(reversed.into_iter().rev().map(char::from).collect())
    }

    /// The absolute value, or `None` beyond 256 bits.
    fn magnitude(self) -> Option<Magnitude> {
        let is_negative = self.is_negative();
        let sign_extension = if is_negative { 0xff } else { 0 };

        let mut low_bytes = [sign_extension; Magnitude::BYTES];
        for significance in 0..self.bytes.len() {
            let byte = self.byte(significance);
            match low_bytes.get_mut(significance) {
                Some(low_byte) => *low_byte = byte,
                None if byte == sign_extension => {}
                None => return None,
            }
        }

        let low_bits = Magnitude::from_le_bytes(low_bytes);
        if !is_negative {
            return Some(low_bits);
        }
        // Cutting a negative number to 256 bits must leave it negative.
        if !has_top_bit(low_bytes[Magnitude::BYTES - 1]) {
            return None;
        }
        Some(low_bits.negated())
    }

    fn is_negative(self) -> bool {
        match self.bytes.len().checked_sub(1) {
            Some(highest) => self.signed && has_top_bit(self.byte(highest)),
            None => false,
        }
    }

    /// Counts from the least significant byte.
    fn byte(self, significance: usize) -> u8 {
        if self.big_endian {
            self.bytes[self.bytes.len() - 1 - significance]
        } else {
            self.bytes[significance]
        }
    }
}

fn has_top_bit(byte: u8) -> bool {
    byte >= 0x80
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_has_the_sign_and_every_place_of_the_scale() {
        for (number, text) in [
            (BigNumber::signed_big_endian(&[0x01, 0xf3], 2), "4.99"),
            (BigNumber::signed_little_endian(&[0xf3, 0x01], 0), "499"),
            (BigNumber::signed_big_endian(&[0xfb], 3), "-0.005"),
            (BigNumber::unsigned_little_endian(&[0xfb]), "251"),
            (BigNumber::signed_big_endian(&[], 1), "0.0"),
        ] {
            assert_eq!(number.text().as_deref(), Some(text));
        }
    }

    #[test]
    fn bytes_beyond_256_bits_may_only_extend_the_sign() {
        let minus_one = [0xff; 40];
        let mut too_negative = [0; 33];
        too_negative[0] = 0xff;

        let text = |bytes| BigNumber::signed_big_endian(bytes, 0).text();

        assert_eq!(text(&minus_one).as_deref(), Some("-1"));
        assert_eq!(text(&too_negative), None);
        assert_eq!(text(&[1; 33]), None);
    }
}
