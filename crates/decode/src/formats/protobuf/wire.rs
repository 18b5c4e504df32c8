//! The pieces of Protobuf's wire format, which can be taken without a schema.

use weirhouse_types::ValueError;

use super::error::{EncodingError, ProtobufError, invalid};
use crate::document::bytes::{take_array, take_varint};
use crate::reject::{Outcome, one_deeper};

/// A tag has the wire type in this many low bits, and the field's number in the rest.
const WIRE_TYPE_BITS: u32 = 3;
const WIRE_TYPE_MASK: u64 = (1 << WIRE_TYPE_BITS) - 1;
/// Field numbers start at 1.
const MIN_TAG: u64 = 1 << WIRE_TYPE_BITS;
const MAX_TAG: u64 = u32::MAX as u64;

/// How a field's value is written. It may be a number that the format does not define.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct WireType(u8);

impl WireType {
    pub(super) const VARINT: Self = Self(0);
    pub(super) const FIXED64: Self = Self(1);
    /// A length, and that many bytes.
    pub(super) const DELIMITED: Self = Self(2);
    /// Fields, up to a tag of the type `GROUP_END`.
    pub(super) const GROUP: Self = Self(3);
    const GROUP_END: Self = Self(4);
    pub(super) const FIXED32: Self = Self(5);
}

/// What comes before each value.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    /// The field's number, which is never zero.
    pub number: u32,
    pub wire_type: WireType,
}

impl Tag {
    /// The tag as it is written, if that takes one byte.
    pub(super) fn as_single_byte(self) -> Option<u8> {
        let tag = (u64::from(self.number) << WIRE_TYPE_BITS) | u64::from(self.wire_type.0);
        match u8::try_from(tag) {
            Ok(byte @ ..0x80) => Some(byte),
            _ => None,
        }
    }
}

/// A value as it is written: a number, or bytes. The default is the zero of every scalar type.
#[derive(Clone, Copy, Default)]
pub(super) struct WireValue<'a> {
    pub wire_type: WireType,
    /// Its bits, if it is a varint or of a fixed size.
    pub number: u64,
    /// Its content, if it is delimited or a group.
    pub bytes: &'a [u8],
}

#[cold]
fn past_the_end() -> ValueError {
    invalid(EncodingError::PastTheEnd)
}

#[inline(always)]
pub(super) fn take_tag(bytes: &mut &[u8]) -> Outcome<Tag> {
    match take_varint(bytes) {
        Some(tag @ MIN_TAG..=MAX_TAG) => Ok(Tag {
            number: (tag >> WIRE_TYPE_BITS) as u32,
            wire_type: WireType((tag & WIRE_TYPE_MASK) as u8),
        }),
        Some(0) => Err(ValueError::bad_message(ProtobufError::ZeroTag)),
        _ => Err(invalid(EncodingError::BadTag)),
    }
}

/// Takes the value after a tag. `depth` is that of the message's fields, and limits groups in groups.
#[inline(always)]
pub(super) fn take_wire_value<'a>(
    bytes: &mut &'a [u8],
    wire_type: WireType,
    depth: usize,
) -> Outcome<WireValue<'a>> {
    let mut value = WireValue {
        wire_type,
        ..WireValue::default()
    };
    match wire_type {
        WireType::VARINT => value.number = take_varint(bytes).ok_or_else(past_the_end)?,
        WireType::FIXED64 => {
            let bits = take_array(bytes).ok_or_else(past_the_end)?;
            value.number = u64::from_le_bytes(bits);
        }
        WireType::FIXED32 => {
            let bits = take_array(bytes).ok_or_else(past_the_end)?;
            value.number = u32::from_le_bytes(bits).into();
        }
        WireType::DELIMITED => value.bytes = take_delimited(bytes).ok_or_else(past_the_end)?,
        WireType::GROUP => value.bytes = take_group(bytes, depth)?,
        _ => return Err(invalid(EncodingError::UnknownWireType)),
    }
    Ok(value)
}

/// Takes a length, and that many bytes.
#[inline(always)]
pub(super) fn take_delimited<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

/// Takes a group's fields and the tag that ends it, and gives the fields.
fn take_group<'a>(bytes: &mut &'a [u8], depth: usize) -> Outcome<&'a [u8]> {
    let depth = one_deeper(depth)?;
    let from_start = *bytes;
    loop {
        let length = from_start.len() - bytes.len();
        let tag = take_tag(bytes)?;
        if tag.wire_type == WireType::GROUP_END {
            return Ok(&from_start[..length]);
        }
        take_wire_value(bytes, tag.wire_type, depth)?;
    }
}
