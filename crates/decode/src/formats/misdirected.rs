//! Recognises payloads that were written for another reader, so that a reject names the real cause.

use weirhouse_types::Refusal;

use crate::reject::Outcome;

/// Refuses a compressed payload, for a format that would otherwise take it as a value.
#[inline]
pub(super) fn ensure_uncompressed(bytes: &[u8]) -> Outcome {
    match compression(bytes) {
        // `explain` replaces this with the cause.
        Some(_) => Err(Refusal::new("it is not text")),
        None => Ok(()),
    }
}

/// Puts the likely cause before a refusal, if the payload or the names of its headers show one.
#[cold]
pub(crate) fn explain<'a>(
    refusal: Refusal,
    bytes: &[u8],
    header_names: impl Iterator<Item = &'a [u8]>,
) -> Refusal {
    if let Some(name) = compression(bytes) {
        return Refusal::new(format!(
            "it is compressed with {name}; have the producer use Kafka's own `compression.type`, \
             or read it with format = \"raw\" and a plugin"
        ));
    }
    // The signs of another framing are weak, and a message that got as far as its values has none.
    if refusal.is_of_value() {
        return refusal;
    }

    match other_framing(bytes, header_names) {
        Some(cause) => Refusal::new(format!("{cause}. As it was read: {refusal}")),
        None => refusal,
    }
}

/// The compression that the payload starts like, of those whose first bytes no text has.
fn compression(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x1f, 0x8b, 8, ..] => Some("gzip"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some("zstd"),
        [0x04, 0x22, 0x4d, 0x18, ..] => Some("LZ4"),
        [0x78, 0x01 | 0x9c | 0xda, ..] if std::str::from_utf8(bytes).is_err() => Some("zlib"),
        [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', ..] | [0xff, 6, 0, 0, b's', b'N', ..] => {
            Some("Snappy")
        }
        [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, 0x26, ..] => Some("bzip2"),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some("xz"),
        _ => None,
    }
}

/// The cause and the cure, if the message seems to name its schema in a way that the stream does not read.
fn other_framing<'a>(
    bytes: &[u8],
    mut header_names: impl Iterator<Item = &'a [u8]>,
) -> Option<&'static str> {
    match bytes {
        // A version, a kind of compression, and a UUID.
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 => Some(
            "it seems to have the header of AWS Glue's schema registry, which is not supported; \
             send Confluent's, or none",
        ),
        // Its id has eight bytes, of which the four that Confluent's would have are zero.
        [0, 0, 0, 0, 0, _, _, _, _, ..] => Some(
            "it seems to have Apicurio's header; set apicurio.registry.as-confluent on the producer",
        ),
        // A marker, and a fingerprint.
        [0xc3, 0x01, rest @ ..] if rest.len() >= 8 => Some(
            "it seems to be in Avro's single-object encoding, \
             which needs format = \"avro\" and the `schema` that wrote it",
        ),
        _ if header_names.any(|name| name.starts_with(b"apicurio.")) => Some(
            "it has Apicurio's headers; turn off apicurio.registry.headers.enabled on the producer, \
             and use Confluent's ids",
        ),
        _ => None,
    }
}
