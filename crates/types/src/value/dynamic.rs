//! A value of a Dynamic column, which has the types that JSON has.

use std::borrow::Cow;

use super::source_value::Value;
use crate::json::check::check_any;
use crate::rule_error::RuleError;

// The first byte of a value in Arrow.
const BOOL_TAG: u8 = b'b';
const INT_TAG: u8 = b'i';
const UINT_TAG: u8 = b'u';
const FLOAT_TAG: u8 = b'f';
const STRING_TAG: u8 = b's';
const JSON_TAG: u8 = b'j';

/// A value of a Dynamic column.
///
/// In Arrow it is a byte that tags its type, and then its content. A NULL has no bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Dynamic<Bytes> {
    /// No value, which a Dynamic takes without being Nullable.
    Null,
    /// What ClickHouse stores as a Bool.
    Bool(bool),
    /// Any integer that fits an Int64.
    Int(i64),
    /// Only an integer that is too large for `Int`.
    UInt(u64),
    /// A number with a point or an exponent, even if it is whole.
    Float(f64),
    /// Text, or the text of what JSON has no type for.
    String(Bytes),
    /// The strict JSON text of an array or an object.
    Json(Bytes),
}

impl<'a> Dynamic<Cow<'a, [u8]>> {
    /// A date, a UUID and the like become their text.
    pub(crate) fn from_value(value: Value<'a>) -> Result<Self, RuleError> {
        match value {
            Value::Null => Ok(Self::Null),
            Value::Bool(truth) => Ok(Self::Bool(truth)),
            Value::Float32(number) => Ok(Self::Float(number.into())),
            Value::Float64(number) => Ok(Self::Float(number)),
            Value::Int(_)
            | Value::UInt(_)
            | Value::Number(_)
            | Value::BigNumber(_)
            | Value::UnknownSymbol(..) => {
                let text = value.text();
                Self::from_number_text(&String::from_utf8_lossy(&text))
            }
            Value::Json(json) => {
                check_any(json)?;
                Ok(Self::Json(Cow::Borrowed(json)))
            }
            _ => Ok(Self::String(value.text())),
        }
    }

    fn from_number_text(text: &str) -> Result<Self, RuleError> {
        if let Ok(number) = text.parse() {
            return Ok(Self::Int(number));
        }
        if let Ok(number) = text.parse() {
            return Ok(Self::UInt(number));
        }

        // As a float, a larger integer would silently lose digits.
        let is_integer = text
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_digit());
        if is_integer {
            return Err(RuleError::TooLargeForDynamic);
        }

        // `inf` and `nan` mean what they say, but digits that parse as infinity have overflowed.
        let has_digits = text.bytes().any(|byte| byte.is_ascii_digit());
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() || !has_digits => Ok(Self::Float(number)),
            _ => Err(RuleError::TooLargeForDynamic),
        }
    }

    /// Appends its bytes in Arrow.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Bool(truth) => write_tagged(BOOL_TAG, &[u8::from(*truth)], out),
            Self::Int(number) => write_tagged(INT_TAG, &number.to_le_bytes(), out),
            Self::UInt(number) => write_tagged(UINT_TAG, &number.to_le_bytes(), out),
            Self::Float(number) => write_tagged(FLOAT_TAG, &number.to_le_bytes(), out),
            Self::String(text) => write_tagged(STRING_TAG, text, out),
            Self::Json(json) => write_tagged(JSON_TAG, json, out),
        }
    }
}

fn write_tagged(tag: u8, content: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(content);
}

impl<'a> Dynamic<&'a [u8]> {
    /// Reads one row's bytes in Arrow. Bytes that no builder wrote give some value, and no panic.
    pub fn read(bytes: &'a [u8]) -> Self {
        let Some((tag, content)) = bytes.split_first() else {
            return Self::Null;
        };
        let number_bytes = content.first_chunk().copied().unwrap_or_default();
        match *tag {
            BOOL_TAG => Self::Bool(content == [1]),
            INT_TAG => Self::Int(i64::from_le_bytes(number_bytes)),
            UINT_TAG => Self::UInt(u64::from_le_bytes(number_bytes)),
            FLOAT_TAG => Self::Float(f64::from_le_bytes(number_bytes)),
            JSON_TAG => Self::Json(content),
            _ => Self::String(content),
        }
    }

    pub(crate) fn into_value(self) -> Value<'a> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Int(number) => Value::Int(number),
            Self::UInt(number) => Value::UInt(number),
            Self::Float(number) => Value::Float64(number),
            Self::String(text) => Value::Text(text),
            Self::Json(json) => Value::Json(json),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_kind_through_arrow() {
        for (value, kept) in [
            (Value::Text(b"9"), Value::Text(b"9")),
            (Value::Number(b"9"), Value::Int(9)),
            (Value::Number(b"9.0"), Value::Float64(9.0)),
            (Value::Number(b"-inf"), Value::Float64(f64::NEG_INFINITY)),
            (
                Value::Number(b"18446744073709551615"),
                Value::UInt(u64::MAX),
            ),
            (Value::Date(0), Value::Text(b"1970-01-01")),
            (Value::Json(b"[1]"), Value::Json(b"[1]")),
        ] {
            let mut bytes = Vec::new();

            Dynamic::from_value(value).unwrap().write(&mut bytes);

            assert_eq!(Dynamic::read(&bytes).into_value(), kept);
        }
    }

    #[test]
    fn a_number_that_none_of_its_types_holds_is_refused() {
        for value in [
            Value::Number(b"18446744073709551616"),
            Value::Number(b"1e999"),
            Value::Json(b"[18446744073709551616]"),
        ] {
            assert!(Dynamic::from_value(value).is_err(), "{value:?}");
        }
    }
}
