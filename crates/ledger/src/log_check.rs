//! The question whether a partition's log has lost its tail, and the answers to it.

use weirhouse_model::{Failure, Position, Range, ViewName};

/// Asks whether a partition's log still leads up to where a lane was.
#[derive(Clone, Debug)]
pub struct LogQuestion {
    /// Where the lane was, with the epoch of the last message that it had read.
    pub position: Position,
    /// Kafka's error, if it said that the offset is not in the log.
    pub out_of_range: Option<Failure>,
}

/// The answer to a [`LogQuestion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogCheck {
    /// What was read before the position is still in the log.
    Intact,
    /// From this offset on, the log has other messages than those that were read, or none.
    DivergesAt(i64),
    /// The log has lost messages, and nothing shows from where.
    DivergesSomewhere,
}

/// Offsets whose rows a view has stored, and which Kafka no longer has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vanished {
    /// The view, whose cursor has gone back to the start of the range.
    pub view: ViewName,
    /// The offsets. Other messages may have them by now.
    pub range: Range,
}
