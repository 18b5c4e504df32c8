//! Reads Avro and Protobuf by the writer's schema alone, for what must see a message before any column does.

use weirhouse_types::{Field, MemoryQuota};

pub(crate) use super::avro::written::{AvroWriter, container_schema};
pub(crate) use super::protobuf::written::ProtobufWriter;
pub(crate) use super::registry::cache::SchemaCache;
use super::registry::header::Framed;
use crate::document::source::Source;
use crate::document::tape::Tape;
use crate::reject::Outcome;

/// The most types, at any depth, that one schema may give its columns.
pub(crate) const MAX_IMPLIED_TYPES: usize = 100_000;

/// A schema has one type in Avro, and any number in Protobuf. Each goes by its index.
pub(crate) enum WriterSchema {
    Avro(AvroWriter),
    Protobuf(ProtobufWriter),
}

impl WriterSchema {
    pub(crate) fn type_count(&self) -> usize {
        match self {
            Self::Avro(_) => 1,
            Self::Protobuf(protobuf) => protobuf.type_count(),
        }
    }

    /// The type of a message that does not name one. `name` is the config's `message`.
    pub(crate) fn configured_type(&self, name: Option<&str>) -> Option<usize> {
        match self {
            Self::Avro(_) => Some(0),
            Self::Protobuf(protobuf) => protobuf.configured_type(name),
        }
    }

    /// Takes what follows the schema's id to name one of its types.
    pub(crate) fn take_type(&self, framed: &mut Framed<'_>) -> Outcome<usize> {
        match self {
            Self::Avro(_) => Ok(0),
            Self::Protobuf(protobuf) => {
                let after_id = framed.rest_of_header.as_mut().unwrap_or(&mut framed.body);
                protobuf.take_type(after_id)
            }
        }
    }

    /// The columns that a type implies. There are none if it is no record, or too large.
    pub(crate) fn implied_columns(&self, type_index: usize) -> Vec<Field> {
        match self {
            Self::Avro(avro) => avro.implied_columns(),
            Self::Protobuf(protobuf) => protobuf.implied_columns(type_index),
        }
    }

    /// One value as JSON, in which bytes are a string of those very bytes.
    pub(crate) fn to_json(
        &self,
        type_index: usize,
        bytes: &[u8],
        quota: &MemoryQuota,
    ) -> Outcome<Vec<u8>> {
        let mut tape = Tape::for_message(bytes.len(), quota);
        tape.start_value();
        match self {
            Self::Avro(avro) => avro.read(bytes, &mut tape)?,
            Self::Protobuf(protobuf) => protobuf.read(type_index, bytes, &mut tape)?,
        }

        let mut json = Vec::new();
        tape.copy_as_json(&mut json, quota.left())?;
        Ok(json)
    }
}
