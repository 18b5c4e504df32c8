//! Avro schemas, parsed into a flat list of nodes so that a record can refer to itself.

use std::collections::HashMap;

use serde_json::Value as Json;
use weirhouse_types::{Field, Type};

use crate::SchemaFile;

pub(super) enum Node {
    Null,
    Boolean,
    Int(Logical),
    Long(Logical),
    Float,
    Double,
    Bytes(Logical),
    String(Logical),
    Fixed(usize, Logical),
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    /// Debezium's record of a scale and a decimal's digits.
    VariableScaleDecimal,
    Record {
        name: String,
        fields: Vec<RecordField>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logical {
    None,
    Date,
    /// Digits after the second, and whether it is a wall clock's time.
    Timestamp(u8, bool),
    Decimal(u8, u8),
    /// Bytes that hold a decimal's digits and then its scale.
    BigDecimal,
    Uuid,
    Duration,
}

#[derive(Clone)]
pub(super) struct RecordField {
    pub name: String,
    pub node: usize,
    aliases: Vec<String>,
    default: Option<Json>,
    /// Set for a field that only the reader's schema has: its default, encoded.
    pub constant: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Schema {
    pub nodes: Vec<Node>,
    pub root: usize,
}

fn logical(json: &Json) -> Logical {
    let number = |key: &str| {
        json[key]
            .as_u64()
            .and_then(|number| u8::try_from(number).ok())
    };
    let name = json["logicalType"]
        .as_str()
        .or(json["connect.name"].as_str())
        .unwrap_or_default();
    match name {
        "date" | "io.debezium.time.Date" => Logical::Date,
        "timestamp-millis" => Logical::Timestamp(3, false),
        "timestamp-micros" => Logical::Timestamp(6, false),
        "timestamp-nanos" => Logical::Timestamp(9, false),
        "local-timestamp-millis" | "io.debezium.time.Timestamp" => Logical::Timestamp(3, true),
        "local-timestamp-micros" | "io.debezium.time.MicroTimestamp" => Logical::Timestamp(6, true),
        "local-timestamp-nanos" | "io.debezium.time.NanoTimestamp" => Logical::Timestamp(9, true),
        "decimal" => Logical::Decimal(
            number("precision").unwrap_or(76),
            number("scale").unwrap_or(0),
        ),
        "big-decimal" => Logical::BigDecimal,
        "uuid" => Logical::Uuid,
        "duration" => Logical::Duration,
        _ => Logical::None,
    }
}

fn strings(json: &Json) -> Vec<String> {
    json.as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| item.as_str().map(String::from))
        .collect()
}

fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

impl Schema {
    /// The writer's schema. Its records gain the reader's names and defaults, so that old messages fill new columns.
    pub fn new(writer: &[SchemaFile], reader: &[SchemaFile]) -> Result<Self, String> {
        let mut schema = Self::default();
        schema.root = schema.add_files(writer)?;
        if !reader.is_empty() {
            let first = schema.nodes.len();
            let root = schema.add_files(reader)?;
            schema.resolve(first, root);
        }
        Ok(schema)
    }

    fn add_files(&mut self, files: &[SchemaFile]) -> Result<usize, String> {
        let (mut names, mut root) = (HashMap::new(), Err("there is no schema".to_owned()));
        for SchemaFile { name, text } in files.iter().skip(1).chain(files.first()) {
            let json = serde_json::from_str(text.trim_start_matches('\u{feff}'));
            let json = json.map_err(|error| format!("{name} is not an Avro schema: {error}"))?;
            root = Ok(self
                .add(&json, "", &mut names)
                .map_err(|cause| format!("{name}: {cause}"))?);
        }
        root
    }

    fn add(
        &mut self,
        json: &Json,
        space: &str,
        names: &mut HashMap<String, usize>,
    ) -> Result<usize, String> {
        let at = self.nodes.len();
        self.nodes.push(Node::Null);
        let kind = match (json, json.get("type")) {
            (Json::Array(branches), _) => {
                let branches = branches.iter().map(|branch| self.add(branch, space, names));
                self.nodes[at] = Node::Union(branches.collect::<Result<_, _>>()?);
                return Ok(at);
            }
            (Json::String(kind), _) | (_, Some(Json::String(kind))) => kind.as_str(),
            (_, Some(inner)) => return self.add(inner, space, names),
            _ => return Err("a schema has no \"type\"".into()),
        };
        let qualify = |name: &str, space: &str| match name.contains('.') || space.is_empty() {
            true => name.to_owned(),
            false => format!("{space}.{name}"),
        };
        let name = qualify(
            json["name"].as_str().unwrap_or_default(),
            json["namespace"].as_str().unwrap_or(space),
        );
        if json.is_object() && matches!(kind, "record" | "error" | "enum" | "fixed") {
            names.insert(name.clone(), at);
        }
        self.nodes[at] = match kind {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int(logical(json)),
            "long" => Node::Long(logical(json)),
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes(logical(json)),
            "string" => Node::String(logical(json)),
            "fixed" => Node::Fixed(
                json["size"].as_u64().ok_or("a fixed has no \"size\"")? as usize,
                logical(json),
            ),
            "enum" => Node::Enum(strings(&json["symbols"])),
            "array" => Node::Array(self.add(&json["items"], space, names)?),
            "map" => Node::Map(self.add(&json["values"], space, names)?),
            "record" if name.ends_with("io.debezium.data.VariableScaleDecimal") => {
                Node::VariableScaleDecimal
            }
            "record" | "error" => {
                let space = name.rsplit_once('.').map_or("", |(space, _)| space);
                let fields = json["fields"]
                    .as_array()
                    .ok_or("a record has no \"fields\"")?
                    .iter()
                    .map(|field| {
                        let name = field["name"]
                            .as_str()
                            .ok_or("a field has no \"name\"")?
                            .to_owned();
                        let node = self
                            .add(&field["type"], space, names)
                            .map_err(|cause| format!("field {name:?}: {cause}"))?;
                        let (aliases, default) =
                            (strings(&field["aliases"]), field.get("default").cloned());
                        Ok(RecordField {
                            name,
                            node,
                            aliases,
                            default,
                            constant: None,
                        })
                    });
                Node::Record {
                    fields: fields.collect::<Result<_, String>>()?,
                    name,
                }
            }
            other => {
                let named = names.get(&qualify(other, space)).or(names.get(other));
                return named
                    .copied()
                    .ok_or_else(|| format!("the type {other:?} is not defined"));
            }
        };
        Ok(at)
    }

    /// Nodes from `first` on are the reader's.
    fn resolve(&mut self, first: usize, reader_root: usize) {
        for at in 0..first {
            let Node::Record { name, fields } = &self.nodes[at] else {
                continue;
            };
            let twin =
                self.nodes
                    .iter()
                    .enumerate()
                    .skip(first)
                    .find_map(|(other, node)| match node {
                        Node::Record {
                            name: theirs,
                            fields,
                        } if theirs == name || (at, other) == (self.root, reader_root) => {
                            Some(fields)
                        }
                        _ => None,
                    });
            let (name, mut fields) = (name.clone(), fields.clone());
            for wanted in twin.into_iter().flatten() {
                let place = |name: &String| fields.iter().position(|field| field.name == *name);
                if let Some(found) =
                    place(&wanted.name).or_else(|| wanted.aliases.iter().find_map(place))
                {
                    fields[found].name.clone_from(&wanted.name);
                } else if let Some(default) = &wanted.default {
                    let mut bytes = Vec::new();
                    if self.encode(wanted.node, default, &mut bytes, 0).is_some() {
                        fields.push(RecordField {
                            constant: Some(bytes),
                            ..wanted.clone()
                        });
                    }
                }
            }
            self.nodes[at] = Node::Record { name, fields };
        }
    }

    /// Encodes a default, so that it is read as any other value is.
    fn encode(&self, node: usize, json: &Json, out: &mut Vec<u8>, depth: usize) -> Option<()> {
        let sized = |bytes: &[u8], out: &mut Vec<u8>| {
            write_long(bytes.len() as i64, out);
            out.extend_from_slice(bytes);
        };
        let latin1 = || {
            json.as_str()?
                .chars()
                .map(|char| u8::try_from(char).ok())
                .collect::<Option<Vec<u8>>>()
        };
        let depth = (depth < 16).then_some(depth + 1)?;
        match &self.nodes[node] {
            Node::Null => json.as_null()?,
            Node::VariableScaleDecimal => return None,
            Node::Boolean => out.push(json.as_bool()?.into()),
            Node::Int(_) | Node::Long(_) => write_long(json.as_i64()?, out),
            Node::Float => out.extend((json.as_f64()? as f32).to_le_bytes()),
            Node::Double => out.extend(json.as_f64()?.to_le_bytes()),
            Node::Bytes(_) => sized(&latin1()?, out),
            Node::String(_) => sized(json.as_str()?.as_bytes(), out),
            Node::Fixed(..) => out.extend(latin1()?),
            Node::Enum(symbols) => write_long(
                symbols.iter().position(|symbol| json == symbol)? as i64,
                out,
            ),
            Node::Array(item) => {
                for value in json.as_array()? {
                    write_long(1, out);
                    self.encode(*item, value, out, depth)?;
                }
                out.push(0);
            }
            Node::Map(item) => {
                for (key, value) in json.as_object()? {
                    write_long(1, out);
                    sized(key.as_bytes(), out);
                    self.encode(*item, value, out, depth)?;
                }
                out.push(0);
            }
            Node::Union(branches) => {
                let start = out.len();
                branches.iter().zip(0..).find_map(|(branch, index)| {
                    out.truncate(start);
                    write_long(index, out);
                    self.encode(*branch, json, out, depth)
                })?;
            }
            Node::Record { fields, .. } => {
                let given = json.as_object()?;
                for field in fields {
                    self.encode(
                        field.node,
                        given.get(&field.name).or(field.default.as_ref())?,
                        out,
                        depth,
                    )?;
                }
            }
        }
        Some(())
    }

    pub fn columns(&self) -> Vec<Field> {
        match self.ty(self.root, &mut Vec::new()) {
            Type::Tuple(fields) => fields.to_vec(),
            other => vec![Field::new("value", other)],
        }
    }

    /// What has no type of its own, such as a record inside itself, is a String of JSON.
    fn ty(&self, node: usize, above: &mut Vec<usize>) -> Type {
        if above.contains(&node) || above.len() > 16 {
            return Type::String;
        }
        above.push(node);
        let ty = match &self.nodes[node] {
            Node::Null => Type::String.nullable(),
            Node::Boolean => Type::Bool,
            Node::Int(Logical::Date) => Type::Date32,
            Node::Int(_) => Type::Int(32),
            Node::Long(Logical::Timestamp(digits, _)) => Type::DateTime64(*digits, None),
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
            Node::Fixed(size @ 1..=256, Logical::None) => Type::FixedString(*size as u32),
            Node::Enum(_) => Type::LowCardinality(Type::String.into()),
            Node::Array(item) => Type::array(self.ty(*item, above)),
            Node::Map(item) => Type::map(Type::String, self.ty(*item, above)),
            Node::Union(branches) => {
                let values: Vec<_> = branches
                    .iter()
                    .filter(|branch| !matches!(self.nodes[**branch], Node::Null))
                    .collect();
                let ty = if let [only] = values[..] {
                    self.ty(*only, above)
                } else {
                    Type::String
                };
                if values.len() < branches.len() && ty.can_be_nullable() {
                    ty.nullable()
                } else {
                    ty
                }
            }
            Node::Record { fields, .. } if !fields.is_empty() => Type::Tuple(
                fields
                    .iter()
                    .map(|field| Field::new(&field.name, self.ty(field.node, above)))
                    .collect(),
            ),
            _ => Type::String,
        };
        above.pop();
        ty
    }
}
