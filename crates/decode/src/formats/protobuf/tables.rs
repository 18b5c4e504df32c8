//! Turns the compiler's descriptors into the tables of a [`Schema`].

use std::collections::HashMap;

use prost_reflect::prost_types::DescriptorProto;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, Value as Constant};

use super::compile::{Descriptors, SourceNotes, compile};
use super::schema::{Cardinality, FieldType, Message, MessageField, MessageId, Oneof, Schema};
use crate::spec::SchemaFile;
use crate::spec::compile_error::CompileError;

/// The schema of the first file, which may import the others.
pub(super) fn build(files: &[SchemaFile]) -> Result<Schema, CompileError> {
    let Descriptors { pool, notes } = compile(files)?;
    let mut ids = HashMap::new();
    for (index, message) in pool.all_messages().enumerate() {
        ids.insert(message.full_name().to_owned(), MessageId::new(index));
    }
    let converter = Converter { notes, ids };

    let mut top_level = Vec::new();
    if let Some(main_file) = files.first()
        && let Some(main_file) = pool.get_file_by_name(&main_file.name)
    {
        top_level.extend(main_file.messages().map(|message| converter.id(&message)));
    }
    let messages = pool
        .all_messages()
        .map(|message| converter.message(&message));
    Ok(Schema::new(messages.collect(), top_level))
}

struct Converter {
    notes: SourceNotes,
    /// Every message type of the pool, by its full name.
    ids: HashMap<String, MessageId>,
}

impl Converter {
    fn id(&self, message: &MessageDescriptor) -> MessageId {
        self.ids[message.full_name()]
    }

    fn message(&self, message: &MessageDescriptor) -> Message {
        // The pool lists fields by their numbers, and columns are implied in the order of the file.
        let written = message.descriptor_proto();
        let mut fields = Vec::new();
        for field in &written.field {
            if let Some(field) = message.get_field_by_name(field.name()) {
                fields.push(self.field(&field));
            }
        }

        let mut nested = Vec::new();
        for child in message.child_messages() {
            if !self.notes.generated_map_entries.contains(child.full_name()) {
                nested.push(self.id(&child));
            }
        }
        Message::new(message.full_name(), fields, written_oneofs(written), nested)
    }

    fn field(&self, field: &FieldDescriptor) -> MessageField {
        let written = field.field_descriptor_proto();
        let default = if written.default_value.is_some() {
            Some(Constant::default_value_for_field(field))
        } else {
            None
        };
        MessageField {
            name: field.name().into(),
            number: field.number(),
            ty: self.field_type(field),
            cardinality: self.cardinality(field),
            oneof: written.oneof_index,
            default,
        }
    }

    fn field_type(&self, field: &FieldDescriptor) -> FieldType {
        match field.kind() {
            Kind::Message(message) => FieldType::Message(self.id(&message)),
            Kind::Enum(enumeration) => {
                let values = enumeration.enum_descriptor_proto().value.iter();
                let values = values.map(|value| (value.number(), value.name().to_owned()));
                FieldType::Enum(values.collect())
            }
            scalar => FieldType::Scalar(scalar),
        }
    }

    fn cardinality(&self, field: &FieldDescriptor) -> Cardinality {
        // A message, and a member of a oneof, has presence whatever its edition's features say.
        let is_in_oneof = field.field_descriptor_proto().oneof_index.is_some();
        let is_made_implicit = self.notes.implicit_fields.contains(field.full_name())
            && !is_in_oneof
            && !matches!(field.kind(), Kind::Message(_));

        if field.is_map() {
            Cardinality::Map
        } else if field.is_list() {
            Cardinality::Repeated
        } else if field.supports_presence() && !is_made_implicit {
            Cardinality::Optional
        } else {
            Cardinality::Implicit
        }
    }
}

/// A message's oneofs, less the one that the compiler makes for each `optional` field of proto3.
fn written_oneofs(message: &DescriptorProto) -> Vec<Oneof> {
    let mut oneofs = Vec::new();
    for (id, oneof) in (0..).zip(&message.oneof_decl) {
        let mut fields = message.field.iter();
        if fields.any(|field| field.oneof_index == Some(id) && !field.proto3_optional()) {
            let name = oneof.name().to_owned();
            oneofs.push(Oneof { id, name });
        }
    }
    oneofs
}
