//! A value as JSON or MessagePack holds it, before it has a column's type.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::time;

/// A key of an object, and its value.
pub type Pair<'a> = (Cow<'a, str>, Value<'a>);

/// A value that has no column's type yet. It is displayed as JSON.
///
/// Unlike `serde_json`'s, it keeps every digit of a number, and both values of a key that repeats.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// A binary integer.
    Integer(i128),
    /// A binary floating-point number.
    Float(f64),
    /// A number as JSON wrote it.
    Number(&'a str),
    /// A string.
    Text(Cow<'a, str>),
    /// Bytes that need not be text. In JSON they are an array of numbers.
    Bytes(&'a [u8]),
    /// Nanoseconds from the Unix epoch. In JSON it is an ISO 8601 time in UTC.
    Time(i128),
    /// Values in order.
    Array(Vec<Value<'a>>),
    /// Keys and values, in the order that they were written.
    Object(Vec<Pair<'a>>),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => formatter.write_str("null"),
            Self::Bool(truth) => write!(formatter, "{truth}"),
            Self::Integer(number) => write!(formatter, "{number}"),
            Self::Float(number) if number.is_finite() => write!(formatter, "{number:?}"),
            // JSON has no such numbers. The host reads these strings as floats.
            Self::Float(number) => write!(formatter, "\"{number}\""),
            Self::Number(digits) => formatter.write_str(digits),
            Self::Text(text) => write_string(formatter, text),
            Self::Bytes(bytes) => write_array(formatter, bytes),
            Self::Time(nanoseconds) => write!(formatter, "\"{}\"", time::to_iso(*nanoseconds)),
            Self::Array(items) => write_array(formatter, items),
            Self::Object(pairs) => write_object(formatter, pairs),
        }
    }
}

fn write_string(formatter: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let quoted = serde_json::to_string(text).map_err(|_| fmt::Error)?;
    formatter.write_str(&quoted)
}

fn write_array(formatter: &mut fmt::Formatter<'_>, items: &[impl fmt::Display]) -> fmt::Result {
    formatter.write_char('[')?;
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            formatter.write_char(',')?;
        }
        write!(formatter, "{item}")?;
    }
    formatter.write_char(']')
}

fn write_object(formatter: &mut fmt::Formatter<'_>, pairs: &[Pair]) -> fmt::Result {
    formatter.write_char('{')?;
    for (index, (key, value)) in pairs.iter().enumerate() {
        if index > 0 {
            formatter.write_char(',')?;
        }
        write_string(formatter, key)?;
        write!(formatter, ":{value}")?;
    }
    formatter.write_char('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_json_lacks_are_displayed_as_valid_json() {
        let items = vec![
            Value::Float(f64::NEG_INFINITY),
            Value::Float(1e300),
            Value::Bytes(b"\xff\x01"),
            Value::Time(1_500_000_000),
        ];
        let object = Value::Object(vec![("a\"b".into(), Value::Array(items))]);

        assert_eq!(
            object.to_string(),
            r#"{"a\"b":["-inf",1e300,[255,1],"1970-01-01T00:00:01.5Z"]}"#
        );
    }
}
