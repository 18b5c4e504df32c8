//! Converts a column, and rejects the rows that do not convert.

use super::by_buffer;
use super::by_row::copy_row;
use super::compatibility::member_sources;
use crate::builder::Builder;
use crate::column::{Cells, Column};
use crate::rules::Rules;
use crate::schema::{Field, Type};
use crate::value_error::Reject;

/// How to convert one column of each batch.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// The type to convert to, and the name by which a reject calls the column.
    pub to: Field,
    /// How that type reads a value that is ambiguous, or has too many digits.
    pub rules: Rules,
}

impl Conversion {
    /// Converts a column to one of the same length.
    ///
    /// A row that does not convert gets a default value, and is added to `rejects`.
    pub fn apply(&self, column: &Column, rejects: &mut Vec<Reject>) -> Column {
        let cells = column.cells();
        if let Some(data) = by_buffer::convert(cells, &self.to.ty, &self.rules) {
            return Column::new(self.to.ty.clone(), data);
        }

        let mut builder = Builder::new(&self.to.ty, &self.rules);
        for row in 0..cells.len() {
            if let Err(error) = copy_row(cells, row, &mut builder) {
                rejects.push(Reject {
                    row: row as u32,
                    reason: error.within(&self.to.name).to_string(),
                });
                builder.truncate(row);
                builder.push_missing();
            }
        }
        builder.finish()
    }

    /// The least that converting this column allocates, which can be far more than the column holds.
    pub fn least_bytes(&self, column: &Column) -> usize {
        least_bytes(column.cells(), &self.to.ty)
    }
}

fn least_bytes(cells: Cells<'_>, to: &Type) -> usize {
    match (cells.ty().bare(), to.bare()) {
        (Type::Array(_) | Type::Map(_), Type::Array(item) | Type::Map(item)) => {
            least_bytes(cells.child(0), item)
        }
        (Type::Tuple(from), Type::Tuple(to)) => least_bytes_of_members(cells, from, to),
        // Every member has a row for each of the Variant's.
        (_, Type::Variant(_)) => cells.len().saturating_mul(to.least_row_bytes()),
        _ => cells.len().saturating_mul(to.width().unwrap_or(0)),
    }
}

fn least_bytes_of_members(cells: Cells<'_>, from: &[Field], to: &[Field]) -> usize {
    let mut total = 0usize;
    for (member, source) in to.iter().zip(member_sources(from, to)) {
        let bytes = match source {
            Some(index) => least_bytes(cells.child(index), &member.ty),
            None => cells.len().saturating_mul(member.ty.least_row_bytes()),
        };
        total = total.saturating_add(bytes);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convert::compatibility::{Strictness, check_convertible};
    use crate::testing::{builder_of, column_of, parse_type, rows_as_json};
    use crate::value::Value;

    fn conversion_to(ty: &str) -> Conversion {
        Conversion {
            to: Field::new("v", parse_type(ty)),
            rules: Rules::default(),
        }
    }

    #[test]
    fn values_that_fit_are_kept() {
        for (from, text, to, json) in [
            ("String", "5", "UInt8", "5"),
            ("Decimal(9, 2)", "-1.50", "Decimal(76, 1)", "-1.5"),
            ("Float64", "0.29", "Decimal(9, 2)", "0.29"),
            (
                "Float64",
                "9223372036854775808",
                "UInt64",
                "9223372036854775808",
            ),
            (
                "DateTime64(3)",
                "2024-03-10 12:00:00.007",
                "DateTime64(9)",
                "\"2024-03-10T12:00:00.007000000Z\"",
            ),
            ("Enum8('a' = 1, 'b' = 2)", "b", "Enum8('b' = 1)", "\"b\""),
            ("IPv4", "192.0.2.1", "IPv6", "\"::ffff:192.0.2.1\""),
            (
                "Time64(3)",
                "09:30:15.250",
                "Time64(6)",
                "\"09:30:15.250000\"",
            ),
            (
                "Variant(String, Date)",
                "2024-03-10",
                "Variant(Date32, String)",
                "\"2024-03-10\"",
            ),
            ("Variant(Int8, Date)", "5", "Dynamic", "5"),
            ("Dynamic", "5", "UInt8", "5"),
            ("BFloat16", "0.5", "Float64", "0.5"),
        ] {
            let column = column_of(from, &[text]);
            let conversion = conversion_to(to);
            check_convertible(column.ty(), &conversion.to.ty, Strictness::Parse).unwrap();

            let mut rejects = Vec::new();
            let converted = conversion.apply(&column, &mut rejects);

            assert_eq!(rejects, [], "{from} to {to}");
            assert_eq!(rows_as_json(&converted), [json], "{from} to {to}");
        }
    }

    #[test]
    fn values_that_would_change_are_refused() {
        for (from, value, to, cause) in [
            (
                "Int64",
                Value::Int(300),
                "UInt8",
                "column \"v\" (UInt8) cannot take 300: it is out of range; use a wider",
            ),
            (
                "Decimal(9, 3)",
                Value::Text(b"1.239"),
                "Decimal(9, 2)",
                "more decimal places",
            ),
            (
                "DateTime64(0)",
                Value::Int(-1),
                "DateTime",
                "outside the type's range",
            ),
            (
                "Date32",
                Value::Date(-1),
                "Date",
                "outside the type's range",
            ),
            ("Nullable(Int8)", Value::Null, "Int8", "cannot take NULL"),
        ] {
            let mut builder = builder_of(from);
            builder.push(value).unwrap();
            let conversion = conversion_to(to);
            check_convertible(builder.ty(), &conversion.to.ty, Strictness::Parse).unwrap();

            let mut rejects = Vec::new();
            conversion.apply(&builder.finish(), &mut rejects);

            let reason = &rejects[0].reason;
            assert!(reason.contains(cause), "{reason}");
        }
    }

    #[test]
    fn types_with_no_value_in_common_are_refused_before_any_row() {
        let checked = check_convertible(&Type::Uuid, &Type::Int(8), Strictness::Parse);

        let error = checked.unwrap_err();
        assert_eq!(error.to_string(), "UUID does not convert to Int8");
    }

    #[test]
    fn a_rejected_row_keeps_its_place_and_its_neighbours_convert() {
        let column = column_of("Int64", &["1", "300", "3"]);

        let mut rejects = Vec::new();
        let converted = conversion_to("UInt8").apply(&column, &mut rejects);

        assert_eq!(rows_as_json(&converted), ["1", "0", "3"]);
        assert_eq!(rejects.len(), 1);
        assert_eq!(rejects[0].row, 1);
    }

    #[test]
    fn a_column_that_needs_no_conversion_is_not_copied() {
        let column = column_of("String", &["text"]);

        let converted = conversion_to("LowCardinality(String)").apply(&column, &mut Vec::new());

        assert!(std::ptr::eq(
            converted.cells().values(),
            column.cells().values()
        ));
    }

    #[test]
    fn the_size_of_a_widening_conversion_is_known_before_it_runs() {
        let mut builder = builder_of("Array(String)");
        for _ in 0..3 {
            builder.child(0).push(Value::Text(b"x")).unwrap();
        }
        builder.end_row().unwrap();

        let bytes = conversion_to("Array(FixedString(1000))").least_bytes(&builder.finish());

        assert_eq!(bytes, 3000);
    }
}
