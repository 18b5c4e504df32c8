//! Finds dates and times, written as text or as numbers.

use std::ops::Range;

use weirhouse_types::{Column, DateOrder, Epoch, Rules, Type, Value, is_numeral, time_zone};

use super::guess::{Guess, few_of, take_into, takes_all};
use super::names::{suggests_id, suggests_time};
use crate::recognition::node::Node;

/// 2000 to 2100, in seconds from the Unix epoch. No number is in it in two units.
const PLAUSIBLE_SECONDS: Range<i64> = 946_684_800..4_102_444_800;
/// 2015 to 2040, for a number whose name does not say that it is a time.
const RECENT_SECONDS: Range<i64> = 1_420_070_400..2_208_988_800;
/// 1900 to 2300, beyond which older servers store no time.
const SHORT_CALENDAR_SECONDS: Range<i64> = -2_208_988_800..10_413_792_000;
const SECONDS_IN_DAY: i64 = 86_400;

/// A unit in which a number may count the time from 1970.
struct TimeUnit {
    epoch: Epoch,
    /// How many digits it has after the second.
    digits: u8,
    name: &'static str,
}

#[rustfmt::skip]
const UNITS: [TimeUnit; 4] = [
    TimeUnit { epoch: Epoch::Seconds,      digits: 0, name: "seconds" },
    TimeUnit { epoch: Epoch::Milliseconds, digits: 3, name: "milliseconds" },
    TimeUnit { epoch: Epoch::Microseconds, digits: 6, name: "microseconds" },
    TimeUnit { epoch: Epoch::Nanoseconds,  digits: 9, name: "nanoseconds" },
];

/// It takes a time of any year.
const ANY_TIME: Type = Type::DateTime64(6, None);

/// `None` unless nearly all values are times in a spelling that the value rules take.
pub(super) fn guess_written_time(values: &[&Node]) -> Option<Guess> {
    // With `date_order` the rules also take `1.2.10`, which is more likely a version.
    let has_year = |node: &&Node| {
        node.text().is_some_and(|text| {
            let mut numbers = text.split(|character: char| !character.is_ascii_digit());
            numbers.any(|number| number.len() >= 4) && !is_numeral(text.as_bytes())
        })
    };
    let texts: Vec<&Node> = values.iter().copied().filter(has_year).collect();
    let needed = values.len() - few_of(values.len());
    if texts.len() < needed {
        return None;
    }

    let rules_with = |date_order| Rules {
        date_order,
        ..Rules::default()
    };
    let count_with = |order| take_into(&ANY_TIME, &rules_with(order), &texts).len();
    let day_first = count_with(Some(DateOrder::Dmy));
    let month_first = count_with(Some(DateOrder::Mdy));
    let date_order = if day_first >= needed && day_first > month_first {
        Some(DateOrder::Dmy)
    } else if month_first >= needed && month_first > day_first {
        Some(DateOrder::Mdy)
    } else if count_with(None) >= needed {
        None
    } else if day_first >= needed {
        return Some(Guess::new(Type::String).with_note(
            "These are dates, but the sample does not show whether the day or the month comes first. \
             Give it a date's or a time's type, and date_order = \"dmy\" or \"mdy\".",
        ));
    } else {
        return None;
    };

    let rules = rules_with(date_order);
    let times = take_into(&ANY_TIME, &rules, &texts);
    let mut guess = Guess::new(type_of_written_times(&texts, &rules, times.len()));
    if date_order.is_some() {
        guess.own_options().date_order = date_order;
    }
    if guess.ty != Type::Date32 && depends_on_zone(&texts, &rules, &times) {
        guess = guess.with_note(
            "These times name no zone, and are read as UTC. If they are local, set the stream's `timezone`.",
        );
    }
    if !seconds_of(&times).all(|seconds| SHORT_CALENDAR_SECONDS.contains(&seconds)) {
        guess = guess.with_note(
            "Some are before 1900 or after 2299, which an older ClickHouse cannot store. String would take them.",
        );
    }
    Some(guess.with_misfits(values.len() - times.len(), values.len()))
}

/// The coarsest type that loses nothing of the `count` texts that are times.
fn type_of_written_times(texts: &[&Node], rules: &Rules, count: usize) -> Type {
    let takes = |ty: &Type| take_into(ty, rules, texts).len() == count;
    let written = || texts.iter().filter_map(|node| node.text());
    let has_clock = written().any(|text| text.contains([':', '(']));
    if !has_clock && takes(&Type::Date32) {
        return Type::Date32;
    }

    let nanoseconds = Type::DateTime64(9, None);
    let seconds = Type::DateTime(None);
    match written().map(fraction_digits).max().unwrap_or(0) {
        0 if takes(&seconds) => seconds,
        0..=3 => Type::DateTime64(3, None),
        7.. if takes(&nanoseconds) => nanoseconds,
        _ => ANY_TIME,
    }
}

/// How many digits follow the seconds, zeros included, since a later time may use them.
fn fraction_digits(text: &str) -> usize {
    if text.starts_with("/Date(") {
        return 3;
    }
    let clock = text.split_once(':').map_or(text, |(_, clock)| clock);
    match clock.split_once(['.', ',']) {
        Some((_, fraction)) => fraction.bytes().take_while(u8::is_ascii_digit).count(),
        None => 0,
    }
}

fn depends_on_zone(texts: &[&Node], rules: &Rules, in_utc: &Column) -> bool {
    let elsewhere = Rules {
        zone: time_zone("Asia/Tokyo").ok(),
        ..rules.clone()
    };
    !seconds_of(&take_into(&ANY_TIME, &elsewhere, texts)).eq(seconds_of(in_utc))
}

fn seconds_of(times: &Column) -> impl Iterator<Item = i64> {
    (0..times.len()).filter_map(|row| match times.cells().value(row) {
        Value::Instant { seconds, .. } | Value::Local { seconds, .. } => Some(seconds),
        Value::Date(days) => Some(i64::from(days) * SECONDS_IN_DAY),
        _ => None,
    })
}

/// `None` unless the name suggests a time, and the numbers are plausible as one.
pub(super) fn guess_counted_time(name: &str, numbers: &[&Node]) -> Option<Guess> {
    if !suggests_time(name) {
        return None;
    }
    if let Some(guess) = guess_digits_as_date(numbers) {
        return Some(guess);
    }

    let unit = find_unit(numbers, PLAUSIBLE_SECONDS)?;
    let are_whole = takes_all(&Type::Int(64), numbers);
    let ty = if !are_whole {
        Type::DateTime64(unit.digits.max(6), None)
    } else if unit.digits == 0 {
        Type::DateTime(None)
    } else {
        Type::DateTime64(unit.digits, None)
    };
    let mut guess = Guess::new(ty);
    guess.own_options().epoch = Some(unit.epoch);
    Some(guess.with_note(format!(
        "By its name and its size, this number is a time in {} from 1970.",
        unit.name
    )))
}

/// A note for numbers that only their size suggests to be times.
pub(super) fn note_possible_time(name: &str, numbers: &[&Node]) -> Option<String> {
    if suggests_id(name) {
        return None;
    }
    let unit = find_unit(numbers, RECENT_SECONDS)?;
    let epoch = serde_json::json!(unit.epoch);
    Some(format!(
        "If these are times in {}, make it DateTime64({}), with epoch = {epoch}.",
        unit.name, unit.digits
    ))
}

/// The unit in which all numbers are in the range. A zero, which stands for "never", says nothing.
fn find_unit(numbers: &[&Node], range: Range<i64>) -> Option<TimeUnit> {
    let is_set = |node: &&Node| node.text() != Some("0");
    let numbers: Vec<&Node> = numbers.iter().copied().filter(is_set).collect();
    let first = numbers.get(..1)?;

    UNITS.into_iter().find(|unit| {
        let rules = Rules {
            epoch: Some(unit.epoch),
            ..Rules::default()
        };
        let are_in_range = |numbers: &[&Node]| {
            let times = take_into(&ANY_TIME, &rules, numbers);
            let in_range = seconds_of(&times).filter(|seconds| range.contains(seconds));
            in_range.count() == numbers.len()
        };
        are_in_range(first) && are_in_range(&numbers)
    })
}

/// `20250704` or `20250704093015`.
fn guess_digits_as_date(numbers: &[&Node]) -> Option<Guess> {
    let has_century = |text: &str| text.starts_with("19") || text.starts_with("20");
    let have_length = |length| {
        let mut texts = numbers.iter().filter_map(|node| node.text());
        texts.all(|text| text.len() == length && has_century(text))
    };
    let ty = if have_length(8) {
        Type::Date32
    } else if have_length(14) {
        Type::DateTime(None)
    } else {
        return None;
    };
    let rules = Rules {
        date_order: Some(DateOrder::Ymd),
        ..Rules::default()
    };
    if take_into(&ty, &rules, numbers).len() < numbers.len() {
        return None;
    }
    let mut guess = Guess::new(ty);
    guess.own_options().date_order = rules.date_order;
    Some(guess)
}
