//! Why an Avro message cannot be read.

use weirhouse_types::ValueError;

use crate::spec::compile_error::CompileError;

#[derive(Debug, thiserror::Error)]
pub(super) enum AvroError {
    #[error("invalid Avro: {0}; check that it was written with this schema and this framing")]
    Invalid(EncodingError),
    #[error("it is not an Avro container; set `schema` or `registry`")]
    NoSchema,
    /// The codec is an excerpt, and is already in quotes.
    #[error("the Avro codec {codec} is not supported; use null, deflate, snappy or zstandard")]
    UnsupportedCodec { codec: String },
    #[error("a decimal is beyond 256 bits; send it as a string")]
    DecimalTooLarge,
}

/// How bytes break Avro's encoding. Those of another schema often do, so all have the same cure.
#[derive(Debug, thiserror::Error)]
pub(super) enum EncodingError {
    // A datum.
    #[error("a value runs past the end of the message")]
    PastTheEnd,
    #[error("a number is cut short or too long")]
    BadNumber,
    #[error("an int is beyond 32 bits")]
    IntTooLarge,
    #[error("a length is negative")]
    NegativeLength,
    #[error("a boolean is not 0 or 1")]
    BadBoolean,
    #[error("a union has no such branch")]
    NoSuchBranch,
    #[error("an enum has no such symbol")]
    NoSuchSymbol,
    #[error("a decimal's scale is not from 0 to 255")]
    BadScale,
    #[error("{count} bytes are left over")]
    LeftOver { count: usize },

    // A container.
    #[error(transparent)]
    Schema(CompileError),
    #[error("a block's count is negative")]
    NegativeBlockCount,
    #[error("a block does not end with the file's marker")]
    MissingSyncMarker,
    #[error("a block is damaged, or the blocks inflate to over 256 MiB")]
    BadBlock,
    #[error("a block is damaged, or its zstandard window is over 8 MiB, as from level 20 on")]
    BadZstandardFrame,
}

#[cold]
pub(super) fn invalid(error: EncodingError) -> ValueError {
    ValueError::bad_message(AvroError::Invalid(error))
}
