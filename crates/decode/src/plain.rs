//! A switch that turns off every shortcut, so that tests can compare the quick ways with the plain one.

use std::cell::Cell;

thread_local! {
    static IS_PLAIN: Cell<bool> = const { Cell::new(false) };
}

#[cfg(test)]
thread_local! {
    /// How many rows direct plans have read on this thread. It shows that a comparison tested them.
    pub(crate) static DIRECT_ROWS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work` on this thread with no direct plans, and none of the JSON reader's shortcuts.
#[doc(hidden)]
pub fn plain_decoding<T>(work: impl FnOnce() -> T) -> T {
    let was_plain = IS_PLAIN.replace(true);
    let result = work();
    IS_PLAIN.set(was_plain);
    result
}

#[inline]
pub(crate) fn is_plain_decoding() -> bool {
    IS_PLAIN.get()
}
