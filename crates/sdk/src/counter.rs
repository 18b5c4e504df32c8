//! Counters that appear in the host's metrics.

use crate::imports;

/// Adds to a counter, which appears in the host's `/metrics` once the batch's rows are stored.
///
/// A call of the plugin that fails counts nothing. What was counted for a row that is then rejected
/// stays counted. A step has at most 64 counters, and the host drops further ones with a warning.
///
/// # Panics
///
/// Unless `name` has 1 to 64 ASCII letters, digits and `_`.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::{count, testing};
///
/// count("bots", 2);
/// count("bots", 1);
///
/// assert_eq!(testing::counter("bots"), 3);
/// ```
#[inline]
pub fn count(name: &str, amount: u64) {
    imports::count(name, amount);
}
