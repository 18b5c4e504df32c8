//! The ways in which a run can break a promise.

use weirhouse_model::ViewName;

use crate::log::Row;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Violation {
    #[error("{view}'s cursor {cursor} passes {row:?}, which is not stored")]
    Lost {
        view: ViewName,
        cursor: i64,
        row: Row,
    },
    #[error("{view}: {row:?} is stored twice")]
    StoredTwice { view: ViewName, row: Row },
    #[error("{view}: {row:?} is stored after {later:?}")]
    OutOfOrder {
        view: ViewName,
        row: Row,
        later: Row,
    },
    #[error("{0} is paused on every partition, and a host sends its rows")]
    InsertWhilePaused(ViewName),
    #[error("the committed offset {0} is no view's cursor")]
    StrayOffset(i64),
    #[error("metadata of {0} characters")]
    MetadataTooLong(usize),
    #[error("no progress: with the faults over, the cursors never reach the end")]
    NoProgress,
}
