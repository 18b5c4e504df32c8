//! Parses the JSON of an Avro schema.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::logical::Logical;
use super::schema::{Name, Node, NodeId, RecordField, Schema};
use crate::spec::SchemaFile;
use crate::spec::compile_error::{CompileError, CompileErrorKind};

/// The schema in the first file, which may refer to types that the others define.
pub(super) fn parse(files: &[SchemaFile]) -> Result<Schema, CompileError> {
    let mut schema = Schema::default();
    let root = parse_into(&mut schema, files)?;
    schema.set_root(root);
    Ok(schema)
}

/// As [`parse`], but it adds the nodes beside those of another schema, and returns their root.
pub(super) fn parse_into(
    schema: &mut Schema,
    files: &[SchemaFile],
) -> Result<NodeId, CompileError> {
    let Some((main_file, referred_files)) = files.split_first() else {
        return Err(CompileErrorKind::NoFiles.into());
    };

    let mut parser = Parser {
        schema,
        defined: HashMap::new(),
    };
    for file in referred_files {
        parser.add_file(file)?;
    }
    parser.add_file(main_file)
}

pub(super) fn to_json(file: &SchemaFile) -> Result<Json, CompileError> {
    serde_json::from_str(file.text_without_bom()).map_err(|error| {
        let file = file.name.clone();
        CompileErrorKind::NotJson { file, error }.into()
    })
}

/// The full name that `name` stands for inside `namespace`.
pub(super) fn qualify(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

/// The full name of a record, an enum or a fixed that is defined inside `outer_namespace`.
pub(super) fn full_name(definition: &Json, outer_namespace: &str) -> String {
    let name = definition["name"].as_str().unwrap_or_default();
    let namespace = definition["namespace"].as_str().unwrap_or(outer_namespace);
    qualify(name, namespace)
}

pub(super) fn namespace_of(full_name: &str) -> &str {
    match full_name.rsplit_once('.') {
        Some((namespace, _)) => namespace,
        None => "",
    }
}

struct Parser<'a> {
    schema: &'a mut Schema,
    /// The node of each type that has been defined, by its full name.
    defined: HashMap<String, NodeId>,
}

impl Parser<'_> {
    fn add_file(&mut self, file: &SchemaFile) -> Result<NodeId, CompileError> {
        let json = to_json(file)?;
        self.add(&json, "").map_err(|error| {
            let file = file.name.clone();
            CompileErrorKind::InFile { file, error }.into()
        })
    }

    /// A type is a name, an array of a union's branches, or an object whose `type` is any of the three.
    fn add(&mut self, json: &Json, namespace: &str) -> Result<NodeId, CompileError> {
        match (json, json.get("type")) {
            (Json::Array(branches), _) => self.add_union(branches, namespace),
            (Json::String(kind), _) | (_, Some(Json::String(kind))) => {
                self.add_of_kind(kind, json, namespace)
            }
            (_, Some(inner)) => self.add(inner, namespace),
            (_, None) => Err(missing_key("schema", "type")),
        }
    }

    fn add_union(&mut self, branches: &[Json], namespace: &str) -> Result<NodeId, CompileError> {
        let mut nodes = Vec::new();
        for branch in branches {
            nodes.push(self.add(branch, namespace)?);
        }
        Ok(self.schema.add(Node::Union(nodes)))
    }

    /// `kind` is one of Avro's own types, or the name of one that has been defined.
    fn add_of_kind(
        &mut self,
        kind: &str,
        json: &Json,
        namespace: &str,
    ) -> Result<NodeId, CompileError> {
        let name = Name {
            full: full_name(json, namespace),
            aliases: strings(&json["aliases"]),
        };
        // Its place is held and its name defined first, since a record's fields may refer to it.
        let id = self.schema.add(Node::Null);
        if json.is_object() && matches!(kind, "record" | "error" | "enum" | "fixed") {
            self.defined.insert(name.full.clone(), id);
        }

        self.schema[id] = match kind {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int(Logical::of(json)),
            "long" => Node::Long(Logical::of(json)),
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes(Logical::of(json)),
            "string" => Node::String(Logical::of(json)),
            "fixed" => fixed(json)?,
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
                fields: self.add_fields(json, namespace_of(&name.full))?,
                name,
            },
            reference => return self.look_up(reference, namespace),
        };
        Ok(id)
    }

    fn add_fields(
        &mut self,
        record: &Json,
        namespace: &str,
    ) -> Result<Vec<RecordField>, CompileError> {
        let Some(definitions) = record["fields"].as_array() else {
            return Err(missing_key("record", "fields"));
        };

        let mut fields = Vec::new();
        for definition in definitions {
            let Some(name) = definition["name"].as_str() else {
                return Err(missing_key("field", "name"));
            };
            let node = self.add(&definition["type"], namespace).map_err(|error| {
                let field = name.into();
                CompileErrorKind::InField { field, error }
            })?;
            fields.push(RecordField {
                name: name.into(),
                node,
                aliases: strings(&definition["aliases"]),
                default: definition.get("default").cloned(),
            });
        }
        Ok(fields)
    }

    /// Finds a defined type in this namespace, or else in none.
    fn look_up(&self, name: &str, namespace: &str) -> Result<NodeId, CompileError> {
        let in_namespace = self.defined.get(&qualify(name, namespace));
        match in_namespace.or(self.defined.get(name)) {
            Some(id) => Ok(*id),
            None => Err(CompileErrorKind::UndefinedType { name: name.into() }.into()),
        }
    }
}

fn fixed(json: &Json) -> Result<Node, CompileError> {
    let Some(size) = json["size"].as_u64() else {
        return Err(missing_key("fixed", "size"));
    };
    Ok(Node::Fixed {
        size: size as usize,
        logical: Logical::of(json),
    })
}

/// The strings in an array. Anything else has none.
fn strings(json: &Json) -> Vec<String> {
    let items = json.as_array().into_iter().flatten();
    items.filter_map(Json::as_str).map(String::from).collect()
}

fn missing_key(definition: &'static str, key: &'static str) -> CompileError {
    CompileErrorKind::MissingKey { definition, key }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_its_file_and_its_field() {
        let file = SchemaFile {
            name: "order.avsc".into(),
            text: r#"{"type":"record","name":"R","fields":[{"name":"total","type":"Money"}]}"#
                .into(),
        };

        let error = parse(&[file]).err().unwrap();

        assert_eq!(
            error.to_string(),
            r#"order.avsc: field "total": the type "Money" is not defined"#
        );
    }
}
