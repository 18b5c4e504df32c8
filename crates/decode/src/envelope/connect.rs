//! Kafka Connect's envelope, in which the payload is the row.

use weirhouse_types::{Field, MemoryQuota};

use super::error::EnvelopeError;
use super::part::PartReader;
use super::reader::{Content, MessageInput, UnwrapError, Workspace};
use super::row::Row;
use super::shapes::{ShapeCache, ShapeSource};
use crate::formats::registry::header::MessagePart;

pub(super) struct Connect {
    values: PartReader,
    shapes: ShapeCache,
}

impl Connect {
    pub(super) fn new(values: PartReader) -> Self {
        Self {
            values,
            shapes: ShapeCache::new(),
        }
    }

    pub(super) fn implied_columns(&self) -> Vec<Field> {
        let schema = self.values.configured_schema();
        ShapeSource::of_record(schema.as_deref()).to_shape().fields
    }

    pub(super) fn unwrap_message(
        &self,
        input: MessageInput<'_>,
        workspace: &mut Workspace,
        quota: &MemoryQuota,
    ) -> Result<Content, UnwrapError> {
        let Some(bytes) = input.message().value else {
            return Ok(Content::Tombstone);
        };
        let metadata = input.metadata(MessagePart::Value);
        let recent = &mut workspace.value_schema;
        let value = self.values.read(bytes, &metadata, recent, quota)?;
        if value.is_null() {
            return Ok(Content::Tombstone);
        }
        if value.is_bare {
            return Err(EnvelopeError::NotWrapped.into());
        }

        let row = Row::parse(&value.json, value.record_type(), value.bytes_as, "payload")?;
        row.write("", &mut workspace.json, quota)?;
        let source = ShapeSource::of_record(value.schema.as_deref());
        Ok(Content::Rows(self.shapes.get(&source)))
    }
}
