//! Decides which columns to read, and notes where each one lies in a batch.
//!
//! The input starts with three fixed columns, and all of `after`. Then, for each member of `after`,
//! come the member of `before` and the key column that have its name, where the stream has them.

use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Field, Kind};

// The indexes of the fixed input columns.
pub(crate) const OP: usize = 0;
pub(crate) const TOMBSTONE: usize = 1;
pub(crate) const VERSION: usize = 2;

/// A member of `after`, and so a column of the table.
pub(crate) struct Member {
    /// Its index in the output.
    pub(crate) output: usize,
    /// Its index in the input.
    pub(crate) after: usize,
    /// The index in the input of the same member of `before`.
    pub(crate) before: Option<usize>,
    /// The index in the input of the key column of the same name.
    pub(crate) key: Option<usize>,
}

pub(crate) struct Layout {
    /// The input's schema.
    pub(crate) reads: Vec<Field>,
    /// The members' fields, with which the output's schema starts.
    pub(crate) member_fields: Vec<Field>,
    pub(crate) members: Vec<Member>,
}

impl Layout {
    pub(crate) fn new(source: &[Field], version_column: &str) -> Result<Self, Error> {
        let after = raw::as_bytes(find_tuple(source, "after")?);
        let before = find_tuple(source, "before")?;

        let mut reads = vec![
            Field::new("op", Kind::Text),
            Field::new("_tombstone", Kind::Boolean),
            Field {
                nullable: true,
                ..Field::new(version_column, Kind::Uint(64))
            },
        ];
        let after_start = append(&mut reads, &after);

        let mut members = Vec::new();
        for index in raw::children(&after) {
            let fields = raw::subtree(&after[index..]);
            let name = &fields[0].name;
            let mut member = Member {
                // The output has no field for the tuple itself.
                output: index - 1,
                after: after_start + index,
                before: None,
                key: None,
            };

            // Both are read with the fields from `after`, so that the host converts them to one type.
            if has_member(before, name) {
                reads.push(Field::new("before", Kind::Struct(1)));
                member.before = Some(append(&mut reads, fields));
            }
            if raw::find(source, name).is_ok() {
                member.key = Some(append(&mut reads, fields));
            }
            members.push(member);
        }

        if members.iter().all(|member| member.before.is_none()) {
            return Err("`before` needs the members of `after` that make the table's key".into());
        }
        Ok(Self {
            reads,
            member_fields: after[1..].to_vec(),
            members,
        })
    }
}

pub(crate) fn find_tuple<'a>(source: &'a [Field], name: &str) -> Result<&'a [Field], Error> {
    match raw::find(source, name) {
        Ok(fields) if matches!(fields[0].kind, Kind::Struct(_)) => Ok(fields),
        _ => Err(Error(format!(
            "declare the column `{name} Tuple(id UInt64, …)`, with the row's columns"
        ))),
    }
}

pub(crate) fn has_member(tuple: &[Field], name: &str) -> bool {
    raw::children(tuple).any(|member| tuple[member].name == name)
}

/// Appends fields to a schema, and returns the index of the first.
fn append(schema: &mut Vec<Field>, fields: &[Field]) -> usize {
    let start = schema.len();
    schema.extend_from_slice(fields);
    start
}
