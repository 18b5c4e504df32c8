//! Reads a time by a strftime pattern.

use jiff::Timestamp;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use weirhouse_sdk::raw::Kind;

use crate::clock::{self, Clock, TimeError};

/// 2001-11-23 16:45:56.123456789 UTC, on which a pattern is tried out.
const EXAMPLE: Timestamp = Timestamp::constant(1_006_533_956, 123_456_789);
/// The hour of [`EXAMPLE`] as it is read from a 12-hour clock with no PM.
const EXAMPLE_HOUR_WITHOUT_PM: i8 = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("the `pattern` cannot be read: {0}; write one such as \"%d/%b/%Y:%H:%M:%S %z\"")]
    Invalid(#[from] jiff::Error),
    #[error("the `pattern` has no whole date; it needs at least a month and a day, or %s")]
    NoDate,
    #[error("the `pattern` has an hour from 1 to 12; add %p for AM or PM, or use %H")]
    NoMeridiem,
}

pub(crate) struct TimeParser {
    pattern: String,
    clock: Clock,
    /// The digits after the second.
    digits: u8,
    lacks_year: bool,
}

impl TimeParser {
    /// Writes a time by the pattern and reads it back, which shows what the pattern holds. So a
    /// pattern that can read nothing refuses the config, and does not reject each row.
    pub(crate) fn new(pattern: &str, clock: Clock) -> Result<Self, PatternError> {
        let written = strtime::format(pattern, &EXAMPLE.to_zoned_datetime(TimeZone::UTC))?;
        let example = strtime::parse(pattern, written)?;

        let has_date = example.timestamp().is_some() || example.to_date().is_ok();
        if !has_date && (example.month().is_none() || example.day().is_none()) {
            return Err(PatternError::NoDate);
        }
        if example.timestamp().is_none() && example.to_time()?.hour() == EXAMPLE_HOUR_WITHOUT_PM {
            return Err(PatternError::NoMeridiem);
        }

        let digits = match example.subsec_nanosecond() {
            None => 0,
            Some(nanoseconds) if nanoseconds % 1_000_000 == 0 => 3,
            Some(nanoseconds) if nanoseconds % 1_000 == 0 => 6,
            Some(_) => 9,
        };
        Ok(Self {
            pattern: pattern.into(),
            clock,
            digits,
            lacks_year: !has_date,
        })
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind::Timestamp(self.digits)
    }

    pub(crate) fn lacks_year(&self) -> bool {
        self.lacks_year
    }

    /// The time in the ticks of [`TimeParser::kind`].
    pub(crate) fn parse(&self, text: &str, message_seconds: Option<i64>) -> Result<i64, TimeError> {
        let mut parsed = strtime::parse(&self.pattern, text).map_err(mismatch)?;
        if self.lacks_year
            && let (Some(month), Some(day)) = (parsed.month(), parsed.day())
        {
            let time = parsed.to_time().map_err(mismatch)?;
            let year = clock::with_year(month, day, time, message_seconds)?.year();
            parsed.set_year(Some(year)).map_err(mismatch)?;
        }

        let tick = 10i128.pow(9 - u32::from(self.digits));
        let ticks = self.nanoseconds(&parsed, text)?.div_euclid(tick);
        i64::try_from(ticks).map_err(|_| TimeError::OutOfRange)
    }

    /// Whether the text's `%s` has a minus, which the seconds of `-0.5` cannot show.
    fn has_minus(&self, text: &str) -> Result<bool, TimeError> {
        let (before_seconds, _) = self.pattern.split_once("%s").unwrap_or_default();
        let (_, length) = BrokenDownTime::parse_prefix(before_seconds, text).map_err(mismatch)?;
        let seconds = text.as_bytes()[length..].trim_ascii_start();
        Ok(seconds.starts_with(b"-"))
    }

    fn nanoseconds(&self, parsed: &BrokenDownTime, text: &str) -> Result<i128, TimeError> {
        // The library leaves the fraction of `%s%.f` out of its timestamp.
        if let Some(seconds) = parsed.timestamp() {
            let fraction = i128::from(parsed.subsec_nanosecond().unwrap_or(0));
            let is_negative = match seconds.as_second() {
                0 => self.has_minus(text)?,
                whole => whole < 0,
            };
            let sign = if is_negative { -1 } else { 1 };
            return Ok(seconds.as_nanosecond() + sign * fraction);
        }
        if parsed.offset().is_some() {
            return Ok(parsed.to_timestamp().map_err(mismatch)?.as_nanosecond());
        }

        let local = parsed.to_datetime().map_err(mismatch)?;
        let instant = match parsed.iana_time_zone() {
            Some(name) => Clock::new(Some(name)).map_err(mismatch)?.resolve(local)?,
            None => self.clock.resolve(local)?,
        };
        Ok(instant.as_nanosecond())
    }
}

fn mismatch(cause: impl ToString) -> TimeError {
    TimeError::Mismatch(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOVEMBER_2023: i64 = 1_700_000_000;

    fn parser(pattern: &str) -> Result<TimeParser, PatternError> {
        TimeParser::new(pattern, Clock::new(Some("Asia/Tokyo")).unwrap())
    }

    fn parse(pattern: &str, text: &str) -> Result<i64, TimeError> {
        parser(pattern).unwrap().parse(text, Some(NOVEMBER_2023))
    }

    #[test]
    fn the_texts_own_zone_comes_before_the_configs() {
        for (pattern, text) in [
            ("%d/%b/%Y:%H:%M:%S %z", "14/Nov/2023:14:13:20 -0800"),
            ("%F %T %Q", "2023-11-14 23:13:20 Europe/Oslo"),
            ("%m/%d/%y %I:%M:%S %p", "11/15/23 07:13:20 AM"),
            ("%b %e %T", "Nov 15 07:13:20"),
            ("%s", "1700000000"),
        ] {
            assert_eq!(parse(pattern, text).unwrap(), NOVEMBER_2023, "{text}");
        }
    }

    #[test]
    fn the_column_has_the_digits_that_the_pattern_has() {
        assert_eq!(parser("%F %T").unwrap().kind(), Kind::Timestamp(0));
        assert_eq!(parser("%F %T,%3f").unwrap().kind(), Kind::Timestamp(3));
        assert_eq!(parser("%F %T%.f").unwrap().kind(), Kind::Timestamp(9));
        assert_eq!(parse("%s%.3f", "1.250").unwrap(), 1_250);
    }

    #[test]
    fn a_text_that_is_no_such_time_is_an_error() {
        for text in ["2023-02-29", "2023-02-01 and more", "", "é"] {
            assert!(parse("%F", text).is_err(), "{text}");
        }
        assert!(parse("%F %T%.f", "9000-01-01 00:00:00").is_err());
    }

    #[test]
    fn a_pattern_that_cannot_give_the_right_time_is_refused() {
        for pattern in [
            "%F %T %Z",
            "%F %",
            "%H:%M",
            "yyyy-MM-dd",
            "%F %I:%M",
            "%F %M",
        ] {
            assert!(parser(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_fraction_has_the_sign_of_its_seconds_even_if_they_are_zero() {
        for (pattern, text, milliseconds) in [
            ("%s%.3f", "-0.5", -500),
            ("%s%.3f", "-1.5", -1_500),
            ("%s%.3f", "0.5", 500),
            ("at-%s%.3f", "at-0.5", 500),
            ("at-%s%.3f", "at--0.5", -500),
        ] {
            assert_eq!(parse(pattern, text).unwrap(), milliseconds, "{text}");
        }
    }
}
