//! A value as its source gave it, and its text.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::excerpt::{EXCERPT_BYTES, excerpt};
use crate::json::write_json_string;
use crate::number::{BigNumber, is_numeral};
use crate::time::calendar::{civil_time, day_number};
use crate::time::time_of_day;
use crate::time::units::{NANO_DIGITS, SECONDS_PER_DAY, split_ticks, ticks_per_second};

/// A value as its source gave it, borrowed from the message or the column that holds it.
///
/// The variant keeps what the source knew of it. So Avro's date is not just a number, and the text
/// `"9"` is not the number `9`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// An explicit null. For a key that is not there, see
    /// [`Builder::push_absent`](crate::Builder::push_absent).
    Null,
    /// True or false, which a number type takes as 1 or 0.
    Bool(bool),
    /// A signed integer that the source has already decoded.
    Int(i64),
    /// An unsigned integer that the source has already decoded.
    UInt(u64),
    /// A binary float, whose text is the shortest that reads back as these 32 bits.
    Float32(f32),
    /// A binary float, whose text is the shortest that reads back as these 64 bits.
    Float64(f64),
    /// A number as it was written, without quotes.
    Number(&'a [u8]),
    /// An integer or a decimal of any length, in binary.
    BigNumber(BigNumber<'a>),
    /// A string, with its escapes resolved. It need not be UTF-8.
    Text(&'a [u8]),
    /// Bytes that their source says are not text.
    Bytes(&'a [u8]),
    /// A field of bits. As a number it is unsigned and little-endian, and otherwise it is bytes.
    Bits(&'a [u8]),
    /// The JSON text of an array or an object.
    Json(&'a [u8]),
    /// Days from 1970-01-01.
    Date(i32),
    /// A moment that is the same in every zone.
    Instant {
        /// From the Unix epoch, rounded down.
        seconds: i64,
        /// After `seconds`.
        nanos: u32,
        /// How many digits after the second the source has, up to 9.
        digits: u8,
    },
    /// What a clock showed, in a zone that is not stated.
    Local {
        /// From 1970-01-01 00:00 on that clock, rounded down.
        seconds: i64,
        /// After `seconds`.
        nanos: u32,
        /// How many digits after the second the source has, up to 9.
        digits: u8,
    },
    /// A time of day, with no date.
    Time {
        /// A count of 10^-`digits` seconds from midnight.
        ticks: i64,
        /// How many digits after the second the source has, up to 9.
        digits: u8,
    },
    /// A UUID's bytes, in the order in which it is written.
    Uuid(&'a [u8; 16]),
    /// An address whose first octet is the most significant byte.
    Ipv4(u32),
    /// An address in network order.
    Ipv6(&'a [u8; 16]),
    /// An enumeration's member, by name and number.
    Symbol(&'a str, i32),
    /// A number that its enumeration has no name for, with the members that it does have.
    UnknownSymbol(i32, &'a [(i32, String)]),
}

impl<'a> Value<'a> {
    /// The date, if it exists in the years 1 to 9999.
    pub fn date(year: i64, month: i64, day: i64) -> Option<Self> {
        let days = day_number(year, month, day).ok()?;
        Some(Self::Date(days as i32))
    }

    /// The instant that is so many 10^-`digits` seconds from the Unix epoch. `digits` is up to 9.
    pub fn ticks(ticks: i64, digits: u8) -> Self {
        let (seconds, nanos) = split_ticks(ticks, ticks_per_second(digits));
        Self::Instant {
            seconds,
            nanos,
            digits,
        }
    }

    /// Whether it is a number, or the text of one, with no meaning that its source gave it.
    pub(crate) fn is_plain_number(self) -> bool {
        match self {
            Self::Text(text) => is_numeral(text),
            Self::Number(_)
            | Self::Int(_)
            | Self::UInt(_)
            | Self::Float32(_)
            | Self::Float64(_)
            | Self::BigNumber(_) => true,
            _ => false,
        }
    }

    /// What a String column stores. Reading it back into the value's own type gives the value.
    #[inline]
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(bytes)
            | Self::Bytes(bytes)
            | Self::Bits(bytes)
            | Self::Number(bytes)
            | Self::Json(bytes) => Cow::Borrowed(bytes),
            Self::Symbol(name, _) => Cow::Borrowed(name.as_bytes()),
            _ => Cow::Owned(self.format().into_bytes()),
        }
    }

    /// The text of a value that has none to borrow.
    fn format(self) -> String {
        match self {
            Self::Bool(truth) => truth.to_string(),
            Self::Int(number) => number.to_string(),
            Self::UInt(number) => number.to_string(),
            Self::UnknownSymbol(number, _) => number.to_string(),
            // Unlike `Display`, `Debug` keeps the `.0`, and uses an exponent for extreme numbers.
            Self::Float32(number) => format!("{number:?}"),
            Self::Float64(number) => format!("{number:?}"),
            Self::BigNumber(number) => match number.text() {
                Some(text) => text,
                None => "a number beyond 256 bits".to_owned(),
            },
            Self::Date(days) => format_date(days),
            Self::Instant {
                seconds,
                nanos,
                digits,
            } => format_date_time(seconds, nanos, digits, "Z"),
            Self::Local {
                seconds,
                nanos,
                digits,
            } => format_date_time(seconds, nanos, digits, ""),
            Self::Time { ticks, digits } => time_of_day::format(ticks, digits),
            Self::Uuid(bytes) => format_uuid(bytes),
            Self::Ipv4(bits) => Ipv4Addr::from_bits(bits).to_string(),
            Self::Ipv6(octets) => Ipv6Addr::from(*octets).to_string(),
            _ => "null".to_owned(),
        }
    }

    /// Appends it as JSON. What JSON has no type for, such as a date or `NaN`, becomes a string.
    pub fn write_json(self, out: &mut Vec<u8>) {
        let text = self.text();
        if self.is_unquoted_in_json() {
            out.extend_from_slice(&text);
        } else {
            write_json_string(&text, out);
        }
    }

    fn is_unquoted_in_json(self) -> bool {
        match self {
            Self::Float32(number) => number.is_finite(),
            Self::Float64(number) => number.is_finite(),
            Self::Null
            | Self::Bool(_)
            | Self::Int(_)
            | Self::UInt(_)
            | Self::UnknownSymbol(..)
            | Self::Number(_)
            | Self::BigNumber(_)
            | Self::Json(_) => true,
            _ => false,
        }
    }

    /// How an error shows it: short, and safe to print.
    pub(crate) fn excerpt(self) -> String {
        let text = self.text();
        let is_literal = self.is_unquoted_in_json() && !matches!(self, Self::Json(_));
        if is_literal && text.len() <= EXCERPT_BYTES {
            String::from_utf8_lossy(&text).into_owned()
        } else {
            excerpt(&text)
        }
    }
}

/// ISO 8601, or the bare number for a day outside the calendar.
fn format_date(days: i32) -> String {
    match civil_time(i64::from(days) * SECONDS_PER_DAY) {
        Ok(midnight) => midnight.date().to_string(),
        Err(_) => days.to_string(),
    }
}

/// ISO 8601 with `digits` places, or the bare number for a time outside the calendar.
fn format_date_time(seconds: i64, nanos: u32, digits: u8, zone_suffix: &str) -> String {
    let Ok(time) = civil_time(seconds) else {
        return format!("{seconds}.{nanos:09}");
    };
    if digits == 0 {
        return format!("{time}{zone_suffix}");
    }
    let all_places = format!("{nanos:09}");
    let fraction = &all_places[..usize::from(digits.min(NANO_DIGITS))];
    format!("{time}.{fraction}{zone_suffix}")
}

fn format_uuid(bytes: &[u8; 16]) -> String {
    let mut text = format!("{:032x}", u128::from_be_bytes(*bytes));
    for position in [8, 13, 18, 23] {
        text.insert(position, '-');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_json_has_no_type_for_is_written_as_a_string() {
        let uuid = std::array::from_fn(|index| index as u8);
        for (value, expected) in [
            (Value::Null, "null"),
            (Value::Float64(1.0), "1.0"),
            (Value::Json(b"[1]"), "[1]"),
            (Value::Float64(f64::NAN), r#""NaN""#),
            (Value::Date(-1), r#""1969-12-31""#),
            (Value::ticks(-1, 3), r#""1969-12-31T23:59:59.999Z""#),
            (Value::Ipv4(0xc000_0201), r#""192.0.2.1""#),
            (
                Value::Uuid(&uuid),
                r#""00010203-0405-0607-0809-0a0b0c0d0e0f""#,
            ),
        ] {
            let mut json = Vec::new();

            value.write_json(&mut json);

            assert_eq!(String::from_utf8(json).unwrap(), expected);
        }
    }

    #[test]
    fn an_error_quotes_all_but_short_literals() {
        assert_eq!(Value::Number(b"300").excerpt(), "300");
        assert_eq!(Value::Text(b"300").excerpt(), r#""300""#);
        assert_eq!(Value::Json(b"[\n]").excerpt(), r#""[\n]""#);
        assert!(Value::Number(&[b'9'; 81]).excerpt().ends_with("(81 bytes)"));
    }
}
