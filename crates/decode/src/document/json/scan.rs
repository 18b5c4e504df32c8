//! Looks at sixteen bytes of a JSON string at a time. The crate's unsafe code is all here.

/// How many bytes are looked at together.
pub(super) const CHUNK: usize = 16;

/// Whether SIMD and the other shortcuts are used. Only tests turn them off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Speed {
    Plain,
    Quick,
}

/// A mask in which bit `n` is set if byte `n` is a quote or a backslash.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn quotes_and_backslashes(chunk: &[u8; CHUNK], speed: Speed) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if speed == Speed::Quick {
        return x86::quotes_and_backslashes(chunk);
    }

    let words = u128::from_le_bytes(*chunk);
    let low = quotes_and_backslashes_in_word(words as u64);
    let high = quotes_and_backslashes_in_word((words >> 64) as u64);
    low | (high << 8)
}

/// The same for eight bytes, in ordinary arithmetic.
#[inline(always)]
fn quotes_and_backslashes_in_word(word: u64) -> u32 {
    /// Multiplying by it moves the lowest bit of byte `n` to bit `n` of the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;

    let top_bits = flag_equal_bytes(word, b'"') | flag_equal_bytes(word, b'\\');
    let gathered = (top_bits >> 7).wrapping_mul(GATHER);
    (gathered >> 56) as u32
}

/// Sets the top bit of each byte that equals `wanted`, and clears every other bit.
#[inline(always)]
fn flag_equal_bytes(word: u64, wanted: u8) -> u64 {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;

    let difference = word ^ u64::from_le_bytes([wanted; 8]);
    // The sum carries into a byte's top bit if any of its lower bits is set.
    let differs = ((difference & LOW_BITS) + LOW_BITS) | difference;
    !(differs | LOW_BITS)
}

/// Appends a string's text from `start`, as far as it can go without a branch for each escape. JSON
/// that is held in a string has one every few bytes.
///
/// Returns where to go on, which is never inside an escape, and may be `start` itself.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, clippy::ptr_arg))]
pub(super) fn copy_simple_escapes(
    bytes: &[u8],
    start: usize,
    out: &mut Vec<u8>,
    speed: Speed,
) -> usize {
    #[cfg(target_arch = "x86_64")]
    if speed == Speed::Quick
        && is_x86_feature_detected!("ssse3")
        && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: the processor has both features.
        return unsafe { x86::copy_without_backslashes(bytes, start, out) };
    }
    start
}

/// `starts_with` for keys. A usual key takes two loads, which may overlap, and no call to `memcmp`.
#[inline(always)]
pub(super) fn starts_with(bytes: &[u8], prefix: &[u8]) -> bool {
    let Some(start) = bytes.get(..prefix.len()) else {
        return false;
    };
    match prefix.len() {
        4..8 => have_same_ends::<4>(start, prefix),
        8..=16 => have_same_ends::<8>(start, prefix),
        _ => start == prefix,
    }
}

#[inline(always)]
fn have_same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
    left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m128i, _mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_loadu_si128, _mm_movemask_epi8,
        _mm_or_si128, _mm_set1_epi8, _mm_shuffle_epi8, _mm_srli_si128, _mm_storel_epi64,
    };

    use super::CHUNK;

    /// For each mask of bytes to drop out of eight, the indexes of those that stay, as a shuffle takes them.
    static KEPT_BYTES: [u64; 256] = {
        let mut table = [0; 256];
        let mut dropped = 0;
        while dropped < 256 {
            // From the last byte to the first, so that the first ends up lowest.
            let mut index = 8;
            while index > 0 {
                index -= 1;
                if dropped & (1 << index) == 0 {
                    table[dropped] = (table[dropped] << 8) | index as u64;
                }
            }
            dropped += 1;
        }
        table
    };

    #[inline(always)]
    pub(super) fn quotes_and_backslashes(chunk: &[u8; CHUNK]) -> u32 {
        // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads exactly the chunk.
        unsafe {
            let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
            let quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'"' as i8));
            let backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
            _mm_movemask_epi8(_mm_or_si128(quotes, backslashes)) as u32
        }
    }

    /// A mask in which bit `n` is set if byte `n` is `wanted`.
    #[inline]
    #[target_feature(enable = "sse2")]
    fn mask_of(chunk: __m128i, wanted: u8) -> usize {
        let equal = _mm_cmpeq_epi8(chunk, _mm_set1_epi8(wanted as i8));
        _mm_movemask_epi8(equal) as usize
    }

    /// Copies chunks whose only escapes are `\"` and `\/`, since those only lose their backslash.
    ///
    /// In such a chunk, the bytes after a backslash are exactly the quotes and some of the slashes.
    /// It stops before any other chunk, which has another escape or the closing quote.
    #[target_feature(enable = "ssse3,popcnt")]
    pub(super) fn copy_without_backslashes(
        bytes: &[u8],
        mut position: usize,
        out: &mut Vec<u8>,
    ) -> usize {
        // 1 if the last chunk ended in a backslash.
        let mut carry = 0;
        while let Some(chunk) = bytes[position..].first_chunk::<CHUNK>() {
            // SAFETY: the unaligned load reads exactly the chunk.
            let chunk = unsafe { _mm_loadu_si128(chunk.as_ptr().cast()) };
            let backslashes = mask_of(chunk, b'\\');
            let escaped = ((backslashes << 1) | carry) & 0xffff;
            let unusual = (escaped ^ mask_of(chunk, b'"')) & !mask_of(chunk, b'/');
            if unusual != 0 {
                break;
            }

            out.reserve(CHUNK);
            let mut length = out.len();
            let low_half = (chunk, backslashes & 0xff);
            let high_half = (_mm_srli_si128(chunk, 8), (backslashes >> 8) & 0xff);
            for (half, dropped) in [low_half, high_half] {
                let kept = _mm_shuffle_epi8(half, _mm_cvtsi64_si128(KEPT_BYTES[dropped] as i64));
                // SAFETY: each half writes eight bytes and advances by at most eight, within the room reserved.
                unsafe { _mm_storel_epi64(out.as_mut_ptr().add(length).cast(), kept) };
                length += 8 - dropped.count_ones() as usize;
            }
            // SAFETY: every byte up to there has been written.
            unsafe { out.set_len(length) };

            position += CHUNK;
            carry = backslashes >> (CHUNK - 1);
        }
        position - carry
    }
}
