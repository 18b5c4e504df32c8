//! Consecutive messages of one partition, copied into one buffer or borrowed from the Kafka client.

use std::ops::Range;
use std::sync::Arc;

/// One Kafka record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// Its offset in its partition.
    pub offset: i64,
    /// Milliseconds from the Unix epoch.
    pub timestamp: Option<i64>,
    /// `None` is a null key, which differs from an empty one.
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
}

/// Owns the messages that a [`Messages`] borrows. Its indexes count only those, from zero.
pub trait Lender: Send + Sync {
    /// One message. It may panic if the index is out of bounds.
    fn get(&self, index: usize) -> Message<'_>;

    /// The name and value of each of a message's headers, in order.
    fn headers(&self, index: usize) -> Vec<(&[u8], &[u8])>;
}

/// What is known of every message, wherever its bytes are.
#[derive(Clone, Copy)]
struct Entry {
    offset: i64,
    /// The size of the messages before it.
    bytes_before: usize,
    storage: Storage,
}

#[derive(Clone, Copy)]
enum Storage {
    /// An index into `copies`.
    Copied(u32),
    /// An index into the lender.
    Borrowed(u32),
}

/// Where one message is in the buffer: its key, then its value, then its headers.
#[derive(Clone, Copy)]
struct CopiedMessage {
    timestamp: Option<i64>,
    start: usize,
    key_len: Option<u32>,
    value_len: Option<u32>,
    /// An index into `headers`. The message's headers end where those of the next copy begin.
    first_header: u32,
}

/// Where one header of a copied message is in the buffer.
#[derive(Clone, Copy)]
struct Header {
    name_start: usize,
    value_start: usize,
    end: usize,
}

/// A message that exists in Kafka, and whose bytes could not be read.
#[derive(Clone)]
struct UnreadMessage {
    index: usize,
    reason: String,
}

/// Consecutive messages of one partition, in offset order.
///
/// Each is either copied into one shared buffer, or borrowed from a [`Lender`]. Readers need not
/// know which. Methods that take one index panic if it is out of bounds, as a slice does.
#[derive(Clone, Default)]
pub struct Messages {
    entries: Vec<Entry>,
    /// The size of all keys, values and headers, copied or borrowed.
    total_bytes: usize,
    /// The keys, values and headers of the copies.
    buffer: Vec<u8>,
    copies: Vec<CopiedMessage>,
    headers: Vec<Header>,
    lender: Option<Arc<dyn Lender>>,
    borrowed_count: usize,
    /// The bytes of the lender's memory that the borrowed messages keep alive.
    borrowed_memory: usize,
    unread: Vec<UnreadMessage>,
}

impl Messages {
    /// Makes room for this many copied messages and bytes, counting those that it has already.
    pub fn reserve(&mut self, messages: usize, bytes: usize) {
        self.buffer
            .reserve_exact(bytes.saturating_sub(self.buffer.len()));
        self.entries
            .reserve_exact(messages.saturating_sub(self.entries.len()));
        self.copies
            .reserve_exact(messages.saturating_sub(self.copies.len()));
    }

    /// Adds a copy of a message. Its headers follow through [`Messages::push_header`].
    #[inline]
    pub fn push(&mut self, message: Message<'_>) {
        self.entries.push(Entry {
            offset: message.offset,
            bytes_before: self.total_bytes,
            storage: Storage::Copied(self.copies.len() as u32),
        });
        self.copies.push(CopiedMessage {
            timestamp: message.timestamp,
            start: self.buffer.len(),
            key_len: message.key.map(|key| key.len() as u32),
            value_len: message.value.map(|value| value.len() as u32),
            first_header: self.headers.len() as u32,
        });

        for part in [message.key, message.value].into_iter().flatten() {
            self.buffer.extend_from_slice(part);
            self.total_bytes += part.len();
        }
    }

    /// Adds the next message of the lender that [`Messages::with_lender`] will give.
    ///
    /// `bytes` is an upper bound on its key, value and headers together. `overhead` is the memory
    /// that the lender needs for it besides.
    #[inline]
    pub fn push_borrowed(&mut self, offset: i64, bytes: usize, overhead: usize) {
        self.entries.push(Entry {
            offset,
            bytes_before: self.total_bytes,
            storage: Storage::Borrowed(self.borrowed_count as u32),
        });
        self.total_bytes += bytes;
        self.borrowed_count += 1;
        self.borrowed_memory += bytes + overhead;
    }

    /// Gives it the owner of its borrowed messages. Reading one of those before this panics.
    pub fn with_lender(mut self, lender: Arc<dyn Lender>) -> Self {
        self.lender = Some(lender);
        self
    }

    /// Whether any message is borrowed. Those are freed one by one, which makes a drop slow.
    pub fn borrows_any(&self) -> bool {
        self.borrowed_count > 0
    }

    fn lender(&self) -> &dyn Lender {
        self.lender
            .as_deref()
            .expect("borrowed messages are read only once they have their lender")
    }

    /// Adds a header to the last message, which must be a copy.
    pub fn push_header(&mut self, name: &[u8], value: &[u8]) {
        let name_start = self.buffer.len();
        self.buffer.extend_from_slice(name);
        let value_start = self.buffer.len();
        self.buffer.extend_from_slice(value);
        self.total_bytes += name.len() + value.len();
        self.headers.push(Header {
            name_start,
            value_start,
            end: self.buffer.len(),
        });
    }

    /// Records a message that exists in Kafka and could not be read into memory.
    pub fn push_unread(&mut self, offset: i64, timestamp: Option<i64>, reason: String) {
        self.mark_next_as_unread(reason);
        self.push(Message {
            offset,
            timestamp,
            key: None,
            value: Some(&[]),
        });
    }

    fn mark_next_as_unread(&mut self, reason: String) {
        let index = self.entries.len();
        self.unread.push(UnreadMessage { index, reason });
    }

    /// Adds a copy of one of `other`'s messages, with its headers.
    pub fn push_from(&mut self, other: &Self, index: usize) {
        if let Some(reason) = other.unread_reason(index) {
            self.mark_next_as_unread(reason.to_owned());
        }
        self.push(other.get(index));
        for (name, value) in other.headers(index) {
            self.push_header(name, value);
        }
    }

    /// How many messages it has, unread ones included.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has no message at all.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The size of all keys, values and headers. A borrowed message may count a few bytes more.
    pub fn bytes(&self) -> usize {
        self.total_bytes
    }

    /// As [`Messages::bytes`], for the messages with these indexes.
    #[inline]
    pub fn bytes_of(&self, indexes: Range<usize>) -> usize {
        let bytes_before = |index: usize| match self.entries.get(index) {
            Some(entry) => entry.bytes_before,
            None => self.total_bytes,
        };
        bytes_before(indexes.end) - bytes_before(indexes.start)
    }

    /// The bytes of memory that it keeps alive, with spare capacity and the lender's share.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.buffer.capacity()
            + self.entries.capacity() * size_of::<Entry>()
            + self.copies.capacity() * size_of::<CopiedMessage>()
            + self.headers.capacity() * size_of::<Header>()
            + self.borrowed_memory
    }

    /// One message. An unread one has no key and an empty value.
    #[inline]
    pub fn get(&self, index: usize) -> Message<'_> {
        let entry = self.entries[index];
        let copy = match entry.storage {
            Storage::Copied(index) => self.copies[index as usize],
            Storage::Borrowed(index) => return self.lender().get(index as usize),
        };

        let value_start = copy.start + copy.key_len.unwrap_or(0) as usize;
        let slice = |start: usize, len: u32| &self.buffer[start..start + len as usize];
        Message {
            offset: entry.offset,
            timestamp: copy.timestamp,
            key: copy.key_len.map(|len| slice(copy.start, len)),
            value: copy.value_len.map(|len| slice(value_start, len)),
        }
    }

    /// A message's headers, as names and values. A borrowed message's are parsed only now.
    pub fn headers(&self, index: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        // One of the two stays empty. Chaining them gives both cases the same type.
        let mut copied: &[Header] = &[];
        let mut borrowed = Vec::new();
        match self.entries[index].storage {
            Storage::Copied(index) => copied = self.headers_of_copy(index as usize),
            Storage::Borrowed(index) => borrowed = self.lender().headers(index as usize),
        }

        let copied = copied.iter().map(|header| {
            let name = &self.buffer[header.name_start..header.value_start];
            let value = &self.buffer[header.value_start..header.end];
            (name, value)
        });
        copied.chain(borrowed)
    }

    fn headers_of_copy(&self, index: usize) -> &[Header] {
        let first = self.copies[index].first_header as usize;
        let end = match self.copies.get(index + 1) {
            Some(next) => next.first_header as usize,
            None => self.headers.len(),
        };
        &self.headers[first..end]
    }

    /// Why a message's bytes are not here, if [`Messages::push_unread`] added it.
    #[inline]
    pub fn unread_reason(&self, index: usize) -> Option<&str> {
        let unread = self.unread.iter().find(|unread| unread.index == index)?;
        Some(&unread.reason)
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

    impl Lender for Messages {
        fn get(&self, index: usize) -> Message<'_> {
            self.get(index)
        }

        fn headers(&self, index: usize) -> Vec<(&[u8], &[u8])> {
            self.headers(index).collect()
        }
    }

    #[test]
    fn borrowed_messages_and_copies_keep_their_order_and_their_own_headers() {
        let mut messages = Messages::default();
        messages.push(Message::default());
        messages.push_header(b"first", b"");
        messages.push_borrowed(3, 10, 400);
        messages.push(Message::default());

        let messages = messages.with_lender(Arc::new(sample()));

        assert_eq!(messages.get(1).key, Some(&b"key"[..]));
        let names = |index| Vec::from_iter(messages.headers(index).map(|(name, _)| name));
        assert_eq!(
            [names(0), names(1), names(2)],
            [vec![&b"first"[..]], vec![b"h"], vec![]]
        );
        assert_eq!(messages.bytes_of(1..3), 10);
        assert!(messages.footprint() > 410);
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
