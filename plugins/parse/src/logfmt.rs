//! Reads lines such as `level=info msg="it works" cached`.

use std::borrow::Cow;

use serde::Deserialize;
use weirhouse_sdk::raw::{Column, Field, Kind};

/// The length of `\uXXXX`.
const UNICODE_ESCAPE_BYTES: usize = 6;

type Pair<'a> = (&'a str, Cow<'a, str>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum LogfmtError {
    #[error("it is not logfmt: it has no key=value")]
    NoPairs,
    #[error("it is not logfmt: a key is missing or has a quote, at byte {0}")]
    BadKey(usize),
    #[error("it is not logfmt: the quoted value at byte {0} does not end where it should")]
    BadQuote(usize),
    #[error("the key {0:?} comes twice; to keep both values, leave `keys` out")]
    Repeated(String),
}

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    expecting = "`keys` is a list of names, or \"*\" for a Map of all"
)]
pub(crate) enum Keys {
    /// A column for each of these, which is empty if the line lacks it.
    Only(Vec<String>),
    /// One Map, with every pair in order.
    All(Star),
}

#[derive(Clone, Deserialize)]
pub(crate) enum Star {
    #[serde(rename = "*")]
    Star,
}

impl Default for Keys {
    fn default() -> Self {
        Self::All(Star::Star)
    }
}

impl Keys {
    pub(crate) fn fields(&self) -> Vec<Field> {
        match self {
            Self::Only(keys) => Vec::from_iter(keys.iter().map(|key| Field::new(key, Kind::Text))),
            Self::All(_) => crate::map_fields("fields").to_vec(),
        }
    }

    /// Appends a row to the columns of [`Keys::fields`], or nothing if it fails.
    pub(crate) fn push(&self, line: &str, columns: &mut [Column]) -> Result<(), LogfmtError> {
        let pairs = parse(line)?;
        let Self::Only(keys) = self else {
            crate::push_map(&pairs, columns);
            return Ok(());
        };

        let values = keys.iter().map(|key| only_value(key, &pairs));
        let values: Vec<&str> = values.collect::<Result<_, _>>()?;
        for (value, column) in values.iter().zip(columns) {
            column.push_bytes(value.as_bytes());
        }
        Ok(())
    }
}

fn only_value<'a>(wanted: &str, pairs: &'a [Pair]) -> Result<&'a str, LogfmtError> {
    let mut matches = pairs.iter().filter(|(key, _)| *key == wanted);
    let Some((_, value)) = matches.next() else {
        return Ok("");
    };
    if matches.next().is_some() {
        return Err(LogfmtError::Repeated(wanted.into()));
    }
    Ok(value)
}

fn is_space(character: char) -> bool {
    character.is_ascii_whitespace()
}

/// A key with no `=` is a flag, whose value is `true`. A line of nothing but flags is prose.
fn parse(line: &str) -> Result<Vec<Pair<'_>>, LogfmtError> {
    let mut pairs = Vec::new();
    let mut has_value = false;
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let key_end = rest.find(|character| character == '=' || is_space(character));
        let (key, after_key) = rest.split_at(key_end.unwrap_or(rest.len()));
        if key.is_empty() || key.contains('"') {
            return Err(LogfmtError::BadKey(line.len() - rest.len()));
        }

        let (value, after_value) = match after_key.strip_prefix('=') {
            Some(text) => {
                has_value = true;
                split_value(text).ok_or(LogfmtError::BadQuote(line.len() - text.len()))?
            }
            None => ("true".into(), after_key),
        };
        pairs.push((key, value));
        rest = after_value.trim_ascii_start();
    }

    if !has_value && !pairs.is_empty() {
        return Err(LogfmtError::NoPairs);
    }
    Ok(pairs)
}

/// The value at the start of the text, and what follows it.
fn split_value(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find(is_space).unwrap_or(text.len()));
        return Some((value.into(), rest));
    };

    let mut value = String::new();
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        value.push_str(plain);
        if let Some(after_quote) = special.strip_prefix('"') {
            let ends_cleanly = after_quote.is_empty() || after_quote.starts_with(is_space);
            return ends_cleanly.then_some((value.into(), after_quote));
        }
        // A backslash that starts no escape, as in a Windows path, stands for itself.
        let (character, length) = unescape(special).unwrap_or(('\\', 1));
        value.push(character);
        rest = &special[length..];
    }
}

/// The character that the text's first escape stands for, and that escape's length.
fn unescape(text: &str) -> Option<(char, usize)> {
    match text.as_bytes().get(1)? {
        b'"' => Some(('"', 2)),
        b'\\' => Some(('\\', 2)),
        b'n' => Some(('\n', 2)),
        b'r' => Some(('\r', 2)),
        b't' => Some(('\t', 2)),
        b'u' => unescape_unicode(text),
        _ => None,
    }
}

/// As in JSON, a character past U+FFFF takes two escapes.
fn unescape_unicode(text: &str) -> Option<(char, usize)> {
    let first = code_unit(text)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, UNICODE_ESCAPE_BYTES));
    }
    let second = code_unit(&text[UNICODE_ESCAPE_BYTES..])?;
    let character = char::decode_utf16([first, second]).next()?.ok()?;
    Some((character, 2 * UNICODE_ESCAPE_BYTES))
}

/// The number in the `\uXXXX` at the start of the text.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.get(..UNICODE_ESCAPE_BYTES)?.strip_prefix("\\u")?;
    // `from_str_radix` would also take a sign.
    if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_be_bare_quoted_empty_or_absent() {
        let line = r#" url=/p?a=b  msg="é \"x\"\n\u00e9 C:\dir\\" empty= cached "#;

        let pairs = parse(line).unwrap();

        let expected = [
            ("url", "/p?a=b".into()),
            ("msg", "é \"x\"\né C:\\dir\\".into()),
            ("empty", "".into()),
            ("cached", "true".into()),
        ];
        assert_eq!(pairs, expected);
    }

    #[test]
    fn other_text_is_refused_with_its_place() {
        for (line, error) in [
            ("connection reset", LogfmtError::NoPairs),
            ("a=1 =2", LogfmtError::BadKey(4)),
            (r#"{"a":"b=c"}"#, LogfmtError::BadKey(0)),
            (r#"a="cut \"#, LogfmtError::BadQuote(2)),
            (r#"a="b"c"#, LogfmtError::BadQuote(2)),
        ] {
            assert_eq!(parse(line), Err(error));
        }
    }

    #[test]
    fn a_chosen_key_may_be_absent_but_may_not_repeat() {
        let keys = Keys::Only(vec!["a".into(), "b".into()]);
        let mut columns = vec![Column::default(); 2];

        let repeated = keys.push("a=1 b=2 b=3", &mut columns);
        keys.push("b=4 c=5 c=6", &mut columns).unwrap();

        assert_eq!(repeated, Err(LogfmtError::Repeated("b".into())));
        assert_eq!([columns[0].text(0), columns[1].text(0)], ["", "4"]);
    }

    #[test]
    fn a_unicode_escape_is_four_hex_digits_or_a_pair_of_such() {
        for (line, expected) in [
            (r#"a="\ud83d\ude00!""#, "\u{1f600}!"),
            (r#"a="\u+041""#, r"\u+041"),
            (r#"a="\ud83d\u0041""#, r"\ud83dA"),
            (r#"a="\ud83d""#, r"\ud83d"),
        ] {
            assert_eq!(parse(line).unwrap(), [("a", expected.into())]);
        }
    }
}
