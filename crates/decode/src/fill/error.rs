//! Why a well-formed document does not fill the columns.

use std::fmt;

/// Why a message, or one of its rows, is not what the stream's columns expect.
#[derive(Debug, thiserror::Error)]
pub(super) enum RowError {
    #[error("it has too many rows; split it at the producer, or raise `max_message_rows`")]
    TooManyRows,
    #[error("it is one value and not a record; declare exactly one column for it")]
    NotARecord,
    /// The key is an excerpt, and is already in quotes.
    #[error(
        "it fills no column, and has the key {key}, which no column takes; \
         give the columns a `path` if the row is inside an envelope, \
         or set lenient = true to store defaults"
    )]
    FillsNoColumn { key: String },
    #[error(
        "its path meets {found} where it needs {needed}; \
         fix the `path`, or set required = false for the column"
    )]
    BlockedPath { found: PathStep, needed: PathStep },
    /// No user sees this one, since the message is then read in the plain way.
    #[error("the direct plan declines it")]
    Declined,
}

/// A value on the way along a path, as a reject describes it.
#[derive(Clone, Debug)]
pub(super) enum PathStep {
    Text { excerpt: String },
    OtherScalar,
    Array,
    Object,
}

impl fmt::Display for PathStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { excerpt } => write!(formatter, "the string {excerpt}"),
            Self::OtherScalar => formatter.write_str("a single value"),
            Self::Array => formatter.write_str("an array"),
            Self::Object => formatter.write_str("an object"),
        }
    }
}

/// Why a value is not laid out as its column's type needs. Its text follows "TYPE cannot take VALUE:".
#[derive(Debug, thiserror::Error)]
pub(super) enum ShapeError {
    // Arrays, Maps and Tuples.
    #[error("it is a string; declare a String, or reach into it with `path`")]
    StringForNestedType,
    #[error(
        "it is not an object, nor a list of objects with `key` and `value`; \
         change the column's type"
    )]
    NotMapEntries,
    #[error("an unnamed Tuple takes an array; name its members")]
    ObjectForUnnamedTuple,
    #[error("it has no key {member:?}")]
    MissingMember { member: String },
    #[error("none of its keys is a member; fix the type, or set required = false for the column")]
    NoKnownMember,
    #[error("send one item for each member")]
    WrongItemCount,

    // Bytes that no format describes.
    #[error(
        "it could be a binary number, or have the schema registry's header; \
         set encoding = \"big-endian\" for the column, or decode it under [stream.key]"
    )]
    NumberOrRegistryHeader,
    #[error("no binary number has that length; remove the column's `encoding`")]
    WrongNumberLength,
}
