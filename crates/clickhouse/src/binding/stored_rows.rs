//! What a comparison must know of the rows that a binding's insert would store.

use std::collections::BTreeSet;

use weirhouse_types::{Column, quote_text};

use super::row_check::renamed_for_defaults;
use super::{Binding, block_structure};
use crate::check::unstable_columns;
use crate::defaults::select_stored;
use crate::select::{EXTERNAL_TABLE, Select};
use crate::sql::tokens;
use crate::table::Table;

impl Binding {
    /// The table's columns whose values can differ between two inserts of the same rows.
    pub(crate) fn unstable_columns(&self, table: &Table) -> BTreeSet<String> {
        let mut columns = unstable_columns(table, self.always_filled_columns(table));
        if let Some(query) = &self.query {
            columns.extend(query.unstable_outputs.iter().cloned());
        }
        columns
    }

    /// Whether a column of this name is as the view's steps gave it, and not made by its `sql`.
    pub(crate) fn passes_on(&self, column: &str) -> bool {
        let is_sent = self.fields().any(|field| field.name == column);
        let query = self.query.as_ref();
        is_sent && query.is_none_or(|query| !query.aliased_outputs.contains(column))
    }

    /// Whether a view's `sql` has one of these words, in any subquery. The server prints keywords in capitals.
    pub(crate) fn has_any_keyword(&self, keywords: &[&str]) -> bool {
        let Some(query) = &self.query else {
            return false;
        };
        let text = query.sent_rows.reading(EXTERNAL_TABLE);
        tokens(&text)
            .iter()
            .any(|token| keywords.contains(&token.text))
    }

    /// A subquery that runs a view's `sql` on no rows. `None` if it has no `sql`.
    pub(crate) fn rows_of_no_input(&self) -> Option<String> {
        let no_input = format!("null({})", quote_text(&block_structure(&self.columns)));
        Some(self.query.as_ref()?.sent_rows.reading(&no_input))
    }

    /// A query for `values` of each row that an insert of the pieces would store. `None` if there are no pieces.
    ///
    /// The values may read the table's columns that are `wanted`.
    pub(crate) fn select_from_stored(
        &self,
        values: &str,
        table: &Table,
        wanted: &[&str],
        pieces: &[Vec<Column>],
    ) -> Option<Select> {
        let sent = self.sent_columns(table);
        let sent_rows = match &self.query {
            Some(query) => query.sent_rows.reading(EXTERNAL_TABLE),
            None => renamed_for_defaults(&sent).reading(EXTERNAL_TABLE),
        };
        let mut stored = sent_rows;
        if !wanted.is_empty() {
            stored = format!(
                "({})",
                select_stored(&table.columns, &sent, wanted, &stored)
            );
        }

        let query = format!("SELECT {values} FROM {stored}");
        self.select(&query, &Vec::from_iter(0..self.columns.len()), pieces)
    }
}
