//! Sees a value of any kind as a number.

use std::borrow::Cow;

use super::source_value::Value;
use crate::number::digits::parse_small_integer;
use crate::number::{BigNumber, Numeral};
use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::time::units::{NANOS_PER_SECOND, nanos_per_tick};

/// What text has between a number's whole part and its fraction.
#[derive(Clone, Copy)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub(crate) fn of(rules: &Rules) -> Self {
        if rules.decimal_comma {
            Self::Comma
        } else {
            Self::Point
        }
    }
}

/// The common case: an integer, or the plain digits of one, that fits 64 signed bits.
#[inline(always)]
pub(crate) fn small_integer(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Int(number) => Some(number),
        Value::UInt(number) => number.try_into().ok(),
        Value::Number(text) | Value::Text(text) => parse_small_integer(text),
        _ => None,
    }
}

/// A number of any kind or spelling that is whole and fits 64 signed bits.
pub(crate) fn whole_number(value: Value<'_>) -> Option<i64> {
    if let Some(number) = small_integer(value) {
        return Some(number);
    }
    let text = number_text(value, DecimalMark::Point).ok()?;
    let number = Numeral::parse(&text)?.scaled(0)?;
    if !number.is_exact() {
        return None;
    }
    number.to_i128()?.try_into().ok()
}

/// The text to parse as the value's number, with a point as its decimal mark.
///
/// Text is passed on unchecked, so it may still not be a number. A date or a time gives the count
/// that its source sent.
pub(crate) fn number_text(value: Value<'_>, mark: DecimalMark) -> Result<Cow<'_, [u8]>, RuleError> {
    let formatted = match value {
        Value::Text(text) => return with_decimal_point(text, mark),
        Value::Number(text) => return Ok(Cow::Borrowed(text)),
        Value::Bool(true) => return Ok(Cow::Borrowed(b"1")),
        Value::Bool(false) => return Ok(Cow::Borrowed(b"0")),
        Value::Int(_) | Value::UInt(_) | Value::Float32(_) | Value::Float64(_) => {
            return Ok(value.text());
        }
        Value::BigNumber(number) => number.text().ok_or(RuleError::NumberOutOfRange)?,
        Value::Bits(bytes) => {
            let number = BigNumber::unsigned_little_endian(bytes);
            number.text().ok_or(RuleError::NumberOutOfRange)?
        }
        Value::Date(days) => days.to_string(),
        Value::Instant {
            seconds,
            nanos,
            digits,
        }
        | Value::Local {
            seconds,
            nanos,
            digits,
        } => {
            let all_nanos = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(nanos);
            let ticks = all_nanos / i128::from(nanos_per_tick(digits));
            ticks.to_string()
        }
        Value::Time { ticks, .. } => ticks.to_string(),
        Value::Symbol(_, number) | Value::UnknownSymbol(number, _) => number.to_string(),
        Value::Null
        | Value::Bytes(_)
        | Value::Json(_)
        | Value::Uuid(_)
        | Value::Ipv4(_)
        | Value::Ipv6(_) => return Err(RuleError::NotANumber),
    };
    Ok(Cow::Owned(formatted.into_bytes()))
}

/// Refuses text with the other mark, which may be separating thousands.
fn with_decimal_point(text: &[u8], mark: DecimalMark) -> Result<Cow<'_, [u8]>, RuleError> {
    match mark {
        DecimalMark::Point if text.contains(&b',') => Err(RuleError::UnexpectedComma),
        DecimalMark::Point => Ok(Cow::Borrowed(text)),
        DecimalMark::Comma if text.contains(&b'.') => Err(RuleError::UnexpectedPoint),
        DecimalMark::Comma => {
            let comma_to_point = |byte: &u8| if *byte == b',' { b'.' } else { *byte };
            Ok(text.iter().map(comma_to_point).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_may_be_of_any_kind() {
        for (value, number) in [
            (Value::Text(b"+4.20e1"), Some(42)),
            (Value::Bool(true), Some(1)),
            (Value::Bits(&[0, 1]), Some(256)),
            (Value::ticks(-1_250, 3), Some(-1_250)),
            (Value::Float64(0.5), None),
            (Value::UInt(u64::MAX), None),
            (Value::Bytes(b"1"), None),
        ] {
            assert_eq!(whole_number(value), number, "{value:?}");
        }
    }

    #[test]
    fn text_may_have_only_the_columns_decimal_mark() {
        let read = |text: &'static str, mark| number_text(Value::Text(text.as_bytes()), mark);

        assert_eq!(*read("1,5", DecimalMark::Comma).unwrap(), *b"1.5");
        assert_eq!(
            read("1.000,5", DecimalMark::Comma),
            Err(RuleError::UnexpectedPoint)
        );
        assert_eq!(
            read("1,000.5", DecimalMark::Point),
            Err(RuleError::UnexpectedComma)
        );
    }
}
