//! Keeps a command to its `--rate`.

use std::time::Duration;

use weirhouse_ledger::Time;

/// How much of a pause is made up for afterwards.
const CATCH_UP: Duration = Duration::from_millis(50);

/// Says when more messages may be read.
pub struct Throttle {
    messages_per_second: u32,
    next_at: Time,
}

impl Throttle {
    /// The first may be read at once.
    pub fn new(messages_per_second: u32) -> Self {
        Self {
            messages_per_second: messages_per_second.max(1),
            next_at: Time::ZERO,
        }
    }

    /// The most messages in one slice: a tenth of a second's.
    pub(crate) fn slice_messages(&self) -> usize {
        (self.messages_per_second as usize / 10).max(1)
    }

    /// When the next slice may start.
    pub fn next_at(&self) -> Time {
        self.next_at
    }

    /// So many have just been read.
    pub fn record(&mut self, now: Time, messages: usize) {
        let start = self.next_at.max(now.saturating_sub(CATCH_UP));
        self.next_at = start + Duration::from_secs(messages as u64) / self.messages_per_second;
    }
}
