//! Reads partitions from given offsets, in bulk, outside any group.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

use crate::client::{Client, Queue, c_string, text};
use crate::{Connection, Error, Settings, Waker};

const BATCH: usize = 1024;

pub enum Fetched<'a> {
    Record(Record<'a>),
    /// Every message before this offset has been given.
    End(i64),
    Failed(Error),
}

#[derive(Clone, Copy)]
pub struct Record<'a>(&'a rd::rd_kafka_message_t);

/// # Safety
/// `pointer` is null, or has `len` bytes that live for `'a`.
unsafe fn bytes<'a>(pointer: *const std::ffi::c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), len) })
}

impl<'a> Record<'a> {
    #[inline]
    pub fn offset(self) -> i64 {
        self.0.offset
    }

    #[inline]
    pub fn key(self) -> Option<&'a [u8]> {
        // SAFETY: the message owns its key.
        unsafe { bytes(self.0.key, self.0.key_len) }
    }

    #[inline]
    pub fn value(self) -> Option<&'a [u8]> {
        // SAFETY: the message owns its value.
        unsafe { bytes(self.0.payload, self.0.len) }
    }

    /// Epoch milliseconds.
    #[inline]
    pub fn timestamp(self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of timestamp may be left unasked.
        Some(unsafe { rd::rd_kafka_message_timestamp(self.0, std::ptr::null_mut()) })
            .filter(|millis| *millis != -1)
    }

    /// Calls `each` with every header's name and value. A null value is empty.
    #[inline]
    pub fn headers(self, mut each: impl FnMut(&[u8], &[u8])) {
        let (mut headers, mut name, mut value, mut len) =
            (std::ptr::null_mut(), std::ptr::null(), std::ptr::null(), 0);
        // SAFETY: the message owns its headers, and each call sets the pointers only when it succeeds.
        unsafe {
            if rd::rd_kafka_message_headers(self.0, &raw mut headers)
                != Code::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                return;
            }
            for at in 0..rd::rd_kafka_header_cnt(headers) {
                if rd::rd_kafka_header_get_all(
                    headers,
                    at,
                    &raw mut name,
                    &raw mut value,
                    &raw mut len,
                ) == Code::RD_KAFKA_RESP_ERR_NO_ERROR
                {
                    each(
                        CStr::from_ptr(name).to_bytes(),
                        bytes(value, len).unwrap_or_default(),
                    );
                }
            }
        }
    }
}

/// It fetches only a few megabytes ahead, so a caller that stops taking pauses all its partitions.
pub struct Reader {
    queue: Queue,
    names: Vec<CString>,
    /// Null until first started. Once librdkafka knows a topic's leaders, each start costs a pass over all partitions.
    topics: Vec<*mut rd::rd_kafka_topic_t>,
    started: BTreeSet<(usize, i32)>,
    connections: Vec<Connection>,
    client: Client,
}

// SAFETY: librdkafka's topic handles may be used from any thread.
unsafe impl Send for Reader {}

impl Reader {
    /// Topics are known by their place in `topics` from here on. `partitions` is about how many it will read at once.
    pub fn new(
        settings: &Settings,
        topics: &[String],
        partitions: usize,
        waker: Waker,
    ) -> Result<Self, Error> {
        // While the queue is full, librdkafka goes over every partition after each back-off.
        let backoff_ms = (5 + partitions / 100).min(25);
        let client = Client::new(&settings.for_reader(&backoff_ms.to_string()))?;
        // SAFETY: the client is alive, and `Reader` drops the queue first.
        let queue = unsafe { Queue::new(rd::rd_kafka_queue_new(client.raw)) }.waking(waker);
        let names = topics
            .iter()
            .map(|name| c_string(name))
            .collect::<Result<_, _>>()?;
        let topics = vec![std::ptr::null_mut(); topics.len()];
        Ok(Self {
            queue,
            names,
            topics,
            started: BTreeSet::new(),
            connections: Vec::new(),
            client,
        })
    }

    /// Starts a partition, or starts it again at another offset.
    pub fn start(&mut self, topic: usize, partition: i32, offset: i64) -> Result<(), Error> {
        self.stop(topic, partition);
        if self.topics[topic].is_null() {
            // SAFETY: the client is alive, and a null conf means the client's default for topics.
            self.topics[topic] = unsafe {
                rd::rd_kafka_topic_new(
                    self.client.raw,
                    self.names[topic].as_ptr(),
                    std::ptr::null_mut(),
                )
            };
            if self.topics[topic].is_null() {
                return Err(last_error());
            }
        }
        // SAFETY: the topic and the queue are alive, and the partition is not started.
        if unsafe {
            rd::rd_kafka_consume_start_queue(self.topics[topic], partition, offset, self.queue.raw)
        } != 0
        {
            return Err(last_error());
        }
        self.started.insert((topic, partition));
        Ok(())
    }

    /// What was fetched ahead for the partition is dropped.
    pub fn stop(&mut self, topic: usize, partition: i32) {
        if self.started.remove(&(topic, partition)) {
            // SAFETY: the topic is alive, and the partition is started.
            unsafe { rd::rd_kafka_consume_stop(self.topics[topic], partition) };
        }
    }

    /// Gives up to `most` of what has been fetched, in each partition's order, without waiting. Returns whether there may be more.
    pub fn read(&mut self, most: usize, mut each: impl FnMut(usize, i32, Fetched<'_>)) -> bool {
        let (mut messages, most) = ([std::ptr::null_mut(); BATCH], most.min(BATCH));
        // SAFETY: the queue is alive, and the array has room for `BATCH` messages.
        let count = unsafe {
            rd::rd_kafka_consume_batch_queue(self.queue.raw, 0, messages.as_mut_ptr(), most)
        }
        .max(0) as usize;
        for &pointer in &messages[..count] {
            // SAFETY: the message is ours until it is destroyed below, and `each` cannot keep the borrow.
            let message = unsafe { &*pointer };
            let fetched = match message.err {
                Code::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(Record(message)),
                Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(message.offset),
                // SAFETY: the message owns the text.
                code => Fetched::Failed(Error::new(code, &unsafe {
                    text(rd::rd_kafka_message_errstr(message))
                })),
            };
            if let Some(topic) = self
                .topics
                .iter()
                .position(|topic| !topic.is_null() && *topic == message.rkt)
            {
                each(topic, message.partition, fetched);
            }
            // SAFETY: see above.
            unsafe { rd::rd_kafka_message_destroy(pointer) };
        }
        count == most
    }

    /// The last connection to fail since this was called, and the newest statistics. Call it now and then.
    pub fn health(&mut self) -> (Option<Error>, &[Connection]) {
        let error = self.client.drain_errors();
        if let Some(json) = self.client.statistics.get_mut().ok().and_then(Option::take) {
            match crate::connections(&json) {
                // librdkafka forgets the brokers once all are down.
                none if none.is_empty() => self
                    .connections
                    .iter_mut()
                    .for_each(|own| own.state = "DOWN".into()),
                connections => self.connections = connections,
            }
        }
        (error, &self.connections)
    }
}

fn last_error() -> Error {
    // SAFETY: it reads a thread-local.
    Error::new(unsafe { rd::rd_kafka_last_error() }, "")
}

impl Drop for Reader {
    fn drop(&mut self) {
        while let Some(&(topic, partition)) = self.started.first() {
            self.stop(topic, partition);
        }
        for topic in self.topics.drain(..).filter(|topic| !topic.is_null()) {
            // SAFETY: the handle is ours, and nothing reads from it any more.
            unsafe { rd::rd_kafka_topic_destroy(topic) };
        }
    }
}
