//! `.proto` files, compiled without `protoc` into tables that are quick to read by.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use weirhouse_types::{Field, Type};

use crate::SchemaFile;

/// Files that registries leave out of a schema's references, cut down to what shapes a message.
const BUILT_IN: [(&str, &str); 3] = [
    (
        "google/type/date.proto",
        "syntax = 'proto3'; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "confluent/type/decimal.proto",
        "syntax = 'proto3'; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "confluent/meta.proto",
        "syntax = 'proto3'; package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
];

/// The files that this one imports, less those that are built in.
pub fn proto_imports(file: &SchemaFile) -> Vec<String> {
    let parsed = File::from_source(&file.name, file.text.trim_start_matches('\u{feff}'));
    let mut imports = parsed
        .map(|parsed| parsed.file_descriptor_proto().dependency.clone())
        .unwrap_or_default();
    imports.retain(|name| {
        !name.starts_with("google/protobuf/") && BUILT_IN.iter().all(|file| file.0 != name)
    });
    imports
}

struct Sources(Vec<SchemaFile>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let given = self
            .0
            .iter()
            .map(|file| (file.name.as_str(), file.text.trim_start_matches('\u{feff}')));
        let found = given.chain(BUILT_IN).find(|file| file.0 == name);
        let text = found.ok_or_else(|| protox::Error::file_not_found(name))?.1;
        // Confluent's clients register a compiled file in base64, and some registries give it back so.
        let compiled = BASE64
            .decode(text)
            .ok()
            .and_then(|bytes| File::decode_file_descriptor_proto(&bytes[..]).ok());
        let Some(mut compiled) = compiled.map(|file| file.file_descriptor_proto().clone()) else {
            return File::from_source(name, text);
        };
        compiled.name = Some(name.into());
        Ok(File::from_file_descriptor_proto(compiled))
    }
}

pub(super) enum Holds {
    Scalar(Kind),
    /// Its values, in the order of the file.
    Enum(Vec<(i32, String)>),
    Message(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    /// Absent means zero.
    Implicit,
    /// Absent means missing.
    Optional,
    List,
    Map,
}

pub(super) struct MessageField {
    pub name: String,
    pub number: u32,
    pub holds: Holds,
    pub count: Count,
    pub oneof: Option<i32>,
    /// A proto2 `[default = …]`.
    pub default: Option<prost_reflect::Value>,
}

/// The well-known types that stand for a single value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Special {
    None,
    Timestamp,
    Duration,
    Date,
    Decimal,
    /// It is its first field: the wrappers, `Struct` and `ListValue`.
    Wrapper,
    /// `google.protobuf.Value`: whichever field is set.
    Dynamic,
}

pub(super) struct Message {
    pub name: String,
    /// In the order of the file.
    pub fields: Vec<MessageField>,
    /// Field numbers in order, each with its field's place.
    pub numbers: Vec<(u32, usize)>,
    pub special: Special,
    /// The messages declared inside it, in the order of the file.
    pub nested: Vec<usize>,
}

pub(super) struct Schema {
    pub messages: Vec<Message>,
    /// The main file's messages, in order.
    pub top: Vec<usize>,
}

fn special(name: &str) -> Special {
    match (name, name.strip_prefix("google.protobuf.")) {
        ("google.type.Date", _) => Special::Date,
        ("confluent.type.Decimal", _) => Special::Decimal,
        (_, Some("Timestamp")) => Special::Timestamp,
        (_, Some("Duration")) => Special::Duration,
        (_, Some("Value")) => Special::Dynamic,
        (_, Some(name)) if name == "Struct" || (name.ends_with("Value") && name != "EnumValue") => {
            Special::Wrapper
        }
        _ => Special::None,
    }
}

impl Schema {
    pub fn new(files: &[SchemaFile]) -> Result<Self, String> {
        let main = &files.first().ok_or("there is no schema")?.name;
        let mut resolver = ChainFileResolver::new();
        resolver.add(GoogleFileResolver::new());
        resolver.add(Sources(files.to_vec()));
        let mut compiler = protox::Compiler::with_file_resolver(resolver);
        compiler
            .open_file(main)
            .map_err(|error| format!("{error:?}"))?;
        let pool = compiler.descriptor_pool();
        let places: HashMap<String, usize> = pool
            .all_messages()
            .map(|message| message.full_name().to_owned())
            .zip(0..)
            .collect();
        let place = |message: MessageDescriptor| places[message.full_name()];
        let field = |field: FieldDescriptor| MessageField {
            name: field.name().into(),
            number: field.number(),
            holds: match field.kind() {
                Kind::Message(message) => Holds::Message(place(message)),
                Kind::Enum(values) => {
                    let values = values.enum_descriptor_proto().value.iter();
                    Holds::Enum(
                        values
                            .map(|value| (value.number(), value.name().to_owned()))
                            .collect(),
                    )
                }
                scalar => Holds::Scalar(scalar),
            },
            count: match () {
                () if field.is_map() => Count::Map,
                () if field.is_list() => Count::List,
                () if field.supports_presence() => Count::Optional,
                () => Count::Implicit,
            },
            oneof: field.field_descriptor_proto().oneof_index,
            default: field
                .field_descriptor_proto()
                .default_value
                .as_ref()
                .map(|_| prost_reflect::Value::default_value_for_field(&field)),
        };
        let messages = pool.all_messages().map(|message| {
            let declared = message.descriptor_proto().field.iter();
            let fields: Vec<_> = declared
                .filter_map(|each| message.get_field_by_name(each.name()))
                .map(field)
                .collect();
            let mut numbers: Vec<_> = fields.iter().map(|field| field.number).zip(0..).collect();
            numbers.sort_unstable();
            // Confluent's indexes count the messages that the file declares, and a map's entry is not one.
            let nested = message
                .child_messages()
                .filter(|child| !child.is_map_entry())
                .map(place)
                .collect();
            Message {
                name: message.full_name().into(),
                special: special(message.full_name()),
                fields,
                numbers,
                nested,
            }
        });
        let top = pool
            .get_file_by_name(main)
            .map(|file| file.messages().map(place).collect());
        Ok(Self {
            messages: messages.collect(),
            top: top.unwrap_or_default(),
        })
    }

    /// The message of this name, with or without its package; else the first.
    pub fn find(&self, name: Option<&str>) -> Result<usize, String> {
        let Some(name) = name else {
            return self
                .top
                .first()
                .copied()
                .ok_or_else(|| "it declares no message".into());
        };
        let suffix = format!(".{name}");
        let matches = |at: &usize| {
            self.messages[*at].name == name || self.messages[*at].name.ends_with(&suffix)
        };
        self.top
            .iter()
            .copied()
            .chain(0..self.messages.len())
            .find(matches)
            .ok_or_else(|| {
                let names: Vec<_> = self
                    .top
                    .iter()
                    .map(|at| self.messages[*at].name.as_str())
                    .collect();
                format!(
                    "it has no message {name:?}; set `message` to one of {}",
                    names.join(", ")
                )
            })
    }

    pub fn columns(&self, message: usize, above: &mut Vec<usize>) -> Vec<Field> {
        above.push(message);
        let fields = self.messages[message].fields.iter().map(|field| {
            let ty = self.ty(&field.holds, above);
            let ty = match (field.count, ty.children().as_slice()) {
                (Count::Map, [key, value]) => Type::map(key.bare().clone(), value.bare().clone()),
                (Count::List, _) => Type::array(ty),
                (Count::Optional, []) if field.default.is_none() => ty.nullable(),
                _ => ty,
            };
            Field::new(&field.name, ty)
        });
        let fields = fields.collect();
        above.pop();
        fields
    }

    /// What has no type of its own, such as a message inside itself, is a String of JSON.
    fn ty(&self, holds: &Holds, above: &mut Vec<usize>) -> Type {
        match holds {
            Holds::Scalar(Kind::Double) => Type::Float(64),
            Holds::Scalar(Kind::Float) => Type::Float(32),
            Holds::Scalar(Kind::Int32 | Kind::Sint32 | Kind::Sfixed32) => Type::Int(32),
            Holds::Scalar(Kind::Int64 | Kind::Sint64 | Kind::Sfixed64) => Type::Int(64),
            Holds::Scalar(Kind::Uint32 | Kind::Fixed32) => Type::UInt(32),
            Holds::Scalar(Kind::Uint64 | Kind::Fixed64) => Type::UInt(64),
            Holds::Scalar(Kind::Bool) => Type::Bool,
            Holds::Scalar(_) => Type::String,
            Holds::Enum(_) => Type::LowCardinality(Type::String.into()),
            Holds::Message(at) => {
                match (self.messages[*at].special, &self.messages[*at].fields[..]) {
                    (Special::Timestamp, _) => Type::DateTime64(9, None),
                    (Special::Duration, _) => Type::Decimal(21, 9),
                    (Special::Date, _) => Type::Date32,
                    (Special::Wrapper, [inner]) if inner.count == Count::Implicit => {
                        self.ty(&inner.holds, above)
                    }
                    (Special::None, [_, ..]) if !above.contains(at) && above.len() < 12 => {
                        Type::Tuple(self.columns(*at, above).into())
                    }
                    _ => Type::String,
                }
            }
        }
    }
}
