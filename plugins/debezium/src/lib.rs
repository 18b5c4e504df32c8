//! Debezium's change events and tombstones, as rows for a `ReplacingMergeTree(version, is_deleted)`.
//!
//! The output has the members of the stream's `after` tuple. A delete takes them from `before`, and a
//! tombstone from the stream's key columns of the same names.

mod placeholder;

use placeholder::Placeholder;
use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Kind, Outcome, Output, Plan, Reject, Rows, View,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// A column that grows with each change of a key. The default is `_offset`.
    version: Option<String>,
    /// The connector's `unavailable.value.placeholder`. An empty one is never looked for.
    placeholder: Option<String>,
}

const OP: usize = 0;
const TOMBSTONE: usize = 1;
const VERSION: usize = 2;

/// A column of the table: its place in the output, and the places in the input that can fill it.
struct Member {
    output: usize,
    after: usize,
    before: Option<usize>,
    key: Option<usize>,
}

struct Changes {
    members: Vec<Member>,
    computed: Vec<Field>,
    /// The column, if the config names one.
    version: Option<String>,
    placeholder: Placeholder,
}

impl Changes {
    /// Why a row would not do to the table what its event did to the source, if so.
    fn fault(&self, given: &[Column], row: usize, is_deleted: bool) -> Option<String> {
        let is_tombstone = given[TOMBSTONE].boolean(row);
        if let Some(version) = &self.version {
            // A tombstone has no value, so a column that comes from the value is zero.
            let is_zero = given[VERSION].fixed::<8>(row) == [0; 8];
            if is_tombstone && (is_zero || given[VERSION].is_null(row)) {
                return Some(format!(
                    "a tombstone has no {version:?}, so it cannot replace its key's row; remove `version`, \
                     or set tombstones = false, since the delete event before it does the work"
                ));
            }
            // A snapshot's row is older than any change, so zero serves it.
            if given[VERSION].is_null(row) && given[OP].text(row) != "r" {
                return Some(format!(
                    "its {version:?} is null, so it cannot replace its key's row; check the column's `path`"
                ));
            }
        }
        if is_deleted {
            return None;
        }
        let is_unavailable = |member: &&Member| {
            self.placeholder
                .is_in(&self.computed[member.output..], &given[member.after..], row)
        };
        let member = self.members.iter().find(is_unavailable)?;
        Some(format!(
            "after.{} is Debezium's placeholder for a large value that did not change; \
             set REPLICA IDENTITY FULL on the source table, or leave the member out",
            self.computed[member.output].name
        ))
    }
}

/// Appends fields to a schema, and returns their place.
fn append(schema: &mut Vec<Field>, fields: &[Field]) -> usize {
    schema.extend_from_slice(fields);
    schema.len() - fields.len()
}

impl View for Changes {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let Config {
            version,
            placeholder,
        } = raw::config(config)?;
        let tuple = |name: &str| {
            let found = raw::find(source, name)
                .ok()
                .filter(|fields| matches!(fields[0].kind, Kind::Struct(_)));
            found.ok_or_else(|| {
                format!("declare the column `{name} Tuple(id UInt64, …)`, with the row's columns")
            })
        };
        let (after, before) = (raw::as_bytes(tuple("after")?), tuple("before")?);
        let mut reads = vec![
            Field::new("op", Kind::Text),
            Field::new("_tombstone", Kind::Boolean),
            Field {
                nullable: true,
                ..Field::new(version.as_deref().unwrap_or("_offset"), Kind::Uint(64))
            },
        ];
        let first = append(&mut reads, &after);
        let mut members = Vec::new();
        for at in raw::children(&after) {
            let fields = raw::subtree(&after[at..]);
            let name = &fields[0].name;
            let in_before = raw::children(before)
                .any(|at| before[at].name == *name)
                .then(|| {
                    reads.push(Field::new("before", Kind::Struct(1)));
                    append(&mut reads, fields)
                });
            let key = raw::find(source, name)
                .is_ok()
                .then(|| append(&mut reads, fields));
            members.push(Member {
                output: at - 1,
                after: first + at,
                before: in_before,
                key,
            });
        }
        if members.iter().all(|member| member.before.is_none()) {
            return Err("`before` needs the members of `after` that make the table's key".into());
        }
        let added = [
            Field::new("version", Kind::Uint(64)),
            Field::new("is_deleted", Kind::Uint(8)),
        ];
        let computed = [&after[1..], &added].concat();
        let outputs = vec![Output {
            name: "changes".into(),
            computed: computed.clone(),
            copied: Vec::new(),
        }];
        let view = Self {
            members,
            computed,
            version: version.filter(|name| name != "_offset"),
            placeholder: Placeholder::new(placeholder),
        };
        Ok((view, Plan { reads, outputs }))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut columns = vec![Column::default(); self.computed.len()];
        let (mut origins, mut rejects, given) = (Vec::new(), Vec::new(), &input.columns);
        for row in 0..input.len as usize {
            let (place, deleted): (fn(&Member) -> Option<usize>, _) = match given[OP].text(row) {
                // Without key columns it names no row, and the delete event before it has done the work.
                _ if given[TOMBSTONE].boolean(row)
                    && self.members.iter().all(|each| each.key.is_none()) =>
                {
                    continue;
                }
                _ if given[TOMBSTONE].boolean(row) => (|member| member.key, true),
                "c" | "r" | "u" => (|member| Some(member.after), false),
                "d" => (|member| member.before, true),
                "m" => continue,
                other => {
                    let cure = if other == "t" {
                        "truncate the table yourself"
                    } else {
                        "check the column's `path`"
                    };
                    rejects.push(Reject {
                        row: row as u32,
                        reason: format!("op {other:?} changes no row; {cure}"),
                    });
                    continue;
                }
            };
            if let Some(reason) = self.fault(given, row, deleted) {
                rejects.push(Reject {
                    row: row as u32,
                    reason,
                });
                continue;
            }
            for member in &self.members {
                // In a delete, `after` is null and so holds the defaults.
                let (from, to) = (place(member).unwrap_or(member.after), member.output);
                raw::copy_row(
                    &self.computed[to..],
                    &given[from..],
                    row,
                    &mut columns[to..],
                );
            }
            let [.., version, is_deleted] = &mut columns[..] else {
                unreachable!()
            };
            version.push_fixed(&given[VERSION].fixed::<8>(row));
            is_deleted.push_fixed(&[deleted.into()]);
            origins.push(row as u32);
        }
        Ok(Outcome {
            outputs: vec![Rows::new(origins.len(), columns, Some(origins))],
            rejects,
        })
    }
}

weirhouse_sdk::export!(Changes);

#[cfg(test)]
mod tests {
    use super::*;

    /// What comes of a tombstone with the key 7.
    fn tombstone(config: &str, version: u64) -> Outcome {
        let id = Field::new("id", Kind::Uint(8));
        let tuple = |name| Field::new(name, Kind::Struct(1));
        let source = [tuple("before"), id.clone(), tuple("after"), id.clone(), id];
        let (view, plan) = Changes::configure(config, &source).unwrap();
        let mut columns = vec![Column::default(); plan.reads.len()];
        columns[OP].push_bytes(b"");
        columns[TOMBSTONE].push_boolean(true);
        columns[VERSION].push_fixed(&version.to_le_bytes());
        columns.last_mut().unwrap().push_fixed(&[7]);
        view.transform(Batch { len: 1, columns }).unwrap()
    }

    #[test]
    fn a_tombstone_deletes_the_row_of_its_key() {
        let outcome = tombstone("{}", 9);
        let row: Vec<u8> = outcome.outputs[0]
            .computed
            .columns
            .iter()
            .map(|column| column.values[0])
            .collect();
        assert_eq!(row, [7, 9, 1]);
    }

    #[test]
    fn only_a_snapshots_row_may_have_a_null_version() {
        let id = Field::new("id", Kind::Uint(8));
        let tuple = |name| Field::new(name, Kind::Struct(1));
        let source = [tuple("before"), id.clone(), tuple("after"), id];
        let (view, plan) = Changes::configure(r#"{"version":"lsn"}"#, &source).unwrap();
        let mut columns = vec![Column::default(); plan.reads.len()];
        for op in [b"r", b"d"] {
            columns[OP].push_bytes(op);
            columns[TOMBSTONE].push_boolean(false);
            columns[VERSION].push_fixed(&[0; 8]);
            columns[VERSION].make_last_null();
            columns[view.members[0].after].push_fixed(&[7]);
        }
        let outcome = view.transform(Batch { len: 2, columns }).unwrap();
        assert_eq!(
            Vec::from_iter(outcome.rejects.iter().map(|reject| reject.row)),
            [1]
        );
    }

    #[test]
    fn a_tombstone_that_lacks_the_version_is_rejected() {
        let outcome = tombstone(r#"{"version":"lsn"}"#, 0);
        assert!(
            outcome.rejects[0]
                .reason
                .contains("a tombstone has no \"lsn\"")
        );
        assert!(
            tombstone(r#"{"version":"_timestamp_ms"}"#, 5)
                .rejects
                .is_empty()
        );
        assert!(tombstone("{}", 0).rejects.is_empty());
    }
}
