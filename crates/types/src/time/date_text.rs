//! Reads a date from text, with an optional time and zone.

use super::calendar::day_number;
use super::cursor::Cursor;
use super::free_form;
use super::reading::ClockReading;
use super::time_text::{TimeInDay, take_offset, take_time};
use super::units::{SECONDS_PER_DAY, split_ticks};
use crate::number::digits::split_digits;
use crate::number::is_numeral;
use crate::rule_error::RuleError;
use crate::rules::DateOrder;

/// A date as it was written, which may not exist.
struct WrittenDate {
    year: i64,
    month: i64,
    day: i64,
}

/// Reads any date that can mean only one day. `order` settles those that could mean two.
#[inline]
pub(crate) fn parse(text: &[u8], order: Option<DateOrder>) -> Result<ClockReading, RuleError> {
    let mut cursor = Cursor::new(text);
    if let Some(date) = take_iso_date(&mut cursor) {
        return parse_after_iso_date(date, cursor);
    }
    match parse_dotnet_date(text) {
        Some(reading) => Ok(reading),
        None => free_form::parse(text, order),
    }
}

/// Takes `YYYYMMDD` or `YYYY-M-D`, whose separators may also be both `/` or both `.`.
#[inline]
fn take_iso_date(cursor: &mut Cursor<'_>) -> Option<WrittenDate> {
    let year = cursor.take_number(4..=4)?;
    let Some(separator @ (b'-' | b'/' | b'.')) = cursor.peek() else {
        let month = cursor.take_number(2..=2)?;
        let day = cursor.take_number(2..=2)?;
        return Some(WrittenDate { year, month, day });
    };
    let month = take_number_after(separator, cursor)?;
    let day = take_number_after(separator, cursor)?;
    Some(WrittenDate { year, month, day })
}

#[inline]
fn take_number_after(separator: u8, cursor: &mut Cursor<'_>) -> Option<i64> {
    if !cursor.eat_any(&[separator]) {
        return None;
    }
    cursor.take_number(1..=2)
}

#[inline]
fn parse_after_iso_date(
    date: WrittenDate,
    mut cursor: Cursor<'_>,
) -> Result<ClockReading, RuleError> {
    let time = if cursor.is_at_end() {
        TimeInDay::default()
    } else if cursor.eat_any(b"Tt _") {
        take_time(&mut cursor)?
    } else {
        return Err(RuleError::NotADate);
    };

    let mut cursor = Cursor::new(without_monotonic_clock(cursor.rest()));
    let offset = take_offset(&mut cursor)?;
    if !cursor.is_at_end() {
        return Err(RuleError::NotADate);
    }

    let day = day_number(date.year, date.month, date.day)?;
    Ok(ClockReading {
        seconds: day * SECONDS_PER_DAY + time.seconds,
        nanos: time.nanos,
        offset,
    })
}

/// Go ends a time that it has just taken with its monotonic clock, as in ` m=+12.5`.
fn without_monotonic_clock(text: &[u8]) -> &[u8] {
    let Some(last_space) = text.iter().rposition(|byte| *byte == b' ') else {
        return text;
    };
    let (start, last_word) = text.split_at(last_space);
    match last_word.strip_prefix(b" m=") {
        Some(seconds) if is_numeral(seconds) => start,
        _ => text,
    }
}

/// .NET's `/Date(1700000000000+0100)/`. The milliseconds are in UTC, whatever offset follows them.
fn parse_dotnet_date(text: &[u8]) -> Option<ClockReading> {
    let inside = text.strip_prefix(b"/Date(")?.strip_suffix(b")/")?;
    let number = match inside {
        [number @ .., b'+' | b'-', _, _, _, _] if !number.is_empty() => number,
        _ => inside,
    };
    let millis: i64 = std::str::from_utf8(number).ok()?.parse().ok()?;
    let (seconds, nanos) = split_ticks(millis, 1_000);
    Some(ClockReading::utc(seconds, nanos))
}

/// Reads `YYYYMMDDhhmmss`, or its start down to the month. Milliseconds or a fraction may follow
/// the whole of it.
pub(crate) fn parse_compact(text: &[u8]) -> Option<ClockReading> {
    let (digits, fraction) = split_digits(text);
    let iso_text = match (digits.len(), fraction) {
        // YYYYMM
        (6, []) => [digits, b"01"].concat(),
        // YYYYMMDD
        (8, []) => digits.to_vec(),
        // YYYYMMDDhh
        (10, []) => [&digits[..8], b"T", &digits[8..], b"00"].concat(),
        // YYYYMMDDhhmm, or YYYYMMDDhhmmss with any fraction
        (12, []) | (14, _) => [&digits[..8], b"T", &text[8..]].concat(),
        // YYYYMMDDhhmmss and milliseconds
        (17, []) => [&digits[..8], b"T", &digits[8..14], b".", &digits[14..]].concat(),
        _ => return None,
    };
    parse(&iso_text, None).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unix_seconds(text: &str) -> Result<i64, RuleError> {
        parse(text.as_bytes(), None)?.unix_seconds(None)
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in [
            "2023-11-14T22:13:20Z",
            "20231114T221320",
            "2023/11/14_23:13:20+01:00[Europe/Berlin]",
            "14/Nov/2023:14:13:20 -0800",
            "Tue Nov 14 22:13:20 2023",
            "Tue Nov 14 22:13:20 UTC 2023",
            "Tue Nov 14 2023 23:13:20 GMT+0100 (Central European Standard Time)",
            "November 14, 2023 10:13:20 PM",
            "11/14/2023 10:13:20 pm",
            "14.11.2023 22:13:20",
            "Nov 14, 2023, 10:13:20\u{202f}PM",
            "2023-11-14 22:13:20 +0000 UTC m=+12.500000001",
            "2023-11-15 02:13:20 +0400 +04 m=-0.1",
            "2023-11-15 03:58:20 +0545 +0545",
            "/Date(1700000000000)/",
            "/Date(1700000000000-0800)/",
        ] {
            assert_eq!(unix_seconds(text), Ok(1_700_000_000), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for (text, error) in [
            ("02/03/2024", RuleError::AmbiguousDayAndMonth),
            ("14/11/23", RuleError::NotADate),
            ("2023-11-14 22:13:20 CST", RuleError::NotADate),
            ("Mon, 14 Nov 2023 22:13:20 GMT", RuleError::ImpossibleDate),
            ("22:13", RuleError::NotADate),
        ] {
            assert_eq!(unix_seconds(text), Err(error), "{text}");
        }
    }

    #[test]
    fn date_order_settles_day_and_month() {
        let day = |order| parse(b"02/03/2024", Some(order)).unwrap().day();

        assert_eq!(day(DateOrder::Dmy), 19_784);
        assert_eq!(day(DateOrder::Mdy), 19_756);
    }

    #[test]
    fn a_time_that_no_clock_shows_is_refused() {
        for time in [
            "24:00:00",
            "12:60:00",
            "12:00:60",
            "13:00 pm",
            "12:00+24:00",
        ] {
            let text = format!("2024-03-10 {time}");

            assert_eq!(
                unix_seconds(&text),
                Err(RuleError::ImpossibleDate),
                "{text}"
            );
        }
    }

    #[test]
    fn a_leap_second_is_the_first_second_of_the_next_hour() {
        assert_eq!(unix_seconds("2016-12-31T23:59:60Z"), Ok(1_483_228_800));
    }

    #[test]
    fn a_fraction_is_cut_to_nanoseconds() {
        let reading = parse(b"2024-03-10 12:00:00,1234567899", None).unwrap();

        assert_eq!(reading.nanos, 123_456_789);
    }
}
