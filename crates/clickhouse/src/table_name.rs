//! A table's full name, and what a name in the config stands for.

use std::fmt;

use serde::{Deserialize, Serialize};
use weirhouse_types::{quote_name, quote_text};

/// A table and its database. It is displayed as SQL, with both names quoted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// The database's name, unquoted. It is empty where there is no server to have a default one.
    pub database: String,
    /// The table's name within that database, unquoted. It may hold dots.
    pub table: String,
}

impl TableName {
    /// Takes both names unquoted.
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            database: database.into(),
            table: table.into(),
        }
    }

    /// The tables that a name in the config can stand for, in the order in which to look for them.
    ///
    /// `a.b` is the table `a.b` of the default database if there is one, and otherwise `b` of `a`.
    pub fn candidates(name: &str, default_database: &str) -> Vec<Self> {
        let mut candidates = vec![Self::new(default_database, name)];
        if let Some(qualified) = Self::parse_qualified(name) {
            candidates.push(qualified);
        }
        candidates
    }

    /// What a name in the config stands for if the table is yet to be created: `a.b` is `b` of `a`.
    pub fn to_create(name: &str, default_database: &str) -> Self {
        Self::parse_qualified(name).unwrap_or_else(|| Self::new(default_database, name))
    }

    /// Reads `database.table`.
    fn parse_qualified(name: &str) -> Option<Self> {
        let (database, table) = name.split_once('.')?;
        if database.is_empty() || table.is_empty() {
            return None;
        }
        Some(Self::new(database, table))
    }

    /// A SQL condition that picks this table's rows out of a system table.
    ///
    /// `name_column` is where that has tables' names: `name` in system.tables, `table` elsewhere.
    pub fn condition(&self, name_column: &str) -> String {
        let database = quote_text(&self.database);
        let table = quote_text(&self.table);
        format!("database = {database} AND {name_column} = {table}")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = quote_name(&self.table);
        if self.database.is_empty() {
            return formatter.write_str(&table);
        }
        let database = quote_name(&self.database);
        write!(formatter, "{database}.{table}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_a_dot_is_first_looked_for_in_the_default_database() {
        let candidates = TableName::candidates("a.b", "d");

        let expected = [TableName::new("d", "a.b"), TableName::new("a", "b")];
        assert_eq!(candidates, expected);
    }

    #[test]
    fn a_new_table_goes_into_the_database_that_its_name_gives() {
        assert_eq!(TableName::to_create("a.b", "d"), TableName::new("a", "b"));
        assert_eq!(TableName::to_create(".b", "d"), TableName::new("d", ".b"));
    }
}
