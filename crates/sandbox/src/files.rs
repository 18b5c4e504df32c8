//! A guest's way to its reference data. The data stays in the host, and is shared by all instances.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_reference::{DataError, ReferenceData, Table};
use weirhouse_types::excerpt;

use crate::wit::files::TableColumn;

/// Far more than any plugin needs. It stops one that opens another table for each row.
const MAX_OPEN_TABLES: usize = 256;

/// One step's reference data, by the names that its config gives.
pub type Files = BTreeMap<String, Arc<ReferenceData>>;

/// Why a guest's request is refused. The guest gets the text, and usually passes it on to the operator.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error(
        "it needs a file named {name}; add files = {{ {name} = \"PATH\" }} beside its `plugin`{}",
        list_given(given)
    )]
    NotGiven { name: String, given: Vec<String> },
    #[error("the file {name:?}: {cause}")]
    Data { name: String, cause: DataError },
    #[error(
        "it read {bytes} bytes of the file {name:?} at once, which is more than its `max_memory`"
    )]
    ReadTooLong { name: String, bytes: usize },
    #[error("it has opened over {MAX_OPEN_TABLES} tables; open each one once")]
    TooManyTables,
    #[error("it has not opened a table with the number {0}")]
    NoSuchTable(u32),
}

fn list_given(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    format!(", which has only {}", names.join(", "))
}

/// The arguments of the contract's `open-table`.
#[derive(PartialEq)]
pub(crate) struct TableRequest {
    pub file: String,
    pub key: String,
    pub wanted: Vec<String>,
}

struct OpenTable {
    request: TableRequest,
    table: Table,
}

/// One instance's files, and the tables that it has opened in them.
pub(crate) struct OpenFiles {
    files: Files,
    /// A table's number is its index.
    tables: Vec<OpenTable>,
    /// More than this could not be copied into the guest anyway.
    max_read_bytes: usize,
}

impl OpenFiles {
    pub(crate) fn new(files: Files, max_read_bytes: usize) -> Self {
        Self {
            files,
            tables: Vec::new(),
            max_read_bytes,
        }
    }

    fn get(&self, name: &str) -> Result<&Arc<ReferenceData>, FileError> {
        self.files.get(name).ok_or_else(|| FileError::NotGiven {
            name: excerpt(name.as_bytes()),
            given: self.files.keys().cloned().collect(),
        })
    }

    pub(crate) fn size(&self, name: &str) -> Result<u64, FileError> {
        Ok(self.get(name)?.bytes().len() as u64)
    }

    pub(crate) fn read(&self, name: &str, offset: u64, length: u32) -> Result<Vec<u8>, FileError> {
        let bytes = self.get(name)?.bytes();
        let start = offset.min(bytes.len() as u64) as usize;
        let length = (length as usize).min(bytes.len() - start);
        if length > self.max_read_bytes {
            return Err(FileError::ReadTooLong {
                name: name.to_owned(),
                bytes: length,
            });
        }
        Ok(bytes[start..start + length].to_vec())
    }

    pub(crate) fn columns(&self, name: &str) -> Result<Vec<TableColumn>, FileError> {
        let columns = self.get(name)?.columns();
        let columns = columns.map_err(|cause| data_error(name, cause))?;
        let columns = columns.into_iter().map(|column| TableColumn {
            name: column.name,
            type_name: column.type_name,
        });
        Ok(columns.collect())
    }

    pub(crate) fn open_table(&mut self, request: TableRequest) -> Result<u32, FileError> {
        if let Some(number) = self.tables.iter().position(|open| open.request == request) {
            return Ok(number as u32);
        }
        if self.tables.len() == MAX_OPEN_TABLES {
            return Err(FileError::TooManyTables);
        }

        let data = self.get(&request.file)?;
        let table = data.open_table(&request.key, &request.wanted);
        let table = table.map_err(|cause| data_error(&request.file, cause))?;
        self.tables.push(OpenTable { request, table });
        Ok(self.tables.len() as u32 - 1)
    }

    pub(crate) fn find(&self, table: u32, key: &str) -> Result<Option<String>, FileError> {
        let Some(open) = self.tables.get(table as usize) else {
            return Err(FileError::NoSuchTable(table));
        };
        let row = open.table.find(key);
        row.map_err(|cause| data_error(&open.request.file, cause))
    }
}

fn data_error(name: &str, cause: DataError) -> FileError {
    FileError::Data {
        name: name.to_owned(),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_reference::DataFormat;

    use super::*;

    const PLANS: &str = "id,plan\n1,free\n2,team\n";

    fn open_files(max_read_bytes: usize) -> OpenFiles {
        let data = ReferenceData::new(DataFormat::Csv, PLANS.into()).unwrap();
        let files = Files::from([("plans".into(), Arc::new(data))]);
        OpenFiles::new(files, max_read_bytes)
    }

    fn request(key: &str) -> TableRequest {
        TableRequest {
            file: "plans".into(),
            key: key.into(),
            wanted: Vec::new(),
        }
    }

    #[test]
    fn a_read_ends_with_the_file() {
        let files = open_files(100);

        assert_eq!(files.read("plans", 3, 4).unwrap(), b"plan");
        assert_eq!(files.read("plans", 17, u32::MAX).unwrap(), b"team\n");
        assert_eq!(files.read("plans", u64::MAX, 1).unwrap(), b"");
    }

    #[test]
    fn a_read_is_limited_to_what_the_guest_could_hold() {
        let files = open_files(4);

        assert!(files.read("plans", 0, 4).is_ok());
        assert!(files.read("plans", 0, 5).is_err());
    }

    #[test]
    fn a_guest_reaches_only_the_files_that_it_was_given() {
        let error = open_files(100).size("/etc/passwd").unwrap_err();

        assert!(
            error.to_string().ends_with("which has only plans"),
            "{error}"
        );
    }

    #[test]
    fn a_table_keeps_its_number_and_no_other_number_works() {
        let mut files = open_files(100);

        let by_id = files.open_table(request("id")).unwrap();
        let by_plan = files.open_table(request("plan")).unwrap();

        assert_eq!(files.open_table(request("id")).unwrap(), by_id);
        let row = files.find(by_plan, "team").unwrap();
        assert_eq!(row.as_deref(), Some(r#"{"id":"2","plan":"team"}"#));
        assert!(files.find(2, "1").is_err());
    }
}
