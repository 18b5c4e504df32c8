//! Reads strings sixteen bytes at a time.

pub(super) const CHUNK: usize = 16;

/// Bit `n` is set if byte `n` is a quote or a backslash.
#[inline(always)]
pub(super) fn specials(chunk: &[u8; CHUNK], simd: bool) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if simd {
        use std::arch::x86_64::{
            _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
        };
        // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads exactly the chunk.
        return unsafe {
            let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
            let equals = |byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8));
            _mm_movemask_epi8(_mm_or_si128(equals(b'"'), equals(b'\\'))) as u32
        };
    }
    let _ = simd;
    let both = u128::from_le_bytes(*chunk);
    specials_in_word(both as u64) | specials_in_word((both >> 64) as u64) << 8
}

#[inline(always)]
fn specials_in_word(word: u64) -> u32 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let equals = |byte: u8| {
        let difference = word ^ u64::from_le_bytes([byte; 8]);
        !(((difference & LOW) + LOW) | difference | LOW)
    };
    // The product gathers each byte's flag into the top byte.
    (((equals(b'"') | equals(b'\\')) >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
}

/// Appends the start of a string's text, which begins at `at`, as far as it can go without a branch for each escape.
/// JSON held in a string has one every few bytes. Returns where to go on, which is never inside an escape.
#[inline(always)]
pub(super) fn copy_start(bytes: &[u8], at: usize, out: &mut Vec<u8>, simd: bool) -> usize {
    #[cfg(target_arch = "x86_64")]
    if simd && is_x86_feature_detected!("ssse3") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has both features.
        return unsafe { drop_backslashes(bytes, at, out) };
    }
    let _ = (bytes, out, simd);
    at
}

/// It stops before a chunk with the closing quote, or with any escape but `\"` and `\/`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "ssse3,popcnt")]
fn drop_backslashes(bytes: &[u8], mut at: usize, out: &mut Vec<u8>) -> usize {
    use std::arch::x86_64::*;
    /// For each set of bytes to drop out of eight, the places of those that stay.
    static KEPT: [u64; 256] = {
        let (mut table, mut step) = ([0; 256], 0);
        while step < 256 * 8 {
            let (dropped, place) = (step / 8, 7 - step % 8);
            if dropped >> place & 1 == 0 {
                table[dropped] = table[dropped] << 8 | place as u64;
            }
            step += 1;
        }
        table
    };
    // 1 if the last chunk ended in a backslash.
    let mut carry = 0;
    while let Some(chunk) = bytes[at..].first_chunk::<CHUNK>() {
        // SAFETY: the unaligned load reads exactly the chunk.
        let chunk = unsafe { _mm_loadu_si128(chunk.as_ptr().cast()) };
        let find =
            |byte: u8| _mm_movemask_epi8(_mm_cmpeq_epi8(chunk, _mm_set1_epi8(byte as i8))) as usize;
        let (backslashes, quotes) = (find(b'\\'), find(b'"'));
        let escaped = (backslashes << 1 | carry) & 0xffff;
        if (escaped ^ quotes) & !find(b'/') != 0 {
            break;
        }
        out.reserve(CHUNK);
        let mut len = out.len();
        for (half, dropped) in [
            (chunk, backslashes & 0xff),
            (_mm_srli_si128(chunk, 8), backslashes >> 8 & 0xff),
        ] {
            let kept = _mm_shuffle_epi8(half, _mm_cvtsi64_si128(KEPT[dropped] as i64));
            // SAFETY: each half writes eight bytes and advances by at most eight, within the room reserved.
            unsafe { _mm_storel_epi64(out.as_mut_ptr().add(len).cast(), kept) };
            len += 8 - dropped.count_ones() as usize;
        }
        // SAFETY: every byte up to there has been written.
        unsafe { out.set_len(len) };
        (at, carry) = (at + CHUNK, backslashes >> 15);
    }
    at - carry
}

/// `starts_with` without a call, for keys.
#[inline(always)]
pub(super) fn starts_with(bytes: &[u8], start: &[u8]) -> bool {
    let Some(own) = bytes.get(..start.len()) else {
        return false;
    };
    match start.len() {
        4..8 => {
            own.first_chunk::<4>() == start.first_chunk()
                && own.last_chunk::<4>() == start.last_chunk()
        }
        8..=16 => {
            own.first_chunk::<8>() == start.first_chunk()
                && own.last_chunk::<8>() == start.last_chunk()
        }
        _ => own == start,
    }
}
