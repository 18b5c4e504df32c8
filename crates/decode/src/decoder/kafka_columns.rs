//! The columns that come from Kafka, and that no format decodes.
//!
//! They are the *virtual* columns, such as `_offset`, which every stream has, and those that take a
//! `header`. Where ClickHouse's Kafka engine has a virtual column too, it has the same name and type.

use weirhouse_types::{Builder, Field, Rules, Shape, Value, ValueError};

use super::error::RecordError;
use super::record::Record;
use crate::fill::untyped::{RegistryHeader, push_untyped};
use crate::reject::Outcome;
use crate::spec::ColumnOptions;
use crate::spec::error::{SpecError, SpecErrorKind};

/// A timestamp's digits after the second.
const MILLISECOND_DIGITS: u8 = 3;

pub(super) struct KafkaColumn {
    pub field: Field,
    pub content: KafkaValue,
    pub rules: Rules,
    /// Whether `columns` has it. It is then checked even if no view reads it.
    pub is_declared: bool,
}

/// What a [`KafkaColumn`] holds.
#[derive(Clone, PartialEq)]
pub(super) enum KafkaValue {
    Topic,
    Key,
    Offset,
    Partition,
    Timestamp,
    TimestampMs,
    HeaderNames,
    HeaderValues,
    StreamName,
    IsTombstone,
    /// The row's place in its message, from 0.
    RowNumber,
    Headers,
    /// The last header of this name.
    Header(Box<str>),
}

struct VirtualColumn {
    name: &'static str,
    /// Its type, unless `columns` declares another.
    usual_type: &'static str,
    content: KafkaValue,
}

impl VirtualColumn {
    const fn new(name: &'static str, usual_type: &'static str, content: KafkaValue) -> Self {
        Self {
            name,
            usual_type,
            content,
        }
    }

    fn named(name: &str) -> Option<&'static Self> {
        VIRTUAL_COLUMNS.iter().find(|column| column.name == name)
    }
}

#[rustfmt::skip]
static VIRTUAL_COLUMNS: [VirtualColumn; 12] = [
    VirtualColumn::new("_topic", "LowCardinality(String)", KafkaValue::Topic),
    VirtualColumn::new("_key", "String", KafkaValue::Key),
    VirtualColumn::new("_offset", "UInt64", KafkaValue::Offset),
    VirtualColumn::new("_partition", "UInt64", KafkaValue::Partition),
    VirtualColumn::new("_timestamp", "Nullable(DateTime)", KafkaValue::Timestamp),
    VirtualColumn::new("_timestamp_ms", "Nullable(DateTime64(3))", KafkaValue::TimestampMs),
    VirtualColumn::new("_headers.name", "Array(String)", KafkaValue::HeaderNames),
    VirtualColumn::new("_headers.value", "Array(String)", KafkaValue::HeaderValues),
    VirtualColumn::new("_table", "LowCardinality(String)", KafkaValue::StreamName),
    VirtualColumn::new("_tombstone", "Bool", KafkaValue::IsTombstone),
    VirtualColumn::new("_row", "UInt32", KafkaValue::RowNumber),
    VirtualColumn::new("_headers", "Map(String, String)", KafkaValue::Headers),
];

/// Whether this is the name of a virtual column, such as `_offset`, which is filled from Kafka.
pub fn is_virtual(name: &str) -> bool {
    VirtualColumn::named(name).is_some()
}

/// The declared columns that take a header, and then every virtual column, as declared or else as usual.
///
/// A virtual column is left out if one of the `decoded` columns has taken its name.
pub(super) fn with_virtual_columns(
    declared: Vec<KafkaColumn>,
    decoded: &[Field],
    rules: &Rules,
) -> Vec<KafkaColumn> {
    let (mut columns, mut declared_virtual): (Vec<_>, Vec<_>) = declared
        .into_iter()
        .partition(|column| matches!(column.content, KafkaValue::Header(_)));

    for column in &VIRTUAL_COLUMNS {
        let is_this_one = |declared: &KafkaColumn| declared.content == column.content;
        if let Some(index) = declared_virtual.iter().position(is_this_one) {
            columns.push(declared_virtual.remove(index));
        } else if let Ok(ty) = column.usual_type.parse()
            && decoded.iter().all(|field| field.name != column.name)
        {
            columns.push(KafkaColumn {
                field: Field::new(column.name, ty),
                content: column.content.clone(),
                rules: rules.clone(),
                is_declared: false,
            });
        }
    }
    columns
}

impl KafkaValue {
    /// What a declared column holds, if it comes from Kafka.
    pub(super) fn of_column(
        name: &str,
        options: Option<&ColumnOptions>,
    ) -> Result<Option<Self>, SpecError> {
        let has_path = options.is_some_and(|options| options.path.is_some());
        if let Some(header) = options.and_then(|options| options.header.as_deref()) {
            if has_path || is_virtual(name) {
                let kind = SpecErrorKind::HeaderWithOtherSource;
                return Err(SpecError::new(&["column", name, "header"], kind));
            }
            return Ok(Some(Self::Header(header.into())));
        }

        match VirtualColumn::named(name) {
            None => Ok(None),
            Some(column) if !has_path => Ok(Some(column.content.clone())),
            // Some producers put a key `_headers` into the value.
            Some(column) if column.content == Self::Headers => Ok(None),
            Some(_) => {
                let column = name.into();
                let kind = SpecErrorKind::PathOnVirtualColumn { column };
                Err(SpecError::new(&["column", name, "path"], kind))
            }
        }
    }

    /// Whether it copies a message's key or headers into each of its rows.
    pub(super) fn copies_key_or_headers(&self) -> bool {
        matches!(
            self,
            Self::Key | Self::HeaderNames | Self::HeaderValues | Self::Headers | Self::Header(_)
        )
    }

    /// Adds this value for one row. `row` is that row's place in its message.
    #[inline]
    pub(super) fn push(&self, column: &mut Builder, record: Record<'_>, row: usize) -> Outcome {
        let message = record.messages.get(record.index);
        let value = match self {
            Self::Topic => Value::Text(record.origin.topic.as_bytes()),
            Self::StreamName => Value::Text(record.origin.stream.as_bytes()),
            Self::Offset => Value::Int(message.offset),
            Self::Partition => Value::Int(record.origin.partition.into()),
            Self::IsTombstone => Value::Bool(message.value.is_none()),
            Self::RowNumber => Value::UInt(row as u64),
            Self::Timestamp | Self::TimestampMs => match message.timestamp {
                None => Value::Null,
                Some(millis) if takes_times(column) => Value::ticks(millis, MILLISECOND_DIGITS),
                Some(millis) if matches!(self, Self::Timestamp) => Value::Int(millis / 1000),
                Some(millis) => Value::Int(millis),
            },
            Self::Key => match message.key {
                Some(key) => return push_untyped(column, key, record.registry_header),
                None => Value::Null,
            },
            Self::HeaderNames => return push_list(column, record.header_names()),
            Self::HeaderValues => {
                return push_list(column, record.headers().map(|(_, value)| value));
            }
            Self::Headers => return push_headers(column, record),
            Self::Header(name) => {
                return match record.last_header(name) {
                    Some(value) => push_untyped(column, value, RegistryHeader::Impossible),
                    None => column.push_absent(),
                };
            }
        };
        column.push(value)
    }
}

/// Whether a column takes a timestamp as a time, and not as a number.
#[inline]
fn takes_times(column: &Builder) -> bool {
    column.ty().date_time_digits().is_some() || column.shape() == Shape::String
}

fn push_list<'a>(column: &mut Builder, texts: impl Iterator<Item = &'a [u8]>) -> Outcome {
    if column.shape() != Shape::Array {
        return Err(ValueError::bad_message(RecordError::HeaderListType));
    }

    for text in texts {
        column.allow_item()?;
        column.child(0).push(Value::Text(text))?;
    }
    column.end_row()
}

fn push_headers(column: &mut Builder, record: Record<'_>) -> Outcome {
    let has_items = matches!(column.shape(), Shape::Array | Shape::Map);
    if !has_items || column.child(0).members().len() != 2 {
        return Err(ValueError::bad_message(RecordError::HeaderMapType));
    }

    for (name, value) in record.headers() {
        column.allow_item()?;
        let pairs = column.child(0);
        pairs.child(0).push(Value::Text(name))?;
        push_untyped(pairs.child(1), value, RegistryHeader::Impossible)?;
        pairs.end_row()?;
    }
    column.end_row()
}
