//! Owns the messages that librdkafka hands over, and reads them where they are.
//!
//! rdkafka's `BorrowedMessage` comes only from a consumer's poll, and cannot outlive the borrow of it.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{LeaderEpoch, Lender, Message, TopicName};

use super::client::Client;
use super::strings::owned_string;

/// What librdkafka gives for a message that has no timestamp.
const NO_TIMESTAMP: i64 = -1;

/// A record, or an error in a record's place. It borrows its client, and so cannot outlive it.
///
/// It stays on one thread, because reading its headers changes it.
pub(crate) struct OwnedMessage<'client> {
    raw: *mut rd::rd_kafka_message_t,
    client: &'client Arc<Client>,
}

impl<'client> OwnedMessage<'client> {
    /// # Safety
    /// `raw` is a message of `client`, which the caller owns.
    #[inline]
    pub(super) unsafe fn from_raw(
        raw: *mut rd::rd_kafka_message_t,
        client: &'client Arc<Client>,
    ) -> Self {
        Self { raw, client }
    }

    #[inline]
    fn fields(&self) -> &rd::rd_kafka_message_t {
        // SAFETY: the message is alive until `self` is dropped.
        unsafe { &*self.raw }
    }

    /// For a record, the code is "no error".
    #[inline]
    pub(crate) fn code(&self) -> Code {
        self.fields().err
    }

    pub(crate) fn error_text(&self) -> String {
        // SAFETY: the message is alive, and owns the text.
        unsafe { owned_string(rd::rd_kafka_message_errstr(self.raw)) }
    }

    /// Only an error can have none.
    pub(crate) fn topic(&self) -> Option<TopicName> {
        let topic = self.fields().rkt;
        if topic.is_null() {
            return None;
        }
        // SAFETY: the message keeps its topic alive.
        let name = unsafe { owned_string(rd::rd_kafka_topic_name(topic)) };
        Some(TopicName::new(&name))
    }

    #[inline]
    pub(crate) fn partition(&self) -> i32 {
        self.fields().partition
    }

    /// It compares handles, and reads no name.
    #[inline]
    pub(crate) fn is_of_same_topic(&self, other: &Self) -> bool {
        self.fields().rkt == other.fields().rkt
    }

    #[inline]
    pub(crate) fn is_of_same_partition(&self, other: &Self) -> bool {
        self.is_of_same_topic(other) && self.partition() == other.partition()
    }

    #[inline]
    pub(crate) fn offset(&self) -> i64 {
        self.fields().offset
    }

    #[inline]
    pub(crate) fn leader_epoch(&self) -> Option<LeaderEpoch> {
        // SAFETY: the message is alive.
        LeaderEpoch::from_kafka(unsafe { rd::rd_kafka_message_leader_epoch(self.raw) })
    }

    /// The bytes of its key and its value.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.fields().key_len + self.fields().len
    }

    /// Where its key begins, or else its value. librdkafka points an empty one away from the batch.
    #[inline]
    pub(crate) fn address(&self) -> Option<usize> {
        let fields = self.fields();
        if fields.key_len > 0 {
            Some(fields.key.addr())
        } else if fields.len > 0 {
            Some(fields.payload.addr())
        } else {
            None
        }
    }

    #[inline]
    pub(crate) fn contents(&self) -> Message<'_> {
        // SAFETY: the message is alive for as long as `self` is borrowed.
        unsafe { read_contents(self.raw) }
    }

    #[inline]
    pub(crate) fn headers(&self) -> Headers<'_> {
        // SAFETY: the message is alive for as long as `self` is borrowed, and this type is not `Sync`.
        unsafe { Headers::parse(self.raw) }
    }
}

impl Drop for OwnedMessage<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the message is ours, and its client is still borrowed.
        unsafe { rd::rd_kafka_message_destroy(self.raw) }
    }
}

/// Records that stay in librdkafka's memory while the workers read them.
///
/// It owns the messages, and holds their clients once for all of them. An `Arc` in each message would
/// cost two atomic operations for each.
#[derive(Default)]
pub(crate) struct BorrowedMessages {
    messages: Vec<*mut rd::rd_kafka_message_t>,
    clients: Vec<Arc<Client>>,
    /// Held while a message's headers are parsed.
    parse_lock: Mutex<()>,
}

// SAFETY: librdkafka's threads no longer touch a message that it has handed over.
unsafe impl Send for BorrowedMessages {}
// SAFETY: only parsing its headers changes a message, and that is done under `parse_lock`.
unsafe impl Sync for BorrowedMessages {}

impl BorrowedMessages {
    /// Takes the message over, and keeps its client alive.
    #[inline]
    pub(crate) fn push(&mut self, message: OwnedMessage<'_>) {
        let is_its_client = |client| Arc::ptr_eq(client, message.client);
        if !self.clients.iter().any(is_its_client) {
            self.clients.push(message.client.clone());
        }

        let message = ManuallyDrop::new(message);
        self.messages.push(message.raw);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }
}

impl Lender for BorrowedMessages {
    fn get(&self, index: usize) -> Message<'_> {
        // SAFETY: each message is alive until `self` is dropped.
        unsafe { read_contents(self.messages[index]) }
    }

    fn headers(&self, index: usize) -> Vec<(&[u8], &[u8])> {
        let _guard = self
            .parse_lock
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        // SAFETY: each message is alive until `self` is dropped, and the lock keeps other threads out.
        let headers = unsafe { Headers::parse(self.messages[index]) };
        headers.collect()
    }
}

impl Drop for BorrowedMessages {
    fn drop(&mut self) {
        for &message in &self.messages {
            // SAFETY: the message is ours, and we still hold its client.
            unsafe { rd::rd_kafka_message_destroy(message) };
        }
    }
}

/// The name and value of each of a message's headers, in order. A null value becomes an empty one.
pub(crate) struct Headers<'a> {
    /// Null if the message has none.
    raw: *const rd::rd_kafka_headers_t,
    next_index: usize,
    _message: PhantomData<&'a rd::rd_kafka_message_t>,
}

impl Headers<'_> {
    /// librdkafka parses them at the first call, and keeps them in the message, where they do not change.
    ///
    /// # Safety
    /// `message` outlives the result, and no other thread is in this function for the same message.
    #[inline]
    unsafe fn parse(message: *const rd::rd_kafka_message_t) -> Self {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the caller promises that the message is alive, and is parsed by nobody else.
        let code = unsafe { rd::rd_kafka_message_headers(message, &raw mut raw) };
        if code != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            raw = std::ptr::null_mut();
        }
        Self {
            raw,
            next_index: 0,
            _message: PhantomData,
        }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.raw.is_null() {
            return None;
        }

        let mut name = std::ptr::null();
        let mut value = std::ptr::null();
        let mut value_len = 0;
        // SAFETY: the message owns its headers, and lives for `'a`.
        let code = unsafe {
            rd::rd_kafka_header_get_all(
                self.raw,
                self.next_index,
                &raw mut name,
                &raw mut value,
                &raw mut value_len,
            )
        };
        if code != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            return None;
        }
        self.next_index += 1;

        // SAFETY: the call succeeded, so this is a C string in the headers.
        let name = unsafe { CStr::from_ptr(name) };
        // SAFETY: likewise, this is null or has that many bytes in the headers.
        let value = unsafe { nullable_bytes(value, value_len) };
        Some((name.to_bytes(), value.unwrap_or_default()))
    }
}

/// # Safety
/// `message` lives for `'a`.
#[inline]
unsafe fn read_contents<'a>(message: *const rd::rd_kafka_message_t) -> Message<'a> {
    // SAFETY: the message is alive, and owns its key and value. The timestamp's kind may go unasked.
    unsafe {
        let fields = &*message;
        let timestamp = match rd::rd_kafka_message_timestamp(message, std::ptr::null_mut()) {
            NO_TIMESTAMP => None,
            millis => Some(millis),
        };
        Message {
            offset: fields.offset,
            timestamp,
            key: nullable_bytes(fields.key, fields.key_len),
            value: nullable_bytes(fields.payload, fields.len),
        }
    }
}

/// # Safety
/// `pointer` is null, or has `len` bytes that live for `'a`.
#[inline]
unsafe fn nullable_bytes<'a>(pointer: *const c_void, len: usize) -> Option<&'a [u8]> {
    if pointer.is_null() {
        return None;
    }
    // SAFETY: it is not null, so the caller promises the bytes.
    Some(unsafe { std::slice::from_raw_parts(pointer.cast(), len) })
}
