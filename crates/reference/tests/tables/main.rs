//! Tests of reference data through its public interface, one module for each format.

mod delimited;
mod json_lines;
mod mmdb;
mod mutations;
mod query;
mod sharing;

// Depending on `xtask` would build librdkafka for these tests.
#[allow(unreachable_pub, reason = "it is public in its own crate")]
#[path = "../../../xtask/src/mmdb.rs"]
mod mmdb_writer;

use std::sync::Arc;

use weirhouse_reference::{DataError, DataFormat, ReferenceData, Table};

fn load(format: DataFormat, bytes: impl AsRef<[u8]>) -> Arc<ReferenceData> {
    Arc::new(ReferenceData::new(format, bytes.as_ref().to_vec()).unwrap())
}

fn open(data: &Arc<ReferenceData>, key: &str, wanted: &[&str]) -> Result<Table, DataError> {
    let wanted: Vec<String> = wanted.iter().map(|name| (*name).to_owned()).collect();
    data.open_table(key, &wanted)
}

/// The row that must be there for `key`.
#[track_caller]
fn row(table: &Table, key: &str) -> String {
    table.find(key).unwrap().expect("the key has a row")
}

/// The text of the error that opening a file by `id` must give.
#[track_caller]
fn refusal(format: DataFormat, bytes: impl AsRef<[u8]>) -> String {
    let data = load(format, bytes);
    open(&data, "id", &[]).unwrap_err().to_string()
}

fn column_names(data: &ReferenceData) -> Vec<String> {
    let columns = data.columns().unwrap();
    columns.into_iter().map(|column| column.name).collect()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
