//! Converts a column a buffer at a time, where every row converts. `convert` has the plain way, a row at a time.

use arrow_buffer::Buffer;
use arrow_data::ArrayData;

use crate::convert::{copy, is_already, member_places};
use crate::shortcut::IntegerRange;
use crate::{Builder, Cells, Field, Rules, Type};

/// The column as `to`, or `None` if some row may not convert. The plain way then finds that row.
///
/// An array keeps its offsets and a tuple its members' buffers, so only the members that change are touched.
pub(crate) fn convert(cells: Cells<'_>, to: &Type, rules: &Rules) -> Option<ArrayData> {
    if is_already(cells, to) && *cells.data.data_type() == to.arrow() {
        return Some(cells.data.clone());
    }
    if cells.has_nulls() && !to.is_nullable() {
        return None;
    }
    let same_rows = ArrayData::builder(to.arrow())
        .len(cells.len())
        .nulls(cells.data.nulls().cloned());
    let converted = match (cells.ty.bare(), to.bare()) {
        (Type::Array(_) | Type::Map(_), Type::Array(item) | Type::Map(item)) => {
            let items = convert(cells.child(0), item, &rules.of_child(0))?;
            same_rows
                .buffers(cells.data.buffers().to_vec())
                .child_data(vec![items])
        }
        (Type::Tuple(from), Type::Tuple(to)) if !cells.has_nulls() => {
            same_rows.child_data(members(cells, from, to, rules)?)
        }
        _ => match integers(cells, to, rules) {
            Some(values) => same_rows.add_buffer(Buffer::from_vec(values)),
            None => return each_row(cells, to, rules),
        },
    };
    converted.align_buffers(true).build().ok()
}

fn members(
    cells: Cells<'_>,
    from: &[Field],
    to: &[Field],
    rules: &Rules,
) -> Option<Vec<ArrayData>> {
    let mut members = Vec::new();
    for (index, place) in member_places(from, to).into_iter().enumerate() {
        members.push(convert(
            cells.child(place?),
            &to[index].ty,
            &rules.of_child(index),
        )?);
    }
    Some(members)
}

fn each_row(cells: Cells<'_>, to: &Type, rules: &Rules) -> Option<ArrayData> {
    let mut builder = Builder::new(to, rules);
    for row in 0..cells.len() {
        copy(cells, row, &mut builder).ok()?;
    }
    Some(builder.finish().data)
}

/// The values of an integer column in another integer type, if all fit.
fn integers(cells: Cells<'_>, to: &Type, rules: &Rules) -> Option<Vec<u8>> {
    let range = IntegerRange::of(to).filter(|_| rules.base64.is_none())?;
    let values = cells.values();
    match cells.ty.bare() {
        Type::Int(8) => resized(values, |bytes| i8::from_le_bytes(bytes).into(), range),
        Type::Int(16) => resized(values, |bytes| i16::from_le_bytes(bytes).into(), range),
        Type::Int(32) => resized(values, |bytes| i32::from_le_bytes(bytes).into(), range),
        Type::Int(64) => resized(values, i64::from_le_bytes, range),
        Type::UInt(8) => resized(values, |bytes| u8::from_le_bytes(bytes).into(), range),
        Type::UInt(16) => resized(values, |bytes| u16::from_le_bytes(bytes).into(), range),
        Type::UInt(32) => resized(values, |bytes| u32::from_le_bytes(bytes).into(), range),
        // A number above 63 bits reads as a negative one.
        Type::UInt(64) => resized(
            values,
            i64::from_le_bytes,
            IntegerRange { least: 0, ..range },
        ),
        _ => None,
    }
}

fn resized<const WIDTH: usize>(
    values: &[u8],
    read: impl Fn([u8; WIDTH]) -> i64,
    range: IntegerRange,
) -> Option<Vec<u8>> {
    let numbers = || values.as_chunks().0.iter().map(|bytes| read(*bytes));
    if !numbers().all(|number| (range.least..=range.most).contains(&number)) {
        return None;
    }
    Some(match range.width {
        1 => numbers().map(|number| number as u8).collect(),
        2 => numbers()
            .flat_map(|number| (number as u16).to_le_bytes())
            .collect(),
        4 => numbers()
            .flat_map(|number| (number as u32).to_le_bytes())
            .collect(),
        _ => numbers().flat_map(i64::to_le_bytes).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Shape, Value};

    fn push_random(builder: &mut Builder, rng: &mut fastrand::Rng) {
        if builder.ty().is_nullable() && rng.u8(..8) == 0 {
            return builder.push(Value::Null).unwrap();
        }
        match builder.shape() {
            Shape::Array | Shape::Map => {
                for _ in 0..rng.u8(..3) {
                    push_random(builder.child(0), rng);
                }
            }
            Shape::Tuple => {
                for member in builder.children() {
                    push_random(member, rng);
                }
            }
            _ => loop {
                let magnitude = (1i128 << rng.choice([0, 1, 2, 7, 8, 15, 16, 31, 32, 63]).unwrap())
                    - rng.i128(0..2);
                let number = if rng.u8(..4) == 0 {
                    -magnitude
                } else {
                    magnitude
                };
                if builder
                    .push(Value::Number(number.to_string().as_bytes()))
                    .is_ok()
                {
                    return;
                }
            },
        }
        builder.end_row().unwrap();
    }

    fn shown(ty: &Type, data: Option<ArrayData>) -> Option<String> {
        let column = Column {
            ty: ty.clone(),
            data: data?,
        };
        let mut json = Vec::new();
        for row in 0..column.len() {
            column.cells().write_json(row, &mut json);
        }
        Some(String::from_utf8(json).unwrap())
    }

    #[test]
    fn a_whole_column_converts_as_its_rows_do() {
        let leaves = [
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
        let nestings = [
            ("$", "$"),
            ("Array($)", "Array($)"),
            ("Map(String, $)", "Array(Tuple(String, $))"),
            (
                "Array(Tuple(a $, b String, c Array($)))",
                "Array(Tuple(c Array($), a $))",
            ),
            ("Tuple(a $)", "Tuple(a $, missing UInt8)"),
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let rules = Rules::default();
        let mut converted = 0;
        for _ in 0..5000 {
            let (from, to) = rng.choice(nestings).unwrap();
            let is_left_to_rows = to.contains("missing");
            let from: Type = from
                .replace('$', rng.choice(leaves).unwrap())
                .parse()
                .unwrap();
            let to: Type = to
                .replace('$', rng.choice(leaves).unwrap())
                .parse()
                .unwrap();
            let mut builder = Builder::new(&from, &rules);
            for _ in 0..rng.u8(..4) {
                push_random(&mut builder, &mut rng);
            }
            let column = builder.finish();

            let whole = shown(&to, convert(column.cells(), &to, &rules));
            if whole.is_some() || !is_left_to_rows {
                assert_eq!(
                    whole,
                    shown(&to, each_row(column.cells(), &to, &rules)),
                    "{from} to {to}"
                );
            }
            converted += usize::from(whole.is_some());
        }
        assert!(converted > 2000, "{converted}");
    }
}
