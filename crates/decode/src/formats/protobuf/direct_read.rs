//! Follows a direct plan through one Protobuf message.

use weirhouse_types::{Builder, Value};

use super::direct_plan::{DirectPlan, QuickField, Step};
use super::read::read_field;
use super::scalar::{int32_value, scalar_value, unset_value};
use super::scan::{Occurrence, of_field};
use super::schema::{Message, Schema};
use super::wire::{take_tag, take_wire_value};
use crate::document::bytes::{take_array, take_varint};
use crate::document::tape::Tape;
use crate::fill::direct::{declined, end_tuple};
use crate::fill::value::fill_value;
use crate::fill::walk::fill_absent;
use crate::plan::route::Nesting;
use crate::reject::Outcome;

/// Reads one message into builders that hold `row` rows. `tape` is room for the fields that take the
/// plain way.
pub(super) fn read_directly<'a>(
    plan: &DirectPlan,
    schema: &'a Schema,
    bytes: &'a [u8],
    tape: &mut Tape<'a>,
    builders: &mut [Builder],
    row: usize,
) -> Outcome {
    let mut reader = DirectReader {
        schema,
        message: &schema[plan.message()],
        plan,
        builders,
        row,
        tape,
        for_tape: Vec::new(),
        seen_bits: 0,
    };
    reader.take_fields(bytes)?;
    reader.end_fields()
}

/// One message while it is read.
struct DirectReader<'a, 'r> {
    schema: &'a Schema,
    message: &'a Message,
    plan: &'r DirectPlan,
    builders: &'r mut [Builder],
    /// How many rows each builder held before.
    row: usize,
    tape: &'r mut Tape<'a>,
    /// The occurrences of the fields that take the plain way, which needs all of a field's at once.
    for_tape: Vec<Occurrence<'a>>,
    /// The exclusive bits of the values so far.
    seen_bits: u64,
}

impl<'a> DirectReader<'a, '_> {
    #[inline(always)]
    fn take_fields(&mut self, mut bytes: &'a [u8]) -> Outcome {
        while let Some((first_byte, mut rest)) = bytes.split_first() {
            match *self.plan.quick_field(*first_byte) {
                QuickField::None => rest = self.take_any_field(bytes)?,
                QuickField::Text { column } => push_text(&mut rest, self.unfilled(column)?)?,
                QuickField::TextItem { column } => {
                    let array = &mut self.builders[column];
                    array.allow_item()?;
                    push_text(&mut rest, array.child(0))?;
                }
                QuickField::Int32 { column } => {
                    let number = int32_value(take_number(&mut rest)?);
                    self.unfilled(column)?.push(Value::Int(number))?;
                }
                QuickField::Int64 { column } => {
                    let number = take_number(&mut rest)? as i64;
                    self.unfilled(column)?.push(Value::Int(number))?;
                }
                QuickField::UInt { column } => {
                    let number = take_number(&mut rest)?;
                    self.unfilled(column)?.push(Value::UInt(number))?;
                }
                QuickField::Double { column } => {
                    let bits = take_array(&mut rest).ok_or_else(declined)?;
                    let number = f64::from_le_bytes(bits);
                    self.unfilled(column)?.push(Value::Float64(number))?;
                }
            }
            bytes = rest;
        }
        Ok(())
    }

    /// The builder of a column that has no value yet. It declines a field that comes twice.
    #[inline(always)]
    fn unfilled(&mut self, column: usize) -> Outcome<&mut Builder> {
        let builder = &mut self.builders[column];
        if builder.len() > self.row {
            return Err(declined());
        }
        Ok(builder)
    }

    /// Takes the next field, whatever it is, and gives the bytes after it.
    #[inline(never)]
    fn take_any_field(&mut self, mut bytes: &'a [u8]) -> Outcome<&'a [u8]> {
        let tag = take_tag(&mut bytes)?;
        let value = take_wire_value(&mut bytes, tag.wire_type, self.plan.depth())?;
        let Some(field) = self.message.field_numbered(tag.number) else {
            return Ok(bytes);
        };

        let plan = self.plan.field(field);
        if self.seen_bits & plan.exclusive_bit != 0 {
            return Err(declined());
        }
        self.seen_bits |= plan.exclusive_bit;

        let occurrence = Occurrence { field, value };
        if tag.wire_type == plan.wire_type {
            self.follow_step(occurrence)?;
        } else {
            self.follow_step_for_other_wire_type(occurrence)?;
        }
        Ok(bytes)
    }

    #[inline(always)]
    fn follow_step(&mut self, occurrence: Occurrence<'a>) -> Outcome {
        let Occurrence { field, value } = occurrence;
        let ty = &self.message.fields()[field].ty;
        let schema = self.schema;
        match &self.plan.field(field).step {
            Step::Skip => Ok(()),
            Step::Scalar { column } => self.unfilled(*column)?.push(scalar_value(ty, value)),
            Step::Scalars { column } => {
                let array = &mut self.builders[*column];
                array.allow_item()?;
                array.child(0).push(scalar_value(ty, value))
            }
            Step::Tuple { column, plan } => {
                self.unfilled(*column)?;
                let tuple = &mut self.builders[*column];
                read_directly(
                    plan,
                    schema,
                    value.bytes,
                    self.tape,
                    tuple.children(),
                    self.row,
                )?;
                end_tuple(tuple)
            }
            Step::Tuples { column, plan } => {
                let array = &mut self.builders[*column];
                array.allow_item()?;
                let tuple = array.child(0);
                let row = tuple.len();
                read_directly(plan, schema, value.bytes, self.tape, tuple.children(), row)?;
                end_tuple(tuple)
            }
            Step::FromEveryItem { column, plan } => {
                let array = &mut self.builders[*column];
                array.allow_item()?;
                let row = array.child(0).len();
                read_directly(plan, schema, value.bytes, self.tape, array.children(), row)?;
                fill_absent(array.children(), row, |_| "")
            }
            Step::Inside(plan) => read_directly(
                plan,
                schema,
                value.bytes,
                self.tape,
                self.builders,
                self.row,
            ),
            Step::ThroughTape { .. } | Step::Check => {
                self.for_tape.push(occurrence);
                Ok(())
            }
        }
    }

    /// For packed numbers, for a group, and for a field that was written with another type.
    #[inline(never)]
    fn follow_step_for_other_wire_type(&mut self, occurrence: Occurrence<'a>) -> Outcome {
        let field = &self.message.fields()[occurrence.field];
        if !field.takes(occurrence.value.wire_type) {
            return Err(declined());
        }

        let plan = self.plan.field(occurrence.field);
        match plan.step {
            Step::ThroughTape { .. } | Step::Check => self.for_tape.push(occurrence),
            Step::Scalars { column } => {
                let array = &mut self.builders[column];
                let mut packed = occurrence.value.bytes;
                while !packed.is_empty() {
                    let item = take_wire_value(&mut packed, plan.wire_type, self.plan.depth())?;
                    array.allow_item()?;
                    array.child(0).push(scalar_value(&field.ty, item))?;
                }
            }
            _ => return Err(declined()),
        }
        Ok(())
    }

    /// Ends the arrays, reads the fields that take the plain way, and gives those that did not come
    /// their zeros and their defaults.
    #[inline(always)]
    fn end_fields(&mut self) -> Outcome {
        if !self.for_tape.is_empty() {
            self.for_tape.sort_by_key(|occurrence| occurrence.field);
            self.check_unwanted_fields()?;
        }

        for &field in self.plan.fields_to_end() {
            match &self.plan.field(field).step {
                Step::Scalar { column } if self.builders[*column].len() == self.row => {
                    self.fill_unset_field(field, *column)?;
                }
                Step::Scalars { column }
                | Step::Tuples { column, .. }
                | Step::FromEveryItem { column, .. } => self.builders[*column].end_row()?,
                Step::ThroughTape { column, nesting } => {
                    self.fill_through_tape(field, *column, nesting)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_unset_field(&mut self, field: usize, column: usize) -> Outcome {
        let value = unset_value(&self.message.fields()[field]);
        self.builders[column].push(value)
    }

    #[inline(never)]
    fn check_unwanted_fields(&mut self) -> Outcome {
        let by_field = self.for_tape.chunk_by(|one, next| one.field == next.field);
        for occurrences in by_field {
            let index = occurrences[0].field;
            if matches!(self.plan.field(index).step, Step::Check) {
                let field = &self.message.fields()[index];
                self.tape.start_value();
                read_field(
                    self.schema,
                    field,
                    occurrences,
                    self.tape,
                    self.plan.depth(),
                )?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_through_tape(&mut self, index: usize, column: usize, nesting: &Nesting) -> Outcome {
        let field = &self.message.fields()[index];
        let occurrences = of_field(&self.for_tape, index);
        if occurrences.is_empty() && !field.has_value_when_unset() {
            return Ok(());
        }

        self.tape.start_value();
        read_field(
            self.schema,
            field,
            occurrences,
            self.tape,
            self.plan.depth(),
        )?;
        fill_value(self.tape, nesting, &mut self.builders[column])
    }
}

#[inline(always)]
fn take_number(bytes: &mut &[u8]) -> Outcome<u64> {
    take_varint(bytes).ok_or_else(declined)
}

/// Takes a length, and gives that many bytes to the builder.
#[inline(always)]
fn push_text(bytes: &mut &[u8], builder: &mut Builder) -> Outcome {
    let length = take_number(bytes)? as usize;
    let after_text = bytes.get(length..).ok_or_else(declined)?;
    builder.push_text_at_start(length, bytes)?;
    *bytes = after_text;
    Ok(())
}
