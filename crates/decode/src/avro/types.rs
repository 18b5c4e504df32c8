//! The columns that an Avro schema implies.

use weirhouse_types::{Field, Type};

use super::schema::{Logical, Node, Schema};

const MAX_DEPTH: usize = 16;

impl Schema {
    /// A record's fields, or else one column for the whole value.
    pub(super) fn columns(&self) -> Vec<Field> {
        match self.ty(self.root, &mut Vec::new()) {
            Type::Tuple(fields) => fields.to_vec(),
            other => vec![Field::new("value", other)],
        }
    }

    /// Whether [`Schema::columns`] are a record's fields.
    pub(super) fn has_columns_of_record(&self) -> bool {
        matches!(self.ty(self.root, &mut Vec::new()), Type::Tuple(_))
    }

    /// What has no type of its own, such as a record inside itself, is a String of JSON.
    fn ty(&self, node: usize, above: &mut Vec<usize>) -> Type {
        if above.contains(&node) || above.len() > MAX_DEPTH {
            return Type::String;
        }
        above.push(node);
        let ty = match &self.nodes[node] {
            Node::Null => Type::String.nullable(),
            Node::Boolean => Type::Bool,
            Node::Int(Logical::Date) => Type::Date32,
            Node::Int(Logical::Time(3)) => Type::TimeCount(3),
            Node::Int(_) => Type::Int(32),
            Node::Long(Logical::Timestamp(digits) | Logical::LocalTimestamp(digits)) => {
                Type::DateTime64(*digits, None)
            }
            Node::Long(Logical::Time(digits @ 4..)) => Type::TimeCount(*digits),
            Node::Long(_) => Type::Int(64),
            Node::Float => Type::Float(32),
            Node::Double => Type::Float(64),
            Node::Bytes(Logical::Decimal(precision @ 1..=76, scale))
            | Node::Fixed(_, Logical::Decimal(precision @ 1..=76, scale))
                if scale <= precision =>
            {
                Type::Decimal(*precision, *scale)
            }
            Node::String(Logical::Uuid) | Node::Fixed(16, Logical::Uuid) => Type::Uuid,
            Node::Fixed(size @ 1..=256, Logical::None | Logical::Bits) => {
                Type::FixedString(*size as u32)
            }
            Node::Enum { .. } => Type::LowCardinality(Type::String.into()),
            Node::Array(item) => Type::array(self.ty(*item, above)),
            Node::Map(item) => Type::map(Type::String, self.ty(*item, above)),
            Node::Union(branches) => self.union_type(branches, above),
            Node::Record { fields, .. } if !fields.is_empty() => {
                let members = fields
                    .iter()
                    .map(|field| Field::new(&field.name, self.ty(field.node, above)));
                Type::Tuple(members.collect())
            }
            _ => Type::String,
        };
        above.pop();
        ty
    }

    fn union_type(&self, branches: &[usize], above: &mut Vec<usize>) -> Type {
        let values = Vec::from_iter(
            branches
                .iter()
                .filter(|branch| !matches!(self.nodes[**branch], Node::Null)),
        );
        let ty = match values[..] {
            [only] => self.ty(*only, above),
            _ => Type::String,
        };
        if values.len() < branches.len() && ty.can_be_nullable() {
            ty.nullable()
        } else {
            ty
        }
    }
}
