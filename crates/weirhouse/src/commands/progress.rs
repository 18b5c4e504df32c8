//! Shows how far a long command has come: as a bar on a terminal, and else in the log.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

const BAR_TEMPLATE: &str = "{msg} {wide_bar} {human_pos} of {human_len}, {eta} left";
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// Dropping it takes the bar away.
pub(super) struct ProgressDisplay {
    /// What is being done, such as `backfilling`.
    activity: &'static str,
    bar: ProgressBar,
    logged_at: Instant,
}

impl ProgressDisplay {
    pub(super) fn new(activity: &'static str) -> Result<Self> {
        let style = ProgressStyle::with_template(BAR_TEMPLATE)?;
        Ok(Self {
            activity,
            bar: ProgressBar::no_length()
                .with_style(style)
                .with_message(activity),
            logged_at: Instant::now(),
        })
    }

    /// Both are counts of offsets.
    pub(super) fn show(&mut self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
        if !io::stderr().is_terminal() && self.logged_at.elapsed() >= LOG_INTERVAL {
            self.logged_at = Instant::now();
            tracing::info!(done, total, "{}", self.activity);
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
