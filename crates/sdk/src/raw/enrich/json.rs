//! Reads JSON text into [`Value`]s.
//!
//! `serde_json` checks the text. It would round numbers of over 64 bits, so the checked text is then
//! taken apart here.

use std::borrow::Cow;
use std::fmt;

use serde::de::IgnoredAny;

use super::Value;

/// The most arrays and objects around a value, as in the host's own formats.
pub const MAX_DEPTH: usize = 128;
/// The most values in one text, nested ones included. Each takes far more memory than its text does.
pub const MAX_VALUES: usize = 1_000_000;

/// Why text could not be read as JSON.
#[derive(Debug)]
pub enum JsonError {
    /// It is not JSON.
    Syntax(serde_json::Error),
    /// It nests deeper than [`MAX_DEPTH`].
    TooDeep,
    /// It has more than [`MAX_VALUES`].
    TooManyValues,
}

impl fmt::Display for JsonError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(cause) => write!(formatter, "it is not JSON: {cause}"),
            Self::TooDeep => write!(formatter, "it nests deeper than {MAX_DEPTH} levels"),
            Self::TooManyValues => write!(
                formatter,
                "it has over {MAX_VALUES} values; send smaller messages"
            ),
        }
    }
}

impl std::error::Error for JsonError {}

/// Reads each of the JSON values that follow one another in `text`, such as one on each line.
///
/// # Errors
///
/// If any part of the text is not JSON, or it is past [`MAX_DEPTH`] or [`MAX_VALUES`].
pub fn parse_json(text: &str) -> Result<Vec<Value<'_>>, JsonError> {
    let mut values = Vec::new();
    let mut checker = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut reader = Reader::default();
    let mut start = 0;
    while let Some(checked) = checker.next() {
        checked.map_err(JsonError::Syntax)?;
        let end = checker.byte_offset();
        reader.rest = &text[start..end];
        values.push(reader.value(0)?);
        start = end;
    }
    Ok(values)
}

/// Takes apart one value that is known to be valid JSON.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    value_count: usize,
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Result<Value<'a>, JsonError> {
        if depth > MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        self.value_count += 1;
        if self.value_count > MAX_VALUES {
            return Err(JsonError::TooManyValues);
        }

        if self.accept('[') {
            let mut items = Vec::new();
            while !self.accept(']') {
                items.push(self.value(depth + 1)?);
                self.accept(',');
            }
            return Ok(Value::Array(items));
        }
        if self.accept('{') {
            let mut pairs = Vec::new();
            while !self.accept('}') {
                let key = self.string()?;
                self.accept(':');
                pairs.push((key, self.value(depth + 1)?));
                self.accept(',');
            }
            return Ok(Value::Object(pairs));
        }
        if self.rest.starts_with('"') {
            return Ok(Value::Text(self.string()?));
        }
        Ok(self.literal())
    }

    /// Consumes any white space, and then `punctuation` if it comes next.
    fn accept(&mut self, punctuation: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let Some(rest) = self.rest.strip_prefix(punctuation) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Consumes the string whose opening quote comes next.
    fn string(&mut self) -> Result<Cow<'a, str>, JsonError> {
        let bytes = self.rest.as_bytes();
        let mut has_escapes = false;
        let mut closing_quote = 1;
        while bytes[closing_quote] != b'"' {
            if bytes[closing_quote] == b'\\' {
                has_escapes = true;
                closing_quote += 1;
            }
            closing_quote += 1;
        }

        let (quoted, rest) = self.rest.split_at(closing_quote + 1);
        self.rest = rest;
        if has_escapes {
            let text = serde_json::from_str(quoted).map_err(JsonError::Syntax)?;
            return Ok(Cow::Owned(text));
        }
        Ok(Cow::Borrowed(&quoted[1..closing_quote]))
    }

    fn literal(&mut self) -> Value<'a> {
        let is_end = |byte: u8| matches!(byte, b',' | b']' | b'}') || byte.is_ascii_whitespace();
        let length = self.rest.bytes().position(is_end);
        let (literal, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        self.rest = rest;
        match literal {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            digits => Value::Number(digits),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_digits_and_their_repeated_keys() {
        let text = " { \"a\" : [ 340282366920938463463374607431768211455 , 1.10 ] , \"a\":\"\\u00e9\\\\\" }\nnull 7\n";

        let values = parse_json(text).unwrap();

        let written = Vec::from_iter(values.iter().map(Value::to_string));
        let object = r#"{"a":[340282366920938463463374607431768211455,1.10],"a":"é\\"}"#;
        assert_eq!(written, [object, "null", "7"]);
    }

    #[test]
    fn no_part_of_a_valid_text_is_taken_for_json() {
        let text = r#"{"a":[1,"x\"y",{"b":null}]}"#;

        for end in 1..text.len() {
            assert!(parse_json(&text[..end]).is_err(), "{end}");
        }
    }

    #[test]
    fn the_values_of_all_lines_are_limited_together() {
        let half = format!("[{}0]\n", "0,".repeat(MAX_VALUES / 2 - 2));

        assert!(parse_json(&format!("{half}{half}")).is_ok());
        assert!(matches!(
            parse_json(&format!("{half}{half}0")),
            Err(JsonError::TooManyValues)
        ));
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));

        assert!(parse_json(&nested(MAX_DEPTH)).is_ok());
        assert!(matches!(
            parse_json(&nested(MAX_DEPTH + 1)),
            Err(JsonError::TooDeep)
        ));
    }
}
