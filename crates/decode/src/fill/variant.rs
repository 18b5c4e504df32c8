//! Decides in which order the members of a Variant are offered an array or an object.

use weirhouse_types::{Builder, Rules, Type, Value, variant_rank};

use crate::document::source::{Source, ValueKind};
use crate::plan::key_index::KeyMatch;
use crate::plan::route::{Nesting, TupleNesting};
use crate::reject::Outcome;

/// The members that may take the next value, best first. It may leave the source anywhere.
///
/// Many types take a value of another kind, so members are ranked by how well their innermost type
/// suits the first value inside. A Tuple drops keys that it lacks, so it gets an object only if it
/// has them all, and then before any other member.
pub(super) fn members_to_try(
    source: &mut impl Source,
    variant: &Type,
    members: &[Nesting],
) -> Outcome<Vec<usize>> {
    let start = source.mark();
    let is_object = source.peek()? == ValueKind::Object;

    let mut sample = Builder::new(&Type::Dynamic(0), &Rules::default());
    push_first_value(source, &mut sample)?;
    let sample = sample.finish();
    let first_value = if sample.is_empty() {
        Value::Null
    } else {
        sample.cells().value(0)
    };

    let mut ranked = Vec::new();
    for (index, ty) in variant.children().into_iter().enumerate() {
        match &members[index] {
            Nesting::Leaf => {}
            Nesting::Tuple(tuple) if is_object => {
                source.go_to(start);
                if has_every_key(source, tuple)? {
                    ranked.push((0, index));
                }
            }
            _ => {
                if let Some(rank) = variant_rank(innermost(ty), first_value) {
                    ranked.push((rank + 1, index));
                }
            }
        }
    }
    ranked.sort_unstable();
    Ok(ranked.into_iter().map(|(_, index)| index).collect())
}

/// The type that would get the first value inside an array or an object.
fn innermost(ty: &Type) -> &Type {
    match ty.bare() {
        Type::Array(item) => innermost(item),
        Type::Map(entry) => innermost(entry.children()[1]),
        Type::Tuple(members) if members[0].name.is_empty() => innermost(&members[0].ty),
        _ => ty,
    }
}

/// Whether each key of the next object is a member of the tuple. It may leave the source anywhere.
fn has_every_key(source: &mut impl Source, tuple: &TupleNesting) -> Outcome<bool> {
    let Some(route) = &tuple.by_name else {
        return Ok(false);
    };

    let mut frame = source.enter()?;
    while source.next_member(&mut frame)? {
        if source.skip_hidden_member()? {
            continue;
        }
        if route.find(source.key()?) == KeyMatch::Unknown {
            return Ok(false);
        }
        source.skip()?;
    }
    Ok(true)
}

/// Gives `sample` the first single value that is not null, and returns whether there is one.
///
/// If there is, it stops right after that value. Otherwise it passes all of the source's next value.
fn push_first_value(source: &mut impl Source, sample: &mut Builder) -> Outcome<bool> {
    match source.peek()? {
        ValueKind::Null => source.skip()?,
        ValueKind::Text | ValueKind::OtherScalar => {
            // What is too large for the sample is left for the members to judge.
            let _ = source.push(sample);
            return Ok(true);
        }
        ValueKind::Array => {
            let mut frame = source.enter()?;
            while source.next_item(&mut frame)? {
                if push_first_value(source, sample)? {
                    return Ok(true);
                }
            }
        }
        ValueKind::Object => {
            let mut frame = source.enter()?;
            while source.next_member(&mut frame)? {
                source.key()?;
                if push_first_value(source, sample)? {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
