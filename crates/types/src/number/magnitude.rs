//! The little arithmetic on 256 bits that decimal text needs.

/// An unsigned integer of 256 bits, as four limbs with the least significant first.
#[derive(Clone, Copy)]
pub(super) struct Magnitude([u64; 4]);

impl Magnitude {
    pub(super) const ZERO: Self = Self([0; 4]);
    pub(super) const BYTES: usize = 32;

    pub(super) fn from_le_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let mut limbs = [0; 4];
        for (limb, chunk) in limbs.iter_mut().zip(bytes.as_chunks().0) {
            *limb = u64::from_le_bytes(*chunk);
        }
        Self(limbs)
    }

    pub(super) fn to_le_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        for (chunk, limb) in bytes.as_chunks_mut().0.iter_mut().zip(self.0) {
            *chunk = limb.to_le_bytes();
        }
        bytes
    }

    pub(super) fn is_zero(self) -> bool {
        self.0 == Self::ZERO.0
    }

    /// The bits up to and including the highest one that is set.
    pub(super) fn bit_length(self) -> u32 {
        let Some(highest) = self.0.iter().rposition(|limb| *limb != 0) else {
            return 0;
        };
        u64::BITS * (highest as u32 + 1) - self.0[highest].leading_zeros()
    }

    /// The decimal digits, of which zero has none.
    pub(super) fn count_digits(mut self) -> usize {
        let mut digits = 0;
        while !self.is_zero() {
            self.pop_digit();
            digits += 1;
        }
        digits
    }

    /// `self * factor + addend`, or `None` beyond 256 bits.
    pub(super) fn checked_mul_add(mut self, factor: u64, addend: u64) -> Option<Self> {
        let mut carry = addend;
        for limb in &mut self.0 {
            let product = u128::from(*limb) * u128::from(factor) + u128::from(carry);
            *limb = product as u64;
            carry = (product >> u64::BITS) as u64;
        }
        if carry != 0 {
            return None;
        }
        Some(self)
    }

    /// Divides by ten, and returns the remainder.
    pub(super) fn pop_digit(&mut self) -> u8 {
        let mut remainder = 0u128;
        for limb in self.0.iter_mut().rev() {
            let dividend = remainder << u64::BITS | u128::from(*limb);
            *limb = (dividend / 10) as u64;
            remainder = dividend % 10;
        }
        remainder as u8
    }

    pub(super) fn inverted(self) -> Self {
        Self(self.0.map(|limb| !limb))
    }

    /// The two's complement.
    pub(super) fn negated(self) -> Self {
        // Only zero overflows, and it is its own negation.
        self.inverted().checked_mul_add(1, 1).unwrap_or(Self::ZERO)
    }
}
