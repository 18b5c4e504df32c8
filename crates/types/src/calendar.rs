//! Finds the dates that an older server would show as other dates.

use std::ops::Range;

use jiff::tz::TimeZone;

use crate::convert::all_within;
use crate::time::DAY;
use crate::{Cells, Column, Field, Refusal, Reject, Type, Value, time_zone};

/// From 1900-01-01 up to 2300-01-01, in days from the epoch.
pub(crate) const SHORT_DAYS: Range<i64> = -25_567..120_530;
const WHY: &str = "this version of ClickHouse has only the years 1900 to 2299; upgrade it, or make the column a String";

/// The types for which a server has only the years 1900 to 2299. It takes a value outside them, and
/// then shows and computes with the nearest one inside. The default is a server that has all years.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShortCalendar {
    pub for_date32: bool,
    pub for_datetime64: bool,
    /// The years are those of a column's zone, which is this one unless its type has another.
    pub server_zone: String,
}

/// A value outside the calendar.
struct Outlier<'a> {
    /// In the cells that were searched.
    row: usize,
    cells: Cells<'a>,
    index_in_cells: usize,
}

impl ShortCalendar {
    /// Rejects each row that has such a date, at any depth.
    pub fn check(&self, field: &Field, column: &Column, rejects: &mut Vec<Reject>) {
        for outlier in self.outliers(column.cells()) {
            let mut value = Vec::new();
            outlier.cells.write_json(outlier.index_in_cells, &mut value);
            let refusal =
                Refusal::of_value(outlier.cells.ty, &String::from_utf8_lossy(&value), WHY);
            rejects.push(Reject {
                row: outlier.row as u32,
                reason: refusal.within(&field.name).to_string(),
            });
        }
    }

    /// The first of each row that has one, in order.
    fn outliers<'a>(&self, cells: Cells<'a>) -> Vec<Outlier<'a>> {
        let mut outliers = Vec::new();
        match cells.ty.bare() {
            Type::Date32 if self.for_date32 => return self.outlying_scalars(cells),
            Type::DateTime64(..) if self.for_datetime64 => return self.outlying_scalars(cells),
            Type::Tuple(_) | Type::Variant(_) => {
                for member in cells.children() {
                    outliers.extend(self.outliers(member));
                }
                outliers.sort_by_key(|outlier| outlier.row);
            }
            Type::Array(_) | Type::Map(_) => {
                for item in self.outliers(cells.child(0)) {
                    let starts = cells.offsets();
                    let next_row = starts.partition_point(|start| *start as usize <= item.row);
                    // An item before the first row or after the last is not sent.
                    if (1..starts.len()).contains(&next_row) {
                        outliers.push(Outlier {
                            row: next_row - 1,
                            ..item
                        });
                    }
                }
            }
            _ => {}
        }
        outliers.dedup_by_key(|outlier| outlier.row);
        outliers
    }

    fn outlying_scalars<'a>(&self, cells: Cells<'a>) -> Vec<Outlier<'a>> {
        if is_far_from_both_ends(cells) {
            return Vec::new();
        }
        let zone = time_zone(cells.ty.zone().unwrap_or(&self.server_zone)).unwrap_or(TimeZone::UTC);
        let mut outliers = Vec::new();
        for row in 0..cells.len() {
            let is_inside = match cells.value(row) {
                Value::Date(days) => SHORT_DAYS.contains(&days.into()),
                Value::Instant { seconds, .. } => is_instant_inside(seconds, &zone),
                _ => true,
            };
            if !is_inside {
                outliers.push(Outlier {
                    row,
                    cells,
                    index_in_cells: row,
                });
            }
        }
        outliers
    }
}

/// Whether all of a column is inside the calendar in every zone, which is quick to see.
fn is_far_from_both_ends(cells: Cells<'_>) -> bool {
    let first_day = i128::from(SHORT_DAYS.start + 1);
    let last_day = i128::from(SHORT_DAYS.end - 2);
    match cells.ty.time_digits() {
        Some(digits) => {
            let day = i128::from(DAY) * 10i128.pow(digits.into());
            all_within(
                cells,
                |bytes| i64::from_le_bytes(bytes).into(),
                first_day * day,
                last_day * day,
            )
        }
        None => all_within(
            cells,
            |bytes| i32::from_le_bytes(bytes).into(),
            first_day,
            last_day,
        ),
    }
}

fn is_instant_inside(seconds: i64, zone: &TimeZone) -> bool {
    // Looking up an offset is slow, and matters only within a day of either end.
    if (SHORT_DAYS.start + 1..SHORT_DAYS.end - 1).contains(&seconds.div_euclid(DAY)) {
        return true;
    }
    let Ok(instant) = jiff::Timestamp::from_second(seconds) else {
        return false;
    };
    let local_seconds = seconds + i64::from(zone.to_offset(instant).seconds());
    SHORT_DAYS.contains(&local_seconds.div_euclid(DAY))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, Rules};

    fn short_calendar() -> ShortCalendar {
        ShortCalendar {
            for_date32: true,
            for_datetime64: true,
            server_zone: "UTC".into(),
        }
    }

    fn new_builder(ty: &str) -> Builder {
        Builder::new(&ty.parse().unwrap(), &Rules::default())
    }

    fn rejected_rows(calendar: &ShortCalendar, builder: Builder) -> Vec<u32> {
        let field = Field::new("v", builder.ty().clone());
        let mut rejects = Vec::new();
        calendar.check(&field, &builder.finish(), &mut rejects);
        rejects.iter().map(|reject| reject.row).collect()
    }

    fn scalars(ty: &str, values: &[&str]) -> Builder {
        let mut builder = new_builder(ty);
        for value in values {
            builder.push(Value::Text(value.as_bytes())).unwrap();
        }
        builder
    }

    #[test]
    fn the_first_and_last_days_pass_and_those_beyond_them_only_on_a_full_calendar() {
        let days = ["1899-12-31", "1900-01-01", "2299-12-31", "2300-01-01"];
        for ty in ["Date32", "Nullable(DateTime64(3))"] {
            assert_eq!(rejected_rows(&short_calendar(), scalars(ty, &days)), [0, 3]);
            assert!(rejected_rows(&ShortCalendar::default(), scalars(ty, &days)).is_empty());
        }
    }

    #[test]
    fn the_years_are_those_of_the_columns_zone() {
        let times = ["1899-12-31T23:30:00Z", "2299-12-31T23:30:00Z"];
        let in_berlin = scalars("DateTime64(0, 'Europe/Berlin')", &times);
        assert_eq!(rejected_rows(&short_calendar(), in_berlin), [1]);
    }

    #[test]
    fn an_item_of_an_array_rejects_its_row_once() {
        let mut builder = new_builder("Array(Date32)");
        for row in [&["2000-01-01"][..], &[], &["0001-01-01", "9999-12-31"], &[]] {
            for day in row {
                builder.child(0).push(Value::Text(day.as_bytes())).unwrap();
            }
            builder.end_row().unwrap();
        }
        assert_eq!(rejected_rows(&short_calendar(), builder), [2]);
    }
}
