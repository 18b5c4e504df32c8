//! Consecutive messages of one partition, copied into one buffer.

/// One Kafka record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    pub offset: i64,
    /// Milliseconds from the epoch.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
struct Entry {
    offset: i64,
    timestamp: Option<i64>,
    start: usize,
    key: Option<u32>,
    value: Option<u32>,
    first_header: u32,
}

#[derive(Clone, Default)]
pub struct Messages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// Where each header starts, where its value starts, and where that ends.
    headers: Vec<[usize; 3]>,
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
        let Message {
            offset,
            timestamp,
            key,
            value,
        } = message;
        let len = |part: Option<&[u8]>| part.map(|bytes| bytes.len() as u32);
        let (start, first_header) = (self.bytes.len(), self.headers.len() as u32);
        self.entries.push(Entry {
            offset,
            timestamp,
            start,
            key: len(key),
            value: len(value),
            first_header,
        });
        [key, value]
            .into_iter()
            .flatten()
            .for_each(|part| self.bytes.extend_from_slice(part));
    }

    /// Adds a copy of another's message, with its headers.
    pub fn push_from(&mut self, other: &Self, at: usize) {
        self.push(other.get(at));
        other
            .headers(at)
            .for_each(|(name, value)| self.push_header(name, value));
    }

    /// Adds a header to the last message.
    pub fn push_header(&mut self, name: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(value);
        self.headers
            .push([start, start + name.len(), self.bytes.len()]);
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

    /// The memory that it holds.
    pub fn footprint(&self) -> usize {
        self.bytes.capacity()
            + self.entries.capacity() * size_of::<Entry>()
            + self.headers.capacity() * 24
    }

    #[inline]
    pub fn get(&self, at: usize) -> Message<'_> {
        let Entry {
            offset,
            timestamp,
            start,
            key,
            value,
            ..
        } = self.entries[at];
        let part = |start: usize, len: Option<u32>| {
            len.map(|len| &self.bytes[start..start + len as usize])
        };
        Message {
            offset,
            timestamp,
            key: part(start, key),
            value: part(start + key.unwrap_or(0) as usize, value),
        }
    }

    /// A message's headers, as names and values.
    pub fn headers(&self, at: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        let end = self
            .entries
            .get(at + 1)
            .map_or(self.headers.len(), |next| next.first_header as usize);
        let headers = &self.headers[self.entries[at].first_header as usize..end];
        headers
            .iter()
            .map(|&[start, middle, end]| (&self.bytes[start..middle], &self.bytes[middle..end]))
    }
}
