//! Reads a table's engine clause, as the column `engine_full` of system.tables has it.

use crate::sql::{split_list, split_name};
use crate::table_name::TableName;

/// The arguments in the brackets after the engine's name, if it has any.
pub(crate) fn engine_arguments(engine_full: &str) -> Vec<&str> {
    let (_engine, rest) = split_name(engine_full);
    match rest.strip_prefix('(') {
        Some(arguments) => split_list(arguments),
        None => Vec::new(),
    }
}

/// The value that the table's own SETTINGS give a setting.
pub(crate) fn engine_setting(engine_full: &str, setting: &str) -> Option<String> {
    let (_, assignments) = engine_full.rsplit_once(" SETTINGS ")?;
    let literal = split_list(assignments)
        .into_iter()
        .find_map(|assignment| assignment.strip_prefix(setting)?.strip_prefix(" = "))?;
    Some(unquoted(literal))
}

/// The arguments of `Distributed(…)`.
pub(crate) struct DistributedEngine {
    /// The cluster's name, which may hold macros.
    pub cluster: String,
    /// The table on each shard.
    pub table: TableName,
    /// An expression, or empty if there is none.
    pub sharding_key: String,
}

impl DistributedEngine {
    /// Returns `None` for any other engine. `default_database` is that of the Distributed table.
    pub(crate) fn parse(engine_full: &str, default_database: &str) -> Option<Self> {
        let arguments = split_list(engine_full.strip_prefix("Distributed(")?);
        let [cluster, database, table, optional_arguments @ ..] = arguments.as_slice() else {
            return None;
        };

        let mut database = unquoted(database);
        if database.is_empty() {
            database = default_database.to_owned();
        }
        let sharding_key = optional_arguments.first().copied().unwrap_or_default();
        Some(Self {
            cluster: unquoted(cluster),
            table: TableName::new(database, unquoted(table)),
            sharding_key: sharding_key.to_owned(),
        })
    }
}

fn unquoted(literal: &str) -> String {
    let (value, _) = split_name(literal);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_found_by_its_whole_name() {
        let engine = "MergeTree ORDER BY n SETTINGS window_seconds = 7, window = '100'";

        assert_eq!(engine_setting(engine, "window").unwrap(), "100");
        assert_eq!(engine_setting(engine, "seconds"), None);
    }

    #[test]
    fn a_distributed_table_that_names_no_database_sends_to_its_own() {
        let engine_full = "Distributed('main', '', 't', cityHash64(a, b))";

        let engine = DistributedEngine::parse(engine_full, "d").unwrap();

        assert_eq!(engine.cluster, "main");
        assert_eq!(engine.table, TableName::new("d", "t"));
        assert_eq!(engine.sharding_key, "cityHash64(a, b)");
    }
}
