//! How busy the workers were, minute by minute.

use std::collections::BTreeMap;

use crate::telemetry::PoolMinute;

const MINUTES_KEPT: u64 = 12 * 60;

/// Times are seconds from the Unix epoch.
#[derive(Clone, Default)]
pub(super) struct Usage(BTreeMap<u64, PoolMinute>);

fn minute_of(time: f64) -> u64 {
    (time / 60.0) as u64
}

impl Usage {
    fn minute(&mut self, minute: u64) -> &mut PoolMinute {
        self.0.entry(minute).or_insert(PoolMinute {
            minute,
            ..PoolMinute::default()
        })
    }

    /// Counts a turn's time in each of the minutes in which it ran.
    pub(super) fn record(&mut self, began: f64, ended: f64, waited: f64) {
        let first = self.minute(minute_of(began));
        first.jobs += 1;
        first.wait_seconds += waited;
        for minute in minute_of(began)..=minute_of(ended) {
            let start = minute as f64 * 60.0;
            self.minute(minute).busy_seconds += ended.min(start + 60.0) - began.max(start);
        }
        while let Some(oldest) = self.0.first_entry()
            && oldest.key() + MINUTES_KEPT <= minute_of(ended)
        {
            oldest.remove();
        }
    }

    /// Slow turns run beside the workers' own, and a minute still counts as no more than full.
    pub(super) fn minutes(&self, now: f64, workers: usize) -> Vec<PoolMinute> {
        let recent = self
            .0
            .values()
            .filter(|usage| usage.minute + MINUTES_KEPT > minute_of(now));
        let full = 60.0 * workers as f64;
        recent
            .map(|usage| PoolMinute {
                busy_seconds: usage.busy_seconds.min(full),
                ..*usage
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_turn_is_counted_in_every_minute_that_it_ran() {
        let mut usage = Usage::default();

        usage.record(50.0, 130.0, 1.0);

        let busy: Vec<f64> = usage
            .minutes(130.0, 2)
            .iter()
            .map(|minute| minute.busy_seconds)
            .collect();
        assert_eq!(busy, [10.0, 60.0, 10.0]);
    }
}
