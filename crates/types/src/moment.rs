//! What the date and time types make of each kind of value.

use std::ops::RangeInclusive;

use crate::scalar::{WRONG_KIND, Why, numeral, small, whole};
use crate::time::{self, DAY, DAYS, IMPOSSIBLE, OUT_OF_RANGE, Reading};
use crate::{DateOrder, Rules, Value, clock, epoch, is_numeral};

/// In a date column, smaller numbers count days, and larger ones are epoch times.
const FIRST_EPOCH: u64 = 100_000_000;
/// A spreadsheet's serials from 2000 to 2040. As days they are from 2070 to 2110.
const LIKE_SERIAL: RangeInclusive<i64> = 36_526..=51_135;

/// The instant, as a count of 10^-`digits` seconds from the epoch.
#[inline]
pub(crate) fn ticks(value: Value<'_>, digits: u8, rules: &Rules) -> Result<i64, Why> {
    let reading = match value {
        // This is every message's `_timestamp`, so it is kept out of the call.
        Value::Instant { seconds, nanos, .. } => Reading::of_instant(seconds, nanos),
        _ => reading(value, rules)?,
    };
    let seconds = reading.instant(rules.zone.as_ref())?;
    if !DAYS.contains(&seconds.div_euclid(DAY)) {
        return Err(OUT_OF_RANGE);
    }
    let fraction = reading.nanos / 10u32.pow(9 - u32::from(digits));
    let ticks = i128::from(seconds) * i128::from(10u32.pow(digits.into())) + i128::from(fraction);
    ticks.try_into().map_err(|_| OUT_OF_RANGE)
}

fn reading(value: Value<'_>, rules: &Rules) -> Result<Reading, Why> {
    match value {
        Value::Instant { seconds, nanos, .. } => Ok(Reading::of_instant(seconds, nanos)),
        Value::Local { seconds, nanos, .. } => Ok(Reading::of_wall_clock(seconds, nanos)),
        Value::Date(days) => Ok(Reading::of_wall_clock(i64::from(days) * DAY, 0)),
        Value::Text(text) if text.get(4) == Some(&b'-') || !is_numeral(text) => {
            time::parse(text, rules.date_order)
        }
        Value::Json(json) => date_of_parts(json),
        // It has no date, so it is put on the first day. With `epoch`, it is the number that was sent.
        Value::Time { ticks, digits } if rules.epoch.is_none() => {
            let per_second = 10i64.pow(digits.into());
            let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
            Ok(Reading::of_wall_clock(
                ticks.div_euclid(per_second),
                nanos as u32,
            ))
        }
        Value::Bool(_) | Value::Symbol(..) | Value::UnknownSymbol(..) | Value::Bits(_) => {
            Err(WRONG_KIND)
        }
        _ => {
            if let Some(reading) = small(value).and_then(|number| epoch::read_usual(number, rules))
            {
                return Ok(reading);
            }
            let text = numeral(value, &Rules::default()).map_err(|_| WRONG_KIND)?;
            epoch::read(&text, rules)
        }
    }
}

/// Jackson's `[year, month, day, hour, minute, second, nanosecond]`, which leaves out zeros at its end.
fn date_of_parts(json: &[u8]) -> Result<Reading, Why> {
    let parts: Vec<i64> = serde_json::from_slice(json).map_err(|_| WRONG_KIND)?;
    let [year, month, day, time @ ..] = &parts[..] else {
        return Err(WRONG_KIND);
    };
    // Day and month may be in another order, if the first number is not plainly a year.
    if (2..100).contains(year) {
        return Err(IMPOSSIBLE);
    }
    let mut nanos = 0;
    if !time.is_empty() {
        nanos = clock::of_parts(time).ok_or(IMPOSSIBLE)?;
    }
    let seconds = time::days(*year, *month, *day)? * DAY + nanos / 1_000_000_000;
    Ok(Reading::of_wall_clock(
        seconds,
        (nanos % 1_000_000_000) as u32,
    ))
}

/// The day, from the epoch.
pub(crate) fn date(
    value: Value<'_>,
    range: RangeInclusive<i64>,
    rules: &Rules,
) -> Result<i32, Why> {
    let reading = wall_clock_of_date(value, rules)?;
    let days = reading.seconds.div_euclid(DAY);
    if !range.contains(&days) {
        return Err(OUT_OF_RANGE);
    }
    if (reading.seconds % DAY != 0 || reading.nanos != 0) && !rules.round {
        return Err(
            "it has a time of day; use a DateTime, or set round = true for the column to drop it",
        );
    }
    Ok(days as i32)
}

/// Text is read as it is written, whatever its offset. An instant is read in the stream's zone.
fn wall_clock_of_date(value: Value<'_>, rules: &Rules) -> Result<Reading, Why> {
    match value {
        Value::Time { .. } => return Err("it is a time of day; use Time64, or a String"),
        Value::Text(text) if !is_numeral(text) => return time::parse(text, rules.date_order),
        _ if value.is_plain_number() => {
            if let Some(number) = whole(value)
                && rules.epoch.is_none()
                && number.unsigned_abs() < FIRST_EPOCH
            {
                return date_of_small_number(number, value, rules);
            }
        }
        _ => {}
    }
    let mut reading = reading(value, rules)?;
    if reading.offset.is_some()
        && let Some(zone) = &rules.zone
        && let Ok(instant) = jiff::Timestamp::from_second(reading.seconds)
    {
        reading.seconds += i64::from(zone.to_offset(instant).seconds());
    }
    Ok(reading)
}

/// A count of days, unless it has the digits of a date.
fn date_of_small_number(number: i64, value: Value<'_>, rules: &Rules) -> Result<Reading, Why> {
    let digits = match value {
        Value::Text(text) => text.to_vec(),
        _ => number.to_string().into_bytes(),
    };
    if digits.len() == 8 && digits.iter().all(u8::is_ascii_digit) {
        return epoch::compact_date(&digits).ok_or(IMPOSSIBLE);
    }
    if rules.date_order == Some(DateOrder::Ymd) {
        return epoch::read(&digits, rules);
    }
    let is_month = (190_001..220_000).contains(&number) && epoch::compact_date(&digits).is_some();
    // Such as `250704` and `2025185`, which as days are after the year 2240.
    let is_far_text = matches!(value, Value::Text(_)) && number >= 100_000 && number != *DAYS.end();
    if is_month || is_far_text {
        return Err(epoch::DATE_OR_EPOCH);
    }
    // A spreadsheet saves text, and a program that counts days sends a number.
    if matches!(value, Value::Text(_)) && LIKE_SERIAL.contains(&number) {
        return Err(epoch::DAYS_OR_SERIAL);
    }
    Ok(Reading::of_wall_clock(number * DAY, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(value: Value<'_>) -> Result<i32, Why> {
        date(value, DAYS, &Rules::default())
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
            assert!(day(doubtful).unwrap_err().contains("`epoch`"));
        }
    }

    #[test]
    fn jacksons_arrays_are_read_only_whole_and_in_its_order() {
        let millis = |json: &str| ticks(Value::Json(json.as_bytes()), 3, &Rules::default());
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
        assert_eq!(ticks(time, 0, &Rules::default()), Ok(34_215));
        assert!(day(time).is_err());
    }
}
