//! A query that does to some rows what their insert would, short of storing them.
//!
//! It fails if a view's SQL, a DEFAULT or a key fails on any row. Otherwise it lists the rows that break a
//! CONSTRAINT.

use std::collections::BTreeSet;

use weirhouse_types::{Column, quote_name};

use super::Binding;
use super::through_query::BoundQuery;
use crate::defaults::{Risk, SentColumn, SpeltDefaults, input_name, select_stored};
use crate::query::OpenQuery;
use crate::rules::TableRules;
use crate::select::{EXTERNAL_TABLE, Select};
use crate::table::Table;

/// A row that breaks a CONSTRAINT.
#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    /// Its index among the rows that the table would get.
    pub row: usize,
    /// For its dead letter.
    pub reason: String,
}

impl Violation {
    /// The most that one answer lists. If it has this many, there may be more.
    pub const MAX_LISTED: usize = 100_000;
}

/// The answer to a check was not a list of rows and constraints.
#[derive(Debug, thiserror::Error)]
#[error("ClickHouse's answer to a check of rows cannot be read")]
pub struct UnreadableCheckError;

impl Binding {
    /// From now on, [`Binding::check`] goes by these rules of the table.
    pub fn check_by(&mut self, rules: &TableRules, table: &Table) {
        if let Some(query) = &self.query {
            self.row_check = Some(RowCheck::of_query(rules, query, self.columns.len()));
        } else if rules.can_refuse() {
            let sent = self.sent_columns(table);
            self.row_check = Some(RowCheck::of_plain_insert(rules, &sent));
            let risks = Risk::of_failures(rules, &sent);
            self.fallible_defaults = SpeltDefaults::new(risks, table, &sent, self.format_clause());
        }
    }

    /// Whether the server may refuse some rows, and [`Binding::check`] can tell which.
    pub fn can_check(&self) -> bool {
        self.row_check.is_some()
    }

    /// A query that does to converted rows what their insert would, and stores nothing. `None` if there are no
    /// rows, or none can be refused.
    ///
    /// It fails with a [refusal](crate::Error::refusal), or else [`Binding::violations`] reads its answer.
    pub fn check(&self, pieces: &[Vec<Column>]) -> Option<Select> {
        let check = self.row_check.as_ref()?;
        self.select(&check.query, &check.block_columns, pieces)
    }

    /// The rows that break a CONSTRAINT, given the answer to a [`Binding::check`].
    pub fn violations(
        &self,
        answer: &[Vec<String>],
    ) -> Result<Vec<Violation>, UnreadableCheckError> {
        let check = self.row_check.as_ref().ok_or(UnreadableCheckError)?;
        check.violations(answer)
    }
}

/// A subquery that gives a block's columns the names by which [`select_stored`] reads them.
pub(super) fn renamed_for_defaults(sent: &[SentColumn]) -> OpenQuery {
    let mut renamed = Vec::new();
    for SentColumn { name, .. } in sent {
        renamed.push(format!(
            "{} AS {}",
            quote_name(name),
            quote_name(&input_name(name))
        ));
    }
    let select = format!("(SELECT {} FROM ", renamed.join(", "));
    OpenQuery::of_table().within(&select, ")")
}

/// The check of one binding's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RowCheck {
    query: String,
    /// The indexes of the block's columns that the query reads.
    block_columns: Vec<usize>,
    /// For each of the table's constraints.
    reasons: Vec<String>,
}

impl RowCheck {
    /// For a block whose columns are the table's. Only those that the rules need are sent.
    fn of_plain_insert(rules: &TableRules, sent: &[SentColumn]) -> Self {
        let needed = Self::needed_columns(rules);
        let is_needed = |index: &usize| needed.contains(&*sent[*index].name);
        let mut block_columns: Vec<usize> = (0..sent.len()).filter(is_needed).collect();
        // Without any column, a block could not say how many rows it has.
        if block_columns.is_empty() {
            block_columns.push(0);
        }

        let sent: Vec<SentColumn> = block_columns
            .iter()
            .map(|&index| sent[index].clone())
            .collect();
        Self::new(rules, &sent, &renamed_for_defaults(&sent), block_columns)
    }

    /// For a block of this many columns, which a view's `sql` reads.
    fn of_query(rules: &TableRules, query: &BoundQuery, input_count: usize) -> Self {
        Self::new(
            rules,
            &query.sent,
            &query.sent_rows,
            (0..input_count).collect(),
        )
    }

    /// The table's columns that its rules need: those that may fail, and those that any rule reads.
    fn needed_columns(rules: &TableRules) -> BTreeSet<&str> {
        let mut needed = BTreeSet::new();
        for column in rules.fallible_columns() {
            needed.insert(column.name.as_str());
            needed.extend(rules.columns_behind(&column.expression));
        }
        for (_, constraint) in rules.constraints() {
            needed.extend(rules.columns_behind(&constraint.expression));
        }
        for key in rules.fallible_keys() {
            needed.extend(rules.columns_behind(key));
        }
        needed
    }

    /// The query works out each row's stored values, and from those a verdict. The verdicts are gathered into
    /// one array, whose indexes number the rows. Those that are not 0 are listed with their row's index.
    ///
    /// `sent_rows` is a subquery that gives the columns of `sent`, as [`select_stored`] reads them.
    fn new(
        rules: &TableRules,
        sent: &[SentColumn],
        sent_rows: &OpenQuery,
        block_columns: Vec<usize>,
    ) -> Self {
        let mut needed = Self::needed_columns(rules);
        needed.extend(sent.iter().map(|column| column.name.as_str()));
        let needed = Vec::from_iter(needed);
        let stored = select_stored(
            rules.columns(),
            sent,
            &needed,
            &sent_rows.reading(EXTERNAL_TABLE),
        );

        // The verdict on a row is the number of the first constraint that it breaks, or else 0. `ignore`
        // gives 0 too, and has the server work out what nothing else reads.
        let keys: Vec<&str> = rules.fallible_keys().chain(["0"]).collect();
        let mut verdict = format!("ignore({})", keys.join(", "));
        for (index, (_, constraint)) in rules.constraints().iter().enumerate().rev() {
            let expression = &constraint.expression;
            verdict = format!("if(ifNull(({expression}), 0), {verdict}, {})", index + 1);
        }
        let names: Vec<String> = needed.iter().map(|name| quote_name(name)).collect();
        let verdicts = format!(
            "groupArray(toUInt32(ignore({}) + {verdict}))",
            names.join(", ")
        );

        let query = format!(
            "SELECT row - 1, verdict FROM (SELECT {verdicts} AS `all:verdicts` FROM ({stored})) \
             ARRAY JOIN `all:verdicts` AS verdict, arrayEnumerate(`all:verdicts`) AS row \
             WHERE verdict != 0 LIMIT {}",
            Violation::MAX_LISTED
        );
        Self {
            query,
            block_columns,
            reasons: Self::reasons(rules),
        }
    }

    /// For each constraint, in order, the reason that the dead letter of a row which breaks it gives.
    fn reasons(rules: &TableRules) -> Vec<String> {
        let mut reasons = Vec::new();
        for (table, constraint) in rules.constraints() {
            let expression = &constraint.expression;
            reasons.push(format!(
                "the row breaks the CONSTRAINT {} of {table}: {expression}",
                quote_name(&constraint.name)
            ));
        }
        reasons
    }

    fn violations(&self, answer: &[Vec<String>]) -> Result<Vec<Violation>, UnreadableCheckError> {
        let violations = answer.iter().map(|values| self.violation(values));
        violations
            .collect::<Option<_>>()
            .ok_or(UnreadableCheckError)
    }

    fn violation(&self, values: &[String]) -> Option<Violation> {
        let [row, verdict] = values else {
            return None;
        };
        let constraint = verdict.parse::<usize>().ok()?.checked_sub(1)?;
        Some(Violation {
            row: row.parse().ok()?,
            reason: self.reasons.get(constraint)?.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_names_no_known_constraint_is_an_error() {
        let check = RowCheck {
            query: String::new(),
            block_columns: Vec::new(),
            reasons: vec!["first".into()],
        };
        let read = |verdict: &str| check.violations(&[vec!["7".into(), verdict.into()]]);

        let expected = Violation {
            row: 7,
            reason: "first".into(),
        };
        assert_eq!(read("1").unwrap(), [expected]);
        for verdict in ["0", "2", "null"] {
            assert!(read(verdict).is_err(), "{verdict}");
        }
    }
}
