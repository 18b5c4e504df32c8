//! Finds the columns whose value differs between two attempts at one insert, as `now()` does.

use crate::TableColumn;
use crate::sql::{arguments, words};

const UNSTABLE_FUNCTIONS: [&str; 12] = [
    "now",
    "now64",
    "nowinblock",
    "today",
    "yesterday",
    "utctimestamp",
    "current_timestamp",
    "current_date",
    "rownumberinblock",
    "rownumberinallblocks",
    "blocknumber",
    "hostname",
];
/// How many columns' defaults are followed through each other.
const MOST_DEPTH: usize = 8;

/// Where the values that reach a table come from.
#[derive(Clone)]
pub(super) enum Source {
    /// The insert always gives these columns a value, and so they never get their DEFAULT.
    Insert(Vec<String>),
    /// A materialized view, with this query.
    View(String),
}

fn calls_unstable_function(sql: &str) -> bool {
    words(sql).iter().any(|(word, is_called)| {
        let word = word.to_lowercase();
        *is_called
            && (UNSTABLE_FUNCTIONS.contains(&word.as_str())
                || word.starts_with("rand")
                || word.starts_with("generate"))
    })
}

/// The item of a SELECT that gives this column.
fn selected_item<'a>(select: &'a str, column: &str) -> Option<&'a str> {
    let mut items = arguments(select)
        .into_iter()
        .filter_map(|item| item.split(" FROM ").next());
    items.find(|item| words(item).last().is_some_and(|(word, _)| word == column))
}

impl Source {
    pub fn is_unstable_expression(&self, columns: &[TableColumn], expression: &str) -> bool {
        self.unstable_part(columns, expression, 0).is_some()
    }

    /// The expression that makes this column differ between attempts, if one does.
    pub fn unstable_origin(&self, columns: &[TableColumn], column: &str) -> Option<String> {
        self.origin_within(columns, column, 0)
    }

    fn origin_within(&self, columns: &[TableColumn], column: &str, depth: usize) -> Option<String> {
        match self {
            Self::Insert(sent) if sent.iter().any(|name| name == column) => return None,
            Self::Insert(_) => {}
            Self::View(select) => {
                if let Some(item) = selected_item(select, column) {
                    return calls_unstable_function(item).then(|| item.to_owned());
                }
            }
        }
        let default = &columns
            .iter()
            .find(|other| other.name == column)?
            .expression;
        self.unstable_part(columns, default, depth + 1)
    }

    fn unstable_part(
        &self,
        columns: &[TableColumn],
        expression: &str,
        depth: usize,
    ) -> Option<String> {
        if calls_unstable_function(expression) {
            return Some(expression.to_owned());
        }
        if depth > MOST_DEPTH {
            return None;
        }
        words(expression)
            .iter()
            .find_map(|(word, _)| self.origin_within(columns, word, depth))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_is_followed_through_other_columns_unless_they_are_sent() {
        let column = |name, expression: &str| TableColumn {
            expression: expression.into(),
            ..TableColumn::new(name, "Date")
        };
        let columns = [column("time", "now()"), column("day", "toDate(time)")];
        let origin = |source: Source| source.unstable_origin(&columns, "day");
        assert_eq!(origin(Source::Insert(Vec::new())).unwrap(), "now()");
        assert_eq!(origin(Source::Insert(vec!["time".into()])), None);
        assert_eq!(
            origin(Source::View("SELECT n, at AS time FROM t".into())),
            None
        );
        assert_eq!(
            origin(Source::View("SELECT n, today() AS day FROM t".into())).unwrap(),
            "today() AS day"
        );
    }
}
