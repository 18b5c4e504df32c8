//! Protobuf's wire format, onto a tape.

use prost_reflect::{Kind as Scalar, Value as Constant};
use weirhouse_types::{Refusal, Value, Wide};

use super::schema::{Count, Holds, Message, MessageField, Schema, Special};
use crate::format::{too_deep, varint, within_unless_deep, zigzag};
use crate::source::{Kind, Outcome};
use crate::spec::MAX_DEPTH;
use crate::tape::{Tape, Token};

const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const SIZED: u8 = 2;
const GROUP: u8 = 3;
const GROUP_END: u8 = 4;
const FIXED32: u8 = 5;

const PARTIAL_DATE: &str = "a google.type.Date lacks its year, month or day, or has no such day; send a whole date, or none";

#[cold]
pub(super) fn invalid(what: &str) -> Refusal {
    Refusal::new(format!(
        "invalid Protobuf: {what}; send one message of this type in each record, with no length before it, or set `framing`"
    ))
}

/// One occurrence of a field: a number, or bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry<'a> {
    pub field: usize,
    pub wire: u8,
    number: u64,
    pub bytes: &'a [u8],
}

impl Entry<'_> {
    /// `entries` are in the order of their fields.
    pub fn of_field(entries: &[Self], field: usize) -> &[Self] {
        let rest = &entries[entries.partition_point(|entry| entry.field < field)..];
        &rest[..rest.partition_point(|entry| entry.field == field)]
    }
}

#[inline(always)]
pub(super) fn tag(bytes: &mut &[u8]) -> Outcome<(u32, u8)> {
    match varint(bytes) {
        Some(tag @ 8..=0xffff_ffff) => Ok(((tag >> 3) as u32, (tag & 7) as u8)),
        Some(0) => Err(Refusal::new(
            "invalid Protobuf: a tag is 0, as a schema registry's header would be; check `registry`",
        )),
        _ => Err(invalid("a field's tag is damaged")),
    }
}

#[inline(always)]
pub(super) fn fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (value, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*value)
}

#[inline(always)]
pub(super) fn payload<'a>(bytes: &mut &'a [u8], wire: u8, depth: usize) -> Outcome<Entry<'a>> {
    let short = || invalid("a value runs past the end");
    let mut entry = Entry {
        wire,
        ..Entry::default()
    };
    match wire {
        VARINT => entry.number = varint(bytes).ok_or_else(short)?,
        FIXED64 => entry.number = u64::from_le_bytes(fixed(bytes).ok_or_else(short)?),
        FIXED32 => entry.number = u32::from_le_bytes(fixed(bytes).ok_or_else(short)?).into(),
        SIZED => {
            entry.bytes = varint(bytes)
                .and_then(|len| bytes.split_off(..len as usize))
                .ok_or_else(short)?
        }
        GROUP => entry.bytes = group(bytes, depth)?,
        _ => return Err(invalid("a field has an unknown wire type")),
    }
    Ok(entry)
}

fn group<'a>(bytes: &mut &'a [u8], depth: usize) -> Outcome<&'a [u8]> {
    if depth >= MAX_DEPTH {
        return Err(too_deep());
    }
    let start = *bytes;
    loop {
        let len = start.len() - bytes.len();
        match tag(bytes)? {
            (_, GROUP_END) => return Ok(&start[..len]),
            (_, wire) => drop(payload(bytes, wire, depth + 1)?),
        }
    }
}

pub(super) fn wire_of(holds: &Holds) -> u8 {
    match holds {
        Holds::Scalar(Scalar::Double | Scalar::Fixed64 | Scalar::Sfixed64) => FIXED64,
        Holds::Scalar(Scalar::Float | Scalar::Fixed32 | Scalar::Sfixed32) => FIXED32,
        Holds::Scalar(Scalar::String | Scalar::Bytes) | Holds::Message(_) => SIZED,
        _ => VARINT,
    }
}

#[inline]
pub(super) fn takes_wire(field: &MessageField, wire: u8) -> bool {
    let is_packed = wire == SIZED && field.count == Count::List;
    let is_group = wire == GROUP && matches!(field.holds, Holds::Message(_));
    wire == wire_of(&field.holds) || is_packed || is_group
}

/// Whether a serializer of this very schema could have written the bytes: known fields, in order, and once each.
pub(super) fn is_as_serialized(message: &Message, mut bytes: &[u8]) -> bool {
    let mut last_number = 0;
    while !bytes.is_empty() {
        let Ok((number, wire)) = tag(&mut bytes) else {
            return false;
        };
        let Some(field) = message.fields.iter().find(|field| field.number == number) else {
            return false;
        };
        let repeats = number == last_number && matches!(field.count, Count::List | Count::Map);
        if !(number > last_number || repeats)
            || !takes_wire(field, wire)
            || payload(&mut bytes, wire, 0).is_err()
        {
            return false;
        }
        last_number = number;
    }
    true
}

/// Some writers do not extend a negative int32's sign. A larger number is kept, for the column to judge.
#[inline(always)]
pub(super) fn int32(number: u64) -> i64 {
    match u32::try_from(number) {
        Ok(bits) => (bits as i32).into(),
        Err(_) => number as i64,
    }
}

#[inline(always)]
pub(super) fn scalar<'a>(holds: &'a Holds, Entry { number, bytes, .. }: Entry<'a>) -> Value<'a> {
    match holds {
        Holds::Scalar(Scalar::Double) => Value::Float64(f64::from_bits(number)),
        Holds::Scalar(Scalar::Float) => Value::Float32(f32::from_bits(number as u32)),
        Holds::Scalar(Scalar::Int32 | Scalar::Sfixed32) => Value::Int(int32(number)),
        Holds::Scalar(Scalar::Int64 | Scalar::Sfixed64) => Value::Int(number as i64),
        Holds::Scalar(Scalar::Sint32 | Scalar::Sint64) => Value::Int(zigzag(number)),
        Holds::Scalar(Scalar::Bool) => Value::Bool(number != 0),
        Holds::Scalar(Scalar::String) => Value::Text(bytes),
        Holds::Scalar(Scalar::Bytes) => Value::Bytes(bytes),
        Holds::Enum(values) => match values.iter().find(|value| value.0 == number as i32) {
            Some((number, name)) => Value::Symbol(name, *number),
            None => Value::UnknownSymbol(number as i32, values),
        },
        _ => Value::UInt(number),
    }
}

fn constant<'a>(holds: &'a Holds, constant: &'a Constant) -> Value<'a> {
    match constant {
        Constant::Bool(truth) => Value::Bool(*truth),
        Constant::I32(number) => Value::Int((*number).into()),
        Constant::I64(number) => Value::Int(*number),
        Constant::U32(number) => Value::UInt((*number).into()),
        Constant::U64(number) => Value::UInt(*number),
        Constant::F32(number) => Value::Float32(*number),
        Constant::F64(number) => Value::Float64(*number),
        Constant::String(text) => Value::Text(text.as_bytes()),
        Constant::Bytes(bytes) => Value::Bytes(bytes),
        Constant::EnumNumber(number) => scalar(
            holds,
            Entry {
                number: *number as u64,
                ..Entry::default()
            },
        ),
        _ => Value::Null,
    }
}

/// The value of a scalar field that is not in the message.
#[inline]
pub(super) fn unset_value(field: &MessageField) -> Value<'_> {
    match &field.default {
        Some(default) => constant(&field.holds, default),
        None => scalar(&field.holds, Entry::default()),
    }
}

/// The known fields of a message that came in these pieces, in the order of its fields.
fn scan<'a>(message: &Message, pieces: &[Entry<'a>], depth: usize) -> Outcome<Vec<Entry<'a>>> {
    let mut entries: Vec<Entry<'a>> = Vec::with_capacity(message.fields.len().min(16));
    // For each oneof: the member set last, and how many entries came before it took over.
    let mut chosen: Vec<(i32, usize, usize)> = Vec::new();
    for mut bytes in pieces.iter().map(|piece| piece.bytes) {
        while !bytes.is_empty() {
            let (number, wire) = tag(&mut bytes)?;
            let entry = payload(&mut bytes, wire, depth)?;
            let Some(at) = message.field_numbered(number) else {
                continue;
            };
            let field = &message.fields[at];
            if !takes_wire(field, wire) {
                return Err(
                    invalid(&format!("field {number} was written with another type"))
                        .within(&field.name),
                );
            }
            if let Some(oneof) = field.oneof.filter(|oneof| {
                !chosen
                    .iter()
                    .any(|choice| (choice.0, choice.1) == (*oneof, at))
            }) {
                chosen.retain(|choice| choice.0 != oneof);
                chosen.push((oneof, at, entries.len()));
            }
            entries.push(Entry { field: at, ..entry });
        }
    }
    if !chosen.is_empty() {
        let mut places = 0..;
        entries.retain(|entry| {
            let (place, oneof) = (
                places.next().unwrap_or(0),
                message.fields[entry.field].oneof,
            );
            chosen
                .iter()
                .all(|choice| Some(choice.0) != oneof || place >= choice.2)
        });
    }
    if !entries.is_sorted_by_key(|entry| entry.field) {
        entries.sort_by_key(|entry| entry.field);
    }
    Ok(entries)
}

impl Schema {
    pub(super) fn read<'a>(
        &'a self,
        message: usize,
        bytes: &'a [u8],
        tape: &mut Tape<'a>,
    ) -> Outcome {
        self.message(
            message,
            &[Entry {
                bytes,
                ..Entry::default()
            }],
            tape,
            0,
        )
    }

    fn message<'a>(
        &'a self,
        at: usize,
        pieces: &[Entry<'a>],
        tape: &mut Tape<'a>,
        depth: usize,
    ) -> Outcome {
        let depth = if depth < MAX_DEPTH {
            depth + 1
        } else {
            return Err(too_deep());
        };
        let message = &self.messages[at];
        let entries = scan(message, pieces, depth)?;
        let last = |field| {
            Entry::of_field(&entries, field)
                .last()
                .copied()
                .unwrap_or_default()
        };
        let int = |field| last(field).number as i64;
        match (message.special, &message.fields[..]) {
            (Special::Timestamp, _) => match u32::try_from(int(1)) {
                Ok(nanos @ ..1_000_000_000) => tape.value(Value::Instant {
                    seconds: int(0),
                    nanos,
                    digits: 9,
                }),
                _ => Err(invalid("a Timestamp's nanos are out of range")),
            },
            (Special::Duration, _) => {
                let nanos = i128::from(int(0)) * 1_000_000_000 + i128::from(int(1));
                tape.add(Token::Duration(nanos.to_le_bytes())).map(drop)
            }
            (Special::Date, _) => match Value::date(int(0), int(1), int(2)) {
                Some(date) => tape.value(date),
                None => tape.add(Token::Unresolved(PARTIAL_DATE)).map(drop),
            },
            (Special::Decimal, _) => match (u8::try_from(int(2)), last(0).bytes) {
                (Ok(scale), bytes) if bytes.len() <= 32 => tape.value(Value::Wide(Wide {
                    bytes,
                    big_endian: true,
                    signed: true,
                    scale,
                })),
                _ => Err(invalid(
                    "a Decimal is beyond 256 bits, or its scale is not from 0 to 255",
                )),
            },
            (Special::Wrapper, [only]) => self.field(only, &entries, tape, depth),
            (Special::Dynamic, fields) => match entries.last().filter(|entry| entry.field > 0) {
                Some(entry) => self.field(&fields[entry.field], &entries, tape, depth),
                None => tape.value(Value::Null),
            },
            _ => {
                let start = tape.end();
                tape.nest(Kind::Object, |tape| {
                    self.members(message, &entries, tape, depth)
                })?;
                if depth > 1 {
                    tape.mark_partial(start);
                }
                Ok(())
            }
        }
    }

    /// Adds a message's fields, and then the name of each oneof's member.
    ///
    /// Only the outermost message lists the fields that are not set, since a list of wide messages could have millions.
    #[inline]
    fn members<'a>(
        &'a self,
        message: &'a Message,
        entries: &[Entry<'a>],
        tape: &mut Tape<'a>,
        depth: usize,
    ) -> Outcome {
        let mut rest = entries;
        for (index, field) in message.fields.iter().enumerate() {
            let count = rest.iter().take_while(|entry| entry.field == index).count();
            let own = rest.split_off(..count).unwrap_or_default();
            if !own.is_empty() || field.has_value_when_unset() {
                tape.value(Value::Text(field.name.as_bytes()))?;
                self.field(field, own, tape, depth)
                    .map_err(|refusal| within_unless_deep(refusal, &field.name, depth))?;
            } else if depth == 1 {
                tape.add(Token::ExtraKey(&field.name))?;
                tape.add(Token::Absent)?;
            }
        }
        for (oneof, name) in &message.oneofs {
            let mut set_fields = entries.iter().map(|entry| &message.fields[entry.field]);
            tape.add(Token::ExtraKey(name))?;
            match set_fields.find(|field| field.oneof == Some(*oneof)) {
                Some(field) => tape.value(Value::Symbol(&field.name, field.number as i32))?,
                None => drop(tape.add(Token::Absent)?),
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn field<'a>(
        &'a self,
        field: &'a MessageField,
        entries: &[Entry<'a>],
        tape: &mut Tape<'a>,
        depth: usize,
    ) -> Outcome {
        match (field.count, &field.holds) {
            (Count::Map, Holds::Message(pair)) => tape.nest(Kind::Object, |tape| {
                let pair = &self.messages[*pair];
                entries.iter().try_for_each(|entry| {
                    let parts = scan(pair, &[*entry], depth)?;
                    let start = tape.end();
                    for (index, field) in pair.fields.iter().enumerate() {
                        self.field(field, Entry::of_field(&parts, index), tape, depth)?;
                        // The tape takes a key for one token.
                        if index == 0 && tape.end() != start + 1 {
                            return Err(invalid("a map's key is not a single value"));
                        }
                    }
                    Ok(())
                })
            }),
            (Count::List, holds) => tape.nest(Kind::Array, |tape| {
                entries.iter().try_for_each(|entry| match holds {
                    Holds::Message(message) => self.message(*message, &[*entry], tape, depth),
                    _ if entry.wire == wire_of(holds) => tape.value(scalar(holds, *entry)),
                    _ => {
                        let mut packed = entry.bytes;
                        while !packed.is_empty() {
                            tape.value(scalar(
                                holds,
                                payload(&mut packed, wire_of(holds), depth)?,
                            ))?;
                        }
                        Ok(())
                    }
                })
            }),
            // A message given twice is merged, and of a scalar the last counts.
            (_, Holds::Message(message)) => self.message(*message, entries, tape, depth),
            (_, holds) => tape.value(match entries.last() {
                Some(entry) => scalar(holds, *entry),
                None => unset_value(field),
            }),
        }
    }
}
