//! One of librdkafka's messages, and a collection of them that the workers can read where they are.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{LeaderEpoch, Lender, Message, Messages};

use super::Client;
use crate::MESSAGE_OVERHEAD;

/// A message or an error that librdkafka has handed over. It must be dropped before its client.
pub(super) struct RawMessage(*mut rd::rd_kafka_message_t);

// SAFETY: a message that librdkafka has handed over is no longer touched by its threads.
unsafe impl Send for RawMessage {}
// SAFETY: nothing changes it through a shared reference, but `parse_headers`, whose callers take turns.
unsafe impl Sync for RawMessage {}

/// # Safety
/// `pointer` is null, or has `len` bytes that live for `'a`.
unsafe fn bytes<'a>(pointer: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), len) })
}

impl RawMessage {
    /// # Safety
    /// The message is ours to destroy.
    pub unsafe fn new(pointer: *mut rd::rd_kafka_message_t) -> Self {
        Self(pointer)
    }

    #[inline]
    pub fn fields(&self) -> &rd::rd_kafka_message_t {
        // SAFETY: it lives until it is dropped.
        unsafe { &*self.0 }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.fields().key_len + self.fields().len
    }

    #[inline]
    fn timestamp(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of timestamp may be left unasked.
        let millis = unsafe { rd::rd_kafka_message_timestamp(self.0, std::ptr::null_mut()) };
        (millis != -1).then_some(millis)
    }

    #[inline]
    fn message(&self) -> Message<'_> {
        let fields = self.fields();
        Message {
            offset: fields.offset,
            timestamp: self.timestamp(),
            // SAFETY: the message owns its key.
            key: unsafe { bytes(fields.key, fields.key_len) },
            // SAFETY: the message owns its value.
            value: unsafe { bytes(fields.payload, fields.len) },
        }
    }

    /// librdkafka parses them at the first call, and keeps them in the message.
    ///
    /// # Safety
    /// No other thread is in this function for the same message.
    #[inline]
    unsafe fn parse_headers(&self) -> Option<RawHeaders<'_>> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the message is alive, and the caller's promise.
        let code = unsafe { rd::rd_kafka_message_headers(self.0, &raw mut raw) };
        (code == Code::RD_KAFKA_RESP_ERR_NO_ERROR).then_some(RawHeaders {
            raw,
            _message: self,
        })
    }
}

impl Drop for RawMessage {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { rd::rd_kafka_message_destroy(self.0) }
    }
}

/// Once parsed, they do not change.
struct RawHeaders<'a> {
    raw: *const rd::rd_kafka_headers_t,
    _message: &'a RawMessage,
}

impl<'a> RawHeaders<'a> {
    /// A name and a value. A null value becomes an empty one.
    fn get(&self, index: usize) -> Option<(&'a [u8], &'a [u8])> {
        let mut name = std::ptr::null();
        let mut value = std::ptr::null();
        let mut len = 0;
        // SAFETY: the message owns its headers, and the call sets the pointers if it succeeds.
        unsafe {
            let code = rd::rd_kafka_header_get_all(
                self.raw,
                index,
                &raw mut name,
                &raw mut value,
                &raw mut len,
            );
            if code != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                return None;
            }
            Some((
                CStr::from_ptr(name).to_bytes(),
                bytes(value, len).unwrap_or_default(),
            ))
        }
    }

    /// The names and values, in order.
    fn all(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        (0..).map_while(|index| self.get(index))
    }
}

/// A fetched record.
pub struct Record<'a> {
    pub(super) raw: RawMessage,
    pub(super) client: &'a Arc<Client>,
    /// Set if it is cheap and safe to borrow: the most bytes that its key, its value and its headers have together.
    pub(super) bytes_if_borrowed: Option<usize>,
}

impl Record<'_> {
    #[inline]
    pub fn offset(&self) -> i64 {
        self.raw.fields().offset
    }

    #[inline]
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        // SAFETY: the message is alive.
        LeaderEpoch::of_kafka(unsafe { rd::rd_kafka_message_leader_epoch(self.raw.0) })
    }

    /// The bytes of its key and its value.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// Milliseconds from the Unix epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.raw.timestamp()
    }

    /// Whether a [`Collector`] would borrow it, and not copy it.
    #[inline]
    pub fn is_to_be_borrowed(&self) -> bool {
        self.bytes_if_borrowed.is_some()
    }
}

#[derive(Default)]
struct Borrowed {
    messages: Vec<RawMessage>,
    /// Taken to parse a message's headers.
    parsing: Mutex<()>,
    /// After `messages`, so that those are dropped first.
    clients: Vec<Arc<Client>>,
}

impl Lender for Borrowed {
    fn get(&self, index: usize) -> Message<'_> {
        self.messages[index].message()
    }

    fn headers(&self, index: usize) -> Vec<(&[u8], &[u8])> {
        let _turn = self.parsing.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock is taken.
        let headers = unsafe { self.messages[index].parse_headers() };
        headers.map_or(Vec::new(), |headers| headers.all().collect())
    }
}

/// Makes [`Messages`] of consecutive records of one partition.
#[derive(Default)]
pub struct Collector {
    messages: Messages,
    borrowed: Borrowed,
}

impl Collector {
    /// What it has so far. Sizes and offsets can be read, and a borrowed message itself only after [`Collector::finish`].
    #[inline]
    pub fn so_far(&self) -> &Messages {
        &self.messages
    }

    /// As [`Messages::reserve`].
    pub fn reserve(&mut self, messages: usize, bytes: usize) {
        self.messages.reserve(messages, bytes);
    }

    /// As [`Messages::push_unread`].
    pub fn push_unread(&mut self, offset: i64, timestamp: Option<i64>, reason: String) {
        self.messages.push_unread(offset, timestamp, reason);
    }

    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        let Some(bytes) = record.bytes_if_borrowed else {
            return self.copy(&record);
        };
        let is_known = |client: &Arc<Client>| Arc::ptr_eq(client, record.client);
        if !self.borrowed.clients.iter().any(is_known) {
            self.borrowed.clients.push(record.client.clone());
        }
        self.messages
            .push_borrowed(record.offset(), bytes, MESSAGE_OVERHEAD);
        self.borrowed.messages.push(record.raw);
    }

    #[inline]
    fn copy(&mut self, record: &Record<'_>) {
        self.messages.push(record.raw.message());
        // SAFETY: a record is not shared between threads before it is borrowed.
        if let Some(headers) = unsafe { record.raw.parse_headers() } {
            for (name, value) in headers.all() {
                self.messages.push_header(name, value);
            }
        }
    }

    pub fn finish(self) -> Messages {
        if self.borrowed.messages.is_empty() {
            return self.messages;
        }
        self.messages.with_lender(Arc::new(self.borrowed))
    }
}
