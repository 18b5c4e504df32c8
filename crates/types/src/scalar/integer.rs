//! What the integer types make of each kind of value.

use std::borrow::Cow;

use crate::number::{IntegerType, Numeral};
use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::schema::Type;
use crate::value::Value;
use crate::value::numeric::{DecimalMark, number_text, small_integer};

/// The numbers of 64 signed bits that an integer type of up to 64 bits holds.
#[derive(Clone, Copy)]
pub(crate) struct IntegerRange {
    min: i64,
    max: i64,
    width: usize,
}

impl IntegerRange {
    /// `None` for a wider integer, and for any other type.
    pub(crate) fn of(ty: &Type) -> Option<Self> {
        match *ty.bare() {
            Type::Int(bits) => Self::of_integer(IntegerType::signed(bits)),
            Type::UInt(bits) => Self::of_integer(IntegerType::unsigned(bits)),
            _ => None,
        }
    }

    #[inline]
    fn of_integer(ty: IntegerType) -> Option<Self> {
        let unused_bits = i64::BITS.checked_sub(ty.bits.into())?;
        let (min, max) = if ty.is_signed {
            (i64::MIN >> unused_bits, i64::MAX >> unused_bits)
        } else {
            let max = u64::MAX >> unused_bits;
            (0, i64::try_from(max).unwrap_or(i64::MAX))
        };
        Some(Self {
            min,
            max,
            width: ty.bytes(),
        })
    }

    pub(crate) fn without_negatives(self) -> Self {
        Self { min: 0, ..self }
    }

    /// The bytes of one of the type's values.
    pub(crate) fn width(self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(crate) fn contains(self, number: i64) -> bool {
        self.min <= number && number <= self.max
    }

    /// Appends the number if it is in the range, and returns whether it is.
    #[inline(always)]
    pub(crate) fn try_write(self, number: i64, out: &mut Vec<u8>) -> bool {
        if !self.contains(number) {
            return false;
        }
        // A copy of a fixed size is quicker than one of `width` bytes.
        let end = out.len() + self.width;
        out.extend_from_slice(&number.to_le_bytes());
        out.truncate(end);
        true
    }
}

#[inline]
pub(super) fn write(
    ty: IntegerType,
    value: Value<'_>,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), RuleError> {
    if let Some(range) = IntegerRange::of_integer(ty)
        && let Some(number) = small_integer(value)
    {
        if range.try_write(number, out) {
            return Ok(());
        }
        return Err(range_error(ty, number < 0));
    }
    write_from_text(ty, value, rules, out)
}

/// The general way, for any width and any spelling.
fn write_from_text(
    ty: IntegerType,
    value: Value<'_>,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), RuleError> {
    let text = integer_text(value, rules)?;
    let numeral = Numeral::parse(&text).ok_or(RuleError::NotANumber)?;
    let mut number = numeral.scaled(0).ok_or(RuleError::NumberOutOfRange)?;

    if !number.is_exact() {
        if !rules.round {
            return Err(RuleError::NotWhole);
        }
        number = number.rounded().ok_or(RuleError::NumberOutOfRange)?;
    }
    if !number.fits(ty) {
        return Err(range_error(ty, number.is_negative()));
    }

    out.extend_from_slice(&number.to_le_bytes()[..ty.bytes()]);
    Ok(())
}

fn integer_text<'a>(value: Value<'a>, rules: &Rules) -> Result<Cow<'a, [u8]>, RuleError> {
    let text = match value {
        // The shortest spelling of a large float is not its value, so every digit is printed.
        Value::Float32(number) if number.fract() == 0.0 => {
            Cow::Owned(format!("{number:.0}").into_bytes())
        }
        Value::Float64(number) if number.fract() == 0.0 => {
            Cow::Owned(format!("{number:.0}").into_bytes())
        }
        Value::Text(text) if text.eq_ignore_ascii_case(b"true") => Cow::from(b"1"),
        Value::Text(text) if text.eq_ignore_ascii_case(b"false") => Cow::from(b"0"),
        _ => number_text(value, DecimalMark::of(rules))?,
    };
    Ok(text)
}

fn range_error(ty: IntegerType, is_negative: bool) -> RuleError {
    if is_negative && !ty.is_signed {
        RuleError::NegativeForUnsigned
    } else {
        RuleError::NumberOutOfRange
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_u8(value: Value<'_>, rules: &Rules) -> Result<u8, RuleError> {
        let mut bytes = Vec::new();
        write(IntegerType::unsigned(8), value, rules, &mut bytes)?;
        assert_eq!(bytes.len(), 1);
        Ok(bytes[0])
    }

    #[test]
    fn a_value_is_taken_only_if_nothing_of_it_is_lost() {
        for (value, number) in [
            (Value::Text(b"255"), Ok(255)),
            (Value::Number(b"2.50e1"), Ok(25)),
            (Value::Text(b"True"), Ok(1)),
            (Value::Int(256), Err(RuleError::NumberOutOfRange)),
            (Value::Int(-1), Err(RuleError::NegativeForUnsigned)),
            (Value::Number(b"-1.0"), Err(RuleError::NegativeForUnsigned)),
            (Value::Float64(2.5), Err(RuleError::NotWhole)),
            (Value::Text(b""), Err(RuleError::NotANumber)),
        ] {
            assert_eq!(read_u8(value, &Rules::default()), number, "{value:?}");
        }
    }

    #[test]
    fn a_rounded_number_must_still_fit() {
        let rules = Rules {
            round: true,
            ..Rules::default()
        };

        let rounded_down = read_u8(Value::Float64(255.4), &rules);
        let rounded_up = read_u8(Value::Float64(255.5), &rules);

        assert_eq!(rounded_down, Ok(255));
        assert_eq!(rounded_up, Err(RuleError::NumberOutOfRange));
    }

    #[test]
    fn small_integers_go_in_as_they_do_the_general_way() {
        let rules = Rules::default();
        let edges = [7, 8, 15, 16, 31, 32, 62].map(|bits| 1i64 << bits);
        let numbers = edges.map(|edge| [edge - 1, edge, -edge, -edge - 1]);
        for bits in [8, 16, 32, 64] {
            for ty in [IntegerType::signed(bits), IntegerType::unsigned(bits)] {
                for &number in numbers.as_flattened() {
                    let mut quick_bytes = Vec::new();
                    let mut general_bytes = Vec::new();

                    let quick = write(ty, Value::Int(number), &rules, &mut quick_bytes);
                    let general =
                        write_from_text(ty, Value::Int(number), &rules, &mut general_bytes);

                    assert_eq!(quick, general, "{number} in {bits} bits");
                    assert_eq!(quick_bytes, general_bytes, "{number} in {bits} bits");
                }
            }
        }
    }
}
