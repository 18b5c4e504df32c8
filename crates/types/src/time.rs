//! Dates and times from text.

use jiff::civil;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::DateOrder;
use crate::identifiers::in_each_byte;
use crate::number::{is_numeral, split_digits};

pub(crate) const DAY: i64 = 86_400;
/// 0001-01-01 and 9999-12-31, in days from the epoch.
pub(crate) const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

const UNKNOWN: &str =
    "it is not a date; send ISO 8601, such as 2024-03-10T12:00:00Z, or an epoch number";
pub(crate) const IMPOSSIBLE: &str =
    "there is no such date or time; mend it at the producer, or read it as a String";
const AMBIGUOUS: &str =
    "day and month could be either way round; set date_order = \"dmy\" or \"mdy\" for the column";
pub(crate) const OUT_OF_RANGE: &str =
    "it is outside the type's range; use Date32 or DateTime64, or check the unit";

/// A wall clock's reading, as seconds from 1970-01-01 00:00 on that clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub seconds: i64,
    pub nanos: u32,
    /// Seconds east of UTC, where the text says.
    pub offset: Option<i32>,
}

impl Reading {
    pub fn of_wall_clock(seconds: i64, nanos: u32) -> Self {
        Self {
            seconds,
            nanos,
            offset: None,
        }
    }

    pub fn of_instant(seconds: i64, nanos: u32) -> Self {
        Self {
            seconds,
            nanos,
            offset: Some(0),
        }
    }

    /// Seconds from the epoch. `zone` applies where the reading has no offset.
    #[inline]
    pub fn instant(self, zone: Option<&TimeZone>) -> Result<i64, &'static str> {
        let offset = match (self.offset, zone) {
            (Some(offset), _) => offset,
            (None, None) => 0,
            (None, Some(zone)) => match zone
                .to_ambiguous_timestamp(civil_time(self.seconds)?)
                .offset()
            {
                AmbiguousOffset::Unambiguous { offset }
                | AmbiguousOffset::Fold { before: offset, .. } => offset.seconds(),
                AmbiguousOffset::Gap { .. } => {
                    return Err(
                        "the clocks skipped that time in the column's zone; send it with its offset",
                    );
                }
            },
        };
        self.seconds.checked_sub(offset.into()).ok_or(OUT_OF_RANGE)
    }
}

pub(crate) fn civil_time(seconds: i64) -> Result<civil::DateTime, &'static str> {
    let epoch = civil::date(1970, 1, 1).at(0, 0, 0, 0);
    epoch
        .checked_add(jiff::SignedDuration::from_secs(seconds))
        .map_err(|_| OUT_OF_RANGE)
}

#[inline]
pub(crate) fn days(year: i64, month: i64, day: i64) -> Result<i64, &'static str> {
    const BEFORE: [i64; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    if !(1..=9999).contains(&year) || !(1..=12).contains(&month) {
        return Err(IMPOSSIBLE);
    }
    let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let before = |month: i64| BEFORE[month as usize - 1] + i64::from(leap && month > 2);
    if day < 1 || day > before(month + 1) - before(month) {
        return Err(IMPOSSIBLE);
    }
    let past = year - 1;
    Ok(DAYS.start() + past * 365 + past / 4 - past / 100 + past / 400 + before(month) + day - 1)
}

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |sum, digit| {
        digit
            .is_ascii_digit()
            .then(|| sum * 10 + i64::from(digit - b'0'))
    })
}

/// Takes from `min` to `max` digits.
#[inline]
fn take(text: &mut &[u8], min: usize, max: usize) -> Option<i64> {
    let len = text
        .iter()
        .take(max)
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let digits = (len >= min).then(|| text.split_off(..len))??;
    number(digits)
}

#[inline]
fn eat(text: &mut &[u8], marks: &[u8]) -> bool {
    text.first().is_some_and(|byte| marks.contains(byte)) && text.split_off_first().is_some()
}

fn eat_word(text: &mut &[u8], word: &[u8]) -> bool {
    text.get(..word.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(word))
        && text.split_off(..word.len()).is_some()
}

/// The time of day, as seconds and nanoseconds.
#[inline]
fn clock(text: &mut &[u8]) -> Result<(i64, u32), &'static str> {
    let mut hour = take(text, 1, 2).ok_or(UNKNOWN)?;
    let colons = eat(text, b":");
    let minute = take(text, 2, 2).ok_or(UNKNOWN)?;
    let second = if colons && !eat(text, b":") {
        None
    } else {
        take(text, 2, 2)
    };
    let mut nanos = 0;
    if second.is_some() && eat(text, b".,") {
        let (digits @ [_, ..], rest) = split_digits(text) else {
            return Err(UNKNOWN);
        };
        let kept = digits.len().min(9);
        nanos = number(&digits[..kept]).unwrap_or(0) * 10i64.pow(9 - kept as u32);
        *text = rest;
    }
    if !text.is_empty() {
        // From version 20 on, Java puts a narrow no-break space here.
        let mut rest = text
            .strip_prefix("\u{202f}".as_bytes())
            .unwrap_or(text.trim_ascii_start());
        let afternoon = eat_word(&mut rest, b"pm");
        if afternoon || eat_word(&mut rest, b"am") {
            hour = if (1..=12).contains(&hour) {
                hour % 12 + 12 * i64::from(afternoon)
            } else {
                99
            };
            *text = rest;
        }
    }
    let second = second.unwrap_or(0);
    if hour > 23 || minute > 59 || second > 60 || (second == 60 && minute != 59) {
        return Err(IMPOSSIBLE);
    }
    Ok((hour * 3600 + minute * 60 + second, nanos as u32))
}

/// The zone after a time. Abbreviations such as CST are refused, since several zones share them.
#[inline]
fn zone(text: &mut &[u8]) -> Result<Option<i32>, &'static str> {
    if text.is_empty() {
        return Ok(None);
    }
    *text = text.trim_ascii_start();
    let utc = eat(text, b"Zz") || eat_word(text, b"utc") || eat_word(text, b"gmt");
    let west = text.first() == Some(&b'-');
    let mut offset = utc.then_some(0);
    if eat(text, b"+-") {
        let hours = take(text, 1, 2).ok_or(UNKNOWN)?;
        let minutes = if eat(text, b":") {
            take(text, 2, 2).ok_or(UNKNOWN)?
        } else {
            take(text, 2, 2).unwrap_or(0)
        };
        if hours > 23 || minutes > 59 {
            return Err(IMPOSSIBLE);
        }
        offset = Some((hours * 3600 + minutes * 60) as i32 * if west { -1 } else { 1 });
    }
    if offset.is_some() && is_zone_name(text.trim_ascii_start()) {
        *text = &[];
    }
    Ok(offset)
}

/// Go, Java and JavaScript repeat the zone by name after the offset.
fn is_zone_name(text: &[u8]) -> bool {
    match text {
        [b'[', .., b']'] | [b'(', .., b')'] | b"ChST" => true,
        // Go's name for a zone that has no abbreviation.
        [b'+' | b'-', digits @ ..] => {
            matches!(digits.len(), 2 | 4) && digits.iter().all(u8::is_ascii_digit)
        }
        _ => text.iter().all(u8::is_ascii_uppercase),
    }
}

/// Go ends a time that it has just taken with its monotonic clock, as in ` m=+12.5`.
fn without_monotonic_clock(text: &[u8]) -> &[u8] {
    let Some(space) = text.iter().rposition(|byte| *byte == b' ') else {
        return text;
    };
    match text[space..].strip_prefix(b" m=") {
        Some(seconds) if is_numeral(seconds) => &text[..space],
        _ => text,
    }
}

/// .NET's `/Date(1700000000000+0100)/`. The number is in UTC, whatever offset follows it.
fn dotnet_date(text: &[u8]) -> Option<Reading> {
    let inside = text.strip_prefix(b"/Date(")?.strip_suffix(b")/")?;
    let number = match inside {
        [number @ .., b'+' | b'-', _, _, _, _] if !number.is_empty() => number,
        _ => inside,
    };
    let millis: i64 = std::str::from_utf8(number).ok()?.parse().ok()?;
    let nanos = millis.rem_euclid(1000) as u32 * 1_000_000;
    Some(Reading::of_instant(millis.div_euclid(1000), nanos))
}

#[inline]
fn iso_date(text: &mut &[u8]) -> Option<(i64, i64, i64)> {
    let year = take(text, 4, 4)?;
    let Some(&mark @ (b'-' | b'/' | b'.')) = text.first() else {
        return Some((year, take(text, 2, 2)?, take(text, 2, 2)?));
    };
    let mut part = || eat(text, &[mark]).then(|| take(text, 1, 2))?;
    Some((year, part()?, part()?))
}

/// Reads any date that can mean only one day, with an optional time and zone.
#[inline]
pub(crate) fn parse(text: &[u8], order: Option<DateOrder>) -> Result<Reading, &'static str> {
    let mut rest = text;
    let Some((year, month, day)) = iso_date(&mut rest) else {
        return match dotnet_date(text) {
            Some(reading) => Ok(reading),
            None => parse_in_words(text, order),
        };
    };
    let (seconds, nanos) = match rest {
        [] => (0, 0),
        [b'T' | b't' | b' ' | b'_', time @ ..] => {
            rest = time;
            clock(&mut rest)?
        }
        _ => return Err(UNKNOWN),
    };
    rest = without_monotonic_clock(rest);
    let offset = zone(&mut rest)?;
    if rest.is_empty() {
        Ok(Reading {
            seconds: days(year, month, day)? * DAY + seconds,
            nanos,
            offset,
        })
    } else {
        Err(UNKNOWN)
    }
}

/// A shortcut for `2024-03-10T12:00:00.123Z` in UTC, with exactly `digits` places, up to six. It may decline.
pub(crate) fn usual_ticks(text: &[u8], digits: u8) -> Option<i64> {
    const TICKS_IN_SECOND: [i64; 7] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000];
    let (head, tail) = text
        .strip_suffix(b"Z")
        .unwrap_or(text)
        .split_first_chunk::<19>()?;
    let fraction = match tail {
        [] if digits == 0 => 0,
        [b'.', places @ ..] if places.len() == usize::from(digits) && (1..=6).contains(&digits) => {
            number(places)?
        }
        _ => return None,
    };
    let date = digit_pairs(head.first_chunk()?, b"0000-00-")?;
    let clock = digit_pairs(head.last_chunk()?, b"00:00:00")?;
    let year = i64::from(date[0]) * 100 + i64::from(date[2]);
    let days = days(year, date[5].into(), number(&head[8..10])?).ok()?;
    let [hour, minute, second] = [clock[0], clock[3], clock[6]].map(i64::from);
    if !matches!(head[10], b'T' | b' ') || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let seconds = days * DAY + hour * 3600 + minute * 60 + second;
    Some(seconds * TICKS_IN_SECOND[usize::from(digits)] + fraction)
}

/// Checks eight bytes at once against a pattern in which `0` is any digit.
///
/// Each byte of the result is the number that the digit in its place makes with the next one.
#[inline(always)]
fn digit_pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    // A digit becomes its value, and a separator zero. Adding the headroom sets the top bit of anything more.
    let values = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);
    let headroom =
        u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 0x7f - 9 } else { 0x7f }));
    if (values | values.wrapping_add(headroom)) & in_each_byte(0x80) != 0 {
        return None;
    }
    Some((values * 10 + (values >> 8)).to_le_bytes())
}

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "thursday friday saturday sunday monday tuesday wednesday";

fn named(names: &str, word: &[u8]) -> Option<i64> {
    let is = |name: &str| word.len() >= 3 && eat_word(&mut name.as_bytes(), word);
    names.split(' ').position(is).map(|at| at as i64)
}

/// The spellings that do not start with the year: RFC 2822, access logs, `ctime` and spreadsheets.
fn parse_in_words(text: &[u8], order: Option<DateOrder>) -> Result<Reading, &'static str> {
    if text.len() > 100 {
        return Err(UNKNOWN);
    }
    let (mut year, mut month, mut weekday, mut time) = (None, None, None, None);
    let mut small = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (digits, after) = split_digits(rest);
        let letters = rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count();
        let repeated = match (digits.len(), letters) {
            (1 | 2, _) if after.starts_with(b":") => time
                .replace((clock(&mut rest)?, zone(&mut rest)?))
                .is_some(),
            (1 | 2, _) => {
                small.extend(take(&mut rest, 1, 2));
                false
            }
            (4, _) => year
                .replace(take(&mut rest, 4, 4).ok_or(UNKNOWN)?)
                .is_some(),
            (0, 1..) => match rest
                .split_off(..letters)
                .map(|word| (named(MONTHS, word), named(WEEKDAYS, word)))
            {
                Some((Some(at), _)) => month.replace(at + 1).is_some(),
                Some((_, Some(at))) => weekday.replace(at).is_some(),
                _ => return Err(UNKNOWN),
            },
            _ => !eat(&mut rest, b" ,./-:"),
        };
        if repeated {
            return Err(UNKNOWN);
        }
    }
    let (month, day) = match (month, &small[..], order) {
        (Some(month), &[day], _) | (None, &[day, month], Some(DateOrder::Dmy)) => (month, day),
        (None, &[month, day], Some(DateOrder::Mdy)) => (month, day),
        (None, &[a, b], _) if a == b || a.max(b) > 12 => (a.min(b), a.max(b)),
        (None, &[_, _], _) if year.is_some() => return Err(AMBIGUOUS),
        _ => return Err(UNKNOWN),
    };
    let days = days(year.ok_or(UNKNOWN)?, month, day)?;
    if weekday.is_some_and(|weekday| weekday != days.rem_euclid(7)) {
        return Err(IMPOSSIBLE);
    }
    let ((seconds, nanos), offset) = time.unwrap_or_default();
    Ok(Reading {
        seconds: days * DAY + seconds,
        nanos,
        offset,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn day_numbers_agree_with_the_calendar() {
        for day in DAYS.step_by(13) {
            let date = civil_time(day * DAY).unwrap();
            assert_eq!(
                days(date.year().into(), date.month().into(), date.day().into()),
                Ok(day)
            );
        }
    }

    #[test]
    fn the_shortcut_agrees_with_the_parser_whichever_byte_is_changed() {
        for (usual, digits) in [
            ("2024-02-29T23:59:59.123Z", 3),
            ("0001-01-01 00:00:00", 0),
            ("1969-12-31 10:20:30.000001", 6),
        ] {
            assert!(usual_ticks(usual.as_bytes(), digits).is_some());
            for (at, byte) in (0..usual.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
            {
                let mut text = usual.as_bytes().to_vec();
                text[at] = byte;
                let Some(ticks) = usual_ticks(&text, digits) else {
                    continue;
                };
                let (reading, unit) = (parse(&text, None).unwrap(), 10i64.pow(digits.into()));
                assert_eq!(
                    ticks,
                    reading.instant(None).unwrap() * unit
                        + i64::from(reading.nanos) * unit / 1_000_000_000
                );
            }
        }
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in [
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
            assert_eq!(
                parse(text.as_bytes(), None).and_then(|time| time.instant(None)),
                Ok(1_700_000_000),
                "{text}"
            );
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in [
            "02/03/2024",
            "14/11/23",
            "2023-11-14 22:13:20 CST",
            "Mon, 14 Nov 2023 22:13:20 GMT",
            "22:13",
        ] {
            assert!(parse(text.as_bytes(), None).is_err(), "{text}");
        }
        let day = |order| parse(b"02/03/2024", Some(order)).unwrap().seconds / DAY;
        assert_eq!((day(DateOrder::Dmy), day(DateOrder::Mdy)), (19_784, 19_756));
    }
}
