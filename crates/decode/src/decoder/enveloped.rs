//! Decodes messages whose rows are in an envelope.
//!
//! Each message is first rewritten as one that has the same place, key and headers, and the plain JSON of its rows
//! for a value. One that has no rows, or that is rejected, gets an empty value. So the rewritten messages match the
//! originals one to one, and an index differs only by where the decode started.

use std::ops::Range;
use std::sync::Arc;

use weirhouse_model::{Message, Messages};
use weirhouse_types::{Builder, MemoryQuota, Value, ValueError};

use super::batch::MessageSettings;
use super::columns::StreamColumns;
use super::error::RecordError;
use super::kafka_columns::KafkaValue;
use super::record::Origin;
use super::run::decode_messages;
use super::{DecodeError, Decoded, RejectedMessage};
use crate::envelope::reader::{Content, EnvelopeReader, MessageInput, UnwrapError, Workspace};
use crate::envelope::row_spec::{row_spec, without_required};
use crate::fill::budget::MemoryLimit;
use crate::formats::misdirected;
use crate::formats::registry::lookup::SchemaLookup;
use crate::row_shape::RowShape;
use crate::spec::Spec;
use crate::spec::envelope::EnvelopeKind;
use crate::spec::error::SpecError;

pub(super) struct EnvelopeDecoder {
    reader: EnvelopeReader,
    max_message_bytes: usize,
    /// The columns with their `required`, if a stream of changes has any. A delete need not bring those values, so
    /// these columns only check the other changes, and columns without `required` are built.
    strict_columns: Option<StreamColumns>,
}

/// The rewritten messages of one decode. An index counts from its first.
#[derive(Default)]
struct Rewritten {
    messages: Messages,
    /// What each holds.
    contents: Vec<Content>,
    rejects: Vec<RejectedMessage>,
}

impl EnvelopeDecoder {
    /// Also returns the spec of the rows, for which the stream's columns are to be made.
    pub(super) fn new(
        kind: EnvelopeKind,
        spec: &Spec,
        lookup: Option<SchemaLookup>,
    ) -> Result<(Self, Spec), SpecError> {
        let reader = EnvelopeReader::new(kind, spec, lookup.clone())?;
        let mut rows = row_spec(spec, &reader.implied_columns());

        let mut strict_columns = None;
        if kind == EnvelopeKind::Debezium
            && let Some(relaxed) = without_required(&rows)
        {
            let mut columns = StreamColumns::new(&rows, lookup)?;
            columns.set_fields_to_read([])?;
            strict_columns = Some(columns);
            rows = relaxed;
        }

        let decoder = Self {
            reader,
            max_message_bytes: spec.limits.message_bytes,
            strict_columns,
        };
        Ok((decoder, rows))
    }

    /// As [`Decoder::decode_within`](super::Decoder::decode_within).
    pub(super) fn decode(
        &self,
        columns: &StreamColumns,
        settings: MessageSettings,
        messages: &Messages,
        indexes: Range<usize>,
        origin: Origin<'_>,
        limit: MemoryLimit,
    ) -> Result<Decoded, DecodeError> {
        let decode_rows = |columns, rewritten: &Rewritten| {
            let rows = &rewritten.messages;
            decode_messages(columns, settings, rows, 0..rows.len(), origin, limit)
        };

        let first = indexes.start;
        let mut rewritten = self.rewrite(messages, indexes, origin, limit)?;
        if let Some(strict_columns) = &self.strict_columns {
            let checked = decode_rows(strict_columns, &rewritten)?;
            rewritten = rewritten.without_failed_upserts(checked);
        }
        let mut decoded = decode_rows(columns, &rewritten)?;

        decoded.shapes = rewritten.shapes(&decoded.message_of_row);
        for reject in rewritten.rejects {
            // The decode may have stopped earlier than the rewrite. The next one meets the later messages again.
            if reject.message < decoded.end {
                decoded.rejects.push(reject);
            }
        }
        decoded.rejects.sort_by_key(|reject| reject.message);

        decoded.end += first;
        for message in &mut decoded.message_of_row {
            *message += first as u32;
        }
        for reject in &mut decoded.rejects {
            reject.message += first;
        }
        mark_tombstones(columns, messages, &mut decoded);
        Ok(decoded)
    }

    /// Stops before a message that must wait or that does not fit, and fails if the first must wait.
    fn rewrite(
        &self,
        messages: &Messages,
        indexes: Range<usize>,
        origin: Origin<'_>,
        limit: MemoryLimit,
    ) -> Result<Rewritten, DecodeError> {
        let mut rewritten = Rewritten::default();
        let mut workspace = Workspace::default();

        for index in indexes.clone() {
            let is_first = index == indexes.start;
            // The rows of more than this could not be decoded within the limit.
            if rewritten.messages.bytes() > limit.bytes {
                break;
            }

            let input = MessageInput {
                topic: origin.topic,
                partition: origin.partition,
                messages,
                index,
            };
            let quota = MemoryQuota::new(limit.bytes);
            let outcome = self.unwrap_message(input, &mut workspace, &quota);
            if quota.is_exceeded() {
                if is_first && limit.is_final {
                    rewritten.reject(messages, index, limit.rejection(), None);
                }
                break;
            }

            match outcome {
                Ok(content) => rewritten.add(messages, index, content, &workspace.json),
                Err(UnwrapError::Value(error)) => {
                    let value = messages.get(index).value.unwrap_or_default();
                    let header_names = messages.headers(index).map(|(name, _)| name);
                    let error = misdirected::explain(error, value, header_names);
                    rewritten.reject(messages, index, error.to_string(), Some(error));
                }
                Err(UnwrapError::Schema(error)) if is_first => return Err((*error).into()),
                Err(UnwrapError::Held(error)) if is_first => return Err(error.into()),
                Err(UnwrapError::Schema(_) | UnwrapError::Held(_)) => break,
            }
        }
        Ok(rewritten)
    }

    fn unwrap_message(
        &self,
        input: MessageInput<'_>,
        workspace: &mut Workspace,
        quota: &MemoryQuota,
    ) -> Result<Content, UnwrapError> {
        if let Some(reason) = input.messages.unread_reason(input.index) {
            let reason = reason.to_owned();
            return Err(ValueError::bad_message(RecordError::Unread { reason }).into());
        }
        let message = input.messages.get(input.index);
        let size = message.key.map_or(0, <[u8]>::len) + message.value.map_or(0, <[u8]>::len);
        let limit = self.max_message_bytes;
        if size > limit {
            return Err(ValueError::bad_message(RecordError::TooLarge { size, limit }).into());
        }
        self.reader.unwrap_message(input, workspace, quota)
    }
}

impl Rewritten {
    /// Adds what stands for one of the `originals`. `json` has its rows.
    fn add(&mut self, originals: &Messages, index: usize, content: Content, json: &[u8]) {
        let original = originals.get(index);
        let value = match content {
            Content::Nothing => {
                self.messages.push(Message {
                    key: None,
                    value: Some(&[]),
                    ..original
                });
                self.contents.push(content);
                return;
            }
            Content::Tombstone => None,
            Content::Rows(_) | Content::Deletion(_) => Some(json),
        };

        self.messages.push(Message { value, ..original });
        for (name, value) in originals.headers(index) {
            self.messages.push_header(name, value);
        }
        self.contents.push(content);
    }

    fn reject(
        &mut self,
        originals: &Messages,
        index: usize,
        reason: String,
        error: Option<ValueError>,
    ) {
        self.rejects.push(RejectedMessage {
            message: self.contents.len(),
            reason,
            error,
        });
        self.add(originals, index, Content::Nothing, &[]);
    }

    /// Keeps the messages that the strict columns have `checked`, and rejects those that failed and are no delete.
    fn without_failed_upserts(self, checked: Decoded) -> Self {
        let mut kept = Self {
            rejects: self.rejects,
            ..Self::default()
        };
        let mut failures = checked.rejects.into_iter().peekable();

        for (index, content) in self.contents.into_iter().enumerate().take(checked.end) {
            let failure = failures.next_if(|failure| failure.message == index);
            if let Some(failure) = failure
                && matches!(content, Content::Rows(_))
            {
                kept.reject(&self.messages, index, failure.reason, failure.error);
            } else {
                kept.messages.push_from(&self.messages, index);
                kept.contents.push(content);
            }
        }
        kept
    }

    fn shapes(&self, message_of_row: &[u32]) -> Vec<Arc<RowShape>> {
        let no_shape = Arc::new(RowShape::default());
        let shape_of = |message: &u32| match &self.contents[*message as usize] {
            Content::Rows(shape) | Content::Deletion(shape) => shape.clone(),
            Content::Nothing | Content::Tombstone => no_shape.clone(),
        };
        message_of_row.iter().map(shape_of).collect()
    }
}

/// Builds `_tombstone` again from the originals, since a tombstone that deletes a row was rewritten with a value.
fn mark_tombstones(columns: &StreamColumns, originals: &Messages, decoded: &mut Decoded) {
    for (field, column) in columns.kafka_columns() {
        if column.content != KafkaValue::IsTombstone || !columns.is_read(field) {
            continue;
        }
        let mut builder = Builder::new(&column.field.ty, &column.rules);
        for (row, message) in decoded.message_of_row.iter().enumerate() {
            let is_tombstone = originals.get(*message as usize).value.is_none();
            // The decode has already stored `false` in this type, so only an Enum with no member for `true` can fail.
            if builder.push(Value::Bool(is_tombstone)).is_err() {
                builder.truncate(row);
                builder.push_missing();
            }
        }
        decoded.batch.columns[field] = Some(builder.finish());
    }
}
