//! The columns that come from Kafka and not from a message's value. Names and types are the Kafka engine's.

use weirhouse_model::Messages;
use weirhouse_types::{Builder, Field, Refusal, Rules, Shape, Value};

use crate::source::Outcome;
use crate::{Origin, bare};

#[derive(Clone, PartialEq)]
pub(crate) enum Virtual {
    Topic,
    Key,
    Offset,
    Partition,
    Timestamp,
    TimestampMs,
    HeaderNames,
    HeaderValues,
    Table,
    Tombstone,
    Row,
    Headers,
    /// The last header of this name.
    Header(Box<str>),
}

pub(crate) struct KafkaColumn {
    pub field: Field,
    pub source: Virtual,
    pub rules: Rules,
    /// Whether `columns` has it. It is then checked even if no view reads it.
    pub is_declared: bool,
}

/// One row's place in Kafka.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub origin: Origin<'a>,
    pub messages: &'a Messages,
    /// The message's index in `messages`.
    pub index: usize,
    /// Whether the stream has a schema registry.
    pub has_registry: bool,
}

const ALL: [(&str, &str, Virtual); 12] = [
    ("_topic", "LowCardinality(String)", Virtual::Topic),
    ("_key", "String", Virtual::Key),
    ("_offset", "UInt64", Virtual::Offset),
    ("_partition", "UInt64", Virtual::Partition),
    ("_timestamp", "Nullable(DateTime)", Virtual::Timestamp),
    (
        "_timestamp_ms",
        "Nullable(DateTime64(3))",
        Virtual::TimestampMs,
    ),
    ("_headers.name", "Array(String)", Virtual::HeaderNames),
    ("_headers.value", "Array(String)", Virtual::HeaderValues),
    ("_table", "LowCardinality(String)", Virtual::Table),
    ("_tombstone", "Bool", Virtual::Tombstone),
    ("_row", "UInt32", Virtual::Row),
    ("_headers", "Map(String, String)", Virtual::Headers),
];

/// Whether a column of this name is filled from Kafka.
pub fn is_virtual(name: &str) -> bool {
    Virtual::named(name).is_some()
}

/// The declared columns from headers, and then every virtual column, as it is declared or else as usual.
///
/// A virtual column is left out if an ordinary one has taken its name.
pub(crate) fn all(
    declared: Vec<KafkaColumn>,
    ordinary: &[Field],
    rules: &Rules,
) -> Vec<KafkaColumn> {
    let is_of_header = |column: &KafkaColumn| matches!(column.source, Virtual::Header(_));
    let (mut columns, mut declared): (Vec<_>, Vec<_>) =
        declared.into_iter().partition(is_of_header);
    for (name, usual_type, source) in ALL {
        if let Some(index) = declared.iter().position(|column| column.source == source) {
            columns.push(declared.remove(index));
        } else if let Ok(ty) = usual_type.parse()
            && ordinary.iter().all(|field| field.name != name)
        {
            columns.push(KafkaColumn {
                field: Field::new(name, ty),
                source,
                rules: rules.clone(),
                is_declared: false,
            });
        }
    }
    columns
}

impl<'a> Record<'a> {
    pub fn headers(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.messages.headers(self.index)
    }

    pub fn last_header(self, name: &str) -> Option<&'a [u8]> {
        let named = self
            .headers()
            .filter(|(own_name, _)| *own_name == name.as_bytes());
        named.last().map(|(_, value)| value)
    }
}

impl Virtual {
    pub fn named(name: &str) -> Option<Self> {
        let (_, _, source) = ALL.into_iter().find(|entry| entry.0 == name)?;
        Some(source)
    }

    /// Whether it copies bytes of the message into each of its rows.
    pub fn repeats_bytes(&self) -> bool {
        matches!(
            self,
            Self::Key | Self::HeaderNames | Self::HeaderValues | Self::Headers | Self::Header(_)
        )
    }

    /// `row` is the row's place in its message.
    #[inline]
    pub fn push(&self, builder: &mut Builder, record: Record<'_>, row: usize) -> Outcome {
        let message = record.messages.get(record.index);
        let is_time = || builder.ty().time_digits().is_some() || builder.shape() == Shape::String;
        let value = match (self, message.timestamp) {
            (Self::Topic, _) => Value::Text(record.origin.topic.as_bytes()),
            (Self::Table, _) => Value::Text(record.origin.stream.as_bytes()),
            (Self::Key, _) => match message.key {
                Some(key) => return bare::push(builder, key, record.has_registry),
                None => Value::Null,
            },
            (Self::Offset, _) => Value::Int(message.offset),
            (Self::Partition, _) => Value::Int(record.origin.partition.into()),
            (Self::Tombstone, _) => Value::Bool(message.value.is_none()),
            (Self::Row, _) => Value::UInt(row as u64),
            (Self::Timestamp | Self::TimestampMs, None) => Value::Null,
            (Self::Timestamp | Self::TimestampMs, Some(millis)) if is_time() => {
                Value::ticks(millis, 3)
            }
            (Self::Timestamp, Some(millis)) => Value::Int(millis / 1000),
            (Self::TimestampMs, Some(millis)) => Value::Int(millis),
            (Self::HeaderNames, _) => {
                return push_list(builder, record.headers().map(|(name, _)| name));
            }
            (Self::HeaderValues, _) => {
                return push_list(builder, record.headers().map(|(_, value)| value));
            }
            (Self::Headers, _) => return push_pairs(builder, record),
            (Self::Header(name), _) => match record.last_header(name) {
                Some(value) => return bare::push(builder, value, false),
                None => return builder.push_absent(),
            },
        };
        builder.push(value)
    }
}

fn push_list<'a>(builder: &mut Builder, texts: impl Iterator<Item = &'a [u8]>) -> Outcome {
    if builder.shape() != Shape::Array {
        return Err(Refusal::new("it is a list; declare it Array(String)"));
    }
    for text in texts {
        builder.allow_item()?;
        builder.child(0).push(Value::Text(text))?;
    }
    builder.end_row()
}

fn push_pairs(builder: &mut Builder, record: Record<'_>) -> Outcome {
    let holds_pairs = matches!(builder.shape(), Shape::Array | Shape::Map)
        && builder.child(0).members().len() == 2;
    if !holds_pairs {
        return Err(Refusal::new(
            "it has names and values; declare it Map(String, String)",
        ));
    }
    for (name, value) in record.headers() {
        builder.allow_item()?;
        let pairs = builder.child(0);
        pairs.child(0).push(Value::Text(name))?;
        bare::push(pairs.child(1), value, false)?;
        pairs.end_row()?;
    }
    builder.end_row()
}
