//! A date and time as it was sent, before a column's zone is applied.

use jiff::tz::{AmbiguousOffset, TimeZone};

use super::calendar::civil_time;
use super::units::SECONDS_PER_DAY;
use crate::rule_error::RuleError;

/// What a clock showed, and how far that clock is from UTC if the source said so.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockReading {
    /// From 1970-01-01 00:00 on that clock.
    pub seconds: i64,
    /// After `seconds`.
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl ClockReading {
    /// A reading in a zone that is not stated.
    pub(crate) fn local(seconds: i64, nanos: u32) -> Self {
        Self {
            seconds,
            nanos,
            offset: None,
        }
    }

    /// The start of a day, in a zone that is not stated.
    pub(crate) fn local_midnight(day: i64) -> Self {
        Self::local(day * SECONDS_PER_DAY, 0)
    }

    pub(crate) fn utc(seconds: i64, nanos: u32) -> Self {
        Self {
            seconds,
            nanos,
            offset: Some(0),
        }
    }

    /// The day that the clock showed, from 1970-01-01.
    pub(crate) fn day(self) -> i64 {
        self.seconds.div_euclid(SECONDS_PER_DAY)
    }

    pub(crate) fn is_midnight(self) -> bool {
        self.seconds % SECONDS_PER_DAY == 0 && self.nanos == 0
    }

    /// Seconds from the Unix epoch. A reading with no offset is in `zone`, or else in UTC.
    #[inline]
    pub(crate) fn unix_seconds(self, zone: Option<&TimeZone>) -> Result<i64, RuleError> {
        let offset = match (self.offset, zone) {
            (Some(offset), _) => offset,
            (None, Some(zone)) => self.offset_in(zone)?,
            (None, None) => 0,
        };
        self.seconds
            .checked_sub(offset.into())
            .ok_or(RuleError::DateOutOfRange)
    }

    /// A local time that occurs twice is the earlier one.
    fn offset_in(self, zone: &TimeZone) -> Result<i32, RuleError> {
        let local_time = civil_time(self.seconds)?;
        match zone.to_ambiguous_timestamp(local_time).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(offset.seconds()),
            AmbiguousOffset::Fold { before, .. } => Ok(before.seconds()),
            AmbiguousOffset::Gap { .. } => Err(RuleError::SkippedLocalTime),
        }
    }
}

/// What a clock in `zone` shows at an instant, or `None` at the very ends of the calendar.
pub(crate) fn local_seconds(unix_seconds: i64, zone: &TimeZone) -> Option<i64> {
    let instant = jiff::Timestamp::from_second(unix_seconds).ok()?;
    let offset = zone.to_offset(instant).seconds();
    Some(unix_seconds + i64::from(offset))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::calendar::day_number;
    use crate::time::units::total_seconds;
    use crate::time::zone::time_zone;

    /// 02:30 on a day of 2024, which is in the hour when Berlin changes its clocks.
    fn half_past_two(month: i64, day: i64) -> i64 {
        day_number(2024, month, day).unwrap() * SECONDS_PER_DAY + total_seconds(2, 30, 0)
    }

    #[test]
    fn a_local_time_that_occurs_twice_is_the_earlier_one() {
        let berlin = time_zone("Europe/Berlin").unwrap();
        let reading = ClockReading::local(half_past_two(10, 27), 0);

        let instant = reading.unix_seconds(Some(&berlin));

        assert_eq!(instant, Ok(reading.seconds - total_seconds(2, 0, 0)));
    }

    #[test]
    fn a_time_that_the_clocks_skipped_is_refused_unless_it_has_an_offset() {
        let berlin = time_zone("Europe/Berlin").unwrap();
        let seconds = half_past_two(3, 31);

        let of_local = ClockReading::local(seconds, 0).unix_seconds(Some(&berlin));
        let of_utc = ClockReading::utc(seconds, 0).unix_seconds(Some(&berlin));

        assert_eq!(of_local, Err(RuleError::SkippedLocalTime));
        assert_eq!(of_utc, Ok(seconds));
    }
}
