//! Protobuf's wire format, straight into the builders. `crate::direct` says when that is done.

use prost_reflect::Kind as Scalar;
use weirhouse_types::{Builder, Value};

use super::read::{Entry, fixed, int32, payload, scalar, tag, takes_wire, unset_value, wire_of};
use super::schema::{Count, Holds, Message, MessageField, Schema, Special};
use crate::direct::{
    ANY_KIND, Destination, FilledColumns, PlanningBudget, declined, end_tuple, members_route,
};
use crate::fill::fill_absent;
use crate::format::varint;
use crate::nested;
use crate::route::{Match, Route, Shape};
use crate::source::{Kind, Outcome};
use crate::spec::MAX_DEPTH;
use crate::tape::Tape;

/// What becomes of each field of one message type, at one place in the schema.
pub(super) struct DirectPlan {
    message: usize,
    /// That of the message's fields.
    depth: usize,
    /// In the order of the message's fields.
    fields: Vec<FieldPlan>,
    /// The fields whose columns may need something at the message's end. A wide message has few.
    fields_to_end: Vec<usize>,
    /// By the first byte of a tag.
    quick_fields: Vec<QuickField>,
}

/// The commonest fields have a tag of one byte, which then says all that is needed: their type, and their column.
#[derive(Clone, Copy)]
enum QuickField {
    None,
    Text(usize),
    TextItem(usize),
    Int32(usize),
    Int64(usize),
    UInt(usize),
    Double(usize),
}

fn quick_fields(message: &Message, plans: &[FieldPlan]) -> Vec<QuickField> {
    let mut quick_fields = Vec::new();
    for (field, plan) in message.fields.iter().zip(plans) {
        let tag = (field.number as usize) << 3 | usize::from(plan.wire);
        let Holds::Scalar(ty) = &field.holds else {
            continue;
        };
        if tag >= 0x80 || plan.exclusive != 0 {
            continue;
        }
        quick_fields.resize(quick_fields.len().max(tag + 1), QuickField::None);
        quick_fields[tag] = match (&plan.step, ty) {
            (Step::Single(column), Scalar::String) => QuickField::Text(*column),
            (Step::Items(column), Scalar::String) => QuickField::TextItem(*column),
            (Step::Single(column), Scalar::Int32) => QuickField::Int32(*column),
            (Step::Single(column), Scalar::Int64) => QuickField::Int64(*column),
            (Step::Single(column), Scalar::Uint32 | Scalar::Uint64) => QuickField::UInt(*column),
            (Step::Single(column), Scalar::Double) => QuickField::Double(*column),
            _ => QuickField::None,
        };
    }
    quick_fields
}

struct FieldPlan {
    step: Step,
    /// The wire type of one value.
    wire: u8,
    /// A bit that no two values in one message may share, or zero. A oneof's later member would replace an earlier
    /// one, and two parts of a message would be merged.
    exclusive: u64,
}

enum Step {
    /// A value that no column wants, and that has nothing inside to be damaged.
    Skip,
    Single(usize),
    /// A repeated scalar, into an array column.
    Items(usize),
    Tuple(usize, DirectPlan),
    /// A repeated message, into an array of tuples.
    Tuples(usize, DirectPlan),
    /// A repeated message, of each of which the plan takes one value into an array column.
    Each(usize, DirectPlan),
    /// A message with columns among its fields.
    Inside(DirectPlan),
    /// What is rare or has many rules, such as a map or a Timestamp: this one field takes the plain way.
    /// Without a column it is only checked.
    Taped(Option<(usize, Shape)>),
}

pub(super) struct Planner<'a> {
    schema: &'a Schema,
    budget: PlanningBudget,
}

impl<'a> Planner<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            budget: PlanningBudget::new(),
        }
    }

    /// `None` if messages of this type need the plain way.
    pub fn plan(&mut self, message: usize, route: &Route) -> Option<DirectPlan> {
        self.row(message, 0, route)
    }

    /// The plan that fills one row, or one tuple.
    fn row(&mut self, message: usize, depth: usize, route: &Route) -> Option<DirectPlan> {
        let mut filled = FilledColumns::default();
        match filled.destination(route, &[Kind::Object])? {
            Destination::Inside(route) => self.message(message, depth, route, &mut filled),
            _ => None,
        }
    }

    fn message(
        &mut self,
        index: usize,
        depth: usize,
        route: &Route,
        filled: &mut FilledColumns,
    ) -> Option<DirectPlan> {
        let message = &self.schema.messages[index];
        self.budget
            .spend(message.fields.len() + message.oneofs.len())?;
        let is_wanted =
            |(_, name): &(i32, String)| !matches!(route.find(name.as_bytes()), Match::None);
        if message.special != Special::None
            || depth >= MAX_DEPTH
            || message.oneofs.iter().any(is_wanted)
        {
            return None;
        }
        let mut next_bit = message.oneofs.len();
        let mut fields = Vec::new();
        for field in &message.fields {
            let destination = filled.destination_of(route, &field.name, self.kinds(field))?;
            let step = self.step(field, depth + 1, destination, filled)?;
            let mut bit = message
                .oneofs
                .iter()
                .position(|(oneof, _)| Some(*oneof) == field.oneof);
            if bit.is_none() && matches!(step, Step::Inside(_)) {
                bit = Some(next_bit);
                next_bit += 1;
            }
            if next_bit > u64::BITS as usize {
                return None;
            }
            fields.push(FieldPlan {
                step,
                wire: wire_of(&field.holds),
                exclusive: bit.map_or(0, |bit| 1 << bit),
            });
        }
        let needs_end = |index: &usize| match fields[*index].step {
            Step::Skip | Step::Tuple(..) | Step::Inside(_) | Step::Taped(None) => false,
            Step::Single(_) => message.fields[*index].has_value_when_unset(),
            Step::Items(_) | Step::Tuples(..) | Step::Each(..) | Step::Taped(Some(_)) => true,
        };
        Some(DirectPlan {
            fields_to_end: (0..fields.len()).filter(needs_end).collect(),
            quick_fields: quick_fields(message, &fields),
            message: index,
            depth: depth + 1,
            fields,
        })
    }

    fn kinds(&self, field: &MessageField) -> &'static [Kind] {
        match (field.count, &field.holds) {
            (Count::List, _) => &[Kind::Array],
            (Count::Map, _) => &[Kind::Object],
            (_, Holds::Message(inner)) if self.schema.messages[*inner].special == Special::None => {
                &[Kind::Object]
            }
            (_, Holds::Message(_)) => ANY_KIND,
            (_, Holds::Scalar(Scalar::String)) => &[Kind::Text],
            _ => &[Kind::OtherScalar],
        }
    }

    fn step(
        &mut self,
        field: &MessageField,
        depth: usize,
        destination: Destination<'_>,
        filled: &mut FilledColumns,
    ) -> Option<Step> {
        Some(match (destination, field.count, &field.holds) {
            (Destination::Nowhere, Count::List, _)
            | (Destination::Nowhere, _, Holds::Message(_)) => Step::Taped(None),
            (Destination::Nowhere, ..) => Step::Skip,
            (Destination::Column(column, shape), ..) => {
                let step = self.column_step(field, depth, column, shape);
                step.unwrap_or_else(|| Step::Taped(Some((column, shape.clone()))))
            }
            (Destination::Each(column, route), Count::List, Holds::Message(inner)) => {
                Step::Each(column, self.row(*inner, depth, route)?)
            }
            (Destination::Inside(route), Count::Optional, Holds::Message(inner)) => {
                Step::Inside(self.message(*inner, depth, route, filled)?)
            }
            _ => return None,
        })
    }

    fn column_step(
        &mut self,
        field: &MessageField,
        depth: usize,
        column: usize,
        shape: &Shape,
    ) -> Option<Step> {
        Some(match (field.count, &field.holds, shape) {
            (Count::Optional, Holds::Message(inner), _) => {
                Step::Tuple(column, self.tuple(*inner, depth, shape)?)
            }
            (Count::List, Holds::Message(inner), Shape::Array(item)) => {
                Step::Tuples(column, self.tuple(*inner, depth, item)?)
            }
            (_, Holds::Message(_), _) => return None,
            (Count::List, _, Shape::Array(_)) => Step::Items(column),
            (Count::Implicit | Count::Optional, ..) => Step::Single(column),
            _ => return None,
        })
    }

    fn tuple(&mut self, message: usize, depth: usize, shape: &Shape) -> Option<DirectPlan> {
        let Shape::Tuple(tuple) = shape else {
            return None;
        };
        self.row(message, depth, members_route(tuple)?)
    }
}

/// One message while it is read.
struct Reading<'a, 'r> {
    schema: &'a Schema,
    message: &'a Message,
    plan: &'r DirectPlan,
    builders: &'r mut [Builder],
    /// How many rows each builder held before.
    row: usize,
    tape: &'r mut Tape<'a>,
    /// The values of the fields that take the plain way, which needs all of a field's at once.
    taped: Vec<Entry<'a>>,
    /// The [`FieldPlan::exclusive`] bits of the values so far.
    seen_bits: u64,
}

impl DirectPlan {
    /// Reads one message into builders that hold `row` rows. `tape` is room for the fields that take the plain way.
    pub fn read<'a>(
        &self,
        schema: &'a Schema,
        bytes: &'a [u8],
        tape: &mut Tape<'a>,
        builders: &mut [Builder],
        row: usize,
    ) -> Outcome {
        let mut reading = Reading {
            schema,
            message: &schema.messages[self.message],
            plan: self,
            builders,
            row,
            tape,
            taped: Vec::new(),
            seen_bits: 0,
        };
        reading.take_fields(bytes)?;
        reading.end_fields()
    }
}

#[inline(always)]
fn number(bytes: &mut &[u8]) -> Outcome<u64> {
    varint(bytes).ok_or_else(declined)
}

#[inline(always)]
fn push_text(bytes: &mut &[u8], builder: &mut Builder) -> Outcome {
    let len = number(bytes)? as usize;
    let rest = bytes.get(len..).ok_or_else(declined)?;
    builder.push_text_at_start(len, bytes)?;
    *bytes = rest;
    Ok(())
}

impl<'a> Reading<'a, '_> {
    #[inline(always)]
    fn take_fields(&mut self, mut bytes: &'a [u8]) -> Outcome {
        while let Some((first, mut rest)) = bytes.split_first() {
            match self
                .plan
                .quick_fields
                .get(usize::from(*first))
                .unwrap_or(&QuickField::None)
            {
                QuickField::None => rest = self.take_field(bytes)?,
                QuickField::Text(column) => push_text(&mut rest, self.unfilled(*column)?)?,
                QuickField::TextItem(column) => {
                    self.builders[*column].allow_item()?;
                    push_text(&mut rest, self.builders[*column].child(0))?;
                }
                QuickField::Int32(column) => self
                    .unfilled(*column)?
                    .push(Value::Int(int32(number(&mut rest)?)))?,
                QuickField::Int64(column) => self
                    .unfilled(*column)?
                    .push(Value::Int(number(&mut rest)? as i64))?,
                QuickField::UInt(column) => self
                    .unfilled(*column)?
                    .push(Value::UInt(number(&mut rest)?))?,
                QuickField::Double(column) => {
                    let value = fixed(&mut rest)
                        .map(f64::from_le_bytes)
                        .ok_or_else(declined)?;
                    self.unfilled(*column)?.push(Value::Float64(value))?;
                }
            }
            bytes = rest;
        }
        Ok(())
    }

    /// It declines a field that comes twice.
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
    fn take_field(&mut self, mut bytes: &'a [u8]) -> Outcome<&'a [u8]> {
        let (number, wire) = tag(&mut bytes)?;
        let mut entry = payload(&mut bytes, wire, self.plan.depth)?;
        let Some(index) = self.message.field_numbered(number) else {
            return Ok(bytes);
        };
        entry.field = index;
        let plan = &self.plan.fields[index];
        if self.seen_bits & plan.exclusive != 0 {
            return Err(declined());
        }
        self.seen_bits |= plan.exclusive;
        if wire == plan.wire {
            self.take_value(entry)?;
        } else {
            self.take_packed_or_group(entry)?;
        }
        Ok(bytes)
    }

    #[inline(always)]
    fn take_value(&mut self, entry: Entry<'a>) -> Outcome {
        let field = &self.message.fields[entry.field];
        let plan = &self.plan.fields[entry.field];
        match &plan.step {
            Step::Skip => Ok(()),
            Step::Single(column) => self.unfilled(*column)?.push(scalar(&field.holds, entry)),
            Step::Items(column) => {
                let array = &mut self.builders[*column];
                array.allow_item()?;
                array.child(0).push(scalar(&field.holds, entry))
            }
            Step::Tuple(column, inner) => {
                self.unfilled(*column)?;
                let tuple = &mut self.builders[*column];
                inner.read(
                    self.schema,
                    entry.bytes,
                    self.tape,
                    tuple.children(),
                    self.row,
                )?;
                end_tuple(tuple)
            }
            Step::Tuples(column, inner) => {
                self.builders[*column].allow_item()?;
                let tuple = self.builders[*column].child(0);
                let row = tuple.len();
                inner.read(self.schema, entry.bytes, self.tape, tuple.children(), row)?;
                end_tuple(tuple)
            }
            Step::Each(column, inner) => {
                let array = &mut self.builders[*column];
                array.allow_item()?;
                let row = array.child(0).len();
                inner.read(self.schema, entry.bytes, self.tape, array.children(), row)?;
                fill_absent(array.children(), row, |_| "")
            }
            Step::Inside(inner) => {
                inner.read(self.schema, entry.bytes, self.tape, self.builders, self.row)
            }
            Step::Taped(_) => self.keep_for_tape(entry),
        }
    }

    #[inline(never)]
    fn take_packed_or_group(&mut self, entry: Entry<'a>) -> Outcome {
        let field = &self.message.fields[entry.field];
        let plan = &self.plan.fields[entry.field];
        match plan.step {
            _ if !takes_wire(field, entry.wire) => Err(declined()),
            Step::Taped(_) => self.keep_for_tape(entry),
            Step::Items(column) => {
                let array = &mut self.builders[column];
                let mut packed = entry.bytes;
                while !packed.is_empty() {
                    let item = payload(&mut packed, plan.wire, self.plan.depth)?;
                    array.allow_item()?;
                    array.child(0).push(scalar(&field.holds, item))?;
                }
                Ok(())
            }
            _ => Err(declined()),
        }
    }

    fn keep_for_tape(&mut self, entry: Entry<'a>) -> Outcome {
        self.taped.push(entry);
        Ok(())
    }

    /// Ends the arrays, and gives the fields that did not come their zeros and their defaults.
    #[inline(always)]
    fn end_fields(&mut self) -> Outcome {
        if !self.taped.is_empty() {
            self.taped.sort_by_key(|entry| entry.field);
            self.check_unwanted_fields()?;
        }
        for &index in &self.plan.fields_to_end {
            match &self.plan.fields[index].step {
                Step::Single(column) if self.builders[*column].len() == self.row => {
                    self.fill_unset_field(index, *column)?
                }
                Step::Items(column) | Step::Tuples(column, _) | Step::Each(column, _) => {
                    self.builders[*column].end_row()?
                }
                Step::Taped(Some((column, shape))) => {
                    self.fill_taped_field(index, *column, shape)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_unset_field(&mut self, index: usize, column: usize) -> Outcome {
        self.builders[column].push(unset_value(&self.message.fields[index]))
    }

    #[inline(never)]
    fn check_unwanted_fields(&mut self) -> Outcome {
        for entries in self.taped.chunk_by(|one, next| one.field == next.field) {
            let index = entries[0].field;
            if matches!(self.plan.fields[index].step, Step::Taped(None)) {
                self.tape.clear();
                self.schema.field(
                    &self.message.fields[index],
                    entries,
                    self.tape,
                    self.plan.depth,
                )?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_taped_field(&mut self, index: usize, column: usize, shape: &Shape) -> Outcome {
        let field = &self.message.fields[index];
        let entries = Entry::of_field(&self.taped, index);
        if entries.is_empty() && !field.has_value_when_unset() {
            return Ok(());
        }
        self.tape.clear();
        self.schema
            .field(field, entries, self.tape, self.plan.depth)?;
        nested::fill(self.tape, shape, &mut self.builders[column])
    }
}
