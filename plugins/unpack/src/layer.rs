//! Undoes the formats that turn bytes into other bytes.

use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::FrameDecoder;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};

/// The decoder holds this much besides its output. It allows levels up to 19, as the host does.
const MAX_ZSTD_WINDOW: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LayerError {
    #[error("it is not base64: {0}")]
    Base64(#[from] base64::DecodeError),
    #[error("it is not gzip: {0}")]
    Gzip(io::Error),
    #[error("it is not zstd of a level up to 19: {0}")]
    Zstd(io::Error),
    #[error("it unpacks to over {0} bytes; if that is right, raise `max_bytes`")]
    TooLarge(usize),
}

/// Takes either alphabet, with or without padding and line breaks.
pub(crate) fn base64(input: &[u8]) -> Result<Vec<u8>, LayerError> {
    let mut symbols = input.to_vec();
    symbols.retain(|byte| !matches!(byte, b'\r' | b'\n'));
    if symbols.contains(&b'-') || symbols.contains(&b'_') {
        return Ok(URL_SAFE_PAD_INDIFFERENT.decode(symbols)?);
    }
    Ok(STANDARD_PAD_INDIFFERENT.decode(symbols)?)
}

pub(crate) fn gzip(input: &[u8], max_bytes: usize) -> Result<Vec<u8>, LayerError> {
    let mut output = Vec::new();
    read_past(MultiGzDecoder::new(input), max_bytes, &mut output).map_err(LayerError::Gzip)?;
    if output.len() > max_bytes {
        return Err(LayerError::TooLarge(max_bytes));
    }
    Ok(output)
}

pub(crate) fn zstd(mut input: &[u8], max_bytes: usize) -> Result<Vec<u8>, LayerError> {
    let mut output = Vec::new();
    while !input.is_empty() {
        read_zstd_frame(&mut input, max_bytes, &mut output).map_err(LayerError::Zstd)?;
        if output.len() > max_bytes {
            return Err(LayerError::TooLarge(max_bytes));
        }
    }
    Ok(output)
}

/// Consumes one frame, or as much of it as takes `output` past `max_bytes`.
fn read_zstd_frame(input: &mut &[u8], max_bytes: usize, output: &mut Vec<u8>) -> io::Result<()> {
    let mut frame = FrameDecoder::new();
    frame.set_max_window_size(MAX_ZSTD_WINDOW);
    match StreamingDecoder::new_with_decoder(&mut *input, &mut frame) {
        Ok(reader) => read_past(reader, max_bytes, output)?,
        Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
            length,
            ..
        })) => {
            let rest = input.get(length as usize..);
            *input = rest.ok_or(io::ErrorKind::UnexpectedEof)?;
            return Ok(());
        }
        Err(error) => return Err(io::Error::other(error)),
    }

    // The library works the checksum out, but does not compare it.
    let sent = frame.get_checksum_from_data();
    let was_read_whole = output.len() <= max_bytes;
    if was_read_whole && sent.is_some() && sent != frame.get_calculated_checksum() {
        return Err(io::Error::other("its checksum is wrong"));
    }
    Ok(())
}

/// Reads to the end, or until `output` is one byte over `max_bytes`. So a bomb costs no more than that.
fn read_past(reader: impl Read, max_bytes: usize, output: &mut Vec<u8>) -> io::Result<()> {
    let room = max_bytes.saturating_sub(output.len()) as u64;
    reader.take(room.saturating_add(1)).read_to_end(output)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::bufread::GzEncoder;
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    type Unpack = fn(&[u8], usize) -> Result<Vec<u8>, LayerError>;

    /// The text in each compressed format, with the function that undoes that.
    fn packed(text: &[u8]) -> [(Vec<u8>, Unpack); 2] {
        let mut gzipped = Vec::new();
        let mut encoder = GzEncoder::new(text, Compression::fast());
        encoder.read_to_end(&mut gzipped).unwrap();
        let zstd_frame = compress_to_vec(text, CompressionLevel::Fastest);
        [(gzipped, gzip), (zstd_frame, zstd)]
    }

    #[test]
    fn the_limit_is_exact_and_counts_all_the_parts_of_a_stream() {
        for (part, unpack) in packed(&[7; 500]) {
            let two_parts = part.repeat(2);

            assert_eq!(unpack(&two_parts, 1000).unwrap(), [7; 1000]);
            let over = unpack(&two_parts, 999);
            assert!(matches!(over, Err(LayerError::TooLarge(999))));
        }
    }

    #[test]
    fn a_cut_or_damaged_stream_is_an_error() {
        for (mut stream, unpack) in packed(b"a short text") {
            for end in 1..stream.len() {
                assert!(unpack(&stream[..end], 100).is_err(), "{end}");
            }
            *stream.last_mut().unwrap() ^= 1;
            assert!(unpack(&stream, 100).is_err());
        }
    }

    #[test]
    fn a_skippable_zstd_frame_is_skipped() {
        let mut stream = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
        stream.extend(compress_to_vec(&b"text"[..], CompressionLevel::Fastest));

        assert_eq!(zstd(&stream, 100).unwrap(), b"text");
    }

    #[test]
    fn base64_is_taken_in_each_of_its_spellings() {
        for text in ["+/8=", "-_8", "+/\r\n8=\n"] {
            assert_eq!(base64(text.as_bytes()).unwrap(), [0xfb, 0xff], "{text}");
        }
        assert!(base64(b"a b!").is_err());
    }
}
