//! Which views have run here, the columns that each was filling, and the materialized views that it was feeding.
//!
//! It outlasts a restart in `state_dir`, so that a restart does not lift the hold on a view that
//! has lost one of them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::TableName;
use weirhouse_transform::{Program, Target, hex_digest};

use super::state_file;

/// One stream's file. Later releases read it, so a new field needs a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StreamRecord {
    /// The columns, by view and then by table.
    views: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// The materialized views, by view and then by the table that they read.
    #[serde(rename = "sql_views")]
    materialized_views: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

impl StreamRecord {
    fn add_target(&mut self, view: &str, target: &Target) {
        let binding = &target.binding;
        let columns = binding.filled_columns();
        let columns_by_table = self.views.entry(view.to_owned()).or_default();
        columns_by_table.insert(binding.table().to_string(), columns);
        self.add_materialized_views(view, target);
    }

    fn add_materialized_views(&mut self, view: &str, target: &Target) {
        let materialized_views_by_table =
            self.materialized_views.entry(view.to_owned()).or_default();
        for (table, materialized_views) in &target.materialized_views {
            let names = materialized_views.iter().map(ToString::to_string).collect();
            materialized_views_by_table.insert(table.to_string(), names);
        }
    }
}

pub(crate) struct TableHistory {
    folder: PathBuf,
    database: String,
    /// By the stream's name. It also serves a host whose `state_dir` cannot be written.
    records: Mutex<BTreeMap<String, StreamRecord>>,
}

impl TableHistory {
    pub(crate) fn new(folder: PathBuf, database: &str) -> Self {
        Self {
            folder,
            database: database.to_owned(),
            records: Mutex::default(),
        }
    }

    fn file_name(&self, stream: &str) -> String {
        let key = format!("{stream}:{}", self.database);
        let digest = hex_digest(key.as_bytes());
        format!("{}.json", &digest[..16])
    }

    fn with_record<T>(&self, stream: &str, visit: impl FnOnce(&mut StreamRecord) -> T) -> T {
        let read = || {
            let json = std::fs::read(self.folder.join(self.file_name(stream))).unwrap_or_default();
            serde_json::from_slice(&json).unwrap_or_default()
        };
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        visit(records.entry(stream.to_owned()).or_insert_with(read))
    }

    /// Writes under the lock, so that an older record never replaces a newer one.
    fn change_and_write(
        &self,
        stream: &str,
        change: impl FnOnce(&mut StreamRecord),
    ) -> std::io::Result<()> {
        self.with_record(stream, |record| {
            change(record);
            let json = serde_json::to_vec(record)?;
            state_file::write(&self.folder, &self.file_name(stream), &json)
        })
    }

    pub(crate) fn views(&self, stream: &str) -> Vec<String> {
        self.with_record(stream, |record| record.views.keys().cloned().collect())
    }

    /// The columns of the table that the view was filling when it last ran here.
    pub(crate) fn filled(&self, stream: &str, view: &str, table: &TableName) -> Vec<String> {
        let columns = self.with_record(stream, |record| {
            record.views.get(view)?.get(&table.to_string()).cloned()
        });
        columns.unwrap_or_default()
    }

    pub(crate) fn materialized_views(
        &self,
        stream: &str,
        view: &str,
        table: &TableName,
    ) -> Vec<String> {
        let views = self.with_record(stream, |record| {
            record
                .materialized_views
                .get(view)?
                .get(&table.to_string())
                .cloned()
        });
        views.unwrap_or_default()
    }

    /// Remembers those that one table of a routed view feeds. The stream's file is written only if it has any.
    pub(crate) fn record_materialized_views(
        &self,
        stream: &str,
        view: &str,
        target: &Target,
    ) -> std::io::Result<()> {
        if target
            .materialized_views
            .values()
            .all(|views| views.is_empty())
        {
            return Ok(());
        }
        self.change_and_write(stream, |record| record.add_materialized_views(view, target))
    }

    /// Accepts that the tables of the program's routed views may have lost materialized views.
    pub(crate) fn forget_routed_tables(&self, program: &Program) {
        self.with_record(&program.stream, |record| {
            for view in &program.views {
                if view.router.is_some() {
                    record.materialized_views.remove(&*view.name);
                }
            }
        });
    }

    /// Remembers each view's columns and materialized views, and writes the stream's file. A view that is held
    /// has no targets, and so keeps what it had.
    pub(crate) fn record(&self, program: &Program) -> std::io::Result<()> {
        self.change_and_write(&program.stream, |record| {
            for view in &program.views {
                for target in &view.targets {
                    record.add_target(&view.name, target);
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never change this file: hosts in the field have such files.
    const FIRST_FORMAT: &str = include_str!("../../tests/fixtures/columns-first.json");

    #[test]
    fn the_first_format_is_found_and_read() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("372fcb56a62a3c59.json"), FIRST_FORMAT).unwrap();

        let history = TableHistory::new(folder.path().into(), "shop");
        let table = TableName {
            database: "shop".into(),
            table: "orders".into(),
        };

        assert_eq!(history.filled("events", "orders", &table), ["id", "total"]);
        assert_eq!(history.views("events"), ["orders"]);
        assert!(history.views("another stream").is_empty());
    }
}
