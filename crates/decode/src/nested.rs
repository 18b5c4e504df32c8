//! Gives a document's arrays and objects to columns of Array, Map, Tuple and Variant.

use weirhouse_types::{Builder, Type, Value, excerpt};

use crate::fill::{Row, fill_absent, find_strange_key, twice};
use crate::route::{MapShape, Route, Shape, TupleShape};
use crate::source::{Kind, Outcome, Source};

/// Gives the next value to a builder of any type.
pub(crate) fn fill(source: &mut impl Source, shape: &Shape, builder: &mut Builder) -> Outcome {
    match (shape, source.peek()?) {
        (Shape::Array(item), Kind::Array) => array(source, item, builder)?,
        (Shape::Map(map), Kind::Object) => map_of_members(source, map, builder)?,
        (Shape::Map(map), Kind::Array) => map_of_pairs(source, map, builder)?,
        (Shape::Tuple(tuple), Kind::Object) => tuple_by_name(source, tuple, builder)?,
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
        fill(source, item, builder.child(0))?;
    }
    Ok(())
}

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
    fill_absent(builder.children(), row, |index| &route.keys[index].name)
}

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

/// Offers an array or an object to each member that has a shape, and then as JSON text to the others.
///
/// A String takes any value and a number takes its own spelling in quotes, so members are tried in the order of how
/// well their innermost type suits the first value inside.
fn variant(source: &mut impl Source, members: &[Shape], builder: &mut Builder) -> Outcome {
    let start = source.mark();
    let holds_text = first_value_is_text(source)?;
    let mut candidates = Vec::new();
    for (index, ty) in builder.ty().children().into_iter().enumerate() {
        if !matches!(members[index], Shape::Leaf) {
            candidates.push((rank(ty, holds_text), index));
        }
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

/// Lower is better.
fn rank(ty: &Type, holds_text: bool) -> u8 {
    match ty.bare() {
        Type::Array(item) => rank(item, holds_text),
        Type::Map(entry) => rank(entry.children()[1], holds_text),
        Type::Tuple(_) => 0,
        Type::String if holds_text => 2,
        Type::String => 4,
        other if other.is_number() && holds_text => 3,
        Type::Int(_) | Type::UInt(_) => 1,
        _ if holds_text => 1,
        _ => 2,
    }
}

/// It leaves the source anywhere.
fn first_value_is_text(source: &mut impl Source) -> Outcome<bool> {
    loop {
        let kind = source.peek()?;
        if !matches!(kind, Kind::Array | Kind::Object) {
            return Ok(kind == Kind::Text);
        }
        let mut frame = source.enter()?;
        if kind == Kind::Array && source.next_item(&mut frame)? {
            continue;
        }
        if kind == Kind::Array || !source.next_member(&mut frame)? {
            return Ok(false);
        }
        source.key()?;
    }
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
