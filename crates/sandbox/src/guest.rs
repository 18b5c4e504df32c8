//! The host's state for one instance, which wasmtime hands to every host function.

use std::sync::Arc;

use crate::limits::{CallLimits, Limits, Meter};
use crate::log::PluginLog;
use crate::stdio::Stdio;
use crate::wit::host::{Host, Level};

/// Every call begins with the same random numbers, so that a replay gives the same rows.
const RANDOM_SEED: u64 = 0;

pub(crate) struct GuestState {
    meter: Meter,
    stdio: Stdio,
    random: fastrand::Rng,
    /// The guest's monotonic clock. It moves only when the guest reads it or waits for it.
    clock_nanos: u64,
}

impl GuestState {
    pub(crate) fn new(limits: Limits, log: Arc<PluginLog>) -> Self {
        Self {
            meter: Meter::new(limits),
            stdio: Stdio::new(log),
            random: fastrand::Rng::with_seed(RANDOM_SEED),
            clock_nanos: 0,
        }
    }

    pub(crate) fn begin_call(&mut self, limits: CallLimits) {
        self.meter.begin_call(limits);
        self.stdio.begin_call();
        self.random.seed(RANDOM_SEED);
    }

    pub(crate) fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }

    pub(crate) fn stdio(&mut self) -> &mut Stdio {
        &mut self.stdio
    }

    pub(crate) fn random(&mut self) -> &mut fastrand::Rng {
        &mut self.random
    }

    /// Returns the new time.
    pub(crate) fn advance_clock_by(&mut self, nanos: u64) -> u64 {
        self.clock_nanos = self.clock_nanos.saturating_add(nanos);
        self.clock_nanos
    }

    /// The clock never goes back.
    pub(crate) fn advance_clock_to(&mut self, nanos: u64) {
        self.clock_nanos = self.clock_nanos.max(nanos);
    }
}

impl Host for GuestState {
    fn log(&mut self, level: Level, message: String) {
        self.stdio.log(level, message);
    }
}
