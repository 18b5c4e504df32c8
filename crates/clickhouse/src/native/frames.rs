//! The bytes of an INSERT's body, in frames that are each sent or compressed as one.

use bytes::Bytes;

/// The most that is compressed as one frame.
const LARGEST_FRAME: usize = 1 << 20;
const USUAL_FRAME: usize = LARGEST_FRAME / 4;
/// What a writer may append and then take back, beyond the room that it has asked for.
const SLACK: usize = 32;

pub(super) struct Frames {
    /// The frame that is being written.
    pub current: Vec<u8>,
    finished: Vec<Bytes>,
    compresses: bool,
    /// Where each frame is compressed, before it is copied to a buffer of its own size.
    scratch: Vec<u8>,
}

/// ClickHouse's own framing: a checksum, the method, both sizes, and an LZ4 block.
fn lz4_frame(plain: &[u8], scratch: &mut Vec<u8>) -> Bytes {
    const HEADER: usize = 16 + 9;
    let most = HEADER + lz4_flex::block::get_maximum_output_size(plain.len());
    scratch.resize(most.max(scratch.len()), 0);
    let len = lz4_flex::block::compress_into(plain, &mut scratch[HEADER..]).unwrap_or(0);
    let frame = &mut scratch[..HEADER + len];
    frame[16] = 0x82;
    frame[17..21].copy_from_slice(&(9 + len as u32).to_le_bytes());
    frame[21..25].copy_from_slice(&(plain.len() as u32).to_le_bytes());
    let checksum = cityhash_rs::cityhash_102_128(&frame[16..]).rotate_right(64);
    frame[..16].copy_from_slice(&checksum.to_le_bytes());
    Bytes::copy_from_slice(frame)
}

impl Frames {
    pub fn new(compresses: bool) -> Self {
        Self {
            current: Vec::new(),
            finished: Vec::new(),
            compresses,
            scratch: Vec::new(),
        }
    }

    /// The frame to append this many bytes to. It starts a new one rather than move a large one to make it grow.
    #[inline(always)]
    pub fn room_for(&mut self, bytes: usize) -> &mut Vec<u8> {
        let needed = self.current.len() + bytes + SLACK;
        if needed > self.current.capacity() && needed > USUAL_FRAME {
            self.cut();
            self.current.reserve_exact((bytes + SLACK).max(USUAL_FRAME));
        }
        &mut self.current
    }

    #[inline(never)]
    fn cut(&mut self) {
        if self.compresses {
            for plain in self.current.chunks(LARGEST_FRAME) {
                self.finished.push(lz4_frame(plain, &mut self.scratch));
            }
            self.current.clear();
        } else if !self.current.is_empty() {
            let mut frame = std::mem::take(&mut self.current);
            // The memory budget counts a body by its bytes.
            if frame.capacity() > frame.len() + frame.len() / 4 {
                frame.shrink_to_fit();
            }
            self.finished.push(frame.into());
        }
    }

    pub fn finish(mut self) -> Vec<Bytes> {
        self.cut();
        self.finished
    }
}
