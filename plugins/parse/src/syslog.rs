//! Reads syslog lines, of RFC 5424 or of RFC 3164 and its many dialects.
//!
//! The library is lenient, and leaves out what it cannot place. The checks here put that back, or
//! refuse the line.

use std::cell::Cell;

use chrono::{DateTime, FixedOffset, Utc};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use syslog_loose::{Message, Protocol, Variant};
use weirhouse_sdk::raw::{Column, Field, Kind, enrich};

use crate::clock::{self, Clock, TimeError};

/// The library is given this for a line that has no year. It has every day, 29 February included.
const STAND_IN_YEAR: i32 = 2000;
/// The words of an RFC 5424 line before its structured data.
const HEADER_WORDS: usize = 6;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SyslogError {
    #[error("it is not syslog: it has no valid priority and time at its start")]
    NotSyslog,
    #[error("its structured data is malformed; each element must be [id name=\"value\" …]")]
    StructuredData,
    #[error(transparent)]
    Time(#[from] TimeError),
}

pub(crate) fn fields() -> Vec<Field> {
    let text_names = [
        "facility", "severity", "hostname", "app_name", "proc_id", "msg_id", "message",
    ];
    let mut fields = vec![enrich::nullable("timestamp", Kind::Timestamp(6))];
    fields.extend(text_names.map(|name| Field::new(name, Kind::Text)));
    fields.extend(crate::map_fields("structured_data"));
    fields
}

/// Appends a row to the columns of [`fields`], or nothing if it fails.
pub(crate) fn push(
    line: &str,
    clock: &Clock,
    message_seconds: Option<i64>,
    columns: &mut [Column],
) -> Result<(), SyslogError> {
    let line = line.trim();
    let (parsed, has_year) = parse(line)?;
    let time = match parsed.timestamp {
        Some(time) if has_local_time(line) => {
            Some(resolve(time, has_year, clock, message_seconds)?)
        }
        Some(time) => Some(to_timestamp(time)?),
        None => None,
    };

    let microseconds = time.map_or(0, Timestamp::as_microsecond);
    columns[0].push_fixed(&microseconds.to_le_bytes());
    if time.is_none() {
        columns[0].make_last_null();
    }

    let proc_id = parsed.procid.as_ref().map(ToString::to_string);
    let texts = [
        parsed.facility.map(|facility| facility.as_str()),
        parsed.severity.map(|severity| severity.as_str()),
        parsed.hostname,
        parsed.appname,
        proc_id.as_deref(),
        parsed.msgid,
        Some(message_text(line, &parsed)),
    ];
    for (text, column) in texts.iter().zip(&mut columns[1..]) {
        column.push_bytes(text.unwrap_or_default().as_bytes());
    }
    crate::push_map(&structured_pairs(&parsed), &mut columns[1 + texts.len()..]);
    Ok(())
}

/// The line's parts, and whether its time has a year. A local time is given as if it were UTC.
fn parse(line: &str) -> Result<(Message<&str>, bool), SyslogError> {
    let has_year = Cell::new(true);
    let stand_in_year = |_| {
        has_year.set(false);
        STAND_IN_YEAR
    };
    let zone = Some(Utc);
    let parsed =
        syslog_loose::parse_message_with_year_exact_tz(line, stand_in_year, zone, Variant::Either);
    let parsed = parsed.map_err(|_| SyslogError::NotSyslog)?;

    // The library takes any line that starts with a dash, and any priority that fits a byte.
    let has_priority = parsed.severity.is_some();
    let is_priority_wrong = has_priority && parsed.facility.is_none();
    if is_priority_wrong || (!has_priority && parsed.timestamp.is_none()) {
        return Err(SyslogError::NotSyslog);
    }
    if parsed.protocol != Protocol::RFC3164 && !has_all_elements(line, &parsed) {
        return Err(SyslogError::StructuredData);
    }
    Ok((parsed, has_year.get()))
}

/// Whether the elements of an RFC 5424 line spell all that lies between its header and its message.
fn has_all_elements(line: &str, parsed: &Message<&str>) -> bool {
    let before_message = line.strip_suffix(parsed.msg).unwrap_or(line);
    let sent = String::from_iter(before_message.split_whitespace().skip(HEADER_WORDS));
    let found = String::from_iter(parsed.structured_data.iter().map(ToString::to_string));
    sent == "-" || sent == String::from_iter(found.split_whitespace())
}

/// Only a time that starts with the name of its month has no zone.
fn has_local_time(line: &str) -> bool {
    let after_priority = match line.strip_prefix('<') {
        Some(rest) => rest.trim_start_matches(|digit: char| digit.is_ascii_digit()),
        None => line,
    };
    let time = after_priority.trim_start_matches(['>', ' ', '\t']);
    time.starts_with(|first: char| first.is_ascii_alphabetic())
}

fn to_timestamp(time: DateTime<FixedOffset>) -> Result<Timestamp, TimeError> {
    Timestamp::from_microsecond(time.timestamp_micros()).map_err(|_| TimeError::OutOfRange)
}

fn resolve(
    as_if_utc: DateTime<FixedOffset>,
    has_year: bool,
    clock: &Clock,
    message_seconds: Option<i64>,
) -> Result<Timestamp, TimeError> {
    let mut local = TimeZone::UTC.to_datetime(to_timestamp(as_if_utc)?);
    if !has_year {
        local = clock::with_year(local.month(), local.day(), local.time(), message_seconds)?;
    }
    clock.resolve(local)
}

fn message_text<'a>(line: &'a str, parsed: &Message<&'a str>) -> &'a str {
    if parsed.protocol != Protocol::RFC3164 {
        // RFC 5424 marks a message in UTF-8 with a byte order mark.
        return parsed.msg.strip_prefix('\u{feff}').unwrap_or(parsed.msg);
    }

    // The library takes the dash of `app: -1 left` to mean that there is no structured data.
    let header = line.strip_suffix(parsed.msg).unwrap_or_default();
    match header.trim_end().strip_suffix('-') {
        Some(before_dash) if parsed.appname.is_some() && before_dash.ends_with([' ', ':']) => {
            &line[before_dash.len()..]
        }
        _ => parsed.msg,
    }
}

/// Each parameter, under the key `id.name`. An element that has none is its bare id.
fn structured_pairs(parsed: &Message<&str>) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for element in &parsed.structured_data {
        if element.params.is_empty() {
            pairs.push((element.id.into(), String::new()));
        }
        for (name, value) in element.params() {
            pairs.push((format!("{}.{name}", element.id), value));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW_YEAR_2026: i64 = 1_767_225_600;

    /// The row of a line from Oslo, with `|` between its values.
    fn row_of(line: &str) -> Result<String, SyslogError> {
        let clock = Clock::new(Some("Europe/Oslo")).unwrap();
        let mut columns = vec![Column::default(); fields().len()];
        push(line, &clock, Some(NEW_YEAR_2026), &mut columns)?;

        let mut values = vec!["NULL".to_owned()];
        if !columns[0].is_null(0) {
            let microseconds = i64::from_le_bytes(columns[0].fixed(0));
            values[0] = Timestamp::from_microsecond(microseconds)
                .unwrap()
                .to_string();
        }
        values.extend(columns[1..8].iter().map(|column| column.text(0).into()));
        for entry in columns[8].span(0) {
            let key = columns[10].text(entry);
            values.push(format!("{key}={}", columns[11].text(entry)));
        }
        Ok(values.join("|"))
    }

    #[test]
    fn rfc_5424_gives_every_part() {
        let full = "<165>1 2025-07-04T09:30:15.25+02:00 web1 shop 42 PAY [a@1 x=\"b \\\"c\\]\"][d] \u{feff}paid";

        assert_eq!(
            row_of(full).unwrap(),
            "2025-07-04T07:30:15.25Z|local4|notice|web1|shop|42|PAY|paid|a@1.x=b \"c]|d="
        );
        assert_eq!(row_of("<0>1 - - - - - -").unwrap(), "NULL|kern|emerg|||||");
    }

    #[test]
    fn rfc_3164_takes_only_what_it_lacks_from_the_message_and_the_zone() {
        for (time, expected) in [
            ("Dec 31 23:59:58", "2025-12-31T22:59:58Z"),
            ("Jan  1 01:00:02", "2026-01-01T00:00:02Z"),
            ("Jul  4 2019 12:00:00", "2019-07-04T10:00:00Z"),
            ("2019-07-04T12:00:00Z", "2019-07-04T12:00:00Z"),
        ] {
            let row = row_of(&format!("<38>{time} web1 sshd[7]: bye")).unwrap();

            assert_eq!(row, format!("{expected}|auth|info|web1|sshd|7||bye"));
        }
    }

    #[test]
    fn a_message_keeps_its_first_dash_or_bracket() {
        for message in ["-1 left", "- item", "-- MARK --", "[ 12.5] eth0 up"] {
            let row = row_of(&format!("Dec 31 10:00:00 web1 kernel: {message}")).unwrap();

            assert!(row.ends_with(&format!("|kernel|||{message}")), "{row}");
        }
    }

    #[test]
    fn other_lines_are_refused() {
        for line in [
            "",
            "connection reset",
            "- item",
            "<200>Dec 31 10:00:00 web1 app: x",
            "<13>Feb 29 10:00:00 web1 app: x",
            "<13>Mar 30 02:30:00 web1 app: x",
            "<13>1 - web1 app - - [id broken] x",
        ] {
            assert!(row_of(line).is_err(), "{line}");
        }
    }
}
