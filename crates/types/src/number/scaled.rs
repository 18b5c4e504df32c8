//! A number cut to a whole one, which remembers enough to be rounded instead.

use super::magnitude::Magnitude;

/// The width and the signedness of an integer.
#[derive(Clone, Copy)]
pub(crate) struct IntegerType {
    pub bits: u16,
    pub is_signed: bool,
}

impl IntegerType {
    pub(crate) fn signed(bits: u16) -> Self {
        Self {
            bits,
            is_signed: true,
        }
    }

    pub(crate) fn unsigned(bits: u16) -> Self {
        Self {
            bits,
            is_signed: false,
        }
    }

    pub(crate) fn bytes(self) -> usize {
        usize::from(self.bits / 8)
    }
}

/// A number times a power of ten, without its fraction.
#[derive(Clone, Copy)]
pub(crate) struct ScaledInteger {
    is_negative: bool,
    magnitude: Magnitude,
    /// The decimal digits in `magnitude`. Zero has none.
    digits: usize,
    /// Whether the fraction was anything but zeros.
    has_lost_digits: bool,
    /// Whether the fraction was a half or more.
    rounds_up: bool,
}

impl ScaledInteger {
    /// The integer that the first `whole_digits` of these digits spell, or `None` beyond 256 bits.
    ///
    /// That count may be past the last digit, which adds zeros, or below zero, which puts zeros
    /// between the point and the first digit.
    pub(super) fn from_digits(
        is_negative: bool,
        digits: impl Iterator<Item = u8>,
        whole_digits: i64,
    ) -> Option<Self> {
        let mut number = Self {
            is_negative,
            magnitude: Magnitude::ZERO,
            digits: 0,
            has_lost_digits: false,
            rounds_up: false,
        };

        let mut position = 0;
        for digit in digits {
            if position >= whole_digits {
                number.has_lost_digits |= digit != 0;
                number.rounds_up |= position == whole_digits && digit >= 5;
            } else if digit != 0 || number.digits > 0 {
                number.push_digit(digit)?;
            }
            position += 1;
        }

        // A huge exponent costs nothing: zero needs no zeros, and anything else soon overflows.
        while number.digits > 0 && position < whole_digits {
            number.push_digit(0)?;
            position += 1;
        }
        Some(number)
    }

    #[inline]
    fn push_digit(&mut self, digit: u8) -> Option<()> {
        self.magnitude = self.magnitude.checked_mul_add(10, digit.into())?;
        self.digits += 1;
        Some(())
    }

    /// Whether it was written with a minus, as `-0` is too.
    pub(crate) fn is_negative(self) -> bool {
        self.is_negative
    }

    /// Its decimal digits, without leading zeros.
    pub(crate) fn digits(self) -> usize {
        self.digits
    }

    /// Whether it had no fraction to lose.
    pub(crate) fn is_exact(self) -> bool {
        !self.has_lost_digits
    }

    /// Rounds half away from zero. It gives `None` beyond 256 bits.
    pub(crate) fn rounded(self) -> Option<Self> {
        let magnitude = self.magnitude.checked_mul_add(1, self.rounds_up.into())?;
        Some(Self {
            is_negative: self.is_negative,
            magnitude,
            digits: magnitude.count_digits(),
            has_lost_digits: false,
            rounds_up: false,
        })
    }

    pub(crate) fn fits(self, ty: IntegerType) -> bool {
        let magnitude_bits = u32::from(ty.bits) - u32::from(ty.is_signed);
        let is_below_zero = self.is_negative && self.digits > 0;
        if !is_below_zero {
            return self.magnitude.bit_length() <= magnitude_bits;
        }
        // A signed type reaches one further below zero than above it.
        let one_less = self.magnitude.negated().inverted();
        ty.is_signed && one_less.bit_length() <= magnitude_bits
    }

    /// In two's complement. The start of it is the number in any type that it fits.
    pub(crate) fn to_le_bytes(self) -> [u8; Magnitude::BYTES] {
        if self.is_negative {
            self.magnitude.negated().to_le_bytes()
        } else {
            self.magnitude.to_le_bytes()
        }
    }

    pub(crate) fn to_i128(self) -> Option<i128> {
        if !self.fits(IntegerType::signed(128)) {
            return None;
        }
        let low_bytes = *self.to_le_bytes().first_chunk()?;
        Some(i128::from_le_bytes(low_bytes))
    }
}
