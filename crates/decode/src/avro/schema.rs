//! Avro schemas, parsed into a flat list of nodes so that a record can refer to itself.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::SchemaFile;
use crate::outline::{Inside, Outline, unqualified};
use crate::registry::CompileError;

#[derive(Clone)]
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
    Enum {
        name: Name,
        symbols: Vec<String>,
        default: Option<String>,
    },
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    /// Debezium's record of a scale and a decimal's digits.
    VariableScaleDecimal,
    Record {
        name: Name,
        fields: Vec<RecordField>,
    },
    // The rest are made by `resolve`.
    /// One of a union's several records.
    Branch {
        name: String,
        record: usize,
    },
    /// A field that only the reader has, with its default encoded.
    Constant {
        node: usize,
        bytes: Vec<u8>,
    },
    /// A value that the reader has no place for. Without a node, the writer sent no bytes for it.
    Unresolved {
        node: Option<usize>,
        reason: String,
    },
    UnresolvedNull(String),
    /// A whole message of a type that the stream does not read.
    Refused(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logical {
    None,
    Date,
    /// With its digits after the second, as are the next two.
    Timestamp(u8),
    LocalTimestamp(u8),
    Time(u8),
    Decimal(u8, u8),
    /// Bytes that hold a decimal's digits and then its scale.
    BigDecimal,
    Uuid,
    Duration,
    Bits,
}

#[derive(Clone)]
pub(super) struct Name {
    pub full: String,
    aliases: Vec<String>,
}

#[derive(Clone)]
pub(super) struct RecordField {
    pub name: String,
    pub node: usize,
    pub aliases: Vec<String>,
    pub default: Option<Json>,
}

#[derive(Default)]
pub(super) struct Schema {
    pub nodes: Vec<Node>,
    pub root: usize,
}

impl Name {
    /// Whether a reader's type of this name reads the writer's. Namespaces do not count.
    pub fn reads(&self, writer: &Name) -> bool {
        let written = unqualified(&writer.full);
        unqualified(&self.full) == written
            || self
                .aliases
                .iter()
                .any(|alias| unqualified(alias) == written)
    }
}

fn logical(json: &Json) -> Logical {
    let parameter = |key: &str| {
        let of_connect = json["connect.parameters"][key]
            .as_str()
            .and_then(|text| text.parse().ok());
        json[key]
            .as_u64()
            .and_then(|number| u8::try_from(number).ok())
            .or(of_connect)
    };
    let name = json["logicalType"]
        .as_str()
        .or(json["connect.name"].as_str());
    let name = name.unwrap_or_default();
    if let Some(of_debezium) = name.strip_prefix("io.debezium.") {
        return match of_debezium {
            "time.Date" => Logical::Date,
            "time.Timestamp" => Logical::LocalTimestamp(3),
            "time.MicroTimestamp" => Logical::LocalTimestamp(6),
            "time.NanoTimestamp" => Logical::LocalTimestamp(9),
            "time.Time" => Logical::Time(3),
            "time.MicroTime" => Logical::Time(6),
            "time.NanoTime" => Logical::Time(9),
            "data.Bits" => Logical::Bits,
            _ => Logical::None,
        };
    }
    match name {
        "date" => Logical::Date,
        "timestamp-millis" => Logical::Timestamp(3),
        "timestamp-micros" => Logical::Timestamp(6),
        "timestamp-nanos" => Logical::Timestamp(9),
        "local-timestamp-millis" => Logical::LocalTimestamp(3),
        "local-timestamp-micros" => Logical::LocalTimestamp(6),
        "local-timestamp-nanos" => Logical::LocalTimestamp(9),
        "time-millis" | "org.apache.kafka.connect.data.Time" => Logical::Time(3),
        "time-micros" => Logical::Time(6),
        "decimal" => Logical::Decimal(
            parameter("precision").unwrap_or(76),
            parameter("scale").unwrap_or(0),
        ),
        "big-decimal" => Logical::BigDecimal,
        "uuid" => Logical::Uuid,
        "duration" => Logical::Duration,
        _ => Logical::None,
    }
}

fn strings(json: &Json) -> Vec<String> {
    let items = json.as_array().into_iter().flatten();
    items
        .filter_map(|item| item.as_str().map(String::from))
        .collect()
}

pub(super) fn qualify(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

/// The full name of a record, an enum or a fixed that is defined inside `namespace`.
pub(super) fn full_name(json: &Json, namespace: &str) -> String {
    qualify(
        json["name"].as_str().unwrap_or_default(),
        json["namespace"].as_str().unwrap_or(namespace),
    )
}

pub(super) fn namespace_of(full_name: &str) -> &str {
    full_name
        .rsplit_once('.')
        .map_or("", |(namespace, _)| namespace)
}

pub(super) fn parse_json(file: &SchemaFile) -> Result<Json, CompileError> {
    serde_json::from_str(file.text_without_bom())
        .map_err(|error| CompileError(format!("{} is not an Avro schema: {error}", file.name)))
}

fn lacks(what: &str, key: &str) -> CompileError {
    CompileError(format!("{what} has no {key:?}"))
}

struct Parser<'a> {
    nodes: &'a mut Vec<Node>,
    /// The node of each type that has been defined, by its full name.
    defined: HashMap<String, usize>,
}

impl Parser<'_> {
    fn add(&mut self, json: &Json, namespace: &str) -> Result<usize, CompileError> {
        let kind = match (json, json.get("type")) {
            (Json::Array(_), _) => "",
            (Json::String(kind), _) | (_, Some(Json::String(kind))) => kind.as_str(),
            (_, Some(inner)) => return self.add(inner, namespace),
            _ => return Err(lacks("a schema", "type")),
        };
        let index = self.nodes.len();
        self.nodes.push(Node::Null);
        let name = Name {
            full: full_name(json, namespace),
            aliases: strings(&json["aliases"]),
        };
        if json.is_object() && matches!(kind, "record" | "error" | "enum" | "fixed") {
            self.defined.insert(name.full.clone(), index);
        }
        self.nodes[index] = match kind {
            _ if let Json::Array(branches) = json => {
                let branches = branches.iter().map(|branch| self.add(branch, namespace));
                Node::Union(branches.collect::<Result<_, _>>()?)
            }
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int(logical(json)),
            "long" => Node::Long(logical(json)),
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes(logical(json)),
            "string" => Node::String(logical(json)),
            "fixed" => {
                let size = json["size"]
                    .as_u64()
                    .ok_or_else(|| lacks("a fixed", "size"))?;
                Node::Fixed(size as usize, logical(json))
            }
            "enum" => Node::Enum {
                name,
                symbols: strings(&json["symbols"]),
                default: json["default"].as_str().map(String::from),
            },
            "array" => Node::Array(self.add(&json["items"], namespace)?),
            "map" => Node::Map(self.add(&json["values"], namespace)?),
            "record" if name.full.ends_with("io.debezium.data.VariableScaleDecimal") => {
                Node::VariableScaleDecimal
            }
            "record" | "error" => Node::Record {
                fields: self.fields(json, namespace_of(&name.full))?,
                name,
            },
            other => {
                let defined = self
                    .defined
                    .get(&qualify(other, namespace))
                    .or(self.defined.get(other));
                return defined
                    .copied()
                    .ok_or_else(|| CompileError(format!("the type {other:?} is not defined")));
            }
        };
        Ok(index)
    }

    fn fields(&mut self, record: &Json, namespace: &str) -> Result<Vec<RecordField>, CompileError> {
        let mut fields = Vec::new();
        for field in record["fields"]
            .as_array()
            .ok_or_else(|| lacks("a record", "fields"))?
        {
            let name = field["name"]
                .as_str()
                .ok_or_else(|| lacks("a field", "name"))?;
            let node = self
                .add(&field["type"], namespace)
                .map_err(|cause| CompileError(format!("field {name:?}: {cause}")))?;
            fields.push(RecordField {
                name: name.into(),
                node,
                aliases: strings(&field["aliases"]),
                default: field.get("default").cloned(),
            });
        }
        Ok(fields)
    }
}

impl Schema {
    /// As it is written. Only one that has been resolved can be read by.
    pub fn parse(files: &[SchemaFile]) -> Result<Self, CompileError> {
        let mut schema = Self::default();
        schema.root = schema.add_files(files)?;
        Ok(schema)
    }

    /// Returns the root of the first file, which may refer to the others.
    pub fn add_files(&mut self, files: &[SchemaFile]) -> Result<usize, CompileError> {
        let mut parser = Parser {
            nodes: &mut self.nodes,
            defined: HashMap::new(),
        };
        let mut add = |file: &SchemaFile| {
            let root = parser.add(&parse_json(file)?, "");
            root.map_err(|cause| CompileError(format!("{}: {cause}", file.name)))
        };
        let (main, referred) = files
            .split_first()
            .ok_or(CompileError("there is no schema".into()))?;
        for file in referred {
            add(file)?;
        }
        add(main)
    }

    /// A union's branches, or else the node itself.
    pub fn alternatives(&self, node: usize) -> Vec<usize> {
        match &self.nodes[node] {
            Node::Union(branches) => branches.clone(),
            _ => vec![node],
        }
    }

    /// Those of [`Schema::alternatives`] that are records, with their names.
    pub fn records(&self, node: usize) -> Vec<(&Name, usize)> {
        let mut records = Vec::new();
        for alternative in self.alternatives(node) {
            if let Node::Record { name, .. } = &self.nodes[alternative] {
                records.push((name, alternative));
            }
        }
        records
    }

    /// The record with this name, with or without its namespace, among a node's alternatives.
    pub fn record_named(&self, node: usize, wanted: &str) -> Option<usize> {
        let records = self.records(node);
        let exact = records.iter().find(|(name, _)| name.full == wanted);
        let similar = records
            .iter()
            .find(|(name, _)| unqualified(&name.full) == unqualified(wanted));
        exact.or(similar).map(|(_, record)| *record)
    }
}

impl Outline for Schema {
    type Node = usize;

    fn inside(&self, node: usize) -> Inside<'_, usize> {
        let alternatives = self.alternatives(node);
        if alternatives
            .iter()
            .any(|node| matches!(self.nodes[*node], Node::Map(_)))
        {
            return Inside::AnyKey;
        }
        let mut keys = Vec::new();
        for alternative in alternatives {
            let record = match self.nodes[alternative] {
                Node::Branch { record, .. } => record,
                _ => alternative,
            };
            if let Node::Record { name, fields } = &self.nodes[record] {
                // A path may name one of a union's several records as if it were a key.
                if record != alternative || self.records(node).len() > 1 {
                    keys.push((unqualified(&name.full), record));
                }
                keys.extend(fields.iter().map(|field| (field.name.as_str(), field.node)));
            }
        }
        if keys.is_empty() {
            Inside::Nothing
        } else {
            Inside::Fields(keys)
        }
    }
}
