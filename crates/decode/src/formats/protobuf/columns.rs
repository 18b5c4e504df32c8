//! The columns that a Protobuf message type implies.

use prost_reflect::Kind as Scalar;
use weirhouse_types::{Field, Type};

use super::schema::{Cardinality, FieldType, MessageField, MessageId, Schema, WellKnown};

/// A message that is inside this many others is a String of JSON.
const MAX_TYPE_DEPTH: usize = 12;

/// A column for each of the message's fields.
pub(super) fn implied(schema: &Schema, message: MessageId) -> Vec<Field> {
    fields_of(schema, message, &mut Vec::new())
}

/// `ancestors` has the messages that this one is inside.
fn fields_of(schema: &Schema, message: MessageId, ancestors: &mut Vec<MessageId>) -> Vec<Field> {
    ancestors.push(message);
    let mut fields = Vec::new();
    for field in schema[message].fields() {
        let value_type = value_type(schema, &field.ty, ancestors);
        fields.push(Field::new(&field.name, column_type(field, value_type)));
    }
    ancestors.pop();
    fields
}

/// The type of a whole field, given that of one of its values.
fn column_type(field: &MessageField, value_type: Type) -> Type {
    match (field.cardinality, value_type.children().as_slice()) {
        (Cardinality::Map, [key, value]) => Type::map(key.bare().clone(), value.bare().clone()),
        (Cardinality::Repeated, _) => Type::array(value_type),
        (Cardinality::Optional, []) if field.default.is_none() => value_type.nullable(),
        _ => value_type,
    }
}

fn value_type(schema: &Schema, ty: &FieldType, ancestors: &mut Vec<MessageId>) -> Type {
    match ty {
        FieldType::Scalar(scalar) => scalar_type(scalar),
        FieldType::Enum(_) => Type::LowCardinality(Type::String.into()),
        FieldType::Message(message) => message_type(schema, *message, ancestors),
    }
}

fn scalar_type(scalar: &Scalar) -> Type {
    match scalar {
        Scalar::Double => Type::Float(64),
        Scalar::Float => Type::Float(32),
        Scalar::Int32 | Scalar::Sint32 | Scalar::Sfixed32 => Type::Int(32),
        Scalar::Int64 | Scalar::Sint64 | Scalar::Sfixed64 => Type::Int(64),
        Scalar::Uint32 | Scalar::Fixed32 => Type::UInt(32),
        Scalar::Uint64 | Scalar::Fixed64 => Type::UInt(64),
        Scalar::Bool => Type::Bool,
        _ => Type::String,
    }
}

/// What has no type of its own, such as a message inside itself, is a String of JSON.
fn message_type(schema: &Schema, id: MessageId, ancestors: &mut Vec<MessageId>) -> Type {
    let message = &schema[id];
    match (message.well_known(), message.fields()) {
        (Some(WellKnown::Timestamp), _) => Type::DateTime64(9, None),
        // Seconds. The longest Duration is 10,000 years, which takes twelve digits.
        (Some(WellKnown::Duration), _) => Type::Decimal(21, 9),
        (Some(WellKnown::Date), _) => Type::Date32,
        (Some(WellKnown::Wrapper), [only]) if only.cardinality == Cardinality::Implicit => {
            value_type(schema, &only.ty, ancestors)
        }
        (None, [_, ..]) if !ancestors.contains(&id) && ancestors.len() < MAX_TYPE_DEPTH => {
            Type::Tuple(fields_of(schema, id, ancestors).into())
        }
        _ => Type::String,
    }
}
