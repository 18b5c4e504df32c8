//! Durations, sizes, start points and secrets as the config spells them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;
use weirhouse_clickhouse::Quorum;
use weirhouse_model::Start;

/// `"1s"`, `"250ms"` or `"2m"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub struct Span(pub Duration);

impl TryFrom<Value> for Span {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let span = value
            .as_str()
            .and_then(|text| text.parse::<SignedDuration>().ok());
        let span = span.filter(|span| span.as_millis() > 0 && span.as_hours() <= 24);
        span.map(|span| Self(span.unsigned_abs()))
            .ok_or("expected a duration from \"1ms\" to \"24h\", such as \"500ms\" or \"2s\"")
    }
}

/// `"30d"` or `"12h"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub struct Age(pub Duration);

impl TryFrom<Value> for Age {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let span = value
            .as_str()
            .and_then(|text| text.parse::<jiff::Span>().ok());
        let age = span.and_then(|span| {
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
                .ok()
        });
        let age = age.filter(|age| age.as_secs() > 0 && age.as_hours() <= 24 * 3650);
        age.map(|age| Self(age.unsigned_abs()))
            .ok_or("expected a duration from \"1s\" to \"3650d\", such as \"30d\"")
    }
}

/// An address and a port, or `"off"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Listen(pub Option<std::net::SocketAddr>);

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = (text != "off").then(|| text.replace("localhost:", "127.0.0.1:").parse());
        address
            .transpose()
            .map(Self)
            .map_err(|_| "expected an address such as \"127.0.0.1:9712\", or \"off\"")
    }
}

/// `"64MiB"`, or a number of bytes.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String", extend("type" = ["string", "integer"]))]
pub struct Size(pub usize);

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_lowercase);
        let (number, unit) = text.split_at(
            text.find(|char: char| !char.is_ascii_digit())
                .unwrap_or(text.len()),
        );
        let units = [
            ("", 1),
            ("b", 1),
            ("kb", 1000),
            ("mb", 1_000_000),
            ("gb", 1_000_000_000),
            ("kib", 1 << 10),
            ("mib", 1 << 20),
            ("gib", 1 << 30),
        ];
        let bytes = units
            .iter()
            .find(|each| each.0 == unit.trim())
            .and_then(|(_, size)| number.parse::<usize>().ok()?.checked_mul(*size));
        bytes
            .filter(|bytes| *bytes > 0)
            .map(Self)
            .ok_or("expected a size, such as \"512KiB\", \"64MiB\" or \"1GiB\"")
    }
}

/// `"earliest"`, `"latest"`, a date, or a time with its offset.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub struct StartPoint(pub Start);

impl TryFrom<Value> for StartPoint {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = match value {
            Value::String(text) => text,
            Value::Datetime(time) => time.to_string(),
            _ => String::new(),
        };
        let time = || {
            text.parse()
                .or_else(|_| format!("{text}T00:00:00Z").parse::<Timestamp>())
                .ok()
        };
        let start = match text.as_str() {
            "earliest" => Some(Start::Earliest),
            "latest" => Some(Start::Latest),
            _ => time().map(|time| Start::Time(time.as_millisecond())),
        };
        start
            .map(Self)
            .ok_or("expected \"earliest\", \"latest\", or a time such as \"2026-01-05T00:00:00Z\"")
    }
}

impl std::str::FromStr for StartPoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::try_from(Value::from(text))
    }
}

/// `"auto"`, or a number of replicas.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "serde_json::Value", extend("type" = ["string", "integer"]))]
pub struct QuorumSize(pub Quorum);

impl TryFrom<Value> for QuorumSize {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_lowercase);
        if text == "auto" {
            return Ok(Self(Quorum::Majority));
        }
        let replicas = text
            .parse()
            .map_err(|_| "expected \"auto\", or a number of replicas such as 2")?;
        Ok(Self(Quorum::Replicas(replicas)))
    }
}

/// A string whose errors never quote it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "String")]
pub struct Secret(pub String);

impl TryFrom<Value> for Secret {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        value
            .as_str()
            .map(|text| Self(text.into()))
            .ok_or("expected a string in quotes")
    }
}

/// A string, or a list of strings.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub enum Several {
    One(String),
    Many(Vec<String>),
}

impl Several {
    pub fn list(self) -> Vec<String> {
        match self {
            Self::One(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
            Self::Many(items) => items,
        }
    }
}
