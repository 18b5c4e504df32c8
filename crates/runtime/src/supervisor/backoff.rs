//! Pauses between attempts that keep failing.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Backoff {
    last: Duration,
}

impl Backoff {
    pub(super) fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        self.last
    }
}
