//! The columns that come from Kafka and not from a message's value. Names and types are the Kafka engine's.

use weirhouse_model::Messages;
use weirhouse_types::{Builder, Field, Refusal, Shape, Value};

use crate::Origin;
use crate::fill::Outcome;

#[derive(Clone, Copy)]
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
}

const ALL: [(&str, &str, Virtual); 11] = [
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
];

/// Whether a column of this name is filled from Kafka.
pub fn is_virtual(name: &str) -> bool {
    ALL.iter().any(|entry| entry.0 == name)
}

pub(crate) fn all() -> impl Iterator<Item = (Field, Virtual)> {
    ALL.iter()
        .filter_map(|(name, ty, which)| Some((Field::new(*name, ty.parse().ok()?), *which)))
}

impl Virtual {
    /// Whether it copies bytes of the message into each of its rows.
    pub fn repeats_bytes(self) -> bool {
        matches!(self, Self::Key | Self::HeaderNames | Self::HeaderValues)
    }

    #[inline]
    pub fn push(
        self,
        builder: &mut Builder,
        origin: Origin<'_>,
        messages: &Messages,
        at: usize,
        row: usize,
    ) -> Outcome {
        let message = messages.get(at);
        let is_time = || builder.ty().time_digits().is_some() || builder.shape() == Shape::String;
        let value = match (self, message.timestamp) {
            (Self::Topic, _) => Value::Text(origin.topic.as_bytes()),
            (Self::Table, _) => Value::Text(origin.stream.as_bytes()),
            (Self::Key, _) => message.key.map_or(Value::Null, Value::Text),
            (Self::Offset, _) => Value::Int(message.offset),
            (Self::Partition, _) => Value::Int(origin.partition.into()),
            (Self::Tombstone, _) => Value::Bool(message.value.is_none()),
            (Self::Row, _) => Value::UInt(row as u64),
            (Self::Timestamp | Self::TimestampMs, None) => Value::Null,
            (Self::Timestamp | Self::TimestampMs, Some(millis)) if is_time() => {
                Value::ticks(millis, 3)
            }
            (Self::Timestamp, Some(millis)) => Value::Int(millis / 1000),
            (Self::TimestampMs, Some(millis)) => Value::Int(millis),
            (Self::HeaderNames | Self::HeaderValues, _) => {
                if builder.shape() != Shape::Array {
                    return Err(Refusal::new("it is a list; declare it Array(String)"));
                }
                for (name, value) in messages.headers(at) {
                    builder
                        .child(0)
                        .push(Value::Text(if matches!(self, Self::HeaderNames) {
                            name
                        } else {
                            value
                        }))?;
                }
                return builder.end_row();
            }
        };
        builder.push(value)
    }
}
