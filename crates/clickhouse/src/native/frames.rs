//! Collects the bytes of an INSERT's body in frames, each of which is sent or compressed as one.

use bytes::Bytes;

/// The most that is compressed as one frame.
const MAX_COMPRESSED_FRAME: usize = 1 << 20;
/// A frame of this size is ended rather than made to grow.
const USUAL_FRAME: usize = MAX_COMPRESSED_FRAME / 4;
/// What a writer may append and then take back, beyond the room that it has asked for.
const SLACK: usize = 32;

const CHECKSUM_BYTES: usize = 16;
/// The method, the compressed size and the plain size.
const HEADER_BYTES: usize = 1 + 4 + 4;
const METHOD_LZ4: u8 = 0x82;

/// A body that is being written.
pub(super) struct Frames {
    current: Vec<u8>,
    finished: Vec<Bytes>,
    compresses: bool,
    /// Where each frame is compressed, before it is copied to a buffer of its own size.
    scratch: Vec<u8>,
}

impl Frames {
    pub(super) fn new(compresses: bool) -> Self {
        Self {
            current: Vec::new(),
            finished: Vec::new(),
            compresses,
            scratch: Vec::new(),
        }
    }

    pub(super) fn compresses(&self) -> bool {
        self.compresses
    }

    /// The frame to append to, where the size is small or not known. It grows as needed.
    pub(super) fn current(&mut self) -> &mut Vec<u8> {
        &mut self.current
    }

    /// The frame to append this many bytes to. It starts a new one, rather than move a large one.
    #[inline(always)]
    pub(super) fn room_for(&mut self, bytes: usize) -> &mut Vec<u8> {
        let needed = self.current.len() + bytes + SLACK;
        if needed > self.current.capacity() && needed > USUAL_FRAME {
            self.end_frame();
            self.current.reserve_exact((bytes + SLACK).max(USUAL_FRAME));
        }
        &mut self.current
    }

    #[inline(never)]
    fn end_frame(&mut self) {
        if self.compresses {
            for plain in self.current.chunks(MAX_COMPRESSED_FRAME) {
                self.finished.push(compress(plain, &mut self.scratch));
            }
            self.current.clear();
        } else if !self.current.is_empty() {
            let mut frame = std::mem::take(&mut self.current);
            // The memory budget counts a body by its bytes, so it must not hold much more.
            if frame.capacity() > frame.len() + frame.len() / 4 {
                frame.shrink_to_fit();
            }
            self.finished.push(frame.into());
        }
    }

    pub(super) fn finish(mut self) -> Vec<Bytes> {
        self.end_frame();
        self.finished
    }
}

/// Makes one of ClickHouse's compressed frames: a checksum of the rest, a header and an LZ4 block.
fn compress(plain: &[u8], scratch: &mut Vec<u8>) -> Bytes {
    const BLOCK_START: usize = CHECKSUM_BYTES + HEADER_BYTES;
    let max_frame_bytes = BLOCK_START + lz4_flex::block::get_maximum_output_size(plain.len());
    if scratch.len() < max_frame_bytes {
        scratch.resize(max_frame_bytes, 0);
    }
    // It fails only for want of room, and there is room for the worst case.
    let block_bytes =
        lz4_flex::block::compress_into(plain, &mut scratch[BLOCK_START..]).unwrap_or(0);

    let frame = &mut scratch[..BLOCK_START + block_bytes];
    let (checksum, checked) = frame.split_at_mut(CHECKSUM_BYTES);
    let compressed_size = checked.len() as u32;
    let plain_size = plain.len() as u32;
    checked[0] = METHOD_LZ4;
    checked[1..5].copy_from_slice(&compressed_size.to_le_bytes());
    checked[5..9].copy_from_slice(&plain_size.to_le_bytes());

    // ClickHouse has the hash's halves in the other order.
    let hash = cityhash_rs::cityhash_102_128(checked).rotate_right(64);
    checksum.copy_from_slice(&hash.to_le_bytes());
    Bytes::copy_from_slice(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_frame_has_a_header_and_then_an_lz4_block() {
        let mut frames = Frames::new(true);
        frames.room_for(3).extend(b"abc");

        let body = frames.finish().concat();

        let header = [0x82, 13, 0, 0, 0, 3, 0, 0, 0];
        let three_literals = [0x30, b'a', b'b', b'c'];
        assert_eq!(body[16..25], header);
        assert_eq!(body[25..], three_literals);
    }

    #[test]
    fn a_large_body_is_cut_into_frames_and_loses_nothing() {
        let bytes: Vec<u8> = (0..=250).cycle().take(3 * USUAL_FRAME).collect();
        let mut frames = Frames::new(false);

        for chunk in bytes.chunks(1000) {
            frames.room_for(chunk.len()).extend(chunk);
        }

        let frames = frames.finish();
        assert!(frames.len() > 1);
        assert!(frames.concat() == bytes);
    }
}
