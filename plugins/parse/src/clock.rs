//! Gives a year and a zone to a time that lacks them.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};

/// How far a time without a year may be ahead of its message, as when the sender's clock is wrong.
const MAX_SECONDS_AHEAD: i64 = 31 * 86_400;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TimeError {
    #[error("it is not a time of the `pattern`: {0:.160}")]
    Mismatch(String),
    #[error("its time is on no real day, or is out of range")]
    OutOfRange,
    #[error("a clock change skips its local time; check `timezone`")]
    Skipped,
    #[error("its time has no year, and the message has no `_timestamp` to take one from")]
    NoYear,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no `timezone` {0:?}; use a name such as \"Europe/Oslo\"")]
pub(crate) struct ZoneError(String);

/// The clock by which a log's local times were written.
pub(crate) struct Clock {
    zone: TimeZone,
}

impl Clock {
    pub(crate) fn new(zone_name: Option<&str>) -> Result<Self, ZoneError> {
        let zone = match zone_name {
            Some(name) => TimeZone::get(name).map_err(|_| ZoneError(name.into()))?,
            None => TimeZone::UTC,
        };
        Ok(Self { zone })
    }

    /// As in the host, a time that occurs twice is the earlier one, and a skipped one is an error.
    pub(crate) fn resolve(&self, local: DateTime) -> Result<Timestamp, TimeError> {
        let candidates = self.zone.to_ambiguous_timestamp(local);
        if matches!(candidates.offset(), AmbiguousOffset::Gap { .. }) {
            return Err(TimeError::Skipped);
        }
        candidates.earlier().map_err(|_| TimeError::OutOfRange)
    }
}

/// Puts a day in the latest year in which it is at most a month after its message's time.
///
/// So a line from 31 December that is sent on 1 January is from the old year, and the reverse.
pub(crate) fn with_year(
    month: i8,
    day: i8,
    time: Time,
    message_seconds: Option<i64>,
) -> Result<DateTime, TimeError> {
    let message_seconds = message_seconds.ok_or(TimeError::NoYear)?;
    let latest = Timestamp::from_second(message_seconds.saturating_add(MAX_SECONDS_AHEAD));
    let latest = TimeZone::UTC.to_datetime(latest.map_err(|_| TimeError::OutOfRange)?);

    let mut year = latest.year();
    if (month, day) > (latest.month(), latest.day()) {
        year -= 1;
    }
    let date = Date::new(year, month, day).map_err(|_| TimeError::OutOfRange)?;
    Ok(DateTime::from_parts(date, time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn year_of(month: i8, day: i8, sent: &str) -> Result<i16, TimeError> {
        let sent: Timestamp = sent.parse().unwrap();
        let local = with_year(month, day, Time::midnight(), Some(sent.as_second()))?;
        Ok(local.year())
    }

    #[test]
    fn the_year_is_right_on_both_sides_of_new_year() {
        assert_eq!(year_of(12, 31, "2026-01-01T00:00:05Z").unwrap(), 2025);
        assert_eq!(year_of(1, 1, "2025-12-31T23:00:00Z").unwrap(), 2026);
        assert_eq!(year_of(3, 1, "2025-12-31T23:00:00Z").unwrap(), 2025);
    }

    #[test]
    fn a_leap_day_needs_a_leap_year_and_any_day_needs_a_message_time() {
        assert_eq!(year_of(2, 29, "2024-03-01T00:00:00Z").unwrap(), 2024);
        assert!(year_of(2, 29, "2025-03-01T00:00:00Z").is_err());
        let without_message_time = with_year(1, 1, Time::midnight(), None);
        assert!(matches!(without_message_time, Err(TimeError::NoYear)));
    }

    #[test]
    fn a_repeated_time_is_the_earlier_and_a_skipped_one_is_an_error() {
        let clock = Clock::new(Some("Europe/Oslo")).unwrap();

        let repeated = clock.resolve("2025-10-26T02:30".parse().unwrap());
        let skipped = clock.resolve("2025-03-30T02:30".parse().unwrap());

        assert_eq!(repeated.unwrap().to_string(), "2025-10-26T00:30:00Z");
        assert!(matches!(skipped, Err(TimeError::Skipped)));
    }
}
