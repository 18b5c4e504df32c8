//! Converts between instants, as nanoseconds from the Unix epoch, and their usual spellings.

use std::ops::{Range, RangeInclusive};

use super::number::Scaled;

const SECOND: i128 = 1_000_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;

/// The calendar repeats itself every 400 years, which have this many days.
const DAYS_IN_400_YEARS: i128 = 146_097;
/// The years in which a number is believed to be a time.
const PLAUSIBLE_YEARS: Range<i128> = 1800..2200;
/// Numbers that may count days, or be a spreadsheet's date.
const DAY_COUNTS: RangeInclusive<i128> = 10_000..=73_050;

fn is_leap(year: i128) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

fn days_in_month(year: i128, month: i128) -> i128 {
    match month {
        2 if is_leap(year) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The days from 1970-01-01 to the first of January of `year`.
fn days_until_year(year: i128) -> i128 {
    let leap_years_before = |year: i128| {
        let last = year - 1;
        last.div_euclid(4) - last.div_euclid(100) + last.div_euclid(400)
    };
    (year - 1970) * 365 + leap_years_before(year) - leap_years_before(1970)
}

/// Reads `2025-07-04`, or that with a time such as `T09:30:15.25+02:00`. Without a zone it is UTC.
pub(super) fn from_iso(text: &str) -> Option<i128> {
    let Some((date, rest)) = text.split_once(['T', 't', ' ']) else {
        return parse_date(text);
    };
    let zone_start = rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len());
    let (clock, zone) = rest.split_at(zone_start);
    Some(parse_date(date)? + parse_clock(clock)? - parse_zone(zone)?)
}

fn parse_date(text: &str) -> Option<i128> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = parse_digits(year, 4, 0..=9999)?;
    let month = parse_digits(month, 2, 1..=12)?;
    let day = parse_digits(day, 2, 1..=days_in_month(year, month))?;

    let days_until_month: i128 = (1..month).map(|past| days_in_month(year, past)).sum();
    Some((days_until_year(year) + days_until_month + day - 1) * DAY)
}

fn parse_clock(text: &str) -> Option<i128> {
    let (hour, rest) = text.split_once(':')?;
    let (minute, rest) = rest.split_once(':').unwrap_or((rest, "00"));
    let (second, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let hour = parse_digits(hour, 2, 0..=23)?;
    let minute = parse_digits(minute, 2, 0..=59)?;
    let second = parse_digits(second, 2, 0..=59)?;

    let missing_digits = 9u32.checked_sub(fraction.len() as u32)?;
    let fraction = parse_digits(fraction, fraction.len(), 0..=SECOND)?;
    let nanoseconds = fraction * 10i128.pow(missing_digits);
    Some((hour * 3600 + minute * 60 + second) * SECOND + nanoseconds)
}

/// How far ahead of UTC a zone such as `Z`, `+02`, `+0200` or `+02:00` is.
fn parse_zone(text: &str) -> Option<i128> {
    if matches!(text, "" | "Z" | "z") {
        return Some(0);
    }
    let (hours, rest) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = match rest {
        "" => "00",
        rest => rest.strip_prefix(':').unwrap_or(rest),
    };
    let hours = parse_digits(hours, 2, 0..=23)?;
    let minutes = parse_digits(minutes, 2, 0..=59)?;

    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(sign * (hours * 3600 + minutes * 60) * SECOND)
}

fn parse_digits(text: &str, length: usize, range: RangeInclusive<i128>) -> Option<i128> {
    if text.len() != length || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok().filter(|number| range.contains(number))
}

/// Reads a count from the epoch, in the unit that its size suggests. As in the host, a number that
/// has no plausible reading, or that may be a date of another kind, is not a time.
pub(super) fn from_epoch_number(text: &str) -> Option<i128> {
    let billionths = Scaled::parse(text, 9).ok()?.to_i128()?;
    let whole = billionths / SECOND;
    if DAY_COUNTS.contains(&whole) || looks_like_date(whole) {
        return None;
    }

    let units_in_a_second = match whole.abs() {
        ..100_000_000_000 => 1,
        100_000_000_000..100_000_000_000_000 => 1_000,
        100_000_000_000_000..100_000_000_000_000_000 => 1_000_000,
        _ => SECOND,
    };
    let nanoseconds = billionths / units_in_a_second;
    let earliest = days_until_year(PLAUSIBLE_YEARS.start) * DAY;
    let too_late = days_until_year(PLAUSIBLE_YEARS.end) * DAY;
    Some(nanoseconds).filter(|time| (earliest..too_late).contains(time))
}

/// Whether the digits may be those of a date: `202507`, `20250704` or `202507040930`.
fn looks_like_date(number: i128) -> bool {
    let year_and_month = match number {
        100_000..1_000_000 => number,
        10_000_000..100_000_000 => number / 100,
        100_000_000_000..1_000_000_000_000 => number / 1_000_000,
        _ => return false,
    };
    let year = year_and_month / 100;
    let month = year_and_month % 100;
    PLAUSIBLE_YEARS.contains(&year) && (1..=12).contains(&month)
}

/// Writes an instant in UTC, with as many digits after the second as it needs.
pub(super) fn to_iso(nanoseconds: i128) -> String {
    let days = nanoseconds.div_euclid(DAY);
    // The estimate is at most a year out, so start above it.
    let mut year = 1972 + (days * 400).div_euclid(DAYS_IN_400_YEARS);
    while days_until_year(year) > days {
        year -= 1;
    }
    let mut month = 1;
    let mut day = days - days_until_year(year) + 1;
    while day > days_in_month(year, month) {
        day -= days_in_month(year, month);
        month += 1;
    }

    let seconds = nanoseconds.rem_euclid(DAY) / SECOND;
    let hour = seconds / 3600;
    let minute = seconds / 60 % 60;
    let second = seconds % 60;
    let fraction = format!(".{:09}", nanoseconds.rem_euclid(SECOND));
    let fraction = fraction.trim_end_matches(['0', '.']);
    format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}Z")
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOVEMBER_2023: i128 = 1_700_000_000 * SECOND;

    #[test]
    fn each_spelling_of_an_iso_time_gives_the_same_instant() {
        for text in [
            "2023-11-14T22:13:20Z",
            "2023-11-14 22:13:20",
            "2023-11-14T22:13:20.000000000z",
            "2023-11-15T03:43:20+05:30",
            "2023-11-14T14:13:20-0800",
            "2023-11-14T23:13:20+01",
        ] {
            assert_eq!(from_iso(text), Some(NOVEMBER_2023), "{text}");
        }
    }

    #[test]
    fn a_time_that_does_not_exist_is_refused() {
        for text in [
            "2023-02-29",
            "2023-11-14T24:00:00",
            "2023-11-14T10:00:00 CST",
            "2023-11-14T10:00:00+é",
            "14/11/2023",
            "",
        ] {
            assert_eq!(from_iso(text), None, "{text}");
        }
    }

    #[test]
    fn a_written_time_is_read_back_on_every_day_of_four_centuries() {
        for day in -DAYS_IN_400_YEARS / 2..DAYS_IN_400_YEARS / 2 {
            let instant = day * DAY + 45_296_250_000_000;

            assert_eq!(from_iso(&to_iso(instant)), Some(instant));
        }
    }

    #[test]
    fn the_unit_of_a_number_goes_by_its_size() {
        for text in ["1700000000", "1700000000000", "1.7e15", "1.7e18"] {
            assert_eq!(from_epoch_number(text), Some(NOVEMBER_2023), "{text}");
        }
        for text in ["20250704", "202507040930", "45000", "9e10", "1e40"] {
            assert_eq!(from_epoch_number(text), None, "{text}");
        }
    }
}
