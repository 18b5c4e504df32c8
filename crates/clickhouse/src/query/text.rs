//! Finds what a view's query reads, in the form in which the server prints it.
//!
//! That form is one line with no comments, its keywords are in capitals, and each alias has its `AS`.

use std::collections::{BTreeMap, BTreeSet};

use super::error::QueryError;
use crate::sql::{Token, TokenKind, tokens};

/// The table that a view's query reads.
const SOURCE: &str = "source";

/// The keywords after which a comma no longer joins tables.
const ENDS_OF_TABLE_LIST: [&str; 14] = [
    "SELECT", "ARRAY", "ON", "USING", "PREWHERE", "WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY",
    "ORDER", "LIMIT", "SETTINGS", "WITH",
];

/// The keywords after which a new expression begins.
const STARTS_OF_EXPRESSION: [&str; 6] = ["SELECT", "WITH", "FROM", "JOIN", "WHERE", "BY"];

/// What can follow a `*` that stands for columns, and not one that multiplies.
const AFTER_ASTERISK: [&str; 6] = [",", ")", "FROM", "EXCEPT", "REPLACE", "APPLY"];

/// A query with a gap for the one table that it reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OpenQuery {
    before: String,
    after: String,
}

impl OpenQuery {
    /// The gap alone.
    pub(crate) fn of_table() -> Self {
        Self {
            before: String::new(),
            after: String::new(),
        }
    }

    /// This one, with more text on either side.
    pub(crate) fn within(&self, before: &str, after: &str) -> Self {
        Self {
            before: format!("{before}{}", self.before),
            after: format!("{}{after}", self.after),
        }
    }

    /// The whole query. `table` is a table's name, or a table function.
    pub(crate) fn reading(&self, table: &str) -> String {
        format!("{}{table}{}", self.before, self.after)
    }
}

/// A view's query, as the server prints it.
pub(super) struct QueryText<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> QueryText<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            tokens: tokens(text),
        }
    }

    /// The token at this distance from the one at `index`, as it is spelt. Empty past either end.
    fn neighbour(&self, index: usize, distance: isize) -> &str {
        let token = index
            .checked_add_signed(distance)
            .and_then(|other| self.tokens.get(other));
        token.map_or("", |token| token.text)
    }

    /// The query with a gap in place of `source`.
    ///
    /// The gap is in a subquery, since older servers fail to sort an `input()` whose column has two aliases.
    pub(super) fn without_source(&self) -> Result<OpenQuery, QueryError> {
        let index = match self.reads_of_source()?[..] {
            [] => return Err(QueryError::NoSource),
            [only] => only,
            _ => return Err(QueryError::SourceReadTwice),
        };

        let token = &self.tokens[index];
        let mut after = self.text[token.start + token.text.len()..].to_owned();
        if self.neighbour(index, 1) != "AS" {
            after = format!(" AS {SOURCE}{after}");
        }
        let subquery = OpenQuery::of_table().within("(SELECT * FROM ", ")");
        Ok(subquery.within(&self.text[..token.start], &after))
    }

    /// The indexes of the tokens at which `source` is a table, and not a column or a part of a name.
    ///
    /// One pass keeps, for each level of brackets, whether it is in a list of tables. FROM or JOIN begins such a
    /// list, and the next clause ends it. `source` is a table where it is a whole item of one.
    fn reads_of_source(&self) -> Result<Vec<usize>, QueryError> {
        let mut reads = Vec::new();
        let mut is_in_table_list = false;
        let mut outer_levels = Vec::new();
        for (index, token) in self.tokens.iter().enumerate() {
            let previous = self.neighbour(index, -1);
            match token.text {
                "(" | "[" => outer_levels.push(std::mem::take(&mut is_in_table_list)),
                ")" | "]" => is_in_table_list = outer_levels.pop().unwrap_or_default(),
                "FROM" if previous != "DISTINCT" => is_in_table_list = true,
                "JOIN" if previous != "ARRAY" => is_in_table_list = true,
                keyword if ENDS_OF_TABLE_LIST.contains(&keyword) => is_in_table_list = false,
                _ => {}
            }
            if token.name() != Some(SOURCE) {
                continue;
            }

            if self.neighbour(index, 1) == "AS" && self.neighbour(index, 2) == "(" {
                return Err(QueryError::SourceRedefined);
            }
            let begins_table = is_in_table_list && ["FROM", "JOIN", ","].contains(&previous);
            if begins_table && self.neighbour(index, 1) != "." {
                reads.push(index);
            }
        }
        Ok(reads)
    }

    /// Whether it takes columns without naming them, as `*` does.
    pub(super) fn has_wildcard(&self) -> bool {
        for (index, token) in self.tokens.iter().enumerate() {
            let next = self.neighbour(index, 1);
            let is_wildcard = match token.text {
                "*" => {
                    let is_in_count = self.neighbour(index, -1) == "("
                        && self.neighbour(index, -2).eq_ignore_ascii_case("count");
                    AFTER_ASTERISK.contains(&next) && !is_in_count
                }
                "COLUMNS" => next == "(",
                "NATURAL" => true,
                _ => false,
            };
            if is_wildcard {
                return true;
            }
        }
        false
    }

    /// Those of `columns` that the query may name. An alias of the same name counts too.
    ///
    /// Every dotted path that is neither called nor defined by AS is matched against the columns, with and without
    /// its first part. Scopes are ignored, so the result may have columns that the query does not read.
    pub(super) fn named_columns<'c>(&self, columns: &[&'c str]) -> BTreeSet<&'c str> {
        let mut named = BTreeSet::new();
        let mut array_joined = Vec::new();
        for index in 0..self.tokens.len() {
            let is_continuation = self.neighbour(index, -1) == ".";
            let is_new_alias = self.neighbour(index, -1) == "AS";
            if is_continuation || is_new_alias || self.is_called(index) {
                continue;
            }

            let path = self.path_at(index);
            let follows_array_join =
                self.neighbour(index, -2) == "ARRAY" && self.neighbour(index, -1) == "JOIN";
            if follows_array_join && !["AS", "."].contains(&self.neighbour(index, 1)) {
                array_joined.push(path);
                continue;
            }
            named.extend(columns_of_path(&path, columns));
            // Its first part may be a table's name.
            if let Some((_table, rest)) = path.split_once('.') {
                named.extend(columns_of_path(rest, columns));
            }
        }

        // `ARRAY JOIN _headers` unfolds `_headers.name` only if no column is named just `_headers`.
        for path in array_joined {
            let members = format!("{path}.");
            if !named.iter().any(|column| column.starts_with(&members)) {
                named.extend(columns_of_path(&path, columns));
            }
        }
        named
    }

    fn is_called(&self, index: usize) -> bool {
        let token = &self.tokens[index];
        self.text[token.start + token.text.len()..].starts_with('(')
    }

    /// The names that begin at this token and are joined by dots, without their quotes.
    fn path_at(&self, mut index: usize) -> String {
        let mut parts = Vec::new();
        while let Some(name) = self.tokens.get(index).and_then(Token::name) {
            parts.push(name);
            if self.neighbour(index, 1) != "." {
                break;
            }
            index += 2;
        }
        parts.join(".")
    }

    /// The names that its SETTINGS clauses set.
    pub(super) fn settings(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let mut is_in_clause = false;
        for (index, token) in self.tokens.iter().enumerate() {
            match token.text {
                "SETTINGS" => is_in_clause = true,
                "SELECT" | ")" => is_in_clause = false,
                _ if is_in_clause && self.neighbour(index, 1) == "=" => names.extend(token.name()),
                _ => {}
            }
        }
        names
    }

    /// The expressions that have an alias, by that alias, from the query and all its subqueries.
    ///
    /// One pass keeps, for each level of brackets, where the current expression starts: after the last bracket,
    /// comma or keyword. The text from there up to an AS is that alias's expression.
    pub(super) fn aliases(&self) -> BTreeMap<String, Vec<String>> {
        let mut aliases = BTreeMap::<String, Vec<String>>::new();
        let mut expression_start = 0;
        let mut outer_starts = Vec::new();
        for (index, token) in self.tokens.iter().enumerate() {
            let end = token.start + token.text.len();
            match token.text {
                "(" | "[" => {
                    outer_starts.push(expression_start);
                    expression_start = end;
                }
                ")" | "]" => expression_start = outer_starts.pop().unwrap_or(end),
                "," => expression_start = end,
                keyword if STARTS_OF_EXPRESSION.contains(&keyword) => expression_start = end,
                "AS" => {
                    if let Some(TokenKind::Name(alias)) =
                        self.tokens.get(index + 1).map(|next| &next.kind)
                    {
                        let expression = self.text[expression_start..token.start].trim();
                        let expressions = aliases.entry(alias.clone()).or_default();
                        expressions.push(expression.to_owned());
                    }
                }
                _ => {}
            }
        }
        aliases
    }
}

/// The column that a dotted path names or is a member of. Failing that, the columns `path.member`.
fn columns_of_path<'c>(path: &str, columns: &[&'c str]) -> Vec<&'c str> {
    let is_within = |inner: &str, outer: &str| {
        let rest = inner.strip_prefix(outer);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let columns = columns.iter().copied();

    let containing = columns.clone().filter(|column| is_within(path, column));
    match containing.max_by_key(|column| column.len()) {
        Some(column) => vec![column],
        None => columns.filter(|column| is_within(column, path)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading_x(sql: &str) -> Result<String, QueryError> {
        let query = QueryText::new(sql).without_source()?.reading("X");
        Ok(query.replace("(SELECT * FROM X)", "X"))
    }

    #[test]
    fn only_the_table_named_source_is_replaced() {
        let cases = [
            (
                "SELECT source, 'FROM source' FROM source ARRAY JOIN a, source WHERE source.a",
                "SELECT source, 'FROM source' FROM X AS source ARRAY JOIN a, source WHERE source.a",
            ),
            (
                "SELECT 1 FROM source.t INNER JOIN source AS s ON 1 GROUP BY a, source",
                "SELECT 1 FROM source.t INNER JOIN X AS s ON 1 GROUP BY a, source",
            ),
            (
                "SELECT a IS DISTINCT FROM source FROM f(1, source), (SELECT 1), source",
                "SELECT a IS DISTINCT FROM source FROM f(1, source), (SELECT 1), X AS source",
            ),
        ];
        for (sql, expected) in cases {
            assert_eq!(reading_x(sql).unwrap(), expected);
        }
    }

    #[test]
    fn source_must_be_read_exactly_once() {
        let twice = "SELECT a FROM source UNION ALL SELECT b FROM source";
        let redefined = "WITH source AS (SELECT 1) SELECT * FROM source";

        assert!(matches!(
            reading_x("SELECT 1 FROM d.source"),
            Err(QueryError::NoSource)
        ));
        assert!(matches!(reading_x(twice), Err(QueryError::SourceReadTwice)));
        assert!(matches!(
            reading_x(redefined),
            Err(QueryError::SourceRedefined)
        ));
    }

    #[test]
    fn a_product_and_a_count_are_no_wildcards() {
        let has_wildcard =
            |items| QueryText::new(&format!("SELECT {items} FROM source")).has_wildcard();

        assert!(!has_wildcard("a * (b * 2), count(*), '*'"));
        for items in ["*", "s.*, 1", "* EXCEPT a", "tuple(*)", "COLUMNS('^a')"] {
            assert!(has_wildcard(items), "{items}");
        }
    }

    #[test]
    fn columns_are_found_by_their_whole_paths() {
        let columns = [
            "a", "b", "lower", "n", "n.x", "n.y", "t", "h.name", "h.value", "c d",
        ];
        let sql =
            "SELECT lower(s.a) AS b, n.x, `t.member`, `c d`, 'b' FROM source AS s ARRAY JOIN h";

        let named = QueryText::new(sql).named_columns(&columns);

        assert_eq!(
            Vec::from_iter(named),
            ["a", "c d", "h.name", "h.value", "n.x", "t"]
        );
    }

    #[test]
    fn an_array_join_of_named_members_leaves_out_the_column_that_holds_them_all() {
        let columns = ["h", "h.name", "h.value"];
        let named = |sql| Vec::from_iter(QueryText::new(sql).named_columns(&columns));

        assert_eq!(named("SELECT h.name FROM source ARRAY JOIN h"), ["h.name"]);
        assert_eq!(named("SELECT h.1 FROM source ARRAY JOIN h"), ["h"]);
    }

    #[test]
    fn settings_are_found_in_subqueries_and_comparisons_are_not_taken_for_them() {
        let sql =
            "SELECT 1 FROM (SELECT 1 FROM source SETTINGS a = 1) WHERE b = 2 SETTINGS c = 3, d = 4";

        assert_eq!(QueryText::new(sql).settings(), ["a", "c", "d"]);
    }

    #[test]
    fn each_alias_has_its_own_expression() {
        let sql = "SELECT f(g(1, 2) AS inner, t) AS day FROM (SELECT [1, 2] AS a, now() AS t FROM source)";

        let aliases = QueryText::new(sql).aliases();

        assert_eq!(aliases["day"], ["f(g(1, 2) AS inner, t)"]);
        assert_eq!(aliases["inner"], ["g(1, 2)"]);
        assert_eq!(aliases["a"], ["[1, 2]"]);
        assert_eq!(aliases["t"], ["now()"]);
    }
}
