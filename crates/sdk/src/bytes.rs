//! Compares, copies and checks short strings without the standard routines, which are slow in the sandbox.
//!
//! There, `memcpy` is a call out to the host, and `memcmp` goes byte by byte, with the CPU limit's
//! check at each. So a string of `N` to `2 * N` bytes is handled as two words instead: its first `N`
//! bytes and its last `N`. They overlap in the middle, and cover it without a loop.

/// The first `N` bytes and the last `N`, or `None` if there are fewer than `N`.
#[inline(always)]
fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
    Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
}

/// The same as `known == other`, but it compiles to a few loads where `known` is a short constant.
#[inline(always)]
pub(crate) fn equal(known: &[u8], other: &[u8]) -> bool {
    if known.len() != other.len() {
        return false;
    }
    match known.len() {
        2..4 => equal_by_ends(known, other, u16::from_le_bytes),
        4..8 => equal_by_ends(known, other, u32::from_le_bytes),
        8..=16 => equal_by_ends(known, other, u64::from_le_bytes),
        _ => known == other,
    }
}

/// Compares two strings of one length, from `N` to `2 * N`. Their ends are compared as integers,
/// since comparing arrays could call `memcmp`.
#[inline(always)]
fn equal_by_ends<const N: usize, Word: PartialEq>(
    known: &[u8],
    other: &[u8],
    to_word: impl Fn([u8; N]) -> Word,
) -> bool {
    let Some((known_first, known_last)) = ends(known) else {
        return false;
    };
    let Some((other_first, other_last)) = ends(other) else {
        return false;
    };
    to_word(known_first) == to_word(other_first) && to_word(known_last) == to_word(other_last)
}

/// The same as `buffer.extend_from_slice(bytes)`, without `memcpy` for up to 32 bytes.
#[inline(always)]
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.reserve(bytes.len());
    let old_len = buffer.len();

    // SAFETY: the room is reserved, and each arm writes all of it.
    unsafe {
        let destination = buffer.as_mut_ptr().add(old_len);
        match bytes.len() {
            8..=16 => copy_by_ends::<8>(bytes, destination),
            4..8 => copy_by_ends::<4>(bytes, destination),
            17..=32 => copy_by_ends::<16>(bytes, destination),
            2..4 => copy_by_ends::<2>(bytes, destination),
            0..2 => copy_by_ends::<1>(bytes, destination),
            count => destination.copy_from_nonoverlapping(bytes.as_ptr(), count),
        }
        buffer.set_len(old_len + bytes.len());
    }
}

/// Copies a string of `N` to `2 * N` bytes.
///
/// # Safety
///
/// `destination` must have room for all of the bytes.
#[inline(always)]
unsafe fn copy_by_ends<const N: usize>(bytes: &[u8], destination: *mut u8) {
    if let Some((first, last)) = ends::<N>(bytes) {
        // SAFETY: both writes lie within the room, and a byte array needs no alignment.
        unsafe {
            destination.cast::<[u8; N]>().write(first);
            let last_start = destination.add(bytes.len() - N);
            last_start.cast::<[u8; N]>().write(last);
        }
    }
}

/// The same as `bytes.is_ascii()`, but in the sandbox it checks 64 bytes in each step.
#[inline(always)]
pub(crate) fn is_ascii(bytes: &[u8]) -> bool {
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    if let Some(last_chunk) = bytes.last_chunk::<64>() {
        use std::arch::wasm32::{u8x16_bitmask, v128_or};

        // Only a byte outside ASCII has its top bit set, and that bit survives ORing all the bytes
        // together. The last 64 bytes cover whatever the whole chunks leave over.
        let (chunks, _) = bytes.as_chunks::<64>();
        let mut merged = or_quarters(last_chunk);
        for chunk in chunks {
            merged = v128_or(merged, or_quarters(chunk));
        }
        return u8x16_bitmask(merged) == 0;
    }
    bytes.is_ascii()
}

/// The bitwise OR of the chunk's four vectors.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(always)]
fn or_quarters(chunk: &[u8; 64]) -> std::arch::wasm32::v128 {
    use std::arch::wasm32::{v128_load, v128_or};

    // SAFETY: each load reads a quarter of the chunk, and needs no alignment.
    let quarter = |index: usize| unsafe { v128_load(chunk[16 * index..].as_ptr().cast()) };
    let first_half = v128_or(quarter(0), quarter(1));
    let second_half = v128_or(quarter(2), quarter(3));
    v128_or(first_half, second_half)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_appended_at_every_length() {
        for len in 0..40 {
            let bytes = Vec::from_iter(0..len);
            let mut buffer = vec![99];

            append(&mut buffer, &bytes);

            assert_eq!(buffer[0], 99);
            assert_eq!(buffer[1..], bytes);
            assert!(equal(&bytes, &buffer[1..]));
            assert!(!equal(&bytes, &buffer));
        }
    }

    #[test]
    fn every_byte_is_compared_at_every_length() {
        for len in 0..40 {
            let bytes = Vec::from_iter(0..len);
            for index in 0..bytes.len() {
                let mut other = bytes.clone();

                other[index] = 0xff;

                assert!(!equal(&bytes, &other), "byte {index} of {len}");
            }
        }
    }
}
