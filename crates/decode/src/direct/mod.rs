//! What the direct plans of Avro and Protobuf share.
//!
//! A direct plan is made once for a writer's schema and the stream's columns. It reads a message straight into the
//! builders, with no tape and no look at a name. It handles only what is sure to give the rows that the plain way
//! gives, which is `tape` and then `fill`. It declines any other message, and the plain way reads that one again. So
//! every rule about bad and odd messages, and every reason for a reject, has one home. The one difference is that
//! the tape's limit on values does not count those that never reach it: the builders' memory limits them.

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::HashSet;

use weirhouse_types::{Builder, Refusal};

use crate::fill::fill_absent;
use crate::route::{How, Match, Route, Shape, TupleShape};
use crate::source::{Kind, Outcome};

/// A container brings its own schema, so this bounds the time that one message can ask for.
const MAX_PLANNED_FIELDS: usize = 100_000;

pub(crate) const ANY_KIND: &[Kind] = &[Kind::Text, Kind::OtherScalar, Kind::Array, Kind::Object];

thread_local!(static IS_PLAIN: Cell<bool> = const { Cell::new(false) });

#[cfg(test)]
thread_local!(pub(crate) static DIRECT_ROWS: Cell<usize> = const { Cell::new(0) });

/// Runs `work` with no direct plans, and none of the JSON reader's shortcuts, on this thread, so that tests can compare the quick ways with the plain one.
#[doc(hidden)]
pub fn plain_decoding<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_PLAIN.replace(true);
    let result = work();
    IS_PLAIN.set(before);
    result
}

#[inline]
pub(crate) fn is_plain_decoding() -> bool {
    IS_PLAIN.get()
}

/// No user sees it, since the plain way then reads the message.
#[cold]
pub(crate) fn declined() -> Refusal {
    Refusal::new("the direct plan declines it")
}

/// What becomes of the value at one place in a schema.
pub(crate) enum Destination<'a> {
    Nowhere,
    Column(usize, &'a Shape),
    /// An array column, each item of which this route finds in an item of the value.
    Each(usize, &'a Route),
    /// The value is a record, and this route leads to the columns among its fields.
    Inside(&'a Route),
}

/// The columns of one row, or of one tuple, that some field fills.
///
/// Where two fields lead to one column or through one key, which of them counts depends on the message. Then there is
/// no direct plan.
#[derive(Default)]
pub(crate) struct FilledColumns {
    columns: HashSet<usize>,
    /// Each by the address of its route.
    keys: HashSet<*const Route>,
}

impl FilledColumns {
    /// Where the field of this name goes, whose values are of these kinds or null. `None` if that needs the plain way.
    pub fn destination_of<'a>(
        &mut self,
        record: &'a Route,
        field: &str,
        kinds: &[Kind],
    ) -> Option<Destination<'a>> {
        let (Match::Exact(key) | Match::OtherCase(key)) = record.find(field.as_bytes()) else {
            return Some(Destination::Nowhere);
        };
        let route = &record.keys[key].route;
        if !self.keys.insert(route) {
            return None;
        }
        self.destination(route, kinds)
    }

    /// As [`FilledColumns::destination_of`], for the value at the route's own place.
    pub fn destination<'a>(&mut self, route: &'a Route, kinds: &[Kind]) -> Option<Destination<'a>> {
        let goes_on = kinds.iter().any(|kind| route.goes_on_in(*kind));
        match &route.targets[..] {
            [] if !goes_on => Some(Destination::Nowhere),
            [] if kinds == [Kind::Object] && !route.is_blocked_by(Kind::Object) => {
                Some(Destination::Inside(route))
            }
            [only] if !goes_on && self.columns.insert(only.column) => match &only.how {
                How::Whole(shape) | How::Nested(shape) => {
                    Some(Destination::Column(only.column, shape))
                }
                How::Each(route) => Some(Destination::Each(only.column, route)),
                How::Unread => Some(Destination::Nowhere),
                How::Member(..) => None,
            },
            _ => None,
        }
    }
}

/// How many more fields may be planned for one schema.
pub(crate) struct PlanningBudget(usize);

impl PlanningBudget {
    pub fn new() -> Self {
        Self(MAX_PLANNED_FIELDS)
    }

    pub fn spend(&mut self, fields: usize) -> Option<()> {
        self.0 = self.0.checked_sub(fields)?;
        Some(())
    }
}

/// The route to a tuple's members, if a direct plan can fill it from a record.
pub(crate) fn members_route(tuple: &TupleShape) -> Option<&Route> {
    tuple.by_name.as_ref().filter(|_| tuple.needed_members == 0)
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
