//! Reads the dates that do not start like ISO 8601: RFC 2822, access logs, `ctime` and spreadsheets.
//!
//! These have the same parts in different orders. So each part is known by its look, wherever it
//! stands, and a text that has one twice is refused.

use super::calendar::day_number;
use super::cursor::Cursor;
use super::reading::ClockReading;
use super::time_text::{TimeInDay, take_offset, take_time};
use super::units::SECONDS_PER_DAY;
use crate::number::digits::split_digits;
use crate::rule_error::RuleError;
use crate::rules::DateOrder;

/// Longer text is refused unread.
const MAX_TEXT_BYTES: usize = 100;
/// The fewest letters that may stand for a month or a weekday.
const MIN_NAME_LETTERS: usize = 3;
const SEPARATORS: &[u8] = b" ,./-:";

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// From the weekday of 1970-01-01.
const WEEKDAYS: [&str; 7] = [
    "thursday",
    "friday",
    "saturday",
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
];

pub(super) fn parse(text: &[u8], order: Option<DateOrder>) -> Result<ClockReading, RuleError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(RuleError::NotADate);
    }
    let mut parts = Parts::default();
    let mut cursor = Cursor::new(text);
    while !cursor.is_at_end() {
        parts.take_next(&mut cursor)?;
    }
    parts.into_reading(order)
}

/// The parts that have been found so far.
#[derive(Default)]
struct Parts {
    year: Option<i64>,
    /// From 1, if the month was given by name.
    named_month: Option<i64>,
    /// An index into [`WEEKDAYS`].
    weekday: Option<i64>,
    /// The numbers of one or two digits: the day, and the month if it has no name.
    short_numbers: Vec<i64>,
    time: Option<TimeInDay>,
    offset: Option<i32>,
}

impl Parts {
    /// Takes one part or one separator.
    fn take_next(&mut self, cursor: &mut Cursor<'_>) -> Result<(), RuleError> {
        let (digits, after_digits) = split_digits(cursor.rest());
        match digits.len() {
            0 if cursor.eat_any(SEPARATORS) => Ok(()),
            0 => self.add_name(cursor.take_letters()),
            1 | 2 if after_digits.starts_with(b":") => {
                let time = take_time(cursor)?;
                self.offset = take_offset(cursor)?;
                set_once(&mut self.time, time)
            }
            1 | 2 => {
                let number = cursor.take_number(1..=2).ok_or(RuleError::NotADate)?;
                self.short_numbers.push(number);
                Ok(())
            }
            4 => {
                let year = cursor.take_number(4..=4).ok_or(RuleError::NotADate)?;
                set_once(&mut self.year, year)
            }
            _ => Err(RuleError::NotADate),
        }
    }

    fn add_name(&mut self, word: &[u8]) -> Result<(), RuleError> {
        if let Some(index) = find_name(&MONTHS, word) {
            set_once(&mut self.named_month, index + 1)
        } else if let Some(index) = find_name(&WEEKDAYS, word) {
            set_once(&mut self.weekday, index)
        } else {
            Err(RuleError::NotADate)
        }
    }

    fn into_reading(self, order: Option<DateOrder>) -> Result<ClockReading, RuleError> {
        let year = self.year.ok_or(RuleError::NotADate)?;
        let (month, day_of_month) = self.month_and_day(order)?;
        let day = day_number(year, month, day_of_month)?;

        if let Some(weekday) = self.weekday
            && weekday != day.rem_euclid(7)
        {
            return Err(RuleError::ImpossibleDate);
        }

        let time = self.time.unwrap_or_default();
        Ok(ClockReading {
            seconds: day * SECONDS_PER_DAY + time.seconds,
            nanos: time.nanos,
            offset: self.offset,
        })
    }

    fn month_and_day(&self, order: Option<DateOrder>) -> Result<(i64, i64), RuleError> {
        let (first, second) = match (self.named_month, &self.short_numbers[..]) {
            (Some(month), &[day]) => return Ok((month, day)),
            (None, &[first, second]) => (first, second),
            _ => return Err(RuleError::NotADate),
        };

        let smaller = first.min(second);
        let larger = first.max(second);
        match order {
            Some(DateOrder::Mdy) => Ok((first, second)),
            Some(DateOrder::Dmy) => Ok((second, first)),
            // Either the order makes no difference, or only one number can be a month.
            _ if smaller == larger || larger > 12 => Ok((smaller, larger)),
            _ => Err(RuleError::AmbiguousDayAndMonth),
        }
    }
}

fn set_once<T>(part: &mut Option<T>, value: T) -> Result<(), RuleError> {
    if part.is_some() {
        return Err(RuleError::NotADate);
    }
    *part = Some(value);
    Ok(())
}

/// The index of the name that starts with `word`, in any letter case.
fn find_name(names: &[&str], word: &[u8]) -> Option<i64> {
    if word.len() < MIN_NAME_LETTERS {
        return None;
    }
    let starts_with_word = |name: &&str| Cursor::new(name.as_bytes()).eat_word(word);
    let index = names.iter().position(starts_with_word)?;
    Some(index as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(text: &str) -> Result<i64, RuleError> {
        parse(text.as_bytes(), None).map(ClockReading::day)
    }

    #[test]
    fn a_name_may_be_cut_to_three_letters_and_no_fewer() {
        assert_eq!(day("1 Sept 1970"), Ok(243));
        assert_eq!(day("1 SEP 1970"), Ok(243));
        assert_eq!(day("1 Se 1970"), Err(RuleError::NotADate));
    }

    #[test]
    fn day_and_month_need_no_order_where_both_orders_agree() {
        assert_eq!(day("02/02/1970"), Ok(32));
    }

    #[test]
    fn a_part_that_is_given_twice_is_refused() {
        for text in [
            "1 Jan Feb 1970",
            "1 Jan 1970 1971",
            "1 Jan 1970 10:00 11:00",
        ] {
            assert_eq!(day(text), Err(RuleError::NotADate), "{text}");
        }
    }
}
