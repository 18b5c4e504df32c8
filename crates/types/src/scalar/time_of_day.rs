//! What Time and Time64 make of each kind of value.
//!
//! They hold a time of day, or a length of up to 999 hours either side of zero.

use crate::number::{Numeral, is_numeral};
use crate::rule_error::RuleError;
use crate::rules::{Epoch, Rules};
use crate::time::units::{NANOS_PER_SECOND, SECONDS_PER_DAY, SECONDS_PER_HOUR, nanos_per_tick};
use crate::time::{epoch, time_of_day};
use crate::value::Value;
use crate::value::numeric::{DecimalMark, number_text};

const NANOS_PER_DAY: u128 = (SECONDS_PER_DAY * NANOS_PER_SECOND) as u128;
const NANOS_IN_1000_HOURS: u128 = (1000 * SECONDS_PER_HOUR * NANOS_PER_SECOND) as u128;

/// The time, as a count of 10^-`digits` seconds. Finer digits are dropped.
pub(super) fn read_ticks(value: Value<'_>, digits: u8, rules: &Rules) -> Result<i64, RuleError> {
    let nanos = match value {
        Value::Time {
            ticks,
            digits: source_digits,
        } => i128::from(ticks) * i128::from(nanos_per_tick(source_digits)),
        Value::Text(text) if !is_numeral(text) => {
            i128::from(time_of_day::parse(text).ok_or(RuleError::NotATimeOfDay)?)
        }
        Value::Json(json) => {
            i128::from(time_of_day::parse_json(json).ok_or(RuleError::NotATimeOfDay)?)
        }
        _ if value.is_plain_number() => read_number_as_nanos(value, digits, rules)?,
        _ => return Err(RuleError::WrongKind),
    };
    if nanos.unsigned_abs() >= NANOS_IN_1000_HOURS {
        return Err(RuleError::TimeOutOfRange);
    }
    Ok(nanos as i64 / i64::from(nanos_per_tick(digits)))
}

/// Without a unit, a number is seconds only where no other unit is likely.
fn read_number_as_nanos(value: Value<'_>, digits: u8, rules: &Rules) -> Result<i128, RuleError> {
    let text = number_text(value, DecimalMark::Point)?;
    let number = Numeral::parse(&text).ok_or(RuleError::WrongKind)?;
    let unit = rules.epoch.unwrap_or(Epoch::Seconds);
    let nanos = epoch::length_in_nanos(number, unit).ok_or(RuleError::TimeOutOfRange)?;
    // Zero is the same in every unit.
    if rules.epoch.is_some() || nanos == 0 {
        return Ok(nanos);
    }

    let is_plainly_seconds = match value {
        // Such as Protobuf's Duration.
        Value::BigNumber(number) => number.scale > 0,
        // It may be `093015`.
        Value::Text(_) => false,
        // It may be a spreadsheet's part of a day.
        _ if (0..NANOS_PER_SECOND.into()).contains(&nanos) => false,
        _ if nanos.unsigned_abs() > NANOS_PER_DAY => false,
        // A whole number for a finer column may count that column's ticks.
        _ => digits == 0 || text.contains(&b'.'),
    };
    if !is_plainly_seconds {
        return Err(RuleError::AmbiguousTimeUnit);
    }
    Ok(nanos)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: Value<'_>, digits: u8, epoch: Option<Epoch>) -> Result<String, RuleError> {
        let rules = Rules {
            epoch,
            ..Rules::default()
        };
        let ticks = read_ticks(value, digits, &rules)?;
        Ok(time_of_day::format(ticks, digits))
    }

    #[test]
    fn spellings_of_one_time_agree() {
        for value in [
            Value::Text(b"21:30:15.25"),
            Value::Text(b"9:30:15,2500 PM"),
            Value::Text(b"21:30:15.250Z"),
            Value::Json(b"[21,30,15,250000000]"),
            Value::Json(br#"{"hours":21,"minutes":30,"seconds":15,"nanos":250000000}"#),
            Value::Number(b"77415.25"),
            Value::Time {
                ticks: 77_415_250_000,
                digits: 6,
            },
        ] {
            let time = read(value, 3, None);

            assert_eq!(time.as_deref(), Ok("21:30:15.250"), "{value:?}");
        }
    }

    #[test]
    fn a_length_may_be_negative_and_up_to_999_hours() {
        let longest = read(Value::Text(b"-999:59:59"), 0, None);
        let too_long = read(Value::Text(b"1000:00:00"), 0, None);

        assert_eq!(longest.unwrap(), "-999:59:59");
        assert_eq!(too_long, Err(RuleError::TimeOutOfRange));
    }

    #[test]
    fn text_that_is_not_just_a_time_is_refused() {
        for text in [
            "9:60",
            "9:5",
            "09:30:15+02:00",
            "13:00 pm",
            "2025-07-04 09:30:15",
        ] {
            let time = read(Value::Text(text.as_bytes()), 0, None);

            assert_eq!(time, Err(RuleError::NotATimeOfDay), "{text}");
        }
    }

    #[test]
    fn a_number_needs_a_unit_unless_it_is_plainly_seconds() {
        assert_eq!(read(Value::Int(34_215), 0, None).unwrap(), "09:30:15");

        for (value, digits) in [
            (Value::Int(600_000), 0),
            (Value::Number(b"0.75"), 0),
            (Value::Int(34_215), 3),
            (Value::Text(b"083015"), 0),
        ] {
            let time = read(value, digits, None);
            assert_eq!(time, Err(RuleError::AmbiguousTimeUnit), "{value:?}");
        }
    }

    #[test]
    fn a_number_is_read_in_the_unit_that_is_given() {
        let part_of_day = read(Value::Number(b"0.75"), 0, Some(Epoch::Spreadsheet));
        let millis = read(Value::Int(600_000), 0, Some(Epoch::Milliseconds));

        assert_eq!(part_of_day.unwrap(), "18:00:00");
        assert_eq!(millis.unwrap(), "00:10:00");
    }
}
