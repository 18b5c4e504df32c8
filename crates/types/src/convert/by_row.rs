//! Converts one row, by pushing it to a builder. This defines what every conversion gives.

use super::compatibility::{Strictness, check_convertible, member_sources};
use crate::builder::{Builder, Shape};
use crate::column::Cells;
use crate::rule_error::RuleError;
use crate::schema::{Field, Type};
use crate::value::Value;
use crate::value_error::ValueError;

/// Adds one row to `builder`, which may hold part of it after an error.
pub(super) fn copy_row(
    cells: Cells<'_>,
    row: usize,
    builder: &mut Builder,
) -> Result<(), ValueError> {
    if cells.is_null(row) {
        return copy_null(builder);
    }

    let from = cells.ty().bare();
    if matches!(from, Type::Variant(_))
        && let Some((_, member)) = cells.chosen_member(row)
    {
        return copy_row(member, row, builder);
    }
    if builder.shape() == Shape::Variant && try_copy_to_member(cells, row, builder)? {
        return Ok(());
    }

    match (from, builder.shape()) {
        (Type::Array(_) | Type::Map(_), Shape::Array | Shape::Map) => {
            for item in cells.span(row) {
                copy_row(cells.child(0), item, builder.child(0))?;
            }
            builder.end_row()
        }
        (Type::Tuple(members), Shape::Tuple) => copy_tuple(cells, members, row, builder),
        (Type::Array(_) | Type::Map(_) | Type::Tuple(_), _) => {
            let mut json = Vec::new();
            cells.write_json(row, &mut json);
            builder.push(Value::Json(&json))
        }
        _ => builder.push(cells.value(row)),
    }
}

/// Unlike a null in a message, a NULL in a column never becomes a default.
fn copy_null(builder: &mut Builder) -> Result<(), ValueError> {
    let to = builder.ty();
    if !to.is_nullable() {
        return Err(ValueError::bad_value(
            to,
            "NULL",
            RuleError::NullInConversion,
        ));
    }
    builder.push(Value::Null)
}

fn copy_tuple(
    cells: Cells<'_>,
    source_members: &[Field],
    row: usize,
    tuple: &mut Builder,
) -> Result<(), ValueError> {
    let sources = member_sources(source_members, tuple.members());
    for (index, source) in sources.into_iter().enumerate() {
        let Some(source) = source else {
            tuple.child(index).push_missing();
            continue;
        };
        if let Err(error) = copy_row(cells.child(source), row, tuple.child(index)) {
            return Err(error.within(&tuple.members()[index].name));
        }
    }
    tuple.end_row()
}

/// Gives a Variant's row to its member of the same type, or else to an array, a map or a tuple that
/// takes it. It returns `false` if the member must be chosen by the value instead.
fn try_copy_to_member(
    cells: Cells<'_>,
    row: usize,
    variant: &mut Builder,
) -> Result<bool, ValueError> {
    let from = cells.ty();
    // A plugin or a String column gives text for values of any type, so that type says nothing.
    let is_text = *from.bare() == Type::String;

    let mut candidates = Vec::new();
    for (index, member) in variant.ty().children().into_iter().enumerate() {
        if !is_text && member.bare() == from.bare() {
            candidates.insert(0, index);
        } else if !member.children().is_empty()
            && check_convertible(from, member, Strictness::Parse).is_ok()
        {
            candidates.push(index);
        }
    }

    for index in candidates {
        if variant.try_member(index, |member| copy_row(cells, row, member))? {
            return Ok(true);
        }
    }
    Ok(false)
}
