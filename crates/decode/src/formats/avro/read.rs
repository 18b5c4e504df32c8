//! Reads an Avro datum onto a tape. This is the plain way, which takes any schema.

use weirhouse_types::{BigNumber, Value, ValueError};

use super::binary::{take_fixed, take_int, take_items, take_long, take_sized, take_slice};
use super::error::{AvroError, EncodingError, invalid};
use super::logical::Logical;
use super::schema::{Node, NodeId, RecordField, Schema};
use crate::document::tape::{Tape, Token};
use crate::plan::coverage::MessageTypeError;
use crate::reject::{Outcome, one_deeper, within_unless_deep};

/// A decimal of no more bytes than this is sure to fit 256 bits.
const SMALL_DECIMAL_BYTES: usize = 32;

/// Takes one value of this node's type, which is inside `depth` arrays, maps and records.
pub(super) fn read_value<'a>(
    schema: &'a Schema,
    node: NodeId,
    bytes: &mut &'a [u8],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    if let Some(value) = take_single_value(&schema[node], bytes)? {
        return tape.add_value(value);
    }
    match &schema[node] {
        Node::Bytes(logical) => read_bytes(take_sized(bytes)?, *logical, tape),
        Node::Fixed { size, logical } => read_bytes(take_slice(bytes, *size)?, *logical, tape),
        Node::Union(branches) => read_union(schema, branches, bytes, tape, depth),
        Node::Array(item) => read_array(schema, *item, bytes, tape, one_deeper(depth)?),
        Node::Map(value) => read_map(schema, *value, bytes, tape, one_deeper(depth)?),
        Node::Record { fields, .. } => read_record(schema, fields, bytes, tape, one_deeper(depth)?),
        Node::Branch { name, record } => {
            let start = tape.end();
            read_value(schema, *record, bytes, tape, depth)?;
            tape.name_branch(start, name);
            Ok(())
        }
        Node::Constant { node, bytes } => read_value(schema, *node, &mut &bytes[..], tape, depth),
        Node::Unresolved { node, error } => {
            // Its bytes must still be passed.
            if let Some(node) = node {
                let start = tape.end();
                read_value(schema, *node, bytes, tape, depth)?;
                tape.discard_from(start);
            }
            tape.add(Token::Unresolved(error))
        }
        Node::UnresolvedNull { error } => tape.add(Token::UnresolvedNull(error)),
        Node::Rejected { error } => Err(rejected(error)),
        // Of the other nodes, only a null is not a single value.
        _ => tape.add_value(Value::Null),
    }
}

#[cold]
fn rejected(error: &MessageTypeError) -> ValueError {
    ValueError::bad_message(error.clone())
}

#[inline]
fn read_union<'a>(
    schema: &'a Schema,
    branches: &[NodeId],
    bytes: &mut &'a [u8],
    tape: &mut Tape<'a>,
    mut depth: usize,
) -> Outcome {
    let index = take_long(bytes)?;
    let Some(&branch) = branches.get(index as usize) else {
        return Err(invalid(EncodingError::NoSuchBranch));
    };
    // A union is no level of nesting, but unions inside each other must not exhaust the stack.
    if matches!(schema[branch], Node::Union(_)) {
        depth = one_deeper(depth)?;
    }
    read_value(schema, branch, bytes, tape, depth)
}

#[inline]
fn read_array<'a>(
    schema: &'a Schema,
    item: NodeId,
    bytes: &mut &'a [u8],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    let start = tape.open()?;
    take_items(bytes, |bytes| read_value(schema, item, bytes, tape, depth))?;
    tape.close_array(start);
    Ok(())
}

#[inline]
fn read_map<'a>(
    schema: &'a Schema,
    value: NodeId,
    bytes: &mut &'a [u8],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    let start = tape.open()?;
    take_items(bytes, |bytes| {
        tape.add_value(Value::Text(take_sized(bytes)?))?;
        read_value(schema, value, bytes, tape, depth)
    })?;
    tape.close_object(start);
    Ok(())
}

#[inline]
fn read_record<'a>(
    schema: &'a Schema,
    fields: &'a [RecordField],
    bytes: &mut &'a [u8],
    tape: &mut Tape<'a>,
    depth: usize,
) -> Outcome {
    let start = tape.open()?;
    for field in fields {
        if schema[field.node].is_only_in_reader() {
            tape.add(Token::ReaderKey(&field.name))?;
        } else {
            tape.add_key(&field.name)?;
        }
        read_value(schema, field.node, bytes, tape, depth)
            .map_err(|error| within_unless_deep(error, &field.name, depth))?;
    }
    tape.close_object(start);
    Ok(())
}

/// Adds the value of a `bytes` or a `fixed`, given its content.
pub(super) fn read_bytes<'a>(
    mut content: &'a [u8],
    logical: Logical,
    tape: &mut Tape<'a>,
) -> Outcome {
    if logical != Logical::Duration {
        return tape.add_value(bytes_value(content, logical)?);
    }

    let start = tape.open()?;
    for unit in ["months", "days", "milliseconds"] {
        tape.add_key(unit)?;
        let count = u32::from_le_bytes(take_fixed(&mut content)?);
        tape.add_value(Value::UInt(count.into()))?;
    }
    tape.close_object(start);
    Ok(())
}

/// Takes nothing, and gives `None`, unless [`Node::is_single_value`].
#[inline(always)]
pub(super) fn take_single_value<'a>(
    node: &'a Node,
    bytes: &mut &'a [u8],
) -> Outcome<Option<Value<'a>>> {
    if !node.is_single_value() {
        return Ok(None);
    }
    let value = match node {
        Node::Boolean => match take_fixed(bytes)? {
            [0] => Value::Bool(false),
            [1] => Value::Bool(true),
            _ => return Err(invalid(EncodingError::BadBoolean)),
        },
        Node::Int(logical) => integer_value(take_int(bytes)?, *logical),
        Node::Long(logical) => integer_value(take_long(bytes)?, *logical),
        Node::Float => Value::Float32(f32::from_le_bytes(take_fixed(bytes)?)),
        Node::Double => Value::Float64(f64::from_le_bytes(take_fixed(bytes)?)),
        Node::String(_) => Value::Text(take_sized(bytes)?),
        Node::Bytes(logical) => bytes_value(take_sized(bytes)?, *logical)?,
        Node::Fixed { size, logical } => bytes_value(take_slice(bytes, *size)?, *logical)?,
        Node::VariableScaleDecimal => {
            let scale = take_long(bytes)?;
            let digits = take_sized(bytes)?;
            decimal_value(digits, scale)?
        }
        Node::Enum { symbols, .. } => {
            let index = take_long(bytes)?;
            let Some(symbol) = symbols.get(index as usize) else {
                return Err(invalid(EncodingError::NoSuchSymbol));
            };
            Value::Symbol(symbol, index as i32)
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

#[inline]
fn integer_value(number: i64, logical: Logical) -> Value<'static> {
    match logical {
        Logical::Date if let Ok(days) = number.try_into() => Value::Date(days),
        Logical::Timestamp { digits } => Value::ticks(number, digits),
        Logical::LocalTimestamp { digits } => without_zone(Value::ticks(number, digits)),
        Logical::Time { digits } => Value::Time {
            ticks: number,
            digits,
        },
        _ => Value::Int(number),
    }
}

/// The time that a clock in UTC shows at an instant, for a column to read in its own zone.
#[inline]
fn without_zone(instant: Value<'static>) -> Value<'static> {
    match instant {
        Value::Instant {
            seconds,
            nanos,
            digits,
        } => Value::Local {
            seconds,
            nanos,
            digits,
        },
        other => other,
    }
}

/// The value of bytes of any logical type but a duration.
#[inline]
fn bytes_value(mut content: &[u8], logical: Logical) -> Outcome<Value<'_>> {
    match logical {
        Logical::Decimal { scale, .. } => decimal_value(content, scale.into()),
        Logical::DecimalWithBadScale => Err(invalid(EncodingError::BadScale)),
        Logical::BigDecimal => {
            let digits = take_sized(&mut content)?;
            let scale = take_long(&mut content)?;
            decimal_value(digits, scale)
        }
        Logical::Uuid if let Ok(uuid) = content.try_into() => Ok(Value::Uuid(uuid)),
        Logical::Bits => Ok(Value::Bits(content)),
        _ => Ok(Value::Bytes(content)),
    }
}

/// `digits` is a big-endian integer, of which `scale` decimal digits are after the point.
fn decimal_value(digits: &[u8], scale: i64) -> Outcome<Value<'_>> {
    let Ok(scale) = u8::try_from(scale) else {
        return Err(invalid(EncodingError::BadScale));
    };
    let decimal = BigNumber {
        bytes: digits,
        big_endian: true,
        signed: true,
        scale,
    };

    // Finding out whether it fits costs as much as printing it.
    if digits.len() > SMALL_DECIMAL_BYTES && decimal.text().is_none() {
        return Err(ValueError::bad_message(AvroError::DecimalTooLarge));
    }
    Ok(Value::BigNumber(decimal))
}
