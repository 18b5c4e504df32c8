//! Says why a value does not fit a column, and where in its record it is.

use std::fmt;

use super::Value;
use crate::raw::Kind;

/// The most characters of a value that a reason quotes, since it may be private or very long.
const EXCERPT_LENGTH: usize = 24;

/// Why a value does not fit its column.
#[derive(Debug, PartialEq)]
pub struct ValueError {
    /// The names around the value, outermost first.
    path: Vec<String>,
    cause: Cause,
}

#[derive(Debug, PartialEq)]
enum Cause {
    Mismatch { excerpt: String, kind: Kind },
    RepeatedKey,
    NoKeyTaken { first_key: String },
}

impl ValueError {
    pub(super) fn mismatch(value: &Value, kind: Kind) -> Self {
        let excerpt = match value {
            Value::Array(_) => "an array".into(),
            Value::Object(_) => "an object".into(),
            Value::Bytes(_) => "binary data".into(),
            scalar => excerpt(&scalar.to_string()),
        };
        Self::new(Cause::Mismatch { excerpt, kind })
    }

    pub(super) fn repeated_key() -> Self {
        Self::new(Cause::RepeatedKey)
    }

    pub(super) fn no_key_taken(first_key: &str) -> Self {
        let first_key = excerpt(first_key);
        Self::new(Cause::NoKeyTaken { first_key })
    }

    fn new(cause: Cause) -> Self {
        Self {
            path: Vec::new(),
            cause,
        }
    }

    /// Notes that the error is in the column or member of this name.
    pub(super) fn inside(mut self, name: &str) -> Self {
        if !name.is_empty() {
            self.path.insert(0, name.into());
        }
        self
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(formatter, "column {}: ", self.path.join("."))?;
        }
        match &self.cause {
            Cause::Mismatch { excerpt, kind } => write!(
                formatter,
                "{excerpt} does not fit {}; change the value or the column's type",
                describe(*kind)
            ),
            Cause::RepeatedKey => write!(formatter, "its key comes twice; send it once"),
            Cause::NoKeyTaken { first_key } => write!(
                formatter,
                "no column takes any of the object's keys, such as {first_key:?}; declare one of them"
            ),
        }
    }
}

impl std::error::Error for ValueError {}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn describe(kind: Kind) -> String {
    match kind {
        Kind::Boolean => "Bool".into(),
        Kind::Int(bits) => format!("Int{bits}"),
        Kind::Uint(bits) => format!("UInt{bits}"),
        Kind::Float(bits) => format!("Float{bits}"),
        Kind::Decimal((precision, scale)) => format!("Decimal({precision}, {scale})"),
        Kind::Date => "a Date, which takes 2025-07-04".into(),
        Kind::Timestamp(_) => "a DateTime, which takes ISO 8601 or a count from 1970".into(),
        Kind::Text | Kind::Bytes => "String".into(),
        Kind::Fixed(size) => format!("FixedString({size})"),
        Kind::Uuid => "UUID".into(),
        Kind::Ipv4 => "IPv4".into(),
        Kind::Ipv6 => "IPv6".into(),
        Kind::Array => "an Array".into(),
        Kind::Map => "a Map".into(),
        Kind::Struct(members) => format!("a Tuple of {members}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_has_the_path_and_only_the_start_of_the_value() {
        let value = Value::Text("é".repeat(100).into());

        let error = ValueError::mismatch(&value, Kind::Uint(8));
        let reason = error.inside("id").inside("").inside("user").to_string();

        let start = format!("column user.id: \"{}… does not fit UInt8;", "é".repeat(23));
        assert!(reason.starts_with(&start), "{reason}");
    }
}
