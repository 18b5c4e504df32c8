//! Spells a table's DEFAULTs out in a SELECT, for the blocks on which a plain INSERT gets them wrong.
//!
//! If a single row of a block lacks a column, the server works out its DEFAULT for every row. So:
//!
//! - With `time DEFAULT now(), day DEFAULT toDate(time)`, an older server computes every missing `day` from
//!   `now()`, even in the rows that have a `time`.
//! - With `n DEFAULT toUInt64(text)`, any server refuses a row for its `text`, even if that row has an `n`.
//!
//! The SELECT needs a grant, and so no other plain insert uses it. A table takes the two statements for the same
//! insert if they have the same token. A view's `sql` and the check of rows always spell the defaults out.

use std::collections::BTreeSet;

use weirhouse_types::{Column, quote_name, quote_text};

use crate::rules::TableRules;
use crate::sql::{identifiers, structure};
use crate::table::{Table, TableColumn};

/// A column of a table, to which an insert gives values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SentColumn {
    pub name: String,
    /// The type in which it is sent.
    pub type_text: String,
    /// Whether that is a Nullable which the table's column is not, so that NULL means DEFAULT.
    pub null_means_default: bool,
}

/// The DEFAULTs of a table that a plain INSERT may get wrong, and the statement that gets them right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SpeltDefaults {
    risks: Vec<Risk>,
    statement: String,
}

/// Two columns in which NULL means DEFAULT, as indexes in the block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Risk {
    dependent: usize,
    /// The column that the dependent one's DEFAULT reads, or that one itself if its DEFAULT can fail.
    dependency: usize,
}

impl Risk {
    /// One for each DEFAULT and each other DEFAULT that it reads.
    pub(crate) fn of_chains(table: &Table, sent_columns: &[SentColumn]) -> Vec<Self> {
        let mut defaulted = Vec::new();
        for (index, sent) in sent_columns.iter().enumerate() {
            if sent.null_means_default
                && let Some(column) = table.column(&sent.name)
            {
                defaulted.push((index, column));
            }
        }

        let mut risks = Vec::new();
        for &(dependent, column) in &defaulted {
            let read_names = dependencies(&table.columns, &column.expression);
            for &(dependency, other) in &defaulted {
                if read_names.contains(other.name.as_str()) {
                    risks.push(Self {
                        dependent,
                        dependency,
                    });
                }
            }
        }
        risks
    }

    /// One for each DEFAULT that can fail.
    pub(crate) fn of_failures(rules: &TableRules, sent_columns: &[SentColumn]) -> Vec<Self> {
        let mut risks = Vec::new();
        for (index, sent) in sent_columns.iter().enumerate() {
            let can_fail = rules
                .fallible_columns()
                .any(|column| column.name == sent.name);
            if sent.null_means_default && can_fail {
                risks.push(Self {
                    dependent: index,
                    dependency: index,
                });
            }
        }
        risks
    }
}

impl SpeltDefaults {
    /// Returns `None` if there is no risk. `format` is the end of an INSERT of these columns.
    pub(crate) fn new(
        risks: Vec<Risk>,
        table: &Table,
        sent_columns: &[SentColumn],
        format: &str,
    ) -> Option<Self> {
        if risks.is_empty() {
            return None;
        }
        let columns = sent_columns
            .iter()
            .map(|sent| (input_name(&sent.name), &*sent.type_text));
        let input = format!("input({})", quote_text(&structure(columns)));
        Some(Self {
            risks,
            statement: insert_select(table, sent_columns, &input, format),
        })
    }

    /// The INSERT to use in place of the plain one. Its block's columns are named by [`input_name`].
    pub(crate) fn statement(&self) -> &str {
        &self.statement
    }

    /// Whether a plain INSERT of the block would go wrong.
    ///
    /// That depends only on the rows, so a retry is sent in the same way as the first attempt.
    pub(crate) fn are_at_risk(&self, pieces: &[Vec<Column>], row_count: usize) -> bool {
        self.risks.iter().any(|risk| {
            let needs_default = null_count(pieces, risk.dependent) > 0;
            let is_partly_given = (1..row_count).contains(&null_count(pieces, risk.dependency));
            needs_default && is_partly_given
        })
    }
}

/// What the block calls a column. In the SELECT, its own name means its value after the DEFAULT.
pub(crate) fn input_name(column: &str) -> String {
    format!("sent:{column}")
}

fn null_count(pieces: &[Vec<Column>], column_index: usize) -> usize {
    pieces
        .iter()
        .filter_map(|columns| columns.get(column_index))
        .map(|column| column.cells().null_count())
        .sum()
}

/// The columns that an expression reads, directly or through other columns' expressions.
pub(crate) fn dependencies<'a>(columns: &'a [TableColumn], expression: &str) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut unread_expressions = vec![expression];
    while let Some(expression) = unread_expressions.pop() {
        for identifier in identifiers(expression) {
            if !identifier.is_called
                && let Some(other) = columns.iter().find(|column| column.name == identifier.name)
                && found.insert(other.name.as_str())
            {
                unread_expressions.push(&other.expression);
            }
        }
    }
    found
}

/// An INSERT of the rows of `from`, which replaces each NULL with its DEFAULT. `from` is as for [`select_stored`].
pub(crate) fn insert_select(
    table: &Table,
    sent_columns: &[SentColumn],
    from: &str,
    format: &str,
) -> String {
    let names: Vec<&str> = sent_columns.iter().map(|sent| &*sent.name).collect();
    let select = select_stored(&table.columns, sent_columns, &names, from);
    let quoted_names: Vec<String> = names.into_iter().map(quote_name).collect();
    format!(
        "INSERT INTO {} ({}) {select} {format}",
        table.name,
        quoted_names.join(", ")
    )
}

/// A SELECT of the `wanted` columns, with the values that the table would store.
///
/// A column that a DEFAULT reads, and that is not wanted itself, is defined in a WITH.
///
/// `from` is a table or a subquery that has the sent columns, each named by [`input_name`].
pub(crate) fn select_stored(
    columns: &[TableColumn],
    sent_columns: &[SentColumn],
    wanted: &[&str],
    from: &str,
) -> String {
    let mut values = Vec::new();
    let mut read_by_defaults = BTreeSet::new();
    for name in wanted {
        let Some(column) = columns.iter().find(|column| column.name == *name) else {
            continue;
        };
        values.push(stored_value(column, sent_columns));
        let is_always_sent = |sent: &SentColumn| sent.name == *name && !sent.null_means_default;
        if !sent_columns.iter().any(is_always_sent) {
            read_by_defaults.extend(dependencies(columns, &column.expression));
        }
    }

    let mut definitions = Vec::new();
    for column in columns {
        let name = column.name.as_str();
        if read_by_defaults.contains(name) && !wanted.contains(&name) {
            definitions.push(stored_value(column, sent_columns));
        }
    }

    let select = format!("SELECT {} FROM {from}", values.join(", "));
    if definitions.is_empty() {
        return select;
    }
    format!("WITH {} {select}", definitions.join(", "))
}

/// The SQL for a column's value, with its name as the alias.
fn stored_value(column: &TableColumn, sent_columns: &[SentColumn]) -> String {
    let input = quote_name(&input_name(&column.name));
    let value = match sent_columns.iter().find(|sent| sent.name == column.name) {
        // Unlike `ifNull`, `if` works the default out only for the rows that need it.
        Some(sent) if sent.null_means_default => {
            format!(
                "if(isNull({input}), {}, assumeNotNull({input}))",
                default_of(column)
            )
        }
        Some(_) => input,
        None => default_of(column),
    };
    format!("{value} AS {}", quote_name(&column.name))
}

/// The SQL for what the column is in a row that does not give it.
fn default_of(column: &TableColumn) -> String {
    let ty = quote_text(&column.type_text);
    if column.expression.is_empty() {
        format!("defaultValueOfTypeName({ty})")
    } else {
        // `_CAST` is what the server itself uses. Unlike with CAST, no setting changes its result.
        format!("_CAST({}, {ty})", column.expression)
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Rules, Value};

    use super::*;
    use crate::table_name::TableName;

    const SENT_TYPE: &str = "Nullable(UInt8)";

    fn computed_column(name: &str, default_kind: &str, expression: &str) -> TableColumn {
        TableColumn {
            default_kind: default_kind.into(),
            expression: expression.into(),
            ..TableColumn::new(name, "UInt8")
        }
    }

    /// For a block of these columns, into a table in which `c` reads `a` through `m`.
    fn find_chains(names: &[&str]) -> Option<SpeltDefaults> {
        let table = Table {
            name: TableName::new("d", "t"),
            columns: vec![
                computed_column("a", "DEFAULT", "1"),
                computed_column("b", "DEFAULT", "length('a')"),
                computed_column("m", "MATERIALIZED", "a * 2"),
                computed_column("c", "DEFAULT", "m + 1"),
            ],
        };
        let sent_columns: Vec<_> = names
            .iter()
            .map(|name| SentColumn {
                name: (*name).to_owned(),
                type_text: SENT_TYPE.to_owned(),
                null_means_default: true,
            })
            .collect();
        let risks = Risk::of_chains(&table, &sent_columns);
        SpeltDefaults::new(risks, &table, &sent_columns, "FORMAT Native")
    }

    fn two_rows(values: [Option<u64>; 2]) -> Column {
        let mut builder = Builder::new(&SENT_TYPE.parse().unwrap(), &Rules::default());
        for value in values {
            builder
                .push(value.map_or(Value::Null, Value::UInt))
                .unwrap();
        }
        builder.finish()
    }

    #[test]
    fn a_chain_is_followed_through_a_computed_column_and_not_into_a_string() {
        let c_reads_a = Risk {
            dependent: 2,
            dependency: 0,
        };

        assert_eq!(find_chains(&["a", "b"]), None);
        assert_eq!(find_chains(&["a", "b", "c"]).unwrap().risks, [c_reads_a]);
    }

    #[test]
    fn the_statement_spells_out_each_default_and_what_it_reads() {
        let defaults = find_chains(&["a", "c"]).unwrap();

        let expected = "INSERT INTO `d`.`t` (`a`, `c`) WITH _CAST(a * 2, 'UInt8') AS `m` \
            SELECT if(isNull(`sent:a`), _CAST(1, 'UInt8'), assumeNotNull(`sent:a`)) AS `a`, \
            if(isNull(`sent:c`), _CAST(m + 1, 'UInt8'), assumeNotNull(`sent:c`)) AS `c` \
            FROM input('`sent:a` Nullable(UInt8), `sent:c` Nullable(UInt8)') FORMAT Native";
        assert_eq!(defaults.statement(), expected);
    }

    #[test]
    fn a_block_is_at_risk_only_if_some_rows_give_what_a_needed_default_reads_and_some_do_not() {
        let defaults = find_chains(&["a", "c"]).unwrap();
        let is_at_risk = |column_a, column_c| {
            let piece = vec![two_rows(column_a), two_rows(column_c)];
            defaults.are_at_risk(&[piece], 2)
        };

        assert!(is_at_risk([Some(5), None], [None, None]));
        assert!(!is_at_risk([Some(5), None], [Some(1), Some(1)]));
        assert!(!is_at_risk([Some(5), Some(5)], [None, None]));
        assert!(!is_at_risk([None, None], [None, None]));
    }
}
