//! Finds the dead letters that one view has of some messages, and changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use clickhouse::Row;
use serde::{Deserialize, Serialize};
use weirhouse_model::{Range, TopicName, TopicPartition};
use weirhouse_runtime::StreamError;
use weirhouse_types::quote_text;

use super::reader::LetterReader;
use crate::connections::Connections;

/// The stages at which single rows are rejected. At any other, a letter stands for its whole message.
const ROW_STAGES: [&str; 3] = ["plugin", "convert", "insert"];

/// The rows of one message that are dead letters.
pub(crate) enum MissedRows {
    All,
    /// By their indexes in the message.
    Some(BTreeSet<u32>),
}

/// A dead letter, without its message. Its JSON is public.
#[derive(Clone, Row, Serialize, Deserialize)]
pub struct LetterSummary {
    /// The message's offset.
    pub offset: u64,
    /// The index of the rejected row among the message's rows.
    pub row: u32,
    /// The step at which it failed, such as `decode` or `plugin`.
    pub stage: String,
    /// Why it did.
    pub reason: String,
}

/// The first and the last offset of one partition that have letters.
#[derive(Row, Deserialize)]
struct LetterSpan {
    topic: String,
    partition: u64,
    first: u64,
    last: u64,
}

/// Knows where a view has letters at all, so that most ranges cost no query.
pub(crate) struct LetterIndex<'a> {
    reader: LetterReader<'a>,
    /// SQL that selects the letters which the view missed.
    is_missed: String,
    spans: Vec<Range>,
}

impl<'a> LetterIndex<'a> {
    pub(crate) fn read(
        connections: &'a Connections,
        stream: &str,
        view: &str,
    ) -> Result<Self, StreamError> {
        let reader = LetterReader::open(connections)?;
        let is_missed = format!(
            "stream = {} AND has(missed_by, {})",
            quote_text(stream),
            quote_text(view)
        );
        let spans: Vec<LetterSpan> = reader.query(|table| {
            format!(
                "SELECT topic, partition, min(offset) AS first, max(offset) AS last FROM {table} \
                 WHERE {is_missed} GROUP BY topic, partition"
            )
        })?;
        Ok(Self {
            reader,
            is_missed,
            spans: spans.iter().map(LetterSpan::to_range).collect(),
        })
    }

    /// The letters of the messages in a range, each once.
    pub(crate) fn letters_in(&self, range: Range) -> Result<Vec<LetterSummary>, StreamError> {
        let Range {
            partition,
            start,
            end,
        } = range;
        let overlaps =
            |span: &Range| span.partition == partition && span.start < end && start < span.end;
        if !self.spans.iter().any(overlaps) {
            return Ok(Vec::new());
        }

        let is_missed = &self.is_missed;
        let TopicPartition { topic, index } = partition;
        let topic = quote_text(topic.as_str());
        self.reader.query(|table| {
            format!(
                "SELECT DISTINCT offset, row, stage, toValidUTF8(reason) AS reason FROM {table} \
                 WHERE {is_missed} AND topic = {topic} AND partition = {index} \
                 AND offset >= {start} AND offset < {end} ORDER BY offset, row"
            )
        })
    }

    /// The rows that have letters, by the offset of their message.
    pub(crate) fn missed_in(&self, range: Range) -> Result<BTreeMap<i64, MissedRows>, StreamError> {
        let mut missed = BTreeMap::new();
        for letter in self.letters_in(range)? {
            let offset = letter.offset as i64;
            if !ROW_STAGES.contains(&letter.stage.as_str()) {
                missed.insert(offset, MissedRows::All);
                continue;
            }
            let of_message = missed
                .entry(offset)
                .or_insert(MissedRows::Some(BTreeSet::new()));
            if let MissedRows::Some(rows) = of_message {
                rows.insert(letter.row);
            }
        }
        Ok(missed)
    }
}

impl LetterSpan {
    fn to_range(&self) -> Range {
        Range {
            partition: TopicName::new(&self.topic).partition(self.partition as i32),
            start: self.first as i64,
            end: (self.last as i64).saturating_add(1),
        }
    }
}
