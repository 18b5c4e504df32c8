//! Parses the ISO 8601 dates and times that a condition compares a column with.
//!
//! The plugin knows no time zone. So it refuses whatever needs one: a time without an offset, a day
//! for a column of times, and a time for a column of days.

use jiff::Timestamp;
use jiff::civil::Date;

/// An instant such as `2026-01-05T09:30:00+01:00`, in nanoseconds from the epoch.
pub(crate) fn parse_instant(text: &str) -> Option<i128> {
    let instant: Timestamp = text.parse().ok()?;
    Some(instant.as_nanosecond())
}

/// A day such as `2026-01-05`, in days from 1970-01-01.
pub(crate) fn parse_day(text: &str) -> Option<i128> {
    let day: Date = text.parse().ok()?;
    // The parser also takes a time of day, and drops it.
    if day.to_string() != text {
        return None;
    }
    let since_epoch = day.duration_since(Date::constant(1970, 1, 1));
    Some(i128::from(since_epoch.as_hours() / 24))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instant_is_moved_by_its_offset() {
        assert_eq!(
            parse_instant("1970-01-01T01:00:00.000000007+01:00"),
            Some(7)
        );
        assert_eq!(parse_instant("1969-12-31 23:59:59Z"), Some(-1_000_000_000));
    }

    #[test]
    fn a_day_may_be_before_the_epoch() {
        assert_eq!(parse_day("1969-12-30"), Some(-2));
        assert_eq!(parse_day("1971-01-01"), Some(365));
    }

    #[test]
    fn what_needs_a_zone_or_does_not_exist_is_refused() {
        for text in ["2026-01-05T09:30:00", "2026-01-05", "09:30:00Z", "soon"] {
            assert_eq!(parse_instant(text), None, "{text}");
        }
        for text in [
            "2026-01-05T09:30:00",
            "2026-01-05T00:00:00Z",
            "2026-02-30",
            "02/03/2026",
        ] {
            assert_eq!(parse_day(text), None, "{text}");
        }
    }
}
