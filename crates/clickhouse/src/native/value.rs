//! The encodings of single values, of which columns are made.

use weirhouse_types::Type;

/// In a Variant or a Dynamic, the discriminator of a NULL.
pub(super) const NULL_DISCRIMINATOR: u8 = 255;
/// The mode of a Variant in which each row has a discriminator of its own.
pub(super) const BASIC_DISCRIMINATORS: u64 = 0;

/// LEB128: seven bits in each byte, lowest first, with the top bit set in all but the last.
#[inline]
pub(super) fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(super) fn write_string(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len(), out);
    out.extend_from_slice(bytes);
}

pub(super) fn write_u64(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&value.to_le_bytes());
}

/// The bytes of a value in Native, which may be fewer than in Arrow. A String has no fixed number.
pub(super) fn native_width(ty: &Type) -> Option<usize> {
    match ty {
        Type::Bool => Some(1),
        Type::Date => Some(2),
        Type::DateTime(_) | Type::Decimal(..=9, _) => Some(4),
        Type::Decimal(..=18, _) => Some(8),
        _ => ty.width(),
    }
}

/// Writes one value from its Arrow bytes. `width` is the type's [`native_width`].
///
/// Numbers are little-endian, so one that is narrower in Native is the start of its Arrow bytes.
#[inline(always)]
pub(super) fn write_scalar(ty: &Type, width: Option<usize>, value: &[u8], out: &mut Vec<u8>) {
    if let Type::Uuid = ty
        && let Some(bytes) = value.first_chunk()
    {
        // Native has a UUID's high half and then its low half, each little-endian.
        let halves_swapped = u128::from_be_bytes(*bytes).rotate_left(64);
        out.extend_from_slice(&halves_swapped.to_le_bytes());
    } else if let Some(width) = width {
        out.extend_from_slice(&value[..width]);
    } else {
        write_string(value, out);
    }
}

/// One bit of an Arrow bitmap, as 0 or 1.
#[inline(always)]
pub(super) fn bit_at(bits: &[u8], index: usize) -> u8 {
    (bits[index / 8] >> (index % 8)) & 1
}
