//! A view's `sql`: what it reads and gives, as the server says.
//!
//! The query reads a table named `source`. An insert puts `input(…)` in that place, and sends a block
//! with the columns that the query names.

mod error;
mod strict;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_types::{Field, quote_text};

pub use self::error::QueryError;
pub(crate) use self::strict::strict_cast;
pub(crate) use self::text::OpenQuery;
use self::text::QueryText;
use crate::check::unstable_function;
use crate::endpoint::{Endpoint, QUERY_TIMEOUT};
use crate::endpoints::Endpoints;
use crate::error::Error;
use crate::insert_settings::{self, QuerySettings};
use crate::sql::{identifiers, structure};
use crate::table::TableColumn;

/// A column that a view's query may read.
#[derive(Clone, Debug)]
pub struct SourceColumn {
    /// Its index among the columns that [`Binding::convert`](crate::Binding::convert) will get.
    pub index: usize,
    /// Its name, and the type in which the host has it.
    pub field: Field,
    /// Whether `*` stands for it. A virtual column must be named.
    pub is_declared: bool,
}

impl SourceColumn {
    /// The name `column.member` of each member, if it is a Nested.
    fn member_names(&self) -> Vec<String> {
        let members = self.field.ty.nested_members().unwrap_or_default().iter();
        members
            .map(|member| format!("{}.{}", self.field.name, member.name))
            .collect()
    }

    /// As the server gets it.
    pub(crate) fn sent(&self) -> TableColumn {
        TableColumn::new(&self.field.name, &self.field.ty.storable().to_string())
    }
}

/// A view's `sql`, which the server has accepted.
#[derive(Clone, Debug)]
pub struct ViewQuery {
    query: OpenQuery,
    inputs: Vec<SourceColumn>,
    outputs: Vec<TableColumn>,
    has_wildcard: bool,
    /// The expressions that the query gives each alias.
    aliases: BTreeMap<String, Vec<String>>,
}

/// A row of the answer to DESCRIBE.
#[derive(Row, Deserialize)]
struct DescribedColumn {
    name: String,
    #[serde(rename = "type")]
    type_text: String,
}

impl ViewQuery {
    /// Has the server parse the query, and say what it gives.
    pub(crate) async fn describe(
        endpoints: &Endpoints,
        sql: &str,
        source: &[SourceColumn],
    ) -> Result<Self, QueryError> {
        let formatting = format!("SELECT formatQuerySingleLine({})", quote_text(sql));
        let formatted = endpoints.query::<String>(&formatting).await;
        let formatted = formatted.map_err(|error| QueryError::of_syntax(error, sql))?;
        let mut query = Self::parse(&formatted.concat(), source)?;

        let described = endpoints.ask(|endpoint| query.read_outputs(endpoint)).await;
        for column in described.map_err(|error| QueryError::of_server(error, sql))? {
            query.add_output(&column)?;
        }
        Ok(query)
    }

    /// `formatted` is the query as the server prints it. The result has no outputs yet.
    fn parse(formatted: &str, source: &[SourceColumn]) -> Result<Self, QueryError> {
        let text = QueryText::new(formatted);
        let query = text.without_source()?;
        for setting in text.settings() {
            if insert_settings::is_pinned(setting) {
                return Err(QueryError::PinnedSetting(setting.to_owned()));
            }
        }

        let has_wildcard = text.has_wildcard();
        let names: Vec<&str> = source.iter().map(|column| &*column.field.name).collect();
        let named = text.named_columns(&names);
        let mut inputs = source.to_vec();
        inputs.retain(|column| {
            named.contains(&*column.field.name) || (has_wildcard && column.is_declared)
        });
        // The query gets a member from its Nested, if that is sent. As a column it would come out of `*` twice.
        let member_names: Vec<String> =
            inputs.iter().flat_map(SourceColumn::member_names).collect();
        inputs.retain(|column| column.is_declared || !member_names.contains(&column.field.name));
        // Without any column, a block could not say how many rows it has.
        if inputs.is_empty() {
            let narrowest = source
                .iter()
                .min_by_key(|column| column.field.ty.width().unwrap_or(usize::MAX));
            inputs.extend(narrowest.cloned());
        }

        Ok(Self {
            query,
            inputs,
            outputs: Vec::new(),
            has_wildcard,
            aliases: text.aliases(),
        })
    }

    async fn read_outputs(&self, endpoint: &Endpoint) -> Result<Vec<DescribedColumn>, Error> {
        let empty_source = format!("null({})", self.quoted_structure());
        let sql = format!("DESCRIBE ({})", self.query.reading(&empty_source));
        let settings = QuerySettings::from([
            ("describe_compact_output", "1".to_owned()),
            ("describe_include_subcolumns", "0".to_owned()),
            ("print_pretty_type_names", "0".to_owned()),
        ]);
        endpoint.query_with(&sql, &settings, QUERY_TIMEOUT).await
    }

    /// A column can come twice, as in `SELECT *, _offset`.
    fn add_output(&mut self, described: &DescribedColumn) -> Result<(), QueryError> {
        let name = &described.name;
        if self.is_replaced_by_alias(name) {
            return Ok(());
        }
        let is_repeated = self.outputs.iter().any(|output| output.name == *name);
        if !is_repeated {
            self.outputs
                .push(TableColumn::new(name, &described.type_text));
        } else if self.aliases.contains_key(name) {
            return Err(QueryError::AmbiguousOutput(name.clone()));
        }
        Ok(())
    }

    /// In `SELECT *, lower(url) AS url`, the server calls the old column `source.url`. The new one is meant.
    fn is_replaced_by_alias(&self, output: &str) -> bool {
        let Some((_table, column)) = output.split_once('.') else {
            return false;
        };
        let is_input = |name: &str| self.inputs.iter().any(|input| input.field.name == name);
        let has_own_name = is_input(output) || self.aliases.contains_key(output);
        self.has_wildcard && !has_own_name && is_input(column) && self.aliases.contains_key(column)
    }

    fn quoted_structure(&self) -> String {
        let sent: Vec<TableColumn> = self.inputs.iter().map(SourceColumn::sent).collect();
        let columns = sent
            .iter()
            .map(|column| (&*column.name, &*column.type_text));
        quote_text(&structure(columns))
    }

    pub(crate) fn open_query(&self) -> &OpenQuery {
        &self.query
    }

    /// The columns that it reads, which are all that an insert sends. There is at least one.
    pub fn inputs(&self) -> &[SourceColumn] {
        &self.inputs
    }

    /// The columns that it gives, each name once.
    pub fn outputs(&self) -> &[TableColumn] {
        &self.outputs
    }

    /// Whether the output of this name may be there only because `*` took in a virtual column.
    pub(crate) fn is_incidental(&self, output: &str) -> bool {
        let is_virtual = |input: &SourceColumn| !input.is_declared && input.field.name == output;
        self.has_wildcard && self.inputs.iter().any(is_virtual)
    }

    /// Whether the query gives this name to an expression.
    pub(crate) fn is_aliased(&self, output: &str) -> bool {
        self.aliases.contains_key(output)
    }

    /// The names that an output may be made from, with its own: of columns, aliases and functions.
    pub fn origins_of(&self, output: &str) -> BTreeSet<String> {
        let expressions = self.expressions_behind(output).into_iter();
        let names = expressions
            .flat_map(identifiers)
            .map(|identifier| identifier.name);
        names.chain([output.to_owned()]).collect()
    }

    /// A function such as `now` by which an output can differ between two runs on the same rows.
    pub fn unstable_origin_of(&self, output: &str) -> Option<String> {
        let mut expressions = self.expressions_behind(output).into_iter();
        expressions.find_map(unstable_function)
    }

    /// Those of an alias, and of the aliases that they use in turn. It ignores which subquery has which.
    fn expressions_behind(&self, alias: &str) -> Vec<&str> {
        let mut expressions = Vec::new();
        let mut seen = BTreeSet::from([alias.to_owned()]);
        let mut unread = vec![alias.to_owned()];
        while let Some(name) = unread.pop() {
            for expression in self.aliases.get(&name).into_iter().flatten() {
                expressions.push(expression.as_str());
                for identifier in identifiers(expression) {
                    if !identifier.is_called && seen.insert(identifier.name.clone()) {
                        unread.push(identifier.name);
                    }
                }
            }
        }
        expressions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over `url String, n UInt8`, with the virtual columns `_topic` and `_offset`.
    fn parse(formatted: &str) -> Result<ViewQuery, QueryError> {
        let columns = [
            ("url", "String"),
            ("n", "UInt8"),
            ("_topic", "String"),
            ("_offset", "UInt64"),
        ];
        let mut source = Vec::new();
        for (index, (name, ty)) in columns.into_iter().enumerate() {
            source.push(SourceColumn {
                index,
                field: Field::new(name, ty.parse().unwrap()),
                is_declared: !name.starts_with('_'),
            });
        }
        ViewQuery::parse(formatted, &source)
    }

    fn inputs(formatted: &str) -> Vec<usize> {
        let query = parse(formatted).unwrap();
        query.inputs().iter().map(|input| input.index).collect()
    }

    #[test]
    fn only_the_columns_that_it_uses_are_inputs() {
        assert_eq!(
            inputs("SELECT lower(url) AS u FROM source WHERE _offset > 1"),
            [0, 3]
        );
        assert_eq!(inputs("SELECT * FROM source WHERE _offset > 1"), [0, 1, 3]);
        assert_eq!(inputs("SELECT count() FROM source"), [1]);
    }

    #[test]
    fn only_a_setting_that_inserts_pin_is_refused() {
        let pinned = parse("SELECT n FROM source SETTINGS max_threads = 8").unwrap_err();

        assert!(pinned.to_string().contains("sets max_threads"), "{pinned}");
        assert!(parse("SELECT n FROM source SETTINGS join_use_nulls = 1").is_ok());
    }

    #[test]
    fn an_output_is_followed_through_aliases_to_its_origins() {
        let query = parse(
            "SELECT toDate(t) AS day, lower(url) AS url FROM (SELECT now() AS t, url FROM source)",
        )
        .unwrap();

        assert_eq!(query.unstable_origin_of("day").unwrap(), "now");
        assert_eq!(query.unstable_origin_of("url"), None);
        assert_eq!(Vec::from_iter(query.origins_of("url")), ["lower", "url"]);
    }
}
