//! Leads a document's values along their routes into builders. Every structured format comes through here.

use weirhouse_types::{Builder, Refusal, Value, excerpt};

use crate::json::Json;
use crate::route::{How, Match, Route, Shape, Target};

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Text,
    OtherScalar,
    Array,
    Object,
}

/// A document read from front to back.
pub(crate) trait Source {
    /// How far an array or an object has been read.
    type Frame;

    fn position(&self) -> usize;
    /// Goes to a position at the same depth.
    fn seek(&mut self, position: usize);
    fn peek(&mut self) -> Outcome<Kind>;
    fn skip(&mut self) -> Outcome;
    /// Gives the next value to the builder whole: an array or an object as its JSON text.
    fn push(&mut self, builder: &mut Builder) -> Outcome;
    /// The next value, which is [`Kind::Text`].
    fn text(&mut self) -> Outcome<&[u8]>;
    fn enter(&mut self) -> Outcome<Self::Frame>;
    fn next_item(&mut self, frame: &mut Self::Frame) -> Outcome<bool>;
    fn next_member(&mut self, frame: &mut Self::Frame) -> Outcome<bool>;
    fn key(&mut self) -> Outcome<&[u8]>;
    /// A shortcut that takes the next key if it is this one. It may decline.
    fn eat_key(&mut self, name: &str, quoted: &[u8]) -> bool;
}

/// Fills one row of `builders`, all of which hold `row` rows.
#[inline]
pub(crate) fn row(
    source: &mut impl Source,
    route: &Route,
    builders: &mut [Builder],
    row: usize,
) -> Outcome {
    place(source, route, builders, row)?;
    fill_missing(builders, row);
    Ok(())
}

#[inline]
pub(crate) fn fill_missing(builders: &mut [Builder], row: usize) {
    builders
        .iter_mut()
        .filter(|builder| builder.len() == row)
        .for_each(Builder::push_missing);
}

#[cold]
pub(crate) fn twice(name: &str) -> Refusal {
    Refusal::new("its key is in the message twice; send it once").within(name)
}

#[inline(always)]
pub(crate) fn place(
    source: &mut impl Source,
    route: &Route,
    builders: &mut [Builder],
    row: usize,
) -> Outcome {
    match &route.targets[..] {
        [only] if route.columns.len() == 1 => target(source, only, &mut builders[only.column], row),
        _ => branch(source, route, builders, row),
    }
}

#[inline(never)]
fn branch(
    source: &mut impl Source,
    route: &Route,
    builders: &mut [Builder],
    row: usize,
) -> Outcome {
    let start = source.position();
    for each in &route.targets {
        target(source, each, &mut builders[each.column], row)?;
        source.seek(start);
    }
    below(source, route, builders, row)
}

fn below(source: &mut impl Source, route: &Route, builders: &mut [Builder], row: usize) -> Outcome {
    match source.peek()? {
        Kind::Object if !route.keys.is_empty() => members(source, route, builders, row),
        Kind::Array if !route.items.is_empty() => {
            let (mut frame, mut index) = (source.enter()?, 0);
            while source.next_item(&mut frame)? {
                match route.items.iter().find(|item| item.0 == index) {
                    Some((_, item)) => place(source, item, builders, row)?,
                    None => source.skip()?,
                }
                index += 1;
            }
            Ok(())
        }
        // A path may lead on into JSON that is held in a string.
        Kind::Text if route.columns.len() > route.targets.len() => {
            let text = source.text()?;
            match text.trim_ascii_start().first() {
                Some(b'{') if !route.keys.is_empty() => {}
                Some(b'[') if !route.items.is_empty() => {}
                _ => return Ok(()),
            }
            let mut inner = Json::inside_string(text);
            below(&mut inner, route, builders, row)?;
            inner.end()
        }
        _ => source.skip(),
    }
}

fn members(
    source: &mut impl Source,
    route: &Route,
    builders: &mut [Builder],
    row: usize,
) -> Outcome {
    let mut frame = source.enter()?;
    let mut other_case = Vec::new();
    let mut expected = 0;
    while source.next_member(&mut frame)? {
        let found = match route.keys.get(expected) {
            Some(key) if source.eat_key(&key.name, &key.quoted) => Match::Exact(expected),
            _ => route.find(source.key()?),
        };
        match found {
            Match::Exact(at) => {
                place(source, &route.keys[at].route, builders, row)?;
                expected = at + 1;
            }
            Match::OtherCase(at) => {
                other_case.push((at, source.position()));
                source.skip()?;
            }
            Match::None => source.skip()?,
        }
    }
    // A key in another letter case counts only if the exact one never came.
    if !other_case.is_empty() {
        let end = source.position();
        other_case.retain(|(at, _)| {
            route.keys[*at]
                .route
                .columns
                .iter()
                .all(|column| builders[*column].len() == row)
        });
        for (at, position) in other_case {
            source.seek(position);
            place(source, &route.keys[at].route, builders, row)?;
        }
        source.seek(end);
    }
    Ok(())
}

#[inline(always)]
fn target(source: &mut impl Source, target: &Target, builder: &mut Builder, row: usize) -> Outcome {
    if builder.len() > row {
        return Err(twice(&target.name));
    }
    let outcome = match &target.how {
        How::Whole(Shape::Leaf) => source.push(builder),
        How::Whole(shape) => value(source, shape, builder),
        How::Unread => source.skip().map(|()| builder.push_missing()),
        How::Each(route) => each(source, route, builder),
        How::Member(at, shape) => member(source, *at, shape, builder),
    };
    outcome.map_err(|refusal| refusal.within(&target.name))
}

fn each(source: &mut impl Source, route: &Route, builder: &mut Builder) -> Outcome {
    if source.peek()? != Kind::Array {
        return source.push(builder);
    }
    let mut frame = source.enter()?;
    while source.next_item(&mut frame)? {
        builder.allow_item()?;
        let at = builder.child(0).len();
        row(source, route, builder.children(), at)?;
    }
    builder.end_row()
}

/// Adds to one member of a Nested column. The row is ended once all of them have come.
fn member(source: &mut impl Source, at: usize, shape: &Shape, builder: &mut Builder) -> Outcome {
    let items = builder.child(0);
    if items.len() != items.child(at).len() {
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
        if builder.child(0).child(at).len() >= longest {
            builder.allow_item()?;
        }
        value(source, shape, builder.child(0).child(at))?;
    }
    Ok(())
}

/// Gives the next value to a builder of any type.
pub(crate) fn value(source: &mut impl Source, shape: &Shape, builder: &mut Builder) -> Outcome {
    match (shape, source.peek()?) {
        (Shape::Array(item), Kind::Array) => {
            if builder.has_loose_members() {
                return Err(twice(""));
            }
            let mut frame = source.enter()?;
            while source.next_item(&mut frame)? {
                builder.allow_item()?;
                value(source, item, builder.child(0))?;
            }
        }
        (Shape::Map(shape), Kind::Object) => {
            let mut frame = source.enter()?;
            while source.next_member(&mut frame)? {
                builder.allow_item()?;
                let entries = builder.child(0);
                entries.child(0).push(Value::Text(source.key()?))?;
                value(source, shape, entries.child(1))?;
                entries.end_row()?;
            }
        }
        (
            Shape::Tuple {
                by_name: Some(route),
                ..
            },
            Kind::Object,
        ) => {
            let at = builder.len();
            members(source, route, builder.children(), at)?;
            fill_missing(builder.children(), at);
        }
        (
            Shape::Tuple {
                by_name,
                by_position,
            },
            Kind::Array,
        ) => {
            let (mut frame, mut count, row) = (source.enter()?, 0, builder.len());
            while source.next_item(&mut frame)? {
                match (
                    by_name.as_ref().and_then(|route| route.keys.get(count)),
                    by_position.get(count),
                ) {
                    (Some(key), _) => place(source, &key.route, builder.children(), row)?,
                    (_, Some(shape)) => value(source, shape, builder.child(count))?,
                    _ => source.skip()?,
                }
                count += 1;
            }
            if count != builder.members().len() {
                return Err(builder.refuse(
                    &format!("an array of {count}"),
                    "send one item for each member",
                ));
            }
        }
        (Shape::Tuple { by_name: None, .. }, Kind::Object) => {
            return Err(builder.refuse(
                "an object",
                "an unnamed Tuple takes an array; name its members",
            ));
        }
        (Shape::Array(_) | Shape::Map(_) | Shape::Tuple { .. }, Kind::Text) => {
            let why = "it is a string; declare a String, or reach into it with `path`";
            return Err(builder.refuse(&excerpt(source.text()?), why));
        }
        _ => return source.push(builder),
    }
    builder.end_row()
}
