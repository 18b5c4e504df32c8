//! Encodes a field's default, so that it is read as any other value is.

use serde_json::Value as Json;

use super::schema::{Node, NodeId, RecordField, Schema};
use crate::document::bytes::{encode_zigzag, write_varint};

const MAX_DEFAULT_DEPTH: usize = 16;
/// Records whose defaults are records can double at each level.
const MAX_VALUES: usize = 100_000;

/// `None` if the default is not of the node's type, or is too large.
pub(super) fn encode(schema: &Schema, node: NodeId, default: &Json) -> Option<Vec<u8>> {
    let mut encoder = Encoder {
        schema,
        out: Vec::new(),
        values_left: MAX_VALUES,
    };
    encoder.write_value(node, default, 0)?;
    Some(encoder.out)
}

/// Its methods give `None` where [`encode`] does.
struct Encoder<'a> {
    schema: &'a Schema,
    out: Vec<u8>,
    values_left: usize,
}

impl Encoder<'_> {
    fn write_value(&mut self, node: NodeId, json: &Json, depth: usize) -> Option<()> {
        self.values_left = self.values_left.checked_sub(1)?;
        if depth >= MAX_DEFAULT_DEPTH {
            return None;
        }

        match &self.schema[node] {
            Node::Null => json.as_null()?,
            Node::Boolean => self.out.push(json.as_bool()?.into()),
            Node::Int(_) | Node::Long(_) => self.write_long(json.as_i64()?),
            Node::Float => self.out.extend((as_float(json)? as f32).to_le_bytes()),
            Node::Double => self.out.extend(as_float(json)?.to_le_bytes()),
            Node::Bytes(_) => self.write_sized(&as_bytes(json)?),
            Node::String(_) => self.write_sized(json.as_str()?.as_bytes()),
            Node::Fixed { size, .. } => {
                let bytes = as_bytes(json)?;
                if bytes.len() != *size {
                    return None;
                }
                self.out.extend(bytes);
            }
            Node::Enum { symbols, .. } => {
                let index = symbols.iter().position(|symbol| json == symbol)?;
                self.write_long(index as i64);
            }
            Node::VariableScaleDecimal => {
                self.write_long(json["scale"].as_i64()?);
                self.write_sized(&as_bytes(&json["value"])?);
            }
            Node::Array(item) => self.write_array(*item, json, depth + 1)?,
            Node::Map(value) => self.write_map(*value, json, depth + 1)?,
            Node::Union(branches) => self.write_union(branches, json, depth + 1)?,
            Node::Record { fields, .. } => self.write_record(fields, json, depth + 1)?,
            _ => return None,
        }
        Some(())
    }

    /// Writes each item as a block of one, and then the empty block that ends them.
    fn write_array(&mut self, node: NodeId, json: &Json, depth: usize) -> Option<()> {
        for item in json.as_array()? {
            self.write_long(1);
            self.write_value(node, item, depth)?;
        }
        self.write_long(0);
        Some(())
    }

    fn write_map(&mut self, node: NodeId, json: &Json, depth: usize) -> Option<()> {
        for (key, value) in json.as_object()? {
            self.write_long(1);
            self.write_sized(key.as_bytes());
            self.write_value(node, value, depth)?;
        }
        self.write_long(0);
        Some(())
    }

    /// Writes the first branch that the value fits.
    fn write_union(&mut self, branches: &[NodeId], json: &Json, depth: usize) -> Option<()> {
        let start = self.out.len();
        for (index, branch) in (0..).zip(branches) {
            self.write_long(index);
            if self.write_value(*branch, json, depth).is_some() {
                return Some(());
            }
            self.out.truncate(start);
        }
        None
    }

    /// A field that the value leaves out has its own default.
    fn write_record(&mut self, fields: &[RecordField], json: &Json, depth: usize) -> Option<()> {
        let given = json.as_object()?;
        for field in fields {
            let value = given.get(&field.name).or(field.default.as_ref())?;
            self.write_value(field.node, value, depth)?;
        }
        Some(())
    }

    fn write_long(&mut self, number: i64) {
        write_varint(encode_zigzag(number), &mut self.out);
    }

    fn write_sized(&mut self, bytes: &[u8]) {
        self.write_long(bytes.len() as i64);
        self.out.extend_from_slice(bytes);
    }
}

/// A schema spells each byte as the character of that number.
fn as_bytes(json: &Json) -> Option<Vec<u8>> {
    let characters = json.as_str()?.chars();
    characters
        .map(|character| u8::try_from(character).ok())
        .collect()
}

/// JSON has no NaN and no infinity, so a schema spells those, and only those, as strings.
fn as_float(json: &Json) -> Option<f64> {
    let Some(text) = json.as_str() else {
        return json.as_f64();
    };
    match text.parse::<f64>() {
        Ok(number) if !number.is_finite() => Some(number),
        _ => None,
    }
}
