//! Stands in for the contract's `files` interface. Errors are text, as they are in the contract.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::files::TableColumn;

thread_local! {
    static FILES: RefCell<HashMap<String, Rc<File>>> = RefCell::default();
    /// A table's number is its index here.
    static OPEN_TABLES: RefCell<Vec<RowsByKey>> = RefCell::default();
}

/// Each row as the JSON that `find` gives.
type RowsByKey = HashMap<String, String>;

enum File {
    Bytes(Vec<u8>),
    Table {
        columns: Vec<TableColumn>,
        /// The values stay as text, since a `Value` would round integers wider than 64 bits.
        rows: Vec<Vec<Box<RawValue>>>,
    },
    Addresses(Vec<(String, Value)>),
}

/// Gives the plugin a file that it can read as bytes. [`files::read`](crate::files::read) has an example.
pub fn set_file(file: &str, bytes: impl Into<Vec<u8>>) {
    insert(file, File::Bytes(bytes.into()));
}

/// Gives the plugin a table. [`Table`](crate::files::Table) has an example.
///
/// Each column is a name and a ClickHouse type, and each row is a JSON array. To stand in for a `.csv`
/// or `.tsv` file, make every value a string.
///
/// # Panics
///
/// If a row is not a JSON array with a value for each column.
pub fn set_table(file: &str, columns: &[(&str, &str)], rows: &[&str]) {
    let mut parsed_rows = Vec::new();
    for row in rows {
        let values: Vec<Box<RawValue>> = serde_json::from_str(row).expect("a row is a JSON array");
        assert_eq!(values.len(), columns.len(), "{row} must fill the columns");
        parsed_rows.push(values);
    }

    let columns = columns.iter().map(|&(name, type_name)| TableColumn {
        name: name.into(),
        type_name: type_name.into(),
    });
    let table = File::Table {
        columns: columns.collect(),
        rows: parsed_rows,
    };
    insert(file, table);
}

/// Gives the plugin what stands in for an `.mmdb` file: IP addresses, each with its record as JSON.
/// An address is found by its exact text.
///
/// # Panics
///
/// If a record is not JSON.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::files::Table;
///
/// let record = r#"{"country": {"iso_code": "DE"}}"#;
/// weirhouse_sdk::testing::set_addresses("geo", &[("192.0.2.1", record)]);
///
/// let geo = Table::open_columns("geo", "", &["country.iso_code", "city"]).unwrap();
///
/// let row = geo.find_json("192.0.2.1").unwrap().unwrap();
/// assert_eq!(row, r#"{"country.iso_code":"DE","city":null}"#);
/// ```
pub fn set_addresses(file: &str, records: &[(&str, &str)]) {
    let mut parsed_records = Vec::new();
    for &(address, record) in records {
        let record = serde_json::from_str(record).expect("a record is JSON");
        parsed_records.push((address.into(), record));
    }
    insert(file, File::Addresses(parsed_records));
}

fn insert(name: &str, file: File) {
    FILES.with_borrow_mut(|files| files.insert(name.into(), Rc::new(file)));
}

fn get(name: &str) -> Result<Rc<File>, String> {
    let file = FILES.with_borrow(|files| files.get(name).cloned());
    file.ok_or_else(|| format!("there is no file {name:?}; give it with `weirhouse_sdk::testing`"))
}

fn with_bytes<T>(file: &str, inspect: impl FnOnce(&[u8]) -> T) -> Result<T, String> {
    match &*get(file)? {
        File::Bytes(bytes) => Ok(inspect(bytes)),
        _ => Err(format!(
            "the file {file:?} has no bytes in this test; give it with `testing::set_file`"
        )),
    }
}

fn not_a_table(file: &str) -> String {
    format!("the file {file:?} is not a table in this test; give it with `testing::set_table`")
}

pub(crate) fn size(file: &str) -> Result<u64, String> {
    with_bytes(file, |bytes| bytes.len() as u64)
}

pub(crate) fn read(file: &str, offset: u64, length: u32) -> Result<Vec<u8>, String> {
    with_bytes(file, |bytes| {
        let start = offset.min(bytes.len() as u64) as usize;
        let rest = &bytes[start..];
        rest[..rest.len().min(length as usize)].to_vec()
    })
}

pub(crate) fn columns(file: &str) -> Result<Vec<TableColumn>, String> {
    match &*get(file)? {
        File::Table { columns, .. } => Ok(columns.clone()),
        _ => Err(not_a_table(file)),
    }
}

pub(crate) fn open_table(file: &str, key: &str, wanted: &[String]) -> Result<u32, String> {
    let rows_by_key = match &*get(file)? {
        File::Bytes(_) => return Err(not_a_table(file)),
        File::Table { columns, rows } => index_rows(file, columns, rows, key, wanted)?,
        File::Addresses(records) => index_addresses(records, wanted),
    };
    OPEN_TABLES.with_borrow_mut(|tables| {
        tables.push(rows_by_key);
        Ok(tables.len() as u32 - 1)
    })
}

pub(crate) fn find(table: u32, key: &str) -> Result<Option<String>, String> {
    OPEN_TABLES.with_borrow(|tables| match tables.get(table as usize) {
        Some(rows_by_key) => Ok(rows_by_key.get(key).cloned()),
        None => Err("the table was opened on another thread; open it in this test".into()),
    })
}

fn index_rows(
    file: &str,
    columns: &[TableColumn],
    rows: &[Vec<Box<RawValue>>],
    key: &str,
    wanted: &[String],
) -> Result<RowsByKey, String> {
    let index_of = |name: &str| {
        let index = columns.iter().position(|column| column.name == name);
        index.ok_or_else(|| format!("the file {file:?} has no column {name:?}"))
    };
    let key_index = index_of(key)?;
    let mut wanted_indexes = Vec::new();
    for name in wanted {
        wanted_indexes.push(index_of(name)?);
    }
    if wanted.is_empty() {
        wanted_indexes.extend(0..columns.len());
    }

    let mut rows_by_key = RowsByKey::new();
    for row in rows {
        let key_json = row[key_index].get();
        // As in the host, a row whose key is null or empty is never found.
        if key_json == "null" || key_json == r#""""# {
            continue;
        }
        // A string loses its quotes, and a number is its own text.
        let key_text = serde_json::from_str(key_json).unwrap_or_else(|_| key_json.to_owned());
        let members = wanted_indexes
            .iter()
            .map(|&index| member(&columns[index].name, row[index].get()));
        if rows_by_key.insert(key_text, object(members)).is_some() {
            return Err(format!("two rows of the file {file:?} have the same {key}"));
        }
    }
    Ok(rows_by_key)
}

fn index_addresses(records: &[(String, Value)], wanted: &[String]) -> RowsByKey {
    let mut rows_by_key = RowsByKey::new();
    for (address, record) in records {
        let row = if wanted.is_empty() {
            record.to_string()
        } else {
            object(wanted.iter().map(|path| member_at_path(record, path)))
        };
        rows_by_key.insert(address.clone(), row);
    }
    rows_by_key
}

fn member_at_path(record: &Value, path: &str) -> String {
    let pointer = format!("/{}", path.replace('.', "/"));
    let value = record.pointer(&pointer).unwrap_or(&Value::Null);
    member(path, &value.to_string())
}

fn member(name: &str, json: &str) -> String {
    format!("{}:{json}", Value::from(name))
}

fn object(members: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_refused_for_a_repeated_key_or_a_missing_column() {
        let columns = [("id", "UInt8"), ("plan", "String")];
        set_table("plans", &columns, &[r#"[1, "a"]"#, r#"[2, "a"]"#]);

        let repeated = open_table("plans", "plan", &[]).unwrap_err();
        let missing = open_table("plans", "id", &["seats".into()]).unwrap_err();

        assert!(repeated.contains("the same plan"), "{repeated}");
        assert!(missing.contains("no column \"seats\""), "{missing}");
    }
}
