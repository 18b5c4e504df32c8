//! Why a document, or one value in it, cannot be read. JSON's own reasons are in `json::error`.

/// Why none of a document can be read.
#[derive(Debug, thiserror::Error)]
pub(super) enum DocumentError {
    #[error("it is UTF-16; send UTF-8")]
    Utf16,
    #[error("it holds more values than its size allows, or over {limit}; split it at the producer")]
    TooManyValues { limit: usize },
}

/// Why a value on a tape has no meaning. It rejects the message only if a column takes that value.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum UnresolvedError {
    #[error("it is null, and the reader's schema has no null here; make the column Nullable")]
    UnexpectedNull,
    #[error(
        "it is a {written}, where the reader's schema has a {wanted}; \
         add an alias if that is its new name"
    )]
    OtherRecord { written: String, wanted: String },
    #[error(
        "the writer's schema has no field {field:?}, and the reader's has no valid default for it; \
         add one, or set lenient = true"
    )]
    MissingField { field: String },
    #[error(
        "a google.type.Date lacks its year, month or day, or has no such day; \
         send a whole date, or none"
    )]
    IncompleteDate,
}
