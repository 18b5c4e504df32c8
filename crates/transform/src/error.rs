//! Why a slice cannot be run.

use std::error::Error;

use weirhouse_decode::SchemaError;
use weirhouse_model::ViewName;
use weirhouse_types::TakeError;

/// Why a slice cannot be finished now. No message is to blame, and none is set aside.
#[derive(Debug, thiserror::Error)]
pub enum TransformError {
    /// A message's schema cannot be had. If it is pending, fetch it, and run the slice again.
    #[error(transparent)]
    Schema(#[from] SchemaError),

    /// The view cannot go on until someone fixes it.
    #[error("view {view:?}: {cause}")]
    View {
        /// The view that failed. The others could go on without it.
        view: ViewName,
        /// The index in the batch of a message that it failed on, if that is known.
        message: Option<usize>,
        /// The error of the sandbox or the conversion, which is shown as the reason for the hold.
        cause: Box<dyn Error + Send + Sync>,
    },

    /// One message's rows fit in memory for this view, but not together with the other views' rows.
    #[error(
        "view {view:?}: one message gives too many rows to run it together with the other views"
    )]
    MustRunAlone {
        /// The first view whose rows did not fit.
        view: ViewName,
    },

    /// The rows that a replay of dead letters wants could not be taken out of the decoded columns.
    #[error(transparent)]
    Selection(TakeError),
}
