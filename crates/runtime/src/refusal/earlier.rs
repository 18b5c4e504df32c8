//! Reads which rows an earlier attempt has already made dead letters of.

use std::collections::BTreeMap;

use serde::Deserialize;
use weirhouse_clickhouse::parse_rows;
use weirhouse_model::{Range, TopicName, TopicPartition};
use weirhouse_transform::{Batch, RefusedRows, RowPlace, Stage};
use weirhouse_types::quote_text;

use crate::prepare::ViewVersion;
use crate::sink::is_within;
use crate::{Host, StreamError};

/// Enough for a letter for every row of the largest usual block.
const MAX_RESULT_BYTES: usize = 256 << 20;

/// A row of the dead-letter table.
#[derive(Deserialize)]
struct Letter {
    topic: String,
    partition: i32,
    offset: i64,
    row: u32,
    reason: String,
}

/// The rows that ClickHouse has refused one view, and that have dead letters.
///
/// What the server refuses can change, as when a CONSTRAINT reads the time or is dropped. Such a row must
/// stay out of its table all the same, or the replay of its letter would store it a second time.
#[derive(Default)]
pub struct EarlierRefusals {
    /// By a message's partition and offset, and then by the row.
    reasons: BTreeMap<(TopicPartition, i64), BTreeMap<u32, String>>,
}

impl EarlierRefusals {
    /// Reads the letters in these ranges that no replay is working on, and that were written at or after
    /// `since`, which is in seconds from the Unix epoch.
    ///
    /// A failed query counts as no letters if the view's tables cannot refuse a row, if this user may not
    /// read the dead-letter table, or if that table is missing.
    pub async fn read(
        host: &Host,
        version: &ViewVersion,
        ranges: &[Range],
        since: u64,
    ) -> Result<Self, StreamError> {
        let Some(view) = version.program.views.first() else {
            return Ok(Self::default());
        };
        let dead_letters = host.dead_letters().await?;
        let sql = format!(
            "SELECT topic, partition, offset, row, reason FROM {} WHERE stream = {} AND stage = {} \
             AND has(missed_by, {}) AND replaying = '' AND failed_at >= toDateTime({since}) AND {}",
            dead_letters.target().binding.table(),
            quote_text(&version.program.stream),
            quote_text(Stage::Insert.name()),
            quote_text(&view.name),
            is_within(ranges)
        );

        let can_be_refused = view.may_be_refused();
        match host
            .services()
            .sink
            .read_query(&sql, MAX_RESULT_BYTES)
            .await
        {
            Ok(result) => parse_rows(&result)
                .map(Self::of_letters)
                .map_err(StreamError::outage),
            Err(error) if !can_be_refused || error.is_forbidden() || error.is_missing_table() => {
                tracing::debug!(%error, "cannot read the dead letters of an earlier attempt");
                Ok(Self::default())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn of_letters(letters: Vec<Letter>) -> Self {
        let mut refusals = Self::default();
        for letter in letters {
            let partition = TopicName::new(&letter.topic).partition(letter.partition);
            let reasons_by_row = refusals
                .reasons
                .entry((partition, letter.offset))
                .or_default();
            reasons_by_row.insert(letter.row, letter.reason);
        }
        refusals
    }

    /// Has the batch's view refuse them again. Their letters then have the same token as before.
    pub fn apply_to(&self, batch: &mut Batch) {
        if self.reasons.is_empty() {
            return;
        }
        let mut refused = RefusedRows::new();
        for message in 0..batch.messages.len() {
            let key = (batch.partition, batch.messages.get(message).offset);
            for (&row, reason) in self.reasons.get(&key).into_iter().flatten() {
                refused.insert(RowPlace { message, row }, reason.clone());
            }
        }
        batch.refused_rows = refused.into();
    }
}
