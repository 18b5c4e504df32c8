//! A single value on its way into a column, and the settings that say how to read it.

use std::sync::Arc;

use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

/// A value as its source gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float32(f32),
    Float64(f64),
    /// A number as written, without quotes.
    Number(&'a [u8]),
    Wide(Wide<'a>),
    Text(&'a [u8]),
    /// Bytes that their source says are not text.
    Bytes(&'a [u8]),
    /// A field of bits. As a number it is unsigned and little-endian, and otherwise it is bytes.
    Bits(&'a [u8]),
    /// The JSON text of an array or an object.
    Json(&'a [u8]),
    /// Days from 1970-01-01.
    Date(i32),
    /// From the Unix epoch. `digits` says how many of the nanoseconds' digits the source has.
    Instant {
        seconds: i64,
        nanos: u32,
        digits: u8,
    },
    /// As `Instant`, but read off a wall clock in an unstated zone.
    Local {
        seconds: i64,
        nanos: u32,
        digits: u8,
    },
    /// A time of day, as a count of 10^-`digits` seconds from midnight.
    Time {
        ticks: i64,
        digits: u8,
    },
    Uuid(&'a [u8; 16]),
    Ipv4(u32),
    Ipv6(&'a [u8; 16]),
    /// An enumeration's member, by name and number.
    Symbol(&'a str, i32),
    /// A number that its enumeration has no name for, with the members that it does have.
    UnknownSymbol(i32, &'a [(i32, String)]),
}

/// An integer or a decimal in two's complement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wide<'a> {
    pub bytes: &'a [u8],
    pub big_endian: bool,
    pub signed: bool,
    pub scale: u8,
}

impl Value<'_> {
    /// Whether it is a number, or the text of one, with no meaning that its source gave it.
    pub(crate) fn is_plain_number(self) -> bool {
        match self {
            Self::Text(text) => crate::is_numeral(text),
            Self::Number(_)
            | Self::Int(_)
            | Self::UInt(_)
            | Self::Float32(_)
            | Self::Float64(_)
            | Self::Wide(_) => true,
            _ => false,
        }
    }

    /// The day, if there is one.
    pub fn date(year: i64, month: i64, day: i64) -> Option<Self> {
        crate::time::days(year, month, day)
            .ok()
            .map(|days| Self::Date(days as i32))
    }

    /// A count of 10^-`digits` seconds from the epoch.
    pub fn ticks(ticks: i64, digits: u8) -> Self {
        let per_second = 10i64.pow(digits.into());
        let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
        Self::Instant {
            seconds: ticks.div_euclid(per_second),
            nanos: nanos as u32,
            digits,
        }
    }
}

/// The unit of an epoch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Epoch {
    S,
    Ms,
    #[serde(alias = "µs")]
    Us,
    Ns,
    /// Days from 1970-01-01, as Debezium sends a date.
    Days,
    /// Days from 1899-12-30, with the time as a fraction.
    Spreadsheet,
    /// .NET's units of 100 ns from the year 1.
    Ticks,
}

/// Which comes first in a date such as 02/03/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    /// A row of digits such as 20240302 is a date, and not an epoch number.
    Ymd,
}

/// How one column reads what would otherwise be ambiguous or refused.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The zone of a time without one, unless the type has its own. `None` is UTC.
    pub zone: Option<TimeZone>,
    pub epoch: Option<Epoch>,
    pub date_order: Option<DateOrder>,
    /// Round digits that the type cannot hold, and drop the time of day for a date.
    pub round: bool,
    pub decimal_comma: bool,
    /// Text is base64. For a Decimal, the bytes are a big-endian integer with this many decimal places.
    pub base64: Option<u8>,
    /// A key, a header or a raw message is a number as Kafka's own serializers write it.
    pub big_endian: bool,
    /// Text finds an Enum's member only by its name, because digits may be a number from another numbering.
    pub enums_by_name: bool,
    /// A missing value is refused, and so is a null where the type has no NULL.
    pub required: bool,
    /// The text of the value that stands for a missing one.
    pub default: Option<Arc<[u8]>>,
    /// The rules of each of [`Type::children`](crate::Type::children). With none, they have [`Rules::inherited`].
    pub children: Vec<Rules>,
}

impl Rules {
    /// What also holds for the values inside this one.
    pub fn inherited(&self) -> Self {
        Self {
            required: false,
            default: None,
            children: Vec::new(),
            ..self.clone()
        }
    }

    /// The rules of one of [`Type::children`](crate::Type::children).
    pub(crate) fn of_child(&self, index: usize) -> Self {
        match self.children.get(index) {
            Some(own_rules) => own_rules.clone(),
            None => self.inherited(),
        }
    }
}

/// Looks a zone up in the built-in database, so that the machine's own files change no result.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    if name == "UTC" {
        return Ok(TimeZone::UTC);
    }
    let zone = TimeZoneDatabase::bundled().get(name);
    zone.map_err(|_| format!("{name:?} is not a time zone; use an IANA name such as Europe/Berlin"))
}
