//! An encoded INSERT.

use std::sync::Arc;

use bytes::Bytes;

use super::frames::Frames;

/// An INSERT with its rows, ready to be sent any number of times.
pub struct Body {
    statement: Arc<str>,
    rows: usize,
    is_compressed: bool,
    frames: Vec<Bytes>,
}

impl Body {
    pub(super) fn new(statement: Arc<str>, rows: usize, frames: Frames) -> Self {
        Self {
            statement,
            rows,
            is_compressed: frames.compresses(),
            frames: frames.finish(),
        }
    }

    /// How many rows it has, which is at least one.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The request's body, in parts that are sent one after another.
    pub fn frames(&self) -> &[Bytes] {
        &self.frames
    }

    /// The size of the request's body, after any compression.
    pub fn bytes(&self) -> usize {
        self.frames.iter().map(Bytes::len).sum()
    }

    pub(crate) fn statement(&self) -> &str {
        &self.statement
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.is_compressed
    }
}
