//! A value of a Dynamic column, which has the types that JSON has.

use crate::scalar::Why;
use crate::{Value, json_object};

/// In Arrow it is one byte for its kind, and then its content. A NULL has no bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Dynamic<Bytes> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only what is too large for `Int`.
    UInt(u64),
    Float(f64),
    String(Bytes),
    /// The strict JSON text of an array or an object.
    Json(Bytes),
}

impl<'a> Dynamic<std::borrow::Cow<'a, [u8]>> {
    /// A date, a UUID and the like become their text.
    pub(crate) fn of(value: Value<'a>) -> Result<Self, Why> {
        match value {
            Value::Null => Ok(Self::Null),
            Value::Bool(truth) => Ok(Self::Bool(truth)),
            Value::Float32(number) => Ok(Self::Float(number.into())),
            Value::Float64(number) => Ok(Self::Float(number)),
            Value::Int(_)
            | Value::UInt(_)
            | Value::Number(_)
            | Value::Wide(_)
            | Value::UnknownSymbol(..) => Self::of_numeral(&String::from_utf8_lossy(&value.text())),
            Value::Json(json) => {
                json_object::check_any(json)?;
                Ok(Self::Json(json.into()))
            }
            _ => Ok(Self::String(value.text())),
        }
    }

    fn of_numeral(text: &str) -> Result<Self, Why> {
        if let Ok(number) = text.parse() {
            return Ok(Self::Int(number));
        }
        if let Ok(number) = text.parse() {
            return Ok(Self::UInt(number));
        }
        let is_integer = text
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_digit());
        let has_digits = text.bytes().any(|byte| byte.is_ascii_digit());
        match text.parse::<f64>() {
            Ok(number) if !is_integer && (number.is_finite() || !has_digits) => {
                Ok(Self::Float(number))
            }
            _ => Err("it is a number beyond 64 bits; send it as a string, or use a Variant"),
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let mut write = |kind: u8, content: &[u8]| {
            out.push(kind);
            out.extend_from_slice(content);
        };
        match self {
            Self::Null => {}
            Self::Bool(truth) => write(b'b', &[u8::from(*truth)]),
            Self::Int(number) => write(b'i', &number.to_le_bytes()),
            Self::UInt(number) => write(b'u', &number.to_le_bytes()),
            Self::Float(number) => write(b'f', &number.to_le_bytes()),
            Self::String(text) => write(b's', text),
            Self::Json(json) => write(b'j', json),
        }
    }
}

impl<'a> Dynamic<&'a [u8]> {
    /// Reads one row's bytes in Arrow.
    pub fn read(bytes: &'a [u8]) -> Self {
        let Some((kind, content)) = bytes.split_first() else {
            return Self::Null;
        };
        let word = content.first_chunk().copied().unwrap_or_default();
        match kind {
            b'b' => Self::Bool(content == [1]),
            b'i' => Self::Int(i64::from_le_bytes(word)),
            b'u' => Self::UInt(u64::from_le_bytes(word)),
            b'f' => Self::Float(f64::from_le_bytes(word)),
            b'j' => Self::Json(content),
            _ => Self::String(content),
        }
    }

    pub(crate) fn value(self) -> Value<'a> {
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
            Dynamic::of(value).unwrap().write(&mut bytes);
            assert_eq!(Dynamic::read(&bytes).value(), kept);
        }
    }

    #[test]
    fn a_number_that_no_type_of_its_holds_is_refused() {
        for value in [
            Value::Number(b"18446744073709551616"),
            Value::Number(b"1e999"),
            Value::Json(b"[18446744073709551616]"),
        ] {
            assert!(Dynamic::of(value).is_err(), "{value:?}");
        }
    }
}
