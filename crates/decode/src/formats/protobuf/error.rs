//! Why a Protobuf payload cannot be read.

use weirhouse_types::ValueError;

#[derive(Debug, thiserror::Error)]
pub(super) enum ProtobufError {
    #[error(
        "invalid Protobuf: {0}; send one message of this type in each record, \
         with no length before it, or set `framing`"
    )]
    Invalid(EncodingError),
    #[error(
        "invalid Protobuf: a tag is 0, as a schema registry's header would be; check `registry`"
    )]
    ZeroTag,
    #[error(
        "it starts with its length, and is expected with no length before it; \
         set framing = \"length-delimited\""
    )]
    UnexpectedLength,
    #[error(
        "invalid Protobuf: a message runs past the end; \
         if messages have no length before them, remove `framing`"
    )]
    LengthPastTheEnd,
}

/// How bytes break Protobuf's encoding. Those of another type often do, so all have the same cure.
#[derive(Debug, thiserror::Error)]
pub(super) enum EncodingError {
    #[error("a value runs past the end")]
    PastTheEnd,
    #[error("a field's tag is damaged")]
    BadTag,
    #[error("a field has an unknown wire type")]
    UnknownWireType,
    #[error("field {number} was written with another type")]
    WrongWireType { number: u32 },
    #[error("a map's key is not a single value")]
    BadMapKey,
    #[error("a Timestamp's nanos are out of range")]
    BadTimestamp,
    #[error("a Decimal is beyond 256 bits, or its scale is not from 0 to 255")]
    BadDecimal,
    #[error("its message indexes name no message")]
    NoSuchMessage,
}

#[cold]
pub(super) fn invalid(error: EncodingError) -> ValueError {
    ValueError::bad_message(ProtobufError::Invalid(error))
}
