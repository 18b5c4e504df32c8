//! Why a file, or a new version of it, cannot be used.

use std::path::PathBuf;

use weirhouse_clickhouse::ErrorKind;
use weirhouse_reference::DataError;
use weirhouse_transform::ConfigError;

use crate::{FileConfig, StreamError};

/// The texts say "it" for the file, since each is shown after its name. A query may hold a password, so
/// only ClickHouse's own message can quote one.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("cannot read {}: {cause}; paths are relative to the config", path.display())]
    Unreadable {
        path: PathBuf,
        cause: std::io::Error,
    },

    #[error("it was being written while it was read; write a new file, and rename it into place")]
    BeingWritten,

    #[error("its query failed: {0}")]
    Query(#[from] weirhouse_clickhouse::Error),

    #[error("it has over {0} bytes; raise its `max_bytes`")]
    TooLarge(usize),

    #[error(transparent)]
    Data(#[from] DataError),

    /// A step that ran with the old version does not start with this one.
    #[error(transparent)]
    Refused(#[from] ConfigError),

    #[error(
        "with it, step {step:?} would read or give other columns, and then give {columns}; \
         to accept that, alter the table and reload the host, as with SIGHUP"
    )]
    OtherColumns { step: String, columns: String },
}

#[derive(Debug, thiserror::Error)]
#[error("the file {name:?} of {step}: {cause}")]
struct NamedFileError {
    name: String,
    step: String,
    cause: FileError,
}

impl FileError {
    pub(super) fn had_no_reply(&self) -> bool {
        matches!(self, Self::Query(error) if error.kind() == ErrorKind::Unreachable)
    }

    /// With the file's name, and its place in the config.
    pub(crate) fn of(self, file: &FileConfig) -> StreamError {
        let error = NamedFileError {
            name: file.name.clone(),
            step: file.step.clone(),
            cause: self,
        };
        StreamError::file(file.key.clone(), error)
    }
}
