//! Starting and stopping partitions, and taking their messages from a queue in bulk.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{LeaderEpoch, Message, Messages, TopicName, TopicPartition};

use super::{Client, Queue, c_string, text};
use crate::Error;

const MOST_IN_ONE_CALL: usize = 1024;

pub enum Fetched<'a> {
    Record(Record<'a>),
    /// Every message before this offset has been given.
    End(i64),
    /// The record batch that begins at this offset is damaged, or over the client's size limit.
    /// The partition does not get past it.
    NotDecompressed(i64),
    Failed(Error),
}

#[derive(Clone, Copy)]
pub struct Record<'a>(&'a rd::rd_kafka_message_t);

/// # Safety
/// `pointer` is null, or has `len` bytes that live for `'a`.
unsafe fn bytes<'a>(pointer: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), len) })
}

impl Record<'_> {
    #[inline]
    pub fn offset(self) -> i64 {
        self.0.offset
    }

    #[inline]
    pub fn leader_epoch(self) -> Option<LeaderEpoch> {
        // SAFETY: the message is alive.
        LeaderEpoch::of_kafka(unsafe { rd::rd_kafka_message_leader_epoch(self.0) })
    }

    /// The bytes of its key and its value.
    #[inline]
    pub fn size(self) -> usize {
        self.0.key_len + self.0.len
    }

    /// Milliseconds from the Unix epoch.
    #[inline]
    pub fn timestamp(self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of timestamp may be left unasked.
        let millis = unsafe { rd::rd_kafka_message_timestamp(self.0, std::ptr::null_mut()) };
        (millis != -1).then_some(millis)
    }

    /// Adds a copy of it, with its headers. A header's null value becomes an empty one.
    #[inline]
    pub fn copy_into(self, messages: &mut Messages) {
        messages.push(Message {
            offset: self.offset(),
            timestamp: self.timestamp(),
            // SAFETY: the message owns its key.
            key: unsafe { bytes(self.0.key, self.0.key_len) },
            // SAFETY: the message owns its value.
            value: unsafe { bytes(self.0.payload, self.0.len) },
        });
        let mut headers = std::ptr::null_mut();
        let mut name = std::ptr::null();
        let mut value = std::ptr::null();
        let mut len = 0;
        // SAFETY: the message owns its headers, and each call sets the pointers only when it succeeds.
        unsafe {
            if rd::rd_kafka_message_headers(self.0, &raw mut headers)
                != Code::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                return;
            }
            for index in 0..rd::rd_kafka_header_cnt(headers) {
                let code = rd::rd_kafka_header_get_all(
                    headers,
                    index,
                    &raw mut name,
                    &raw mut value,
                    &raw mut len,
                );
                if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                    messages.push_header(
                        CStr::from_ptr(name).to_bytes(),
                        bytes(value, len).unwrap_or_default(),
                    );
                }
            }
        }
    }
}

impl Queue {
    /// Gives up to `most` of what has been fetched, in each partition's order, without waiting.
    pub fn take_messages(&self, most: usize, mut receive: impl FnMut(TopicPartition, Fetched<'_>)) {
        let mut pointers = [std::ptr::null_mut(); MOST_IN_ONE_CALL];
        let most = most.min(MOST_IN_ONE_CALL);
        // SAFETY: the queue is alive, and the array has room for `most` messages.
        let count =
            unsafe { rd::rd_kafka_consume_batch_queue(self.raw, 0, pointers.as_mut_ptr(), most) };
        let mut last_handle = std::ptr::null_mut();
        let mut topic = None;
        for &pointer in &pointers[..count.max(0) as usize] {
            // SAFETY: the message is ours until it is destroyed below, and `receive` cannot keep the borrow.
            let message = unsafe { &*pointer };
            if message.rkt != last_handle {
                last_handle = message.rkt;
                topic = topic_of(message);
            }
            if let Some(topic) = topic {
                receive(topic.partition(message.partition), classify(message));
            }
            // SAFETY: see above.
            unsafe { rd::rd_kafka_message_destroy(pointer) };
        }
    }
}

fn topic_of(message: &rd::rd_kafka_message_t) -> Option<TopicName> {
    if message.rkt.is_null() {
        return None;
    }
    // SAFETY: the message keeps its topic alive.
    let name = unsafe { text(rd::rd_kafka_topic_name(message.rkt)) };
    Some(TopicName::new(&name))
}

#[inline]
fn classify(message: &rd::rd_kafka_message_t) -> Fetched<'_> {
    match message.err {
        Code::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(Record(message)),
        Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(message.offset),
        Code::RD_KAFKA_RESP_ERR__BAD_COMPRESSION => Fetched::NotDecompressed(message.offset),
        // SAFETY: the message owns the text.
        code => Fetched::Failed(Error::new(code, &unsafe {
            text(rd::rd_kafka_message_errstr(message))
        })),
    }
}

pub(crate) struct TopicHandle {
    raw: *mut rd::rd_kafka_topic_t,
    _client: Arc<Client>,
}

// SAFETY: librdkafka's topic handles may be used from any thread.
unsafe impl Send for TopicHandle {}

fn last_error() -> Error {
    // SAFETY: it reads a thread-local.
    Error::new(unsafe { rd::rd_kafka_last_error() }, "")
}

impl TopicHandle {
    pub fn new(client: &Arc<Client>, topic: TopicName) -> Result<Self, Error> {
        let name = c_string(topic.as_str())?;
        // SAFETY: the client is alive, and a null conf means the client's default for topics.
        let raw =
            unsafe { rd::rd_kafka_topic_new(client.raw, name.as_ptr(), std::ptr::null_mut()) };
        if raw.is_null() {
            return Err(last_error());
        }
        Ok(Self {
            raw,
            _client: client.clone(),
        })
    }

    /// The partition must not be started, and the queue must be of the same client.
    pub fn start(&self, partition: i32, offset: i64, queue: &Queue) -> Result<(), Error> {
        // SAFETY: the topic and the queue are alive. librdkafka takes its own reference to the queue.
        let result =
            unsafe { rd::rd_kafka_consume_start_queue(self.raw, partition, offset, queue.raw) };
        if result == 0 {
            Ok(())
        } else {
            Err(last_error())
        }
    }

    /// The partition must be started. It waits for librdkafka's main thread, and not for a broker.
    pub fn stop(&self, partition: i32) {
        // SAFETY: the topic is alive.
        unsafe { rd::rd_kafka_consume_stop(self.raw, partition) };
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { rd::rd_kafka_topic_destroy(self.raw) };
    }
}
