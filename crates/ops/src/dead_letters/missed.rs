//! Puts a claim's letters together into messages, each with the rows that each view missed.

use std::collections::BTreeMap;

use base64::Engine;
use serde::Deserialize;
use weirhouse_model::{Message, Messages, ViewName};
use weirhouse_transform::WantedRows;

/// The columns of a [`LetterRow`].
pub(super) const COLUMNS: &str = "partition, offset, toUnixTimestamp64Milli(failed_at), row, \
    toBool(stage IN ('decode', 'memory', 'skip')), view, missed_by, \
    toUnixTimestamp64Milli(timestamp), base64Encode(key), base64Encode(value), tombstone, \
    arrayMap(h -> [base64Encode(h.1), base64Encode(h.2)], headers)";
pub(super) const ORDER: &str = "ORDER BY partition, offset, failed_at, view, row";

#[derive(Deserialize)]
pub(super) struct LetterRow {
    partition: i32,
    offset: i64,
    failed_at: i64,
    row: u32,
    is_whole_message: bool,
    view: String,
    missed_by: Vec<ViewName>,
    timestamp: Option<i64>,
    key: String,
    value: String,
    tombstone: bool,
    headers: Vec<(String, String)>,
}

/// A message as its letter carries it, in base64.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Content {
    timestamp: Option<i64>,
    key: String,
    value: String,
    tombstone: bool,
    headers: Vec<(String, String)>,
}

pub(super) struct Missed {
    pub partition: i32,
    /// It has just this message.
    pub message: Messages,
    pub rows: BTreeMap<ViewName, WantedRows>,
    /// The `view` of its first letter.
    pub view: String,
}

fn from_base64(text: &str) -> Vec<u8> {
    base64::engine::general_purpose::STANDARD
        .decode(text)
        .unwrap_or_default()
}

impl Content {
    fn to_message(&self, offset: i64) -> Messages {
        let key = from_base64(&self.key);
        let value = from_base64(&self.value);
        let mut message = Messages::default();
        message.push(Message {
            offset,
            timestamp: self.timestamp,
            key: (!key.is_empty()).then_some(&key),
            value: (!self.tombstone).then_some(&value),
        });
        for (name, value) in &self.headers {
            message.push_header(&from_base64(name), &from_base64(value));
        }
        message
    }
}

/// `letters` are in [`ORDER`]. The result is in the order of partitions and offsets.
pub(super) fn gather(letters: Vec<LetterRow>) -> Vec<Missed> {
    // A recreated topic has other messages at the same offsets, so the content is part of the key.
    let mut missed = BTreeMap::<(i32, i64, Content), Missed>::new();
    let mut last_origin = None;
    let mut last_content = Content::default();
    for letter in letters {
        let origin = Some((letter.partition, letter.offset, letter.failed_at));
        let content = Content {
            timestamp: letter.timestamp,
            key: letter.key,
            value: letter.value,
            tombstone: letter.tombstone,
            headers: letter.headers,
        };
        // Of a large message's letters, only the first ones carry its bytes.
        if origin != last_origin || content != Content::default() {
            last_origin = origin;
            last_content = content;
        }
        let entry = missed
            .entry((letter.partition, letter.offset, last_content.clone()))
            .or_insert_with(|| Missed {
                partition: letter.partition,
                message: last_content.to_message(letter.offset),
                rows: BTreeMap::new(),
                view: letter.view,
            });
        for view in letter.missed_by {
            match entry
                .rows
                .entry(view)
                .or_insert_with(|| WantedRows::Only([].into()))
            {
                wanted if letter.is_whole_message => *wanted = WantedRows::All,
                WantedRows::Only(rows) => _ = rows.insert(letter.row),
                WantedRows::All => {}
            }
        }
    }
    missed.into_values().collect()
}
