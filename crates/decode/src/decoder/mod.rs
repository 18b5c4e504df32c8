//! Decodes a batch of messages, each whole or not at all.
//!
//! `columns` holds a stream's columns: those of each `part` of a message, and the `kafka_columns`.
//! `batch` builds them for one batch. Messages with an envelope go through `enveloped` first.

mod batch;
mod collector;
mod columns;
#[cfg(test)]
mod direct_plan_tests;
mod enveloped;
mod error;
pub(crate) mod kafka_columns;
mod part;
pub(crate) mod record;
mod run;
mod sample;

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use weirhouse_model::Messages;
use weirhouse_types::{Batch, Column, ColumnDefault, Field, Rules, ValueError};

use self::batch::MessageSettings;
use self::columns::StreamColumns;
use self::enveloped::EnvelopeDecoder;
use self::record::Origin;
use self::run::decode_messages;
use crate::envelope::held::HeldMessageError;
use crate::envelope::reader::MessageInput;
use crate::envelope::shapes::WriterShapes;
use crate::fill::budget::MemoryLimit;
use crate::formats::registry::lookup::{SchemaError, SchemaLookup};
use crate::row_shape::RowShape;
use crate::spec::Spec;
use crate::spec::error::SpecError;

/// The rows of some consecutive messages.
pub struct Decoded {
    /// The columns, in the order of [`Decoder::fields`]. One that is not built is `None`.
    pub batch: Batch,
    /// For each of [`Decoder::fields`], whether any message gave it a value.
    pub has_values: Vec<bool>,
    /// The message behind each row, as its index in the input.
    pub message_of_row: Vec<u32>,
    /// The bad messages, in order.
    pub rejects: Vec<RejectedMessage>,
    /// The index after the last message that was decoded or rejected. The next decode starts there.
    pub end: usize,
    /// If the spec [keeps it](Spec::keeps_rest), a String for each row: a JSON object of the keys that no column
    /// takes. A key inside an object that some column's path enters has a dotted name, such as `user.email`.
    pub rest: Option<Column>,
    /// The keys that no column takes, of a few of the messages. A key is here once for each of those that has it.
    pub unknown_keys: Vec<String>,
    /// One for each row, if the stream has an envelope, or keeps the rest of messages that have a schema.
    pub shapes: Vec<Arc<RowShape>>,
}

/// Why a decode cannot go on. No message becomes a dead letter for it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DecodeError {
    /// The first message's schema cannot be had.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// The first message waits for an operator.
    #[error(transparent)]
    Held(#[from] HeldMessageError),
}

/// A message that gave no rows because it is bad.
#[derive(Clone, Debug)]
pub struct RejectedMessage {
    /// Its index in the input.
    pub message: usize,
    /// The cause and the cure, for its dead letter.
    pub reason: String,
    /// The error behind that, unless the message is only too large for memory.
    pub error: Option<ValueError>,
}

/// Turns the messages of one stream into columns. Many threads may decode with it at once.
///
/// A column goes by its index in [`Decoder::fields`].
pub struct Decoder {
    columns: StreamColumns,
    settings: MessageSettings,
    /// With one, `columns` are those of the row inside, as plain JSON.
    envelope: Option<EnvelopeDecoder>,
    writer_shapes: Option<WriterShapes>,
}

impl Decoder {
    /// A decoder that builds every column. `lookup` serves the layouts that are framed.
    pub fn new(spec: &Spec, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        let Some(kind) = spec.envelope else {
            return Self::without_envelope(spec, lookup);
        };
        let (envelope, row_spec) = EnvelopeDecoder::new(kind, spec, lookup.clone())?;
        Ok(Self {
            envelope: Some(envelope),
            ..Self::without_envelope(&row_spec, lookup)?
        })
    }

    fn without_envelope(spec: &Spec, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        Ok(Self {
            columns: StreamColumns::new(spec, lookup.clone())?,
            settings: MessageSettings {
                keeps_tombstones: spec.tombstones,
                limits: spec.limits,
            },
            envelope: None,
            writer_shapes: WriterShapes::new(spec, lookup)?,
        })
    }

    /// Every column that a view can read: the value's, the key's, the collector of unknown keys, those
    /// from Kafka, and then each member of a Nested column as an array of its own.
    pub fn fields(&self) -> &[Field] {
        self.columns.fields()
    }

    /// The columns that the config or the schema names.
    pub fn declared(&self) -> impl Iterator<Item = usize> {
        self.columns.declared()
    }

    /// The `DEFAULT` that `columns` gives a column of the value or the key.
    pub fn default_of(&self, field: usize) -> Option<&ColumnDefault> {
        self.columns.decoded().nth(field)?.declared_default()
    }

    /// The rules that hold for the whole stream, and so for what its views give.
    pub fn rules(&self) -> &Rules {
        self.columns.stream_rules()
    }

    /// Whether this column is built.
    pub fn reads(&self, field: usize) -> bool {
        self.columns.is_read(field)
    }

    /// Builds only these columns from now on. The other declared columns are still checked, so that
    /// a bad value rejects its message whichever views there are.
    pub fn set_fields_to_read(
        &mut self,
        fields: impl IntoIterator<Item = usize>,
    ) -> Result<(), SpecError> {
        self.columns.set_fields_to_read(fields)
    }

    /// As [`Decoder::decode_within`], for all the messages, and whatever memory that takes.
    pub fn decode(&self, messages: &Messages, origin: Origin<'_>) -> Result<Decoded, DecodeError> {
        self.decode_within(messages, 0..messages.len(), origin, MemoryLimit::NONE)
    }

    /// Decodes the messages with these indexes, as far as it can. [`Decoded::end`] says how far that was.
    ///
    /// It stops before a message that does not fit the limit. If that is the first, and the limit is
    /// final, it is rejected, so that every decode under a final limit gets on.
    ///
    /// It also stops before a message whose schema is not at hand, or that is [held](HeldMessageError), and fails
    /// if that is the first.
    pub fn decode_within(
        &self,
        messages: &Messages,
        indexes: Range<usize>,
        origin: Origin<'_>,
        limit: MemoryLimit,
    ) -> Result<Decoded, DecodeError> {
        let columns = &self.columns;
        if let Some(envelope) = &self.envelope {
            return envelope.decode(columns, self.settings, messages, indexes, origin, limit);
        }

        let mut decoded =
            decode_messages(columns, self.settings, messages, indexes, origin, limit)?;
        if let Some(writer_shapes) = &self.writer_shapes {
            for rows in decoded.message_of_row.chunk_by(u32::eq) {
                let shape = writer_shapes.of_message(MessageInput {
                    topic: origin.topic,
                    partition: origin.partition,
                    messages,
                    index: rows[0] as usize,
                })?;
                decoded.shapes.extend(repeat_n(shape, rows.len()));
            }
        }
        Ok(decoded)
    }
}
