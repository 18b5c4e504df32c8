//! Finds the views whose plugin is so slow that the other views should not wait for it.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use weirhouse_ledger::Time;
use weirhouse_model::ViewName;

/// A view that reads alone costs a second fetch and decode. That pays once its plugin costs this
/// many decodes.
const DECODES_ALLOWED: u32 = 8;
/// A view may hold the others up for a tenth of the time.
const REPAYMENT_DIVISOR: u32 = 10;
const SLOW_AT: Duration = Duration::from_millis(500);
/// So a view that has recovered shares lanes again within 50 s.
const MAX_DEBT: Duration = Duration::from_secs(5);

/// One view's leaky bucket: its excess CPU time, less what has drained by `as_of`.
#[derive(Default)]
struct Debt {
    amount: Duration,
    as_of: Time,
    is_slow: bool,
}

impl Debt {
    fn repay(&mut self, now: Time) {
        self.amount = self
            .amount
            .saturating_sub(now.saturating_sub(self.as_of) / REPAYMENT_DIVISOR);
        self.as_of = now;
        if self.amount.is_zero() {
            self.is_slow = false;
        }
    }
}

/// A leaky bucket for each view. CPU time beyond [`DECODES_ALLOWED`] fills it, and the clock drains
/// it. A view is slow from when it holds [`SLOW_AT`] until it is empty, so that it does not come
/// and go with each batch.
#[derive(Default)]
pub(crate) struct SlowViews(Mutex<BTreeMap<ViewName, Debt>>);

impl SlowViews {
    /// What a view's time on a slice costs the other views beyond what sharing the decode saves. The
    /// stream's steps count as part of the decode.
    pub(crate) fn excess(view: Duration, decode: Duration) -> Duration {
        view.saturating_sub(decode * DECODES_ALLOWED)
    }

    pub(crate) fn record(&self, now: Time, view: &ViewName, excess: Duration) {
        let mut debts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let debt = debts.entry(view.clone()).or_default();
        debt.repay(now);
        debt.amount = (debt.amount + excess).min(MAX_DEBT);
        debt.is_slow |= debt.amount >= SLOW_AT;
    }

    pub(crate) fn is_slow(&self, now: Time, view: &ViewName) -> bool {
        let mut debts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(debt) = debts.get_mut(view) else {
            return false;
        };
        debt.repay(now);
        debt.is_slow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_with_little_to_do_is_not_slow_however_costly_each_row_is() {
        let views = SlowViews::default();
        let view = ViewName::from("v");

        for second in 0..100 {
            views.record(
                Duration::from_secs(second),
                &view,
                Duration::from_millis(50),
            );
            assert!(!views.is_slow(Duration::from_secs(second), &view));
        }
    }

    #[test]
    fn a_view_is_slow_after_one_long_call_until_it_has_made_up_for_it() {
        let views = SlowViews::default();
        let view = ViewName::from("v");

        views.record(Time::ZERO, &view, Duration::from_secs(2));

        assert!(views.is_slow(Duration::from_secs(19), &view));
        assert!(!views.is_slow(Duration::from_secs(20), &view));
    }
}
