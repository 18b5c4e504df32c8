//! Notices when borrowed records would keep far more memory alive than they are counted for.
//!
//! A record of an uncompressed topic keeps its whole response alive. Usually the rest of that response
//! is taken from the same queue, and so is counted too. But nobody claims the part that holds aborted
//! transactions, or that goes to the client's other queues.

use crate::sizes::{LARGEST_FETCH, queue_bytes};

/// The count stops at this many times the usual, so that it recovers soon after its cause has passed.
const CEILING_FACTOR: usize = 4;

/// What a queue's client has received beyond twice what was taken from the queue.
#[derive(Clone, Copy)]
pub(crate) struct UnclaimedBytes {
    bytes: usize,
    /// The client's total when it was last looked at.
    last_received: usize,
}

/// What is received and not yet taken in the usual course: a full queue, and a response.
fn usual_bytes() -> usize {
    queue_bytes(LARGEST_FETCH) + LARGEST_FETCH
}

impl UnclaimedBytes {
    /// `received` is the bytes of all the client's fetch responses so far.
    pub(crate) fn new(received: usize) -> Self {
        Self {
            bytes: 0,
            last_received: received,
        }
    }

    /// `received` is the client's new total.
    pub(crate) fn note_received(&mut self, received: usize) {
        let new_bytes = received - self.last_received;
        self.last_received = received;
        self.bytes = (self.bytes + new_bytes).min(CEILING_FACTOR * usual_bytes());
    }

    /// What is taken counts double, since a response may end in a cut batch that is fetched again.
    pub(crate) fn note_taken(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_sub(2 * bytes);
    }

    /// Whether it is safe to borrow records.
    pub(crate) fn are_few(self) -> bool {
        self.bytes <= usual_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a hundred full responses may be borrowed from, if this much of each is taken.
    fn borrowable(unclaimed: &mut UnclaimedBytes, taken_bytes: usize) -> usize {
        let mut count = 0;
        for _ in 0..100 {
            unclaimed.note_received(unclaimed.last_received + LARGEST_FETCH);
            count += usize::from(unclaimed.are_few());
            unclaimed.note_taken(taken_bytes);
        }
        count
    }

    #[test]
    fn borrowing_stops_while_most_of_each_response_is_not_taken() {
        let mut unclaimed = UnclaimedBytes::new(1 << 40);

        assert_eq!(borrowable(&mut unclaimed, LARGEST_FETCH * 3 / 4), 100);
        assert_eq!(borrowable(&mut unclaimed, 64 << 10), 4);
        assert!(borrowable(&mut unclaimed, LARGEST_FETCH) > 80);
    }
}
