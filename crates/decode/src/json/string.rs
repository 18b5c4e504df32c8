//! JSON strings. Bytes that are not UTF-8, and control characters, are kept as they are.

use super::Json;
use super::scan::{CHUNK, copy_start, specials};
use crate::source::Outcome;

const UNCLOSED: &str = "the string's closing quote";

/// What `\x` stands for, or zero.
const ESCAPES: [u8; 256] = {
    let (mut table, mut at) = ([0; 256], 0);
    while at < 8 {
        table[b"\"\\/bfnrt"[at] as usize] = b"\"\\/\x08\x0c\n\r\t"[at];
        at += 1;
    }
    table
};

impl<'a> Json<'a> {
    /// The position of the next quote or backslash.
    #[inline(always)]
    fn next_special(&self, mut at: usize) -> Option<usize> {
        while let Some(chunk) = self.bytes.get(at..)?.first_chunk() {
            match specials(chunk, self.is_quick) {
                0 => at += CHUNK,
                found => return Some(at + found.trailing_zeros() as usize),
            }
        }
        self.bytes[at..]
            .iter()
            .position(|byte| matches!(byte, b'"' | b'\\'))
            .map(|found| at + found)
    }

    fn unit(&self, at: usize) -> Option<u32> {
        let [b'\\', b'u', digits @ ..] = self.bytes.get(at..at + 6)? else {
            return None;
        };
        digits.iter().try_fold(0, |sum, digit| {
            Some(sum * 16 + char::from(*digit).to_digit(16)?)
        })
    }

    /// The escape at `at`, and the position after it.
    #[inline(never)]
    fn escape(&self, at: usize) -> Outcome<(char, usize)> {
        if let Some(byte @ 1..) = self
            .bytes
            .get(at + 1)
            .map(|byte| ESCAPES[usize::from(*byte)])
        {
            return Ok((byte.into(), at + 2));
        }
        let first = self
            .unit(at)
            .ok_or_else(|| self.expected_at(at, "an escape such as \\n, \\\\ or \\u00e9"))?;
        let (code, end) = match (first, self.unit(at + 6)) {
            (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) => {
                (0x10000 + ((first - 0xd800) << 10) + low - 0xdc00, at + 12)
            }
            _ => (first, at + 6),
        };
        Ok((
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER),
            end,
        ))
    }

    /// Passes the string that starts here.
    #[inline]
    pub(super) fn skip_string(&mut self) -> Outcome {
        let mut at = self.at + 1;
        loop {
            at = self
                .next_special(at)
                .ok_or_else(|| self.expected_at(self.bytes.len(), UNCLOSED))?;
            match self.bytes[at..] {
                [b'"', ..] => break,
                [_, escaped, ..] if ESCAPES[usize::from(escaped)] != 0 => at += 2,
                _ => at = self.escape(at)?.1,
            }
        }
        self.at = at + 1;
        Ok(())
    }

    /// Takes the string that starts here, if it has no escapes.
    #[inline(always)]
    pub(super) fn plain_string(&mut self) -> Option<&'a [u8]> {
        let start = self.at + 1;
        let end = self
            .next_special(start)
            .filter(|end| self.bytes[*end] == b'"')?;
        self.at = end + 1;
        Some(&self.bytes[start..end])
    }

    /// Takes the string that starts here, if it is short and has no escapes. Gives its length, and the bytes from its start.
    #[inline(always)]
    pub(super) fn short_plain_string(&mut self) -> Option<(usize, &'a [u8])> {
        let chunk = self.bytes[self.at + 1..].first_chunk::<CHUNK>()?;
        let len = specials(chunk, self.is_quick).trailing_zeros() as usize;
        if chunk.get(len) != Some(&b'"') || !self.is_quick {
            return None;
        }
        self.at += len + 2;
        Some((len, chunk))
    }

    /// Appends the string that starts here.
    #[inline]
    pub(super) fn copy_string(&mut self, out: &mut Vec<u8>) -> Outcome {
        let (mut at, mut first_escape) = (self.at + 1, true);
        loop {
            // Copying a whole chunk and taking back its tail is cheaper than a copy of unknown length.
            if let Some(chunk) = self.bytes[at..].first_chunk::<CHUNK>() {
                let (found, len) = (specials(chunk, self.is_quick), out.len());
                out.extend_from_slice(chunk);
                if found == 0 {
                    at += CHUNK;
                    continue;
                }
                let plain = found.trailing_zeros() as usize;
                out.truncate(len + plain);
                at += plain;
            } else {
                let special = self
                    .next_special(at)
                    .ok_or_else(|| self.expected_at(self.bytes.len(), UNCLOSED))?;
                out.extend_from_slice(&self.bytes[at..special]);
                at = special;
            }
            match self.bytes[at..] {
                [b'"', ..] => break,
                _ if std::mem::take(&mut first_escape) => {
                    at = copy_start(self.bytes, at, out, self.is_quick)
                }
                [_, escaped, ..] if ESCAPES[usize::from(escaped)] != 0 => {
                    out.push(ESCAPES[usize::from(escaped)]);
                    at += 2;
                }
                _ => {
                    let (char, end) = self.escape(at)?;
                    out.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes());
                    at = end;
                }
            }
        }
        self.at = at + 1;
        Ok(())
    }
}
