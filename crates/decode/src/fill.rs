//! Leads a document's values along their routes into the columns of one row. Every structured format comes through here.

use std::collections::BTreeMap;

use weirhouse_types::{Builder, Refusal, excerpt};

use crate::json::Json;
use crate::nested;
use crate::route::{How, Match, Route, Shape, Target};
use crate::source::{Kind, Mark, Outcome, Source};

/// One row of a stream, or of a tuple, while its values are found.
pub(crate) struct Row<'a> {
    builders: &'a mut [Builder],
    /// How many rows each builder held before.
    index: usize,
    /// The columns that have a value from a fallback route, which a value at their own place replaces.
    fallbacks: Vec<usize>,
    /// Why a column found nothing at the first of its places. It counts only if the column finds nothing at all.
    /// Few rows have any, and even an empty map takes time to drop.
    doubts: Option<BTreeMap<usize, Refusal>>,
}

#[cold]
pub(crate) fn twice(name: &str) -> Refusal {
    Refusal::new("its key is in the message twice; send it once").within(name)
}

/// Gives each builder that still holds `row` rows what a missing key gives. `name` names a builder by its index.
#[inline]
pub(crate) fn fill_absent<'a>(
    builders: &mut [Builder],
    row: usize,
    name: impl Fn(usize) -> &'a str,
) -> Outcome {
    for (index, builder) in builders.iter_mut().enumerate() {
        if builder.len() == row {
            builder
                .push_absent()
                .map_err(|refusal| refusal.within(name(index)))?;
        }
    }
    Ok(())
}

impl<'a> Row<'a> {
    /// Gives the source's next value to the builders that `route` leads to. They all hold `index` rows.
    ///
    /// Most objects have the columns' keys and no others, in the columns' order. So it expects just that, and begins
    /// to keep track of fallbacks and doubts only at the first member that is different.
    #[inline(always)]
    pub fn fill<S: Source>(
        source: &mut S,
        route: &Route,
        builders: &'a mut [Builder],
        index: usize,
    ) -> Outcome {
        if !route.wants_only_members()
            || source.peek()? != Kind::Object
            || source.branch_name().is_some()
        {
            return Self::with(builders, index, |row| row.place(source, route));
        }
        let mut frame = source.enter()?;
        let usual_keys = route.usual_keys();
        let mut expected = 0;
        while source.next_member(&mut frame)? {
            let next = usual_keys.get(expected);
            let Some(key) = next.filter(|key| source.eat_key(&key.name, &key.quoted)) else {
                return Self::with(builders, index, |row| {
                    row.members_from(source, route, frame, expected)
                });
            };
            let builder = &mut builders[key.column];
            let target = || &route.keys[expected].route.targets[0];
            if key.is_leaf {
                source
                    .push(builder)
                    .map_err(|refusal| refusal.within(&target().name))?;
            } else {
                push_nested(source, target(), builder)?;
            }
            expected += 1;
        }
        Ok(())
    }

    /// Has `fill` find the row's values, and then judges the doubts.
    #[inline(never)]
    fn with(
        builders: &'a mut [Builder],
        index: usize,
        fill: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let mut row = Self {
            builders,
            index,
            fallbacks: Vec::new(),
            doubts: None,
        };
        fill(&mut row)?;
        if row.doubts.is_none() {
            return Ok(());
        }
        row.first_doubt_that_stands()
    }

    #[cold]
    fn first_doubt_that_stands(self) -> Outcome {
        for (column, refusal) in self.doubts.unwrap_or_default() {
            if self.builders[column].len() == self.index {
                return Err(refusal);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn place(&mut self, source: &mut impl Source, route: &Route) -> Outcome {
        match route.only_target() {
            Some(target) => self.target(source, target),
            None => self.branch(source, route),
        }
    }

    /// For a place that several columns want, or that is on the way to one.
    #[inline(never)]
    fn branch(&mut self, source: &mut impl Source, route: &Route) -> Outcome {
        let kind = source.peek()?;
        let start = source.mark();
        let mut is_read = false;
        for target in &route.targets {
            // An object holds a Nested's members as arrays, and each has a route of its own.
            if !(kind == Kind::Object && matches!(target.how, How::Nested(_))) {
                source.go_to(start);
                self.target(source, target)?;
                is_read = true;
            }
        }
        if is_read && !route.goes_on_in(kind) {
            return Ok(());
        }
        source.go_to(start);
        self.below(source, route)
    }

    fn below(&mut self, source: &mut impl Source, route: &Route) -> Outcome {
        let kind = source.peek()?;
        if kind == Kind::Text && route.leads_into_strings {
            let start = source.mark();
            let text = source.text()?;
            let holds_next_step = match text.trim_ascii_start().first() {
                Some(b'{') => !route.keys.is_empty(),
                Some(b'[') => !route.items.is_empty(),
                _ => false,
            };
            if holds_next_step {
                let mut inner = Json::inside_string(text);
                self.below(&mut inner, route)?;
                return inner.end();
            }
            source.go_to(start);
        }
        if route.is_blocked_by(kind) {
            self.doubt_shape(source, route, kind)?;
        }
        match kind {
            Kind::Object if !route.keys.is_empty() => self.members(source, route),
            Kind::Array if !route.items.is_empty() => self.items(source, route),
            _ => source.skip(),
        }
    }

    /// Notes the columns whose path cannot go on into the next value. An empty value is only a missing one.
    #[cold]
    fn doubt_shape(&mut self, source: &mut impl Source, route: &Route, kind: Kind) -> Outcome {
        let start = source.mark();
        let found = describe_unless_empty(source, kind)?;
        source.go_to(start);
        let Some(found) = found else {
            return Ok(());
        };
        let doubts = self.doubts.get_or_insert_default();
        for expectation in route
            .expectations
            .iter()
            .filter(|expectation| !expectation.takes(kind))
        {
            if doubts.contains_key(&expectation.column) {
                continue;
            }
            let wanted = if expectation.takes_object {
                "an object"
            } else {
                "an array"
            };
            let cause = match source.unresolved_reason() {
                Some(reason) => reason.to_owned(),
                None => format!(
                    "its path meets {found} where it needs {wanted}; mend the `path`, or set required = false for the column"
                ),
            };
            doubts.insert(
                expectation.column,
                Refusal::new(cause).within(&expectation.name),
            );
        }
        Ok(())
    }

    fn items(&mut self, source: &mut impl Source, route: &Route) -> Outcome {
        let mut frame = source.enter()?;
        let mut index = 0;
        while source.next_item(&mut frame)? {
            match route.items.iter().find(|item| item.0 == index) {
                Some((_, item)) => self.place(source, item)?,
                None => source.skip()?,
            }
            index += 1;
        }
        Ok(())
    }

    fn members(&mut self, source: &mut impl Source, route: &Route) -> Outcome {
        if let Some(key) = source
            .branch_name()
            .and_then(|name| route.find(name.as_bytes()).exact())
        {
            let start = source.mark();
            self.branch(source, &route.keys[key].route)?;
            source.go_to(start);
        }
        let mut frame = source.enter()?;
        if !source.next_member(&mut frame)? {
            return Ok(());
        }
        self.members_from(source, route, frame, 0)
    }

    /// Takes the rest of an object, one of whose keys is next. It is likely the route's key `expected`.
    fn members_from<S: Source>(
        &mut self,
        source: &mut S,
        route: &Route,
        mut frame: S::Frame,
        mut expected: usize,
    ) -> Outcome {
        let mut other_case = Vec::new();
        loop {
            let found = match route.keys.get(expected) {
                Some(key) if source.eat_key(&key.name, &key.quoted) => Match::Exact(expected),
                _ => route.find(source.key()?),
            };
            match found {
                Match::Exact(key) => {
                    self.place(source, &route.keys[key].route)?;
                    expected = key + 1;
                }
                Match::OtherCase(key) => {
                    other_case.push((key, source.mark()));
                    source.skip()?;
                }
                Match::None => source.skip()?,
            }
            if !source.next_member(&mut frame)? {
                break;
            }
        }
        if other_case.is_empty() {
            return Ok(());
        }
        self.members_in_other_case(source, route, other_case)
    }

    /// A key in another letter case counts only if the exact one never came.
    #[inline(never)]
    fn members_in_other_case(
        &mut self,
        source: &mut impl Source,
        route: &Route,
        mut members: Vec<(usize, Mark)>,
    ) -> Outcome {
        let end = source.mark();
        members.retain(|(key, _)| {
            let is_open = |column: &usize| {
                self.builders[*column].len() == self.index || self.fallbacks.contains(column)
            };
            route.keys[*key].route.own_columns.iter().all(is_open)
        });
        for (key, mark) in members {
            source.go_to(mark);
            self.place(source, &route.keys[key].route)?;
        }
        source.go_to(end);
        Ok(())
    }

    #[inline(always)]
    fn target(&mut self, source: &mut impl Source, target: &Target) -> Outcome {
        let builder = &mut self.builders[target.column];
        if builder.len() > self.index || target.is_fallback {
            return self.contested_target(source, target);
        }
        push(source, target, builder)
    }

    /// For a fallback, and for a column that has a value already.
    #[inline(never)]
    fn contested_target(&mut self, source: &mut impl Source, target: &Target) -> Outcome {
        let builder = &mut self.builders[target.column];
        if !target.is_fallback {
            if !self.fallbacks.contains(&target.column) {
                return Err(twice(&target.name));
            }
            self.fallbacks.retain(|column| *column != target.column);
            builder.truncate(self.index);
            return push(source, target, builder);
        }
        if builder.len() > self.index {
            return source.skip();
        }
        let start = source.mark();
        let Err(refusal) = push(source, target, builder) else {
            self.fallbacks.push(target.column);
            return Ok(());
        };
        builder.truncate(self.index);
        let doubts = self.doubts.get_or_insert_default();
        doubts.entry(target.column).or_insert(refusal);
        source.go_to(start);
        source.skip()
    }
}

#[inline(always)]
fn push(source: &mut impl Source, target: &Target, builder: &mut Builder) -> Outcome {
    if !matches!(target.how, How::Whole(Shape::Leaf)) {
        return push_nested(source, target, builder);
    }
    source
        .push(builder)
        .map_err(|refusal| refusal.within(&target.name))
}

#[inline(always)]
fn push_nested(source: &mut impl Source, target: &Target, builder: &mut Builder) -> Outcome {
    let outcome = match &target.how {
        How::Whole(shape) | How::Nested(shape) => nested::fill(source, shape, builder),
        How::Unread => source.skip().map(|()| builder.push_missing()),
        How::Each(route) => nested::fill_each(source, route, builder),
        How::Member(index, shape) => nested::fill_member(source, *index, shape, builder),
    };
    outcome.map_err(|refusal| refusal.within(&target.name))
}

/// It leaves the source anywhere.
fn describe_unless_empty(source: &mut impl Source, kind: Kind) -> Outcome<Option<String>> {
    let (description, has_content) = match kind {
        Kind::Null => return Ok(None),
        Kind::OtherScalar => ("a single value".into(), true),
        Kind::Text => {
            let text = source.text()?;
            (
                format!("the string {}", excerpt(text)),
                !matches!(text, b"" | b"null" | b"[]" | b"{}"),
            )
        }
        Kind::Array => {
            let mut frame = source.enter()?;
            ("an array".into(), source.next_item(&mut frame)?)
        }
        Kind::Object => {
            let mut frame = source.enter()?;
            ("an object".into(), source.next_member(&mut frame)?)
        }
    };
    Ok(has_content.then_some(description))
}

/// Looks again at a value that filled nothing, for an object that has keys and none that its route knows.
///
/// It returns that object's first key. Objects further in count only where `is_missed` holds for a column below them.
#[cold]
pub(crate) fn find_strange_key(
    source: &mut impl Source,
    route: &Route,
    is_missed: &impl Fn(usize) -> bool,
) -> Outcome<Option<String>> {
    if source.peek()? != Kind::Object || route.keys.is_empty() || source.is_partial() {
        source.skip()?;
        return Ok(None);
    }
    let mut first_unknown = None;
    let mut has_known = false;
    let mut further_in = None;
    let mut frame = source.enter()?;
    while source.next_member(&mut frame)? {
        let key = source.key()?;
        let (Match::Exact(index) | Match::OtherCase(index)) = route.find(key) else {
            first_unknown.get_or_insert_with(|| excerpt(key));
            source.skip()?;
            continue;
        };
        let inner = &route.keys[index].route;
        has_known |= !inner.own_columns.is_empty();
        let strange = find_strange_key(source, inner, is_missed)?;
        if inner.targets.is_empty() && inner.own_columns.iter().any(|column| is_missed(*column)) {
            further_in = further_in.or(strange);
        }
        if inner.own_columns.is_empty() {
            first_unknown.get_or_insert_with(|| excerpt(route.keys[index].name.as_bytes()));
        }
    }
    Ok(if has_known { further_in } else { first_unknown })
}
