//! Makes the shape of a row once for each schema and key.

use std::sync::Arc;

use weirhouse_types::Field;

use super::cache::BoundedCache;
use super::part::{PartReader, PartSchema, TypeRules};
use super::reader::MessageInput;
use super::schema::StructType;
use super::schema::columns::column_type;
use crate::formats::error::MessageError;
use crate::formats::registry::header::MessagePart;
use crate::formats::registry::lookup::{SchemaError, SchemaLookup};
use crate::row_shape::RowShape;
use crate::spec::error::SpecError;
use crate::spec::{Format, Spec};

/// Roughly what a field of a shape takes.
const FIELD_BYTES: usize = 128;

/// What a row's shape is made from.
#[derive(Default)]
pub(super) struct ShapeSource<'a> {
    /// The schema of the message's value, and the type of the row in it.
    pub row: Option<(&'a PartSchema, &'a StructType)>,
    /// The schema of the message's key. It gives the types of the key's columns that the row lacks.
    pub key_schema: Option<&'a PartSchema>,
    /// The names of the key's columns.
    pub key: &'a [&'a [u8]],
}

impl<'a> ShapeSource<'a> {
    /// For a value that is itself the row.
    pub(super) fn of_record(schema: Option<&'a PartSchema>) -> Self {
        Self {
            row: schema.and_then(|schema| Some((schema, schema.record()?))),
            ..Self::default()
        }
    }

    fn cache_key(&self) -> Vec<u8> {
        let row_serial = self.row.map_or(0, |(schema, _)| schema.serial());
        let key_serial = self.key_schema.map_or(0, PartSchema::serial);
        let mut bytes = Vec::with_capacity(64);
        bytes.extend(row_serial.to_le_bytes());
        bytes.extend(key_serial.to_le_bytes());
        for name in self.key {
            bytes.extend(name.len().to_le_bytes());
            bytes.extend_from_slice(name);
        }
        bytes
    }

    pub(super) fn to_shape(&self) -> RowShape {
        let row_type = self.row.map(|(_, row_type)| row_type);
        let mut fields = Vec::new();
        for (name, ty) in row_type.map(StructType::fields).unwrap_or_default() {
            let mut ty = column_type(ty);
            if self.key.contains(&name.as_bytes()) {
                ty = ty.without_null();
            }
            fields.push(Field::new(name, ty));
        }

        let key_type = self.key_schema.and_then(PartSchema::record);
        for (name, ty) in key_type.map(StructType::fields).unwrap_or_default() {
            let is_in_row = row_type.is_some_and(|row| row.field(name.as_bytes()).is_some());
            if !is_in_row && self.key.contains(&name.as_bytes()) {
                fields.push(Field::new(name, column_type(ty).without_null()));
            }
        }

        let key = self.key.iter().map(|name| String::from_utf8_lossy(name));
        RowShape {
            fields,
            key: key.map(String::from).collect(),
        }
    }
}

pub(super) struct ShapeCache {
    shapes: BoundedCache<RowShape>,
}

impl ShapeCache {
    pub(super) fn new() -> Self {
        Self {
            shapes: BoundedCache::new(),
        }
    }

    pub(super) fn get(&self, source: &ShapeSource<'_>) -> Arc<RowShape> {
        let cache_key = source.cache_key();
        if let Some(shape) = self.shapes.get(&cache_key) {
            return shape;
        }
        let shape = source.to_shape();
        let bytes = cache_key.len() + shape.fields.len() * FIELD_BYTES;
        self.shapes.insert(&cache_key, shape, bytes)
    }
}

/// The shapes of Avro and Protobuf messages that have no envelope.
pub(crate) struct WriterShapes {
    values: PartReader,
    shapes: ShapeCache,
}

impl WriterShapes {
    /// `None` for a stream that has no use for them.
    pub(crate) fn new(
        spec: &Spec,
        lookup: Option<SchemaLookup>,
    ) -> Result<Option<Self>, SpecError> {
        let has_schemas = matches!(spec.value.format, Format::Avro | Format::Protobuf);
        if !spec.keeps_rest || !has_schemas {
            return Ok(None);
        }
        Ok(Some(Self {
            values: PartReader::new(&spec.value, TypeRules::Format, lookup)?,
            shapes: ShapeCache::new(),
        }))
    }

    /// The shape of the rows of a message that has been decoded.
    pub(crate) fn of_message(&self, input: MessageInput<'_>) -> Result<Arc<RowShape>, SchemaError> {
        let bytes = input.message().value.unwrap_or_default();
        let metadata = input.metadata(MessagePart::Value);
        let schema = match self.values.writer_schema(bytes, &metadata) {
            Ok(schema) => schema,
            // The message names no schema. It may be a tombstone, for instance.
            Err(MessageError::Value(_)) => self.values.configured_schema(),
            Err(MessageError::Schema(error)) => return Err(*error),
        };
        Ok(self.shapes.get(&ShapeSource::of_record(schema.as_deref())))
    }
}
