//! Waiting for a condition, so that no test has to guess how long something takes.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// How long [`wait_for`] tries. It is generous, since only a failure waits this long.
pub const WAIT_LIMIT: Duration = Duration::from_secs(180);

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Polls `condition` until it is true. Fails as soon as it fails, or after [`WAIT_LIMIT`].
///
/// `what` ends the sentence "gave up waiting for".
pub fn wait_for(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !condition()? {
        let waited = began.elapsed();
        ensure!(waited < WAIT_LIMIT, "gave up waiting for {what}");

        // Pauses grow with the wait, so that a short wait ends promptly and a long one costs little.
        thread::sleep((waited / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
    Ok(())
}
