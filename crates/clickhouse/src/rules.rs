//! What a table works out from each row before it stores any, and so can refuse a row for.

use std::collections::BTreeSet;

use weirhouse_types::Type;

use crate::catalog::TableDefinition;
use crate::defaults::dependencies;
use crate::sql::{identifiers, split_list, split_name, tokens};
use crate::table::TableColumn;
use crate::table_name::TableName;

/// A `CONSTRAINT … CHECK` of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Constraint {
    pub name: String,
    pub expression: String,
}

impl Constraint {
    /// Those of a `CREATE TABLE`, as the server prints it.
    pub(crate) fn all_in(create_statement: &str) -> Vec<Self> {
        let tokens = tokens(create_statement);
        let Some(bracket) = tokens.iter().find(|token| token.text == "(") else {
            return Vec::new();
        };

        let mut constraints = Vec::new();
        for item in split_list(&create_statement[bracket.start + 1..]) {
            let Some(declaration) = item.strip_prefix("CONSTRAINT ") else {
                continue;
            };
            let (name, rest) = split_name(declaration);
            if let Some(expression) = rest.strip_prefix(" CHECK ") {
                let expression = expression.to_owned();
                constraints.push(Self { name, expression });
            }
        }
        constraints
    }
}

/// The rules of an insert's table, together with those of the table behind it if it is Distributed.
///
/// Materialized views have no part in them.
#[derive(Clone, Debug, Default)]
pub struct TableRules {
    /// Where both tables have a column, it is the Distributed one's, whose value the shards get.
    columns: Vec<TableColumn>,
    constraints: Vec<(TableName, Constraint)>,
    /// The expressions by which rows are sharded, partitioned and sorted.
    keys: BTreeSet<String>,
    is_sharded: bool,
    is_partitioned: bool,
}

impl TableRules {
    /// Those of a table that has these columns, and no key or constraint.
    pub(crate) fn of_columns(columns: &[TableColumn]) -> Self {
        Self {
            columns: columns.to_vec(),
            ..Self::default()
        }
    }

    /// Adds a table that the rows come to. A replica of one that was added changes nothing.
    pub(crate) fn add_table(
        &mut self,
        name: &TableName,
        definition: &TableDefinition,
        columns: &[TableColumn],
    ) {
        for column in columns {
            if self.column(&column.name).is_none() {
                self.columns.push(column.clone());
            }
        }
        for constraint in Constraint::all_in(&definition.create_statement) {
            let is_known = self
                .constraints
                .iter()
                .any(|(_, known)| *known == constraint);
            if !is_known {
                self.constraints.push((name.clone(), constraint));
            }
        }

        self.is_partitioned |= !definition.partition_key.is_empty();
        let mut keys = split_list(&definition.sorting_key);
        keys.push(&definition.partition_key);
        for key in keys {
            self.keys.insert(key.trim_end_matches(" DESC").to_owned());
        }
    }

    pub(crate) fn add_sharding_key(&mut self, key: &str) {
        self.is_sharded = true;
        self.keys.insert(key.to_owned());
    }

    /// Whether a part of an insert may be stored before another is refused. Each shard decides by itself, and a
    /// sorting key is worked out for one partition at a time.
    pub fn may_store_in_part(&self) -> bool {
        self.is_sharded || (self.is_partitioned && self.fallible_keys().next().is_some())
    }

    /// Whether any row could be refused.
    pub fn can_refuse(&self) -> bool {
        !self.constraints.is_empty()
            || self.fallible_columns().next().is_some()
            || self.fallible_keys().next().is_some()
    }

    pub(crate) fn columns(&self) -> &[TableColumn] {
        &self.columns
    }

    pub(crate) fn constraints(&self) -> &[(TableName, Constraint)] {
        &self.constraints
    }

    /// The columns whose DEFAULT or MATERIALIZED expression may fail on some row.
    pub(crate) fn fallible_columns(&self) -> impl Iterator<Item = &TableColumn> {
        self.columns.iter().filter(|column| {
            let is_stored = column.default_kind != "ALIAS";
            is_stored && !self.is_safe(&column.expression, column.ty.as_ref().ok())
        })
    }

    /// The keys that may fail on some row. A column cannot, nor can a hash of columns.
    pub(crate) fn fallible_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.keys.iter().map(String::as_str);
        keys.filter(|key| !is_columns_or_hash(key) && !self.is_safe(key, None))
    }

    /// The columns that an expression reads, directly or through their own expressions.
    pub fn columns_behind(&self, expression: &str) -> BTreeSet<&str> {
        dependencies(&self.columns, expression)
    }

    fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether the expression surely works on every row: it reads no column, or only converts times, as
    /// `toYYYYMM(time)` does. `ty` is what its result is then cast to.
    fn is_safe(&self, expression: &str, ty: Option<&Type>) -> bool {
        let mut reads_column = false;
        let mut only_converts_times =
            !expression.contains('%') && ty.is_none_or(|ty| ty.is_on_calendar() || ty.is_number());
        for identifier in identifiers(expression) {
            if identifier.is_called {
                only_converts_times &= identifier.is_conversion();
            } else if let Some(column) = self.column(&identifier.name) {
                reads_column = true;
                let is_time = |ty: &Type| ty.is_on_calendar() && !ty.is_nullable();
                only_converts_times &= column.ty.as_ref().is_ok_and(is_time);
            }
        }
        !reads_column || only_converts_times
    }
}

fn is_columns_or_hash(key: &str) -> bool {
    let is_hash = |function: &str| function.contains("Hash");
    let identifiers = identifiers(key);
    let mut functions = identifiers.iter().filter(|identifier| identifier.is_called);
    !key.contains('%') && functions.all(|function| is_hash(&function.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a table `time DateTime, text String, n UInt32`, with one more column that has this DEFAULT.
    fn rules(default: &str, sorting_key: &str) -> TableRules {
        let columns = [
            TableColumn::new("time", "DateTime"),
            TableColumn::new("text", "String"),
            TableColumn::new("n", "UInt32"),
            TableColumn {
                default_kind: "DEFAULT".into(),
                expression: default.into(),
                ..TableColumn::new("computed", "Date")
            },
        ];
        let definition = TableDefinition {
            sorting_key: sorting_key.into(),
            partition_key: "toYYYYMM(time)".into(),
            ..TableDefinition::default()
        };
        let mut rules = TableRules::default();
        rules.add_table(&TableName::new("d", "t"), &definition, &columns);
        rules
    }

    #[test]
    fn the_usual_defaults_and_keys_cannot_refuse_a_row() {
        for default in ["", "today()", "toDate(time)"] {
            assert!(!rules(default, "text, cityHash64(n), time DESC").can_refuse());
        }
    }

    #[test]
    fn parsing_text_and_dividing_can() {
        assert!(rules("toDate(text)", "").can_refuse());
        assert!(rules("text", "").can_refuse());
        assert!(rules("", "intDiv(1, n)").can_refuse());
        assert!(rules("", "1 % n").can_refuse());
    }

    #[test]
    fn only_constraints_that_check_are_read() {
        let statement = "CREATE TABLE d.`t(` (`a` String COMMENT 'x, CONSTRAINT c CHECK 0', \
            CONSTRAINT `my c` CHECK has(['a', 'b'], a), CONSTRAINT z ASSUME a != '', \
            CONSTRAINT l CHECK a IN ['a', 'b']) ENGINE = Null";

        let constraints = Constraint::all_in(statement);

        let found: Vec<_> = constraints
            .iter()
            .map(|found| (&*found.name, &*found.expression))
            .collect();
        assert_eq!(
            found,
            [("my c", "has(['a', 'b'], a)"), ("l", "a IN ['a', 'b']")]
        );
    }
}
