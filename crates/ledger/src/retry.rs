//! When to try again after a failure.

use std::time::Duration;

use weirhouse_model::Failure;

use crate::time::Time;

/// A pause that doubles with each failure in a row.
struct Backoff {
    first: Duration,
    longest: Duration,
}

/// For a failure that may pass by itself.
const PASSING: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(5),
};

/// A held view is tried again too, so that it goes on by itself once the cause is fixed.
const HELD: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(10),
};

impl Backoff {
    fn pause(&self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures - 1);
        self.first.saturating_mul(factor).min(self.longest)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RetryWhen {
    At(Time),
    /// Only when an operator asks, since another attempt could store rows twice.
    AfterReload,
}

/// The latest of some failures in a row, and when to try next.
#[derive(Clone, Debug)]
pub(crate) struct Retry {
    failure: Failure,
    failures_in_a_row: u32,
    failed_at: Time,
    when: RetryWhen,
}

impl Retry {
    /// `previous` is the retry that has just failed, if this is not the first failure.
    pub(crate) fn after(previous: Option<&Retry>, failure: Failure, now: Time) -> Self {
        let earlier_failures = previous.map_or(0, Retry::failures_in_a_row);
        let failures_in_a_row = earlier_failures.saturating_add(1);
        let backoff = if failure.holds() { HELD } else { PASSING };
        Self {
            failure,
            failures_in_a_row,
            failed_at: now,
            when: RetryWhen::At(now + backoff.pause(failures_in_a_row)),
        }
    }

    pub(crate) fn failure(&self) -> &Failure {
        &self.failure
    }

    pub(crate) fn failures_in_a_row(&self) -> u32 {
        self.failures_in_a_row
    }

    pub(crate) fn failed_at(&self) -> Time {
        self.failed_at
    }

    pub(crate) fn is_due(&self, now: Time) -> bool {
        self.due_at().is_some_and(|time| time <= now)
    }

    /// `None` while it waits for a reload.
    pub(crate) fn due_at(&self) -> Option<Time> {
        match self.when {
            RetryWhen::At(time) => Some(time),
            RetryWhen::AfterReload => None,
        }
    }

    pub(crate) fn reschedule(&mut self, when: RetryWhen) {
        self.when = when;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses_in_milliseconds(failure: &Failure, failures: usize) -> Vec<u128> {
        let mut pauses = Vec::new();
        let mut previous = None;
        for _ in 0..failures {
            let retry = Retry::after(previous.as_ref(), failure.clone(), Time::ZERO);
            pauses.push(retry.due_at().unwrap().as_millis());
            previous = Some(retry);
        }
        pauses
    }

    #[test]
    fn the_pause_doubles_up_to_five_seconds_and_stays_there() {
        let outage = Failure::try_again("outage");

        let pauses = pauses_in_milliseconds(&outage, 100);

        assert_eq!(pauses[..7], [100, 200, 400, 800, 1600, 3200, 5000]);
        assert_eq!(pauses[99], 5000);
    }

    #[test]
    fn a_held_view_is_tried_less_often() {
        let missing_table = Failure::needs_person("no such table");

        let pauses = pauses_in_milliseconds(&missing_table, 7);

        assert_eq!(pauses, [500, 1000, 2000, 4000, 8000, 10_000, 10_000]);
    }
}
