//! Takes fetched messages from librdkafka in bulk, and decides which to borrow rather than copy.
//!
//! A borrowed record keeps its whole record batch in memory, or even its whole response. So records
//! are borrowed only from a long *run*: consecutive messages of one partition, which will all be freed
//! at about the same time.

use std::cell::Cell;
use std::sync::Arc;

use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::TopicPartition;

use crate::collector::Record;
use crate::error::Error;
use crate::ffi::client::Client;
use crate::ffi::message::OwnedMessage;
use crate::ffi::queue::{Queue, Waker};
use crate::sizes::MESSAGE_OVERHEAD;
use crate::unclaimed::UnclaimedBytes;

/// The memory that a run must have for its records to be borrowed.
const LEAST_BORROWED_RUN_BYTES: usize = 64 << 10;
/// The most bytes of headers and framing after a record that is borrowed.
const MOST_BYTES_BETWEEN_RECORDS: usize = 4 << 10;

/// Where a [`Collector`](crate::Collector) keeps the records that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordStorage {
    /// All are copied, so that librdkafka's memory is freed at once.
    Copy,
    /// Long runs stay in librdkafka's memory, which saves copying them and parsing their headers.
    BorrowLongRuns,
}

/// One entry of a partition in a [`FetchQueue`].
pub enum Fetched<'a> {
    /// The partition's next message.
    Record(Record<'a>),
    /// Every message before this offset has been given, and the partition has no more for now.
    End(i64),
    /// The record batch that begins at this offset is damaged, or over the client's size limit.
    /// The partition does not get past it.
    NotDecompressed(i64),
    /// A fetch failed.
    Failed(Error),
}

/// Where some partitions' messages arrive.
///
/// Each queue holds only [`queue_bytes`](crate::queue_bytes) and one fetch ahead. While nothing is taken
/// from it, its own partitions are not fetched, and those of the client's other queues still are.
pub struct FetchQueue {
    queue: Queue,
    unclaimed: Cell<UnclaimedBytes>,
}

/// Consecutive messages of one partition.
struct Run {
    /// `None` for an error that belongs to no topic. Those are dropped.
    partition: Option<TopicPartition>,
    len: usize,
    /// librdkafka's memory for their keys, their values and themselves.
    bytes: usize,
}

impl FetchQueue {
    pub(crate) fn new(client: &Arc<Client>, waker: Waker) -> Self {
        let mut queue = Queue::new(client);
        queue.set_waker(waker);
        Self {
            queue,
            unclaimed: Cell::new(UnclaimedBytes::new(client.received().bytes)),
        }
    }

    pub(crate) fn as_queue(&self) -> &Queue {
        &self.queue
    }

    /// Whether nothing waits in it.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many messages wait in it.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Gives up to `most` of what has been fetched, in each partition's order, without waiting.
    ///
    /// It may give fewer although more are waiting, and may copy although it was asked to borrow.
    pub fn take(
        &self,
        most: usize,
        storage: RecordStorage,
        mut receive: impl FnMut(TopicPartition, Fetched<'_>),
    ) {
        let mut unclaimed = self.unclaimed.get();
        unclaimed.note_received(self.queue.client().received().bytes);
        let may_borrow = storage == RecordStorage::BorrowLongRuns && unclaimed.are_few();

        let messages = self.queue.take_messages(most);
        let runs = find_runs(&messages);
        let mut messages = messages.into_iter();
        for run in runs {
            let is_borrowed = may_borrow && run.bytes >= LEAST_BORROWED_RUN_BYTES;
            let mut run_messages = messages.by_ref().take(run.len).peekable();
            while let Some(message) = run_messages.next() {
                // The last record of a run is copied, since only the next one shows where it ends.
                let bytes_if_borrowed = match run_messages.peek() {
                    Some(next) if is_borrowed => bytes_up_to(&message, next),
                    _ => None,
                };
                if let Some(partition) = run.partition {
                    receive(partition, classify(message, bytes_if_borrowed));
                }
            }
            unclaimed.note_taken(run.bytes);
        }
        self.unclaimed.set(unclaimed);
    }
}

fn find_runs(messages: &[OwnedMessage<'_>]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut previous: Option<&OwnedMessage<'_>> = None;
    let mut topic = None;
    for run in messages.chunk_by(OwnedMessage::is_of_same_partition) {
        let first = &run[0];
        // Finding a topic's name allocates and takes a lock, so it is done only when the topic changes.
        if !previous.is_some_and(|previous| previous.is_of_same_topic(first)) {
            topic = first.topic();
        }
        previous = Some(first);

        let sizes = run.iter().map(|message| message.size() + MESSAGE_OVERHEAD);
        runs.push(Run {
            partition: topic.map(|topic| topic.partition(first.partition())),
            len: run.len(),
            bytes: sizes.sum(),
        });
    }
    runs
}

#[inline(always)]
fn classify(message: OwnedMessage<'_>, bytes_if_borrowed: Option<usize>) -> Fetched<'_> {
    match message.code() {
        Code::RD_KAFKA_RESP_ERR_NO_ERROR => {
            Fetched::Record(Record::new(message, bytes_if_borrowed))
        }
        Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(message.offset()),
        Code::RD_KAFKA_RESP_ERR__BAD_COMPRESSION => Fetched::NotDecompressed(message.offset()),
        code => Fetched::Failed(Error::reported(code, message.error_text())),
    }
}

/// The bytes from one record to the next, if they lie close together.
///
/// librdkafka leaves records where they are in their batch, each with its headers after its value. So
/// this bounds the size of the headers, which is otherwise known only once they are parsed. It is used
/// only to count memory.
#[inline]
fn bytes_up_to(message: &OwnedMessage<'_>, next: &OwnedMessage<'_>) -> Option<usize> {
    let distance = next.address()?.checked_sub(message.address()?)?;
    let bytes_between = distance.checked_sub(message.size())?;
    if bytes_between > MOST_BYTES_BETWEEN_RECORDS {
        return None;
    }
    Some(distance)
}
