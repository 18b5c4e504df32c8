//! Debezium's envelope: turns a change into the rows that bring a ReplacingMergeTree up to date.
//!
//! Each row has the whole of its key, and a `_version` that is higher than that of every earlier change to the same
//! key. A change that cannot be put so is rejected or held, and is never stored in part.

mod event;
mod placeholder;

use weirhouse_model::Message;
use weirhouse_types::{Field, MemoryQuota, excerpt};

use self::event::{Change, Event, Operation, row_type};
use self::placeholder::PlaceholderForms;
use super::error::EnvelopeError;
use super::held::HeldMessageError;
use super::object::NULL;
use super::part::{Document, PartReader, PartSchema, RecentSchema};
use super::reader::{Content, MessageInput, UnwrapError, Workspace};
use super::row::{Cell, Row};
use super::row_spec::TakenKeys;
use super::shapes::{ShapeCache, ShapeSource};
use super::{CHANGE_COLUMNS, IS_DELETED_COLUMN, OP_COLUMN, VERSION_COLUMN};
use crate::formats::error::MessageError;
use crate::formats::registry::header::MessagePart;
use crate::reject::Outcome;
use crate::spec::envelope::{DebeziumOptions, UnchangedToast};

/// Far more than a database allows in a primary key. It bounds the time of finding a key's columns in a row.
const MAX_KEY_COLUMNS: usize = 256;

const EMPTY_STRING: &[u8] = br#""""#;
/// What `before` has for a value of a TOAST type that PostgreSQL did not give. A large value is none of these.
const BLANKS: [&[u8]; 6] = [NULL, EMPTY_STRING, b"[]", b"{}", br#""[]""#, br#""{}""#];

pub(super) struct Debezium {
    values: PartReader,
    keys: PartReader,
    options: DebeziumOptions,
    placeholder: PlaceholderForms,
    taken_keys: TakenKeys,
    shapes: ShapeCache,
}

/// The key of one change.
struct Key<'a> {
    /// The fields of the message's key. It is empty if that is no record.
    sent: Row<'a>,
    /// The columns that identify the row.
    columns: Vec<&'a [u8]>,
}

/// Writes the rows of one message.
struct RowWriter<'a> {
    version: u128,
    /// Whether a later truncate has removed whatever this change leaves.
    is_truncated: bool,
    out: &'a mut Vec<u8>,
    quota: &'a MemoryQuota,
}

impl Debezium {
    pub(super) fn new(
        values: PartReader,
        keys: PartReader,
        options: &DebeziumOptions,
        taken_keys: TakenKeys,
    ) -> Self {
        Self {
            values,
            keys,
            options: options.clone(),
            placeholder: PlaceholderForms::new(options.placeholder_bytes()),
            taken_keys,
            shapes: ShapeCache::new(),
        }
    }

    pub(super) fn implied_columns(&self) -> Vec<Field> {
        let schema = self.values.configured_schema();
        let key = self.configured_key();
        shape_source(schema.as_deref(), None, &key)
            .to_shape()
            .fields
    }

    pub(super) fn unwrap_message(
        &self,
        input: MessageInput<'_>,
        workspace: &mut Workspace,
        quota: &MemoryQuota,
    ) -> Result<Content, UnwrapError> {
        let version = version_of(input.message());
        let truncated_at = self.options.truncated.get(input.topic);
        let is_truncated = truncated_at.is_some_and(|truncate| version <= truncate.0);

        let value = self.read_value(input, &mut workspace.value_schema, quota)?;
        let change = match value.as_ref().map(Event::parse).transpose()? {
            None => Change::of_tombstone(),
            Some(Event::Change(change)) => change,
            Some(Event::Truncate) if !is_truncated => {
                let place = input.place();
                return Err(HeldMessageError::Truncate { place, version }.into());
            }
            Some(Event::Truncate | Event::NotOfRows) => return Ok(Content::Nothing),
        };
        let value_schema = value.as_ref().and_then(|value| value.schema.as_deref());

        let key_document = self.read_key(input, &mut workspace.key_schema, quota)?;
        let sent = key_fields(key_document.as_ref(), value_schema)?;
        let sent_names: Vec<_> = sent.cells.iter().map(|cell| cell.name.clone()).collect();
        let mut columns = self.configured_key();
        if columns.is_empty() {
            columns.extend(sent_names.iter().map(|name| &**name));
        }
        let key = Key { sent, columns };

        // A tombstone without the whole key identifies no row. The delete event before it has removed that row.
        if value.is_none() && !key.is_all_sent() {
            return Ok(Content::Nothing);
        }
        if key.columns.is_empty() {
            return Err(EnvelopeError::NoKey.into());
        }

        let key_schema = key_document.as_ref().and_then(|key| key.schema.as_deref());
        let shape_source = shape_source(value_schema, key_schema, &key.columns);
        let mut writer = RowWriter {
            version,
            is_truncated,
            out: &mut workspace.json,
            quota,
        };
        if change.operation == Operation::Delete {
            self.write_delete(change.before, &key, &mut writer)?;
            return Ok(Content::Deletion(self.shapes.get(&shape_source)));
        }
        self.write_upsert(change, &key, input, &mut writer)?;
        Ok(Content::Rows(self.shapes.get(&shape_source)))
    }

    fn configured_key(&self) -> Vec<&[u8]> {
        self.options.key.iter().map(String::as_bytes).collect()
    }

    /// `None` for a tombstone, which some converters write as a null.
    fn read_value<'a>(
        &self,
        input: MessageInput<'a>,
        recent: &mut RecentSchema,
        quota: &MemoryQuota,
    ) -> Result<Option<Document<'a>>, MessageError> {
        let Some(bytes) = input.message().value else {
            return Ok(None);
        };
        let metadata = input.metadata(MessagePart::Value);
        let value = self.values.read(bytes, &metadata, recent, quota)?;
        if value.is_null() {
            return Ok(None);
        }
        Ok(Some(value))
    }

    /// `None` unless the message's key is a record.
    fn read_key<'a>(
        &self,
        input: MessageInput<'a>,
        recent: &mut RecentSchema,
        quota: &MemoryQuota,
    ) -> Result<Option<Document<'a>>, MessageError> {
        let Some(bytes) = input.message().key else {
            return Ok(None);
        };
        let metadata = input.metadata(MessagePart::Key);
        match self.keys.read_record(bytes, &metadata, recent, quota) {
            Err(MessageError::Value(error)) if !quota.is_exceeded() => {
                // The config names the key's columns, so the message's key may be anything.
                if !self.options.key.is_empty() {
                    return Ok(None);
                }
                Err(MessageError::Value(EnvelopeError::InKey(error).into()))
            }
            other => other,
        }
    }

    fn write_delete<'a>(
        &self,
        mut row: Row<'a>,
        key: &Key<'a>,
        writer: &mut RowWriter<'_>,
    ) -> Outcome {
        for name in &key.columns {
            if let Some(cell) = key.sent.get(name) {
                row.set(cell.clone());
            }
        }
        self.drop_blanks(&mut row, key, writer.quota);
        writer.write(&row, Operation::Delete, key)
    }

    /// Writes the row that a change leaves, after a delete of the old one if the key has changed.
    fn write_upsert<'a>(
        &self,
        change: Change<'a>,
        key: &Key<'a>,
        input: MessageInput<'_>,
        writer: &mut RowWriter<'_>,
    ) -> Result<(), UnwrapError> {
        let Change {
            operation,
            mut before,
            mut after,
        } = change;

        // A snapshot has every value, so there the placeholder is what the table holds.
        if operation != Operation::Read {
            let lacking = self.restore_unchanged(&mut after, &before, writer.quota);
            if let Some(column) = lacking
                && !writer.is_truncated
            {
                return Err(self.lacking_value_error(column, input));
            }
        }
        for name in &key.columns {
            if after.get(name).is_none()
                && let Some(cell) = key.sent.get(name)
            {
                after.set(cell.clone());
            }
        }

        if operation == Operation::Update && key.differs(&before, &after) {
            // `before` lacks any field that only the message's key has.
            for name in &key.columns {
                if before.get(name).is_none()
                    && let Some(cell) = after.get(name)
                {
                    before.set(cell.clone());
                }
            }
            self.drop_blanks(&mut before, key, writer.quota);
            writer.write(&before, Operation::Delete, key)?;
        }
        Ok(writer.write(&after, operation, key)?)
    }

    /// Replaces each placeholder with the value from `before`, or else drops it.
    ///
    /// Returns the first column that was dropped though a table may want it, as an excerpt of its name.
    fn restore_unchanged<'a>(
        &self,
        after: &mut Row<'a>,
        before: &Row<'a>,
        quota: &MemoryQuota,
    ) -> Option<String> {
        let mut lacking = None;
        let mut cells = Vec::with_capacity(after.cells.len());
        for cell in after.cells.drain(..) {
            if !self.placeholder.matches(&cell, quota) {
                cells.push(cell);
            } else if let Some(old) = before.get(&cell.name)
                && !BLANKS.contains(&old.json)
                && !self.placeholder.matches(old, quota)
            {
                cells.push(old.clone());
            } else if lacking.is_none() && self.taken_keys.contains(&cell.name) {
                lacking = Some(excerpt(&cell.name));
            }
        }
        after.cells = cells;
        lacking
    }

    fn lacking_value_error(&self, column: String, input: MessageInput<'_>) -> UnwrapError {
        match self.options.unchanged_toast {
            UnchangedToast::Reject => EnvelopeError::UnchangedToast { column }.into(),
            UnchangedToast::Hold => {
                let place = input.place();
                HeldMessageError::UnchangedToast { place, column }.into()
            }
        }
    }

    /// Leaves out what stands for the values that a deleted row does not bring. A column may not take those, as
    /// an Enum takes no empty string.
    fn drop_blanks(&self, row: &mut Row<'_>, key: &Key<'_>, quota: &MemoryQuota) {
        let is_blank = |cell: &Cell<'_>| {
            matches!(cell.json, NULL | EMPTY_STRING) || self.placeholder.matches(cell, quota)
        };
        row.cells
            .retain(|cell| key.columns.contains(&&*cell.name) || !is_blank(cell));
    }
}

impl Key<'_> {
    fn is_all_sent(&self) -> bool {
        let is_sent = |name: &&[u8]| self.sent.get(name).is_some();
        !self.columns.is_empty() && self.columns.iter().all(is_sent)
    }

    /// Whether `before` has another value than `after` for one of its columns. A null only means that it is not given.
    fn differs(&self, before: &Row<'_>, after: &Row<'_>) -> bool {
        self.columns
            .iter()
            .any(|name| match (before.get(name), after.get(name)) {
                (Some(old), Some(new)) => old.json != NULL && old.json != new.json,
                _ => false,
            })
    }
}

impl RowWriter<'_> {
    fn write(&mut self, row: &Row<'_>, operation: Operation, key: &Key<'_>) -> Outcome {
        for name in &key.columns {
            // It would be stored as zero, and replace the row that has that key.
            if row.get(name).is_none_or(|cell| cell.json == NULL) {
                let column = excerpt(name);
                return Err(EnvelopeError::NoKeyValue { column }.into());
            }
        }
        for (column, _) in CHANGE_COLUMNS {
            if row.get(column.as_bytes()).is_some() {
                return Err(EnvelopeError::ReservedColumn { column }.into());
            }
        }

        let code = operation.code();
        let version = self.version;
        let is_deleted = u8::from(operation == Operation::Delete || self.is_truncated);
        let change_members = format!(
            r#""{OP_COLUMN}":"{code}","{VERSION_COLUMN}":{version},"{IS_DELETED_COLUMN}":{is_deleted}"#
        );
        row.write(&change_members, self.out, self.quota)
    }
}

/// The Kafka timestamp in the high 64 bits, and the offset in the low 64. Offsets alone would start again in a new
/// partition, or a recreated topic.
fn version_of(message: Message<'_>) -> u128 {
    let millis = u64::try_from(message.timestamp.unwrap_or(0)).unwrap_or(0);
    let offset = u64::try_from(message.offset).unwrap_or(0);
    (u128::from(millis) << u64::BITS) | u128::from(offset)
}

/// A key that has no schema of its own gets the types that its fields have in the row.
fn key_fields<'a>(
    key: Option<&'a Document<'_>>,
    value_schema: Option<&'a PartSchema>,
) -> Outcome<Row<'a>> {
    let Some(key) = key else {
        return Ok(Row::default());
    };
    let ty = key.record_type().or(value_schema.and_then(row_type));
    let fields = Row::parse(&key.json, ty, key.bytes_as, "key").map_err(EnvelopeError::InKey)?;
    if fields.cells.len() > MAX_KEY_COLUMNS {
        let limit = MAX_KEY_COLUMNS;
        return Err(EnvelopeError::KeyTooWide { limit }.into());
    }
    Ok(fields)
}

fn shape_source<'a>(
    value_schema: Option<&'a PartSchema>,
    key_schema: Option<&'a PartSchema>,
    key: &'a [&'a [u8]],
) -> ShapeSource<'a> {
    ShapeSource {
        row: value_schema.and_then(|schema| Some((schema, row_type(schema)?))),
        key_schema,
        key,
    }
}
