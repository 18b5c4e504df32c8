//! Counts the bytes in queues, batches and blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The memory that one reader's messages hold, wherever in the pipeline they are.
#[derive(Clone, Default)]
pub(crate) struct Account(Arc<AtomicUsize>);

/// Counts against its account until it is dropped.
pub(crate) struct Charge {
    pub account: Account,
    pub bytes: usize,
}

impl Account {
    pub fn used(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Charge {
            account: self.clone(),
            bytes,
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
