//! Recognises payloads that were written for another reader, so that a reject names the real cause.

use std::fmt;

use weirhouse_types::ValueError;

use crate::reject::Outcome;

#[derive(Debug, thiserror::Error)]
enum MisdirectedError {
    #[error("it is not text")]
    NotText,
    #[error(
        "it is compressed with {0}; have the producer use Kafka's own `compression.type`, \
         or read it with format = \"raw\" and a plugin"
    )]
    Compressed(Compression),
    #[error("{framing}. As it was read: {error}")]
    OtherFraming {
        framing: FramingError,
        error: ValueError,
    },
}

/// A way of naming a message's schema that the stream does not read.
#[derive(Debug, thiserror::Error)]
enum FramingError {
    #[error(
        "it seems to have the header of AWS Glue's schema registry, which is not supported; \
         send Confluent's, or none"
    )]
    AwsGlue,
    #[error(
        "it seems to have Apicurio's header; set apicurio.registry.as-confluent on the producer"
    )]
    ApicurioPrefix,
    #[error(
        "it seems to be in Avro's single-object encoding, \
         which needs format = \"avro\" and the `schema` that wrote it"
    )]
    AvroSingleObject,
    #[error(
        "it has Apicurio's headers; turn off apicurio.registry.headers.enabled on the producer, \
         and use Confluent's ids"
    )]
    ApicurioHeaders,
}

/// A compression that a producer applied to the payload itself.
#[derive(Clone, Copy, Debug)]
enum Compression {
    Gzip,
    Zstd,
    Lz4,
    Zlib,
    Snappy,
    Bzip2,
    Xz,
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Lz4 => "LZ4",
            Self::Zlib => "zlib",
            Self::Snappy => "Snappy",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        })
    }
}

/// Refuses a compressed payload, for a format that would otherwise take it as a value.
#[inline]
pub(super) fn ensure_uncompressed(bytes: &[u8]) -> Outcome {
    match compression(bytes) {
        // `explain` replaces this with the cause.
        Some(_) => Err(ValueError::bad_message(MisdirectedError::NotText)),
        None => Ok(()),
    }
}

/// Puts the likely cause before an error, if the payload or the names of its headers show one.
#[cold]
pub(crate) fn explain<'a>(
    error: ValueError,
    bytes: &[u8],
    header_names: impl Iterator<Item = &'a [u8]>,
) -> ValueError {
    if let Some(compression) = compression(bytes) {
        return ValueError::bad_message(MisdirectedError::Compressed(compression));
    }
    // The signs of another framing are weak, and a message that got as far as its values has none.
    if error.is_of_value() {
        return error;
    }

    match other_framing(bytes, header_names) {
        Some(framing) => ValueError::bad_message(MisdirectedError::OtherFraming { framing, error }),
        None => error,
    }
}

/// The compression that the payload starts like, of those whose first bytes no text has.
fn compression(bytes: &[u8]) -> Option<Compression> {
    match bytes {
        [0x1f, 0x8b, 8, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Compression::Zstd),
        [0x04, 0x22, 0x4d, 0x18, ..] => Some(Compression::Lz4),
        [0x78, 0x01 | 0x9c | 0xda, ..] if std::str::from_utf8(bytes).is_err() => {
            Some(Compression::Zlib)
        }
        [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', ..] | [0xff, 6, 0, 0, b's', b'N', ..] => {
            Some(Compression::Snappy)
        }
        [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, 0x26, ..] => Some(Compression::Bzip2),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
        _ => None,
    }
}

/// How the message seems to name its schema, if that is a way that the stream does not read.
fn other_framing<'a>(
    bytes: &[u8],
    mut header_names: impl Iterator<Item = &'a [u8]>,
) -> Option<FramingError> {
    match bytes {
        // A version, a kind of compression, and a UUID.
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 => Some(FramingError::AwsGlue),
        // Its id has eight bytes, of which the four that Confluent's would have are zero.
        [0, 0, 0, 0, 0, _, _, _, _, ..] => Some(FramingError::ApicurioPrefix),
        // A marker, and a fingerprint.
        [0xc3, 0x01, rest @ ..] if rest.len() >= 8 => Some(FramingError::AvroSingleObject),
        _ if header_names.any(|name| name.starts_with(b"apicurio.")) => {
            Some(FramingError::ApicurioHeaders)
        }
        _ => None,
    }
}
