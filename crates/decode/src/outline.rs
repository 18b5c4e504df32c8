//! Compares a schema with the columns, before any message is read.

use crate::SpecError;
use crate::plan::Plan;
use crate::route::{Match, Route};

/// What a path can find inside a value.
pub(crate) enum Inside<'a, Node> {
    Fields(Vec<(&'a str, Node)>),
    /// As in a map.
    AnyKey,
    Nothing,
}

pub(crate) trait Outline {
    type Node: Copy;

    fn inside(&self, node: Self::Node) -> Inside<'_, Self::Node>;
}

/// For each column, whether a value of this node can have something for it.
fn named_columns<Schema: Outline>(schema: &Schema, node: Schema::Node, plan: &Plan) -> Vec<bool> {
    let mut is_named = vec![false; plan.fields.len()];
    mark(schema, node, &plan.route, &mut is_named);
    is_named
}

fn mark<Schema: Outline>(
    schema: &Schema,
    node: Schema::Node,
    route: &Route,
    is_named: &mut [bool],
) {
    for target in &route.targets {
        is_named[target.column] = true;
    }
    let undecided = match schema.inside(node) {
        Inside::AnyKey => &route.columns,
        // Arrays, and JSON in a string, are left to each message.
        Inside::Nothing => &route.own_columns,
        Inside::Fields(fields) => {
            for (name, field) in fields {
                if let Match::Exact(key) | Match::OtherCase(key) = route.find(name.as_bytes()) {
                    mark(schema, field, &route.keys[key].route, is_named);
                }
            }
            return;
        }
    };
    for column in undecided {
        is_named[*column] = true;
    }
}

/// For a schema that every message has: a column that it can never fill would be stored as zeros.
pub(crate) fn ensure_columns_are_named<Schema: Outline>(
    schema: &Schema,
    node: Schema::Node,
    plan: &Plan,
) -> Result<(), SpecError> {
    let Some(field) = plan.first_missed(&named_columns(schema, node, plan)) else {
        return Ok(());
    };
    let cause = format!(
        "the column {:?} names no field of the schema; mend its name or `path`, or set required = false for it",
        field.name
    );
    Err(SpecError::new(&["columns"], cause))
}

/// Where the config does not say which of a schema's types the columns are for, it is the first that has them all.
pub(crate) fn type_with_all_columns<'a, Schema: Outline>(
    schema: &Schema,
    types: &[(&'a str, Schema::Node)],
    plan: &Plan,
) -> Option<&'a str> {
    let has_all = |node: Schema::Node| !named_columns(schema, node, plan).contains(&false);
    types
        .iter()
        .find(|(_, node)| has_all(*node))
        .map(|(name, _)| *name)
}

/// Why a message of this type is not stored, if the columns are for `meant` and it would leave a false zero in one.
///
/// An older version of the same type may lack columns.
pub(crate) fn lacks_columns_of<Schema: Outline>(
    schema: &Schema,
    (name, node): (&str, Schema::Node),
    meant: &str,
    plan: &Plan,
) -> Option<String> {
    if unqualified(name) == unqualified(meant) {
        return None;
    }
    let field = plan.first_missed(&named_columns(schema, node, plan))?;
    Some(format!(
        "it is a {name}, which has no field for the column {:?}, and the columns are those of {meant}; \
         make the column Nullable, or give that type a stream of its own",
        field.name
    ))
}

pub(crate) fn other_type(found: &str, wanted: &str) -> String {
    format!(
        "it is a {found}, and the stream reads {wanted}; give that type a stream of its own, with `message`, or set lenient = true"
    )
}

/// A type's name without its namespace or package.
pub(crate) fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
