//! Reads syslog lines, of RFC 5424 or of RFC 3164 and its many dialects.
//!
//! The library is lenient, and leaves out what it cannot place. The checks here put that back, or
//! refuse the line.

use std::borrow::Cow;
use std::cell::Cell;

use chrono::{DateTime, FixedOffset, Utc};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use syslog_loose::{Message, ProcId, Protocol, Variant};
use weirhouse_sdk::raw::{Column, Field, Kind, enrich};

use crate::clock::{self, Clock, TimeError};

/// The library is given this for a line that has no year. It has every day, 29 February included.
const STAND_IN_YEAR: i32 = 2000;
/// The words of an RFC 5424 line before its structured data.
const HEADER_WORDS: usize = 6;
/// The words of an RFC 5424 line before its PROCID.
const WORDS_BEFORE_PROC_ID: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SyslogError {
    #[error("it is not syslog: it has no valid priority and time at its start")]
    NotSyslog,
    #[error("its structured data is malformed; each element must be [id name=\"value\" …]")]
    StructuredData,
    #[error("its time has something after the seconds that is not a fraction such as .123")]
    AfterSeconds,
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
    let (line, fraction_microseconds) = take_fraction(line.trim())?;
    let line = line.as_ref();
    let (mut parsed, has_year) = parse(line)?;
    if let Some(message) = dashed_message_after_lost_name(line, &parsed) {
        (parsed, _) = parse(&line[..line.len() - message.len()])?;
        parsed.msg = message;
    }
    let time = match parsed.timestamp {
        Some(time) if has_local_time(line) => {
            Some(resolve(time, has_year, clock, message_seconds)?)
        }
        Some(time) => Some(to_timestamp(time)?),
        None => None,
    };

    let microseconds = time.map_or(0, Timestamp::as_microsecond) + fraction_microseconds;
    columns[0].push_fixed(&microseconds.to_le_bytes());
    if time.is_none() {
        columns[0].make_last_null();
    }

    let texts = [
        parsed.facility.map(|facility| facility.as_str()),
        parsed.severity.map(|severity| severity.as_str()),
        parsed.hostname,
        parsed.appname,
        proc_id(line, &parsed),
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

/// The line from its time on.
fn after_priority(line: &str) -> &str {
    let after_digits = match line.strip_prefix('<') {
        Some(rest) => skip_digits(rest),
        None => line,
    };
    after_digits.trim_start_matches(['>', ' ', '\t'])
}

fn skip_digits(text: &str) -> &str {
    text.trim_start_matches(|digit: char| digit.is_ascii_digit())
}

/// Only a time that starts with the name of its month has no zone.
fn has_local_time(line: &str) -> bool {
    after_priority(line).starts_with(|first: char| first.is_ascii_alphabetic())
}

/// What follows the whole seconds of a local time, if the line has one.
fn after_local_seconds(line: &str) -> Option<&str> {
    if !has_local_time(line) {
        return None;
    }
    line.splitn(3, ':').nth(2).map(skip_digits)
}

/// The line without the fraction of its local time, which the library would take for the start of
/// the message, and that fraction in microseconds.
fn take_fraction(line: &str) -> Result<(Cow<'_, str>, i64), SyslogError> {
    let Some(after_seconds) = after_local_seconds(line) else {
        return Ok((line.into(), 0));
    };
    if is_end_of_time(after_seconds) {
        return Ok((line.into(), 0));
    }

    // Prose with two colons gets here too, and needs the other reason.
    parse(line)?;
    let fraction = after_seconds.strip_prefix('.').unwrap_or_default();
    let rest = skip_digits(fraction);
    let digits = &fraction[..fraction.len() - rest.len()];
    if digits.is_empty() || !is_end_of_time(rest) {
        return Err(SyslogError::AfterSeconds);
    }
    let six_digits = format!("{digits:0<6.6}");
    let microseconds = six_digits.parse().map_err(|_| SyslogError::AfterSeconds)?;
    let before = &line[..line.len() - after_seconds.len()];
    Ok((format!("{before}{rest}").into(), microseconds))
}

fn is_end_of_time(rest: &str) -> bool {
    let rest = rest.strip_prefix(':').unwrap_or(rest);
    rest.is_empty() || rest.starts_with([' ', '\t'])
}

/// The `- x` of an RFC 3164 line that ends in `host - x`, of which the library drops the host.
fn dashed_message_after_lost_name<'a>(line: &'a str, parsed: &Message<&str>) -> Option<&'a str> {
    let has_name = parsed.hostname.is_some() || parsed.appname.is_some();
    if parsed.protocol != Protocol::RFC3164 || has_name {
        return None;
    }
    let end_of_time = after_local_seconds(line).unwrap_or(after_priority(line));
    let (_, after_time) = end_of_time.split_once(' ')?;
    let (name, message) = after_time.split_once(' ')?;
    if name == "-" || !message.starts_with('-') {
        return None;
    }
    Some(message)
}

/// The process's id as the line spells it. The library makes a number of `007`.
fn proc_id<'a>(line: &'a str, parsed: &Message<&'a str>) -> Option<&'a str> {
    if let ProcId::Name(name) = parsed.procid.as_ref()? {
        return Some(name);
    }
    if parsed.protocol != Protocol::RFC3164 {
        return line.split_whitespace().nth(WORDS_BEFORE_PROC_ID);
    }
    // The application's name is a slice of the line, and `[id]` follows it.
    let app_start = parsed.appname?.as_ptr().addr() - line.as_ptr().addr();
    let (_, after_bracket) = line[app_start..].split_once('[')?;
    let (id, _) = after_bracket.split_once(']')?;
    Some(id)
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
        for (name, value) in &element.params {
            pairs.push((format!("{}.{name}", element.id), unescape(value)));
        }
    }
    pairs
}

/// RFC 5424 has only the escapes `\"`, `\\` and `\]`. The library also takes `\n` for one.
fn unescape(value: &str) -> String {
    let mut text = String::new();
    let mut characters = value.chars().peekable();
    while let Some(character) = characters.next() {
        if character == '\\'
            && let Some(escaped) = characters.next_if(|next| matches!(next, '"' | '\\' | ']'))
        {
            text.push(escaped);
        } else {
            text.push(character);
        }
    }
    text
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

    #[test]
    fn a_local_time_keeps_its_fraction_and_is_refused_with_any_other_ending() {
        for (fraction, expected) in [(".123", ".123"), (".05:", ".05"), (".1234567", ".123456")] {
            let row = row_of(&format!("<34>Oct 11 22:14:15{fraction} h app: x")).unwrap();

            assert_eq!(
                row,
                format!("2025-10-11T20:14:15{expected}Z|auth|crit|h|app|||x")
            );
        }
        for ending in [".", ",123", ".1x", "+02:00", ":123"] {
            let row = row_of(&format!("<34>Oct 11 22:14:15{ending} h app: x"));

            assert!(matches!(row, Err(SyslogError::AfterSeconds)), "{ending}");
        }
    }

    #[test]
    fn a_name_before_a_dash_is_kept() {
        for (line, ending) in [
            ("<34>Oct 11 22:14:15 myhost - x y", "|myhost||||- x y"),
            ("<34>2025-10-11T22:14:15Z myhost - x", "|myhost||||- x"),
            ("<34>Oct 11 22:14:15 app[01] - x", "||app|01||- x"),
        ] {
            let row = row_of(line).unwrap();

            assert!(row.ends_with(ending), "{row}");
        }
    }

    #[test]
    fn structured_data_has_only_three_escapes() {
        let row = row_of(r#"<34>1 - h app - - [a p="C:\new\temp\\n\\"] x"#).unwrap();

        assert!(row.ends_with(r"|a.p=C:\new\temp\n\"), "{row}");
    }

    #[test]
    fn a_process_id_keeps_its_spelling() {
        for (line, ending) in [
            ("<34>1 - h app 007 - - x", "|h|app|007||x"),
            ("<34>Oct 11 22:14:15 h app[0012]: x", "|h|app|0012||x"),
            ("<34>Oct 11 22:14:15 [::1] app[+1]: x", "|[::1]|app|+1||x"),
        ] {
            let row = row_of(line).unwrap();

            assert!(row.ends_with(ending), "{row}");
        }
    }
}
