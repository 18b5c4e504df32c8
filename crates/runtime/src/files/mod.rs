//! Loads the reference data that steps read, and notices when it changes.
//!
//! A *file* here is one on disk, or the result of a ClickHouse query. Its *versions* go by the SHA-256 of
//! their bytes. A stream runs with one version of each, and another one makes a new `Prepared`.

mod error;
mod kept;
mod load;
mod shared;
mod watch;

pub(crate) use error::FileError;
pub(crate) use kept::KeptFiles;
pub use load::load_contents;
pub(crate) use load::{LoadedFile, LoadedFiles};
pub(crate) use shared::SharedFiles;
pub(crate) use watch::{FileWatchers, NewVersion};
