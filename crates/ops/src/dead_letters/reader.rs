//! Reads the dead-letter table without creating it, wherever its letters are.

use std::sync::Arc;

use clickhouse::{RowOwned, RowRead};
use weirhouse_clickhouse::TableName;
use weirhouse_runtime::StreamError;
use weirhouse_runtime::sink::DeadLetterTable;

use crate::connections::Connections;

pub(super) struct LetterReader<'a> {
    connections: &'a Connections,
    /// `None` if no host has created it yet.
    table: Option<Arc<DeadLetterTable>>,
}

impl<'a> LetterReader<'a> {
    pub(super) fn open(connections: &'a Connections) -> Result<Self, StreamError> {
        let table = connections.block_on(connections.host().find_dead_letters())?;
        if let Some(warning) = table.as_ref().and_then(|table| table.scattering()) {
            tracing::warn!(warning);
        }
        Ok(Self { connections, table })
    }

    /// Runs the query that `query_of` makes for the table's name. Where each server has letters of its own, it gives
    /// the rows of each in turn.
    pub(super) fn query<Row: RowOwned + RowRead>(
        &self,
        query_of: impl FnOnce(&TableName) -> String,
    ) -> Result<Vec<Row>, StreamError> {
        let Some(table) = &self.table else {
            return Ok(Vec::new());
        };
        let query = query_of(table.target().binding.table());
        let clickhouse = self.connections.clickhouse();
        if table.scattering().is_none() {
            return Ok(self.connections.block_on(clickhouse.query_rows(&query))?);
        }

        let mut rows = Vec::new();
        for endpoint in clickhouse.endpoints() {
            match self.connections.block_on(endpoint.query(&query)) {
                Ok(of_server) => rows.extend(of_server),
                Err(error) if error.is_missing_table() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(rows)
    }
}
