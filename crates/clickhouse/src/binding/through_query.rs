//! The binding by which rows reach a table through a view's `sql`.

use std::collections::BTreeSet;

use weirhouse_types::{Column, Rules, Type, quote_name, quote_text};

use super::error::BindingError;
use super::{Binding, block_structure};
use crate::defaults::{SentColumn, input_name, insert_select};
use crate::native::{Body, Statement};
use crate::query::{OpenQuery, SourceColumn, ViewQuery, strict_cast};
use crate::rules::TableRules;
use crate::select::{EXTERNAL_TABLE, Select};
use crate::table::{Table, TableColumn};
use crate::table_name::TableName;

impl Binding {
    /// For a view with `sql`. Its block has the columns that the query reads, and the server makes the
    /// table's rows of those.
    pub fn through_query(
        table: &Table,
        query: &ViewQuery,
        rules: &Rules,
    ) -> Result<Self, BindingError> {
        let inputs = query.inputs();
        let source = Table {
            name: TableName::new("", "source"),
            columns: inputs.iter().map(SourceColumn::sent).collect(),
        };
        let fields = inputs.iter().map(|input| (input.index, &input.field));
        let mut binding = Self::new(&source, fields, rules)?;
        let bound = BoundQuery::new(query, table)?;

        let rows = bound.sent_rows.reading(&binding.input());
        let statement = insert_select(table, &bound.sent, &rows, binding.format_clause());
        binding.table = table.name.clone();
        binding.statement = Statement::WithQuery(statement.into());
        binding.query = Some(bound);
        Ok(binding)
    }

    fn input(&self) -> String {
        format!("input({})", quote_text(&block_structure(&self.columns)))
    }

    /// An INSERT that runs a view's `sql` and its casts on no rows, and into no table. `None` if it has no `sql`.
    ///
    /// That finds what DESCRIBE does not: a cast that the server cannot do, a missing grant, a setting that the
    /// profile forbids, or a WITH that reads `source` and is used twice.
    pub(crate) fn rehearsal(&self) -> Option<Body> {
        let rows = self.query.as_ref()?.sent_rows.reading(&self.input());
        // An aggregate of no rows might divide by zero, and an insert always has some.
        let statement = format!(
            "INSERT INTO FUNCTION null('result UInt8') SELECT ignore(*) FROM {rows} \
             SETTINGS empty_result_for_aggregation_by_empty_set = 1 FORMAT Native"
        );
        Some(Body::of_query_without_rows(&statement))
    }

    /// As [`Binding::through_query`], where the rows are only to be looked at. It has no table to insert into.
    pub fn for_preview(query: &ViewQuery, rules: &Rules) -> Result<Self, BindingError> {
        let result = Table {
            name: TableName::new("", "result"),
            columns: query.outputs().to_vec(),
        };
        let mut binding = Self::through_query(&result, query, rules)?;
        binding.check_by(&TableRules::of_columns(&result.columns), &result);
        Ok(binding)
    }

    /// Runs a view's `sql` over converted rows, to see what it gives. `None` if there are no rows.
    pub fn preview(&self, query: &ViewQuery, pieces: &[Vec<Column>]) -> Option<Select> {
        let names: Vec<String> = query
            .outputs()
            .iter()
            .map(|output| quote_name(&output.name))
            .collect();
        let select = format!("SELECT {} FROM (", names.join(", "));
        let text = query
            .open_query()
            .within(&select, ")")
            .reading(EXTERNAL_TABLE);
        self.select(&text, &Vec::from_iter(0..self.columns.len()), pieces)
    }
}

/// A view's query, with its outputs matched to a table's columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct BoundQuery {
    /// The table's columns that it fills.
    pub sent: Vec<SentColumn>,
    /// A subquery that gives those in their types, each named by [`input_name`].
    pub sent_rows: OpenQuery,
    /// The outputs that come from `now` or the like.
    pub unstable_outputs: BTreeSet<String>,
    /// The outputs that it makes, rather than passes on.
    pub aliased_outputs: BTreeSet<String>,
}

impl BoundQuery {
    fn new(query: &ViewQuery, table: &Table) -> Result<Self, BindingError> {
        let mut sent = Vec::new();
        let mut values = Vec::new();
        for output in query.outputs() {
            if !table.takes(&output.name) && query.is_incidental(&output.name) {
                continue;
            }
            for (output, value) in columns_of(output, table) {
                let column = table.column_for(&output.name, &output.type_text)?;
                let sent_column = sent_column(&output, column);
                let value = strict_cast(value, &output, column, &sent_column.type_text);
                values.push(format!(
                    "{value} AS {}",
                    quote_name(&input_name(&column.name))
                ));
                sent.push(sent_column);
            }
        }

        let names = query.outputs().iter().map(|output| output.name.clone());
        let unstable = names
            .clone()
            .filter(|name| query.unstable_origin_of(name).is_some());
        let aliased = names.filter(|name| query.is_aliased(name));

        let select = format!("(SELECT {} FROM (", values.join(", "));
        Ok(Self {
            sent,
            unstable_outputs: unstable.collect(),
            aliased_outputs: aliased.collect(),
            sent_rows: query.open_query().within(&select, "))"),
        })
    }
}

/// The columns that an output fills, each with the SQL for its value.
///
/// That is the one of its name. For an array of tuples that the table has as a Nested, it is one for each member.
fn columns_of(output: &TableColumn, table: &Table) -> Vec<(TableColumn, String)> {
    let value = quote_name(&output.name);
    if table.column(&output.name).is_some() {
        return vec![(output.clone(), value)];
    }
    let members = output.ty.as_ref().ok().and_then(Type::nested_members);
    let Some(members) = members else {
        return vec![(output.clone(), value)];
    };

    let mut columns = Vec::new();
    for (index, member) in members.iter().enumerate() {
        let name = format!("{}.{}", output.name, member.name);
        let array = TableColumn::new(&name, &Type::array(member.ty.clone()).to_string());
        columns.push((array, format!("tupleElement({value}, {})", index + 1)));
    }
    columns
}

/// A NULL stands for the column's DEFAULT, as it does for any view.
fn sent_column(output: &TableColumn, column: &TableColumn) -> SentColumn {
    let mut sent = SentColumn {
        name: column.name.clone(),
        type_text: column.type_text.clone(),
        null_means_default: false,
    };
    if output.is_nullable()
        && let Ok(sent_type) = column.sent_type()
        && column.ty.as_ref().is_ok_and(|ty| *ty != sent_type)
    {
        sent.type_text = sent_type.to_string();
        sent.null_means_default = true;
    }
    sent
}
