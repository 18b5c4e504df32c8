//! MaxMind DB files, whose keys are IP addresses and whose columns are paths into a record.
//!
//! Only the metadata is checked in advance, so any record may be damaged. The `maxminddb` crate
//! checks every offset, and gives up on a value after 65,536 parts or 2 MiB of strings, however its
//! pointers repeat them. [`json`] adds a lower limit on nesting, to spare the worker's stack.
//!
//! The crate still follows a cycle of pointers 512 times by recursion. That takes up to 128 KiB of
//! stack in a release build, and 2.5 MiB in a debug build.

mod json;
mod path;

use std::net::IpAddr;
use std::sync::Arc;

use maxminddb::{MaxMindDbError, Reader};

use self::json::Json;
use self::path::RecordPath;
use crate::DataError;
use crate::error::{shorten, shorten_message};
use crate::object::{MemberName, ObjectWriter, check_row_size};

/// The file's bytes. A reader owns its source and never lends it out, so the two share them.
#[derive(Clone)]
struct SharedBytes(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

type Record<'a> = maxminddb::LookupResult<'a, SharedBytes>;

pub(crate) struct MmdbFile {
    bytes: SharedBytes,
    reader: Reader<SharedBytes>,
}

impl MmdbFile {
    pub(crate) fn new(bytes: Vec<u8>) -> Result<Self, DataError> {
        let bytes = SharedBytes(Arc::new(bytes));
        let reader = Reader::from_source(bytes.clone()).map_err(|error| DataError::NotMmdb {
            reason: shorten_message(&error.to_string()),
        })?;
        Ok(Self { bytes, reader })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    pub(crate) fn open_table(self: &Arc<Self>, wanted: &[String]) -> Result<MmdbTable, DataError> {
        let mut members = Vec::new();
        for path in wanted {
            members.push(Member {
                name: MemberName::new(path),
                path: RecordPath::parse(path)?,
            });
        }
        Ok(MmdbTable {
            file: Arc::clone(self),
            members,
        })
    }

    fn find_record(&self, key: &str) -> Result<Option<Record<'_>>, DataError> {
        let Ok(address) = key.parse::<IpAddr>() else {
            return Err(DataError::NotAnAddress { key: shorten(key) });
        };
        // Not every file links `::ffff:1.2.3.4` to the entry for `1.2.3.4`.
        let address = address.to_canonical();
        if address.is_ipv6() && self.reader.metadata().ip_version == 4 {
            return Ok(None);
        }
        let record = self.reader.lookup(address).map_err(damaged)?;
        if !record.has_data() {
            return Ok(None);
        }
        Ok(Some(record))
    }
}

/// A MaxMind DB file, opened with the paths to give.
pub(crate) struct MmdbTable {
    file: Arc<MmdbFile>,
    /// Empty for the whole record.
    members: Vec<Member>,
}

struct Member {
    name: MemberName,
    path: RecordPath,
}

impl MmdbTable {
    pub(crate) fn find(&self, key: &str) -> Result<Option<String>, DataError> {
        let Some(record) = self.file.find_record(key)? else {
            return Ok(None);
        };
        if self.members.is_empty() {
            return whole_record(&record);
        }
        let mut object = ObjectWriter::new();
        for member in &self.members {
            match member.path.read(&record).map_err(damaged)? {
                Some(value) => object.add_json(&member.name, &value.0)?,
                None => object.add_json(&member.name, "null")?,
            }
        }
        object.finish().map(Some)
    }
}

fn whole_record(record: &Record<'_>) -> Result<Option<String>, DataError> {
    let Some(Json(json)) = record.decode().map_err(damaged)? else {
        return Ok(None);
    };
    if json.starts_with('{') {
        check_row_size(json.len())?;
        return Ok(Some(json));
    }
    // The format lets a record be any value, but a plugin is promised an object.
    let mut object = ObjectWriter::new();
    object.add_json(&MemberName::new("value"), &json)?;
    object.finish().map(Some)
}

fn damaged(error: MaxMindDbError) -> DataError {
    DataError::DamagedRecord {
        reason: shorten_message(&error.to_string()),
    }
}
