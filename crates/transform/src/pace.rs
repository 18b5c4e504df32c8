//! Decides how many messages go into a slice, and how much memory to reserve for their rows.

use std::ops::Range;

use weirhouse_decode::MemoryLimit;
use weirhouse_model::Messages;

/// Counted for each message besides its bytes, since even an empty one can give a row.
const MESSAGE_OVERHEAD: usize = 32;
/// The least that is reserved for a slice.
const MIN_BYTES: usize = 64 << 10;
/// How many times the expected size is reserved, so that ordinary variation does not overflow a slice.
const HEADROOM: f64 = 2.0;

/// Some consecutive messages of a batch, and the memory that their rows may take.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The messages' indexes in the batch. It is never empty.
    pub indexes: Range<usize>,
    /// For the decoded columns, and again for all views' rows together.
    pub limit: MemoryLimit,
}

/// Learns how many bytes of rows one byte of messages becomes.
///
/// An overflow makes the estimate large enough that the next attempt has at least twice the memory
/// for each byte of input: first by a higher limit, then by fewer messages, and at last one message has
/// the final limit, under which every message has a result. So each message is reached after a
/// bounded number of attempts. Each success halves the estimate, down to what it measured.
pub struct Pace {
    /// The estimate: bytes of rows for each byte of messages.
    expansion: f64,
    /// The most that the rows of one message may take.
    message_limit: usize,
}

fn input_bytes(messages: &Messages, indexes: &Range<usize>) -> f64 {
    (messages.bytes_of(indexes.clone()) + indexes.len() * MESSAGE_OVERHEAD) as f64
}

impl Pace {
    /// It first expects each view to store as much as the messages hold.
    pub fn new(views: usize, message_limit: usize) -> Self {
        Self {
            expansion: views.max(1) as f64,
            message_limit,
        }
    }

    /// Cuts a slice off the start of the `remaining` messages.
    ///
    /// Its limit is above `usual_bytes` only if it is a single message.
    pub fn next_slice(
        &self,
        messages: &Messages,
        remaining: Range<usize>,
        usual_bytes: usize,
    ) -> Slice {
        let usual_bytes = usual_bytes.min(self.message_limit);
        let mut indexes = remaining;
        let mut needed = self.bytes_to_reserve(messages, &indexes);
        // Messages differ in size, so a cut in proportion may have to be repeated.
        while indexes.len() > 1 && needed > usual_bytes {
            let fitting = indexes.len() as f64 * usual_bytes as f64 / needed as f64;
            indexes.end = indexes.start + (fitting as usize).clamp(1, indexes.len() - 1);
            needed = self.bytes_to_reserve(messages, &indexes);
        }

        let bytes = needed.max(MIN_BYTES).min(self.message_limit);
        let is_final = indexes.len() == 1 && bytes == self.message_limit;
        Slice {
            indexes,
            limit: MemoryLimit { bytes, is_final },
        }
    }

    fn bytes_to_reserve(&self, messages: &Messages, indexes: &Range<usize>) -> usize {
        (input_bytes(messages, indexes) * self.expansion * HEADROOM) as usize
    }

    /// The rows of these messages took `bytes`.
    pub fn record_success(&mut self, messages: &Messages, indexes: &Range<usize>, bytes: usize) {
        let measured = bytes as f64 / input_bytes(messages, indexes);
        self.expansion = measured.max(self.expansion / 2.0).max(1.0);
    }

    /// The rows of these messages did not fit in `limit` bytes.
    pub fn record_overflow(&mut self, messages: &Messages, indexes: &Range<usize>, limit: usize) {
        let at_least = limit as f64 / input_bytes(messages, indexes);
        self.expansion = self.expansion.max(at_least) * 2.0;
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_model::Message;

    use super::*;

    const MIB: usize = 1 << 20;

    fn messages(count: usize, bytes: usize) -> Messages {
        let mut messages = Messages::default();
        for _ in 0..count {
            messages.push(Message {
                value: Some(&vec![0; bytes]),
                ..Message::default()
            });
        }
        messages
    }

    #[test]
    fn an_ordinary_batch_is_one_slice() {
        let pace = Pace::new(3, 64 * MIB);

        let slice = pace.next_slice(&messages(4096, 250), 0..4096, 8 * MIB);

        assert_eq!(slice.indexes, 0..4096);
        assert!(!slice.limit.is_final);
    }

    #[test]
    fn overflows_lead_to_one_message_under_the_final_limit() {
        let messages = messages(4096, 2);
        let mut pace = Pace::new(1, 64 * MIB);

        let mut slice = pace.next_slice(&messages, 0..4096, 8 * MIB);
        let mut attempts = 1;
        while !slice.limit.is_final {
            assert!(slice.limit.bytes <= 8 * MIB || slice.indexes.len() == 1);
            pace.record_overflow(&messages, &slice.indexes, slice.limit.bytes);
            slice = pace.next_slice(&messages, 0..4096, 8 * MIB);
            attempts += 1;
        }

        assert_eq!(slice.indexes, 0..1);
        assert_eq!(slice.limit.bytes, 64 * MIB);
        assert!(attempts <= 16, "{attempts} attempts");
    }

    #[test]
    fn slices_grow_back_after_one_large_message() {
        let messages = messages(4096, 100);
        let mut pace = Pace::new(1, 64 * MIB);
        pace.record_success(&messages, &(0..1), 60 * MIB);

        let mut next = 1;
        let mut slices = 0;
        while next < 4096 {
            let slice = pace.next_slice(&messages, next..4096, 8 * MIB);
            pace.record_success(&messages, &slice.indexes, slice.indexes.len() * 100);
            next = slice.indexes.end;
            slices += 1;
        }

        assert!(slices <= 20, "{slices} slices");
    }
}
