//! Reads the time and the zone that follow a date.

use super::cursor::Cursor;
use super::units::total_seconds;
use crate::rule_error::RuleError::{self, ImpossibleDate, NotADate};

/// From version 20 on, Java puts this before AM and PM.
const NARROW_NO_BREAK_SPACE: &[u8] = "\u{202f}".as_bytes();

/// The time from the start of a day. The default is midnight.
#[derive(Clone, Copy, Default)]
pub(super) struct TimeInDay {
    pub seconds: i64,
    pub nanos: u32,
}

/// The half of the day, on a 12-hour clock.
#[derive(Clone, Copy)]
pub(super) enum HalfDay {
    Am,
    Pm,
}

impl HalfDay {
    pub(super) fn take(cursor: &mut Cursor<'_>) -> Option<Self> {
        if cursor.eat_word(b"pm") {
            Some(Self::Pm)
        } else if cursor.eat_word(b"am") {
            Some(Self::Am)
        } else {
            None
        }
    }

    /// The hour on a 24-hour clock, if `hour` is from 1 to 12.
    pub(super) fn hour_of_day(self, hour: i64) -> Option<i64> {
        if !(1..=12).contains(&hour) {
            return None;
        }
        match self {
            Self::Am => Some(hour % 12),
            Self::Pm => Some(hour % 12 + 12),
        }
    }
}

/// Takes `H:MM[:SS[.fraction]]`, with or without its colons, and then any AM or PM.
#[inline]
pub(super) fn take_time(cursor: &mut Cursor<'_>) -> Result<TimeInDay, RuleError> {
    let mut hour = cursor.take_number(1..=2).ok_or(NotADate)?;
    let has_colons = cursor.eat_any(b":");
    let minute = cursor.take_number(2..=2).ok_or(NotADate)?;

    let mut second = 0;
    let mut nanos = 0;
    let may_have_second = !has_colons || cursor.eat_any(b":");
    if may_have_second && let Some(number) = cursor.take_number(2..=2) {
        second = number;
        if cursor.eat_any(b".,") {
            nanos = cursor.take_nanos().ok_or(NotADate)?;
        }
    }

    if let Some(half_day) = take_spaced_half_day(cursor) {
        hour = half_day.hour_of_day(hour).ok_or(ImpossibleDate)?;
    }

    // A leap second is read as the first second of the next hour.
    let is_leap_second = minute == 59 && second == 60;
    if hour > 23 || minute > 59 || (second > 59 && !is_leap_second) {
        return Err(ImpossibleDate);
    }
    Ok(TimeInDay {
        seconds: total_seconds(hour, minute, second),
        nanos,
    })
}

/// Takes AM or PM with the space before it. Without either, it leaves the space.
#[inline]
fn take_spaced_half_day(cursor: &mut Cursor<'_>) -> Option<HalfDay> {
    if cursor.is_at_end() {
        return None;
    }
    let mut lookahead = *cursor;
    if !lookahead.eat_word(NARROW_NO_BREAK_SPACE) {
        lookahead.skip_spaces();
    }
    let half_day = HalfDay::take(&mut lookahead)?;
    *cursor = lookahead;
    Some(half_day)
}

/// Takes the zone after a time, if there is one, as seconds east of UTC.
///
/// An abbreviation alone, such as CST, is not taken, since several zones share it.
#[inline]
pub(super) fn take_offset(cursor: &mut Cursor<'_>) -> Result<Option<i32>, RuleError> {
    if cursor.is_at_end() {
        return Ok(None);
    }
    cursor.skip_spaces();

    let names_utc = cursor.eat_any(b"Zz") || cursor.eat_word(b"utc") || cursor.eat_word(b"gmt");
    let offset = if cursor.eat_any(b"+") {
        take_offset_length(cursor)?
    } else if cursor.eat_any(b"-") {
        -take_offset_length(cursor)?
    } else if names_utc {
        0
    } else {
        return Ok(None);
    };

    if is_zone_name(cursor.rest().trim_ascii_start()) {
        cursor.skip_to_end();
    }
    Ok(Some(offset))
}

/// Takes `H`, `HHMM` or `H:MM`, as seconds.
#[inline]
fn take_offset_length(cursor: &mut Cursor<'_>) -> Result<i32, RuleError> {
    let hours = cursor.take_number(1..=2).ok_or(NotADate)?;
    let minutes = if cursor.eat_any(b":") {
        cursor.take_number(2..=2).ok_or(NotADate)?
    } else {
        cursor.take_number(2..=2).unwrap_or(0)
    };
    if hours > 23 || minutes > 59 {
        return Err(ImpossibleDate);
    }
    Ok(total_seconds(hours, minutes, 0) as i32)
}

/// Go, Java and JavaScript repeat the zone by name after the offset.
fn is_zone_name(text: &[u8]) -> bool {
    match text {
        [b'[', .., b']'] | [b'(', .., b')'] => true,
        // Guam's is the one abbreviation with a small letter.
        b"ChST" => true,
        // Go's name for a zone that has no abbreviation.
        [b'+' | b'-', digits @ ..] => {
            matches!(digits.len(), 2 | 4) && digits.iter().all(u8::is_ascii_digit)
        }
        _ => text.iter().all(u8::is_ascii_uppercase),
    }
}
