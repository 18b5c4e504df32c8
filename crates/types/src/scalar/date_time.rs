//! What Date, Date32, DateTime and DateTime64 make of each kind of value.

use std::ops::{Range, RangeInclusive};

use crate::number::is_numeral;
use crate::rule_error::RuleError;
use crate::rules::{DateOrder, Rules};
use crate::time::calendar::{ALL_DAYS, LAST_DAY, day_number};
use crate::time::reading::{ClockReading, local_seconds};
use crate::time::units::{
    NANOS_PER_SECOND, SECONDS_PER_DAY, nanos_per_tick, split_ticks, ticks_per_second,
};
use crate::time::{date_text, epoch, time_of_day};
use crate::value::Value;
use crate::value::numeric::{DecimalMark, number_text, small_integer, whole_number};

/// In a date column, smaller numbers count days, and this and larger ones are epoch times.
const MIN_EPOCH_NUMBER: u64 = 100_000_000;
/// A spreadsheet's dates from 2000 to 2040. As days they are from 2070 to 2110.
const LIKE_SPREADSHEET_DATE: RangeInclusive<i64> = 36_526..=51_135;
/// `YYYYMM`, from 1900 to 2199.
const LIKE_YEAR_AND_MONTH: Range<i64> = 190_001..220_000;
/// Text from here on, such as `250704` or `2025185`, is more likely a date than a day after 2240.
const MIN_UNLIKELY_DAY: i64 = 100_000;

/// The instant, in the seconds that a DateTime holds.
#[inline]
pub(super) fn read_seconds(value: Value<'_>, rules: &Rules) -> Result<i64, RuleError> {
    let seconds = read_ticks(value, 0, rules)?;
    if u32::try_from(seconds).is_err() {
        return Err(RuleError::DateOutOfRange);
    }
    Ok(seconds)
}

/// The instant, as a count of 10^-`digits` seconds from the epoch. Finer digits are dropped.
#[inline]
pub(super) fn read_ticks(value: Value<'_>, digits: u8, rules: &Rules) -> Result<i64, RuleError> {
    let reading = match value {
        // This is every message's `_timestamp`, so it is spared the call.
        Value::Instant { seconds, nanos, .. } => ClockReading::utc(seconds, nanos),
        _ => read_clock(value, rules)?,
    };
    let seconds = reading.unix_seconds(rules.zone.as_ref())?;
    if !ALL_DAYS.contains(&seconds.div_euclid(SECONDS_PER_DAY)) {
        return Err(RuleError::DateOutOfRange);
    }

    let whole_ticks = i128::from(seconds) * i128::from(ticks_per_second(digits));
    let fraction = reading.nanos / nanos_per_tick(digits);
    i64::try_from(whole_ticks + i128::from(fraction)).map_err(|_| RuleError::DateOutOfRange)
}

fn read_clock(value: Value<'_>, rules: &Rules) -> Result<ClockReading, RuleError> {
    match value {
        Value::Instant { seconds, nanos, .. } => Ok(ClockReading::utc(seconds, nanos)),
        Value::Local { seconds, nanos, .. } => Ok(ClockReading::local(seconds, nanos)),
        Value::Date(day) => Ok(ClockReading::local_midnight(day.into())),
        // The hyphen after a year is the quickest sign of the usual spelling.
        Value::Text(text) if text.get(4) == Some(&b'-') || !is_numeral(text) => {
            date_text::parse(text, rules.date_order)
        }
        Value::Json(json) => read_jackson_array(json),
        // It has no date, so it is put on 1970-01-01. With `epoch`, it is the number that was sent.
        Value::Time { ticks, digits } if rules.epoch.is_none() => {
            let (seconds, nanos) = split_ticks(ticks, ticks_per_second(digits));
            Ok(ClockReading::local(seconds, nanos))
        }
        Value::Bool(_) | Value::Symbol(..) | Value::UnknownSymbol(..) | Value::Bits(_) => {
            Err(RuleError::WrongKind)
        }
        _ => read_epoch_number(value, rules),
    }
}

#[inline]
fn read_epoch_number(value: Value<'_>, rules: &Rules) -> Result<ClockReading, RuleError> {
    if let Some(number) = small_integer(value)
        && let Some(reading) = epoch::read_fast(number, rules)
    {
        return Ok(reading);
    }
    let text = number_text(value, DecimalMark::Point).map_err(|_| RuleError::WrongKind)?;
    epoch::read(&text, rules)
}

/// `[year, month, day, hour, minute, second, nanosecond]`, without the zeros at its end.
fn read_jackson_array(json: &[u8]) -> Result<ClockReading, RuleError> {
    let parts: Vec<i64> = serde_json::from_slice(json).map_err(|_| RuleError::WrongKind)?;
    let [year, month, day, ref time_parts @ ..] = parts[..] else {
        return Err(RuleError::WrongKind);
    };
    // If the first number is not plainly a year, the array may be in another order. The year 1 is
    // let through, since it stands for "never".
    if (2..100).contains(&year) {
        return Err(RuleError::ImpossibleDate);
    }

    let mut nanos_in_day = 0;
    if !time_parts.is_empty() {
        nanos_in_day = time_of_day::from_parts(time_parts).ok_or(RuleError::ImpossibleDate)?;
    }
    let (seconds_in_day, nanos) = split_ticks(nanos_in_day, NANOS_PER_SECOND);
    let midnight = day_number(year, month, day)? * SECONDS_PER_DAY;
    Ok(ClockReading::local(midnight + seconds_in_day, nanos))
}

/// The day, from 1970-01-01, if it is one of `allowed_days`.
pub(super) fn read_day(
    value: Value<'_>,
    allowed_days: RangeInclusive<i64>,
    rules: &Rules,
) -> Result<i32, RuleError> {
    let reading = read_clock_for_date(value, rules)?;
    let day = reading.day();
    if !allowed_days.contains(&day) {
        return Err(RuleError::DateOutOfRange);
    }
    if !reading.is_midnight() && !rules.round {
        return Err(RuleError::DateHasTime);
    }
    Ok(day as i32)
}

/// Text is read as it is written, whatever its offset. An instant is read in the column's zone.
fn read_clock_for_date(value: Value<'_>, rules: &Rules) -> Result<ClockReading, RuleError> {
    match value {
        Value::Time { .. } => return Err(RuleError::TimeWithoutDate),
        Value::Text(text) if !is_numeral(text) => return date_text::parse(text, rules.date_order),
        _ => {}
    }

    if rules.epoch.is_none()
        && value.is_plain_number()
        && let Some(number) = whole_number(value)
        && number.unsigned_abs() < MIN_EPOCH_NUMBER
    {
        return read_small_number_as_date(number, value, rules);
    }

    let reading = read_clock(value, rules)?;
    if reading.offset.is_some()
        && let Some(zone) = &rules.zone
        && let Some(seconds) = local_seconds(reading.seconds, zone)
    {
        return Ok(ClockReading::local(seconds, reading.nanos));
    }
    Ok(reading)
}

/// `number`, which is what `value` holds, counts days unless it looks like another kind of date.
fn read_small_number_as_date(
    number: i64,
    value: Value<'_>,
    rules: &Rules,
) -> Result<ClockReading, RuleError> {
    // Text keeps its leading zeros.
    let digits = match value {
        Value::Text(text) => text.to_vec(),
        _ => number.to_string().into_bytes(),
    };
    if digits.len() == "YYYYMMDD".len() && digits.iter().all(u8::is_ascii_digit) {
        return date_text::parse_compact(&digits).ok_or(RuleError::ImpossibleDate);
    }
    if rules.date_order == Some(DateOrder::Ymd) {
        return epoch::read(&digits, rules);
    }
    if LIKE_YEAR_AND_MONTH.contains(&number) && date_text::parse_compact(&digits).is_some() {
        return Err(RuleError::AmbiguousDateOrEpoch);
    }

    // A program that counts days sends a number, whereas a spreadsheet saves text.
    if matches!(value, Value::Text(_)) {
        if number >= MIN_UNLIKELY_DAY && number != LAST_DAY {
            return Err(RuleError::AmbiguousDateOrEpoch);
        }
        if LIKE_SPREADSHEET_DATE.contains(&number) {
            return Err(RuleError::AmbiguousDayCount);
        }
    }
    Ok(ClockReading::local_midnight(number))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::time_zone;

    fn day(value: Value<'_>) -> Result<i32, RuleError> {
        read_day(value, ALL_DAYS, &Rules::default())
    }

    fn millis(json: &str) -> Result<i64, RuleError> {
        read_ticks(Value::Json(json.as_bytes()), 3, &Rules::default())
    }

    #[test]
    fn a_small_number_counts_days_unless_it_looks_like_something_else() {
        assert_eq!(day(Value::Number(b"19782")), Ok(19_782));
        assert_eq!(day(Value::Number(b"47481")), Ok(47_481));
        assert_eq!(day(Value::Number(b"20240229")), Ok(19_782));
        assert_eq!(day(Value::Json(b"[2024, 2, 29]")), Ok(19_782));

        for doubtful in [
            Value::Text(b"45351"),
            Value::Text(b"250704"),
            Value::Number(b"202402"),
        ] {
            let cause = day(doubtful).unwrap_err().to_string();
            assert!(cause.contains("`epoch`"), "{cause}");
        }
    }

    #[test]
    fn jacksons_arrays_are_read_only_whole_and_in_its_order() {
        assert_eq!(millis("[2023,11,14,22,13]"), Ok(1_699_999_980_000));
        assert_eq!(
            millis("[2023,11,14,22,13,20,250000000]"),
            Ok(1_700_000_000_250)
        );

        for json in [
            "[2023,11]",
            "[2023,11,14,22]",
            "[2023,11,14,24,0]",
            "[14,11,23]",
            "[2023,2,30]",
        ] {
            assert!(millis(json).is_err(), "{json}");
        }
    }

    #[test]
    fn a_time_of_day_never_becomes_another_date() {
        let time = Value::Time {
            ticks: 34_215_000,
            digits: 3,
        };

        assert_eq!(read_ticks(time, 0, &Rules::default()), Ok(34_215));
        assert_eq!(day(time), Err(RuleError::TimeWithoutDate));
    }

    #[test]
    fn a_date_drops_a_time_only_if_it_may_round() {
        let noon = Value::Text(b"1970-01-02 12:00");
        let rounding = Rules {
            round: true,
            ..Rules::default()
        };

        assert_eq!(day(noon), Err(RuleError::DateHasTime));
        assert_eq!(read_day(noon, ALL_DAYS, &rounding), Ok(1));
    }

    #[test]
    fn an_instant_has_the_date_of_the_columns_zone_and_text_has_its_own() {
        let in_tokyo = Rules {
            zone: Some(time_zone("Asia/Tokyo").unwrap()),
            round: true,
            ..Rules::default()
        };

        let of_instant = read_day(Value::ticks(23 * 3600, 0), ALL_DAYS, &in_tokyo);
        let of_text = read_day(Value::Text(b"1970-01-01T23:00:00Z"), ALL_DAYS, &in_tokyo);

        assert_eq!(of_instant, Ok(1));
        assert_eq!(of_text, Ok(0));
    }
}
