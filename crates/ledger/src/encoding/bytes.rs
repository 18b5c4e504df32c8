//! The numbers, strings and lists that both versions are made of.

use crate::{BlockId, TopicId};

#[derive(Default)]
pub(super) struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    /// As a base-128 varint.
    pub fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    pub fn fixed(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn text(&mut self, text: &str) {
        self.count(text.len());
        self.fixed(text.as_bytes());
    }
}

/// Each method gives `None` where the bytes are damaged.
pub(super) struct Reader<'a> {
    pub bytes: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut value = 0u64;
        for shift in (0..63).step_by(7) {
            let byte = self.bytes.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                return value.try_into().ok();
            }
        }
        None
    }

    pub fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let len: usize = self.number()?;
        self.bytes.split_off(..len)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.sized()?).ok()
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<u32>()?).map(|_| item(self)).collect()
    }

    pub fn topic_id(&mut self) -> Option<TopicId> {
        Some(TopicId(u64::from_be_bytes(self.fixed()?)))
    }

    pub fn block_id(&mut self) -> Option<BlockId> {
        Some(BlockId(u128::from_be_bytes(self.fixed()?)))
    }
}
