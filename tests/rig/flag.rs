//! A switch between a test and the threads of its proxy or mock server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::assertions::wait_for;

/// A boolean that all its clones share. It starts cleared.
#[derive(Clone, Default)]
pub(crate) struct Flag(Arc<AtomicBool>);

impl Flag {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(crate) fn clear(&self) {
        self.0.store(false, Ordering::SeqCst);
    }

    /// Sets the flag, and returns whether it was set before. Of racing threads, one gets `false`.
    pub(crate) fn test_and_set(&self) -> bool {
        self.0.swap(true, Ordering::SeqCst)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    pub(crate) fn wait_until_set(&self) {
        wait_for("a flag", || self.is_set());
    }

    pub(crate) fn wait_until_cleared(&self) {
        wait_for("a flag to be cleared", || !self.is_set());
    }
}
