//! Reads and changes the dead-letter table, outside any block.

use std::sync::Arc;

use clickhouse::{RowOwned, RowRead};
use weirhouse_clickhouse::Mutation;
use weirhouse_clickhouse::sql::text_list;
use weirhouse_model::{Range, ViewName};
use weirhouse_runtime::StreamError;
use weirhouse_runtime::sink::{DeadLetterTable, LetterOwner};
use weirhouse_transform::Letter;
use weirhouse_types::quote_text;

use crate::Connections;

/// A condition for the letters in these ranges.
pub(crate) fn within(ranges: &[Range]) -> String {
    let tuples = ranges.iter().map(
        |Range {
             partition,
             start,
             end,
         }| {
            format!(
                "({}, {}, {start}, {end})",
                quote_text(partition.topic.as_str()),
                partition.index
            )
        },
    );
    let array = format!(
        "[{}]::Array(Tuple(String, UInt64, UInt64, UInt64))",
        Vec::from_iter(tuples).join(", ")
    );
    format!(
        "arrayExists(r -> topic = r.1 AND partition = r.2 AND offset >= r.3 AND offset < r.4, {array})"
    )
}

pub(super) fn sql_array(views: &[ViewName]) -> String {
    format!("[{}]", text_list(views))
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
        Ok(self.connections.wait(self.connections.server.insert(
            &body,
            &token,
            &self.table.target.checked,
        ))?)
    }

    /// `rest` goes on from WHERE.
    pub(super) fn select<Row: RowOwned + RowRead>(
        &self,
        columns: &str,
        rest: &str,
    ) -> Result<Vec<Row>, StreamError> {
        let sql = format!(
            "SELECT {columns} FROM {} WHERE {rest}",
            self.table.target.binding.table
        );
        Ok(self
            .connections
            .wait(self.connections.server.query_rows(&sql))?)
    }

    /// Runs an UPDATE or a DELETE on every shard and replica, and waits for it and for all before it.
    pub(super) fn mutate(&self, action: &str, condition: &str) -> Result<(), StreamError> {
        let mutation = Mutation {
            id: (self.connections.host.services.random)(),
            action,
            condition,
        };
        let table = &self.table.target.binding.table;
        let mutating = self.connections.server.mutate(table, &mutation);
        Ok(self.connections.wait(mutating)?)
    }

    /// These views no longer miss the letters that `condition` selects.
    pub fn settle(&self, condition: &str, views: &[ViewName]) -> Result<(), StreamError> {
        let other_views = format!(
            "arrayFilter(name -> NOT has({}, name), missed_by)",
            sql_array(views)
        );
        let action = format!("UPDATE missed_by = {other_views}, replaying = ''");
        self.mutate(&action, condition)?;
        self.delete_settled()
    }

    /// Deletes the letters that no view misses.
    pub(super) fn delete_settled(&self) -> Result<(), StreamError> {
        self.mutate("DELETE", "empty(missed_by)")
    }
}
