//! JSON strings. Bytes that are not UTF-8, and control characters, are kept as they are.
//!
//! Each function takes the whole text, and the position `start` after a string's opening quote.

use super::scan::{CHUNK, Speed, copy_simple_escapes, quotes_and_backslashes};

/// The length of an escape such as `\n`.
const SHORT_ESCAPE: usize = 2;
/// The length of an escape such as `\u00e9`.
const UNICODE_ESCAPE: usize = 6;

/// For each byte, what it stands for after a backslash, or zero.
const SHORT_ESCAPES: [u8; 256] = {
    let mut table = [0; 256];
    table[b'"' as usize] = b'"';
    table[b'\\' as usize] = b'\\';
    table[b'/' as usize] = b'/';
    table[b'b' as usize] = 0x08;
    table[b'f' as usize] = 0x0c;
    table[b'n' as usize] = b'\n';
    table[b'r' as usize] = b'\r';
    table[b't' as usize] = b'\t';
    table
};

#[derive(Debug, thiserror::Error)]
pub(super) enum StringError {
    #[error("the string has no closing quote")]
    Unclosed,
    #[error("the backslash at byte {position} starts no escape")]
    UnknownEscape { position: usize },
}

/// The position of the closing quote, if the string has no escapes.
#[inline(always)]
pub(super) fn end_without_escapes(bytes: &[u8], start: usize, speed: Speed) -> Option<usize> {
    let found = next_quote_or_backslash(bytes, start, speed)?;
    if bytes[found] == b'"' {
        Some(found)
    } else {
        None
    }
}

/// The string's length and the chunk that starts with it, if it ends in that chunk and has no escapes.
#[inline(always)]
pub(super) fn short_without_escapes(
    bytes: &[u8],
    start: usize,
    speed: Speed,
) -> Option<(usize, &[u8])> {
    let chunk = bytes[start..].first_chunk::<CHUNK>()?;
    let length = quotes_and_backslashes(chunk, speed).trailing_zeros() as usize;
    if chunk.get(length) != Some(&b'"') || speed == Speed::Plain {
        return None;
    }
    Some((length, chunk))
}

/// Checks the string's escapes, and returns the position of its closing quote.
#[inline]
pub(super) fn skip(bytes: &[u8], start: usize, speed: Speed) -> Result<usize, StringError> {
    let mut position = start;
    loop {
        position = next_quote_or_backslash(bytes, position, speed).ok_or(StringError::Unclosed)?;
        match bytes[position..] {
            [b'"', ..] => return Ok(position),
            [_, letter, ..] if SHORT_ESCAPES[usize::from(letter)] != 0 => position += SHORT_ESCAPE,
            _ => {
                let (_, end) = unicode_escape(bytes, position)?;
                position = end;
            }
        }
    }
}

/// Appends the string's text, and returns the position of its closing quote.
#[inline]
pub(super) fn copy(
    bytes: &[u8],
    start: usize,
    out: &mut Vec<u8>,
    speed: Speed,
) -> Result<usize, StringError> {
    let mut position = start;
    let mut is_first_escape = true;
    loop {
        position = copy_to_quote_or_backslash(bytes, position, out, speed)?;
        match bytes[position..] {
            [b'"', ..] => return Ok(position),
            _ if is_first_escape => {
                is_first_escape = false;
                position = copy_simple_escapes(bytes, position, out, speed);
            }
            [_, letter, ..] if SHORT_ESCAPES[usize::from(letter)] != 0 => {
                out.push(SHORT_ESCAPES[usize::from(letter)]);
                position += SHORT_ESCAPE;
            }
            _ => {
                let (character, end) = unicode_escape(bytes, position)?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                position = end;
            }
        }
    }
}

/// Appends the bytes before the next quote or backslash, and returns its position.
#[inline(always)]
fn copy_to_quote_or_backslash(
    bytes: &[u8],
    mut position: usize,
    out: &mut Vec<u8>,
    speed: Speed,
) -> Result<usize, StringError> {
    // Copying a whole chunk and taking back its tail is cheaper than a copy of unknown length.
    while let Some(chunk) = bytes[position..].first_chunk::<CHUNK>() {
        let found = quotes_and_backslashes(chunk, speed);
        let length_before = out.len();
        out.extend_from_slice(chunk);
        if found != 0 {
            let ordinary = found.trailing_zeros() as usize;
            out.truncate(length_before + ordinary);
            return Ok(position + ordinary);
        }
        position += CHUNK;
    }

    let found = next_quote_or_backslash(bytes, position, speed).ok_or(StringError::Unclosed)?;
    out.extend_from_slice(&bytes[position..found]);
    Ok(found)
}

#[inline(always)]
fn next_quote_or_backslash(bytes: &[u8], mut position: usize, speed: Speed) -> Option<usize> {
    while let Some(chunk) = bytes.get(position..)?.first_chunk() {
        match quotes_and_backslashes(chunk, speed) {
            0 => position += CHUNK,
            found => return Some(position + found.trailing_zeros() as usize),
        }
    }

    let mut tail = bytes[position..].iter();
    let offset = tail.position(|byte| matches!(byte, b'"' | b'\\'))?;
    Some(position + offset)
}

/// The character of the `\u` escape at `position`, and the position after it.
///
/// A surrogate pair is two such escapes. Half of a pair gives the replacement character.
#[inline(never)]
fn unicode_escape(bytes: &[u8], position: usize) -> Result<(char, usize), StringError> {
    let first = code_unit(bytes, position).ok_or(StringError::UnknownEscape { position })?;
    let mut code_point = first;
    let mut end = position + UNICODE_ESCAPE;
    if let high @ 0xd800..0xdc00 = first
        && let Some(low @ 0xdc00..0xe000) = code_unit(bytes, end)
    {
        code_point = 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
        end += UNICODE_ESCAPE;
    }

    let character = char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER);
    Ok((character, end))
}

/// The number in the `\u` escape at `position`, if there is one.
fn code_unit(bytes: &[u8], position: usize) -> Option<u32> {
    let escape = bytes.get(position..position + UNICODE_ESCAPE)?;
    let mut unit = 0;
    for digit in escape.strip_prefix(b"\\u")? {
        unit = unit * 16 + char::from(*digit).to_digit(16)?;
    }
    Some(unit)
}
