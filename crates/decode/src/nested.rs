//! Gives a document's arrays and objects to columns of Array, Map, Tuple and Variant.

use weirhouse_types::{Builder, Rules, Type, Value, excerpt};

use crate::fill::{Row, fill_absent, find_strange_key, twice};
use crate::route::{MapShape, Match, Route, Shape, TupleShape};
use crate::source::{Kind, Outcome, Source};

/// Gives the next value to a builder of any type.
pub(crate) fn fill(source: &mut impl Source, shape: &Shape, builder: &mut Builder) -> Outcome {
    match (shape, source.peek()?) {
        (Shape::Array(item), Kind::Array) => array(source, item, builder)?,
        (Shape::Map(map), Kind::Object) => map_of_members(source, map, builder)?,
        (Shape::Map(map), Kind::Array) => map_of_pairs(source, map, builder)?,
        (Shape::Tuple(tuple), Kind::Object) => return tuple_by_name(source, tuple, builder),
        (Shape::Tuple(tuple), Kind::Array) => tuple_by_position(source, tuple, builder)?,
        (Shape::Variant(members), Kind::Array | Kind::Object) => {
            return variant(source, members, builder);
        }
        (Shape::Array(_) | Shape::Map(_) | Shape::Tuple(_), Kind::Text) => {
            let why = "it is a string; declare a String, or reach into it with `path`";
            return Err(builder.refuse(&excerpt(source.text()?), why));
        }
        _ => return source.push(builder),
    }
    builder.end_row()
}

fn array(source: &mut impl Source, item: &Shape, builder: &mut Builder) -> Outcome {
    if builder.has_loose_members() {
        return Err(twice(""));
    }
    let mut frame = source.enter()?;
    while source.next_item(&mut frame)? {
        builder.allow_item()?;
        match item {
            Shape::Leaf => source.push(builder.child(0))?,
            _ => fill(source, item, builder.child(0))?,
        }
    }
    Ok(())
}

#[inline(never)]
fn map_of_members(source: &mut impl Source, map: &MapShape, builder: &mut Builder) -> Outcome {
    let mut frame = source.enter()?;
    while source.next_member(&mut frame)? {
        if source.skip_extra_member()? {
            continue;
        }
        builder.allow_item()?;
        let entries = builder.child(0);
        entries.child(0).push(Value::Text(source.key()?))?;
        fill(source, &map.value, entries.child(1))?;
        entries.end_row()?;
    }
    Ok(())
}

/// Kafka Connect sends a map whose keys are not strings as `[[key, value]]` in JSON, and as records of `key` and
/// `value` in Avro. A map of strings is never sent in the first way, so there such an array is something else.
#[inline(never)]
fn map_of_pairs(source: &mut impl Source, map: &MapShape, builder: &mut Builder) -> Outcome {
    let mut frame = source.enter()?;
    while source.next_item(&mut frame)? {
        let is_entry = match source.peek()? {
            Kind::Object => true,
            Kind::Array => !map.has_string_keys,
            _ => false,
        };
        if !is_entry {
            let why = "it is not an object, nor a list of objects with `key` and `value`; change the column's type";
            return Err(builder.refuse("this array", why));
        }
        builder.allow_item()?;
        fill(source, &map.entry, builder.child(0))?;
    }
    Ok(())
}

/// Unlike the others here, it also ends the row.
fn tuple_by_name(source: &mut impl Source, tuple: &TupleShape, builder: &mut Builder) -> Outcome {
    let Some(route) = &tuple.by_name else {
        return Err(builder.refuse(
            "an object",
            "an unnamed Tuple takes an array; name its members",
        ));
    };
    let row = builder.len();
    let start = source.mark();
    Row::fill(source, route, builder.children(), row)?;
    if builder.end_row_if_whole() {
        return Ok(());
    }
    for needed in 0..tuple.needed_members {
        if builder.child(needed).len() == row {
            let why = format!("it has no key {:?}", route.keys[needed].name);
            return Err(builder.refuse("this object", &why));
        }
    }
    if tuple.is_strict && builder.children().iter().all(|member| member.len() == row) {
        source.go_to(start);
        if let Some(key) = find_strange_key(source, route, &|_| true)? {
            let why = "none of its keys is a member; mend the type, or set required = false for the column";
            return Err(builder.refuse(&format!("an object with the key {key}"), why));
        }
    }
    fill_absent(builder.children(), row, |index| &route.keys[index].name)?;
    builder.end_row()
}

#[inline(never)]
fn tuple_by_position(
    source: &mut impl Source,
    tuple: &TupleShape,
    builder: &mut Builder,
) -> Outcome {
    let mut frame = source.enter()?;
    let mut count = 0;
    while source.next_item(&mut frame)? {
        match tuple.members.get(count) {
            Some(shape) => {
                let filled = fill(source, shape, builder.child(count));
                filled.map_err(|refusal| refusal.within(&builder.members()[count].name))?;
            }
            None => source.skip()?,
        }
        count += 1;
    }
    if count != tuple.members.len() {
        return Err(builder.refuse(
            &format!("an array of {count}"),
            "send one item for each member",
        ));
    }
    Ok(())
}

/// Offers an array or an object to the members that have a shape, and then as JSON text to the others.
///
/// Many types take a value of another kind, so members are tried in the order of how well their innermost type suits the
/// first value inside. A Tuple drops keys that it lacks, so it gets an object only if it has them all, and then first.
#[inline(never)]
fn variant(source: &mut impl Source, members: &[Shape], builder: &mut Builder) -> Outcome {
    let start = source.mark();
    let is_object = source.peek()? == Kind::Object;
    let mut sample = Builder::new(&Type::Dynamic(0), &Rules::default());
    push_first_value(source, &mut sample)?;
    let sample = sample.finish();
    let first_value = if sample.is_empty() {
        Value::Null
    } else {
        sample.cells().value(0)
    };
    let mut candidates = Vec::new();
    for (index, ty) in builder.ty().children().into_iter().enumerate() {
        source.go_to(start);
        let rank = match &members[index] {
            Shape::Leaf => None,
            Shape::Tuple(tuple) if is_object => has_every_key(source, tuple)?.then_some(0),
            _ => innermost(ty).rank_for(first_value).map(|rank| rank + 1),
        };
        candidates.extend(rank.map(|rank| (rank, index)));
    }
    candidates.sort_unstable();
    for (_, index) in candidates {
        source.go_to(start);
        if builder.try_member(index, |member| fill(source, &members[index], member))? {
            return Ok(());
        }
    }
    source.go_to(start);
    source.push(builder)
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

/// It leaves the source anywhere.
fn has_every_key(source: &mut impl Source, tuple: &TupleShape) -> Outcome<bool> {
    let Some(route) = &tuple.by_name else {
        return Ok(false);
    };
    let mut frame = source.enter()?;
    while source.next_member(&mut frame)? {
        if source.skip_extra_member()? {
            continue;
        }
        if matches!(route.find(source.key()?), Match::None) {
            return Ok(false);
        }
        source.skip()?;
    }
    Ok(true)
}

/// Gives `sample` the first value that is not null, and returns whether there is one. If so, it leaves the source anywhere.
fn push_first_value(source: &mut impl Source, sample: &mut Builder) -> Outcome<bool> {
    let kind = source.peek()?;
    if kind == Kind::Null {
        source.skip()?;
        return Ok(false);
    }
    if matches!(kind, Kind::Text | Kind::OtherScalar) {
        // What is too large for the sample is left to the members.
        let _ = source.push(sample);
        return Ok(true);
    }
    let mut frame = source.enter()?;
    while kind == Kind::Array && source.next_item(&mut frame)? {
        if push_first_value(source, sample)? {
            return Ok(true);
        }
    }
    while kind == Kind::Object && source.next_member(&mut frame)? {
        source.key()?;
        if push_first_value(source, sample)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fills an array column with what `route` finds in each item of the next array.
pub(crate) fn fill_each(source: &mut impl Source, route: &Route, builder: &mut Builder) -> Outcome {
    if source.peek()? != Kind::Array {
        return source.push(builder);
    }
    let mut frame = source.enter()?;
    while source.next_item(&mut frame)? {
        builder.allow_item()?;
        let row = builder.child(0).len();
        Row::fill(source, route, builder.children(), row)?;
        fill_absent(builder.children(), row, |_| "")?;
    }
    builder.end_row()
}

/// Adds to one member of a Nested column. The row is ended once all of them have come.
pub(crate) fn fill_member(
    source: &mut impl Source,
    index: usize,
    shape: &Shape,
    builder: &mut Builder,
) -> Outcome {
    let items = builder.child(0);
    if items.len() != items.child(index).len() {
        return Err(twice(""));
    }
    if source.peek()? != Kind::Array {
        // Takes a null, and refuses anything else.
        return source.push(&mut Builder::new(builder.ty(), &Default::default()));
    }
    // The longest member decides how many items there are, since the absent ones are filled to its length.
    let longest = items.children().iter().map(Builder::len).max().unwrap_or(0);
    let mut frame = source.enter()?;
    while source.next_item(&mut frame)? {
        if builder.child(0).child(index).len() >= longest {
            builder.allow_item()?;
        }
        fill(source, shape, builder.child(0).child(index))?;
    }
    Ok(())
}
