//! Durations, sizes, start points and the like, as the config spells them.
//!
//! The types' names and doc comments are published in the JSON Schema. Most are read from any TOML value, so that one
//! of the wrong kind gets the same helpful error as a misspelt one, and no error quotes a value.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Value;
use weirhouse_clickhouse::Quorum;
use weirhouse_model::Start;

use super::file::{DataFile, DataFileEntry};

const MAX_SPAN_HOURS: i64 = 24;
const MAX_AGE_HOURS: i64 = 3650 * 24;

/// The kind of value that was expected, and not found.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ValueError {
    #[error(r#"expected a duration from "1ms" to "24h", such as "500ms" or "2s""#)]
    Span,
    #[error(r#"expected a duration from "1s" to "3650d", such as "30d""#)]
    Age,
    #[error(r#"expected an address such as "127.0.0.1:9712", or "off""#)]
    Listen,
    #[error(r#"expected a size, such as "512KiB", "64MiB" or "1GiB""#)]
    Size,
    #[error(r#"expected "earliest", "latest", or a time such as "2026-01-05T00:00:00Z""#)]
    StartPoint,
    #[error(r#"expected "auto", or a number of replicas such as 2"#)]
    QuorumSize,
    #[error("expected a string in quotes")]
    Secret,
}

/// A duration of up to 24 hours, such as `"250ms"`, `"1s"` or `"2m"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub(super) struct Span(pub Duration);

impl TryFrom<Value> for Span {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        let text = value.as_str().ok_or(ValueError::Span)?;
        let duration: SignedDuration = text.parse().map_err(|_| ValueError::Span)?;
        if duration.as_millis() <= 0 || duration.as_hours() > MAX_SPAN_HOURS {
            return Err(ValueError::Span);
        }
        Ok(Self(duration.unsigned_abs()))
    }
}

/// A duration of up to ten years, such as `"12h"` or `"30d"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub(super) struct Age(pub Duration);

impl TryFrom<Value> for Age {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        let text = value.as_str().ok_or(ValueError::Age)?;
        let span: jiff::Span = text.parse().map_err(|_| ValueError::Age)?;
        let duration = span
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .map_err(|_| ValueError::Age)?;
        if duration.as_secs() <= 0 || duration.as_hours() > MAX_AGE_HOURS {
            return Err(ValueError::Age);
        }
        Ok(Self(duration.unsigned_abs()))
    }
}

/// An IP address and a port, or `"off"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct Listen(pub Option<SocketAddr>);

impl TryFrom<String> for Listen {
    type Error = ValueError;

    fn try_from(text: String) -> Result<Self, ValueError> {
        if text == "off" {
            return Ok(Self(None));
        }
        let numeric = text.replace("localhost:", "127.0.0.1:");
        let address = numeric.parse().map_err(|_| ValueError::Listen)?;
        Ok(Self(Some(address)))
    }
}

/// A size with its unit, such as `"64MiB"`, or a number of bytes.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String", extend("type" = ["string", "integer"]))]
pub(super) struct Size(pub usize);

impl TryFrom<Value> for Size {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        let text = lowercase_text(&value);
        let unit_start = text
            .find(|character: char| !character.is_ascii_digit())
            .unwrap_or(text.len());
        let (digits, unit) = text.split_at(unit_start);

        let count: usize = digits.parse().map_err(|_| ValueError::Size)?;
        let unit_bytes = match unit.trim() {
            "" | "b" => 1,
            "kb" => 1000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "kib" => 1 << 10,
            "mib" => 1 << 20,
            "gib" => 1 << 30,
            _ => return Err(ValueError::Size),
        };
        match count.checked_mul(unit_bytes) {
            None | Some(0) => Err(ValueError::Size),
            Some(bytes) => Ok(Self(bytes)),
        }
    }
}

/// `"earliest"`, `"latest"`, a time with its offset from UTC, or a date, which stands for its midnight in UTC.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub(crate) struct StartPoint(pub Start);

impl TryFrom<Value> for StartPoint {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        match value {
            Value::String(text) => text.parse(),
            Value::Datetime(time) => time.to_string().parse(),
            _ => Err(ValueError::StartPoint),
        }
    }
}

impl FromStr for StartPoint {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let start = match text {
            "earliest" => Start::Earliest,
            "latest" => Start::Latest,
            _ => Start::Time(parse_time_or_date(text)?.as_millisecond()),
        };
        Ok(Self(start))
    }
}

fn parse_time_or_date(text: &str) -> Result<Timestamp, ValueError> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let midnight = format!("{text}T00:00:00Z");
    midnight.parse().map_err(|_| ValueError::StartPoint)
}

/// A number of replicas, or `"auto"` for a majority of them.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "serde_json::Value", extend("type" = ["string", "integer"]))]
pub(super) struct QuorumSize(pub Quorum);

impl TryFrom<Value> for QuorumSize {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        let text = lowercase_text(&value);
        if text == "auto" {
            return Ok(Self(Quorum::Majority));
        }
        let replicas = text.parse().map_err(|_| ValueError::QuorumSize)?;
        Ok(Self(Quorum::Replicas(replicas)))
    }
}

/// Written by hand, since an untagged enum would hide which key of a table is wrong.
impl<'de> Deserialize<'de> for DataFileEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DataFileVisitor).map(Self)
    }
}

struct DataFileVisitor;

impl<'de> Visitor<'de> for DataFileVisitor {
    type Value = DataFile;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(r#"a path in quotes, or { query = "SELECT …" }"#)
    }

    fn visit_str<E>(self, path: &str) -> Result<DataFile, E> {
        Ok(DataFile {
            path: Some(path.into()),
            ..DataFile::default()
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<DataFile, A::Error> {
        DataFile::deserialize(MapAccessDeserializer::new(table))
    }
}

/// A string that no error message quotes.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub(super) struct Secret(pub String);

impl TryFrom<Value> for Secret {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        match value {
            Value::String(text) => Ok(Self(text)),
            _ => Err(ValueError::Secret),
        }
    }
}

/// A list of strings, or one string with commas between its items.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(super) enum Several {
    One(String),
    Many(Vec<String>),
}

impl Several {
    pub(super) fn into_list(self) -> Vec<String> {
        match self {
            Self::One(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
            Self::Many(items) => items,
        }
    }
}

/// A number may come as a string too, as it does from a `${VARIABLE}`.
fn lowercase_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.to_lowercase(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(value: impl Into<Value>) -> Option<usize> {
        let size = Size::try_from(value.into()).ok()?;
        Some(size.0)
    }

    #[test]
    fn a_size_has_a_binary_unit_a_decimal_unit_or_none() {
        assert_eq!(bytes_of("64MiB"), Some(64 << 20));
        assert_eq!(bytes_of("2 kb"), Some(2000));
        assert_eq!(bytes_of(512), Some(512));
    }

    #[test]
    fn a_size_that_is_zero_fractional_or_too_large_is_refused() {
        assert_eq!(bytes_of(0), None);
        assert_eq!(bytes_of("1.5GiB"), None);
        assert_eq!(bytes_of("99999999999999GiB"), None);
    }

    #[test]
    fn a_date_stands_for_its_midnight_in_utc() {
        let StartPoint(start) = "1970-01-02".parse().unwrap();

        assert_eq!(start, Start::Time(86_400_000));
    }
}
