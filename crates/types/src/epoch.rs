//! Reads a number as a time. Without a stated unit, it does so only where one reading is plausible.

use std::ops::{Range, RangeInclusive};

use crate::number::{Written, split_digits};
use crate::scalar::{WRONG_KIND, Why};
use crate::time::{self, DAY, DAYS, IMPOSSIBLE, OUT_OF_RANGE, Reading};
use crate::{DateOrder, Epoch, Rules};

const NANOS: i128 = 1_000_000_000;
/// From 1800 to 2200, in seconds. A unit that gives another year is more likely the wrong unit.
const PLAUSIBLE: Range<i64> = -5_364_662_400..7_258_118_400;
/// From March 1992 on, a plausible reading has none of the rivals below.
const WITHOUT_RIVAL: Range<i64> = 700_000_000..PLAUSIBLE.end;
/// As days these are from 1997 on, and as a spreadsheet's serials they are up to 2100.
const LIKE_DAYS: RangeInclusive<i128> = 10_000..=73_050;
/// .NET's ticks from 2020 to 2040. As nanoseconds they are ten weeks of 1990.
const LIKE_TICKS: Range<i128> = 637_134_336 * NANOS..643_445_856 * NANOS;
/// 1899-12-30, in days from the epoch.
const SPREADSHEET_DAY_ZERO: i64 = -25_569;

const IMPLAUSIBLE: Why = "its unit is in doubt, since the likeliest gives a year before 1800 or after 2199; \
    set the column's `epoch` to \"s\", \"ms\", \"us\" or \"ns\"";
pub(crate) const DATE_OR_EPOCH: Why = "it could be a date or an epoch number; send it with separators, \
    or set the column's `epoch`, or its date_order = \"ymd\"";
pub(crate) const DAYS_OR_SERIAL: Why = "it could count seconds, days or a spreadsheet's days; \
    set the column's `epoch` to \"s\", \"days\" or \"spreadsheet\"";
const NANOS_OR_TICKS: Why =
    "it could be nanoseconds or .NET's ticks; set the column's `epoch` to \"ns\" or \"ticks\"";
const NEAR_AN_END: Why = "it could be at an end of the calendar, or a usual time in a finer unit; \
    set the column's `epoch`";

/// The unit that keeps a number of this size within about 3,000 years of 1970, and out of its first three.
#[inline]
fn likeliest_unit(whole: u128) -> Epoch {
    match whole {
        ..100_000_000_000 => Epoch::S,
        100_000_000_000..100_000_000_000_000 => Epoch::Ms,
        100_000_000_000_000..100_000_000_000_000_000 => Epoch::Us,
        _ => Epoch::Ns,
    }
}

/// A shortcut through [`read`] for the commonest numbers. It may decline.
#[inline]
pub(crate) fn read_usual(number: i64, rules: &Rules) -> Option<Reading> {
    let split = |per_second: i64| {
        let nanos = number.rem_euclid(per_second) * (1_000_000_000 / per_second);
        Reading::of_instant(number.div_euclid(per_second), nanos as u32)
    };
    let reading = match rules
        .epoch
        .unwrap_or(likeliest_unit(number.unsigned_abs().into()))
    {
        Epoch::S => split(1),
        Epoch::Ms => split(1_000),
        Epoch::Us => split(1_000_000),
        Epoch::Ns => split(1_000_000_000),
        _ => return None,
    };
    let is_only_reading =
        WITHOUT_RIVAL.contains(&reading.seconds) && rules.date_order != Some(DateOrder::Ymd);
    (rules.epoch.is_some() || is_only_reading).then_some(reading)
}

/// `text` spells a number.
///
/// The unit is the one that its size suggests. That guess stands only if it gives a plausible year, and nothing else
/// that producers send looks the same: a date without separators, a count of days, or .NET's ticks. The first and
/// last moments of the calendar, which stand for "never" and "for ever", are known in any unit.
pub(crate) fn read(text: &[u8], rules: &Rules) -> Result<Reading, Why> {
    let number = Written::parse(text).ok_or(WRONG_KIND)?;
    if let Some(unit) = rules.epoch {
        return in_unit(number, unit).ok_or(OUT_OF_RANGE);
    }
    if rules.date_order == Some(DateOrder::Ymd) {
        if text.len() == 6 {
            return Err("it could be YYYYMM or YYMMDD; send a whole date");
        }
        return compact_date(text).ok_or(IMPOSSIBLE);
    }
    if (b"19".as_slice()..b"23").contains(&text)
        && let Some(reading) = compact_date(text)
    {
        match split_digits(text).0.len() {
            // As epoch numbers these are after the year 2500.
            14 | 17 => return Ok(reading),
            // Refusing these would lose one in a hundred of the seconds from 2030 on.
            10 => {}
            _ => return Err(DATE_OR_EPOCH),
        }
    }
    for unit in [Epoch::S, Epoch::Ms, Epoch::Us, Epoch::Ns] {
        match in_unit(number, unit) {
            Some(reading) if is_an_end(reading) => return Ok(reading),
            Some(reading) if is_in_first_or_last_year(reading) => return Err(NEAR_AN_END),
            _ => {}
        }
    }
    let whole = scaled(number, 0).ok_or(OUT_OF_RANGE)?;
    if LIKE_DAYS.contains(&whole) {
        return Err(DAYS_OR_SERIAL);
    }
    if LIKE_TICKS.contains(&whole) {
        return Err(NANOS_OR_TICKS);
    }
    match in_unit(number, likeliest_unit(whole.unsigned_abs())) {
        Some(reading) if PLAUSIBLE.contains(&reading.seconds) => Ok(reading),
        _ => Err(IMPLAUSIBLE),
    }
}

fn scaled(number: Written<'_>, places: u8) -> Option<i128> {
    number.scaled(places)?.to_i128()
}

/// The length of so many units, in nanoseconds.
pub(crate) fn duration(number: Written<'_>, unit: Epoch) -> Option<i128> {
    match unit {
        Epoch::S => scaled(number, 9),
        Epoch::Ms => scaled(number, 6),
        Epoch::Us => scaled(number, 3),
        Epoch::Ns => scaled(number, 0),
        Epoch::Ticks => scaled(number, 2),
        Epoch::Days | Epoch::Spreadsheet => {
            // A day's fraction is seldom exact, so it is rounded to the millisecond.
            let picos = scaled(number, 12)?.checked_mul(DAY.into())?;
            let millis = picos.checked_add(NANOS / 2)?.div_euclid(NANOS);
            Some(millis * 1_000_000)
        }
    }
}

fn in_unit(number: Written<'_>, unit: Epoch) -> Option<Reading> {
    let length = duration(number, unit)?;
    let seconds = i64::try_from(length.div_euclid(NANOS)).ok()?;
    let nanos = length.rem_euclid(NANOS) as u32;
    let from_day = |day: i64| {
        Some(Reading::of_wall_clock(
            seconds.checked_add(day * DAY)?,
            nanos,
        ))
    };
    match unit {
        Epoch::Days => from_day(0),
        Epoch::Spreadsheet => from_day(SPREADSHEET_DAY_ZERO),
        Epoch::Ticks => from_day(*DAYS.start()),
        _ => Some(Reading::of_instant(seconds, nanos)),
    }
}

/// The calendar's first midnight, its last one, or its last second.
fn is_an_end(reading: Reading) -> bool {
    let midnights = [DAYS.start() * DAY, DAYS.end() * DAY];
    let last_second = (DAYS.end() + 1) * DAY - 1;
    reading.seconds == last_second || (midnights.contains(&reading.seconds) && reading.nanos == 0)
}

/// With a day to spare for a zone's offset.
fn is_in_first_or_last_year(reading: Reading) -> bool {
    let day = reading.seconds.div_euclid(DAY);
    (DAYS.start() - 1..=DAYS.start() + 365).contains(&day)
        || (DAYS.end() - 365..=DAYS.end() + 1).contains(&day)
}

/// `YYYYMMDDhhmmss` or a start of it, with milliseconds or a fraction after the whole.
pub(crate) fn compact_date(text: &[u8]) -> Option<Reading> {
    let (digits, fraction) = split_digits(text);
    let spelt_out = match (digits.len(), fraction) {
        (6, []) => [digits, b"01"].concat(),
        (8, []) => digits.to_vec(),
        (10, []) => [&digits[..8], b"T", &digits[8..], b"00"].concat(),
        (12, []) | (14, _) => [&digits[..8], b"T", &text[8..]].concat(),
        (17, []) => [&digits[..8], b"T", &digits[8..14], b".", &digits[14..]].concat(),
        _ => return None,
    };
    time::parse(&spelt_out, None).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, rules: &Rules) -> Result<String, Why> {
        let reading = read(text.as_bytes(), rules)?;
        let time = time::civil_time(reading.seconds)?;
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
            assert_eq!(
                shown(text, &Rules::default()).as_deref(),
                Ok(time),
                "{text}"
            );
        }
    }

    #[test]
    fn a_number_in_doubt_is_refused_and_read_once_its_unit_is_given() {
        for (text, unit, time) in [
            ("45822600000", Epoch::Ms, "1971-06-15T08:30:00.000"),
            ("-36720000000", Epoch::Ms, "1968-11-02T00:00:00.000"),
            ("45822600000000", Epoch::Us, "1971-06-15T08:30:00.000"),
            ("32503680000", Epoch::S, "3000-01-01T00:00:00.000"),
            ("253402297199000", Epoch::Ms, "9999-12-31T22:59:59.000"),
            ("20250704", Epoch::S, "1970-08-23T09:11:44.000"),
            ("19782", Epoch::Days, "2024-02-29T00:00:00.000"),
            (
                "45842.3960069444",
                Epoch::Spreadsheet,
                "2025-07-04T09:30:15.000",
            ),
            (
                "638872182152500000",
                Epoch::Ticks,
                "2025-07-04T09:30:15.250",
            ),
        ] {
            let cause = shown(text, &Rules::default()).unwrap_err();
            assert!(cause.contains("`epoch`"), "{text}: {cause}");
            let rules = Rules {
                epoch: Some(unit),
                ..Rules::default()
            };
            assert_eq!(shown(text, &rules).as_deref(), Ok(time), "{text}");
        }
    }

    #[test]
    fn date_order_makes_digits_a_date() {
        let rules = Rules {
            date_order: Some(DateOrder::Ymd),
            ..Rules::default()
        };
        assert_eq!(
            shown("2025070409", &rules).unwrap(),
            "2025-07-04T09:00:00.000"
        );
        assert_eq!(
            shown("202507040930", &rules).unwrap(),
            "2025-07-04T09:30:00.000"
        );
        assert!(shown("1700000000", &rules).is_err());
    }

    #[test]
    fn the_shortcut_agrees_with_the_whole_rule() {
        let mut taken = 0;
        for seconds in (-8_000_000_000..8_000_000_000i64).step_by(999_983) {
            for per_second in [1, 1_000, 1_000_000, 1_000_000_000] {
                let number = seconds * per_second + per_second / 3;
                if let Some(quick) = read_usual(number, &Rules::default()) {
                    let whole = read(number.to_string().as_bytes(), &Rules::default()).unwrap();
                    assert_eq!((quick.seconds, quick.nanos), (whole.seconds, whole.nanos));
                    taken += 1;
                }
            }
        }
        assert!(taken > 20_000);
    }
}
