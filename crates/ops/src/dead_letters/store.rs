//! Reads and changes the dead-letter table, outside any block.

use std::sync::Arc;

use clickhouse::{RowOwned, RowRead};
use weirhouse_clickhouse::sql::text_list;
use weirhouse_clickhouse::{Mutation, TableName};
use weirhouse_model::ViewName;
use weirhouse_runtime::StreamError;
use weirhouse_runtime::sink::{DeadLetterOwner, DeadLetterTable};
use weirhouse_transform::DeadLetter;
use weirhouse_types::quote_text;

use crate::connections::Connections;
use crate::error::OperationError;

/// The dead-letter table. Each `condition` that its methods take is SQL, as it would follow `WHERE`.
pub(crate) struct LetterStore<'a> {
    connections: &'a Connections,
    table: Arc<DeadLetterTable>,
}

impl<'a> LetterStore<'a> {
    /// Finds the table, or creates it.
    pub(crate) fn open(connections: &'a Connections) -> Result<Self, StreamError> {
        let table = connections.block_on(connections.host().dead_letters())?;
        Ok(Self { connections, table })
    }

    pub(super) fn table(&self) -> &Arc<DeadLetterTable> {
        &self.table
    }

    fn table_name(&self) -> &TableName {
        self.table.target().binding.table()
    }

    /// Fails if each of several servers has letters of its own, since a change would reach only one of them.
    pub(super) fn ensure_in_one_place(&self) -> Result<(), StreamError> {
        if let Some(scattering) = self.table.scattering()
            && self.connections.clickhouse().endpoints().len() > 1
        {
            let explanation = scattering.to_string();
            return Err(OperationError::LettersAreScattered { explanation }.into());
        }
        Ok(())
    }

    /// Fails unless these letters can be settled for good: a replay that has claimed one would store its rows later.
    pub(crate) fn ensure_unclaimed(&self, condition: &str) -> Result<(), StreamError> {
        self.ensure_in_one_place()?;
        let claimed: Vec<u64> =
            self.select("count()", &format!("{condition} AND replaying != ''"))?;
        if claimed.iter().any(|count| *count > 0) {
            return Err(OperationError::ReplayIsUnfinished.into());
        }
        Ok(())
    }

    /// Inserts letters. The deduplication token is `token_prefix`, followed by which rows the letters stand for.
    pub(crate) fn insert(
        &self,
        letters: &[DeadLetter],
        owner: &DeadLetterOwner<'_>,
        token_prefix: &str,
    ) -> Result<(), StreamError> {
        let Some(body) = self.table.encode(self.connections.host(), letters, owner)? else {
            return Ok(());
        };
        let token = format!(
            "{token_prefix}:dead-letters:{}",
            DeadLetter::identity(letters)
        );
        let clickhouse = self.connections.clickhouse();
        let inserting = clickhouse.insert(&body, &token, &self.table.target().checked);
        Ok(self.connections.block_on(inserting)?)
    }

    /// `clauses` is all that follows `WHERE`.
    pub(super) fn select<Row: RowOwned + RowRead>(
        &self,
        columns: &str,
        clauses: &str,
    ) -> Result<Vec<Row>, StreamError> {
        let table = self.table_name();
        let query = format!("SELECT {columns} FROM {table} WHERE {clauses}");
        let reading = self.connections.clickhouse().query_rows(&query);
        Ok(self.connections.block_on(reading)?)
    }

    /// Marks letters with a claim.
    pub(super) fn mark(&self, condition: &str, claim_json: &str) -> Result<(), StreamError> {
        let action = format!("UPDATE replaying = {}", quote_text(claim_json));
        self.mutate(&action, condition)
    }

    /// Records that `views` no longer miss these letters, and removes any claim from them.
    pub(crate) fn settle(&self, condition: &str, views: &[ViewName]) -> Result<(), StreamError> {
        let views = sql_array(views);
        let other_views = format!("arrayFilter(name -> NOT has({views}, name), missed_by)");
        let action = format!("UPDATE missed_by = {other_views}, replaying = ''");
        self.mutate(&action, condition)?;
        self.delete_settled()
    }

    /// Deletes the letters that no view misses.
    pub(super) fn delete_settled(&self) -> Result<(), StreamError> {
        self.delete("empty(missed_by)")
    }

    pub(super) fn delete(&self, condition: &str) -> Result<(), StreamError> {
        self.mutate("DELETE", condition)
    }

    /// Runs an UPDATE or a DELETE on every shard and replica, and waits for it and for all mutations before it.
    fn mutate(&self, action: &str, condition: &str) -> Result<(), StreamError> {
        let mutation = Mutation {
            id: (self.connections.host().services().random)(),
            action,
            condition,
        };
        let clickhouse = self.connections.clickhouse();
        let mutating = clickhouse.mutate(self.table_name(), &mutation);
        Ok(self.connections.block_on(mutating)?)
    }
}

pub(super) fn sql_array(views: &[ViewName]) -> String {
    format!("[{}]", text_list(views))
}
