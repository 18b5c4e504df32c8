//! Turns Debezium's change events and tombstones into rows for a `ReplacingMergeTree(version, is_deleted)`.
//!
//! The output has the members of the stream's `after` tuple, then `version` and `is_deleted`. A delete
//! takes the members from `before`, and a tombstone from the stream's key columns of the same names.
//!
//! An event is rejected if its row would not do to the table what the event did to the source.

mod error;
mod key;
mod layout;
mod placeholder;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Kind, Outcome, Output, Plan, Reject, Rows, TableEngine, Versioning,
    View,
};

use crate::error::EventError;
use crate::layout::{Layout, Member, OP, TOMBSTONE, VERSION};
use crate::placeholder::Placeholder;

/// Every message has an offset, and it grows with each change as long as a key stays in one partition.
const DEFAULT_VERSION: &str = "_offset";

const VERSION_OUTPUT: &str = "version";
const IS_DELETED_OUTPUT: &str = "is_deleted";

// The values of Debezium's `op`.
const OP_CREATE: &str = "c";
const OP_UPDATE: &str = "u";
const OP_DELETE: &str = "d";
const OP_SNAPSHOT_READ: &str = "r";
const OP_TRUNCATE: &str = "t";
const OP_MESSAGE: &str = "m";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The source table's primary key, which `weirhouse ddl` makes the table's ORDER BY.
    key: Option<Vec<String>>,
    /// A column that grows with each change of a key. The default is `_offset`.
    version: Option<String>,
    /// The connector's `unavailable.value.placeholder`. An empty one is never looked for.
    placeholder: Option<String>,
}

/// What an event does to the row of its key.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Upsert,
    Delete,
    Tombstone,
}

struct Debezium {
    members: Vec<Member>,
    /// The output's schema: the members, then `version` and `is_deleted`.
    computed: Vec<Field>,
    /// The name of the version's column, unless that is the default, which no message lacks.
    version_column: Option<String>,
    /// Whether the stream's own columns say which row a tombstone deletes.
    has_key_columns: bool,
    placeholder: Placeholder,
}

impl View for Debezium {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let version_column = config.version.as_deref().unwrap_or(DEFAULT_VERSION);
        let layout = Layout::new(source, version_column)?;

        let mut computed = layout.member_fields;
        computed.push(Field::new(VERSION_OUTPUT, Kind::Uint(64)));
        computed.push(Field::new(IS_DELETED_OUTPUT, Kind::Uint(8)));

        let output = Output {
            name: "changes".into(),
            computed: computed.clone(),
            copied: Vec::new(),
        };

        let engine = TableEngine::Replacing(Versioning {
            version: Some(VERSION_OUTPUT.into()),
            is_deleted: Some(IS_DELETED_OUTPUT.into()),
        });
        let key = key::table_key(config.key, source)?;
        raw::suggest_table(&output.name, &engine, &key);
        let has_key_columns = key::has_key_columns(&key, source)?;

        let plan = Plan {
            reads: layout.reads,
            outputs: vec![output],
        };
        let view = Self {
            members: layout.members,
            computed,
            version_column: config.version.filter(|name| name != DEFAULT_VERSION),
            has_key_columns,
            placeholder: Placeholder::new(config.placeholder),
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut output = vec![Column::default(); self.computed.len()];
        let mut origins = Vec::new();
        let mut rejects = Vec::new();

        for row in 0..input.len {
            match self.checked_change(&input.columns, row as usize) {
                Ok(Some(change)) => {
                    self.write_change(change, &input.columns, row as usize, &mut output);
                    origins.push(row);
                }
                Ok(None) => {}
                Err(error) => rejects.push(Reject {
                    row,
                    reason: error.to_string(),
                }),
            }
        }

        let rows = Rows::new(origins.len(), output, Some(origins));
        Ok(Outcome {
            outputs: vec![rows],
            rejects,
        })
    }
}

impl Debezium {
    /// The change that an event makes, or `None` if it rightly makes none.
    fn checked_change(&self, input: &[Column], row: usize) -> Result<Option<Change>, EventError> {
        let Some(change) = self.classify(input, row)? else {
            return Ok(None);
        };
        self.check_version(change, input, row)?;
        if change == Change::Upsert {
            self.check_values_are_available(input, row)?;
        }
        Ok(Some(change))
    }

    fn classify(&self, input: &[Column], row: usize) -> Result<Option<Change>, EventError> {
        if input[TOMBSTONE].boolean(row) {
            // Without key columns it names no row, and the delete event before it has done the work.
            if !self.has_key_columns {
                return Ok(None);
            }
            return Ok(Some(Change::Tombstone));
        }

        match input[OP].text(row) {
            OP_CREATE | OP_UPDATE | OP_SNAPSHOT_READ => Ok(Some(Change::Upsert)),
            OP_DELETE => Ok(Some(Change::Delete)),
            OP_MESSAGE => Ok(None),
            OP_TRUNCATE => Err(EventError::Truncate),
            other => Err(EventError::UnknownOp { op: other.into() }),
        }
    }

    /// A change without its version would lose to the row that it should replace.
    fn check_version(
        &self,
        change: Change,
        input: &[Column],
        row: usize,
    ) -> Result<(), EventError> {
        let Some(column) = &self.version_column else {
            return Ok(());
        };
        let is_null = input[VERSION].is_null(row);
        let is_zero = u64::from_le_bytes(input[VERSION].fixed(row)) == 0;

        // A tombstone has no value, so a column that comes from the value is null or zero.
        if change == Change::Tombstone && (is_null || is_zero) {
            let column = column.clone();
            return Err(EventError::TombstoneWithoutVersion { column });
        }
        // A snapshot's row is older than any change, so the zero under a null serves it.
        if is_null && input[OP].text(row) != OP_SNAPSHOT_READ {
            let column = column.clone();
            return Err(EventError::NullVersion { column });
        }
        Ok(())
    }

    /// A row with a placeholder would overwrite the real value, which only the older row has.
    fn check_values_are_available(&self, input: &[Column], row: usize) -> Result<(), EventError> {
        for member in &self.members {
            let fields = &self.computed[member.output..];
            if self.placeholder.is_in(fields, &input[member.after..], row) {
                let member = fields[0].name.clone();
                return Err(EventError::UnavailableValue { member });
            }
        }
        Ok(())
    }

    fn write_change(&self, change: Change, input: &[Column], row: usize, output: &mut [Column]) {
        for member in &self.members {
            // A deletion's `after` is null, and so holds defaults for the members that it lacks.
            let from = match change {
                Change::Upsert => member.after,
                Change::Delete => member.before.unwrap_or(member.after),
                Change::Tombstone => member.key.unwrap_or(member.after),
            };
            let to = member.output;
            raw::copy_row(&self.computed[to..], &input[from..], row, &mut output[to..]);
        }

        let [.., version, is_deleted] = output else {
            unreachable!("`configure` ends the output with these two columns");
        };
        version.push_fixed(&input[VERSION].fixed::<8>(row));
        is_deleted.push_fixed(&[u8::from(change != Change::Upsert)]);
    }
}

weirhouse_sdk::export!(Debezium);

#[cfg(test)]
mod tests {
    use weirhouse_sdk::testing;

    use super::*;

    /// A stream whose rows have only an `id`.
    fn source() -> Vec<Field> {
        vec![
            Field::new("before", Kind::Struct(1)),
            Field::new("id", Kind::Uint(8)),
            Field::new("after", Kind::Struct(1)),
            Field::new("id", Kind::Uint(8)),
        ]
    }

    /// What comes of a tombstone with the key 7, in a stream that has `id` as a key column too.
    fn transform_tombstone(config: &str, version: u64) -> Outcome {
        let mut source = source();
        source.push(Field::new("id", Kind::Uint(8)));
        let (view, plan) = Debezium::configure(config, &source).unwrap();

        let mut columns = vec![Column::default(); plan.reads.len()];
        columns[OP].push_bytes(b"");
        columns[TOMBSTONE].push_boolean(true);
        columns[VERSION].push_fixed(&version.to_le_bytes());
        let key = columns.last_mut().unwrap();
        key.push_fixed(&[7]);
        view.transform(Batch { len: 1, columns }).unwrap()
    }

    /// What comes of an event for each op, all with a null version.
    fn transform_ops(config: &str, ops: &[&str]) -> Outcome {
        let (view, plan) = Debezium::configure(config, &source()).unwrap();

        let mut columns = vec![Column::default(); plan.reads.len()];
        for op in ops {
            columns[OP].push_bytes(op.as_bytes());
            columns[TOMBSTONE].push_boolean(false);
            columns[VERSION].push_fixed(&[0; 8]);
            columns[VERSION].make_last_null();
            columns[view.members[0].after].push_fixed(&[7]);
        }
        let len = ops.len() as u32;
        view.transform(Batch { len, columns }).unwrap()
    }

    #[test]
    fn it_suggests_a_table_that_keeps_each_keys_newest_row() {
        Debezium::configure(r#"{"key":["id"]}"#, &source()).unwrap();

        let table = testing::suggested_table("changes").unwrap();
        let versioning = Versioning {
            version: Some("version".into()),
            is_deleted: Some("is_deleted".into()),
        };
        assert_eq!(table.engine, TableEngine::Replacing(versioning));
        assert_eq!(table.key, ["id"]);
    }

    #[test]
    fn a_tombstone_deletes_the_row_of_its_key() {
        let outcome = transform_tombstone("{}", 9);

        let columns = &outcome.outputs[0].computed.columns;
        let row = Vec::from_iter(columns.iter().map(|column| column.values[0]));
        assert_eq!(row, [7, 9, 1]);
    }

    /// Whether a tombstone gives a row, in a stream of rows with a `shop`, an `id` and a `status`.
    fn tombstone_deletes(config: &str, before: &[&str], own_columns: &[&str]) -> bool {
        let byte_field = |name: &&str| Field::new(name, Kind::Uint(8));
        let mut source = Vec::from_iter(own_columns.iter().map(byte_field));
        for (tuple, members) in [("before", before), ("after", &["shop", "id", "status"])] {
            source.push(Field::new(tuple, Kind::Struct(members.len() as u32)));
            source.extend(members.iter().map(byte_field));
        }
        let (view, plan) = Debezium::configure(config, &source).unwrap();

        let mut columns = vec![Column::default(); plan.reads.len()];
        columns[TOMBSTONE].push_boolean(true);
        view.classify(&columns, 0).ok() == Some(Some(Change::Tombstone))
    }

    #[test]
    fn a_tombstone_deletes_only_if_the_stream_has_the_whole_key() {
        let config = r#"{"key":["shop","id"]}"#;
        let before = ["shop", "id", "status"];

        assert!(tombstone_deletes(config, &before, &["shop", "id"]));
        assert!(!tombstone_deletes(config, &before, &["id"]));
        assert!(!tombstone_deletes(config, &before, &["status"]));
    }

    #[test]
    fn a_column_that_before_lacks_is_no_key_to_a_tombstone() {
        for before in [&["id"][..], &["shop", "id"]] {
            assert!(tombstone_deletes("{}", before, &["id"]));
            assert!(!tombstone_deletes("{}", before, &["status"]));
        }
    }

    #[test]
    fn a_tombstone_that_lacks_the_version_is_rejected() {
        let outcome = transform_tombstone(r#"{"version":"lsn"}"#, 0);

        let reason = &outcome.rejects[0].reason;
        assert!(reason.contains("a tombstone has no \"lsn\""), "{reason}");
    }

    #[test]
    fn a_tombstone_can_take_its_version_from_kafka() {
        let by_timestamp = transform_tombstone(r#"{"version":"_timestamp_ms"}"#, 5);
        let at_offset_zero = transform_tombstone("{}", 0);

        assert!(by_timestamp.rejects.is_empty());
        assert!(at_offset_zero.rejects.is_empty());
    }

    #[test]
    fn only_a_snapshots_row_may_have_a_null_version() {
        let outcome = transform_ops(r#"{"version":"lsn"}"#, &["r", "d"]);

        let rejected = Vec::from_iter(outcome.rejects.iter().map(|reject| reject.row));
        assert_eq!(rejected, [1]);
    }

    #[test]
    fn a_message_is_skipped_and_other_ops_that_change_no_row_are_rejected() {
        let outcome = transform_ops("{}", &["m", "t", ""]);

        let reasons = Vec::from_iter(outcome.rejects.iter().map(|reject| &reject.reason));
        let expected = [
            r#"op "t" changes no row; truncate the table yourself"#,
            r#"op "" changes no row; check the column's `path`"#,
        ];
        assert_eq!(reasons, expected);
        assert_eq!(outcome.outputs[0].computed.len, 0);
    }
}
