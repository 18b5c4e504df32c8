//! Why JSON text cannot be read.

use std::fmt;

#[derive(Debug, thiserror::Error)]
pub(crate) enum JsonError {
    #[error(
        "invalid {text} at byte {position}: expected {expected}, found {}; fix it at the producer",
        .found.as_deref().unwrap_or("the end")
    )]
    Syntax {
        text: JsonText,
        position: usize,
        expected: Expected,
        /// An excerpt of the text from `position` on, unless it ends there.
        found: Option<String>,
    },
    #[error(
        "it is not JSON, and starts like a schema registry's header; set `registry` and `format`"
    )]
    RegistryHeader,
    /// A string was sent for a column of the type JSON.
    #[error("it is a string, not an object; declare a String")]
    StringForObject,
}

/// Which text is being read, and so what a position counts from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum JsonText {
    Message,
    InsideString,
}

impl fmt::Display for JsonText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Message => "JSON",
            Self::InsideString => "JSON inside a string",
        })
    }
}

/// What JSON's grammar needs at the place of a syntax error.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected {
    Value,
    Object,
    Key,
    Colon,
    CommaOrArrayEnd,
    CommaOrObjectEnd,
    Digit,
    ClosingQuote,
    Escape,
    End,
}

impl fmt::Display for Expected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Value => "a value",
            Self::Object => "an object",
            Self::Key => "a key in double quotes",
            Self::Colon => "':'",
            Self::CommaOrArrayEnd => "',' or ']'",
            Self::CommaOrObjectEnd => "',' or '}'",
            Self::Digit => "a digit",
            Self::ClosingQuote => "the string's closing quote",
            Self::Escape => "an escape such as \\n, \\\\ or \\u00e9",
            Self::End => "the end",
        })
    }
}
