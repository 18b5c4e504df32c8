//! What the floats and Decimal make of each kind of value.

use fast_float2::FastFloat;
use half::bf16;

use super::encoded::decode_base64;
use crate::number::{Numeral, ScaledInteger};
use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::value::Value;
use crate::value::numeric::{DecimalMark, number_text};

/// No double has more significant digits than this, even when it is printed in full.
const MAX_DOUBLE_DIGITS: usize = 800;

#[inline]
pub(super) fn read_f32(value: Value<'_>, rules: &Rules) -> Result<f32, RuleError> {
    parse_float(value, rules, f32::is_infinite)
}

#[inline]
pub(super) fn read_f64(value: Value<'_>, rules: &Rules) -> Result<f64, RuleError> {
    match value {
        Value::Float64(number) => Ok(number),
        Value::Float32(number) => Ok(number.into()),
        _ => parse_float(value, rules, f64::is_infinite),
    }
}

pub(super) fn read_bf16(value: Value<'_>, rules: &Rules) -> Result<bf16, RuleError> {
    let number = read_f64(value, rules)?;
    let nearest = bf16::from_f64(number);
    if nearest.is_infinite() && number.is_finite() {
        return Err(RuleError::NumberOutOfRange);
    }
    Ok(nearest)
}

/// The float that is nearest to the value's text.
#[inline]
fn parse_float<F: FastFloat>(
    value: Value<'_>,
    rules: &Rules,
    is_infinite: fn(F) -> bool,
) -> Result<F, RuleError> {
    let text = number_text(value, DecimalMark::of(rules))?;
    let number = fast_float2::parse(&*text).map_err(|_| RuleError::NotANumber)?;
    // `inf` means what it says, but digits that parse as infinity have overflowed.
    if is_infinite(number) && text.iter().any(u8::is_ascii_digit) {
        return Err(RuleError::NumberOutOfRange);
    }
    Ok(number)
}

/// The number times 10^`scale`, in at most `precision` digits.
pub(super) fn read_decimal(
    value: Value<'_>,
    precision: u8,
    scale: u8,
    rules: &Rules,
) -> Result<ScaledInteger, RuleError> {
    let text = number_text(value, DecimalMark::of(rules))?;
    let Some(numeral) = Numeral::parse(&text) else {
        return Err(not_a_decimal(&text));
    };
    let mut number = numeral.scaled(scale).ok_or(RuleError::NumberOutOfRange)?;

    if !number.is_exact() {
        number = if rules.round {
            number.rounded().ok_or(RuleError::NumberOutOfRange)?
        } else if matches!(value, Value::BigNumber(_)) {
            // It was never a double, so each of its digits is meant.
            return Err(RuleError::TooManyDecimalPlaces);
        } else {
            meant_by_double(&text, numeral, scale).ok_or(RuleError::TooManyDecimalPlaces)?
        };
    }

    if number.digits() > usize::from(precision) {
        return Err(RuleError::NumberOutOfRange);
    }
    Ok(number)
}

fn not_a_decimal(text: &[u8]) -> RuleError {
    match decode_base64(text) {
        Some(bytes) if !bytes.is_empty() => RuleError::LikeBase64Decimal,
        _ => RuleError::NotANumber,
    }
}

/// `19.989999999999998` is how some producers print the double nearest to 19.99, and means 19.99.
///
/// The text is such a print if its double, printed with as many digits, gives the same digits. It
/// then means that double's shortest spelling, which must fit the scale.
fn meant_by_double(text: &[u8], numeral: Numeral<'_>, scale: u8) -> Option<ScaledInteger> {
    let double: f64 = fast_float2::parse(text).ok()?;
    let digits = numeral.significant_digits();
    if !(1..=MAX_DOUBLE_DIGITS).contains(&digits.len()) {
        return None;
    }

    let places = digits.len() - 1;
    let reprinted = format!("{double:.places$e}");
    if Numeral::parse(reprinted.as_bytes())?.significant_digits() != digits {
        return None;
    }

    let shortest = format!("{double:e}");
    let number = Numeral::parse(shortest.as_bytes())?.scaled(scale)?;
    if !number.is_exact() {
        return None;
    }
    Some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the text as a Decimal(4, 2).
    fn hundredths(text: &str, rules: &Rules) -> Result<i128, RuleError> {
        let number = read_decimal(Value::Text(text.as_bytes()), 4, 2, rules)?;
        Ok(number.to_i128().unwrap())
    }

    #[test]
    fn a_decimal_loses_no_digit_that_was_meant() {
        for (text, number) in [
            ("-99.990", Ok(-9_999)),
            ("19.989999999999998", Ok(1_999)),
            ("19.989999999999997", Err(RuleError::TooManyDecimalPlaces)),
            ("1.239", Err(RuleError::TooManyDecimalPlaces)),
            ("100", Err(RuleError::NumberOutOfRange)),
            ("AfM=", Err(RuleError::LikeBase64Decimal)),
            ("n/a", Err(RuleError::NotANumber)),
        ] {
            assert_eq!(hundredths(text, &Rules::default()), number, "{text}");
        }
    }

    #[test]
    fn a_rounded_decimal_must_still_fit_its_precision() {
        let rules = Rules {
            round: true,
            ..Rules::default()
        };

        assert_eq!(hundredths("1.235", &rules), Ok(124));
        assert_eq!(
            hundredths("99.995", &rules),
            Err(RuleError::NumberOutOfRange)
        );
    }

    #[test]
    fn a_float_is_infinite_only_if_it_was_sent_so() {
        let rules = Rules::default();

        let named = read_f32(Value::Text(b"-Inf"), &rules);
        let overflowed = read_f32(Value::Float64(1e39), &rules);
        let overflowed_bf16 = read_bf16(Value::Float64(1e39), &rules);

        assert_eq!(named, Ok(f32::NEG_INFINITY));
        assert_eq!(overflowed, Err(RuleError::NumberOutOfRange));
        assert_eq!(overflowed_bf16, Err(RuleError::NumberOutOfRange));
    }
}
