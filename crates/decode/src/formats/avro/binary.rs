//! The pieces of Avro's binary encoding. Each function takes one from the front of a slice.

use weirhouse_types::ValueError;

use super::error::{EncodingError, invalid};
use crate::document::bytes::{decode_zigzag, take_array, take_varint};
use crate::reject::Outcome;

#[cold]
fn past_the_end() -> ValueError {
    invalid(EncodingError::PastTheEnd)
}

#[inline(always)]
pub(super) fn take_long(bytes: &mut &[u8]) -> Outcome<i64> {
    match take_varint(bytes) {
        Some(zigzag) => Ok(decode_zigzag(zigzag)),
        None => Err(invalid(EncodingError::BadNumber)),
    }
}

#[inline(always)]
pub(super) fn take_int(bytes: &mut &[u8]) -> Outcome<i64> {
    let number = take_long(bytes)?;
    if i32::try_from(number).is_err() {
        return Err(invalid(EncodingError::IntTooLarge));
    }
    Ok(number)
}

#[inline(always)]
pub(super) fn take_fixed<const N: usize>(bytes: &mut &[u8]) -> Outcome<[u8; N]> {
    take_array(bytes).ok_or_else(past_the_end)
}

#[inline]
pub(super) fn take_slice<'a>(bytes: &mut &'a [u8], length: usize) -> Outcome<&'a [u8]> {
    bytes.split_off(..length).ok_or_else(past_the_end)
}

/// Takes the length of a value, and checks that all of its bytes follow.
#[inline(always)]
pub(super) fn take_length(bytes: &mut &[u8]) -> Outcome<usize> {
    let Ok(length) = usize::try_from(take_long(bytes)?) else {
        return Err(invalid(EncodingError::NegativeLength));
    };
    if length > bytes.len() {
        return Err(past_the_end());
    }
    Ok(length)
}

/// Takes a length, and that many bytes.
#[inline]
pub(super) fn take_sized<'a>(bytes: &mut &'a [u8]) -> Outcome<&'a [u8]> {
    let length = take_length(bytes)?;
    take_slice(bytes, length)
}

/// Has `take_item` take each item of an array or a map.
///
/// They come in blocks, each after its count, until a count of zero. A count can be far more than
/// there are bytes, so `take_item` must fail in the end even if an item takes none.
#[inline(always)]
pub(super) fn take_items<'a>(
    bytes: &mut &'a [u8],
    mut take_item: impl FnMut(&mut &'a [u8]) -> Outcome,
) -> Outcome {
    loop {
        let count = take_long(bytes)?;
        if count == 0 {
            return Ok(());
        }
        // A negative count is followed by the block's size in bytes, which is not needed.
        if count < 0 {
            take_long(bytes)?;
        }
        for _ in 0..count.unsigned_abs() {
            take_item(bytes)?;
        }
    }
}
