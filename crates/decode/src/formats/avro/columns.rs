//! The columns that an Avro schema implies.

use weirhouse_types::{Field, Type};

use super::logical::{Logical, MAX_PRECISION};
use super::schema::{Node, NodeId, Schema};
use crate::plan::coverage::{Contents, SchemaOutline};

/// A value that is inside more types than this is a String of JSON.
const MAX_TYPE_DEPTH: usize = 16;
/// A `fixed` that is larger than this is a String.
const MAX_FIXED_STRING: usize = 256;

/// A record's fields, or else one column for the whole value.
pub(super) fn implied(schema: &Schema) -> Vec<Field> {
    match root_type(schema) {
        Type::Tuple(fields) => fields.to_vec(),
        other => vec![Field::new("value", other)],
    }
}

/// Whether the [`implied`] columns are a record's fields.
pub(super) fn are_fields_of_record(schema: &Schema) -> bool {
    matches!(root_type(schema), Type::Tuple(_))
}

/// Whether a stream's only declared column stands for the whole message.
///
/// A map or a union of records is an object, like a record, and columns take its members. But a lone
/// column that can hold an object, and that names no member, is meant for all of it.
pub(super) fn is_meant_for_whole_message(schema: &Schema, column: &Field) -> bool {
    let ty = column.ty.bare();
    let holds_objects = matches!(ty, Type::Map(_) | Type::Json(_) | Type::Dynamic(_));
    if let Node::Map(value) = schema[schema.root()] {
        return holds_objects && matches!(schema.contents(value), Contents::NoKeys);
    }

    let Contents::Fields(fields) = schema.contents(schema.root()) else {
        return false;
    };
    let first_key = column.name.split('.').next().unwrap_or_default();
    let names_a_field = fields
        .iter()
        .any(|field| field.name.eq_ignore_ascii_case(first_key));
    schema.has_several_records(schema.root())
        && (holds_objects || *ty == Type::String)
        && !names_a_field
}

fn root_type(schema: &Schema) -> Type {
    type_of(schema, schema.root(), &mut Vec::new())
}

/// What has no type of its own, such as a record inside itself, is a String of JSON.
///
/// `ancestors` has the nodes that this one is inside.
fn type_of(schema: &Schema, node: NodeId, ancestors: &mut Vec<NodeId>) -> Type {
    if ancestors.contains(&node) || ancestors.len() > MAX_TYPE_DEPTH {
        return Type::String;
    }

    ancestors.push(node);
    let ty = match &schema[node] {
        Node::Array(item) => Type::array(type_of(schema, *item, ancestors)),
        Node::Map(value) => Type::map(Type::String, type_of(schema, *value, ancestors)),
        Node::Union(branches) => union_type(schema, branches, ancestors),
        Node::Record { fields, .. } if !fields.is_empty() => {
            let members = fields
                .iter()
                .map(|field| Field::new(&field.name, type_of(schema, field.node, ancestors)));
            Type::Tuple(members.collect())
        }
        other => leaf_type(other),
    };
    ancestors.pop();
    ty
}

/// Only a union of one type, with or without null, has a type of its own.
fn union_type(schema: &Schema, branches: &[NodeId], ancestors: &mut Vec<NodeId>) -> Type {
    let mut values = branches.to_vec();
    values.retain(|branch| !matches!(schema[*branch], Node::Null));
    let has_null = values.len() < branches.len();

    let ty = match values[..] {
        [only] => type_of(schema, only, ancestors),
        _ => Type::String,
    };
    if has_null && ty.can_be_nullable() {
        ty.nullable()
    } else {
        ty
    }
}

fn leaf_type(node: &Node) -> Type {
    match *node {
        Node::Null => Type::String.nullable(),
        Node::Boolean => Type::Bool,
        Node::Int(Logical::Date) => Type::Date32,
        Node::Int(Logical::Time { digits: 3 }) => Type::TimeCount(3),
        Node::Int(_) => Type::Int(32),
        Node::Long(Logical::Timestamp { digits } | Logical::LocalTimestamp { digits }) => {
            Type::DateTime64(digits, None)
        }
        Node::Long(Logical::Time { digits }) if digits > 3 => Type::TimeCount(digits),
        Node::Long(_) => Type::Int(64),
        Node::Float => Type::Float(32),
        Node::Double => Type::Float(64),
        Node::String(Logical::Uuid) => Type::Uuid,
        Node::Bytes(logical) => decimal_type(logical).unwrap_or(Type::String),
        Node::Fixed { size, logical } => match (size, logical) {
            (16, Logical::Uuid) => Type::Uuid,
            (1..=MAX_FIXED_STRING, Logical::None | Logical::Bits) => Type::FixedString(size as u32),
            _ => decimal_type(logical).unwrap_or(Type::String),
        },
        Node::Enum { .. } => Type::LowCardinality(Type::String.into()),
        _ => Type::String,
    }
}

/// `None` unless it is a decimal that ClickHouse has a type for.
fn decimal_type(logical: Logical) -> Option<Type> {
    let Logical::Decimal { precision, scale } = logical else {
        return None;
    };
    if !(1..=MAX_PRECISION).contains(&precision) || scale > precision {
        return None;
    }
    Some(Type::Decimal(precision, scale))
}
