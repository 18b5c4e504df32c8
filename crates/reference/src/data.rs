//! One version of reference data, and the tables that are opened on it.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

use crate::mmdb::{MmdbFile, MmdbTable};
use crate::text::{self, TextFile, TextFormat, TextTable};
use crate::{DataError, DataFormat};

/// The most columns that one table may ask for.
const MAX_WANTED_COLUMNS: usize = 1024;

/// The most bytes in the names of one table's key and wanted columns.
const MAX_WANTED_BYTES: usize = 64 << 10;

/// How many different tables are remembered for [`ReferenceData::open_tables_like`].
const MAX_REMEMBERED_TABLES: usize = 256;

/// One column of reference data that is a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataColumn {
    /// Its name. That of a CSV or TSV column has no spaces around it.
    pub name: String,
    /// Its type as ClickHouse writes it, for a query's result. Otherwise `String`.
    pub type_name: String,
}

/// One version of a file or of a query's result, shared by all threads.
pub struct ReferenceData {
    format: DataFormat,
    digest: String,
    content: Content,
    /// The arguments of the tables that were opened, the most recent last.
    opened: Mutex<VecDeque<TableRequest>>,
}

enum Content {
    Text(Arc<TextFile>),
    Mmdb(Arc<MmdbFile>),
    /// Bytes that are no table, and the error for whoever wants one.
    Opaque {
        bytes: Vec<u8>,
        reason: DataError,
    },
}

#[derive(Clone, PartialEq, Eq)]
struct TableRequest {
    key: String,
    wanted: Vec<String>,
}

impl ReferenceData {
    /// Takes the bytes without copying them, and computes their digest.
    ///
    /// Every line of a query's result is checked now, and so is a MaxMind DB file's metadata. Other
    /// formats fail only when they are used as a table, because they may be wanted as bytes.
    pub fn new(format: DataFormat, bytes: Vec<u8>) -> Result<Self, DataError> {
        let digest = format!("{:x}", Sha256::digest(&bytes));
        let content = match format {
            DataFormat::Bytes => Content::Opaque {
                bytes,
                reason: DataError::NotATable,
            },
            DataFormat::Csv => Content::of_text_file(TextFormat::Csv, bytes),
            DataFormat::Tsv => Content::of_text_file(TextFormat::Tsv, bytes),
            DataFormat::JsonLines => Content::of_text_file(TextFormat::JsonLines, bytes),
            DataFormat::Mmdb => Content::Mmdb(Arc::new(MmdbFile::new(bytes)?)),
            DataFormat::Query => Content::Text(Arc::new(TextFile::of_reply(bytes)?)),
        };
        Ok(Self {
            format,
            digest,
            content,
            opened: Mutex::default(),
        })
    }

    /// The format that it was made with.
    pub fn format(&self) -> DataFormat {
        self.format
    }

    /// The bytes, exactly as they were given.
    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Text(file) => file.bytes(),
            Content::Mmdb(file) => file.bytes(),
            Content::Opaque { bytes, .. } => bytes,
        }
    }

    /// The SHA-256 of the bytes, in lower-case hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The columns, in order. For JSON Lines they are the members of all objects, so the first call
    /// reads the whole file. A MaxMind DB file has none, which is an error.
    pub fn columns(&self) -> Result<Vec<DataColumn>, DataError> {
        match &self.content {
            Content::Text(file) => file.columns(),
            Content::Mmdb(_) => Err(DataError::MmdbHasNoColumns),
            Content::Opaque { reason, .. } => Err(reason.clone()),
        }
    }

    /// Prepares to look rows up by the column `key`. `wanted` has the columns to give, or is empty
    /// for all. A MaxMind DB file ignores `key`, and its columns are dotted paths.
    ///
    /// The first call for a key reads every row to build an index, and other calls wait for it. It
    /// fails if a row is malformed, or if two rows have the same key.
    pub fn open_table(self: &Arc<Self>, key: &str, wanted: &[String]) -> Result<Table, DataError> {
        let wanted_bytes: usize = wanted.iter().map(String::len).sum();
        if wanted.len() > MAX_WANTED_COLUMNS || key.len() + wanted_bytes > MAX_WANTED_BYTES {
            return Err(DataError::TooManyWanted {
                columns: MAX_WANTED_COLUMNS,
                bytes: MAX_WANTED_BYTES,
            });
        }
        let kind = match &self.content {
            Content::Text(file) => TableKind::Text(file.open_table(key, wanted)?),
            Content::Mmdb(file) => TableKind::Mmdb(file.open_table(wanted)?),
            Content::Opaque { reason, .. } => return Err(reason.clone()),
        };
        self.remember(TableRequest {
            key: key.to_owned(),
            wanted: wanted.to_vec(),
        });
        Ok(Table { kind })
    }

    /// Opens the tables that were opened on an earlier version, up to the 256 most recent.
    ///
    /// An error means that this version would break a running plugin. After success the indexes
    /// are built, so no worker waits for one. The tables count as opened on this version too.
    pub fn open_tables_like(self: &Arc<Self>, earlier: &ReferenceData) -> Result<(), DataError> {
        let requests = earlier.lock_opened().clone();
        for request in requests {
            self.open_table(&request.key, &request.wanted)?;
        }
        Ok(())
    }

    fn remember(&self, request: TableRequest) {
        let mut opened = self.lock_opened();
        opened.retain(|other| *other != request);
        opened.push_back(request);
        if opened.len() > MAX_REMEMBERED_TABLES {
            opened.pop_front();
        }
    }

    fn lock_opened(&self) -> MutexGuard<'_, VecDeque<TableRequest>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for ReferenceData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ReferenceData")
            .field("format", &self.format)
            .field("size", &self.bytes().len())
            .field("digest", &self.digest)
            .finish_non_exhaustive()
    }
}

impl Content {
    fn of_text_file(format: TextFormat, bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self::Text(Arc::new(TextFile::new(format, text))),
            Err(error) => Self::Opaque {
                reason: text::encoding_error(&error),
                bytes: error.into_bytes(),
            },
        }
    }
}

/// Looks rows up by one key. It keeps its version's bytes alive, and takes no lock.
pub struct Table {
    kind: TableKind,
}

enum TableKind {
    Text(TextTable),
    Mmdb(MmdbTable),
}

impl Table {
    /// The row whose key has exactly this text, as a JSON object with the wanted columns in order.
    ///
    /// A value that the row lacks is null, and numbers keep their text. It fails if the object
    /// would exceed 1 MiB. In a MaxMind DB file it also fails if `key` is no IP address, or if the
    /// record is damaged. In a debug build, a damaged record can take 2.5 MiB of stack.
    pub fn find(&self, key: &str) -> Result<Option<String>, DataError> {
        match &self.kind {
            TableKind::Text(table) => table.find(key),
            TableKind::Mmdb(table) => table.find(key),
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Table").finish_non_exhaustive()
    }
}
