//! A value that has been found, but not yet parsed.

use std::borrow::Cow;
use std::str::FromStr;

use crate::bytes;

/// The value of one member of a JSON object, as it was written. A missing member is `null`.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    json: &'a str,
    /// Whether it is a string without escapes, whose text is just what lies between the quotes.
    plain: bool,
}

impl<'a> Member<'a> {
    pub(super) const NULL: Self = Self {
        json: "null",
        plain: false,
    };

    #[inline(always)]
    pub(super) fn new(json: &'a str, is_plain_string: bool) -> Self {
        Self {
            json,
            plain: is_plain_string,
        }
    }

    /// The value's JSON, with the quotes of a string. An object's can be given to
    /// [`pick`](super::pick) again.
    pub fn json(self) -> &'a str {
        self.json
    }

    /// Whether the value is `null` or missing.
    #[inline]
    pub fn is_null(self) -> bool {
        bytes::equal(b"null", self.json.as_bytes())
    }

    /// The text of a string, which is borrowed unless it has escapes. `null` gives empty text.
    ///
    /// # Errors
    ///
    /// If the value is anything else, or has an invalid escape. The error quotes the value's start.
    #[inline]
    pub fn text(self) -> Result<Cow<'a, str>, String> {
        if self.plain {
            let between_quotes = &self.json[1..self.json.len() - 1];
            Ok(Cow::Borrowed(between_quotes))
        } else {
            self.unescape()
        }
    }

    /// The slow half of [`Member::text`].
    #[cold]
    fn unescape(self) -> Result<Cow<'a, str>, String> {
        match serde_json::from_str::<Option<String>>(self.json) {
            Ok(text) => Ok(Cow::Owned(text.unwrap_or_default())),
            Err(_) => Err(self.describe_mismatch("a string")),
        }
    }

    /// Parses a number or a `bool`. `null` gives the type's default.
    ///
    /// # Errors
    ///
    /// If the value does not fit `T`, or is a number in quotes. The error quotes the value's start.
    #[inline]
    pub fn parse<T: FromStr + Default>(self) -> Result<T, String> {
        if self.is_null() {
            return Ok(T::default());
        }
        self.json
            .parse()
            .map_err(|_| self.describe_mismatch(std::any::type_name::<T>()))
    }

    #[cold]
    fn describe_mismatch(self, expected: &str) -> String {
        format!("expected {expected}, found {:.40}", self.json)
    }
}
