//! Finds which columns a schema's type can fill, before any message of that type is read.
//!
//! A column that a type never fills would be stored as zeros, which look like real values.

use super::route::Route;
use super::routing::Plan;
use crate::spec::error::{SpecError, SpecErrorKind};

/// As much of a schema as is needed to follow a path through it.
pub(crate) trait SchemaOutline {
    /// One of the schema's types.
    type Node: Copy;

    fn contents(&self, node: Self::Node) -> Contents<'_, Self::Node>;
}

/// What a path can find inside a value.
pub(crate) enum Contents<'a, Node> {
    Fields(Vec<NamedNode<'a, Node>>),
    /// As in a map.
    AnyKey,
    NoKeys,
}

/// A type with its full name, or a field's type with the field's name.
#[derive(Clone, Copy)]
pub(crate) struct NamedNode<'a, Node> {
    pub name: &'a str,
    pub node: Node,
}

/// Why every message of some type is rejected.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum MessageTypeError {
    /// The stream reads only the types in `wanted`.
    #[error(
        "it is a {written}, and the stream reads {}; \
         give that type a stream of its own, with `message`, or set lenient = true",
        .wanted.join(" or ")
    )]
    NotRead {
        written: String,
        wanted: Vec<String>,
    },
    #[error(
        "it is a {written}, which has no field for the column {column:?}, \
         and the columns are those of {meant}; \
         make the column Nullable, or give that type a stream of its own"
    )]
    LacksColumn {
        written: String,
        column: String,
        meant: String,
    },
}

impl MessageTypeError {
    pub(crate) fn not_read(written: &str, wanted: &[&str]) -> Self {
        Self::NotRead {
            written: written.into(),
            wanted: wanted.iter().map(ToString::to_string).collect(),
        }
    }
}

/// Checks the type that every message of a stream has.
pub(crate) fn ensure_columns_are_covered<Schema: SchemaOutline>(
    schema: &Schema,
    node: Schema::Node,
    plan: &Plan,
) -> Result<(), SpecError> {
    let is_covered = covered_columns(schema, node, plan);
    let Some(column) = plan.first_missed(&is_covered) else {
        return Ok(());
    };
    let kind = SpecErrorKind::ColumnNotInSchema {
        column: column.into(),
    };
    Err(SpecError::new(&["columns"], kind))
}

/// The name of the first type that covers every column. Where the config does not say which of a
/// schema's types the columns are meant for, it is this one.
pub(crate) fn type_with_all_columns<'a, Schema: SchemaOutline>(
    schema: &Schema,
    types: &[NamedNode<'a, Schema::Node>],
    plan: &Plan,
) -> Option<&'a str> {
    for candidate in types {
        let is_covered = covered_columns(schema, candidate.node, plan);
        if !is_covered.contains(&false) {
            return Some(candidate.name);
        }
    }
    None
}

/// Why a message of the type `written` is rejected, if the columns are meant for the type `meant`
/// and it would leave a false zero in one. An older version of the same type may lack columns.
pub(crate) fn missing_column_error<Schema: SchemaOutline>(
    schema: &Schema,
    written: NamedNode<'_, Schema::Node>,
    meant: &str,
    plan: &Plan,
) -> Option<MessageTypeError> {
    if is_same_type(written.name, meant) {
        return None;
    }
    let is_covered = covered_columns(schema, written.node, plan);
    let column = plan.first_missed(&is_covered)?;
    Some(MessageTypeError::LacksColumn {
        written: written.name.into(),
        column: column.into(),
        meant: meant.into(),
    })
}

/// Whether two names are of one type. Namespaces and packages do not count.
pub(crate) fn is_same_type(left: &str, right: &str) -> bool {
    unqualified(left) == unqualified(right)
}

/// A type's name without its namespace or package.
pub(crate) fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// For each column, whether a value of this type can have something for it.
fn covered_columns<Schema: SchemaOutline>(
    schema: &Schema,
    node: Schema::Node,
    plan: &Plan,
) -> Vec<bool> {
    let mut is_covered = vec![false; plan.fields().len()];
    mark_covered(schema, node, plan.route(), &mut is_covered);
    is_covered
}

/// Walks the schema and the routes side by side. A column of which the schema cannot tell is covered.
fn mark_covered<Schema: SchemaOutline>(
    schema: &Schema,
    node: Schema::Node,
    route: &Route,
    is_covered: &mut [bool],
) {
    for target in route.targets() {
        is_covered[target.column] = true;
    }

    match schema.contents(node) {
        Contents::Fields(fields) => {
            for field in fields {
                if let Some(below) = route.below_key(field.name) {
                    mark_covered(schema, field.node, below, is_covered);
                }
            }
        }
        Contents::AnyKey => {
            for column in route.columns() {
                is_covered[*column] = true;
            }
        }
        // Arrays, and JSON in a string, are left to each message.
        Contents::NoKeys => {
            for column in route.primary_columns() {
                is_covered[*column] = true;
            }
        }
    }
}
