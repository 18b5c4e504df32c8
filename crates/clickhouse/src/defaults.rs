//! Gets an older server to compute one column's DEFAULT from another's sent value.
//!
//! Take `time DEFAULT now(), day DEFAULT toDate(time)`. If a single row of a block lacks `time`, such a server
//! computes every missing `day` from `now()`, also in the rows that have a `time`. So that block is sent through
//! a SELECT that spells the defaults out. The SELECT needs a grant, and so no other block uses it.

use std::collections::BTreeSet;

use weirhouse_types::{Column, Field, quote_name, quote_text};

use crate::native::format_clause;
use crate::sql::words;
use crate::{Table, TableColumn};

/// A column that is sent, and how the block spells its type.
pub(crate) type Sent<'a> = (&'a Field, &'a str);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ChainedDefaults {
    chains: Vec<Chain>,
    /// It takes a block whose columns are named by [`input_name`].
    pub statement: String,
}

/// Two columns that are sent with NULL for their DEFAULT, as places in the block.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Chain {
    reader: usize,
    /// The reader's DEFAULT depends on it.
    read: usize,
}

/// In the SELECT, a column's own name stands for its value after the DEFAULT.
pub(crate) fn input_name(column: &str) -> String {
    format!("sent:{column}")
}

/// The columns that a column's expression reads, directly or through other columns' expressions.
fn dependencies<'a>(table: &'a Table, column: &TableColumn) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut unread_expressions = vec![column.expression.as_str()];
    while let Some(expression) = unread_expressions.pop() {
        for (word, is_called) in words(expression) {
            if !is_called
                && let Some(other) = table.column(&word)
                && found.insert(other.name.as_str())
            {
                unread_expressions.push(&other.expression);
            }
        }
    }
    found
}

fn null_means_default(field: &Field, column: &TableColumn) -> bool {
    column.ty.as_ref().is_ok_and(|ty| *ty != field.ty)
}

/// What the column is in a row that does not give it.
fn default_of(column: &TableColumn) -> String {
    let ty = quote_text(&column.type_text);
    if column.expression.is_empty() {
        format!("defaultValueOfTypeName({ty})")
    } else {
        // Unlike CAST, it is the server's own, and no setting changes it.
        format!("_CAST({}, {ty})", column.expression)
    }
}

fn statement(table: &Table, sent: &[Sent<'_>]) -> String {
    let mut names = Vec::new();
    let mut values = Vec::new();
    let mut structure = Vec::new();
    let mut needed = BTreeSet::new();
    for (field, type_text) in sent {
        let name = quote_name(&field.name);
        let input = quote_name(&input_name(&field.name));
        match table.column(&field.name) {
            Some(column) if null_means_default(field, column) => {
                values.push(format!("ifNull({input}, {}) AS {name}", default_of(column)));
                needed.extend(dependencies(table, column));
            }
            _ => values.push(format!("{input} AS {name}")),
        }
        structure.push(format!("{input} {type_text}"));
        names.push(name);
    }
    let mut unsent = Vec::new();
    for column in &table.columns {
        let is_sent = sent.iter().any(|(field, _)| field.name == column.name);
        if !is_sent && needed.contains(column.name.as_str()) {
            let name = quote_name(&column.name);
            unsent.push(format!("{} AS {name}", default_of(column)));
        }
    }
    let mut with = String::new();
    if !unsent.is_empty() {
        with = format!("WITH {} ", unsent.join(", "));
    }
    format!(
        "INSERT INTO {} ({}) {with}SELECT {} FROM input({}) {}",
        table.name,
        names.join(", "),
        values.join(", "),
        quote_text(&structure.join(", ")),
        format_clause(sent.iter().map(|(field, _)| &field.ty))
    )
}

impl ChainedDefaults {
    /// `None` if no block of these columns can go wrong.
    pub fn find(table: &Table, sent: &[Sent<'_>]) -> Option<Self> {
        let mut defaulted = Vec::new();
        for (place, (field, _)) in sent.iter().enumerate() {
            let column = table.column(&field.name)?;
            if null_means_default(field, column) {
                defaulted.push((place, column));
            }
        }
        let mut chains = Vec::new();
        for &(reader, column) in &defaulted {
            let dependencies = dependencies(table, column);
            for &(read, other) in &defaulted {
                if dependencies.contains(other.name.as_str()) {
                    chains.push(Chain { reader, read });
                }
            }
        }
        if chains.is_empty() {
            return None;
        }
        Some(Self {
            chains,
            statement: statement(table, sent),
        })
    }

    /// Whether a plain INSERT of the block would go wrong. It depends only on the rows, and so is the same for a retry.
    pub fn are_at_risk(&self, pieces: &[Vec<Column>], rows: usize) -> bool {
        let nulls = |place: usize| -> usize {
            let columns = pieces.iter().filter_map(|columns| columns.get(place));
            columns.map(|column| column.cells().null_count()).sum()
        };
        self.chains
            .iter()
            .any(|chain| nulls(chain.reader) > 0 && (1..rows).contains(&nulls(chain.read)))
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Rules, Value};

    use super::*;
    use crate::TableName;

    const SENT_TYPE: &str = "Nullable(UInt8)";

    /// For a table in which `c` reads `a` through `m`, and a block of these columns.
    fn find(names: &[&str]) -> Option<ChainedDefaults> {
        let column = |name, kind: &str, expression: &str| TableColumn {
            default_kind: kind.into(),
            expression: expression.into(),
            ..TableColumn::new(name, "UInt8")
        };
        let table = Table {
            name: TableName::to_create("t", "d"),
            columns: vec![
                column("a", "DEFAULT", "1"),
                column("b", "DEFAULT", "length('a')"),
                column("m", "MATERIALIZED", "a * 2"),
                column("c", "DEFAULT", "m + 1"),
            ],
        };
        let fields = names
            .iter()
            .map(|name| Field::new(*name, SENT_TYPE.parse().unwrap()));
        let fields = Vec::from_iter(fields);
        let sent = Vec::from_iter(fields.iter().map(|field| (field, SENT_TYPE)));
        ChainedDefaults::find(&table, &sent)
    }

    fn column(values: [Option<u64>; 2]) -> Column {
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
        assert_eq!(find(&["a", "b"]), None);
        assert_eq!(
            find(&["a", "b", "c"]).unwrap().chains,
            [Chain { reader: 2, read: 0 }]
        );
    }

    #[test]
    fn a_block_is_at_risk_only_if_some_rows_give_what_a_needed_default_reads_and_some_do_not() {
        let defaults = find(&["a", "c"]).unwrap();
        let is_at_risk = |a, c| defaults.are_at_risk(&[vec![column(a), column(c)]], 2);
        assert!(is_at_risk([Some(5), None], [None, None]));
        assert!(!is_at_risk([Some(5), None], [Some(1), Some(1)]));
        assert!(!is_at_risk([Some(5), Some(5)], [None, None]));
        assert!(!is_at_risk([None, None], [None, None]));
    }
}
