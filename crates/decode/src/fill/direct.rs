//! What the direct plans of Avro and Protobuf share.
//!
//! The *plain way* to read a binary message is to write it onto a tape, and then to walk the tape
//! along the routes. A *direct plan* is made once for a writer's schema and the stream's columns, and
//! reads a message straight into the builders, with no tape and no look at a name.
//!
//! A direct plan handles only what is sure to give the same rows as the plain way. It *declines* any
//! other message, which is then read again in the plain way. So every rule about bad and odd
//! messages, and every reason for a reject, has one home.
//!
//! The one difference is that the tape's limit on values does not count those that never reach it.
//! The builders' memory limits them.

use std::collections::HashSet;

use weirhouse_types::{Builder, ValueError};

use super::error::RowError;
use super::walk::fill_absent;
use crate::document::source::ValueKind;
use crate::plan::route::{FillMode, Nesting, Route, TupleNesting};
use crate::reject::Outcome;

/// An Avro container brings its own schema, so this bounds the time that one message can ask for.
const MAX_PLANNED_FIELDS: usize = 100_000;

/// For a value whose kind the schema does not fix. Null is not listed, since a claim always allows it.
pub(crate) const ANY_KIND: &[ValueKind] = &[
    ValueKind::Text,
    ValueKind::OtherScalar,
    ValueKind::Array,
    ValueKind::Object,
];

/// Leaves a message to the plain way. Any other error does so too, and no user sees this one.
#[cold]
pub(crate) fn declined() -> ValueError {
    ValueError::bad_message(RowError::Declined)
}

/// What becomes of the value at one place in a schema.
pub(crate) enum Destination<'a> {
    Nowhere,
    /// A column takes it whole.
    Column {
        column: usize,
        nesting: &'a Nesting,
    },
    /// It is an array, and the route finds one item of an array column in each of its items.
    EveryItem {
        column: usize,
        route: &'a Route,
    },
    /// It is a record, and this route leads to the columns among its fields.
    Inside(&'a Route),
}

/// The columns of one row, or of one tuple, that fields have claimed while a plan is made.
///
/// Where two fields lead to one column or through one key, which of them counts depends on the
/// message. Then there is no direct plan.
#[derive(Default)]
pub(crate) struct Claims {
    columns: HashSet<usize>,
    /// Each key goes by the address of its route.
    keys: HashSet<*const Route>,
}

impl Claims {
    /// As [`Claims::claim`], for the field of this name in a record.
    pub(crate) fn claim_field<'a>(
        &mut self,
        record: &'a Route,
        field: &str,
        kinds: &[ValueKind],
    ) -> Option<Destination<'a>> {
        let Some(route) = record.below_key(field) else {
            return Some(Destination::Nowhere);
        };
        if !self.keys.insert(route) {
            return None;
        }
        self.claim(route, kinds)
    }

    /// Where a value at this route's place goes, if it is null or of one of these kinds.
    ///
    /// `None` if that needs the plain way.
    pub(crate) fn claim<'a>(
        &mut self,
        route: &'a Route,
        kinds: &[ValueKind],
    ) -> Option<Destination<'a>> {
        let matters_below = kinds.iter().any(|kind| route.matters_below(*kind));
        let is_record = kinds == [ValueKind::Object];
        match route.targets() {
            [] if !matters_below => Some(Destination::Nowhere),
            [] if is_record && !route.is_blocked_by(ValueKind::Object) => {
                Some(Destination::Inside(route))
            }
            [target] if !matters_below => self.claim_column(target.column, &target.mode),
            _ => None,
        }
    }

    fn claim_column<'a>(&mut self, column: usize, mode: &'a FillMode) -> Option<Destination<'a>> {
        if !self.columns.insert(column) {
            return None;
        }
        match mode {
            FillMode::Whole(nesting) | FillMode::WholeNested(nesting) => {
                Some(Destination::Column { column, nesting })
            }
            FillMode::FromEveryItem(route) => Some(Destination::EveryItem { column, route }),
            FillMode::Unread => Some(Destination::Nowhere),
            FillMode::NestedMember { .. } => None,
        }
    }
}

/// How many more fields may be planned for one schema.
pub(crate) struct PlanningBudget {
    fields_left: usize,
}

impl PlanningBudget {
    pub(crate) fn new() -> Self {
        Self {
            fields_left: MAX_PLANNED_FIELDS,
        }
    }

    /// `None` if there are not so many left.
    pub(crate) fn spend(&mut self, fields: usize) -> Option<()> {
        self.fields_left = self.fields_left.checked_sub(fields)?;
        Some(())
    }
}

/// The route to a tuple's members, if a direct plan can fill it from a record.
pub(crate) fn members_route(tuple: &TupleNesting) -> Option<&Route> {
    if tuple.required_members > 0 {
        return None;
    }
    tuple.by_name.as_ref()
}

/// Ends the row of a tuple whose members a record's fields have been given to.
#[inline(always)]
pub(crate) fn end_tuple(tuple: &mut Builder) -> Outcome {
    if tuple.end_row_if_whole() {
        return Ok(());
    }
    end_partial_tuple(tuple)
}

fn end_partial_tuple(tuple: &mut Builder) -> Outcome {
    let row = tuple.len();
    // Whether a record that fills no member is a reject depends on its names.
    if tuple.children().iter().all(|member| member.len() == row) {
        return Err(declined());
    }
    fill_absent(tuple.children(), row, |_| "")?;
    tuple.end_row()
}
