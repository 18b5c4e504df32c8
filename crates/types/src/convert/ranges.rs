//! Checks that every value in a column's buffer is within a range. Rows that are NULL count too.

use std::ops::RangeInclusive;

use crate::column::Cells;
use crate::time::units::{SECONDS_PER_DAY, ticks_per_second};

/// Whether all of a column of dates or of instants is on these days, in UTC.
pub(super) fn all_on_days(cells: Cells<'_>, days: RangeInclusive<i64>) -> bool {
    let first_day = i128::from(*days.start());
    let last_day = i128::from(*days.end());
    let Some(digits) = cells.ty().date_time_digits() else {
        let read_day = |bytes| i32::from_le_bytes(bytes).into();
        return all_within(cells, read_day, first_day..=last_day);
    };

    let ticks_per_day = i128::from(SECONDS_PER_DAY) * i128::from(ticks_per_second(digits));
    let first_tick = first_day * ticks_per_day;
    let last_tick = (last_day + 1) * ticks_per_day - 1;
    all_ticks_within(cells, first_tick..=last_tick)
}

/// For a column of instants.
pub(super) fn all_ticks_within(cells: Cells<'_>, range: RangeInclusive<i128>) -> bool {
    all_within(cells, |bytes| i64::from_le_bytes(bytes).into(), range)
}

/// For a column whose values have `WIDTH` bytes.
pub(super) fn all_within<const WIDTH: usize>(
    cells: Cells<'_>,
    read: impl Fn([u8; WIDTH]) -> i128,
    range: RangeInclusive<i128>,
) -> bool {
    let (min, max) = range.into_inner();
    let (values, _) = cells.values().as_chunks();
    values
        .iter()
        .all(|bytes| (min..=max).contains(&read(*bytes)))
}
