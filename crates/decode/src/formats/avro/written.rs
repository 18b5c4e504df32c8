//! An Avro schema as its writer had it, with no reader's schema and no columns.

use std::collections::HashSet;

use weirhouse_types::Field;

use super::columns;
use super::container::Container;
use super::error::{EncodingError, invalid};
use super::logical::Logical;
use super::parse::parse;
use super::read::read_value;
use super::schema::{Node, NodeId, Schema};
use crate::document::tape::Tape;
use crate::formats::written::MAX_IMPLIED_TYPES;
use crate::reject::Outcome;
use crate::spec::SchemaFile;
use crate::spec::compile_error::CompileError;

pub(crate) struct AvroWriter {
    schema: Schema,
}

impl AvroWriter {
    pub(crate) fn new(files: &[SchemaFile]) -> Result<Self, CompileError> {
        let schema = parse(files)?;
        Ok(Self { schema })
    }

    /// Has dates, times and decimals read as the numbers and the bytes that were written.
    ///
    /// Those in a union of several types keep their meaning, since JSON would not show which type a value has.
    pub(crate) fn forget_logical_types(&mut self) {
        let mut seen = HashSet::new();
        let mut pending = vec![self.schema.root()];
        while let Some(node) = pending.pop() {
            if !seen.insert(node) {
                continue;
            }
            match &mut self.schema[node] {
                Node::Int(logical) | Node::Long(logical) => *logical = Logical::None,
                Node::Bytes(logical @ (Logical::Decimal { .. } | Logical::DecimalWithBadScale)) => {
                    *logical = Logical::None
                }
                _ => pending.extend(self.typed_children(node)),
            }
        }
    }

    /// The columns that its record implies. There are none for another type, or for a record that is too large.
    pub(crate) fn implied_columns(&self) -> Vec<Field> {
        if self.is_too_large() || !columns::are_fields_of_record(&self.schema) {
            return Vec::new();
        }
        columns::implied(&self.schema)
    }

    /// Adds the value of bytes that are exactly one datum.
    pub(crate) fn read<'a>(&'a self, mut bytes: &'a [u8], tape: &mut Tape<'a>) -> Outcome {
        read_value(&self.schema, self.schema.root(), &mut bytes, tape, 0)?;
        match bytes.len() {
            0 => Ok(()),
            count => Err(invalid(EncodingError::LeftOver { count })),
        }
    }

    /// The nodes inside this one that have a type of their own in a column.
    fn typed_children(&self, node: NodeId) -> Vec<NodeId> {
        match &self.schema[node] {
            Node::Array(child) | Node::Map(child) => vec![*child],
            Node::Record { fields, .. } => fields.iter().map(|field| field.node).collect(),
            Node::Union(branches) => {
                let mut values = branches.clone();
                values.retain(|branch| !matches!(self.schema[*branch], Node::Null));
                if values.len() > 1 {
                    return Vec::new();
                }
                values
            }
            _ => Vec::new(),
        }
    }

    /// A record is spelt out wherever it is used, so a short schema can imply millions of types.
    fn is_too_large(&self) -> bool {
        let mut types_left = MAX_IMPLIED_TYPES;
        !self.fits(self.schema.root(), &mut Vec::new(), &mut types_left)
    }

    fn fits(&self, node: NodeId, ancestors: &mut Vec<NodeId>, types_left: &mut usize) -> bool {
        /// No column's type is deeper than this.
        const MAX_DEPTH: usize = 20;

        if *types_left == 0 {
            return false;
        }
        *types_left -= 1;
        if ancestors.contains(&node) || ancestors.len() > MAX_DEPTH {
            return true;
        }

        ancestors.push(node);
        for child in self.typed_children(node) {
            if !self.fits(child, ancestors, types_left) {
                return false;
            }
        }
        ancestors.pop();
        true
    }
}

/// The text of the schema that a message brings, if it is a container file.
pub(crate) fn container_schema(message: &[u8]) -> Option<&[u8]> {
    match Container::open(message) {
        Ok(Some(container)) => Some(container.schema_text()),
        Ok(None) | Err(_) => None,
    }
}
