//! Avro's container file: a header with the schema, and then blocks of data.

use std::borrow::Cow;
use std::io::Read;

use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_with_limit};
use ruzstd::decoding::StreamingDecoder;
use weirhouse_types::{Allowance, Refusal, excerpt};

use super::read::{blocks, invalid, long, sized, take};
use super::{Resolved, read_rows};
use crate::format::Rows;
use crate::source::Outcome;
use crate::tape::Tape;

/// The most that a container's blocks may inflate to.
const MAX_INFLATED: usize = 256 << 20;
/// The decoder holds this much before it gives any, which no budget counts. The format recommends the same limit.
const MAX_ZSTD_WINDOW: u64 = 8 << 20;

pub(super) struct Container<'a> {
    pub schema_text: &'a [u8],
    codec: &'a [u8],
    marker: &'a [u8],
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    /// `None` if the message is not a container.
    pub fn open(message: &'a [u8]) -> Outcome<Option<Self>> {
        // No bare datum with a sane first value starts like this: it would be the number -40.
        let Some(mut bytes) = message.strip_prefix(b"Obj\x01") else {
            return Ok(None);
        };
        if memchr::memmem::find(bytes, b"avro.schema").is_none() {
            return Ok(None);
        }
        let mut schema_text = &[][..];
        let mut codec = &b"null"[..];
        blocks(&mut bytes, |bytes| {
            match (sized(bytes)?, sized(bytes)?) {
                (b"avro.schema", text) => schema_text = text,
                (b"avro.codec", name) => codec = name,
                _ => {}
            }
            Ok(())
        })?;
        Ok(Some(Self {
            schema_text,
            codec,
            marker: take(&mut bytes, 16)?,
            blocks: bytes,
        }))
    }

    pub fn decode(&self, resolved: &Resolved, rows: &mut Rows<'_>) -> Outcome {
        let mut bytes = self.blocks;
        let allowance = rows.budget.allowance();
        let mut room = MAX_INFLATED;
        // The limit on values is the whole message's, so each block gets what the last one left.
        let mut last_tape = Tape::for_message(0, allowance);
        while !bytes.is_empty() {
            let count = u64::try_from(long(&mut bytes)?)
                .map_err(|_| invalid("a block's count is negative"))?;
            let block = inflate(self.codec, sized(&mut bytes)?, room, allowance)?;
            room = room.saturating_sub(block.len());
            let mut tape = last_tape.for_next_part();
            tape.extend(block.len());
            read_rows(resolved, &block, count, &mut tape, rows)?;
            last_tape = tape.for_next_part();
            if take(&mut bytes, 16)? != self.marker {
                return Err(invalid("a block does not end with the file's marker"));
            }
        }
        Ok(())
    }
}

/// `room` is what the container's blocks may still inflate to.
fn inflate<'a>(
    codec: &[u8],
    block: &'a [u8],
    room: usize,
    allowance: &Allowance,
) -> Outcome<Cow<'a, [u8]>> {
    let damaged = || invalid("a block is damaged, or the blocks inflate to over 256 MiB");
    match codec {
        b"null" => Ok(block.into()),
        b"deflate" => match decompress_to_vec_with_limit(block, room.min(allowance.left())) {
            Ok(inflated) => {
                allowance.take(inflated.len())?;
                Ok(inflated.into())
            }
            Err(error) if error.status == TINFLStatus::HasMoreOutput && allowance.left() < room => {
                Err(allowance.exceed())
            }
            Err(_) => Err(damaged()),
        },
        b"snappy" => {
            let without_checksum = &block[..block.len().saturating_sub(4)];
            let claimed = snap::raw::decompress_len(without_checksum).map_err(|_| damaged())?;
            // Snappy cannot shrink anything to less than a 22nd, so a larger claim is false.
            if claimed > room.min(block.len() * 32) {
                return Err(damaged());
            }
            allowance.take(claimed)?;
            let inflated = snap::raw::Decoder::new().decompress_vec(without_checksum);
            Ok(inflated.map_err(|_| damaged())?.into())
        }
        b"zstandard" => {
            let most = room.min(allowance.left());
            let mut decoder = StreamingDecoder::new_with_max_window_size(block, MAX_ZSTD_WINDOW)
                .map_err(|_| invalid("a block is damaged, or its zstandard window is over 8 MiB, as from level 20 on"))?
                .take(most as u64 + 1);
            let mut inflated = Vec::new();
            decoder.read_to_end(&mut inflated).map_err(|_| damaged())?;
            if inflated.len() > room {
                return Err(damaged());
            }
            allowance.take(inflated.len())?;
            Ok(inflated.into())
        }
        _ => Err(Refusal::new(format!(
            "the Avro codec {} is not supported; use null, deflate, snappy or zstandard",
            excerpt(codec)
        ))),
    }
}
