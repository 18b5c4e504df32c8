//! Finds the next quote or backslash in a string, sixteen bytes at a time.

use std::cell::Cell;

pub(super) const CHUNK: usize = 16;

thread_local!(static PORTABLE: Cell<bool> = const { Cell::new(false) });

/// Runs `work` with SIMD off on this thread, so that tests can compare the two ways of scanning.
#[doc(hidden)]
pub fn portable_scanning<T>(work: impl FnOnce() -> T) -> T {
    let before = PORTABLE.replace(true);
    let result = work();
    PORTABLE.set(before);
    result
}

pub(super) fn wants_simd() -> bool {
    !PORTABLE.get()
}

/// Bit `n` is set if byte `n` is a quote or a backslash.
#[inline(always)]
pub(super) fn specials(chunk: &[u8; CHUNK], simd: bool) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if simd {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8};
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
