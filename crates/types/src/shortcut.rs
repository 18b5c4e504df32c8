//! Quick ways into a column for the commonest values. Each gives what the value rules in `scalar` give, or declines.

use crate::number::small_integer;
use crate::{Rules, Type, Value, identifiers, time};

/// The bytes that [`append_first`] copies at once.
const SHORT_BYTES: usize = 16;

/// What a column has a shortcut for, worked out once from its type and its rules.
#[derive(Clone, Copy)]
pub(crate) enum Shortcut {
    None,
    Integer(IntegerRange),
    Float64,
    Uuid,
    /// A DateTime64 with these digits, whose text without a zone is UTC.
    Ticks(u8),
}

/// The numbers of 64 signed bits that an integer type holds.
#[derive(Clone, Copy)]
pub(crate) struct IntegerRange {
    pub least: i64,
    pub most: i64,
    pub width: usize,
}

impl IntegerRange {
    pub fn of(ty: &Type) -> Option<Self> {
        let (least, most) = match *ty.bare() {
            Type::Int(bits @ ..=64) => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
            Type::UInt(64) => (0, i64::MAX),
            Type::UInt(bits @ ..64) => (0, (1 << bits) - 1),
            _ => return None,
        };
        Some(Self {
            least,
            most,
            width: ty.width()?,
        })
    }

    #[inline(always)]
    fn write(self, number: i64, out: &mut Vec<u8>) -> bool {
        if number < self.least || number > self.most {
            return false;
        }
        let end = out.len() + self.width;
        out.extend_from_slice(&number.to_le_bytes());
        out.truncate(end);
        true
    }
}

/// Appends the bytes, if there are any.
#[inline(always)]
fn write_some<const N: usize>(bytes: Option<[u8; N]>, out: &mut Vec<u8>) -> bool {
    let Some(bytes) = bytes else {
        return false;
    };
    out.extend_from_slice(&bytes);
    true
}

impl Shortcut {
    pub fn new(ty: &Type, rules: &Rules) -> Self {
        match *ty.bare() {
            _ if rules.base64.is_some() => Self::None,
            Type::Float(64) => Self::Float64,
            Type::Uuid => Self::Uuid,
            Type::DateTime64(digits, _) if rules.zone.is_none() => Self::Ticks(digits),
            _ => IntegerRange::of(ty).map_or(Self::None, Self::Integer),
        }
    }

    /// Appends the value's Arrow bytes. It returns false if it declines, and has then appended nothing.
    #[inline(always)]
    pub fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> bool {
        match (self, value) {
            (Self::Integer(range), Value::Int(number)) => range.write(number, out),
            (Self::Integer(range), Value::UInt(number)) => {
                i64::try_from(number).is_ok_and(|number| range.write(number, out))
            }
            (Self::Integer(range), Value::Number(text) | Value::Text(text)) => {
                small_integer(text).is_some_and(|number| range.write(number, out))
            }
            (Self::Float64, Value::Float64(number)) => write_some(Some(number.to_le_bytes()), out),
            (Self::Float64, Value::Number(text)) => {
                let number = fast_float2::parse::<f64, _>(text).ok();
                let finite = number.filter(|number| number.is_finite());
                write_some(finite.map(f64::to_le_bytes), out)
            }
            (Self::Uuid, Value::Text(text)) => write_some(identifiers::uuid(text), out),
            (Self::Ticks(digits), Value::Text(text)) => {
                write_some(time::usual_ticks(text, *digits).map(i64::to_le_bytes), out)
            }
            _ => false,
        }
    }
}

/// Appends the first `len` of the bytes.
///
/// For a short text, a call of `memcpy` costs more than the copy. So where more bytes follow the text, it copies
/// a fixed number, and takes back the rest.
#[inline(always)]
pub fn append_first(len: usize, bytes: &[u8], out: &mut Vec<u8>) {
    if len <= SHORT_BYTES
        && let Some(chunk) = bytes.first_chunk::<SHORT_BYTES>()
    {
        let end = out.len() + len;
        out.extend_from_slice(chunk);
        out.truncate(end);
    } else {
        out.extend_from_slice(&bytes[..len]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scalar;

    /// Returns whether the shortcut took the value.
    fn assert_agrees_with_the_rules(ty: &str, value: Value<'_>) -> bool {
        let ty: Type = ty.parse().unwrap();
        let rules = Rules::default();
        let mut quick = Vec::new();
        if !Shortcut::new(&ty, &rules).write(value, &mut quick) {
            assert!(quick.is_empty());
            return false;
        }
        let mut plain = Vec::new();
        assert_eq!(
            scalar::write(&ty, value, &rules, &mut plain),
            Ok(()),
            "{value:?} in {ty}"
        );
        assert_eq!(quick, plain, "{value:?} in {ty}");
        true
    }

    #[test]
    fn integers_at_the_edge_of_every_width_go_in_as_by_the_rules() {
        let mut taken = 0;
        for ty in [
            "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64",
        ] {
            for bits in [0, 7, 8, 15, 16, 31, 32, 63, 64] {
                for number in [
                    1i128 << bits,
                    (1 << bits) - 1,
                    -(1 << bits),
                    -(1 << bits) - 1,
                ] {
                    let text = number.to_string();
                    let mut values =
                        vec![Value::Number(text.as_bytes()), Value::Text(text.as_bytes())];
                    values.extend(i64::try_from(number).map(Value::Int));
                    values.extend(u64::try_from(number).map(Value::UInt));
                    for value in values {
                        taken += usize::from(assert_agrees_with_the_rules(ty, value));
                    }
                }
            }
        }
        assert!(taken > 300, "{taken}");
    }

    #[test]
    fn floats_go_in_as_by_the_rules() {
        for text in ["0", "-0.0", "0.29", "1e308", "4.9e-324"] {
            assert!(assert_agrees_with_the_rules(
                "Float64",
                Value::Number(text.as_bytes())
            ));
        }
        assert!(!assert_agrees_with_the_rules(
            "Float64",
            Value::Number(b"1e309")
        ));
    }

    #[test]
    fn a_time_with_any_one_byte_changed_goes_in_as_by_the_rules() {
        let times = [
            ("DateTime64(3)", "2024-02-29 23:59:59.123"),
            ("DateTime64(0)", "1900-02-28T00:00:00Z"),
            ("DateTime64(6)", "2000-12-31T19:50:50.000001"),
        ];
        for (ty, time) in times {
            assert!(assert_agrees_with_the_rules(
                ty,
                Value::Text(time.as_bytes())
            ));
            for position in 0..time.len() {
                for byte in 0..=u8::MAX {
                    let mut text = Vec::from(time);
                    text[position] = byte;
                    assert_agrees_with_the_rules(ty, Value::Text(&text));
                }
            }
        }
    }

    #[test]
    fn only_the_bytes_asked_for_are_appended() {
        let bytes = Vec::from_iter(0..40);
        for available in 0..bytes.len() {
            for len in 0..=available {
                let mut out = vec![99];
                append_first(len, &bytes[..available], &mut out);
                assert_eq!(out[1..], bytes[..len]);
            }
        }
    }
}
