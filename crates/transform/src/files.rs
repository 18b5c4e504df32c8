//! The reference data that a stream's steps read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirhouse_reference::{DataFormat, ReferenceData};

use crate::recipe::hex_digest;

const ID_HEX_DIGITS: usize = 16;

/// Names a file or a query, whatever it holds at present. It is the same on all hosts with the same config.
///
/// It is part of a [`Recipe`](crate::Recipe), so its JSON never changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId {
    hash: String,
    format: DataFormat,
}

/// One version of each file.
pub type FileContents = BTreeMap<FileId, Arc<ReferenceData>>;

impl FileId {
    /// `origin` is the path or the query, as the config has it.
    pub fn new(origin: &str, format: DataFormat) -> Self {
        let mut hash = hex_digest(origin.as_bytes());
        hash.truncate(ID_HEX_DIGITS);
        Self { hash, format }
    }

    /// Hex digits that tell it from other files.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// How its bytes are read as a table.
    pub fn format(&self) -> DataFormat {
        self.format
    }
}
