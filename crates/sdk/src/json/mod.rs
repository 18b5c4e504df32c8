//! Picks members out of JSON that a column holds as text, several times faster than a general parser.
//!
//! If every view of a stream needs the same members, declare them as columns with a `path` instead.
//! The host then parses them once for all.
//!
//! # Examples
//!
//! ```
//! use weirhouse_sdk::json;
//!
//! let payload = r#"{"url": "/a\u00e9", "tags": {"bot": true}, "ms": 7}"#;
//!
//! let [url, ms, tags, absent] = json::pick(payload, ["url", "ms", "tags", "absent"])?;
//! assert_eq!(url.text()?, "/aé");
//! assert_eq!(ms.parse::<u32>()?, 7);
//! assert_eq!(absent.parse::<u32>()?, 0);
//!
//! // To reach into a nested object, pick again.
//! let [bot] = json::pick(tags.json(), ["bot"])?;
//! assert!(bot.parse::<bool>()?);
//! # Ok::<(), String>(())
//! ```

mod member;
mod parser;
mod scan;

pub use member::Member;
use parser::Parser;

/// The members of a JSON object that have these keys, in the order of `keys`.
///
/// A missing member is `null`. If the object has a key twice, the last one counts. It is fastest
/// when the keys are literals, and allocates only for a key that is written with escapes.
///
/// # Errors
///
/// If `json` is not one object. The error gives the byte at which it went wrong.
///
/// This is no validator: it checks the object's own keys and punctuation, and only finds the end of
/// each value. A value is checked when it is read, by [`Member::text`] or [`Member::parse`].
#[inline(always)]
pub fn pick<'a, const N: usize>(json: &'a str, keys: [&str; N]) -> Result<[Member<'a>; N], String> {
    Parser::new(json)
        .read_object(keys)
        .map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Strings that put each troublesome character at every position in a 16-byte chunk.
    fn awkward_strings() -> Vec<String> {
        let mut strings = Vec::new();
        for padding in 0..40 {
            for ending in ["", "é", "a\"}\\", "\n"] {
                strings.push("x".repeat(padding) + ending);
            }
        }
        strings
    }

    fn object_with(text: &str) -> Value {
        json!({ "a\"": [{ "]": text }], "n": -1.5, "s": text })
    }

    fn compact_and_spaced(object: &Value) -> [String; 2] {
        [object.to_string(), format!(" {object:#} ")]
    }

    #[test]
    fn members_are_those_that_serde_json_finds_at_every_alignment() {
        for text in awkward_strings() {
            let object = object_with(&text);
            for written in compact_and_spaced(&object) {
                let [nested, number, string] = pick(&written, ["a\"", "n", "s"]).unwrap();

                let nested: Value = serde_json::from_str(nested.json()).unwrap();
                assert_eq!(nested, object["a\""]);
                assert_eq!(string.text().unwrap(), text);
                assert_eq!(number.parse(), Ok(-1.5));
                assert!(number.text().is_err());
                assert!(number.parse::<u8>().is_err());
            }
        }
    }

    #[test]
    fn an_object_that_is_cut_short_anywhere_is_an_error() {
        for text in awkward_strings() {
            for written in compact_and_spaced(&object_with(&text)) {
                for (end, _) in written.trim_end().char_indices() {
                    let start = &written[..end];

                    assert!(pick(start, ["s"]).is_err(), "{start}");
                }
            }
        }
    }

    #[test]
    fn a_missing_member_is_null() {
        let [missing] = pick("{}", ["a"]).unwrap();

        assert!(missing.is_null());
        assert_eq!(missing.text().unwrap(), "");
    }

    #[test]
    fn the_last_of_a_repeated_key_counts() {
        let [repeated] = pick(r#"{"a":1,"a":2}"#, ["a"]).unwrap();

        assert_eq!(repeated.json(), "2");
    }

    #[test]
    fn an_error_gives_the_byte_where_the_object_went_wrong() {
        let cases = [
            (r#"{"a":1,}"#, 7),
            (r#"{"a":1}x"#, 7),
            (r#"{"a" 1}"#, 5),
            (r#"{"a": "b"#, 6),
            ("[]", 0),
        ];

        for (json, position) in cases {
            let error = pick(json, ["a"]).unwrap_err();

            let expected = format!("it is not a JSON object, from byte {position} on");
            assert_eq!(error, expected, "{json}");
        }
    }
}
