//! Chooses the type of a new column from the first values that are seen for it.
//!
//! Those are few, so the types are roomy. A key's values that differ in kind get a String, which takes anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use weirhouse_types::{Builder, Rules, Type, Value, is_numeral};

pub(super) const MICROSECOND_DIGITS: u8 = 6;
pub(super) const NANOSECOND_DIGITS: u8 = 9;
/// The length of `2026-01-05T09:30:15`, which a time's fraction follows.
const WHOLE_SECONDS_BYTES: usize = 19;

const MAX_EXACT_IN_FLOAT: u128 = 1 << f64::MANTISSA_DIGITS;

/// What some values have in common.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// Only nulls and empty arrays, which say nothing of a type.
    Unknown,
    Bool,
    Integer,
    /// Beyond those that a Float64 holds exactly.
    LargeInteger,
    /// Beyond 64 bits with a sign.
    WideInteger,
    Float,
    /// ISO 8601's date and time, with at most this many digits of a second.
    Time(u8),
    /// Any other text, an object, or a mixture.
    Text,
    Array(Box<Kind>),
}

impl Kind {
    /// `json` is the text of one value, which the decoder has found well formed.
    pub(super) fn of_json(json: &[u8]) -> Self {
        let json = String::from_utf8_lossy(json);
        match &*json {
            "null" => Self::Unknown,
            "true" | "false" => Self::Bool,
            _ if json.starts_with('"') => Self::of_text(json.trim_matches('"')),
            _ if json.starts_with('[') => Self::of_array(&json),
            _ => Self::of_numeral(&json),
        }
    }

    /// `Text` for anything that is no number. NaN and the infinities are floats.
    pub(super) fn of_numeral(text: &str) -> Self {
        let is_whole = is_numeral(text.as_bytes()) && !text.contains(['.', 'e', 'E']);
        match text.parse::<i128>() {
            Ok(number) if number.unsigned_abs() <= MAX_EXACT_IN_FLOAT => Self::Integer,
            Ok(number) if i64::try_from(number).is_ok() => Self::LargeInteger,
            Ok(_) => Self::WideInteger,
            Err(_) if !is_whole && text.parse::<f64>().is_ok() => Self::Float,
            Err(_) => Self::Text,
        }
    }

    fn of_text(text: &str) -> Self {
        let is_iso = matches!(
            text.as_bytes(),
            [
                _,
                _,
                _,
                _,
                b'-',
                _,
                _,
                b'-',
                _,
                _,
                b'T' | b' ',
                _,
                _,
                b':',
                _,
                _,
                b':',
                ..
            ]
        );
        let mut builder = Builder::new(&time_type(NANOSECOND_DIGITS), &Rules::default());
        if !is_iso || builder.push(Value::Text(text.as_bytes())).is_err() {
            return Self::Text;
        }

        let fraction = text.bytes().skip(WHOLE_SECONDS_BYTES + 1);
        if fraction.take_while(u8::is_ascii_digit).count() > MICROSECOND_DIGITS.into() {
            return Self::Time(NANOSECOND_DIGITS);
        }
        Self::Time(MICROSECOND_DIGITS)
    }

    /// Only an array of scalars becomes an Array.
    fn of_array(json: &str) -> Self {
        let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) else {
            return Self::Text;
        };
        if items.is_empty() {
            return Self::Unknown;
        }

        let mut kind = Self::Unknown;
        for item in items {
            if item.get().starts_with(['[', '{']) {
                return Self::Text;
            }
            kind = kind.join(Self::of_json(item.get().as_bytes()));
        }
        Self::Array(Box::new(kind))
    }

    /// The narrowest kind that has the values of both.
    pub(super) fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, kind) | (kind, Self::Unknown) => kind,
            (first, second) if first == second => first,
            (Self::Integer, kind @ (Self::LargeInteger | Self::WideInteger | Self::Float))
            | (kind @ (Self::LargeInteger | Self::WideInteger | Self::Float), Self::Integer) => {
                kind
            }
            (Self::LargeInteger, Self::WideInteger) | (Self::WideInteger, Self::LargeInteger) => {
                Self::WideInteger
            }
            (Self::Time(first), Self::Time(second)) => Self::Time(first.max(second)),
            (Self::Array(first), Self::Array(second)) => Self::Array(Box::new(first.join(*second))),
            _ => Self::Text,
        }
    }

    /// A type that takes the values, though not a null in their place.
    pub(super) fn to_type(&self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Integer | Self::LargeInteger => Type::Int(64),
            Self::WideInteger => Type::Int(128),
            Self::Float => Type::Float(64),
            Self::Time(digits) => time_type(*digits),
            Self::Unknown | Self::Text => Type::String,
            Self::Array(item) => Type::array(item.to_type().nullable()),
        }
    }
}

/// It names no zone, so the stream's `timezone` applies to a time that has none.
pub(super) fn time_type(digits: u8) -> Type {
    Type::DateTime64(digits, None::<Arc<str>>)
}

/// What has been seen of one key.
pub(super) struct SeenKey {
    pub name: String,
    pub kind: Kind,
}

/// The keys of some objects, in the order in which they first came.
#[derive(Default)]
pub(super) struct SeenKeys {
    keys: Vec<SeenKey>,
    indexes: BTreeMap<String, usize>,
}

impl SeenKeys {
    /// A new key is passed over once there are `max_keys`.
    pub(super) fn add(&mut self, name: &str, kind: Kind, max_keys: usize) {
        if !self.indexes.contains_key(name) {
            if self.keys.len() >= max_keys {
                return;
            }
            self.indexes.insert(name.to_owned(), self.keys.len());
            self.keys.push(SeenKey {
                name: name.to_owned(),
                kind: Kind::Unknown,
            });
        }

        let key = &mut self.keys[self.indexes[name]];
        key.kind = key.kind.clone().join(kind);
    }

    pub(super) fn keys(&self) -> &[SeenKey] {
        &self.keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_of(values: &[&str]) -> String {
        let kinds = values.iter().map(|json| Kind::of_json(json.as_bytes()));
        let kind = kinds.fold(Kind::Unknown, Kind::join);
        kind.to_type().to_string()
    }

    #[test]
    fn a_type_takes_all_the_values_that_were_seen() {
        assert_eq!(type_of(&["1", "null", "-2"]), "Int64");
        assert_eq!(type_of(&["1", "2.5"]), "Float64");
        assert_eq!(type_of(&["1", "NaN", "nan", "-Infinity"]), "Float64");
        assert_eq!(type_of(&["1", "18446744073709551615"]), "Int128");
        assert_eq!(type_of(&["true", "false"]), "Bool");
        assert_eq!(
            type_of(&["[]", "[1, null]", "[2.5]"]),
            "Array(Nullable(Float64))"
        );
    }

    #[test]
    fn what_no_narrower_type_would_keep_exactly_is_text() {
        let forty_digits = "1".repeat(40);

        assert_eq!(type_of(&["1", r#""1""#]), "String");
        assert_eq!(type_of(&["1", "true"]), "String");
        assert_eq!(type_of(&[&forty_digits]), "String");
        assert_eq!(type_of(&["0.5", "9007199254740993"]), "String");
        assert_eq!(type_of(&[r#"{"a":1}"#]), "String");
        assert_eq!(type_of(&["[[1]]"]), "String");
    }

    #[test]
    fn only_a_real_date_with_a_time_is_a_time() {
        assert_eq!(type_of(&[r#""2026-01-05T09:30:15Z""#]), "DateTime64(6)");
        assert_eq!(
            type_of(&[r#""2026-01-05 09:30:15.123456789""#]),
            "DateTime64(9)"
        );
        assert_eq!(type_of(&[r#""2026-02-30T09:30:15Z""#]), "String");
        assert_eq!(type_of(&[r#""20260105""#]), "String");
    }
}
