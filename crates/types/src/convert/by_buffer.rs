//! Converts a column a buffer at a time, which works only if every row converts.

use arrow_buffer::Buffer;
use arrow_data::ArrayData;

use super::by_row::copy_row;
use super::compatibility::member_sources;
use super::unchanged::is_already;
use crate::builder::Builder;
use crate::column::Cells;
use crate::rules::Rules;
use crate::scalar::integer::IntegerRange;
use crate::schema::{Field, Type};

/// The column as `to`, or `None` if some row may not convert.
///
/// An array keeps its offsets and a tuple its members' buffers, so only what changes is touched.
pub(super) fn convert(cells: Cells<'_>, to: &Type, rules: &Rules) -> Option<ArrayData> {
    let data = cells.data();
    let arrow_type = to.arrow_type();
    if *data.data_type() == arrow_type && is_already(cells, to) {
        return Some(data.clone());
    }
    if cells.has_nulls() && !to.is_nullable() {
        return None;
    }

    let same_rows = ArrayData::builder(arrow_type)
        .len(cells.len())
        .nulls(data.nulls().cloned());
    let converted = match (cells.ty().bare(), to.bare()) {
        (Type::Array(_) | Type::Map(_), Type::Array(item) | Type::Map(item)) => {
            let items = convert(cells.child(0), item, &rules.of_child(0))?;
            let offsets = data.buffers().to_vec();
            same_rows.buffers(offsets).child_data(vec![items])
        }
        (Type::Tuple(from), Type::Tuple(to)) if !cells.has_nulls() => {
            same_rows.child_data(convert_members(cells, from, to, rules)?)
        }
        _ => match convert_integers(cells, to) {
            Some(values) => same_rows.add_buffer(Buffer::from_vec(values)),
            None => return convert_every_row(cells, to, rules),
        },
    };
    converted.align_buffers(true).build().ok()
}

/// It gives `None` too if a member of `to` has no source, and needs its default in each row.
fn convert_members(
    cells: Cells<'_>,
    from: &[Field],
    to: &[Field],
    rules: &Rules,
) -> Option<Vec<ArrayData>> {
    let mut members = Vec::new();
    for (index, source) in member_sources(from, to).into_iter().enumerate() {
        let source_cells = cells.child(source?);
        let member = convert(source_cells, &to[index].ty, &rules.of_child(index))?;
        members.push(member);
    }
    Some(members)
}

/// For a pair of types with no quicker way. It stops at the first row that does not convert.
fn convert_every_row(cells: Cells<'_>, to: &Type, rules: &Rules) -> Option<ArrayData> {
    let mut builder = Builder::new(to, rules);
    for row in 0..cells.len() {
        copy_row(cells, row, &mut builder).ok()?;
    }
    Some(builder.finish().into_data())
}

/// The values of an integer column in another integer type, if both have up to 64 bits and all fit.
fn convert_integers(cells: Cells<'_>, to: &Type) -> Option<Vec<u8>> {
    let range = IntegerRange::of(to)?;
    let values = cells.values();
    match cells.ty().bare() {
        Type::Int(8) => resize(values, |bytes| i8::from_le_bytes(bytes).into(), range),
        Type::Int(16) => resize(values, |bytes| i16::from_le_bytes(bytes).into(), range),
        Type::Int(32) => resize(values, |bytes| i32::from_le_bytes(bytes).into(), range),
        Type::Int(64) => resize(values, i64::from_le_bytes, range),
        Type::UInt(8) => resize(values, |bytes| u8::from_le_bytes(bytes).into(), range),
        Type::UInt(16) => resize(values, |bytes| u16::from_le_bytes(bytes).into(), range),
        Type::UInt(32) => resize(values, |bytes| u32::from_le_bytes(bytes).into(), range),
        // A number above 63 bits reads as a negative one, and must not be taken for that.
        Type::UInt(64) => resize(values, i64::from_le_bytes, range.without_negatives()),
        _ => None,
    }
}

/// Checks all values first, so that the loop which copies them has no branch.
fn resize<const SOURCE_WIDTH: usize>(
    values: &[u8],
    read: impl Fn([u8; SOURCE_WIDTH]) -> i64,
    range: IntegerRange,
) -> Option<Vec<u8>> {
    let (values, _) = values.as_chunks();
    if !values.iter().all(|bytes| range.contains(read(*bytes))) {
        return None;
    }

    let numbers = values.iter().map(|bytes| read(*bytes));
    let resized = match range.width() {
        1 => numbers.map(|number| number as u8).collect(),
        2 => numbers
            .flat_map(|number| (number as u16).to_le_bytes())
            .collect(),
        4 => numbers
            .flat_map(|number| (number as u32).to_le_bytes())
            .collect(),
        _ => numbers.flat_map(i64::to_le_bytes).collect(),
    };
    Some(resized)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::builder::Shape;
    use crate::column::Column;
    use crate::testing::{parse_type, rows_as_json};
    use crate::value::Value;

    const SCALARS: [&str; 14] = [
        "Int8",
        "Int16",
        "Int32",
        "Int64",
        "UInt8",
        "UInt16",
        "UInt32",
        "UInt64",
        "Int128",
        "Nullable(Int32)",
        "Nullable(UInt64)",
        "String",
        "Float64",
        "Decimal(9, 2)",
    ];

    /// A source and a target, in each of which `$` stands for a scalar.
    const NESTINGS: [(&str, &str); 5] = [
        ("$", "$"),
        ("Array($)", "Array($)"),
        ("Map(String, $)", "Array(Tuple(String, $))"),
        (
            "Array(Tuple(a $, b String, c Array($)))",
            "Array(Tuple(c Array($), a $))",
        ),
        ("Tuple(a $)", "Tuple(a $, missing UInt8)"),
    ];

    fn with_random_scalar(nesting: &str, rng: &mut Rng) -> Type {
        let scalar = rng.choice(SCALARS).unwrap();
        parse_type(&nesting.replace('$', scalar))
    }

    fn random_column(ty: &Type, rng: &mut Rng) -> Column {
        let mut builder = Builder::new(ty, &Rules::default());
        for _ in 0..rng.u8(..4) {
            push_random_row(&mut builder, rng);
        }
        builder.finish()
    }

    fn push_random_row(builder: &mut Builder, rng: &mut Rng) {
        if builder.ty().is_nullable() && rng.u8(..8) == 0 {
            builder.push(Value::Null).unwrap();
            return;
        }
        match builder.shape() {
            Shape::Array | Shape::Map => {
                for _ in 0..rng.u8(..3) {
                    push_random_row(builder.child(0), rng);
                }
                builder.end_row().unwrap();
            }
            Shape::Tuple => {
                for member in builder.children() {
                    push_random_row(member, rng);
                }
                builder.end_row().unwrap();
            }
            _ => push_random_number(builder, rng),
        }
    }

    /// Tries numbers at the edges of the integer types until one fits.
    fn push_random_number(builder: &mut Builder, rng: &mut Rng) {
        loop {
            let bits = rng.choice([0, 1, 2, 7, 8, 15, 16, 31, 32, 63]).unwrap();
            let magnitude = (1i128 << bits) - rng.i128(0..2);
            let sign = if rng.u8(..4) == 0 { -1 } else { 1 };
            let text = (sign * magnitude).to_string();
            if builder.push(Value::Number(text.as_bytes())).is_ok() {
                return;
            }
        }
    }

    fn shown(ty: &Type, data: Option<ArrayData>) -> Option<Vec<String>> {
        Some(rows_as_json(&Column::new(ty.clone(), data?)))
    }

    #[test]
    fn a_whole_column_converts_as_its_rows_do() {
        let mut rng = Rng::with_seed(1);
        let rules = Rules::default();
        let mut converted = 0;
        for _ in 0..5000 {
            let (from, to) = rng.choice(NESTINGS).unwrap();
            let may_be_left_to_rows = to.contains("missing");
            let from = with_random_scalar(from, &mut rng);
            let to = with_random_scalar(to, &mut rng);
            let column = random_column(&from, &mut rng);

            let by_buffer = shown(&to, convert(column.cells(), &to, &rules));
            let by_row = shown(&to, convert_every_row(column.cells(), &to, &rules));

            if by_buffer.is_some() || !may_be_left_to_rows {
                assert_eq!(by_buffer, by_row, "{from} to {to}");
            }
            converted += usize::from(by_buffer.is_some());
        }
        assert!(converted > 2000, "{converted}");
    }
}
