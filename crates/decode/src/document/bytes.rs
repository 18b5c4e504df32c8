//! Reads byte order marks, quoted strings and binary numbers at the front of a slice.
//!
//! Varints and zigzag are written out here. `prost` has them only in a hidden module that is no
//! part of its API, and this reader must be inlined into the loops of Avro and Protobuf.

use weirhouse_types::ValueError;

use super::error::DocumentError;
use crate::reject::Outcome;

pub(crate) const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// Set in every byte of a varint but the last. The other seven bits are part of the number.
const CONTINUES: u8 = 0x80;

/// Drops UTF-8's byte order mark, and refuses text that starts with UTF-16's.
#[inline]
pub(crate) fn strip_bom(bytes: &[u8]) -> Outcome<&[u8]> {
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => Ok(rest),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(ValueError::bad_message(DocumentError::Utf16)),
        _ => Ok(bytes),
    }
}

/// The length of the string whose opening quote is the first byte, with both quotes.
///
/// A backslash escapes the next byte. A string that is never closed takes all of the text.
pub(crate) fn quoted_length(text: &[u8]) -> usize {
    let mut length = 1;
    while length < text.len() && text[length] != text[0] {
        length += if text[length] == b'\\' { 2 } else { 1 };
    }
    text.len().min(length + 1)
}

#[inline(always)]
pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (array, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*array)
}

/// Takes a base-128 integer, low bits first. It takes nothing if that is cut short or beyond 64 bits.
#[inline(always)]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut rest = *bytes;
    let mut byte = *rest.split_off_first()?;
    let mut value = u64::from(byte & !CONTINUES);
    let mut shift = 7;
    while byte >= CONTINUES {
        byte = *rest.split_off_first()?;
        // The tenth byte has room for one bit.
        if shift == 63 && byte > 1 {
            return None;
        }
        value |= u64::from(byte & !CONTINUES) << shift;
        shift += 7;
    }
    *bytes = rest;
    Some(value)
}

pub(crate) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= u64::from(CONTINUES) {
        out.push(value as u8 | CONTINUES);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Maps 0, 1, 2, 3, … to 0, -1, 1, -2, …
#[inline]
pub(crate) fn decode_zigzag(value: u64) -> i64 {
    let magnitude = (value >> 1) as i64;
    let sign_mask = -((value & 1) as i64);
    magnitude ^ sign_mask
}

/// The inverse of [`decode_zigzag`].
pub(crate) fn encode_zigzag(value: i64) -> u64 {
    let sign_mask = value >> 63;
    ((value << 1) ^ sign_mask) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_number_is_read_as_it_was_written() {
        for number in [0, -1, 63, 64, -65, i64::MIN, i64::MAX] {
            let mut written = Vec::new();
            write_varint(encode_zigzag(number), &mut written);

            let mut rest = &written[..];
            let read = take_varint(&mut rest).map(decode_zigzag);

            assert_eq!(read, Some(number));
            assert!(rest.is_empty());
        }
    }

    #[test]
    fn a_varint_that_is_cut_short_or_too_long_is_not_taken() {
        let too_long = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02";
        for bytes in [&b""[..], b"\x80", too_long] {
            let mut rest = bytes;

            assert_eq!(take_varint(&mut rest), None);
            assert_eq!(rest, bytes);
        }
    }
}
