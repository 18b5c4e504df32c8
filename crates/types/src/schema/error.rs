//! Why the text of a type or of a column list cannot be used.

use std::fmt;

use super::column_type::Type;
use crate::time::TimeZoneError;

/// A type or a column list that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TypeError {
    /// The text goes on with something that the grammar does not allow there.
    #[error("expected {expected} at {found}")]
    Unexpected {
        /// What the grammar allows.
        expected: Expected,
        /// An excerpt of the text from there on.
        found: String,
    },
    /// The text ends where the grammar wants more.
    #[error("expected {0} at the end")]
    UnexpectedEnd(Expected),
    /// A string or a name is opened with this mark, and runs to the end of the text.
    #[error("a {0} is never closed")]
    UnclosedQuote(char),
    /// The `\x` escapes of a string or a name give bytes that are not UTF-8.
    #[error("the \\x escapes between quotes are not UTF-8; write the characters themselves")]
    EscapesAreNotText,
    /// Too many brackets are open at once.
    #[error("the type is nested more than {limit} deep")]
    TooDeep {
        /// The most that may be.
        limit: usize,
    },
    /// No supported type has this name.
    #[error("the type {0} is not supported; docs/formats.md lists those that are")]
    UnsupportedType(String),
    /// A DateTime or a DateTime64 names a zone that does not exist.
    #[error(transparent)]
    UnknownZone(#[from] TimeZoneError),
    /// A Tuple repeats a name, or names only some of its members.
    #[error("give every member of a Tuple a name of its own, or name none")]
    BadTupleNames,
    /// Counting on from the last number leaves the Enum's range.
    #[error("the Enum has too many members")]
    TooManyEnumMembers,
    /// A Variant has this member, which takes NULL.
    #[error("a Variant cannot hold {0}; it takes NULL by itself")]
    NullableInVariant(Type),
    /// A Variant has more members than ClickHouse can number.
    #[error("a Variant has at most {limit} members")]
    TooManyVariantMembers {
        /// The most that it may have.
        limit: usize,
    },
    /// LowCardinality is put around this type, which has children or no fixed type.
    #[error("LowCardinality cannot hold {0}")]
    BadLowCardinality(Type),
    /// A Map has other than two arguments, or a key that is not a scalar.
    #[error("a Map takes a plain key type and a value type")]
    BadMap,
    /// Two columns of a list have this name.
    #[error("column {0:?} is declared twice")]
    RepeatedColumn(String),
    /// One column of a list cannot be used.
    #[error("column {name:?}: {cause}")]
    InColumn {
        /// The column's name, without quotes.
        name: String,
        /// What is wrong with its definition.
        cause: Box<TypeError>,
    },
}

/// What the grammar wanted at the place of a syntax error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// This punctuation mark.
    Mark(char),
    /// This very word.
    Keyword(&'static str),
    /// The name of a column, a member or a path.
    Name,
    /// The name of a type.
    Type,
    /// An integer within limits.
    Number {
        /// What it is for, such as `precision`.
        role: &'static str,
        /// The least that is allowed.
        min: i64,
        /// The most that is allowed.
        max: i64,
    },
    /// The end of a bracket that an expression has opened.
    ClosingBracket,
    /// The next entry of a list, or nothing more.
    CommaOrEnd,
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mark(mark) => write!(f, "'{mark}'"),
            Self::Keyword(word) => f.write_str(word),
            Self::Name => f.write_str("a name"),
            Self::Type => f.write_str("a type"),
            Self::Number { role, min, max } => write!(f, "a {role} from {min} to {max}"),
            Self::ClosingBracket => f.write_str("a closing bracket"),
            Self::CommaOrEnd => f.write_str("a comma or the end"),
        }
    }
}
