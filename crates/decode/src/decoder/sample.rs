//! Looks in a few messages of each decode for keys that no column takes.
//!
//! A sampled message is read a second time, into no columns and under a quota of its own, and any
//! error is dropped. So sampling cannot change what becomes of a message.

use super::part::PartDecoder;
use super::record::Record;
use crate::fill::budget::DecodeBudget;
use crate::fill::rest::{Rest, RestDetail};
use crate::fill::rows::Rows;

/// It is a prime, so that it does not keep step with a producer that sends several kinds of message in turn.
const MESSAGES_BETWEEN_SAMPLES: usize = 251;
/// Only this many of a message's rows are looked at.
const MAX_ROWS: usize = 16;
/// A decode holds few messages that are larger than this, so sampling its first would read a large share of them twice.
const LARGE_MESSAGE_BYTES: usize = 16 << 10;
/// A large message is sampled only at an offset that is a multiple of this.
const OFFSETS_BETWEEN_LARGE_SAMPLES: i64 = 31;
/// A decode takes no more samples once it has this many keys.
const MAX_KEYS: usize = 1024;

pub(super) struct Sampler {
    /// The index of the next message to look at.
    next_message: usize,
    keys: Vec<String>,
}

impl Sampler {
    /// It starts with the first message, unless it is off.
    pub(super) fn new(is_on: bool) -> Self {
        Self {
            next_message: if is_on { 0 } else { usize::MAX },
            keys: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn is_due(&self, message: usize) -> bool {
        message >= self.next_message
    }

    /// Looks at a message that has been decoded, with at most `max_bytes` of memory.
    #[cold]
    pub(super) fn sample(&mut self, value: &PartDecoder, record: Record<'_>, max_bytes: usize) {
        let message = record.messages.get(record.index);
        let Some(bytes) = message.value else {
            return;
        };
        let is_large = bytes.len() > LARGE_MESSAGE_BYTES;
        if is_large && message.offset % OFFSETS_BETWEEN_LARGE_SAMPLES != 0 {
            return;
        }

        let budget = DecodeBudget::new(max_bytes, &mut []);
        let mut rest = Rest::new(RestDetail::Names, budget.quota());
        let mut rows = Rows::new(value.plan(), &mut [], 0, MAX_ROWS, &budget);
        rows.set_rest(&mut rest);
        // It fails at a limit of its own, and the keys up to there still count.
        let _ = value.decode(bytes, record, &mut rows);
        self.keys.extend_from_slice(rest.names());

        self.next_message = if self.keys.len() < MAX_KEYS {
            record.index + MESSAGES_BETWEEN_SAMPLES
        } else {
            usize::MAX
        };
    }

    /// A key is here once for each sampled message that has it.
    pub(super) fn take_keys(&mut self) -> Vec<String> {
        std::mem::take(&mut self.keys)
    }
}
