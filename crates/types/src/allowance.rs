//! A limit on the memory that the builders of one batch may take together.

use std::cell::Cell;
use std::rc::Rc;

use crate::Refusal;

/// Bytes that may still be allocated. Its clones share the count.
///
/// Two bytes of input can ask for a whole row or array item of any width, so the width is taken
/// from the allowance before the row or the item is built.
#[derive(Clone)]
pub struct Allowance(Rc<State>);

struct State {
    left: Cell<usize>,
    exceeded: Cell<bool>,
}

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        Self(Rc::new(State {
            left: Cell::new(bytes),
            exceeded: Cell::new(false),
        }))
    }

    pub fn left(&self) -> usize {
        self.0.left.get()
    }

    /// Whether a refusal came from this allowance, and not from a bad value.
    pub fn is_exceeded(&self) -> bool {
        self.0.exceeded.get()
    }

    #[inline]
    pub fn take(&self, bytes: usize) -> Result<(), Refusal> {
        let Some(left) = self.left().checked_sub(bytes) else {
            return Err(self.exceed());
        };
        self.0.left.set(left);
        Ok(())
    }

    /// Gives back all that was taken since this much was [`Allowance::left`].
    pub fn restore(&self, left: usize) {
        self.0.left.set(left);
    }

    /// For a caller that has found by its own count that the input does not fit.
    #[cold]
    pub fn exceed(&self) -> Refusal {
        self.0.exceeded.set(true);
        Refusal::new("it does not fit in memory")
    }
}
