//! A limit on the memory that the builders of one batch may take together.

use std::cell::Cell;
use std::rc::Rc;

use crate::value_error::{ValueError, ValueErrorKind};

/// The bytes that may still be allocated. Its clones share the count.
///
/// Two bytes of input can ask for a whole row or array item of any width. So that width is taken
/// from the quota before the row or the item is built.
#[derive(Clone)]
pub struct MemoryQuota(Rc<State>);

struct State {
    bytes_left: Cell<usize>,
    is_exceeded: Cell<bool>,
}

impl MemoryQuota {
    /// A quota of which nothing is taken yet. It only counts, and allocates none of the bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Rc::new(State {
            bytes_left: Cell::new(bytes),
            is_exceeded: Cell::new(false),
        }))
    }

    /// The bytes that have not been taken.
    pub fn left(&self) -> usize {
        self.0.bytes_left.get()
    }

    /// Whether it has ever refused anything. If so, an error need not mean that the input is bad.
    pub fn is_exceeded(&self) -> bool {
        self.0.is_exceeded.get()
    }

    /// Takes the bytes. If too few are left, it takes none, and is exceeded from then on.
    #[inline]
    pub fn take(&self, bytes: usize) -> Result<(), ValueError> {
        let Some(bytes_left) = self.left().checked_sub(bytes) else {
            return Err(self.exceed());
        };
        self.0.bytes_left.set(bytes_left);
        Ok(())
    }

    /// Gives back all that was taken since [`MemoryQuota::left`] returned `bytes_left`.
    pub fn restore(&self, bytes_left: usize) {
        self.0.bytes_left.set(bytes_left);
    }

    /// Marks it as exceeded, for a caller that has found by its own count that input does not fit.
    #[cold]
    pub fn exceed(&self) -> ValueError {
        self.0.is_exceeded.set(true);
        ValueErrorKind::OutOfMemory.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_a_quota_that_can_be_taken_to_the_last_byte() {
        let quota = MemoryQuota::new(10);

        quota.clone().take(10).unwrap();

        assert_eq!(quota.left(), 0);
        assert!(!quota.is_exceeded());
    }

    #[test]
    fn a_byte_too_many_takes_nothing_and_is_remembered() {
        let quota = MemoryQuota::new(10);

        let error = quota.take(11).unwrap_err();

        assert!(matches!(error.kind(), ValueErrorKind::OutOfMemory));
        assert_eq!(quota.left(), 10);
        assert!(quota.is_exceeded());
    }
}
