//! Exact reading and printing of numbers of up to 256 bits. Nothing here passes through a float.

use crate::Wide;

/// An unsigned integer, least significant limb first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Magnitude([u64; 4]);

impl Magnitude {
    fn mul_add(mut self, factor: u64, mut carry: u64) -> Option<Self> {
        for limb in &mut self.0 {
            let product = u128::from(*limb) * u128::from(factor) + u128::from(carry);
            (*limb, carry) = (product as u64, (product >> 64) as u64);
        }
        (carry == 0).then_some(self)
    }

    fn pop_digit(&mut self) -> u8 {
        let mut rest = 0u128;
        for limb in self.0.iter_mut().rev() {
            let value = rest << 64 | u128::from(*limb);
            (*limb, rest) = ((value / 10) as u64, value % 10);
        }
        rest as u8
    }

    fn negated(self) -> Self {
        Self(self.0.map(|limb| !limb))
            .mul_add(1, 1)
            .unwrap_or_default()
    }

    fn bits(self) -> u32 {
        self.0
            .iter()
            .rposition(|limb| *limb != 0)
            .map_or(0, |at| 64 * (at as u32 + 1) - self.0[at].leading_zeros())
    }
}

/// A number times a power of ten, cut to a whole number.
#[derive(Clone, Copy)]
pub(crate) struct Scaled {
    pub negative: bool,
    magnitude: Magnitude,
    /// Decimal digits in `magnitude`.
    pub digits: usize,
    /// Whether anything but zeros was cut.
    pub cut: bool,
    /// Whether what was cut is a half or more.
    half: bool,
}

impl Scaled {
    /// Rounds half away from zero.
    pub fn rounded(self) -> Option<Self> {
        let magnitude = self.magnitude.mul_add(1, self.half.into())?;
        let (mut rest, mut digits) = (magnitude, 0);
        while rest.bits() > 0 {
            rest.pop_digit();
            digits += 1;
        }
        Some(Self {
            magnitude,
            digits,
            cut: false,
            half: false,
            ..self
        })
    }

    pub fn fits(self, bits: u32, signed: bool) -> bool {
        match (self.negative && self.digits > 0, signed) {
            (true, false) => false,
            (true, true) => Magnitude(self.magnitude.negated().0.map(|limb| !limb)).bits() < bits,
            (false, _) => self.magnitude.bits() + u32::from(signed) <= bits,
        }
    }

    pub fn to_le_bytes(self) -> [u8; 32] {
        let limbs = if self.negative {
            self.magnitude.negated()
        } else {
            self.magnitude
        }
        .0;
        let mut bytes = [0; 32];
        for (chunk, limb) in bytes.chunks_exact_mut(8).zip(limbs) {
            chunk.copy_from_slice(&limb.to_le_bytes());
        }
        bytes
    }

    pub fn to_i128(self) -> Option<i128> {
        self.fits(128, true).then(|| {
            self.to_le_bytes()
                .first_chunk()
                .map(|low| i128::from_le_bytes(*low))
        })?
    }
}

/// A decimal number as written: sign, digits, an optional point and an optional exponent.
#[derive(Clone, Copy)]
pub(crate) struct Written<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

pub(crate) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(
        text.iter()
            .position(|byte| !byte.is_ascii_digit())
            .unwrap_or(text.len()),
    )
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest
            .strip_prefix(b".")
            .map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = split_sign(rest);
                let (digits @ [_, ..], []) = split_digits(rest) else {
                    return None;
                };
                let size = digits.iter().fold(0i64, |size, digit| {
                    (size * 10 + i64::from(digit - b'0')).min(1 << 40)
                });
                if negative { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self {
            negative,
            whole,
            fraction,
            exponent,
        })
    }

    fn digits(self) -> impl Iterator<Item = u8> {
        self.whole
            .iter()
            .chain(self.fraction)
            .map(|digit| digit - b'0')
    }

    /// The digits from the first that is not zero to the last.
    pub fn significant(self) -> Vec<u8> {
        let mut digits: Vec<u8> = self.digits().skip_while(|digit| *digit == 0).collect();
        digits.truncate(
            digits
                .iter()
                .rposition(|digit| *digit != 0)
                .map_or(0, |last| last + 1),
        );
        digits
    }

    /// The number times 10^`scale`, or `None` beyond 256 bits.
    pub fn scaled(self, scale: u8) -> Option<Scaled> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut scaled = Scaled {
            negative: self.negative,
            magnitude: Magnitude::default(),
            digits: 0,
            cut: false,
            half: false,
        };
        let mut at = 0;
        for digit in self.digits() {
            if at >= kept {
                scaled.cut |= digit != 0;
                scaled.half |= at == kept && digit >= 5;
            } else if digit != 0 || scaled.digits > 0 {
                scaled.magnitude = scaled.magnitude.mul_add(10, digit.into())?;
                scaled.digits += 1;
            }
            at += 1;
        }
        while scaled.digits > 0 && at < kept {
            scaled.magnitude = scaled.magnitude.mul_add(10, 0)?;
            scaled.digits += 1;
            at += 1;
        }
        Some(scaled)
    }
}

/// Whether the text is a decimal number, with or without a sign, a point and an exponent.
pub fn is_numeral(text: &[u8]) -> bool {
    Written::parse(text).is_some()
}

/// The common case: an optional minus and at most 18 digits.
#[inline]
pub(crate) fn small_integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let mut value = 0i64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        value = value * 10 + i64::from(digit);
    }
    Some(if digits.len() < text.len() {
        -value
    } else {
        value
    })
}

impl Wide<'_> {
    /// The decimal text, or `None` beyond 256 bits.
    pub fn text(self) -> Option<String> {
        let byte = |at: usize| {
            self.bytes[if self.big_endian {
                self.bytes.len() - 1 - at
            } else {
                at
            }]
        };
        let len = self.bytes.len();
        let negative = self.signed && len > 0 && byte(len - 1) >= 0x80;
        let fill = if negative { 0xff } else { 0 };
        if (32..len).any(|at| byte(at) != fill) || (len > 32 && negative && byte(31) < 0x80) {
            return None;
        }
        let limb = |limb: usize| {
            u64::from_le_bytes(std::array::from_fn(|at| {
                if limb * 8 + at < len {
                    byte(limb * 8 + at)
                } else {
                    fill
                }
            }))
        };
        let raw = Magnitude(std::array::from_fn(limb));
        let mut rest = if negative { raw.negated() } else { raw };
        let (scale, mut reversed) = (usize::from(self.scale), Vec::new());
        for place in 0.. {
            if place > scale && rest.bits() == 0 {
                break;
            }
            if place == scale && scale > 0 {
                reversed.push('.');
            }
            reversed.push(char::from(b'0' + rest.pop_digit()));
        }
        reversed.extend(negative.then_some('-'));
        Some(reversed.into_iter().rev().collect())
    }
}
