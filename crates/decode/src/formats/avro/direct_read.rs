//! Follows a direct plan through one Avro datum.

use weirhouse_types::{Builder, Value};

use super::binary::{take_fixed, take_int, take_items, take_length, take_long};
use super::direct_plan::{DirectPlan, Method, Place, Step, ValuePlan};
use super::read::{read_value, take_single_value};
use super::schema::{NodeId, Schema};
use crate::document::tape::Tape;
use crate::fill::direct::{declined, end_tuple};
use crate::fill::value::fill_value;
use crate::fill::walk::fill_absent;
use crate::reject::Outcome;

/// Takes one datum. `tape` is room for the values that take the plain way.
#[inline]
pub(super) fn read_directly<'a>(
    plan: &DirectPlan,
    schema: &'a Schema,
    bytes: &mut &'a [u8],
    tape: &mut Tape<'a>,
    builders: &mut [Builder],
) -> Outcome {
    let mut reader = DirectReader { schema, tape };
    reader.follow(plan.steps(), bytes, builders)
}

struct DirectReader<'a, 'tape> {
    schema: &'a Schema,
    tape: &'tape mut Tape<'a>,
}

impl<'a> DirectReader<'a, '_> {
    fn follow(
        &mut self,
        steps: &[Step],
        bytes: &mut &'a [u8],
        builders: &mut [Builder],
    ) -> Outcome {
        for step in steps {
            match step {
                Step::Fill { column, value } => self.fill(value, bytes, &mut builders[*column])?,
                Step::Skip(place) => self.read_onto_tape(*place, bytes)?,
                Step::Optional { null_branch, steps } => {
                    if take_branch_of_two(bytes)? != *null_branch {
                        self.follow(steps, bytes, builders)?;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn fill(&mut self, value: &ValuePlan, bytes: &mut &'a [u8], builder: &mut Builder) -> Outcome {
        if let Some(null_branch) = value.null_branch
            && take_branch_of_two(bytes)? == null_branch
        {
            return builder.push(Value::Null);
        }

        match &value.method {
            Method::Int => builder.push(Value::Int(take_int(bytes)?)),
            Method::Long => builder.push(Value::Int(take_long(bytes)?)),
            Method::Double => {
                let number = f64::from_le_bytes(take_fixed(bytes)?);
                builder.push(Value::Float64(number))
            }
            Method::Text => {
                let length = take_length(bytes)?;
                builder.push_text_at_start(length, bytes)?;
                *bytes = &bytes[length..];
                Ok(())
            }
            Method::Single(node) => self.fill_single(*node, bytes, builder),
            Method::Array(item) => self.fill_array(item, bytes, builder),
            Method::FromEveryItem(steps) => self.fill_from_every_item(steps, bytes, builder),
            Method::Tuple(steps) => {
                self.follow(steps, bytes, builder.children())?;
                end_tuple(builder)
            }
            Method::ThroughTape(place, nesting) => {
                self.read_onto_tape(*place, bytes)?;
                fill_value(self.tape, nesting, builder)
            }
        }
    }

    #[inline(never)]
    fn fill_single(
        &mut self,
        node: NodeId,
        bytes: &mut &'a [u8],
        builder: &mut Builder,
    ) -> Outcome {
        match take_single_value(&self.schema[node], bytes)? {
            Some(value) => builder.push(value),
            None => Err(declined()),
        }
    }

    fn fill_array(
        &mut self,
        item: &ValuePlan,
        bytes: &mut &'a [u8],
        array: &mut Builder,
    ) -> Outcome {
        take_nonempty_items(bytes, |bytes| {
            array.allow_item()?;
            self.fill(item, bytes, array.child(0))
        })?;
        array.end_row()
    }

    #[inline(never)]
    fn fill_from_every_item(
        &mut self,
        steps: &[Step],
        bytes: &mut &'a [u8],
        array: &mut Builder,
    ) -> Outcome {
        take_nonempty_items(bytes, |bytes| {
            array.allow_item()?;
            let row = array.child(0).len();
            self.follow(steps, bytes, array.children())?;
            fill_absent(array.children(), row, |_| "")
        })?;
        array.end_row()
    }

    #[inline(never)]
    fn read_onto_tape(&mut self, place: Place, bytes: &mut &'a [u8]) -> Outcome {
        self.tape.start_value();
        read_value(self.schema, place.node, bytes, self.tape, place.depth)
    }
}

/// Takes the index of a branch, in a union that has two.
#[inline(always)]
fn take_branch_of_two(bytes: &mut &[u8]) -> Outcome<i64> {
    match take_long(bytes)? {
        branch @ (0 | 1) => Ok(branch),
        _ => Err(declined()),
    }
}

/// As [`take_items`]. It declines an item that takes no bytes, since only the tape limits those.
#[inline(always)]
fn take_nonempty_items<'a>(
    bytes: &mut &'a [u8],
    mut take_item: impl FnMut(&mut &'a [u8]) -> Outcome,
) -> Outcome {
    take_items(bytes, |bytes| {
        let length_before = bytes.len();
        take_item(bytes)?;
        if bytes.len() == length_before {
            return Err(declined());
        }
        Ok(())
    })
}
