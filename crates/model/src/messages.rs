//! Consecutive messages of one partition, copied into one buffer.

use std::ops::Range;

/// One Kafka record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    pub offset: i64,
    /// Milliseconds from the Unix epoch.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
}

/// Where one message is in the buffer: its key, then its value, then its headers.
#[derive(Clone, Copy)]
struct Entry {
    offset: i64,
    timestamp: Option<i64>,
    start: usize,
    key_len: Option<u32>,
    value_len: Option<u32>,
    first_header: u32,
}

#[derive(Clone, Copy)]
struct Header {
    name_start: usize,
    value_start: usize,
    end: usize,
}

#[derive(Clone, Default)]
pub struct Messages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    headers: Vec<Header>,
    /// The index of each message whose bytes are not here, with the reason.
    unread: Vec<(usize, String)>,
}

impl Messages {
    /// Makes room for this much in all.
    pub fn reserve(&mut self, messages: usize, bytes: usize) {
        self.bytes
            .reserve_exact(bytes.saturating_sub(self.bytes.len()));
        self.entries
            .reserve_exact(messages.saturating_sub(self.entries.len()));
    }

    #[inline]
    pub fn push(&mut self, message: Message<'_>) {
        self.entries.push(Entry {
            offset: message.offset,
            timestamp: message.timestamp,
            start: self.bytes.len(),
            key_len: message.key.map(|key| key.len() as u32),
            value_len: message.value.map(|value| value.len() as u32),
            first_header: self.headers.len() as u32,
        });
        if let Some(key) = message.key {
            self.bytes.extend_from_slice(key);
        }
        if let Some(value) = message.value {
            self.bytes.extend_from_slice(value);
        }
    }

    /// Adds a header to the last message.
    pub fn push_header(&mut self, name: &[u8], value: &[u8]) {
        let name_start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        let value_start = self.bytes.len();
        self.bytes.extend_from_slice(value);
        self.headers.push(Header {
            name_start,
            value_start,
            end: self.bytes.len(),
        });
    }

    /// Records a message that exists in Kafka and could not be read into memory.
    pub fn push_unread(&mut self, offset: i64, timestamp: Option<i64>, reason: String) {
        self.unread.push((self.entries.len(), reason));
        self.push(Message {
            offset,
            timestamp,
            key: None,
            value: Some(&[]),
        });
    }

    /// Adds a copy of one of `other`'s messages, with its headers.
    pub fn push_from(&mut self, other: &Self, index: usize) {
        if let Some(reason) = other.unread_reason(index) {
            self.unread.push((self.entries.len(), reason.to_owned()));
        }
        self.push(other.get(index));
        for (name, value) in other.headers(index) {
            self.push_header(name, value);
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The size of all keys, values and headers.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The size of the keys, values and headers of the messages with these indexes.
    #[inline]
    pub fn bytes_of(&self, indexes: Range<usize>) -> usize {
        let start_of = |index: usize| match self.entries.get(index) {
            Some(entry) => entry.start,
            None => self.bytes.len(),
        };
        start_of(indexes.end) - start_of(indexes.start)
    }

    /// The memory that it holds.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.bytes.capacity()
            + self.entries.capacity() * size_of::<Entry>()
            + self.headers.capacity() * size_of::<Header>()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Message<'_> {
        let entry = self.entries[index];
        let value_start = entry.start + entry.key_len.unwrap_or(0) as usize;
        let slice = |start: usize, len: u32| &self.bytes[start..start + len as usize];
        Message {
            offset: entry.offset,
            timestamp: entry.timestamp,
            key: entry.key_len.map(|len| slice(entry.start, len)),
            value: entry.value_len.map(|len| slice(value_start, len)),
        }
    }

    /// A message's headers, as names and values.
    pub fn headers(&self, index: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        let first = self.entries[index].first_header as usize;
        let end = match self.entries.get(index + 1) {
            Some(next) => next.first_header as usize,
            None => self.headers.len(),
        };
        self.headers[first..end].iter().map(|header| {
            let name = &self.bytes[header.name_start..header.value_start];
            let value = &self.bytes[header.value_start..header.end];
            (name, value)
        })
    }

    /// Why a message's bytes are not here, if [`Messages::push_unread`] added it.
    #[inline]
    pub fn unread_reason(&self, index: usize) -> Option<&str> {
        let (_, reason) = self.unread.iter().find(|unread| unread.0 == index)?;
        Some(reason)
    }

    /// How many messages lie before this offset.
    pub fn count_before(&self, offset: i64) -> usize {
        self.entries.partition_point(|entry| entry.offset < offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Messages {
        let mut messages = Messages::default();
        messages.push(Message {
            offset: 3,
            timestamp: Some(1),
            key: Some(b"key"),
            value: None,
        });
        messages.push_header(b"h", b"vv");
        messages.push_unread(7, None, "too large".into());
        messages.push(Message {
            offset: 8,
            value: Some(b"value"),
            ..Message::default()
        });
        messages
    }

    #[test]
    fn a_copy_keeps_keys_tombstones_headers_and_unread_reasons() {
        let original = sample();
        let mut copy = Messages::default();
        copy.push_from(&original, 1);
        copy.push_from(&original, 0);
        assert_eq!(copy.unread_reason(0), Some("too large"));
        assert_eq!(copy.unread_reason(1), None);
        assert_eq!(copy.get(1).key, Some(&b"key"[..]));
        assert_eq!(copy.get(1).value, None);
        assert_eq!(Vec::from_iter(copy.headers(1)), [(&b"h"[..], &b"vv"[..])]);
    }

    #[test]
    fn sizes_and_counts_cover_only_the_messages_asked_for() {
        let messages = sample();
        assert_eq!(messages.bytes_of(0..1), 6);
        assert_eq!(messages.bytes_of(1..3), 5);
        assert_eq!(messages.count_before(7), 1);
        assert_eq!(messages.count_before(9), 3);
    }
}
