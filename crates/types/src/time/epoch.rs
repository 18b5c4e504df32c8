//! Reads a number as a time. Without a stated unit, it does so only where one reading is plausible.

use std::ops::{Range, RangeInclusive};

use super::calendar::{FIRST_DAY, LAST_DAY};
use super::date_text::parse_compact;
use super::reading::ClockReading;
use super::units::{NANOS_PER_SECOND, SECONDS_PER_DAY, split_ticks};
use crate::number::Numeral;
use crate::number::digits::split_digits;
use crate::rule_error::RuleError;
use crate::rules::{DateOrder, Epoch, Rules};

const BILLION: i128 = 1_000_000_000;

/// From 1800 to 2200. A unit that gives another year is more likely the wrong unit.
const PLAUSIBLE_SECONDS: Range<i64> = -5_364_662_400..7_258_118_400;
/// From March 1992 on, a plausible reading is the only one, in each of [`UNIX_UNITS`].
const UNAMBIGUOUS_SECONDS: Range<i64> = 700_000_000..PLAUSIBLE_SECONDS.end;
/// As days these are from 1997 on, and as a spreadsheet's dates they are up to 2100.
const LIKE_DAY_COUNT: RangeInclusive<i128> = 10_000..=73_050;
/// .NET's ticks from 2020 to 2040. As nanoseconds they are ten weeks of 1990.
const LIKE_DOTNET_TICKS: Range<i128> = 637_134_336 * BILLION..643_445_856 * BILLION;
/// 1899-12-30, in days from 1970-01-01.
const SPREADSHEET_DAY_ZERO: i64 = -25_569;

/// The units that a number's size can suggest.
const UNIX_UNITS: [Epoch; 4] = [
    Epoch::Seconds,
    Epoch::Milliseconds,
    Epoch::Microseconds,
    Epoch::Nanoseconds,
];

/// Reads the text of a number, in the way that the rules state, or else in the only plausible one.
pub(crate) fn read(text: &[u8], rules: &Rules) -> Result<ClockReading, RuleError> {
    let number = Numeral::parse(text).ok_or(RuleError::WrongKind)?;
    if let Some(unit) = rules.epoch {
        return read_in_unit(number, unit).ok_or(RuleError::DateOutOfRange);
    }
    if rules.date_order == Some(DateOrder::Ymd) {
        if text.len() == 6 {
            return Err(RuleError::AmbiguousSixDigits);
        }
        return parse_compact(text).ok_or(RuleError::ImpossibleDate);
    }
    read_without_unit(text, number)
}

/// A fast path for the commonest numbers. It gives what [`read`] gives, or declines.
#[inline]
pub(crate) fn read_fast(number: i64, rules: &Rules) -> Option<ClockReading> {
    let unit = match rules.epoch {
        Some(unit) => unit,
        None => likeliest_unit(number.unsigned_abs().into()),
    };
    let (seconds, nanos) = match unit {
        Epoch::Seconds => split_ticks(number, 1),
        Epoch::Milliseconds => split_ticks(number, 1_000),
        Epoch::Microseconds => split_ticks(number, 1_000_000),
        Epoch::Nanoseconds => split_ticks(number, NANOS_PER_SECOND),
        Epoch::Days | Epoch::Spreadsheet | Epoch::Ticks => return None,
    };

    let is_only_reading =
        UNAMBIGUOUS_SECONDS.contains(&seconds) && rules.date_order != Some(DateOrder::Ymd);
    if rules.epoch.is_none() && !is_only_reading {
        return None;
    }
    Some(ClockReading::utc(seconds, nanos))
}

/// Takes the unit that the number's size suggests.
///
/// That guess stands only if it gives a plausible year, and nothing else that producers send looks
/// the same: a date without separators, a count of days, or .NET's ticks. The first and last
/// moments of the calendar, which stand for "never" and "for ever", are known in any unit.
fn read_without_unit(text: &[u8], number: Numeral<'_>) -> Result<ClockReading, RuleError> {
    if let Some(reading) = read_as_compact_date(text)? {
        return Ok(reading);
    }
    if let Some(reading) = read_as_calendar_end(number)? {
        return Ok(reading);
    }

    let whole = number.scaled_to_i128(0).ok_or(RuleError::DateOutOfRange)?;
    if LIKE_DAY_COUNT.contains(&whole) {
        return Err(RuleError::AmbiguousDayCount);
    }
    if LIKE_DOTNET_TICKS.contains(&whole) {
        return Err(RuleError::AmbiguousNanosOrTicks);
    }

    let unit = likeliest_unit(whole.unsigned_abs());
    match read_in_unit(number, unit) {
        Some(reading) if PLAUSIBLE_SECONDS.contains(&reading.seconds) => Ok(reading),
        _ => Err(RuleError::ImplausibleEpoch),
    }
}

/// Gives the date that the digits surely spell, and fails if they could also be an epoch number.
fn read_as_compact_date(text: &[u8]) -> Result<Option<ClockReading>, RuleError> {
    // Only the years 1900 to 2299 are likely.
    if !matches!(text, [b'1', b'9', ..] | [b'2', b'0'..=b'2', ..]) {
        return Ok(None);
    }
    let Some(reading) = parse_compact(text) else {
        return Ok(None);
    };
    let (digits, _fraction) = split_digits(text);
    match digits.len() {
        // As epoch numbers these are after the year 2500.
        14 | 17 => Ok(Some(reading)),
        // Refusing these would lose one in a hundred of the seconds from 2030 on.
        10 => Ok(None),
        _ => Err(RuleError::AmbiguousDateOrEpoch),
    }
}

/// Gives the end of the calendar that the number is in some unit, and fails if it is only near one.
fn read_as_calendar_end(number: Numeral<'_>) -> Result<Option<ClockReading>, RuleError> {
    for unit in UNIX_UNITS {
        let Some(reading) = read_in_unit(number, unit) else {
            continue;
        };
        if is_calendar_end(reading) {
            return Ok(Some(reading));
        }
        if is_in_first_or_last_year(reading) {
            return Err(RuleError::AmbiguousCalendarEnd);
        }
    }
    Ok(None)
}

/// Whether it is the calendar's first midnight, its last one, or in its last second.
fn is_calendar_end(reading: ClockReading) -> bool {
    let last_second = (LAST_DAY + 1) * SECONDS_PER_DAY - 1;
    let is_first_or_last_day = matches!(reading.day(), FIRST_DAY | LAST_DAY);
    reading.seconds == last_second || (is_first_or_last_day && reading.is_midnight())
}

/// Each year has a day to spare, for a zone's offset.
fn is_in_first_or_last_year(reading: ClockReading) -> bool {
    let first_year = FIRST_DAY - 1..=FIRST_DAY + 365;
    let last_year = LAST_DAY - 365..=LAST_DAY + 1;
    first_year.contains(&reading.day()) || last_year.contains(&reading.day())
}

/// The unit that keeps a number of this size within about 3,000 years of 1970, and out of the
/// first three.
#[inline]
fn likeliest_unit(magnitude: u128) -> Epoch {
    match magnitude {
        ..100_000_000_000 => Epoch::Seconds,
        100_000_000_000..100_000_000_000_000 => Epoch::Milliseconds,
        100_000_000_000_000..100_000_000_000_000_000 => Epoch::Microseconds,
        _ => Epoch::Nanoseconds,
    }
}

/// Unix units count from an instant. The others count from a local midnight.
fn read_in_unit(number: Numeral<'_>, unit: Epoch) -> Option<ClockReading> {
    let length = length_in_nanos(number, unit)?;
    let seconds = i64::try_from(length.div_euclid(NANOS_PER_SECOND.into())).ok()?;
    let nanos = length.rem_euclid(NANOS_PER_SECOND.into()) as u32;

    let day_zero = match unit {
        Epoch::Seconds | Epoch::Milliseconds | Epoch::Microseconds | Epoch::Nanoseconds => {
            return Some(ClockReading::utc(seconds, nanos));
        }
        Epoch::Days => 0,
        Epoch::Spreadsheet => SPREADSHEET_DAY_ZERO,
        Epoch::Ticks => FIRST_DAY,
    };
    let local_seconds = seconds.checked_add(day_zero * SECONDS_PER_DAY)?;
    Some(ClockReading::local(local_seconds, nanos))
}

/// The length of so many units, or `None` if that overflows.
pub(crate) fn length_in_nanos(number: Numeral<'_>, unit: Epoch) -> Option<i128> {
    match unit {
        Epoch::Seconds => number.scaled_to_i128(9),
        Epoch::Milliseconds => number.scaled_to_i128(6),
        Epoch::Microseconds => number.scaled_to_i128(3),
        Epoch::Ticks => number.scaled_to_i128(2),
        Epoch::Nanoseconds => number.scaled_to_i128(0),
        Epoch::Days | Epoch::Spreadsheet => days_in_nanos(number),
    }
}

/// A day's fraction is seldom exact, so it is rounded to the millisecond.
fn days_in_nanos(days: Numeral<'_>) -> Option<i128> {
    const PICOS_PER_MILLI: i128 = BILLION;
    const NANOS_PER_MILLI: i128 = 1_000_000;

    let picodays = days.scaled_to_i128(12)?;
    let picos = picodays.checked_mul(SECONDS_PER_DAY.into())?;
    let millis = picos
        .checked_add(PICOS_PER_MILLI / 2)?
        .div_euclid(PICOS_PER_MILLI);
    Some(millis * NANOS_PER_MILLI)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::calendar::civil_time;

    fn shown(text: &str, rules: &Rules) -> Result<String, RuleError> {
        let reading = read(text.as_bytes(), rules)?;
        let time = civil_time(reading.seconds)?;
        Ok(format!("{time}.{:03}", reading.nanos / 1_000_000))
    }

    #[test]
    fn a_number_with_one_plausible_reading_is_read() {
        for (text, time) in [
            ("0", "1970-01-01T00:00:00.000"),
            ("86400", "1970-01-02T00:00:00.000"),
            ("-631152000", "1950-01-01T00:00:00.000"),
            ("4102444800", "2100-01-01T00:00:00.000"),
            ("2025070409", "2034-03-04T07:33:29.000"),
            ("157766400250", "1975-01-01T00:00:00.250"),
            ("1.70000000025e9", "2023-11-14T22:13:20.250"),
            ("631152000000000000", "1990-01-01T00:00:00.000"),
            ("20250704093015", "2025-07-04T09:30:15.000"),
            ("20250704093015.250", "2025-07-04T09:30:15.250"),
            ("20250704093015250", "2025-07-04T09:30:15.250"),
            ("-62135596800", "0001-01-01T00:00:00.000"),
            ("253402214400000", "9999-12-31T00:00:00.000"),
            ("253402300799000000000", "9999-12-31T23:59:59.000"),
            ("253402300799999999", "9999-12-31T23:59:59.999"),
        ] {
            let read = shown(text, &Rules::default());

            assert_eq!(read.as_deref(), Ok(time), "{text}");
        }
    }

    #[test]
    fn a_number_in_doubt_is_refused_and_read_once_its_unit_is_given() {
        use Epoch::{Days, Microseconds, Milliseconds, Seconds, Spreadsheet, Ticks};
        for (text, unit, time) in [
            ("45822600000", Milliseconds, "1971-06-15T08:30:00.000"),
            ("-36720000000", Milliseconds, "1968-11-02T00:00:00.000"),
            ("45822600000000", Microseconds, "1971-06-15T08:30:00.000"),
            ("32503680000", Seconds, "3000-01-01T00:00:00.000"),
            ("253402297199000", Milliseconds, "9999-12-31T22:59:59.000"),
            ("20250704", Seconds, "1970-08-23T09:11:44.000"),
            ("19782", Days, "2024-02-29T00:00:00.000"),
            ("45842.3960069444", Spreadsheet, "2025-07-04T09:30:15.000"),
            ("638872182152500000", Ticks, "2025-07-04T09:30:15.250"),
        ] {
            let rules_with_unit = Rules {
                epoch: Some(unit),
                ..Rules::default()
            };

            let cause = shown(text, &Rules::default()).unwrap_err().to_string();
            let read = shown(text, &rules_with_unit);

            assert!(cause.contains("`epoch`"), "{text}: {cause}");
            assert_eq!(read.as_deref(), Ok(time), "{text}");
        }
    }

    #[test]
    fn date_order_makes_digits_a_date() {
        let rules = Rules {
            date_order: Some(DateOrder::Ymd),
            ..Rules::default()
        };

        let with_hour = shown("2025070409", &rules);
        let with_minute = shown("202507040930", &rules);
        let epoch_number = shown("1700000000", &rules);

        assert_eq!(with_hour.unwrap(), "2025-07-04T09:00:00.000");
        assert_eq!(with_minute.unwrap(), "2025-07-04T09:30:00.000");
        assert_eq!(epoch_number, Err(RuleError::ImpossibleDate));
    }

    #[test]
    fn the_fast_path_agrees_with_the_whole_rule() {
        let rules = Rules::default();
        let mut taken = 0;
        for seconds in (-8_000_000_000..8_000_000_000i64).step_by(999_983) {
            for per_second in [1, 1_000, 1_000_000, 1_000_000_000] {
                let number = seconds * per_second + per_second / 3;
                let Some(fast) = read_fast(number, &rules) else {
                    continue;
                };

                let plain = read(number.to_string().as_bytes(), &rules).unwrap();

                assert_eq!(fast.seconds, plain.seconds);
                assert_eq!(fast.nanos, plain.nanos);
                taken += 1;
            }
        }
        assert!(taken > 20_000);
    }
}
