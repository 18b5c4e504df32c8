//! Hands a message to the stream's envelope.

use std::sync::Arc;

use weirhouse_model::{Message, Messages};
use weirhouse_types::{Field, MemoryQuota, ValueError};

use super::connect::Connect;
use super::debezium::Debezium;
use super::error::EnvelopeError;
use super::held::{HeldMessageError, MessagePlace};
use super::part::{PartReader, RecentSchema, TypeRules};
use super::row_spec::TakenKeys;
use crate::fill::untyped::RegistryHeader;
use crate::formats::FormatReader;
use crate::formats::error::MessageError;
use crate::formats::registry::header::{MessagePart, PartMetadata};
use crate::formats::registry::lookup::{SchemaError, SchemaLookup};
use crate::row_shape::RowShape;
use crate::spec::envelope::EnvelopeKind;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{Format, Layout, Spec};

/// One message, with its place in Kafka.
#[derive(Clone, Copy)]
pub(crate) struct MessageInput<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub messages: &'a Messages,
    /// The message's index in `messages`.
    pub index: usize,
}

impl<'a> MessageInput<'a> {
    pub(super) fn message(self) -> Message<'a> {
        self.messages.get(self.index)
    }

    pub(super) fn place(self) -> MessagePlace {
        MessagePlace {
            topic: self.topic.to_owned(),
            partition: self.partition,
            offset: self.message().offset,
        }
    }

    /// What a schema registry needs to know of one of its parts.
    pub(super) fn metadata(self, part: MessagePart) -> PartMetadata<'a> {
        let wanted = part.schema_header_name().as_bytes();
        let headers = self.messages.headers(self.index);
        let named = headers.filter(|(name, _)| *name == wanted);
        PartMetadata {
            topic: self.topic,
            part,
            registry_header: RegistryHeader::Possible,
            schema_header: named.last().map(|(_, value)| value),
        }
    }
}

/// What one decode keeps from message to message.
#[derive(Default)]
pub(crate) struct Workspace {
    /// The rows of the last message, as JSON objects one after another.
    pub json: Vec<u8>,
    pub(super) value_schema: RecentSchema,
    pub(super) key_schema: RecentSchema,
}

/// What a message has turned out to hold.
pub(crate) enum Content {
    Nothing,
    /// A tombstone that is to be decoded as one.
    Tombstone,
    /// The rows in [`Workspace::json`]: a whole row, which follows a delete of its old key if an update changed that.
    Rows(Arc<RowShape>),
    /// The row in [`Workspace::json`], which may have no more than its key.
    Deletion(Arc<RowShape>),
}

/// Why a message's rows cannot be had.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnwrapError {
    /// The message is bad, or does not fit in memory.
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error(transparent)]
    Schema(Box<SchemaError>),
    #[error(transparent)]
    Held(#[from] HeldMessageError),
}

impl From<MessageError> for UnwrapError {
    fn from(error: MessageError) -> Self {
        match error {
            MessageError::Value(error) => Self::Value(error),
            MessageError::Schema(error) => Self::Schema(error),
        }
    }
}

impl From<EnvelopeError> for UnwrapError {
    fn from(error: EnvelopeError) -> Self {
        Self::Value(error.into())
    }
}

pub(crate) struct EnvelopeReader {
    envelope: AnyEnvelope,
    format: Format,
}

enum AnyEnvelope {
    Connect(Box<Connect>),
    Debezium(Box<Debezium>),
}

impl EnvelopeReader {
    pub(crate) fn new(
        kind: EnvelopeKind,
        spec: &Spec,
        lookup: Option<SchemaLookup>,
    ) -> Result<Self, SpecError> {
        check_layout(spec, lookup.clone())?;
        let values = PartReader::new(&spec.value, TypeRules::Connect, lookup.clone())?;
        if kind == EnvelopeKind::Connect {
            let connect = Connect::new(values);
            return Ok(Self {
                envelope: AnyEnvelope::Connect(Box::new(connect)),
                format: spec.value.format,
            });
        }

        let key_layout = Layout {
            format: spec.value.format,
            framed: spec.value.framed,
            ..Layout::default()
        };
        let keys = PartReader::new(&key_layout, TypeRules::Connect, lookup)?;
        let debezium = Debezium::new(values, keys, &spec.debezium, TakenKeys::new(spec));
        Ok(Self {
            envelope: AnyEnvelope::Debezium(Box::new(debezium)),
            format: spec.value.format,
        })
    }

    /// The row's fields by the stream's own `schema`. There are none without one.
    pub(crate) fn implied_columns(&self) -> Vec<Field> {
        match &self.envelope {
            AnyEnvelope::Connect(connect) => connect.implied_columns(),
            AnyEnvelope::Debezium(debezium) => debezium.implied_columns(),
        }
    }

    /// Leaves the message's rows in the workspace. All that is made from the message must fit the quota.
    pub(crate) fn unwrap_message(
        &self,
        input: MessageInput<'_>,
        workspace: &mut Workspace,
        quota: &MemoryQuota,
    ) -> Result<Content, UnwrapError> {
        workspace.json.clear();
        if let Some(value) = input.message().value
            && self.is_blank(value)
        {
            return Ok(Content::Nothing);
        }
        match &self.envelope {
            AnyEnvelope::Connect(connect) => connect.unwrap_message(input, workspace, quota),
            AnyEnvelope::Debezium(debezium) => debezium.unwrap_message(input, workspace, quota),
        }
    }

    /// In a binary format, the bytes of white space are data.
    fn is_blank(&self, value: &[u8]) -> bool {
        if self.format == Format::Json {
            return value.trim_ascii().is_empty();
        }
        value.is_empty()
    }
}

/// Refuses what the format would refuse with no envelope, and the formats that no converter writes.
fn check_layout(spec: &Spec, lookup: Option<SchemaLookup>) -> Result<(), SpecError> {
    let layout = &spec.value;
    let has_records = matches!(
        layout.format,
        Format::Json | Format::Avro | Format::Protobuf
    );
    if !has_records || layout.framing.is_some() {
        let kind = SpecErrorKind::SettingNotForFormat {
            setting: "envelope",
            formats: "json, avro and protobuf, with no `framing`",
        };
        return Err(SpecError::new(&["envelope"], kind));
    }
    FormatReader::new(layout, spec.lenient, lookup)?;
    Ok(())
}
