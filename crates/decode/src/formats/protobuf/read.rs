//! Reads a Protobuf message onto a tape. This is the plain way, which takes any schema.

use std::slice;

use weirhouse_types::{BigNumber, Value};

use super::error::{EncodingError, invalid};
use super::scalar::{scalar_value, unset_value};
use super::scan::{Occurrence, of_field, scan};
use super::schema::{Cardinality, FieldType, Message, MessageField, MessageId, Schema, WellKnown};
use super::wire::{WireValue, take_wire_value};
use crate::document::error::UnresolvedError;
use crate::document::tape::{Tape, Token};
use crate::reject::{Outcome, one_deeper, within_unless_deep};

/// The depth of the outermost message's fields.
const OUTERMOST: usize = 1;
const NANOS_PER_SECOND: u32 = 1_000_000_000;
const MAX_DECIMAL_BYTES: usize = 32;

pub(super) fn read_whole_message<'a>(
    schema: &'a Schema,
    message: MessageId,
    bytes: &'a [u8],
    tape: &mut Tape<'a>,
) -> Outcome {
    let mut whole = Occurrence::default();
    whole.value.bytes = bytes;
    read_message(schema, message, &[whole], tape, 0)
}

/// Adds one message, which is inside `depth` others and may have come in several pieces.
fn read_message<'a>(
    schema: &'a Schema,
    id: MessageId,
    pieces: &[Occurrence<'a>],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    let depth = one_deeper(depth)?;
    let message = &schema[id];
    let occurrences = scan(message, pieces, depth)?;

    match (message.well_known(), message.fields()) {
        (Some(WellKnown::Timestamp), _) => tape.add_value(timestamp(&occurrences)?),
        (Some(WellKnown::Duration), _) => tape.add(duration(&occurrences)),
        (Some(WellKnown::Date), _) => tape.add(date(&occurrences)),
        (Some(WellKnown::Decimal), _) => tape.add_value(decimal(&occurrences)?),
        (Some(WellKnown::Wrapper), [only]) => read_field(schema, only, &occurrences, tape, depth),
        (Some(WellKnown::AnyValue), fields) => match occurrences.last() {
            // Its first field is `null_value`.
            None | Some(Occurrence { field: 0, .. }) => tape.add_value(Value::Null),
            Some(last) => read_field(schema, &fields[last.field], &occurrences, tape, depth),
        },
        _ => {
            let start = tape.open()?;
            read_fields(schema, message, &occurrences, tape, depth)?;
            add_oneof_names(message, &occurrences, tape)?;
            tape.close_object(start);
            if depth > OUTERMOST {
                tape.mark_partial(start);
            }
            Ok(())
        }
    }
}

/// Adds a key and a value for each of a message's fields.
///
/// Only the outermost message lists the fields that are not set, since a list of wide messages could
/// have millions.
#[inline]
fn read_fields<'a>(
    schema: &'a Schema,
    message: &'a Message,
    mut occurrences: &[Occurrence<'a>],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    for (index, field) in message.fields().iter().enumerate() {
        let is_this_field = |occurrence: &&Occurrence<'_>| occurrence.field == index;
        let count = occurrences.iter().take_while(is_this_field).count();
        let (of_this_field, of_later_fields) = occurrences.split_at(count);
        occurrences = of_later_fields;

        if count > 0 || field.has_value_when_unset() {
            tape.add_key(&field.name)?;
            read_field(schema, field, of_this_field, tape, depth)
                .map_err(|error| within_unless_deep(error, &field.name, depth))?;
        } else if depth == OUTERMOST {
            tape.add(Token::HiddenKey(&field.name))?;
            tape.add(Token::Absent)?;
        }
    }
    Ok(())
}

/// Adds a hidden member for each oneof, whose value is the name of the field that is set.
#[inline]
fn add_oneof_names<'a>(
    message: &'a Message,
    occurrences: &[Occurrence<'a>],
    tape: &mut Tape<'a>,
) -> Outcome {
    for oneof in message.oneofs() {
        let mut set_fields = occurrences
            .iter()
            .map(|occurrence| &message.fields()[occurrence.field]);
        tape.add(Token::HiddenKey(&oneof.name))?;
        match set_fields.find(|field| field.oneof == Some(oneof.id)) {
            Some(field) => tape.add_value(Value::Symbol(&field.name, field.number as i32))?,
            None => tape.add(Token::Absent)?,
        }
    }
    Ok(())
}

/// Adds the one value that all of a field's occurrences make.
#[inline]
pub(super) fn read_field<'a>(
    schema: &'a Schema,
    field: &'a MessageField,
    occurrences: &[Occurrence<'a>],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    match (field.cardinality, &field.ty) {
        (Cardinality::Map, FieldType::Message(entry)) => {
            read_map(schema, &schema[*entry], occurrences, tape, depth)
        }
        (Cardinality::Repeated, ty) => read_list(schema, ty, occurrences, tape, depth),
        // A message that is given twice is merged.
        (_, FieldType::Message(message)) => {
            read_message(schema, *message, occurrences, tape, depth)
        }
        // Of a scalar that is given twice, the last counts.
        (_, ty) => match occurrences.last() {
            Some(last) => tape.add_value(scalar_value(ty, last.value)),
            None => tape.add_value(unset_value(field)),
        },
    }
}

/// Each occurrence is a message of the type `entry`, whose two fields are a key and a value.
#[inline]
fn read_map<'a>(
    schema: &'a Schema,
    entry: &'a Message,
    occurrences: &[Occurrence<'a>],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    let start = tape.open()?;
    for occurrence in occurrences {
        let in_entry = scan(entry, slice::from_ref(occurrence), depth)?;
        let key_position = tape.end();
        for (index, field) in entry.fields().iter().enumerate() {
            read_field(schema, field, of_field(&in_entry, index), tape, depth)?;
            // The tape takes a key to be one token.
            let is_key = index == 0;
            if is_key && tape.end() != key_position + 1 {
                return Err(invalid(EncodingError::BadMapKey));
            }
        }
    }
    tape.close_object(start);
    Ok(())
}

/// Each occurrence is one item, or several numbers that are packed together.
#[inline]
fn read_list<'a>(
    schema: &'a Schema,
    ty: &'a FieldType,
    occurrences: &[Occurrence<'a>],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    let start = tape.open()?;
    let wire_type = ty.wire_type();
    for occurrence in occurrences {
        if let FieldType::Message(message) = ty {
            read_message(schema, *message, slice::from_ref(occurrence), tape, depth)?;
        } else if occurrence.value.wire_type == wire_type {
            tape.add_value(scalar_value(ty, occurrence.value))?;
        } else {
            let mut packed = occurrence.value.bytes;
            while !packed.is_empty() {
                let item = take_wire_value(&mut packed, wire_type, depth)?;
                tape.add_value(scalar_value(ty, item))?;
            }
        }
    }
    tape.close_array(start);
    Ok(())
}

/// The last value of each of a message's first `N` fields. One that is not set is zero.
fn first_fields<'a, const N: usize>(occurrences: &[Occurrence<'a>]) -> [WireValue<'a>; N] {
    let mut values = [WireValue::default(); N];
    for occurrence in occurrences {
        if let Some(value) = values.get_mut(occurrence.field) {
            *value = occurrence.value;
        }
    }
    values
}

fn timestamp<'a>(occurrences: &[Occurrence<'a>]) -> Outcome<Value<'a>> {
    let [seconds, nanos] = first_fields(occurrences);
    match u32::try_from(nanos.number) {
        Ok(nanos @ ..NANOS_PER_SECOND) => Ok(Value::Instant {
            seconds: seconds.number as i64,
            nanos,
            digits: 9,
        }),
        _ => Err(invalid(EncodingError::BadTimestamp)),
    }
}

fn duration<'a>(occurrences: &[Occurrence<'a>]) -> Token<'a> {
    let [seconds, nanos] = first_fields(occurrences).map(|value| value.number as i64);
    let total_nanos = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(nanos);
    Token::Duration(total_nanos.to_le_bytes())
}

/// A Date may leave parts out, as for a birthday. That is bad only if a column takes it.
fn date<'a>(occurrences: &[Occurrence<'a>]) -> Token<'a> {
    let [year, month, day] = first_fields(occurrences).map(|value| value.number as i64);
    match Value::date(year, month, day) {
        Some(date) => Token::Value(date),
        None => Token::Unresolved(&UnresolvedError::IncompleteDate),
    }
}

fn decimal<'a>(occurrences: &[Occurrence<'a>]) -> Outcome<Value<'a>> {
    let [digits, _precision, scale] = first_fields(occurrences);
    match u8::try_from(scale.number) {
        Ok(scale) if digits.bytes.len() <= MAX_DECIMAL_BYTES => Ok(Value::BigNumber(BigNumber {
            bytes: digits.bytes,
            big_endian: true,
            signed: true,
            scale,
        })),
        _ => Err(invalid(EncodingError::BadDecimal)),
    }
}
