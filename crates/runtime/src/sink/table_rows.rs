//! Gathers a view's rows of one block by table, and names the insert of each.
//!
//! An insert has two names: a part of its deduplication token, and the *key* by which the ledger counts its
//! generation. Open blocks depend on both, so neither ever changes.

use std::ops::Range;
use std::sync::Arc;

use weirhouse_clickhouse::TableName;
use weirhouse_model::{Failure, FailureKind};
use weirhouse_transform::{
    Recipe, Route, RoutedRows, Router, Target, View, ViewOutput, merge_by_table,
};
use weirhouse_types::Column;

/// The key of the dead letters that all views share.
pub(super) const SHARED_LETTERS_KEY: usize = 0;
/// The key of a view's own dead letters.
pub(super) const OWN_LETTERS_KEY: usize = 1;
/// Each output has the next key. The one after the last output's is for the letters of refused rows.
const FIRST_OUTPUT_KEY: usize = 2;
/// The keys of the tables that a template names. Two of them may have the same, and then get new tokens together.
const TEMPLATE_KEYS: Range<u64> = 256..4096;

/// All of a block's rows for one table.
pub(super) struct TableRows {
    pub target: Target,
    pub pieces: Vec<Vec<Column>>,
    /// What stands for the table in the deduplication token.
    pub token_part: String,
    pub key: usize,
    /// Set for a routed view.
    pub route: Option<Arc<Route>>,
}

pub(super) fn key_of_output(index: usize) -> usize {
    FIRST_OUTPUT_KEY + index
}

/// Takes the rows out of the view's outputs of a block's slices.
pub(super) fn take_rows_by_table(
    view: &View,
    outputs: &mut [ViewOutput],
) -> Result<Vec<TableRows>, Failure> {
    if let Some(router) = &view.router {
        return take_routed_rows(router, outputs);
    }

    let targets = view.targets.iter().cloned().enumerate();
    let mut tables: Vec<TableRows> = targets
        .map(|(index, target)| TableRows::of_output(index, target))
        .collect();
    for output in outputs {
        for (table, pieces) in tables.iter_mut().zip(output.tables.drain(..)) {
            table.pieces.extend(pieces);
        }
    }
    Ok(tables)
}

fn take_routed_rows(
    router: &Router,
    outputs: &mut [ViewOutput],
) -> Result<Vec<TableRows>, Failure> {
    let mut all_rows = Vec::new();
    for output in outputs {
        for (route, pieces) in output.routes.drain(..).zip(output.tables.drain(..)) {
            all_rows.push(RoutedRows { route, pieces });
        }
    }
    let merged = merge_by_table(all_rows).map_err(|error| Failure {
        kind: FailureKind::TablesChanged,
        reason: error.to_string(),
    })?;

    let mut tables = Vec::new();
    for RoutedRows { route, pieces } in merged {
        let target = router.target_of(&route);
        // A view that gains or loses `evolve` keeps its tokens.
        let mut table = match router.only_table() {
            Some(_) => TableRows::of_output(0, target),
            None => TableRows::of_template(route.table_name(), target),
        };
        table.pieces = pieces;
        table.route = Some(route);
        tables.push(table);
    }
    Ok(tables)
}

impl TableRows {
    /// It goes by the output's index, and not the table's name, since two outputs may share a table.
    fn of_output(index: usize, target: Target) -> Self {
        Self {
            target,
            pieces: Vec::new(),
            token_part: index.to_string(),
            key: key_of_output(index),
            route: None,
        }
    }

    /// It goes by a hash of the table's name, so that it does not depend on which others the block has.
    fn of_template(table: &TableName, target: Target) -> Self {
        let (token_part, key) = names_of(table);
        Self {
            token_part,
            key,
            ..Self::of_output(0, target)
        }
    }
}

fn names_of(table: &TableName) -> (String, usize) {
    let hash = Recipe::fingerprint_of(table.to_string().as_bytes());
    let key = TEMPLATE_KEYS.start + hash % (TEMPLATE_KEYS.end - TEMPLATE_KEYS.start);
    (format!("table-{hash:016x}"), key as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_a_routed_tables_insert_keep_their_form() {
        let names = names_of(&TableName::new("shop", "orders"));

        assert_eq!(names, ("table-3224e918aaedc34e".to_owned(), 334));
    }
}
