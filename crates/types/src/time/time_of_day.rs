//! Reads and prints a time with no date. It may also be a length, which is negative or over a day.

use serde::Deserialize;

use super::cursor::Cursor;
use super::time_text::HalfDay;
use super::units::{NANOS_PER_SECOND, ticks_per_second, total_seconds};
use crate::number::digits::parse_digits;

/// Text with this many hours is not read, so that its nanoseconds cannot overflow.
const TOO_MANY_HOURS: i64 = 100_000;

/// Reads `[-]H:MM[:SS[.fraction]]` as nanoseconds. AM, PM or the zone Z may follow.
pub(crate) fn parse(text: &[u8]) -> Option<i64> {
    let mut cursor = Cursor::new(text);
    let is_negative = cursor.eat_any(b"-");
    let mut hours = take_hours(&mut cursor)?;
    let minutes = take_sixtieths(&mut cursor)?;

    let mut seconds = 0;
    let mut nanos = 0;
    if cursor.peek() == Some(b':') {
        seconds = take_sixtieths(&mut cursor)?;
        if cursor.eat_any(b".,") {
            nanos = cursor.take_nanos()?;
        }
    }

    cursor.skip_spaces();
    if let Some(half_day) = HalfDay::take(&mut cursor) {
        hours = half_day.hour_of_day(hours)?;
    } else {
        cursor.eat_any(b"Zz");
    }
    if !cursor.is_at_end() {
        return None;
    }

    let length = total_seconds(hours, minutes, seconds) * NANOS_PER_SECOND + i64::from(nanos);
    Some(if is_negative { -length } else { length })
}

fn take_hours(cursor: &mut Cursor<'_>) -> Option<i64> {
    let digits = std::str::from_utf8(cursor.take_digits()).ok()?;
    match digits.parse() {
        Ok(hours @ ..TOO_MANY_HOURS) => Some(hours),
        _ => None,
    }
}

/// Takes a colon and the two digits of minutes or seconds.
fn take_sixtieths(cursor: &mut Cursor<'_>) -> Option<i64> {
    if !cursor.eat_any(b":") {
        return None;
    }
    let digits = cursor.take_digits();
    if digits.len() != 2 {
        return None;
    }
    parse_digits(digits).filter(|number| *number < 60)
}

/// `google.type.TimeOfDay`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TimeOfDayObject {
    hours: i64,
    #[serde(default)]
    minutes: i64,
    #[serde(default)]
    seconds: i64,
    #[serde(default)]
    nanos: i64,
}

/// Reads Jackson's array or Google's object, as nanoseconds from midnight.
pub(crate) fn parse_json(json: &[u8]) -> Option<i64> {
    if json.starts_with(b"[") {
        let parts: Vec<i64> = serde_json::from_slice(json).ok()?;
        return from_parts(&parts);
    }
    let time: TimeOfDayObject = serde_json::from_slice(json).ok()?;
    from_parts(&[time.hours, time.minutes, time.seconds, time.nanos])
}

/// Nanoseconds from midnight, for `[hour, minute]` and then perhaps a second and a nanosecond.
pub(crate) fn from_parts(parts: &[i64]) -> Option<i64> {
    /// How many of each part make one of the part before it.
    const BASES: [i64; 4] = [24, 60, 60, NANOS_PER_SECOND];
    if !(2..=BASES.len()).contains(&parts.len()) {
        return None;
    }

    let mut total = 0;
    for (index, base) in BASES.into_iter().enumerate() {
        let part = parts.get(index).copied().unwrap_or(0);
        if !(0..base).contains(&part) {
            return None;
        }
        total = total * base + part;
    }
    Some(total)
}

/// Prints ticks as `[-]HH:MM:SS`, with `digits` places after that.
pub(crate) fn format(ticks: i64, digits: u8) -> String {
    let per_second = ticks_per_second(digits).unsigned_abs();
    let whole_seconds = ticks.unsigned_abs() / per_second;

    let sign = if ticks < 0 { "-" } else { "" };
    let hours = whole_seconds / 3600;
    let minutes = whole_seconds / 60 % 60;
    let seconds = whole_seconds % 60;
    let whole = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}");
    if digits == 0 {
        return whole;
    }

    let fraction = ticks.unsigned_abs() % per_second;
    let places = usize::from(digits);
    format!("{whole}.{fraction:0places$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twelve_is_the_first_hour_of_each_half_of_the_day() {
        assert_eq!(parse(b"12:30 AM"), from_parts(&[0, 30]));
        assert_eq!(parse(b"12:30pm"), from_parts(&[12, 30]));
        assert_eq!(parse(b"0:30 am"), None);
    }

    #[test]
    fn a_length_of_less_than_a_second_keeps_its_sign_and_its_places() {
        let nanos = parse(b"-0:00:00.05").unwrap();

        assert_eq!(format(nanos / 1_000_000, 3), "-00:00:00.050");
    }
}
