//! Tells `weirhouse ddl` what table an output needs.

use super::{MergeFunction, MergedColumn, TableEngine};
use crate::imports;

impl MergedColumn {
    /// Makes an entry for [`TableEngine::Aggregating`].
    pub fn new(name: &str, function: MergeFunction) -> Self {
        Self {
            name: name.into(),
            function,
        }
    }
}

/// Tells `weirhouse ddl` what table to make for one of the plan's outputs. It counts only during
/// [`View::configure`](super::View::configure).
///
/// `key` has the columns of the table's ORDER BY. With an empty one, `ddl` refuses to make a replacing
/// table, which would keep only one row. Under `#[view]`, use the attributes of
/// [`#[derive(Output)]`](crate::Output) instead.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::raw::{self, MergeFunction, MergedColumn, TableEngine};
///
/// let merged = vec![MergedColumn::new("hits", MergeFunction::Sum)];
/// raw::suggest_table("totals", &TableEngine::Aggregating(merged), &["minute".into()]);
///
/// let table = weirhouse_sdk::testing::suggested_table("totals").unwrap();
/// assert_eq!(table.key, ["minute"]);
/// ```
pub fn suggest_table(output: &str, engine: &TableEngine, key: &[String]) {
    imports::suggest_table(output, engine, key);
}
