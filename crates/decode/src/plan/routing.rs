//! Merges the places of a value's or a key's columns into one tree of routes.

use weirhouse_types::{Field, Type};

use super::column::DecodedColumn;
use super::nesting::nesting_of;
use super::places::groupings;
use super::route::{FillMode, Nesting, PathCheck, Route, Target};
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::path::Step;

/// Each bare number in a path doubles its routes, so only this many of the last may also be keys.
const MAX_AMBIGUOUS_NUMBERS: usize = 2;

/// The columns of a value or a key, and the way to each. A column goes by its index.
pub(crate) struct Plan {
    fields: Vec<Field>,
    nestings: Vec<Nesting>,
    route: Route,
    nested_columns: Vec<usize>,
    minds_absence: Vec<bool>,
    is_lenient: bool,
}

impl Plan {
    /// `is_read` says which of the columns some view reads.
    pub(crate) fn new(
        columns: &[DecodedColumn],
        is_read: &[bool],
        is_lenient: bool,
    ) -> Result<Self, SpecError> {
        let mut plan = Self {
            fields: Vec::new(),
            nestings: Vec::new(),
            route: route_to(columns, is_read)?,
            nested_columns: Vec::new(),
            minds_absence: Vec::new(),
            is_lenient,
        };
        for (index, column) in columns.iter().enumerate() {
            let nesting = nesting_of(&column.field().ty, column.is_lenient());
            plan.fields.push(column.field().clone());
            plan.nestings.push(nesting);
            plan.minds_absence.push(column.minds_absence());
            if column.is_nested() {
                plan.nested_columns.push(index);
            }
        }
        Ok(plan)
    }

    #[inline]
    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    #[inline]
    pub(crate) fn name(&self, column: usize) -> &str {
        &self.fields[column].name
    }

    #[inline]
    pub(crate) fn nesting(&self, column: usize) -> &Nesting {
        &self.nestings[column]
    }

    /// The route from the top of a document.
    #[inline]
    pub(crate) fn route(&self) -> &Route {
        &self.route
    }

    /// The Nested columns, whose members may come as arrays of their own.
    #[inline]
    pub(crate) fn nested_columns(&self) -> &[usize] {
        &self.nested_columns
    }

    /// Whether a message may fill none of the columns.
    #[inline]
    pub(crate) fn is_lenient(&self) -> bool {
        self.is_lenient
    }

    /// Whether a missing value would pass for a real zero, and the config does not accept that.
    pub(crate) fn minds_absence(&self, column: usize) -> bool {
        self.minds_absence[column]
    }

    /// The name of the first column that minds being absent, and that `is_found` does not have.
    pub(crate) fn first_missed(&self, is_found: &[bool]) -> Option<&str> {
        let is_missed = |column: &usize| self.minds_absence[*column] && !is_found[*column];
        let column = (0..self.fields.len()).find(is_missed)?;
        Some(self.name(column))
    }
}

/// Makes the tree in three passes over the columns, whose order matters.
///
/// Primary places come first, so that the keys are in the order in which a message is expected to
/// have them. Checks come next, since they depend on which values are stored. Fallbacks come last,
/// so that a name in camel case takes no key that is another column's own.
fn route_to(columns: &[DecodedColumn], is_read: &[bool]) -> Result<Route, SpecError> {
    let destination = |index: usize| Destination::new(index, &columns[index], is_read[index]);
    let mut route = Route::default();

    for (index, column) in columns.iter().enumerate() {
        for steps in &column.places().primary {
            add_targets(&mut route, steps, destination(index))
                .map_err(|kind| SpecError::new(&["column", &column.field().name, "path"], kind))?;
        }
    }

    for (index, column) in columns.iter().enumerate() {
        if column.is_nested() {
            add_nested_members(&mut route, destination(index));
        } else if !column.is_lenient() {
            for steps in &column.places().primary {
                add_expectations(&mut route, steps, destination(index), path_check(column));
            }
        }
    }

    for (index, column) in columns.iter().enumerate() {
        add_fallbacks(&mut route, column, destination(index))
            .map_err(|kind| SpecError::new(&["column", &column.field().name], kind))?;
    }
    Ok(route)
}

/// The column in which a path ends.
#[derive(Clone, Copy)]
struct Destination<'a> {
    column: usize,
    field: &'a Field,
    is_nested: bool,
    /// Whether its values are needed: a view reads them, or a rule could refuse one.
    needs_values: bool,
    is_lenient: bool,
    is_fallback: bool,
}

impl<'a> Destination<'a> {
    fn new(index: usize, column: &'a DecodedColumn, is_read: bool) -> Self {
        let rules = column.rules();
        Self {
            column: index,
            field: column.field(),
            is_nested: column.is_nested(),
            needs_values: is_read || rules.base64.is_some() || rules.required,
            is_lenient: column.is_lenient(),
            is_fallback: false,
        }
    }
}

fn path_check(column: &DecodedColumn) -> PathCheck {
    if column.has_path() && column.minds_absence() {
        PathCheck::Always
    } else {
        PathCheck::UnlessValueIsStored
    }
}

fn add_targets(
    route: &mut Route,
    steps: &[Step],
    destination: Destination<'_>,
) -> Result<(), SpecErrorKind> {
    let (to_value, in_every_item) = split_at_every_item(steps);
    for reading in readings(to_value) {
        let mode = match in_every_item {
            Some(steps) => mode_for_every_item(steps, destination)?,
            None => mode_for_whole_value(destination),
        };
        let target = Target {
            column: destination.column,
            name: destination.field.name.clone(),
            mode,
            is_fallback: destination.is_fallback,
        };
        route.add(&reading, target);
    }
    Ok(())
}

fn mode_for_whole_value(destination: Destination<'_>) -> FillMode {
    let ty = &destination.field.ty;
    if *ty.bare() == Type::String && !destination.needs_values {
        return FillMode::Unread;
    }

    let nesting = nesting_of(ty, destination.is_lenient);
    if destination.is_nested {
        FillMode::WholeNested(nesting)
    } else {
        FillMode::Whole(nesting)
    }
}

/// The steps after a `[*]` get a tree of their own, whose one column is the array's items.
fn mode_for_every_item(steps: &[Step], array: Destination<'_>) -> Result<FillMode, SpecErrorKind> {
    let declared = array.field.ty.bare();
    let Type::Array(item_type) = declared else {
        let declared = declared.clone();
        return Err(SpecErrorKind::PathGivesArray { declared });
    };
    let item = Destination {
        column: 0,
        field: &Field::new("", Type::clone(item_type)),
        is_nested: false,
        needs_values: true,
        is_lenient: array.is_lenient,
        is_fallback: false,
    };

    let mut route = Route::default();
    add_targets(&mut route, steps, item)?;
    if !item.is_lenient {
        add_expectations(&mut route, steps, item, PathCheck::Always);
    }
    Ok(FillMode::FromEveryItem(Box::new(route)))
}

fn add_expectations(
    route: &mut Route,
    steps: &[Step],
    destination: Destination<'_>,
    check: PathCheck,
) {
    let (to_value, _) = split_at_every_item(steps);
    for reading in readings(to_value) {
        route.expect(&reading, destination.column, &destination.field.name, check);
    }
}

/// A member of the Nested `n` may come as an array under the key `n.a`, or under `a` in an object `n`.
fn add_nested_members(route: &mut Route, nested: Destination<'_>) {
    let members = nested.field.ty.nested_members().unwrap_or_default();
    for (index, member) in members.iter().enumerate() {
        let name = format!("{}.{}", nested.field.name, member.name);
        let keys: Vec<&str> = name.split('.').collect();
        let nesting = nesting_of(&member.ty, nested.is_lenient);
        for steps in groupings(&keys, ".") {
            let nesting = nesting.clone();
            let target = Target {
                column: nested.column,
                name: name.clone(),
                mode: FillMode::NestedMember { index, nesting },
                is_fallback: false,
            };
            route.add(&steps, target);
        }
    }
}

fn add_fallbacks(
    route: &mut Route,
    column: &DecodedColumn,
    primary: Destination<'_>,
) -> Result<(), SpecErrorKind> {
    let mut fallbacks = column.places().fallbacks.clone();
    if column.places().takes_camel_case
        && let Some(step) = route.camel_case_step(&column.field().name)
    {
        fallbacks.push(vec![step]);
    }

    let destination = Destination {
        is_fallback: true,
        is_nested: false,
        ..primary
    };
    for steps in &fallbacks {
        add_targets(route, steps, destination)?;
    }
    Ok(())
}

/// The steps before the first `[*]`, and those after it, if there is one.
fn split_at_every_item(steps: &[Step]) -> (&[Step], Option<&[Step]>) {
    match steps.iter().position(|step| *step == Step::EveryItem) {
        Some(position) => (&steps[..position], Some(&steps[position + 1..])),
        None => (steps, None),
    }
}

/// Every way to read these steps, with each bare number as an index or as a key.
fn readings(steps: &[Step]) -> Vec<Vec<Step>> {
    let is_number = |step: &&Step| matches!(step, Step::KeyOrIndex(_));
    let mut numbers_left = steps.iter().filter(is_number).count();

    let mut readings = vec![Vec::new()];
    for step in steps {
        let choices = match *step {
            Step::KeyOrIndex(number) if numbers_left <= MAX_AMBIGUOUS_NUMBERS => {
                vec![Step::Index(number), Step::Key(number.to_string())]
            }
            Step::KeyOrIndex(number) => {
                numbers_left -= 1;
                vec![Step::Index(number)]
            }
            _ => vec![step.clone()],
        };
        readings = extend_each(&readings, &choices);
    }
    readings
}

/// Each of the paths, followed by each of the steps.
fn extend_each(paths: &[Vec<Step>], steps: &[Step]) -> Vec<Vec<Step>> {
    let mut extended = Vec::new();
    for path in paths {
        for step in steps {
            let mut longer = path.clone();
            longer.push(step.clone());
            extended.push(longer);
        }
    }
    extended
}
