//! Numbers the days of the Gregorian calendar from 1970-01-01.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, civil};

use crate::rule_error::RuleError;

/// 0001-01-01.
pub(crate) const FIRST_DAY: i64 = -719_162;
/// 9999-12-31.
pub(crate) const LAST_DAY: i64 = 2_932_896;
/// The days that Date32 and DateTime64 hold.
pub(crate) const ALL_DAYS: RangeInclusive<i64> = FIRST_DAY..=LAST_DAY;
/// From 1900-01-01 to 2299-12-31, which is all that older servers have of those two types.
pub(crate) const SHORT_CALENDAR_DAYS: RangeInclusive<i64> = -25_567..=120_529;
/// The days that a Date holds.
pub(crate) const DATE_DAYS: RangeInclusive<i64> = 0..=u16::MAX as i64;

/// The days of a common year before the first of each month, and then in the whole year.
const DAYS_BEFORE_MONTH: [i64; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];

/// The days from 1970-01-01 to a date, if it exists in the years 1 to 9999.
#[inline]
pub(crate) fn day_number(year: i64, month: i64, day: i64) -> Result<i64, RuleError> {
    if !(1..=9999).contains(&year) || !(1..=12).contains(&month) {
        return Err(RuleError::ImpossibleDate);
    }

    let is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days_before = |month: i64| {
        let leap_day = i64::from(is_leap_year && month > 2);
        DAYS_BEFORE_MONTH[month as usize - 1] + leap_day
    };
    let days_in_month = days_before(month + 1) - days_before(month);
    if day < 1 || day > days_in_month {
        return Err(RuleError::ImpossibleDate);
    }

    let past_years = year - 1;
    let past_leap_days = past_years / 4 - past_years / 100 + past_years / 400;
    let new_years_day = FIRST_DAY + past_years * 365 + past_leap_days;
    Ok(new_years_day + days_before(month) + day - 1)
}

/// The date and time that is so many seconds after 1970-01-01 00:00, in no zone.
pub(crate) fn civil_time(seconds: i64) -> Result<civil::DateTime, RuleError> {
    let epoch = civil::date(1970, 1, 1).at(0, 0, 0, 0);
    epoch
        .checked_add(SignedDuration::from_secs(seconds))
        .map_err(|_| RuleError::DateOutOfRange)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::units::SECONDS_PER_DAY;

    #[test]
    fn day_numbers_agree_with_the_calendar() {
        for day in ALL_DAYS.step_by(13) {
            let date = civil_time(day * SECONDS_PER_DAY).unwrap();

            let number = day_number(date.year().into(), date.month().into(), date.day().into());

            assert_eq!(number, Ok(day));
        }
    }

    #[test]
    fn a_date_that_does_not_exist_has_no_number() {
        for (year, month, day) in [(1900, 2, 29), (2024, 4, 31), (2024, 13, 1), (0, 1, 1)] {
            assert_eq!(day_number(year, month, day), Err(RuleError::ImpossibleDate));
        }
    }

    #[test]
    fn the_short_calendar_is_from_1900_to_2299() {
        let first_day = day_number(1900, 1, 1).unwrap();
        let last_day = day_number(2299, 12, 31).unwrap();

        assert_eq!(SHORT_CALENDAR_DAYS, first_day..=last_day);
    }
}
