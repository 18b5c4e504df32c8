//! Avro's container file: a header with the schema, and then blocks of data, which may be compressed.

use std::borrow::Cow;
use std::io::Read;

use memchr::memmem;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_with_limit};
use ruzstd::decoding::StreamingDecoder;
use weirhouse_types::{MemoryQuota, ValueError, excerpt};

use super::binary::{take_items, take_long, take_sized, take_slice};
use super::datum::DatumReader;
use super::error::{AvroError, EncodingError, invalid};
use crate::document::tape::Tape;
use crate::fill::rows::Rows;
use crate::reject::Outcome;

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &[u8] = b"avro.schema";
const CODEC_KEY: &[u8] = b"avro.codec";
const SYNC_MARKER_BYTES: usize = 16;

/// The most that a container's blocks may inflate to, in total.
const MAX_INFLATED: usize = 256 << 20;
/// The decoder holds this much before it gives any, which no budget counts. The format recommends
/// the same limit.
const MAX_ZSTD_WINDOW: u64 = 8 << 20;
/// Snappy cannot shrink anything to less than a 22nd, so a block that claims more than this is damaged.
const MAX_SNAPPY_RATIO: usize = 32;
const SNAPPY_CHECKSUM_BYTES: usize = 4;

pub(super) struct Container<'a> {
    schema_text: &'a [u8],
    codec: &'a [u8],
    /// What each block ends in.
    sync_marker: &'a [u8],
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    /// Reads the header. `None` if the message is not a container.
    pub(super) fn open(message: &'a [u8]) -> Outcome<Option<Self>> {
        let Some(mut bytes) = message.strip_prefix(MAGIC) else {
            return Ok(None);
        };
        // A bare datum can start in the same way, if its first value is the number -40.
        if memmem::find(bytes, SCHEMA_KEY).is_none() {
            return Ok(None);
        }

        let mut schema_text: &[u8] = b"";
        let mut codec: &[u8] = b"null";
        take_items(&mut bytes, |bytes| {
            let key = take_sized(bytes)?;
            let value = take_sized(bytes)?;
            match key {
                SCHEMA_KEY => schema_text = value,
                CODEC_KEY => codec = value,
                _ => {}
            }
            Ok(())
        })?;
        let sync_marker = take_slice(&mut bytes, SYNC_MARKER_BYTES)?;
        Ok(Some(Self {
            schema_text,
            codec,
            sync_marker,
            blocks: bytes,
        }))
    }

    /// The writer's schema.
    pub(super) fn schema_text(&self) -> &'a [u8] {
        self.schema_text
    }

    pub(super) fn decode(&self, reader: &DatumReader, rows: &mut Rows<'_>) -> Outcome {
        let quota = rows.quota();
        let mut bytes = self.blocks;
        let mut room = MAX_INFLATED;
        // The limit on values is the whole message's, so each block gets what the last one left.
        let mut tape_between_blocks = Tape::for_message(0, quota);

        while !bytes.is_empty() {
            let Ok(count) = u64::try_from(take_long(&mut bytes)?) else {
                return Err(invalid(EncodingError::NegativeBlockCount));
            };
            let compressed = take_sized(&mut bytes)?;
            let block = self.inflate(compressed, room, quota)?;
            room = room.saturating_sub(block.len());

            let mut tape = tape_between_blocks.for_next_part();
            tape.raise_limit(block.len());
            reader.read_many(&block, count, &mut tape, rows)?;
            tape_between_blocks = tape.for_next_part();

            if take_slice(&mut bytes, SYNC_MARKER_BYTES)? != self.sync_marker {
                return Err(invalid(EncodingError::MissingSyncMarker));
            }
        }
        Ok(())
    }

    /// `room` is what the blocks may still inflate to. Beyond that the message is bad, whereas beyond
    /// the quota it may fit a later decode.
    fn inflate(&self, block: &'a [u8], room: usize, quota: &MemoryQuota) -> Outcome<Cow<'a, [u8]>> {
        let inflated = match self.codec {
            b"null" => return Ok(Cow::Borrowed(block)),
            b"deflate" => inflate_deflate(block, room, quota)?,
            b"snappy" => inflate_snappy(block, room, quota)?,
            b"zstandard" => inflate_zstandard(block, room, quota)?,
            other => {
                let codec = excerpt(other);
                let error = AvroError::UnsupportedCodec { codec };
                return Err(ValueError::bad_message(error));
            }
        };
        Ok(Cow::Owned(inflated))
    }
}

fn inflate_deflate(block: &[u8], room: usize, quota: &MemoryQuota) -> Outcome<Vec<u8>> {
    match decompress_to_vec_with_limit(block, room.min(quota.left())) {
        Ok(inflated) => {
            quota.take(inflated.len())?;
            Ok(inflated)
        }
        Err(error) if error.status == TINFLStatus::HasMoreOutput && quota.left() < room => {
            Err(quota.exceed())
        }
        Err(_) => Err(damaged_block()),
    }
}

fn inflate_snappy(block: &[u8], room: usize, quota: &MemoryQuota) -> Outcome<Vec<u8>> {
    let Some((compressed, checksum)) = block.split_last_chunk::<SNAPPY_CHECKSUM_BYTES>() else {
        return Err(damaged_block());
    };
    let claimed_length = snap::raw::decompress_len(compressed).map_err(|_| damaged_block())?;
    if claimed_length > room || claimed_length > block.len() * MAX_SNAPPY_RATIO {
        return Err(damaged_block());
    }

    quota.take(claimed_length)?;
    let inflated = snap::raw::Decoder::new()
        .decompress_vec(compressed)
        .map_err(|_| damaged_block())?;
    if crc32fast::hash(&inflated) != u32::from_be_bytes(*checksum) {
        return Err(damaged_block());
    }
    Ok(inflated)
}

fn inflate_zstandard(block: &[u8], room: usize, quota: &MemoryQuota) -> Outcome<Vec<u8>> {
    let Ok(decoder) = StreamingDecoder::new_with_max_window_size(block, MAX_ZSTD_WINDOW) else {
        return Err(invalid(EncodingError::BadZstandardFrame));
    };

    // One byte more than may be kept shows that there is too much.
    let most_bytes = room.min(quota.left()) as u64 + 1;
    let mut inflated = Vec::new();
    let read = decoder.take(most_bytes).read_to_end(&mut inflated);
    if read.is_err() || inflated.len() > room {
        return Err(damaged_block());
    }
    quota.take(inflated.len())?;
    Ok(inflated)
}

#[cold]
fn damaged_block() -> ValueError {
    invalid(EncodingError::BadBlock)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snappy_block_must_match_its_checksum() {
        let quota = MemoryQuota::new(100);
        // A length, a literal of nine bytes, and their CRC-32.
        let whole = b"\x09\x20123456789\xcb\xf4\x39\x26";
        let changed = b"\x09\x20123456780\xcb\xf4\x39\x26";

        assert!(inflate_snappy(whole, 100, &quota).is_ok_and(|data| data == b"123456789"));
        assert!(inflate_snappy(changed, 100, &quota).is_err());
    }
}
