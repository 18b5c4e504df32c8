//! Reads Connect's types out of an Avro schema, where a converter has noted them as `connect.name` and the like.

use std::collections::HashMap;

use serde_json::Value as Json;
use weirhouse_types::Type;

use super::logical::{LogicalTypes, low_cardinality_string};
use super::{Kind, StructType, ValueType};
use crate::formats::written::MAX_IMPLIED_TYPES;
use crate::spec::SchemaFile;
use crate::spec::compile_error::{CompileError, CompileErrorKind};

/// The type in the first file, which may refer to those in the others. The files must be valid Avro.
pub(in crate::envelope) fn parse(files: &[SchemaFile]) -> Result<ValueType, CompileError> {
    let Some((main_file, referred_files)) = files.split_first() else {
        return Err(CompileErrorKind::NoFiles.into());
    };

    let mut parser = Parser {
        logical: LogicalTypes::for_schema(main_file.text.as_bytes()),
        defined: HashMap::new(),
        type_count: 0,
    };
    for file in referred_files {
        parser.add_file(file);
    }
    let root = parser.add_file(main_file);
    if parser.type_count > MAX_IMPLIED_TYPES {
        return Err(CompileErrorKind::TooLargeToResolve.into());
    }
    Ok(root)
}

struct Parser {
    logical: LogicalTypes,
    /// By full name. A record is here only once it is complete, so one inside itself is of no known type.
    defined: HashMap<String, Definition>,
    /// How many types there would be if each name were spelt out where it is used.
    type_count: usize,
}

struct Definition {
    kind: Kind,
    type_count: usize,
}

impl Parser {
    fn add_file(&mut self, file: &SchemaFile) -> ValueType {
        match serde_json::from_str(file.text_without_bom()) {
            Ok(schema) => self.value_type(&schema, ""),
            Err(_) => ValueType::unknown(),
        }
    }

    fn value_type(&mut self, schema: &Json, namespace: &str) -> ValueType {
        self.type_count = self.type_count.saturating_add(1);
        // Nothing is built past the limit, which also keeps a chain of records short.
        if self.type_count > MAX_IMPLIED_TYPES {
            return ValueType::unknown();
        }

        let kind = match (schema, &schema["type"]) {
            (Json::Array(branches), _) => return self.union_type(branches, namespace),
            (Json::String(name), _) | (_, Json::String(name)) => self.kind(name, schema, namespace),
            (_, Json::Null) => None,
            (_, inner) => return self.value_type(inner, namespace),
        };
        kind.map_or_else(ValueType::unknown, ValueType::required)
    }

    fn union_type(&mut self, branches: &[Json], namespace: &str) -> ValueType {
        let mut values = Vec::new();
        for branch in branches {
            if branch != "null" && branch["type"] != "null" {
                values.push(self.value_type(branch, namespace));
            }
        }
        let [only] = &values[..] else {
            return ValueType::unknown();
        };
        ValueType {
            kind: only.kind.clone(),
            is_optional: only.is_optional || branches.len() > 1,
        }
    }

    /// `avro_type` is one of Avro's own, or the name of one that has been defined.
    fn kind(&mut self, avro_type: &str, schema: &Json, namespace: &str) -> Option<Kind> {
        match avro_type {
            "record" | "error" | "enum" | "fixed" => self.define(avro_type, schema, namespace),
            "array" => {
                let item = self.value_type(&schema["items"], namespace);
                if is_map_entry(&schema["items"]) {
                    return Kind::map_of_entries(&item);
                }
                Some(Kind::array(item))
            }
            "map" => {
                let value = self.value_type(&schema["values"], namespace);
                Some(Kind::map_by_strings(value))
            }
            "boolean" | "int" | "long" | "float" | "double" | "string" | "bytes" => {
                let literal = schema["connect.type"].as_str().unwrap_or(avro_type);
                self.logical_kind(schema).or(Kind::primitive(literal))
            }
            name => self.look_up(name, namespace),
        }
    }

    fn logical_kind(&self, schema: &Json) -> Option<Kind> {
        let connect_name = schema["connect.name"].as_str().unwrap_or_default();
        let avro_name = schema["logicalType"].as_str().unwrap_or_default();
        let by_connect = self
            .logical
            .kind(connect_name, &schema["connect.parameters"]);
        by_connect.or(self.logical.kind(avro_name, schema))
    }

    fn define(&mut self, avro_type: &str, schema: &Json, outer_namespace: &str) -> Option<Kind> {
        let namespace = schema["namespace"].as_str().unwrap_or(outer_namespace);
        let full_name = qualify(schema["name"].as_str()?, namespace);
        let count_before = self.type_count;

        let kind = match avro_type {
            "enum" => low_cardinality_string(),
            "fixed" => self
                .logical_kind(schema)
                .unwrap_or(Kind::Plain(Type::String)),
            _ if full_name.ends_with("io.debezium.data.VariableScaleDecimal") => {
                Kind::VariableDecimal
            }
            _ => {
                let (namespace, _) = full_name.rsplit_once('.').unwrap_or_default();
                self.struct_type(schema, namespace)?.into()
            }
        };

        let definition = Definition {
            kind: kind.clone(),
            type_count: self.type_count - count_before,
        };
        self.defined.insert(full_name, definition);
        Some(kind)
    }

    fn struct_type(&mut self, record: &Json, namespace: &str) -> Option<StructType> {
        let mut fields = StructType::default();
        for field in record["fields"].as_array()? {
            let ty = self.value_type(&field["type"], namespace);
            fields.add(field["name"].as_str()?, ty);
        }
        Some(fields)
    }

    fn look_up(&mut self, name: &str, namespace: &str) -> Option<Kind> {
        let in_namespace = self.defined.get(&qualify(name, namespace));
        let definition = in_namespace.or(self.defined.get(name))?;
        self.type_count = self.type_count.saturating_add(definition.type_count);
        Some(definition.kind.clone())
    }
}

fn qualify(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

/// Avro's maps have only strings for keys, so the converter sends any other as an array of such records.
fn is_map_entry(item: &Json) -> bool {
    let name = item["name"].as_str().or(item.as_str()).unwrap_or_default();
    let unqualified = name.rsplit('.').next();
    unqualified == Some("MapEntry") || item["connect.internal.type"] == "MapEntry"
}
