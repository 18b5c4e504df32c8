//! Reads and changes the dead-letter table, outside any block.

use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use weirhouse_model::{Range, ViewName};
use weirhouse_runtime::StreamError;
use weirhouse_runtime::sink::{DeadLetterTable, LetterOwner};
use weirhouse_transform::Letter;
use weirhouse_types::quote_text;

use crate::Connections;

/// A condition for the letters in these ranges, which are of one topic.
pub(crate) fn within(ranges: &[Range]) -> String {
    let tuples: Vec<String> = ranges
        .iter()
        .map(|range| {
            format!(
                "({}, {}, {})",
                range.partition.index, range.start, range.end
            )
        })
        .collect();
    let array = format!(
        "[{}]::Array(Tuple(UInt64, UInt64, UInt64))",
        tuples.join(", ")
    );
    format!("arrayExists(r -> partition = r.1 AND offset >= r.2 AND offset < r.3, {array})")
}

pub(super) fn sql_array(views: &[ViewName]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(views.iter().map(|view| quote_text(view))).join(", ")
    )
}

pub(crate) struct LetterStore<'a> {
    connections: &'a Connections,
    table: Arc<DeadLetterTable>,
}

impl<'a> LetterStore<'a> {
    /// It creates the table if that is missing.
    pub fn open(connections: &'a Connections) -> Result<Self, StreamError> {
        Ok(Self {
            connections,
            table: connections.wait(connections.host.dead_letters())?,
        })
    }

    pub(super) fn table(&self) -> &Arc<DeadLetterTable> {
        &self.table
    }

    /// `token` is completed with which rows they are.
    pub fn insert(
        &self,
        letters: &[Letter],
        owner: &LetterOwner<'_>,
        token: &str,
    ) -> Result<(), StreamError> {
        let Some(body) = self.table.encode(&self.connections.host, letters, owner)? else {
            return Ok(());
        };
        let token = format!("{token}:dead-letters:{}", Letter::identity(letters));
        Ok(self
            .connections
            .wait(self.connections.server.insert(&body, &token))?)
    }

    /// `rest` goes on from WHERE.
    pub(super) fn select<Row: DeserializeOwned>(
        &self,
        columns: &str,
        rest: &str,
    ) -> Result<Vec<Row>, StreamError> {
        self.query(&format!(
            "SELECT {columns} FROM {} WHERE {rest}",
            self.table.target.binding.table
        ))
    }

    fn query<Row: DeserializeOwned>(&self, sql: &str) -> Result<Vec<Row>, StreamError> {
        Ok(self
            .connections
            .wait(self.connections.server.query_slowly(sql))?)
    }

    /// Runs an UPDATE or a DELETE, and waits for it and for all before it.
    pub(super) fn mutate(&self, command: &str) -> Result<(), StreamError> {
        self.query::<IgnoredAny>(&format!(
            "ALTER TABLE {} {command} SETTINGS mutations_sync = 2",
            self.table.target.binding.table
        ))?;
        Ok(())
    }

    /// These views no longer miss the letters that `condition` selects.
    pub fn settle(&self, condition: &str, views: &[ViewName]) -> Result<(), StreamError> {
        let other_views = format!(
            "arrayFilter(name -> NOT has({}, name), missed_by)",
            sql_array(views)
        );
        self.mutate(&format!(
            "UPDATE missed_by = {other_views}, replaying = '' WHERE {condition}"
        ))?;
        self.delete_settled()
    }

    /// Deletes the letters that no view misses.
    pub(super) fn delete_settled(&self) -> Result<(), StreamError> {
        self.mutate("DELETE WHERE empty(missed_by)")
    }
}
