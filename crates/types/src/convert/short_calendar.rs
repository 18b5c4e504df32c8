//! Finds the dates that an older server would show as other dates.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;

use super::ranges::all_on_days;
use crate::column::{Cells, Column};
use crate::rule_error::RuleError;
use crate::schema::{Field, Type};
use crate::time::calendar::SHORT_CALENDAR_DAYS;
use crate::time::reading::local_seconds;
use crate::time::time_zone;
use crate::time::units::SECONDS_PER_DAY;
use crate::value::Value;
use crate::value_error::{Reject, ValueError};

/// The days in UTC that are inside the calendar whatever a zone's offset is.
const INSIDE_IN_EVERY_ZONE: RangeInclusive<i64> =
    *SHORT_CALENDAR_DAYS.start() + 1..=*SHORT_CALENDAR_DAYS.end() - 1;

/// The types for which a server has only the years 1900 to 2299.
///
/// Such a server takes a value outside those years, and then shows and computes with the nearest
/// one inside. The default is a server that has all years.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShortCalendar {
    /// Whether its Date32 has only those years.
    pub for_date32: bool,
    /// Whether its DateTime64 has only those years.
    pub for_datetime64: bool,
    /// The years are those of a column's zone, which is this one unless its type has another.
    pub server_zone: String,
}

/// A value outside the calendar.
struct Outlier<'a> {
    /// The row that holds it, in the cells that were searched.
    row: usize,
    /// The innermost cells, of which it is a whole row.
    scalars: Cells<'a>,
    row_in_scalars: usize,
}

impl ShortCalendar {
    /// Adds to `rejects` each row that has such a date, at any depth.
    pub fn check(&self, field: &Field, column: &Column, rejects: &mut Vec<Reject>) {
        for outlier in self.outliers(column.cells()) {
            let mut json = Vec::new();
            outlier
                .scalars
                .write_json(outlier.row_in_scalars, &mut json);
            let error = ValueError::bad_value(
                outlier.scalars.ty(),
                String::from_utf8_lossy(&json),
                RuleError::OutsideShortCalendar,
            );
            rejects.push(Reject {
                row: outlier.row as u32,
                reason: error.within(&field.name).to_string(),
            });
        }
    }

    /// The first outlier of each row that has one, in the order of the rows.
    fn outliers<'a>(&self, cells: Cells<'a>) -> Vec<Outlier<'a>> {
        let mut outliers = match cells.ty().bare() {
            Type::Date32 if self.for_date32 => self.outlying_scalars(cells),
            Type::DateTime64(..) if self.for_datetime64 => self.outlying_scalars(cells),
            Type::Tuple(_) | Type::Variant(_) => self.outliers_in_members(cells),
            Type::Array(_) | Type::Map(_) => self.outliers_in_items(cells),
            _ => Vec::new(),
        };
        outliers.dedup_by_key(|outlier| outlier.row);
        outliers
    }

    fn outliers_in_members<'a>(&self, tuples: Cells<'a>) -> Vec<Outlier<'a>> {
        let mut outliers = Vec::new();
        for member in tuples.children() {
            outliers.extend(self.outliers(member));
        }
        outliers.sort_by_key(|outlier| outlier.row);
        outliers
    }

    fn outliers_in_items<'a>(&self, arrays: Cells<'a>) -> Vec<Outlier<'a>> {
        let offsets = arrays.offsets();
        let mut outliers = Vec::new();
        for item in self.outliers(arrays.child(0)) {
            let next_row = offsets.partition_point(|start| *start as usize <= item.row);
            // An item before the first row or after the last is not sent.
            if (1..offsets.len()).contains(&next_row) {
                outliers.push(Outlier {
                    row: next_row - 1,
                    ..item
                });
            }
        }
        outliers
    }

    fn outlying_scalars<'a>(&self, scalars: Cells<'a>) -> Vec<Outlier<'a>> {
        if all_on_days(scalars, INSIDE_IN_EVERY_ZONE) {
            return Vec::new();
        }

        let zone_name = scalars.ty().zone_name().unwrap_or(&self.server_zone);
        let zone = time_zone(zone_name).unwrap_or(TimeZone::UTC);
        let mut outliers = Vec::new();
        for row in 0..scalars.len() {
            let is_inside = match scalars.value(row) {
                Value::Date(day) => SHORT_CALENDAR_DAYS.contains(&day.into()),
                Value::Instant { seconds, .. } => is_instant_inside(seconds, &zone),
                _ => true,
            };
            if !is_inside {
                outliers.push(Outlier {
                    row,
                    scalars,
                    row_in_scalars: row,
                });
            }
        }
        outliers
    }
}

fn is_instant_inside(unix_seconds: i64, zone: &TimeZone) -> bool {
    // Looking up an offset is slow, and matters only within a day of either end.
    if INSIDE_IN_EVERY_ZONE.contains(&unix_seconds.div_euclid(SECONDS_PER_DAY)) {
        return true;
    }
    match local_seconds(unix_seconds, zone) {
        Some(seconds) => SHORT_CALENDAR_DAYS.contains(&seconds.div_euclid(SECONDS_PER_DAY)),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{builder_of, column_of};

    fn short_calendar() -> ShortCalendar {
        ShortCalendar {
            for_date32: true,
            for_datetime64: true,
            server_zone: "UTC".into(),
        }
    }

    fn rejected_rows(calendar: &ShortCalendar, column: &Column) -> Vec<u32> {
        let field = Field::new("v", column.ty().clone());
        let mut rejects = Vec::new();
        calendar.check(&field, column, &mut rejects);
        rejects.iter().map(|reject| reject.row).collect()
    }

    #[test]
    fn the_first_and_last_days_pass_and_those_beyond_them_only_on_a_full_calendar() {
        let days = ["1899-12-31", "1900-01-01", "2299-12-31", "2300-01-01"];
        for ty in ["Date32", "Nullable(DateTime64(3))"] {
            let column = column_of(ty, &days);

            let on_short_calendar = rejected_rows(&short_calendar(), &column);
            let on_full_calendar = rejected_rows(&ShortCalendar::default(), &column);

            assert_eq!(on_short_calendar, [0, 3]);
            assert!(on_full_calendar.is_empty());
        }
    }

    #[test]
    fn the_years_are_those_of_the_columns_zone() {
        let times = ["1899-12-31T23:30:00Z", "2299-12-31T23:30:00Z"];
        let in_berlin = column_of("DateTime64(0, 'Europe/Berlin')", &times);

        let rejected = rejected_rows(&short_calendar(), &in_berlin);

        assert_eq!(rejected, [1]);
    }

    #[test]
    fn an_item_of_an_array_rejects_its_row_once() {
        let mut builder = builder_of("Array(Date32)");
        for row in [&["2000-01-01"][..], &[], &["0001-01-01", "9999-12-31"], &[]] {
            for day in row {
                builder.child(0).push(Value::Text(day.as_bytes())).unwrap();
            }
            builder.end_row().unwrap();
        }

        let rejected = rejected_rows(&short_calendar(), &builder.finish());

        assert_eq!(rejected, [2]);
    }
}
