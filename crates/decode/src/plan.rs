//! Makes the routes to a value's or a key's columns.

use weirhouse_types::{Field, Type};

use crate::SpecError;
use crate::columns::PartColumn;
use crate::path::{Step, groupings};
use crate::route::{How, Route, Shape, Target};

/// The ordinary columns of a value or a key, and the way to each.
#[derive(Default)]
pub(crate) struct Plan {
    pub fields: Vec<Field>,
    pub shapes: Vec<Shape>,
    pub route: Route,
    /// The Nested columns, whose members may come as arrays of their own.
    pub nested: Vec<usize>,
    /// For each column, whether a missing value would pass for a real zero, and the config does not accept that.
    pub minds_absence: Vec<bool>,
    /// Whether a message may fill none of the columns.
    pub is_lenient: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("a path with [*] gives an array, so declare it Array({0})")]
struct NotAnArray(Type);

/// What a route ends in.
#[derive(Clone, Copy)]
struct Destination<'a> {
    column: usize,
    field: &'a Field,
    is_nested: bool,
    /// False for a String that no view reads.
    is_built: bool,
    is_lenient: bool,
    is_fallback: bool,
}

impl Plan {
    /// `read` says which of the columns some view reads.
    pub fn new(columns: &[PartColumn], read: &[bool], is_lenient: bool) -> Result<Self, SpecError> {
        let mut plan = Self {
            is_lenient,
            ..Self::default()
        };
        let mut destinations = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            plan.fields.push(column.field.clone());
            plan.shapes
                .push(Shape::of(&column.field.ty, column.is_lenient));
            plan.minds_absence.push(column.minds_absence());
            destinations.push(Destination {
                column: index,
                field: &column.field,
                is_nested: column.nested,
                is_built: read[index] || column.rules.base64.is_some() || column.rules.required,
                is_lenient: column.is_lenient,
                is_fallback: false,
            });
        }
        // The columns' own keys come first and in order, since a message is expected to have them so.
        for (column, destination) in columns.iter().zip(&destinations) {
            for steps in &column.places.own {
                add(&mut plan.route, steps, *destination).map_err(|error| {
                    SpecError::new(&["column", &column.field.name, "path"], error)
                })?;
            }
        }
        for (column, destination) in columns.iter().zip(&destinations) {
            if column.nested {
                plan.nested.push(destination.column);
                add_members(&mut plan.route, *destination);
            } else if !column.is_lenient {
                let spares_taken_values = !column.places.is_from_path || !column.minds_absence();
                for steps in &column.places.own {
                    expect(&mut plan.route, steps, *destination, spares_taken_values);
                }
            }
        }
        for (column, destination) in columns.iter().zip(&destinations) {
            let fallback = Destination {
                is_fallback: true,
                is_nested: false,
                ..*destination
            };
            let mut fallbacks = column.places.fallbacks.clone();
            if column.places.takes_camel_case
                && let Some(step) = plan.route.camel_case_step(&column.field.name)
            {
                fallbacks.push(vec![step]);
            }
            for steps in &fallbacks {
                add(&mut plan.route, steps, fallback)
                    .map_err(|error| SpecError::new(&["column", &column.field.name], error))?;
            }
        }
        Ok(plan)
    }

    /// The first column that minds being absent, and that `is_found` does not have.
    pub fn first_missed(&self, is_found: &[bool]) -> Option<&Field> {
        let column = (0..self.fields.len())
            .find(|column| self.minds_absence[*column] && !is_found[*column])?;
        Some(&self.fields[column])
    }
}

/// The steps with each bare number as an index, and as a key.
///
/// Each such number doubles the routes, so where there are more than two, the first ones are only indexes.
fn readings(steps: &[Step]) -> Vec<Vec<Step>> {
    let mut readings = vec![Vec::new()];
    let mut numbers_left = steps
        .iter()
        .filter(|step| matches!(step, Step::KeyOrIndex(_)))
        .count();
    for step in steps {
        let mut choices = vec![step.clone()];
        if let Step::KeyOrIndex(index) = *step {
            choices = vec![Step::Index(index)];
            if numbers_left <= 2 {
                choices.push(Step::Key(index.to_string()));
            }
            numbers_left -= 1;
        }
        let mut longer = Vec::new();
        for reading in &readings {
            for choice in &choices {
                longer.push([reading.as_slice(), std::slice::from_ref(choice)].concat());
            }
        }
        readings = longer;
    }
    readings
}

/// The steps before the first `[*]`, and those after it, if there is one.
fn split_at_each(steps: &[Step]) -> (&[Step], Option<&[Step]>) {
    match steps.iter().position(|step| *step == Step::Each) {
        Some(each) => (&steps[..each], Some(&steps[each + 1..])),
        None => (steps, None),
    }
}

fn add(route: &mut Route, steps: &[Step], destination: Destination<'_>) -> Result<(), NotAnArray> {
    let (to_value, in_each_item) = split_at_each(steps);
    for reading in readings(to_value) {
        let target = Target {
            column: destination.column,
            name: destination.field.name.clone(),
            how: how(in_each_item, destination)?,
            is_fallback: destination.is_fallback,
        };
        route.add(&reading, target);
    }
    Ok(())
}

fn how(in_each_item: Option<&[Step]>, destination: Destination<'_>) -> Result<How, NotAnArray> {
    let ty = &destination.field.ty;
    match (in_each_item, ty.bare()) {
        (None, Type::String) if !destination.is_built => Ok(How::Unread),
        (None, _) if destination.is_nested => {
            Ok(How::Nested(Shape::of(ty, destination.is_lenient)))
        }
        (None, _) => Ok(How::Whole(Shape::of(ty, destination.is_lenient))),
        (Some(steps), Type::Array(item)) => {
            let item = Destination {
                column: 0,
                field: &Field::new("", (**item).clone()),
                is_nested: false,
                is_built: true,
                is_lenient: destination.is_lenient,
                is_fallback: false,
            };
            let mut route = Route::default();
            add(&mut route, steps, item)?;
            if !item.is_lenient {
                expect(&mut route, steps, item, false);
            }
            Ok(How::Each(route.into()))
        }
        (Some(_), other) => Err(NotAnArray(other.clone())),
    }
}

fn expect(
    route: &mut Route,
    steps: &[Step],
    destination: Destination<'_>,
    spares_taken_values: bool,
) {
    let (to_value, _) = split_at_each(steps);
    for reading in readings(to_value) {
        route.expect(
            &reading,
            destination.column,
            &destination.field.name,
            spares_taken_values,
        );
    }
}

/// A member of the Nested `n` may come as an array under the key `n.a`, or under `a` in an object `n`.
fn add_members(route: &mut Route, nested: Destination<'_>) {
    let members = nested.field.ty.nested_members().unwrap_or_default();
    for (index, member) in members.iter().enumerate() {
        let name = format!("{}.{}", nested.field.name, member.name);
        let shape = Shape::of(&member.ty, nested.is_lenient);
        for steps in groupings(&Vec::from_iter(name.split('.')), ".") {
            let target = Target {
                column: nested.column,
                name: name.clone(),
                how: How::Member(index, shape.clone()),
                is_fallback: false,
            };
            route.add(&steps, target);
        }
    }
}
