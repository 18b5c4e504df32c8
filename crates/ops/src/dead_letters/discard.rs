//! Discards dead letters, whose rows are then never stored.

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_clickhouse::sql::text_list;
use weirhouse_model::ViewName;
use weirhouse_runtime::StreamError;

use super::filter::LetterChoice;
use super::reader::LetterReader;
use super::store::LetterStore;
use crate::connections::Connections;
use crate::error::OperationError;

#[derive(Default, Row, Deserialize)]
struct LetterTotals {
    letters: u64,
    claimed: u64,
    last_failed_at: i64,
}

/// A plan to discard some letters. Nothing is deleted until it is applied.
pub struct Discard<'a> {
    connections: &'a Connections,
    /// It leaves out the letters that fail after the plan was made.
    condition: String,
    view: Option<ViewName>,
    letters: u64,
}

impl<'a> Discard<'a> {
    /// Counts the chosen letters. It fails if a replay that has not finished has taken any of them up.
    pub fn plan(
        connections: &'a Connections,
        choice: &LetterChoice<'_>,
    ) -> Result<Self, StreamError> {
        let is_chosen = choice.condition();
        let reader = LetterReader::open(connections)?;
        let mut rows: Vec<LetterTotals> = reader.query(|table| {
            format!(
                "SELECT count() AS letters, countIf(replaying != '') AS claimed, \
                 toUnixTimestamp64Milli(max(failed_at)) AS last_failed_at FROM {table} WHERE {is_chosen}"
            )
        })?;
        if rows.len() > 1 {
            LetterStore::open(connections)?.ensure_in_one_place()?;
        }
        let totals = rows.pop().unwrap_or_default();
        if totals.claimed > 0 {
            return Err(OperationError::ReplayIsUnfinished.into());
        }

        ensure_messages_stay(&reader, choice)?;

        let last_failed_at = totals.last_failed_at;
        Ok(Self {
            connections,
            condition: format!(
                "{is_chosen} AND replaying = '' AND toUnixTimestamp64Milli(failed_at) <= {last_failed_at}"
            ),
            view: choice.view.map(ViewName::from),
            letters: totals.letters,
        })
    }

    /// How many letters it would discard.
    pub fn letters(&self) -> u64 {
        self.letters
    }

    /// Deletes the letters. If a view was chosen, one that other views miss too stays for those.
    pub fn apply(self) -> Result<(), StreamError> {
        let store = LetterStore::open(self.connections)?;
        match self.view {
            Some(view) => store.settle(&self.condition, &[view]),
            None => store.delete(&self.condition),
        }
    }
}

/// Only the first letters of a large message carry its bytes. Fails if all of those would go, and a later one stay.
fn ensure_messages_stay(
    reader: &LetterReader<'_>,
    choice: &LetterChoice<'_>,
) -> Result<(), StreamError> {
    let is_chosen = choice.condition();
    let streams = text_list(choice.streams);
    let offsets: Vec<u64> = reader.query(|table| {
        format!(
            "SELECT offset FROM {table} WHERE stream IN ({streams}) \
             GROUP BY stream, view, topic, partition, offset, failed_at \
             HAVING countIf(value != '') > 0 AND countIf(NOT ({is_chosen})) > 0 \
             AND countIf(value != '' AND NOT ({is_chosen})) = 0 LIMIT 1"
        )
    })?;
    match offsets.first() {
        Some(&offset) => Err(OperationError::MessageWouldGo { offset }.into()),
        None => Ok(()),
    }
}
