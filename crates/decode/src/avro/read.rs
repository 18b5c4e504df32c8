//! Avro's binary encoding, onto a tape.

use weirhouse_types::{Refusal, Value, Wide};

use super::schema::{Logical, Node, RecordField, Schema};
use crate::format::{too_deep, varint, within_unless_deep, zigzag};
use crate::source::{Kind, Outcome};
use crate::spec::MAX_DEPTH;
use crate::tape::{Tape, Token};

#[cold]
pub(super) fn invalid(what: &str) -> Refusal {
    Refusal::new(format!(
        "invalid Avro: {what}; check that it was written with this schema and this framing"
    ))
}

#[inline(always)]
pub(super) fn long(bytes: &mut &[u8]) -> Outcome<i64> {
    varint(bytes)
        .map(zigzag)
        .ok_or_else(|| invalid("a number is cut short or too long"))
}

#[inline(always)]
pub(super) fn int(bytes: &mut &[u8]) -> Outcome<i64> {
    let number = i32::try_from(long(bytes)?).map_err(|_| invalid("an int is beyond 32 bits"))?;
    Ok(number.into())
}

#[cold]
fn past_the_end() -> Refusal {
    invalid("a value runs past the end of the message")
}

#[inline]
pub(super) fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Outcome<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(past_the_end)
}

/// Takes the length of a value, all of whose bytes follow.
#[inline(always)]
pub(super) fn length(bytes: &mut &[u8]) -> Outcome<usize> {
    let len = usize::try_from(long(bytes)?).map_err(|_| invalid("a length is negative"))?;
    if len > bytes.len() {
        return Err(past_the_end());
    }
    Ok(len)
}

#[inline]
pub(super) fn sized<'a>(bytes: &mut &'a [u8]) -> Outcome<&'a [u8]> {
    let len = length(bytes)?;
    take(bytes, len)
}

#[inline(always)]
pub(super) fn array<const N: usize>(bytes: &mut &[u8]) -> Outcome<[u8; N]> {
    let (array, rest) = bytes.split_first_chunk().ok_or_else(past_the_end)?;
    *bytes = rest;
    Ok(*array)
}

/// Calls `item` for each item of an array or a map.
#[inline(always)]
pub(super) fn blocks<'a>(
    bytes: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Outcome,
) -> Outcome {
    loop {
        let count = long(bytes)?;
        if count == 0 {
            return Ok(());
        }
        if count < 0 {
            long(bytes)?;
        }
        for _ in 0..count.unsigned_abs() {
            item(bytes)?;
        }
    }
}

fn decimal(bytes: &[u8], scale: i64) -> Outcome<Value<'_>> {
    let scale =
        u8::try_from(scale).map_err(|_| invalid("a decimal's scale is not from 0 to 255"))?;
    let wide = Wide {
        bytes,
        big_endian: true,
        signed: true,
        scale,
    };
    // Only a longer one can be out of reach, and finding out costs as much as printing it.
    if bytes.len() > 32 && wide.text().is_none() {
        return Err(Refusal::new(
            "a decimal is beyond 256 bits; send it as a string",
        ));
    }
    Ok(Value::Wide(wide))
}

#[inline]
fn integer(number: i64, logical: Logical) -> Value<'static> {
    match logical {
        Logical::Date if let Ok(days) = number.try_into() => Value::Date(days),
        Logical::Timestamp(digits) => Value::ticks(number, digits),
        Logical::LocalTimestamp(digits) => match Value::ticks(number, digits) {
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
        },
        Logical::Time(digits) => Value::Time {
            ticks: number,
            digits,
        },
        _ => Value::Int(number),
    }
}

/// The value of bytes of any logical type but a duration.
#[inline]
fn binary_value(mut bytes: &[u8], logical: Logical) -> Outcome<Value<'_>> {
    Ok(match logical {
        Logical::Decimal(_, scale) => decimal(bytes, scale.into())?,
        Logical::BigDecimal => decimal(sized(&mut bytes)?, long(&mut bytes)?)?,
        Logical::Uuid if let Ok(uuid) = bytes.try_into() => Value::Uuid(uuid),
        Logical::Bits => Value::Bits(bytes),
        _ => Value::Bytes(bytes),
    })
}

pub(super) fn binary<'a>(mut bytes: &'a [u8], logical: Logical, tape: &mut Tape<'a>) -> Outcome {
    if logical != Logical::Duration {
        return tape.value(binary_value(bytes, logical)?);
    }
    tape.nest(Kind::Object, |tape| {
        for name in ["months", "days", "milliseconds"] {
            tape.value(Value::Text(name.as_bytes()))?;
            tape.value(Value::UInt(u32::from_le_bytes(array(&mut bytes)?).into()))?;
        }
        Ok(())
    })
}

impl Node {
    /// Whether it is one value that takes some bytes.
    pub(super) fn is_single_value(&self) -> bool {
        match self {
            Self::Bytes(Logical::Duration)
            | Self::Fixed(_, Logical::Duration)
            | Self::Fixed(0, _) => false,
            Self::Boolean
            | Self::Int(_)
            | Self::Long(_)
            | Self::Float
            | Self::Double
            | Self::Bytes(_)
            | Self::String(_)
            | Self::Fixed(..)
            | Self::Enum { .. }
            | Self::VariableScaleDecimal => true,
            _ => false,
        }
    }

    /// Takes nothing, and gives `None`, unless [`Node::is_single_value`].
    #[inline(always)]
    pub(super) fn read_single_value<'a>(
        &'a self,
        bytes: &mut &'a [u8],
    ) -> Outcome<Option<Value<'a>>> {
        Ok(Some(match self {
            _ if !self.is_single_value() => return Ok(None),
            Self::Boolean => match array(bytes)? {
                [byte @ (0 | 1)] => Value::Bool(byte == 1),
                _ => return Err(invalid("a boolean is not 0 or 1")),
            },
            Self::Int(logical) => integer(int(bytes)?, *logical),
            Self::Long(logical) => integer(long(bytes)?, *logical),
            Self::Float => Value::Float32(f32::from_le_bytes(array(bytes)?)),
            Self::Double => Value::Float64(f64::from_le_bytes(array(bytes)?)),
            Self::String(_) => Value::Text(sized(bytes)?),
            Self::Bytes(logical) => binary_value(sized(bytes)?, *logical)?,
            Self::Fixed(size, logical) => binary_value(take(bytes, *size)?, *logical)?,
            Self::VariableScaleDecimal => {
                let scale = long(bytes)?;
                decimal(sized(bytes)?, scale)?
            }
            Self::Enum { symbols, .. } => {
                let index = long(bytes)?;
                let symbol = symbols
                    .get(index as usize)
                    .ok_or_else(|| invalid("an enum has no such symbol"))?;
                Value::Symbol(symbol, index as i32)
            }
            _ => return Ok(None),
        }))
    }
}

impl Schema {
    pub(super) fn read<'a>(
        &'a self,
        node: usize,
        bytes: &mut &'a [u8],
        tape: &mut Tape<'a>,
        depth: usize,
    ) -> Outcome {
        let deeper = || {
            if depth < MAX_DEPTH {
                Ok(depth + 1)
            } else {
                Err(too_deep())
            }
        };
        if let Some(value) = self.nodes[node].read_single_value(bytes)? {
            return tape.value(value);
        }
        match &self.nodes[node] {
            Node::Bytes(logical) => binary(sized(bytes)?, *logical, tape),
            Node::Fixed(size, logical) => binary(take(bytes, *size)?, *logical, tape),
            Node::Union(branches) => {
                let branch = branches
                    .get(long(bytes)? as usize)
                    .ok_or_else(|| invalid("a union has no such branch"))?;
                let nested = matches!(self.nodes[*branch], Node::Union(_));
                self.read(*branch, bytes, tape, if nested { deeper()? } else { depth })
            }
            Node::Array(item) => {
                let depth = deeper()?;
                tape.nest(Kind::Array, |tape| {
                    blocks(bytes, |bytes| self.read(*item, bytes, tape, depth))
                })
            }
            Node::Map(item) => {
                let depth = deeper()?;
                tape.nest(Kind::Object, |tape| {
                    blocks(bytes, |bytes| {
                        tape.value(Value::Text(sized(bytes)?))?;
                        self.read(*item, bytes, tape, depth)
                    })
                })
            }
            Node::Record { fields, .. } => {
                let depth = deeper()?;
                tape.nest(Kind::Object, |tape| {
                    self.read_fields(fields, bytes, tape, depth)
                })
            }
            Node::Branch { name, record } => {
                let start = tape.end();
                self.read(*record, bytes, tape, depth)?;
                tape.name_branch(start, name);
                Ok(())
            }
            Node::Constant { node, bytes } => self.read(*node, &mut &bytes[..], tape, depth),
            Node::Unresolved { node, reason } => {
                if let Some(node) = node {
                    let start = tape.end();
                    self.read(*node, bytes, tape, depth)?;
                    tape.discard_from(start);
                }
                tape.add(Token::Unresolved(reason)).map(drop)
            }
            Node::UnresolvedNull(reason) => tape.add(Token::UnresolvedNull(reason)).map(drop),
            Node::Refused(reason) => Err(Refusal::new(reason)),
            // Of the other nodes, only a null is not a single value.
            _ => tape.value(Value::Null),
        }
    }

    #[inline]
    fn read_fields<'a>(
        &'a self,
        fields: &'a [RecordField],
        bytes: &mut &'a [u8],
        tape: &mut Tape<'a>,
        depth: usize,
    ) -> Outcome {
        for field in fields {
            tape.value(Value::Text(field.name.as_bytes()))?;
            self.read(field.node, bytes, tape, depth)
                .map_err(|refusal| within_unless_deep(refusal, &field.name, depth))?;
        }
        Ok(())
    }
}
