//! The numbers, strings and lists that both versions are made of.

use weirhouse_model::{BlockId, Range, TopicId, TopicName};

use super::error::MetadataError::Damaged;
use super::error::Result;

/// A number is a varint: seven bits to a byte, the lowest first, with this bit set on all but the last.
const CONTINUES: u8 = 0x80;
const BITS_PER_BYTE: usize = 7;
/// No number is larger than an offset, which has 63 bits.
const MAX_NUMBER_BYTES: usize = 9;

#[derive(Default)]
pub(super) struct Writer {
    bytes: Vec<u8>,
}

impl Writer {
    pub(super) fn number(&mut self, mut value: u64) {
        while value >= u64::from(CONTINUES) {
            self.bytes.push(value as u8 | CONTINUES);
            value >>= BITS_PER_BYTE;
        }
        self.bytes.push(value as u8);
    }

    /// A length or an index.
    pub(super) fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    /// Bytes whose length the reader knows.
    pub(super) fn fixed(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn text(&mut self, text: &str) {
        self.count(text.len());
        self.fixed(text.as_bytes());
    }

    pub(super) fn topic_id(&mut self, id: TopicId) {
        self.fixed(&id.0.to_be_bytes());
    }

    pub(super) fn block_id(&mut self, id: BlockId) {
        self.fixed(&id.0.to_be_bytes());
    }

    /// All of a range but its topic.
    pub(super) fn range(&mut self, range: Range) {
        self.number(range.partition.index as u64);
        self.number(range.start as u64);
        self.number((range.end - range.start) as u64);
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

/// Reads what [`Writer`]'s methods of the same names have written.
pub(super) struct Reader<'a> {
    unread: &'a [u8],
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { unread: bytes }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.unread.is_empty()
    }

    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let mut value = 0;
        for index in 0..MAX_NUMBER_BYTES {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & !CONTINUES) << (index * BITS_PER_BYTE);
            if byte & CONTINUES == 0 {
                return T::try_from(value).map_err(|_| Damaged);
            }
        }
        Err(Damaged)
    }

    /// It may be far larger than the input, so reserve no memory by it.
    pub(super) fn count(&mut self) -> Result<usize> {
        self.number()
    }

    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.unread.split_first_chunk().ok_or(Damaged)?;
        self.unread = rest;
        Ok(*bytes)
    }

    /// Bytes that follow their length.
    pub(super) fn sized(&mut self) -> Result<&'a [u8]> {
        let length = self.count()?;
        self.unread.split_off(..length).ok_or(Damaged)
    }

    pub(super) fn text(&mut self) -> Result<&'a str> {
        std::str::from_utf8(self.sized()?).map_err(|_| Damaged)
    }

    pub(super) fn topic_id(&mut self) -> Result<TopicId> {
        Ok(TopicId(u64::from_be_bytes(self.fixed()?)))
    }

    pub(super) fn block_id(&mut self) -> Result<BlockId> {
        Ok(BlockId(u128::from_be_bytes(self.fixed()?)))
    }

    pub(super) fn range(&mut self, topic: TopicName) -> Result<Range> {
        let partition = topic.partition(self.number()?);
        let start: i64 = self.number()?;
        let length = self.number()?;
        let end = start.checked_add(length).ok_or(Damaged)?;
        Ok(Range {
            partition,
            start,
            end,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_up_to_the_largest_offset_are_read_as_they_were_written() {
        for number in [0, 127, 128, 1 << 40, i64::MAX as u64] {
            let mut writer = Writer::default();
            writer.number(number);

            let bytes = writer.finish();

            assert_eq!(Reader::new(&bytes).number(), Ok(number));
        }
    }

    #[test]
    fn a_number_that_never_ends_or_does_not_fit_is_damage() {
        let endless = [0xff; 20];
        let two_hundred_and_fifty_six = [0x80, 0x02];

        assert_eq!(Reader::new(&endless).number::<u64>(), Err(Damaged));
        assert_eq!(
            Reader::new(&two_hundred_and_fifty_six).number::<u8>(),
            Err(Damaged)
        );
    }
}
