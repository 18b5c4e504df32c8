//! Finds the columns that need no conversion.

use super::compatibility::member_sources;
use super::ranges::{all_on_days, all_ticks_within, all_within};
use crate::column::Cells;
use crate::schema::{Field, Type};
use crate::time::calendar::{ALL_DAYS, DATE_DAYS};

/// Whether the buffers can stand for `to` as they are.
///
/// Ranges are checked even where the types are equal, because a plugin may have made the values.
pub(super) fn is_already(cells: Cells<'_>, to: &Type) -> bool {
    if cells.has_nulls() && !to.is_nullable() {
        return false;
    }
    match (cells.ty().bare(), to.bare()) {
        (Type::Array(_) | Type::Map(_), Type::Array(item) | Type::Map(item)) => {
            is_already(cells.child(0), item)
        }
        (Type::Tuple(from), Type::Tuple(to)) => are_members_already(cells, from, to),
        (Type::Date | Type::Date32, Type::Date) => all_on_days(cells, DATE_DAYS),
        (Type::Date | Type::Date32, Type::Date32) => all_on_days(cells, ALL_DAYS),
        (from, Type::DateTime(_)) => {
            from.date_time_digits() == Some(0) && all_ticks_within(cells, 0..=u32::MAX.into())
        }
        (from, Type::DateTime64(digits, _)) => {
            from.date_time_digits() == Some(*digits) && all_on_days(cells, ALL_DAYS)
        }
        (from, to @ Type::Decimal(precision, _)) => from == to && fits_precision(cells, *precision),
        (Type::Json(_), Type::String) | (Type::Dynamic(_), Type::Dynamic(_)) => true,
        (Type::Json(_), Type::Json(paths)) if paths.is_empty() => true,
        (from @ Type::TimeCount(_), to @ Type::Int(_)) => from.width() == to.width(),
        (from, to) => from == to,
    }
}

fn are_members_already(cells: Cells<'_>, from: &[Field], to: &[Field]) -> bool {
    if from.len() != to.len() {
        return false;
    }
    for (index, source) in member_sources(from, to).into_iter().enumerate() {
        if source != Some(index) || !is_already(cells.child(index), &to[index].ty) {
            return false;
        }
    }
    true
}

/// A Decimal of over 128 bits is not checked here, so it is always converted.
fn fits_precision(cells: Cells<'_>, precision: u8) -> bool {
    let Some(limit) = 10i128.checked_pow(precision.into()) else {
        return false;
    };
    let max = limit - 1;
    all_within(cells, i128::from_le_bytes, -max..=max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{builder_of, column_of, parse_type};

    #[test]
    fn buffers_stand_for_another_type_only_if_every_value_is_in_its_range() {
        for (from, text, to, expected) in [
            ("String", "x", "LowCardinality(Nullable(String))", true),
            ("Nullable(Int8)", "1", "Int8", true),
            ("Nullable(Int8)", "", "Int8", false),
            ("Int8", "1", "Int16", false),
            ("Date32", "2149-06-06", "Date", true),
            ("Date32", "2149-06-07", "Date", false),
            ("DateTime64(0)", "1970-01-01 00:00:00", "DateTime", true),
            ("DateTime64(0)", "1969-12-31 23:59:59", "DateTime", false),
            (
                "DateTime64(3)",
                "9999-12-31 23:59:59.999",
                "DateTime64(3, 'UTC')",
                true,
            ),
        ] {
            let column = column_of(from, &[text]);

            let is_unchanged = is_already(column.cells(), &parse_type(to));

            assert_eq!(is_unchanged, expected, "{text} from {from} to {to}");
        }
    }

    #[test]
    fn a_tuple_must_have_its_members_in_the_same_order() {
        let column = builder_of("Tuple(a Int8, b Int8)").finish();

        assert!(is_already(column.cells(), &parse_type("Tuple(Int8, Int8)")));
        assert!(!is_already(
            column.cells(),
            &parse_type("Tuple(b Int8, a Int8)")
        ));
    }
}
