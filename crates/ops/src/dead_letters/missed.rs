//! Puts a claim's letters together into messages, each with the rows that each view missed.

use std::collections::BTreeMap;

use clickhouse::Row;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use weirhouse_model::{Message, Messages, TopicName, TopicPartition, ViewName};
use weirhouse_transform::WantedRows;

/// Whether a letter is for all of its message's rows.
pub(super) const IS_WHOLE_MESSAGE: &str =
    "toBool(stage IN ('decode', 'memory', 'skip')) AS is_whole_message";
/// The columns of a [`LetterRow`] after [`IS_WHOLE_MESSAGE`].
pub(super) const COLUMNS: &str = "topic, partition, offset, failed_at, row, view, missed_by, timestamp, key, value, \
    tombstone, arrayMap(header -> (header.1, header.2), headers) AS header_pairs";
pub(super) const ORDER: &str = "ORDER BY topic, partition, offset, failed_at, view, row";

/// Its times are in milliseconds.
#[derive(Row, Deserialize)]
pub(super) struct LetterRow {
    is_whole_message: bool,
    topic: String,
    partition: u64,
    offset: u64,
    failed_at: i64,
    row: u32,
    view: String,
    missed_by: Vec<String>,
    timestamp: Option<i64>,
    key: ByteBuf,
    value: ByteBuf,
    tombstone: bool,
    header_pairs: Vec<(ByteBuf, ByteBuf)>,
}

/// A message as its letter carries it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Content {
    timestamp: Option<i64>,
    key: ByteBuf,
    value: ByteBuf,
    tombstone: bool,
    headers: Vec<(ByteBuf, ByteBuf)>,
}

pub(super) struct Missed {
    pub partition: TopicPartition,
    /// It has just this message.
    pub message: Messages,
    pub rows: BTreeMap<ViewName, WantedRows>,
    /// The `view` of its first letter.
    pub view: String,
}

impl Missed {
    pub fn offset(&self) -> i64 {
        self.message.get(0).offset
    }
}

impl Content {
    fn to_message(&self, offset: i64) -> Messages {
        let mut message = Messages::default();
        message.push(Message {
            offset,
            timestamp: self.timestamp,
            key: (!self.key.is_empty()).then_some(&self.key),
            value: (!self.tombstone).then_some(&self.value),
        });
        for (name, value) in &self.headers {
            message.push_header(name, value);
        }
        message
    }
}

/// `letters` are in [`ORDER`]. The result is in the order of partitions and offsets.
pub(super) fn gather(letters: Vec<LetterRow>) -> Vec<Missed> {
    // A recreated topic has other messages at the same offsets, so the content is part of the key.
    let mut missed = BTreeMap::<(TopicPartition, i64, Content), Missed>::new();
    let mut last_origin = None;
    let mut last_content = Content::default();
    for letter in letters {
        let partition = TopicName::new(&letter.topic).partition(letter.partition as i32);
        let offset = letter.offset as i64;
        let origin = Some((partition, offset, letter.failed_at));
        let content = Content {
            timestamp: letter.timestamp,
            key: letter.key,
            value: letter.value,
            tombstone: letter.tombstone,
            headers: letter.header_pairs,
        };
        // Of a large message's letters, only the first ones carry its bytes.
        if origin != last_origin || content != Content::default() {
            last_origin = origin;
            last_content = content;
        }
        let entry = missed
            .entry((partition, offset, last_content.clone()))
            .or_insert_with(|| Missed {
                partition,
                message: last_content.to_message(offset),
                rows: BTreeMap::new(),
                view: letter.view,
            });
        for view in letter.missed_by {
            match entry
                .rows
                .entry(view.into())
                .or_insert_with(|| WantedRows::Only([].into()))
            {
                wanted if letter.is_whole_message => *wanted = WantedRows::All,
                WantedRows::Only(rows) => _ = rows.insert(letter.row),
                WantedRows::All | WantedRows::Except(_) => {}
            }
        }
    }
    missed.into_values().collect()
}
