//! Gathers fetched records into [`Messages`], by copying or by borrowing each.

use std::sync::Arc;

use weirhouse_model::{LeaderEpoch, Messages};

use crate::ffi::message::{BorrowedMessages, OwnedMessage};
use crate::sizes::MESSAGE_OVERHEAD;

/// A fetched record, still in librdkafka's memory. Give it to a [`Collector`] to keep it.
pub struct Record<'a> {
    message: OwnedMessage<'a>,
    /// Set if it is to be borrowed: the most bytes that its key, value and headers have together.
    bytes_if_borrowed: Option<usize>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn new(message: OwnedMessage<'a>, bytes_if_borrowed: Option<usize>) -> Self {
        Self {
            message,
            bytes_if_borrowed,
        }
    }

    /// Its offset in its partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.message.offset()
    }

    /// The epoch under which it was written, if its format has one.
    #[inline]
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.message.leader_epoch()
    }

    /// The bytes of its key and its value, without its headers.
    #[inline]
    pub fn size(&self) -> usize {
        self.message.size()
    }

    /// Milliseconds from the Unix epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.message.contents().timestamp
    }

    /// Whether a [`Collector`] would borrow it, and not copy it.
    #[inline]
    pub fn is_to_be_borrowed(&self) -> bool {
        self.bytes_if_borrowed.is_some()
    }
}

/// Makes [`Messages`] of consecutive records of one partition.
#[derive(Default)]
pub struct Collector {
    messages: Messages,
    borrowed: BorrowedMessages,
}

impl Collector {
    /// What it has so far, for its sizes and offsets.
    ///
    /// Reading a borrowed message itself panics until [`Collector::finish`].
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

    /// Adds the next record. [`Record::is_to_be_borrowed`] says whether it is borrowed or copied.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        match record.bytes_if_borrowed {
            Some(bytes) => {
                self.messages
                    .push_borrowed(record.offset(), bytes, MESSAGE_OVERHEAD);
                self.borrowed.push(record.message);
            }
            None => {
                self.messages.push(record.message.contents());
                for (name, value) in record.message.headers() {
                    self.messages.push_header(name, value);
                }
            }
        }
    }

    /// The messages, which any thread may read. Borrowed ones keep their client alive until they are dropped.
    pub fn finish(self) -> Messages {
        if self.borrowed.is_empty() {
            return self.messages;
        }
        self.messages.with_lender(Arc::new(self.borrowed))
    }
}
