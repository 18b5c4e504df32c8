//! Work on short strings without the standard routines. In the sandbox `memcpy` is a call out to the host, and `memcmp`
//! goes byte by byte, with the CPU limit's check at each.

#[inline(always)]
fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
    Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
}

/// Compiles to a few loads where `known` is a short constant.
#[inline(always)]
pub(crate) fn equal(known: &[u8], other: &[u8]) -> bool {
    macro_rules! by_ends {
        ($word:ty) => {
            ends(known).zip(ends(other)).is_some_and(|(known, other)| {
                let word = <$word>::from_le_bytes;
                word(known.0) == word(other.0) && word(known.1) == word(other.1)
            })
        };
    }
    match known.len() {
        len if len != other.len() => false,
        2..4 => by_ends!(u16),
        4..8 => by_ends!(u32),
        8..=16 => by_ends!(u64),
        _ => known == other,
    }
}

/// Copies from `N` to `2 * N` bytes as their first `N` and their last `N`, which overlap in the middle.
///
/// # Safety
/// `to` has room for all of the bytes.
#[inline(always)]
unsafe fn copy_by_ends<const N: usize>(bytes: &[u8], to: *mut u8) {
    if let Some((first, last)) = ends::<N>(bytes) {
        // SAFETY: both writes lie within the room, and a byte array needs no alignment.
        unsafe {
            to.cast::<[u8; N]>().write(first);
            to.add(bytes.len() - N).cast::<[u8; N]>().write(last);
        }
    }
}

#[inline(always)]
pub(crate) fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    out.reserve(bytes.len());
    let len = out.len();
    // SAFETY: the room is reserved, and each arm writes all of it.
    unsafe {
        let to = out.as_mut_ptr().add(len);
        match bytes.len() {
            8..=16 => copy_by_ends::<8>(bytes, to),
            4..8 => copy_by_ends::<4>(bytes, to),
            17..=32 => copy_by_ends::<16>(bytes, to),
            2..4 => copy_by_ends::<2>(bytes, to),
            0..2 => copy_by_ends::<1>(bytes, to),
            count => to.copy_from_nonoverlapping(bytes.as_ptr(), count),
        }
        out.set_len(len + bytes.len());
    }
}

#[inline(always)]
pub(crate) fn is_ascii(bytes: &[u8]) -> bool {
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    if let Some(last) = bytes.last_chunk::<64>() {
        use std::arch::wasm32::{u8x16_bitmask, v128_load, v128_or};
        let merged = |chunk: &[u8; 64]| {
            // SAFETY: each unaligned load reads a quarter of the chunk.
            let quarter = |at: usize| unsafe { v128_load(chunk[16 * at..].as_ptr().cast()) };
            v128_or(
                v128_or(quarter(0), quarter(1)),
                v128_or(quarter(2), quarter(3)),
            )
        };
        return u8x16_bitmask(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(merged)
                .fold(merged(last), |all, each| v128_or(all, each)),
        ) == 0;
    }
    bytes.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_counts_at_every_length() {
        for len in 0..40 {
            let (bytes, mut out) = (Vec::from_iter(0..len), vec![99]);
            append(&mut out, &bytes);
            assert!(
                out[0] == 99
                    && out[1..] == bytes
                    && equal(&bytes, &out[1..])
                    && !equal(&bytes, &out)
            );
            for at in 0..usize::from(len) {
                let mut other = bytes.clone();
                other[at] = 0xff;
                assert!(!equal(&bytes, &other), "byte {at} of {len}");
            }
        }
    }
}
