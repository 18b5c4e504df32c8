//! The runtime's only source of time.

use std::time::{Duration, UNIX_EPOCH};

use tokio::time::Instant;
use weirhouse_ledger::Time;

/// It follows tokio's clock, so it is virtual in a test whose runtime is paused.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    time_at_start: Time,
    is_system: bool,
}

impl Clock {
    /// A clock that starts at the system's time of day.
    pub fn system() -> Self {
        Self {
            started: Instant::now(),
            time_at_start: UNIX_EPOCH.elapsed().unwrap_or_default(),
            is_system: true,
        }
    }

    /// A clock that has nothing to do with the time of day.
    pub fn starting_at(time: Time) -> Self {
        Self {
            started: Instant::now(),
            time_at_start: time,
            is_system: false,
        }
    }

    /// For timers. It never goes back.
    pub fn now(&self) -> Time {
        self.time_at_start + self.started.elapsed()
    }

    /// Seconds from the Unix epoch, for people and for comparing with Kafka's timestamps. It may be
    /// set back.
    pub fn time_of_day(&self) -> f64 {
        if self.is_system {
            UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
        } else {
            self.now().as_secs_f64()
        }
    }

    /// Waits for this long.
    pub async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    /// Waits until [`Clock::now`] has reached the deadline.
    pub async fn sleep_until(&self, deadline: Time) {
        self.sleep(deadline.saturating_sub(self.now())).await;
    }
}
