//! Finds the values that are *unstable*: those that differ between two attempts at one insert, as
//! `now()` does.

use std::collections::BTreeSet;

use crate::sql::{identifiers, split_list};
use crate::table::{Table, TableColumn};

/// In lower case.
const UNSTABLE_FUNCTIONS: &[&str] = &[
    // The time.
    "now",
    "now64",
    "nowinblock",
    "nowinblock64",
    "today",
    "yesterday",
    "utctimestamp",
    "utc_timestamp",
    "current_timestamp",
    "current_date",
    "curdate",
    "localtime",
    "localtimestamp",
    "initialquerystarttime",
    "initial_query_start_time",
    "uptime",
    // Chance.
    "uuid",
    "datetimetouuidv7",
    "arrayrandomsample",
    "arrayshuffle",
    "arraypartialshuffle",
    "fuzzbits",
    // How the insert is cut and run.
    "rownumberinblock",
    "rownumberinallblocks",
    "blocknumber",
    "blocksize",
    "queryid",
    "query_id",
    "currentqueryid",
    "current_query_id",
    "initialqueryid",
    "initial_query_id",
    // Which server takes it.
    "hostname",
    "fullhostname",
    "fqdn",
    "displayname",
    "serveruuid",
];
/// Whole families of functions, such as `rand64` and `generateUUIDv4`.
const UNSTABLE_FUNCTION_PREFIXES: [&str; 2] = ["rand", "generate"];
/// How many columns' defaults are followed through each other.
const MAX_DEPTH: usize = 8;

/// Where the rows that reach a table come from.
#[derive(Clone)]
pub(super) enum RowSource {
    /// Our insert, which always gives these columns a value. They never get their DEFAULT.
    Insert { sent_columns: Vec<String> },
    /// A materialized view with this query.
    MaterializedView { select: String },
}

impl RowSource {
    /// Whether an expression over the table's columns is unstable.
    pub(super) fn is_unstable_expression(&self, columns: &[TableColumn], expression: &str) -> bool {
        self.search_expression(columns, expression, 0).is_some()
    }

    /// The expression that makes this column unstable, if one does.
    pub(super) fn unstable_origin(&self, columns: &[TableColumn], column: &str) -> Option<String> {
        self.search_column(columns, column, 0)
    }

    /// A column's value comes from the source if that gives it, and otherwise from its default.
    fn search_column(&self, columns: &[TableColumn], name: &str, depth: usize) -> Option<String> {
        match self {
            Self::Insert { sent_columns } => {
                if sent_columns.iter().any(|sent| sent == name) {
                    return None;
                }
            }
            Self::MaterializedView { select } => match selected_item(select, name) {
                Some(item) if calls_unstable_function(item) => return Some(item.to_owned()),
                Some(_) => return None,
                None => {}
            },
        }

        let column = columns.iter().find(|column| column.name == name)?;
        self.search_expression(columns, &column.expression, depth + 1)
    }

    fn search_expression(
        &self,
        columns: &[TableColumn],
        expression: &str,
        depth: usize,
    ) -> Option<String> {
        if calls_unstable_function(expression) {
            return Some(expression.to_owned());
        }
        if depth > MAX_DEPTH {
            return None;
        }
        identifiers(expression)
            .iter()
            .find_map(|identifier| self.search_column(columns, &identifier.name, depth))
    }
}

/// The columns that may get an unstable default, in an insert that always gives `sent_columns` a value.
pub(crate) fn unstable_columns(table: &Table, sent_columns: Vec<String>) -> BTreeSet<String> {
    let source = RowSource::Insert { sent_columns };
    let names = table.columns.iter().map(|column| column.name.clone());
    names
        .filter(|name| source.unstable_origin(&table.columns, name).is_some())
        .collect()
}

fn calls_unstable_function(sql: &str) -> bool {
    unstable_function(sql).is_some()
}

/// The name of the first unstable function that an expression calls.
pub(crate) fn unstable_function(sql: &str) -> Option<String> {
    let mut identifiers = identifiers(sql).into_iter();
    let unstable = identifiers
        .find(|identifier| identifier.is_called && is_unstable_function(&identifier.name));
    unstable.map(|function| function.name)
}

fn is_unstable_function(name: &str) -> bool {
    let name = name.to_lowercase();
    UNSTABLE_FUNCTIONS.contains(&name.as_str())
        || UNSTABLE_FUNCTION_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The item of a SELECT that gives this column, which is the first that ends in its name.
fn selected_item<'a>(select: &'a str, column: &str) -> Option<&'a str> {
    for mut item in split_list(select) {
        if let Some((last_item, _tables)) = item.split_once(" FROM ") {
            item = last_item;
        }
        if identifiers(item)
            .last()
            .is_some_and(|last| last.name == column)
        {
            return Some(item);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column_with_default(name: &str, expression: &str) -> TableColumn {
        TableColumn {
            expression: expression.into(),
            ..TableColumn::new(name, "Date")
        }
    }

    /// In a table with `time DEFAULT now(), day DEFAULT toDate(time)`.
    fn unstable_origin_of_day(source: RowSource) -> Option<String> {
        let columns = [
            column_with_default("time", "now()"),
            column_with_default("day", "toDate(time)"),
        ];
        source.unstable_origin(&columns, "day")
    }

    #[test]
    fn a_default_is_followed_through_other_columns_unless_they_are_sent() {
        let sends_nothing = RowSource::Insert {
            sent_columns: Vec::new(),
        };
        let sends_time = RowSource::Insert {
            sent_columns: vec!["time".into()],
        };

        assert_eq!(unstable_origin_of_day(sends_nothing).unwrap(), "now()");
        assert_eq!(unstable_origin_of_day(sends_time), None);
    }

    #[test]
    fn what_a_materialized_view_selects_takes_the_place_of_a_default() {
        let selects_time = RowSource::MaterializedView {
            select: "SELECT n, at AS time FROM t".into(),
        };
        let selects_today = RowSource::MaterializedView {
            select: "SELECT n, today() AS day FROM t".into(),
        };

        assert_eq!(unstable_origin_of_day(selects_time), None);
        assert_eq!(
            unstable_origin_of_day(selects_today).unwrap(),
            "today() AS day"
        );
    }

    #[test]
    fn each_spelling_of_the_time_the_server_and_the_query_is_unstable() {
        for call in [
            "nowInBlock64(3)",
            "UTC_timestamp()",
            "curdate()",
            "localtimestamp()",
            "uuid()",
            "dateTimeToUUIDv7(time)",
            "FQDN()",
            "queryID()",
            "arrayShuffle(tags)",
        ] {
            assert!(calls_unstable_function(call), "{call}");
        }
        assert!(!calls_unstable_function("CAST(uuid, 'UUID')"));
    }
}
