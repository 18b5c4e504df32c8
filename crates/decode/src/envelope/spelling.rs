//! Writes a value as JSON that needs no schema: decimals as numerals, dates and times as ISO 8601, bytes as they are.
//!
//! A value that is not as its type says is copied, and its column's rules then decide.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use weirhouse_types::{BigNumber, MemoryQuota, Value, excerpt, write_json_string};

use super::error::EnvelopeError;
use super::object::{NULL, Object};
use super::schema::{Kind, StructType, ValueType};
use crate::document::json::JsonReader;
use crate::document::source::{Source, ValueKind};
use crate::reject::Outcome;

/// The years 1 to 9999, in days from 1970-01-01.
const CALENDAR_DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
const SECONDS_PER_DAY: i64 = 86_400;

// What Debezium sends for PostgreSQL's `infinity` and `-infinity`. A timestamp's is the same in either unit.
const INFINITE_DAY: i64 = -2_147_472_692;
const MINUS_INFINITE_DAY: i64 = -2_147_472_691;
const INFINITE_TICKS: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITE_TICKS: i64 = -9_223_372_036_832_400_000;

/// 2299-12-31 stands for infinity, since it is the last day that every supported server has.
const LAST_COMMON_DAY: i64 = 120_529;
/// 1900-01-01 is the first such day.
const FIRST_COMMON_DAY: i64 = -25_567;

/// How a message's JSON holds bytes.
#[derive(Clone, Copy)]
pub(super) enum BytesAs {
    Base64,
    /// It was made from a binary format, and its strings need not be UTF-8.
    Themselves,
}

pub(super) struct Speller<'a> {
    out: &'a mut Vec<u8>,
    bytes_as: BytesAs,
    /// `out` may grow to what is left of it.
    quota: &'a MemoryQuota,
}

impl<'a> Speller<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>, bytes_as: BytesAs, quota: &'a MemoryQuota) -> Self {
        Self {
            out,
            bytes_as,
            quota,
        }
    }

    /// Appends one value, whose grammar has been checked.
    pub(super) fn write(&mut self, json: &[u8], ty: Option<&ValueType>) -> Outcome {
        match ty {
            Some(ty) if !matches!(ty.kind, Kind::Plain(_)) => {
                self.write_next(&mut JsonReader::new(json), ty)
            }
            _ => {
                self.out.extend_from_slice(json);
                Ok(())
            }
        }
    }

    fn write_next(&mut self, reader: &mut JsonReader<'_>, ty: &ValueType) -> Outcome {
        // One digit can become a whole timestamp, so a message's size does not bound this.
        if self.out.len() > self.quota.left() {
            return Err(self.quota.exceed());
        }

        match (&ty.kind, reader.peek()?) {
            (Kind::Array(item), ValueKind::Array) => self.write_array(reader, item),
            (Kind::Struct(fields), ValueKind::Object) => self.write_struct(reader, fields),
            (Kind::Map { value, .. }, ValueKind::Object) => {
                self.write_object(reader, |_| Some(&**value))
            }
            (Kind::Map { key, value }, ValueKind::Array) => self.write_entries(reader, key, value),
            (Kind::VariableDecimal, ValueKind::Object) => {
                self.write_variable_decimal(reader.take_verbatim()?)
            }
            (Kind::Bytes, ValueKind::Text) => {
                let bytes = self.take_bytes(reader)?;
                write_json_string(&bytes, self.out);
                Ok(())
            }
            (Kind::Bits, ValueKind::Text) => {
                let bytes = self.take_bytes(reader)?;
                self.write_bits(&bytes)
            }
            (Kind::Decimal { scale, .. }, ValueKind::Text) => {
                let bytes = self.take_bytes(reader)?;
                self.write_decimal(&bytes, *scale)
            }
            (Kind::DateText, ValueKind::Text) => {
                self.write_date_text(reader.text()?);
                Ok(())
            }
            (Kind::TimestampText { .. }, ValueKind::Text) => {
                self.write_timestamp_text(reader.text()?);
                Ok(())
            }
            (kind, _) => {
                self.write_scalar(reader.take_verbatim()?, kind);
                Ok(())
            }
        }
    }

    // Values that hold others

    fn write_array(&mut self, reader: &mut JsonReader<'_>, item: &ValueType) -> Outcome {
        self.out.push(b'[');
        let start = self.out.len();
        let mut frame = reader.enter()?;
        while reader.next_item(&mut frame)? {
            self.separate_from(start);
            self.write_next(reader, item)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn write_struct(&mut self, reader: &mut JsonReader<'_>, fields: &StructType) -> Outcome {
        self.write_object(reader, |name| fields.field(name))
    }

    fn write_object<'t>(
        &mut self,
        reader: &mut JsonReader<'_>,
        type_of: impl Fn(&[u8]) -> Option<&'t ValueType>,
    ) -> Outcome {
        self.out.push(b'{');
        let start = self.out.len();
        let mut frame = reader.enter()?;
        while reader.next_member(&mut frame)? {
            self.separate_from(start);
            let name = reader.key()?;
            write_json_string(name, self.out);
            self.out.push(b':');
            match type_of(name) {
                Some(ty) => self.write_next(reader, ty)?,
                None => self.out.extend_from_slice(reader.take_verbatim()?),
            }
        }
        self.out.push(b'}');
        Ok(())
    }

    /// Writes as an object a map whose keys are not strings, and which therefore comes as an array.
    fn write_entries(
        &mut self,
        reader: &mut JsonReader<'_>,
        key_type: &ValueType,
        value_type: &ValueType,
    ) -> Outcome {
        self.out.push(b'{');
        let start = self.out.len();
        let mut frame = reader.enter()?;
        while reader.next_item(&mut frame)? {
            self.separate_from(start);
            let [key, value] = key_and_value(reader.take_verbatim()?)?;
            self.write_as_name(key, key_type)?;
            self.out.push(b':');
            self.write(value, Some(value_type))?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn write_as_name(&mut self, json: &[u8], ty: &ValueType) -> Outcome {
        let start = self.out.len();
        self.write(json, Some(ty))?;
        if self.out.get(start) != Some(&b'"') {
            let text = self.out.split_off(start);
            // Quoting doubles the backslashes of any name that is quoted inside it.
            if start + 2 * text.len() > self.quota.left() {
                return Err(self.quota.exceed());
            }
            write_json_string(&text, self.out);
        }
        Ok(())
    }

    /// Appends a comma, unless nothing has been written since `start`.
    fn separate_from(&mut self, start: usize) {
        if self.out.len() > start {
            self.out.push(b',');
        }
    }

    // Values that come as bytes

    fn take_bytes(&self, reader: &mut JsonReader<'_>) -> Outcome<Vec<u8>> {
        let text = reader.text()?;
        match self.bytes_as {
            BytesAs::Themselves => Ok(text.to_vec()),
            BytesAs::Base64 => BASE64.decode(text).map_err(|_| {
                let text = excerpt(text);
                EnvelopeError::NotBase64 { text }.into()
            }),
        }
    }

    fn write_bits(&mut self, bytes: &[u8]) -> Outcome {
        self.write_number(BigNumber {
            bytes,
            big_endian: false,
            signed: false,
            scale: 0,
        })
    }

    fn write_decimal(&mut self, bytes: &[u8], scale: i32) -> Outcome {
        let places = u8::try_from(scale).ok();
        self.write_number(BigNumber {
            bytes,
            big_endian: true,
            signed: true,
            scale: places.unwrap_or(0),
        })?;
        if places.is_none() {
            let exponent = format!("e{}", -i64::from(scale));
            self.out.extend_from_slice(exponent.as_bytes());
        }
        Ok(())
    }

    fn write_variable_decimal(&mut self, json: &[u8]) -> Outcome {
        let decimal = Object::parse(json)?;
        let scale = decimal.get("scale").and_then(integer);
        let scale = scale.and_then(|scale| i32::try_from(scale).ok());
        let (Some(scale), Some(value @ [b'"', ..])) = (scale, decimal.get("value")) else {
            return Err(EnvelopeError::BadVariableDecimal.into());
        };

        let bytes = self.take_bytes(&mut JsonReader::new(value))?;
        self.write_decimal(&bytes, scale)
    }

    fn write_number(&mut self, number: BigNumber<'_>) -> Outcome {
        let text = number.text().ok_or(EnvelopeError::NumberTooLarge)?;
        self.out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    // Dates and times

    fn write_scalar(&mut self, json: &[u8], kind: &Kind) {
        match (kind, integer(json)) {
            (Kind::Date, Some(day)) => self.write_date(day),
            (&Kind::Time { digits }, Some(ticks)) => {
                Value::Time { ticks, digits }.write_json(self.out);
            }
            (&Kind::Instant { digits }, Some(ticks)) => self.write_timestamp(ticks, digits, true),
            (&Kind::LocalTimestamp { digits }, Some(ticks)) => {
                self.write_timestamp(ticks, digits, false);
            }
            _ => self.out.extend_from_slice(json),
        }
    }

    fn write_date(&mut self, sent: i64) {
        let day = match sent {
            INFINITE_DAY => LAST_COMMON_DAY,
            MINUS_INFINITE_DAY => FIRST_COMMON_DAY,
            day => day,
        };
        if CALENDAR_DAYS.contains(&day) {
            Value::Date(day as i32).write_json(self.out);
        } else {
            self.write_outside_calendar(sent);
        }
    }

    fn write_timestamp(&mut self, ticks: i64, digits: u8, is_utc: bool) {
        let ticks_per_second = 10_i64.pow(digits.into());
        let (seconds, fraction) = match ticks {
            // As nanoseconds, these two are ordinary times.
            INFINITE_TICKS if digits < 9 => (LAST_COMMON_DAY * SECONDS_PER_DAY, 0),
            MINUS_INFINITE_TICKS if digits < 9 => (FIRST_COMMON_DAY * SECONDS_PER_DAY, 0),
            _ => (
                ticks.div_euclid(ticks_per_second),
                ticks.rem_euclid(ticks_per_second),
            ),
        };
        if !CALENDAR_DAYS.contains(&seconds.div_euclid(SECONDS_PER_DAY)) {
            self.write_outside_calendar(ticks);
            return;
        }

        let nanos = (fraction * (1_000_000_000 / ticks_per_second)) as u32;
        let time = if is_utc {
            Value::Instant {
                seconds,
                nanos,
                digits,
            }
        } else {
            Value::Local {
                seconds,
                nanos,
                digits,
            }
        };
        time.write_json(self.out);
    }

    /// A date column refuses this text, whereas it might read the bare number in another unit.
    fn write_outside_calendar(&mut self, sent: i64) {
        let text = format!("outside the years 1 to 9999: {sent}");
        write_json_string(text.as_bytes(), self.out);
    }

    fn write_date_text(&mut self, text: &[u8]) {
        match text.strip_suffix(b"Z").unwrap_or(text) {
            b"-5877611-06-21" => self.write_date(INFINITE_DAY),
            b"-5877611-06-22" => self.write_date(MINUS_INFINITE_DAY),
            date => write_json_string(date, self.out),
        }
    }

    fn write_timestamp_text(&mut self, text: &[u8]) {
        match text {
            b"infinity" => self.write_timestamp(INFINITE_TICKS, 0, true),
            b"-infinity" => self.write_timestamp(MINUS_INFINITE_TICKS, 0, true),
            _ => write_json_string(text, self.out),
        }
    }
}

fn integer(json: &[u8]) -> Option<i64> {
    std::str::from_utf8(json).ok()?.parse().ok()
}

/// An entry is `[key, value]` in Connect's JSON, and a record of the two in the other formats.
fn key_and_value(entry: &[u8]) -> Outcome<[&[u8]; 2]> {
    let mut parts = Vec::new();
    if entry.starts_with(b"[") {
        let mut reader = JsonReader::new(entry);
        let mut frame = reader.enter()?;
        while parts.len() <= 2 && reader.next_item(&mut frame)? {
            parts.push(reader.take_verbatim()?);
        }
    } else {
        let record = Object::parse(entry)?;
        if let Some(key) = record.get("key") {
            parts.push(key);
        }
        if let Some(value) = record.get("value") {
            parts.push(value);
        }
    }

    match parts[..] {
        [key, value] if key != NULL => Ok([key, value]),
        _ => Err(EnvelopeError::BadMapEntry.into()),
    }
}
