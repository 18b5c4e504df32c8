//! Time as the ledger is given it.

use std::time::Duration;

/// Time since the Unix epoch, on a clock that never goes back.
pub type Time = Duration;

/// The earliest time by which anyone has asked for something to happen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline(Option<Time>);

impl Deadline {
    /// `None` while nobody has asked.
    pub(crate) fn time(self) -> Option<Time> {
        self.0
    }

    pub(crate) fn is_due(self, now: Time) -> bool {
        self.0.is_some_and(|time| time <= now)
    }

    /// Sets the deadline, unless it is earlier already.
    pub(crate) fn bring_forward(&mut self, time: Time) {
        if !self.is_due(time) {
            self.0 = Some(time);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0 = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_keeps_the_earliest_request() {
        let mut deadline = Deadline::default();

        for seconds in [5, 3, 4] {
            deadline.bring_forward(Time::from_secs(seconds));
        }

        assert!(!deadline.is_due(Time::from_secs(2)));
        assert!(deadline.is_due(Time::from_secs(3)));
    }
}
