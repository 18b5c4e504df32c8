//! Encodes a field's default, so that it is read as any other value is.

use serde_json::Value as Json;

use super::schema::{Node, Schema};

const MAX_DEPTH: usize = 16;
/// Records whose defaults are records can double at each level.
const MAX_VALUES: usize = 100_000;

fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// A schema spells each byte as the character of that number.
fn bytes_of(json: &Json) -> Option<Vec<u8>> {
    json.as_str()?
        .chars()
        .map(|char| u8::try_from(char).ok())
        .collect()
}

/// JSON has no NaN and no infinity, so a schema spells them as strings.
fn float(json: &Json) -> Option<f64> {
    let of_text = || {
        json.as_str()?
            .parse()
            .ok()
            .filter(|number: &f64| !number.is_finite())
    };
    json.as_f64().or_else(of_text)
}

/// `None` if the default is not of the node's type.
pub(super) fn encode(schema: &Schema, node: usize, default: &Json) -> Option<Vec<u8>> {
    let mut encoder = Encoder {
        schema,
        out: Vec::new(),
        values_left: MAX_VALUES,
    };
    encoder.value(node, default, 0)?;
    Some(encoder.out)
}

struct Encoder<'a> {
    schema: &'a Schema,
    out: Vec<u8>,
    values_left: usize,
}

impl Encoder<'_> {
    fn value(&mut self, node: usize, json: &Json, depth: usize) -> Option<()> {
        self.values_left = self.values_left.checked_sub(1)?;
        if depth >= MAX_DEPTH {
            return None;
        }
        let out = &mut self.out;
        match &self.schema.nodes[node] {
            Node::Null => json.as_null()?,
            Node::Boolean => out.push(json.as_bool()?.into()),
            Node::Int(_) | Node::Long(_) => write_long(json.as_i64()?, out),
            Node::Float => out.extend((float(json)? as f32).to_le_bytes()),
            Node::Double => out.extend(float(json)?.to_le_bytes()),
            Node::Bytes(_) => write_sized(&bytes_of(json)?, out),
            Node::String(_) => write_sized(json.as_str()?.as_bytes(), out),
            Node::Fixed(size, _) => {
                out.extend(bytes_of(json).filter(|bytes| bytes.len() == *size)?)
            }
            Node::Enum { symbols, .. } => write_long(
                symbols.iter().position(|symbol| json == symbol)? as i64,
                out,
            ),
            Node::VariableScaleDecimal => {
                write_long(json["scale"].as_i64()?, out);
                write_sized(&bytes_of(&json["value"])?, out);
            }
            Node::Array(item) => {
                for value in json.as_array()? {
                    write_long(1, &mut self.out);
                    self.value(*item, value, depth + 1)?;
                }
                self.out.push(0);
            }
            Node::Map(item) => {
                for (key, value) in json.as_object()? {
                    write_long(1, &mut self.out);
                    write_sized(key.as_bytes(), &mut self.out);
                    self.value(*item, value, depth + 1)?;
                }
                self.out.push(0);
            }
            Node::Union(branches) => self.first_branch_that_fits(branches, json, depth)?,
            Node::Record { fields, .. } => {
                let given = json.as_object()?;
                for field in fields {
                    self.value(
                        field.node,
                        given.get(&field.name).or(field.default.as_ref())?,
                        depth + 1,
                    )?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn first_branch_that_fits(
        &mut self,
        branches: &[usize],
        json: &Json,
        depth: usize,
    ) -> Option<()> {
        let start = self.out.len();
        for (index, branch) in (0..).zip(branches) {
            self.out.truncate(start);
            write_long(index, &mut self.out);
            if self.value(*branch, json, depth + 1).is_some() {
                return Some(());
            }
        }
        None
    }
}
