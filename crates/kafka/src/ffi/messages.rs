//! Starting and stopping partitions, and taking their messages from a queue in bulk.

use std::sync::Arc;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{TopicName, TopicPartition};

use super::record::{RawMessage, Record};
use super::{Client, Queue, c_string, text};
use crate::{Error, MESSAGE_OVERHEAD};

/// Each is gone over several times, and this many stay in a core's own cache meanwhile.
const MOST_IN_ONE_CALL: usize = 256;
/// A borrowed record keeps its whole record batch in memory, or even its whole response. So records are borrowed only where
/// one partition has this much memory in a row, and their neighbours will be freed with them.
const LEAST_BORROWED_RUN_BYTES: usize = 64 << 10;
/// The most bytes of headers and framing after a record that is borrowed.
const MOST_BYTES_BETWEEN_RECORDS: usize = 4 << 10;

/// What becomes of records that are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    Copy,
    /// Long runs stay in librdkafka's memory, which saves copying them and parsing their headers.
    BorrowLongRuns,
}

pub enum Fetched<'a> {
    Record(Record<'a>),
    /// Every message before this offset has been given.
    End(i64),
    /// The record batch that begins at this offset is damaged, or over the client's size limit.
    /// The partition does not get past it.
    NotDecompressed(i64),
    Failed(Error),
}

/// Consecutive messages of one partition.
struct Run {
    len: usize,
    /// With librdkafka's own for each.
    bytes: usize,
}

impl Queue {
    /// Gives up to `most` of what has been fetched, in each partition's order, without waiting.
    /// Returns the memory that librdkafka had for their keys, their values and themselves.
    pub fn take_messages(
        &self,
        most: usize,
        keeping: Keeping,
        mut receive: impl FnMut(TopicPartition, Fetched<'_>),
    ) -> usize {
        let messages = self.take_raw(most);
        let runs = Vec::from_iter(messages.chunk_by(is_of_same_partition).map(|run| {
            Run {
                len: run.len(),
                bytes: run
                    .iter()
                    .map(|message| message.size() + MESSAGE_OVERHEAD)
                    .sum(),
            }
        }));
        let mut messages = messages.into_iter();
        let mut last_handle = std::ptr::null_mut();
        let mut topic = None;
        for run in &runs {
            let may_borrow =
                keeping == Keeping::BorrowLongRuns && run.bytes >= LEAST_BORROWED_RUN_BYTES;
            let mut of_run = messages.by_ref().take(run.len).peekable();
            while let Some(message) = of_run.next() {
                if message.fields().rkt != last_handle {
                    last_handle = message.fields().rkt;
                    topic = topic_of(message.fields());
                }
                let mut bytes_if_borrowed = None;
                if may_borrow {
                    bytes_if_borrowed = of_run.peek().and_then(|next| bytes_up_to(&message, next));
                }
                if let Some(topic) = topic {
                    let partition = topic.partition(message.fields().partition);
                    receive(partition, self.classify(message, bytes_if_borrowed));
                }
            }
        }
        runs.iter().map(|run| run.bytes).sum()
    }

    fn take_raw(&self, most: usize) -> Vec<RawMessage> {
        let mut pointers = [std::ptr::null_mut(); MOST_IN_ONE_CALL];
        let most = most.min(MOST_IN_ONE_CALL);
        // SAFETY: the queue is alive, and the array has room for `most` messages.
        let count =
            unsafe { rd::rd_kafka_consume_batch_queue(self.raw, 0, pointers.as_mut_ptr(), most) };
        let taken = pointers[..count.max(0) as usize].iter();
        // SAFETY: each is ours now.
        taken
            .map(|pointer| unsafe { RawMessage::new(*pointer) })
            .collect()
    }

    #[inline(always)]
    fn classify(&self, raw: RawMessage, bytes_if_borrowed: Option<usize>) -> Fetched<'_> {
        let fields = raw.fields();
        match fields.err {
            Code::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(Record {
                raw,
                client: &self.client,
                bytes_if_borrowed,
            }),
            Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(fields.offset),
            Code::RD_KAFKA_RESP_ERR__BAD_COMPRESSION => Fetched::NotDecompressed(fields.offset),
            // SAFETY: the message owns the text.
            code => Fetched::Failed(Error::new(code, &unsafe {
                text(rd::rd_kafka_message_errstr(fields))
            })),
        }
    }
}

fn is_of_same_partition(one: &RawMessage, other: &RawMessage) -> bool {
    one.fields().rkt == other.fields().rkt && one.fields().partition == other.fields().partition
}

/// The address of a record's key, or else of its value. librdkafka points an empty one away from the batch.
#[inline]
fn first_byte(message: &RawMessage) -> Option<usize> {
    let fields = message.fields();
    if fields.key_len > 0 {
        return Some(fields.key.addr());
    }
    (fields.len > 0).then_some(fields.payload.addr())
}

/// The bytes from one record to the next, if they lie close together.
///
/// librdkafka leaves records where they are in their batch, each with its headers after its value. So this is a limit on
/// the size of the headers, which is otherwise known only once they are parsed. It is used only to count memory.
#[inline]
fn bytes_up_to(message: &RawMessage, next: &RawMessage) -> Option<usize> {
    let distance = first_byte(next)?.checked_sub(first_byte(message)?)?;
    let between = distance.checked_sub(message.size())?;
    (between <= MOST_BYTES_BETWEEN_RECORDS).then_some(distance)
}

fn topic_of(message: &rd::rd_kafka_message_t) -> Option<TopicName> {
    if message.rkt.is_null() {
        return None;
    }
    // SAFETY: the message keeps its topic alive.
    let name = unsafe { text(rd::rd_kafka_topic_name(message.rkt)) };
    Some(TopicName::new(&name))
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
