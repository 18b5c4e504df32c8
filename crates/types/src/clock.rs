//! What Time and Time64 make of each kind of value. They hold a time of day, or a length of up to 999 hours.

use serde::Deserialize;

use crate::number::{Written, split_digits};
use crate::scalar::{WRONG_KIND, Why, numeral};
use crate::time::DAY;
use crate::{Epoch, Rules, Value, epoch, is_numeral};

const NANOS: i64 = 1_000_000_000;
const END_NANOS: i128 = 1000 * 3600 * NANOS as i128;

const NOT_A_TIME: Why = "it is not a time of day; send one such as 09:30:15.250, with no zone";
const TOO_LONG: Why = "it is beyond 999 hours; check the unit, or use an Int64";
const NO_UNIT: Why = "a number could count seconds or a part of one; set the column's `epoch`";

/// `google.type.TimeOfDay`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TimeOfDay {
    hours: i64,
    #[serde(default)]
    minutes: i64,
    #[serde(default)]
    seconds: i64,
    #[serde(default)]
    nanos: i64,
}

/// The time, as a count of 10^-`digits` seconds.
pub(crate) fn ticks(value: Value<'_>, digits: u8, rules: &Rules) -> Result<i64, Why> {
    let nanos: i128 = match value {
        Value::Time { ticks, digits } => i128::from(ticks) * 10i128.pow(9 - u32::from(digits)),
        Value::Text(text) if !is_numeral(text) => parse(text).ok_or(NOT_A_TIME)?.into(),
        Value::Json(json) => of_json(json).ok_or(NOT_A_TIME)?.into(),
        _ if value.is_plain_number() => of_number(value, digits, rules)?,
        _ => return Err(WRONG_KIND),
    };
    if nanos.unsigned_abs() >= END_NANOS.unsigned_abs() {
        return Err(TOO_LONG);
    }
    Ok(nanos as i64 / 10i64.pow(9 - u32::from(digits)))
}

/// Without a unit, a number is seconds only where no finer unit is likely.
fn of_number(value: Value<'_>, digits: u8, rules: &Rules) -> Result<i128, Why> {
    let text = numeral(value, &Rules::default())?;
    let number = Written::parse(&text).ok_or(WRONG_KIND)?;
    let nanos = epoch::duration(number, rules.epoch.unwrap_or(Epoch::S)).ok_or(TOO_LONG)?;
    let is_within_a_day = nanos.unsigned_abs() <= (DAY * NANOS) as u128;
    let is_seconds = match value {
        // Such as Protobuf's Duration.
        Value::Wide(wide) => wide.scale > 0,
        // It may be `093015`.
        Value::Text(_) => false,
        // It may be a spreadsheet's part of a day.
        _ if (0..NANOS.into()).contains(&nanos) => false,
        _ => is_within_a_day && (digits == 0 || text.contains(&b'.')),
    };
    if rules.epoch.is_none() && nanos != 0 && !is_seconds {
        return Err(NO_UNIT);
    }
    Ok(nanos)
}

fn of_json(json: &[u8]) -> Option<i64> {
    if json.starts_with(b"[") {
        return of_parts(&serde_json::from_slice::<Vec<i64>>(json).ok()?);
    }
    let time: TimeOfDay = serde_json::from_slice(json).ok()?;
    of_parts(&[time.hours, time.minutes, time.seconds, time.nanos])
}

/// Nanoseconds from midnight, for `[hour, minute]` and then perhaps a second and a nanosecond.
pub(crate) fn of_parts(parts: &[i64]) -> Option<i64> {
    const ENDS: [i64; 4] = [24, 60, 60, NANOS];
    if !(2..=ENDS.len()).contains(&parts.len()) {
        return None;
    }
    let mut nanos = 0;
    for (index, end) in ENDS.into_iter().enumerate() {
        let part = parts.get(index).copied().unwrap_or(0);
        if !(0..end).contains(&part) {
            return None;
        }
        nanos = nanos * end + part;
    }
    Some(nanos)
}

fn digits_as_number(digits: &[u8]) -> Option<i64> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}

/// Takes `:` and two digits.
fn sixtieths(text: &mut &[u8]) -> Option<i64> {
    let (digits, rest) = split_digits(text.strip_prefix(b":")?);
    let number = digits_as_number(digits)?;
    if digits.len() != 2 || number >= 60 {
        return None;
    }
    *text = rest;
    Some(number)
}

/// `[-]H:MM[:SS[.fraction]]` in nanoseconds. AM, PM or the zone Z may follow.
fn parse(text: &[u8]) -> Option<i64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (hour_digits, mut rest) = split_digits(unsigned);
    let mut hours = digits_as_number(hour_digits).filter(|hours| *hours < 100_000)?;
    let minutes = sixtieths(&mut rest)?;
    let mut seconds = 0;
    let mut nanos = 0;
    if rest.starts_with(b":") {
        seconds = sixtieths(&mut rest)?;
        if let [b'.' | b',', after @ ..] = rest {
            let (fraction, after) = split_digits(after);
            let kept = &fraction[..fraction.len().min(9)];
            nanos = digits_as_number(kept)? * 10i64.pow(9 - kept.len() as u32);
            rest = after;
        }
    }
    match &rest.trim_ascii_start().to_ascii_lowercase()[..] {
        b"" | b"z" => {}
        b"am" if (1..=12).contains(&hours) => hours %= 12,
        b"pm" if (1..=12).contains(&hours) => hours = hours % 12 + 12,
        _ => return None,
    }
    let length = (hours * 3600 + minutes * 60 + seconds) * NANOS + nanos;
    Some(if unsigned.len() < text.len() {
        -length
    } else {
        length
    })
}

pub(crate) fn spell(ticks: i64, digits: u8) -> String {
    let per_second = 10u64.pow(digits.into());
    let seconds = ticks.unsigned_abs() / per_second;
    let sign = if ticks < 0 { "-" } else { "" };
    let clock = format!(
        "{sign}{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    if digits == 0 {
        return clock;
    }
    let fraction = ticks.unsigned_abs() % per_second;
    format!("{clock}.{fraction:0width$}", width = digits.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: Value<'_>, digits: u8, epoch: Option<Epoch>) -> Result<String, Why> {
        let rules = Rules {
            epoch,
            ..Rules::default()
        };
        Ok(spell(ticks(value, digits, &rules)?, digits))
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
            assert_eq!(
                read(value, 3, None).as_deref(),
                Ok("21:30:15.250"),
                "{value:?}"
            );
        }
    }

    #[test]
    fn a_length_may_be_negative_and_up_to_999_hours() {
        assert_eq!(
            read(Value::Text(b"-999:59:59"), 0, None).unwrap(),
            "-999:59:59"
        );
        assert_eq!(read(Value::Text(b"1000:00:00"), 0, None), Err(TOO_LONG));
        for text in [
            "9:60",
            "9:5",
            "09:30:15+02:00",
            "13:00 pm",
            "2025-07-04 09:30:15",
        ] {
            assert_eq!(
                read(Value::Text(text.as_bytes()), 0, None),
                Err(NOT_A_TIME),
                "{text}"
            );
        }
    }

    #[test]
    fn a_number_needs_a_unit_unless_it_is_plainly_seconds() {
        assert_eq!(read(Value::Int(34_215), 0, None).unwrap(), "09:30:15");
        assert_eq!(read(Value::Int(600_000), 0, None), Err(NO_UNIT));
        assert_eq!(read(Value::Number(b"0.75"), 0, None), Err(NO_UNIT));
        assert_eq!(
            read(Value::Number(b"0.75"), 0, Some(Epoch::Spreadsheet)).unwrap(),
            "18:00:00"
        );
        assert_eq!(read(Value::Int(34_215), 3, None), Err(NO_UNIT));
        assert_eq!(read(Value::Text(b"083015"), 0, None), Err(NO_UNIT));
        assert_eq!(
            read(Value::Int(600_000), 0, Some(Epoch::Ms)).unwrap(),
            "00:10:00"
        );
    }
}
