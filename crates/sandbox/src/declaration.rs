//! What a plugin says that it reads and writes, whether or not that fits a stream.

use std::collections::BTreeMap;

use weirhouse_types::Field;

use crate::plan::PlanError;
use crate::schema::GuestField;
use crate::wit::host::TableEngine;
use crate::wit::view;

/// The table that a plugin would have for one of its outputs. Its columns have not been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct TableSuggestion {
    /// What the table does with rows that have the same key.
    pub engine: TableEngine,
    /// The columns of its `ORDER BY`.
    pub key: Vec<String>,
}

impl TableSuggestion {
    /// About the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let mut names: Vec<&String> = self.key.iter().collect();
        match &self.engine {
            TableEngine::KeepAll => {}
            TableEngine::Replacing(columns) => {
                names.extend(columns.version.iter().chain(&columns.is_deleted))
            }
            TableEngine::Aggregating(columns) => {
                names.extend(columns.iter().map(|column| &column.name))
            }
        }
        names
            .iter()
            .map(|name| size_of::<String>() + name.len())
            .sum()
    }
}

/// By the output's name.
pub(crate) type Suggestions = BTreeMap<String, TableSuggestion>;

/// A plugin's own account of its columns, for showing to a person.
pub struct Declaration {
    /// The columns that it reads, with the types in which it wants them.
    pub reads: Vec<Field>,
    /// The kinds of row that it gives, each of which goes to a table of its own.
    pub outputs: Vec<DeclaredOutput>,
}

/// One output of a [`Declaration`].
pub struct DeclaredOutput {
    /// The name by which a view's config gives it a table.
    pub name: String,
    /// The names of the stream's columns that the host copies into it.
    pub copied: Vec<String>,
    /// The columns that the plugin fills.
    pub computed: Vec<Field>,
    /// The table that the plugin suggests for it, if any.
    pub suggestion: Option<TableSuggestion>,
}

impl Declaration {
    pub(crate) fn new(plan: view::Plan, mut suggestions: Suggestions) -> Result<Self, PlanError> {
        let reads = parse_fields(&plan.reads)?;

        let mut outputs = Vec::new();
        for output in plan.outputs {
            outputs.push(DeclaredOutput {
                suggestion: suggestions.remove(&output.name),
                name: output.name,
                copied: output.copied,
                computed: parse_fields(&output.computed)?,
            });
        }
        Ok(Self { reads, outputs })
    }
}

fn parse_fields(schema: &[view::Field]) -> Result<Vec<Field>, PlanError> {
    let fields = GuestField::parse_schema(schema)?;
    Ok(fields.iter().map(GuestField::field).cloned().collect())
}
