//! The reasons for rejecting an event, as its dead letter gives them.

use std::fmt;

/// Why an event cannot be applied to the table.
pub(crate) enum EventError {
    Truncate,
    UnknownOp { op: String },
    TombstoneWithoutVersion { column: String },
    NullVersion { column: String },
    UnavailableValue { member: String },
}

impl fmt::Display for EventError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncate => write!(
                formatter,
                "op \"t\" changes no row; truncate the table yourself"
            ),
            Self::UnknownOp { op } => write!(
                formatter,
                "op {op:?} changes no row; check the column's `path`"
            ),
            Self::TombstoneWithoutVersion { column } => write!(
                formatter,
                "a tombstone has no {column:?}, so it cannot replace its key's row; remove `version`, \
                 or set tombstones = false, since the delete event before it does the work"
            ),
            Self::NullVersion { column } => write!(
                formatter,
                "its {column:?} is null, so it cannot replace its key's row; check the column's `path`"
            ),
            Self::UnavailableValue { member } => write!(
                formatter,
                "after.{member} is Debezium's placeholder for a large value that did not change; \
                 set REPLICA IDENTITY FULL on the source table, or leave the member out"
            ),
        }
    }
}
