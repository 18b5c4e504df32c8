//! Finds where a JSON value ends, without parsing it.
//!
//! Each search is given the position of the value's first byte, and returns `None` if the text runs
//! out before the value does.

/// How many bytes of a string are searched in one step: the width of a SIMD register.
const CHUNK_LEN: usize = 16;

/// Where a value ends, and what was learnt on the way there.
#[derive(Clone, Copy)]
pub(super) struct ValueEnd {
    /// The position after the value's last byte.
    pub(super) position: usize,
    /// Whether the value is a string without escapes.
    pub(super) is_plain_string: bool,
}

/// Finds the end of a string.
///
/// It jumps from each quote or backslash to the next, a chunk at a time. A backslash takes the
/// following byte with it, so the first quote that it lands on closes the string.
#[inline(always)]
pub(super) fn string_end(json: &[u8], start: usize) -> Option<ValueEnd> {
    let mut position = start + 1;
    let mut is_plain_string = true;
    loop {
        let rest = json.get(position..)?;

        // Bit `n` of the mask stands for byte `n` of `rest`.
        let mask = if let Some(chunk) = rest.first_chunk() {
            quotes_and_backslashes(chunk)
        } else if let Some(last_chunk) = json.last_chunk() {
            // The last chunk starts with bytes that have been passed, whose bits are shifted out.
            quotes_and_backslashes(last_chunk) >> (CHUNK_LEN - rest.len())
        } else {
            // The whole text is shorter than a chunk.
            1 << rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?
        };
        if mask == 0 {
            position += CHUNK_LEN;
            continue;
        }

        position += mask.trailing_zeros() as usize;
        if json[position] == b'"' {
            return Some(ValueEnd {
                position: position + 1,
                is_plain_string,
            });
        }
        position += 2;
        is_plain_string = false;
    }
}

/// Finds the end of an array or an object, by counting the brackets outside strings. It does not
/// check that they are of matching sorts.
pub(super) fn container_end(json: &[u8], start: usize) -> Option<ValueEnd> {
    let mut position = start;
    let mut depth = 0usize;
    loop {
        match json.get(position)? {
            // This leaves the position on the closing quote.
            b'"' => position = string_end(json, position)?.position - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        position += 1;
    }
    Some(ValueEnd {
        position: position + 1,
        is_plain_string: false,
    })
}

/// Finds the end of a number, `true`, `false` or `null` that is a member of an object.
#[inline(always)]
pub(super) fn literal_end(json: &[u8], start: usize) -> Option<ValueEnd> {
    let is_delimiter = |byte: &u8| matches!(byte, b',' | b'}' | ..=b' ');
    let len = json[start..].iter().position(is_delimiter)?;
    Some(ValueEnd {
        position: start + len,
        is_plain_string: false,
    })
}

/// The position of the next byte that is not white space, or the length of the text.
///
/// It is cold because JSON that a program wrote seldom has any.
#[cold]
pub(super) fn white_space_end(json: &[u8], start: usize) -> usize {
    let rest = json[start..].trim_ascii_start();
    json.len() - rest.len()
}

/// A mask in which bit `n` is set if byte `n` is a quote or a backslash.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(always)]
fn quotes_and_backslashes(chunk: &[u8; CHUNK_LEN]) -> u32 {
    use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_splat, v128_load, v128_or};

    // SAFETY: the load reads exactly the chunk, and needs no alignment.
    let bytes = unsafe { v128_load(chunk.as_ptr().cast()) };
    let quotes = u8x16_eq(bytes, u8x16_splat(b'"'));
    let backslashes = u8x16_eq(bytes, u8x16_splat(b'\\'));
    u8x16_bitmask(v128_or(quotes, backslashes)).into()
}

/// The same with SSE2, so that the benchmark compares the sandbox with native code of equal quality.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn quotes_and_backslashes(chunk: &[u8; CHUNK_LEN]) -> u32 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
    };

    // SAFETY: every x86-64 processor has SSE2. The load reads exactly the chunk, and needs no alignment.
    unsafe {
        let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
        let quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'"' as i8));
        let backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
        _mm_movemask_epi8(_mm_or_si128(quotes, backslashes)) as u32
    }
}

/// The same without SIMD.
#[cfg(not(any(
    all(target_arch = "wasm32", target_feature = "simd128"),
    target_arch = "x86_64"
)))]
#[inline(always)]
fn quotes_and_backslashes(chunk: &[u8; CHUNK_LEN]) -> u32 {
    let mut mask = 0u32;
    for (index, byte) in chunk.iter().enumerate() {
        mask |= u32::from(matches!(byte, b'"' | b'\\')) << index;
    }
    mask
}
