//! The two ways for a view to fail.

use std::fmt::Display;

/// Why one row is refused. The row becomes a dead letter, whatever it pushed is dropped, and its neighbours go on.
///
/// It converts from anything that implements `Display`, so `?` works on errors and on strings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject(pub String);

/// Why a config or a whole batch failed. The host halves a failed batch until it finds the row at
/// fault, which costs far more than [`Batch::reject`](crate::Batch::reject).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

impl<E: Display> From<E> for Reject {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl<E: Display> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}
