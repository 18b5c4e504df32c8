//! Quick ways into a column for the commonest values.
//!
//! Each gives what the value rules in `scalar` give, or declines. None refuses a value, so every
//! reason for that stays in one place.

use crate::number::digits::parse_small_integer;
use crate::rules::Rules;
use crate::scalar::identifiers::parse_uuid;
use crate::scalar::integer::IntegerRange;
use crate::schema::Type;
use crate::time::fast_iso;
use crate::value::Value;

/// The fast path that a column has, worked out once from its type and its rules.
#[derive(Clone, Copy)]
pub(super) enum FastPath {
    None,
    Integer(IntegerRange),
    Float64,
    Uuid,
    /// A DateTime64 whose text without a zone is in UTC.
    UtcDateTime64 {
        digits: u8,
    },
}

impl FastPath {
    pub(super) fn new(ty: &Type, rules: &Rules) -> Self {
        if rules.base64.is_some() {
            return Self::None;
        }
        match *ty.bare() {
            Type::Float(64) => Self::Float64,
            Type::Uuid => Self::Uuid,
            Type::DateTime64(digits, _) if rules.zone.is_none() => Self::UtcDateTime64 { digits },
            _ if let Some(range) = IntegerRange::of(ty) => Self::Integer(range),
            _ => Self::None,
        }
    }

    /// Appends the value's Arrow bytes. If it declines, it appends nothing and returns `false`.
    #[inline(always)]
    pub(super) fn try_write(&self, value: Value<'_>, out: &mut Vec<u8>) -> bool {
        match (self, value) {
            (Self::Integer(range), Value::Int(number)) => range.try_write(number, out),
            (Self::Integer(range), Value::UInt(number)) => match i64::try_from(number) {
                Ok(number) => range.try_write(number, out),
                Err(_) => false,
            },
            (Self::Integer(range), Value::Number(text) | Value::Text(text)) => {
                match parse_small_integer(text) {
                    Some(number) => range.try_write(number, out),
                    None => false,
                }
            }
            (Self::Float64, Value::Float64(number)) => {
                out.extend_from_slice(&number.to_le_bytes());
                true
            }
            (Self::Float64, Value::Number(text)) => {
                let number = parse_finite_float(text);
                append_if_some(number.map(f64::to_le_bytes), out)
            }
            (Self::Uuid, Value::Text(text)) => append_if_some(parse_uuid(text), out),
            (Self::UtcDateTime64 { digits }, Value::Text(text)) => {
                let ticks = fast_iso::parse_ticks(text, *digits);
                append_if_some(ticks.map(i64::to_le_bytes), out)
            }
            _ => false,
        }
    }
}

/// Infinity is left to the rules, which tell `inf` from an overflow.
#[inline(always)]
fn parse_finite_float(text: &[u8]) -> Option<f64> {
    match fast_float2::parse::<f64, _>(text) {
        Ok(number) if number.is_finite() => Some(number),
        _ => None,
    }
}

/// Returns whether there were bytes to append.
#[inline(always)]
fn append_if_some<const N: usize>(bytes: Option<[u8; N]>, out: &mut Vec<u8>) -> bool {
    let Some(bytes) = bytes else {
        return false;
    };
    out.extend_from_slice(&bytes);
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scalar;
    use crate::testing::parse_type;

    /// Returns whether the fast path took the value.
    fn assert_agrees_with_the_rules(ty: &str, value: Value<'_>) -> bool {
        let ty = parse_type(ty);
        let rules = Rules::default();

        let mut fast_bytes = Vec::new();
        if !FastPath::new(&ty, &rules).try_write(value, &mut fast_bytes) {
            assert!(fast_bytes.is_empty());
            return false;
        }

        let mut plain_bytes = Vec::new();
        let written = scalar::write(&ty, value, &rules, &mut plain_bytes);
        assert_eq!(written, Ok(()), "{value:?} in {ty}");
        assert_eq!(fast_bytes, plain_bytes, "{value:?} in {ty}");
        true
    }

    /// Offers the number in each kind of value that holds it. Returns how many the fast path took.
    fn assert_each_kind_agrees(ty: &str, number: i128) -> usize {
        let text = number.to_string();
        let mut values = vec![Value::Number(text.as_bytes()), Value::Text(text.as_bytes())];
        if let Ok(signed) = i64::try_from(number) {
            values.push(Value::Int(signed));
        }
        if let Ok(unsigned) = u64::try_from(number) {
            values.push(Value::UInt(unsigned));
        }

        let mut taken = 0;
        for value in values {
            taken += usize::from(assert_agrees_with_the_rules(ty, value));
        }
        taken
    }

    #[test]
    fn integers_at_the_edge_of_every_width_go_in_as_by_the_rules() {
        let mut taken = 0;
        for ty in [
            "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64",
        ] {
            for bits in [0, 7, 8, 15, 16, 31, 32, 63, 64] {
                let edge = 1i128 << bits;
                for number in [edge, edge - 1, -edge, -edge - 1] {
                    taken += assert_each_kind_agrees(ty, number);
                }
            }
        }
        assert!(taken > 300, "{taken}");
    }

    #[test]
    fn floats_go_in_as_by_the_rules() {
        for text in ["0", "-0.0", "0.29", "1e308", "4.9e-324"] {
            let finite = Value::Number(text.as_bytes());
            assert!(assert_agrees_with_the_rules("Float64", finite));
        }

        let too_large = Value::Number(b"1e309");
        assert!(!assert_agrees_with_the_rules("Float64", too_large));
    }

    #[test]
    fn a_time_with_any_one_byte_changed_goes_in_as_by_the_rules() {
        for (ty, time) in [
            ("DateTime64(3)", "2024-02-29 23:59:59.123"),
            ("DateTime64(0)", "1900-02-28T00:00:00Z"),
            ("DateTime64(6)", "2000-12-31T19:50:50.000001"),
        ] {
            let unchanged = Value::Text(time.as_bytes());
            assert!(assert_agrees_with_the_rules(ty, unchanged));

            for position in 0..time.len() {
                for byte in 0..=u8::MAX {
                    let mut text = Vec::from(time);
                    text[position] = byte;
                    assert_agrees_with_the_rules(ty, Value::Text(&text));
                }
            }
        }
    }
}
