//! Picks members out of JSON that a column holds as text, several times faster than a general parser.
//!
//! ```
//! let payload = r#"{"url": "/a\u00e9", "tags": {"bot": true}, "ms": 7}"#;
//! let [url, ms, tags, absent] = weirhouse_sdk::json::pick(payload, ["url", "ms", "tags", "absent"]).unwrap();
//! assert_eq!((&*url.text().unwrap(), ms.parse::<u32>(), absent.parse::<u32>()), ("/aé", Ok(7), Ok(0)));
//! assert_eq!(weirhouse_sdk::json::pick(tags.json(), ["bot"]).unwrap()[0].parse(), Ok(true));
//! ```
//!
//! It checks the object's own grammar, and a value only when that is read. If every view needs the same
//! members, a column's `path` is better still: the host then parses them once.

use std::borrow::Cow;
use std::str::FromStr;

use crate::bytes::equal;

/// A member's value, as it was written. A missing one is `null`.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    json: &'a str,
    /// A string without escapes.
    plain: bool,
}

impl<'a> Member<'a> {
    /// Its JSON text. An object's can be given to [`pick`] again.
    pub fn json(self) -> &'a str {
        self.json
    }

    /// Whether it is `null` or missing.
    #[inline]
    pub fn is_null(self) -> bool {
        equal(b"null", self.json.as_bytes())
    }

    /// A string's text. Null is empty, and any other value is an error.
    #[inline]
    pub fn text(self) -> Result<Cow<'a, str>, String> {
        if self.plain {
            Ok(self.json[1..self.json.len() - 1].into())
        } else {
            self.unescaped()
        }
    }

    #[cold]
    fn unescaped(self) -> Result<Cow<'a, str>, String> {
        let text = serde_json::from_str::<Option<String>>(self.json)
            .map_err(|_| self.is_not("a string"))?;
        Ok(text.unwrap_or_default().into())
    }

    /// A number or a `bool`. Null is the type's default, and a value that does not fit is an error.
    #[inline]
    pub fn parse<T: FromStr + Default>(self) -> Result<T, String> {
        if self.is_null() {
            Ok(T::default())
        } else {
            self.json
                .parse()
                .map_err(|_| self.is_not(std::any::type_name::<T>()))
        }
    }

    #[cold]
    fn is_not(self, what: &str) -> String {
        format!("expected {what}, found {:.40}", self.json)
    }
}

/// Bit `n` is set if byte `n` is a quote or a backslash.
#[inline(always)]
fn specials(chunk: &[u8; 16]) -> u32 {
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    {
        use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_splat, v128_load, v128_or};
        // SAFETY: the unaligned load reads exactly the chunk.
        let bytes = unsafe { v128_load(chunk.as_ptr().cast()) };
        u8x16_bitmask(v128_or(
            u8x16_eq(bytes, u8x16_splat(b'"')),
            u8x16_eq(bytes, u8x16_splat(b'\\')),
        ))
        .into()
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads exactly the chunk.
    unsafe {
        use std::arch::x86_64::{
            _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
        };
        let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
        _mm_movemask_epi8(_mm_or_si128(
            _mm_cmpeq_epi8(bytes, _mm_set1_epi8(0x22)),
            _mm_cmpeq_epi8(bytes, _mm_set1_epi8(0x5c)),
        )) as u32
    }
    #[cfg(not(any(
        all(target_arch = "wasm32", target_feature = "simd128"),
        target_arch = "x86_64"
    )))]
    chunk.iter().rev().fold(0, |bits, byte| {
        bits << 1 | u32::from(matches!(byte, b'"' | b'\\'))
    })
}

/// The position after the string that starts at `at`, and whether it has no escapes.
#[inline(always)]
fn string(bytes: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut plain = true;
    at += 1;
    loop {
        let found = match (bytes.get(at..)?.first_chunk(), bytes.last_chunk()) {
            (Some(chunk), _) => specials(chunk),
            // The last chunk overlaps what has been read.
            (None, Some(last)) => specials(last) >> (16 - (bytes.len() - at)),
            (None, None) => {
                1 << bytes[at..]
                    .iter()
                    .position(|byte| matches!(byte, b'"' | b'\\'))?
            }
        };
        if found == 0 {
            at += 16;
            continue;
        }
        at += found.trailing_zeros() as usize;
        if bytes[at] == b'"' {
            return Some((at + 1, plain));
        }
        (at, plain) = (at + 2, false);
    }
}

/// The next byte that is not white space, to which `at` moves.
#[inline(always)]
fn peek(bytes: &[u8], at: &mut usize) -> Option<u8> {
    #[cold]
    fn after_space(bytes: &[u8], at: usize) -> usize {
        bytes.len() - bytes[at..].trim_ascii_start().len()
    }
    if *bytes.get(*at)? <= b' ' {
        *at = after_space(bytes, *at);
    }
    bytes.get(*at).copied()
}

/// The position after the array or object that starts at `at`.
fn nested(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0usize;
    loop {
        match bytes.get(at)? {
            b'"' => at = string(bytes, at)?.0 - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => return Some(at + 1),
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

#[inline(always)]
fn members<'a, const N: usize>(
    json: &'a str,
    keys: [&str; N],
    at: &mut usize,
) -> Option<[Member<'a>; N]> {
    let (bytes, mut found) = (
        json.as_bytes(),
        [Member {
            json: "null",
            plain: false,
        }; N],
    );
    let take = |at: &mut usize, byte| (peek(bytes, at)? == byte).then(|| *at += 1);
    take(at, b'{')?;
    let mut more = take(at, b'}').is_none();
    while more {
        let (end, plain) = (peek(bytes, at)? == b'"').then(|| string(bytes, *at))??;
        let place = match plain {
            true => keys
                .iter()
                .position(|key| equal(key.as_bytes(), &bytes[*at + 1..end - 1])),
            false => Member {
                json: &json[*at..end],
                plain,
            }
            .unescaped()
            .map(|own| keys.iter().position(|key| *key == own))
            .ok()?,
        };
        *at = end;
        take(at, b':')?;
        let (end, plain) = match peek(bytes, at)? {
            b'"' => string(bytes, *at)?,
            b'[' | b'{' => (nested(bytes, *at)?, false),
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => (
                *at + bytes[*at..]
                    .iter()
                    .position(|byte| matches!(byte, b',' | b'}' | ..=b' '))?,
                false,
            ),
            _ => return None,
        };
        if let Some(place) = place {
            found[place] = Member {
                json: json.get(*at..end)?,
                plain,
            };
        }
        *at = end;
        more = take(at, b',').is_some() || take(at, b'}').map(|()| false)?;
    }
    peek(bytes, at).is_none().then_some(found)
}

/// The members of an object that have these keys. Of a key that is there twice, the last counts.
#[inline(always)]
pub fn pick<'a, const N: usize>(json: &'a str, keys: [&str; N]) -> Result<[Member<'a>; N], String> {
    let mut at = 0;
    members(json, keys, &mut at)
        .ok_or_else(|| format!("it is not a JSON object, from byte {at} on"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn members_are_those_that_serde_json_finds_at_every_alignment() {
        for (pad, text) in
            (0..40).flat_map(|pad| ["", "é", "a\"}\\", "\n"].map(|text| ("x".repeat(pad), text)))
        {
            let text = format!("{pad}{text}");
            let object = json!({ "a\"": [{ "]": text }], "n": -1.5, "s": text });
            for written in [object.to_string(), format!(" {object:#} ")] {
                let [nested, number, string] = pick(&written, ["a\"", "n", "s"]).unwrap();
                assert_eq!(
                    serde_json::from_str::<Value>(nested.json()).unwrap(),
                    object["a\""]
                );
                assert_eq!(
                    (number.parse(), string.text().as_deref()),
                    (Ok(-1.5), Ok(&*text))
                );
                assert!(number.text().is_err() && number.parse::<u8>().is_err());
                let whole = written.trim_end();
                assert!(
                    whole
                        .char_indices()
                        .all(|(end, _)| pick(&whole[..end], ["s"]).is_err())
                );
            }
        }
        assert!(pick("{}", ["a"]).unwrap()[0].is_null());
        assert!(
            [r#"{"a":1,}"#, r#"{"a":1}x"#, r#"{"a" 1}"#, "[]"]
                .iter()
                .all(|text| pick(text, ["a"]).is_err())
        );
    }
}
