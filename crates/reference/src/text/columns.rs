//! Matches the names that a plugin asks for with a file's columns.

use std::collections::HashSet;

use super::row::Layout;
use crate::error::shorten;
use crate::{DataColumn, DataError};

/// The most columns that an error lists.
const MAX_LISTED_COLUMNS: usize = 40;

/// A column of a file, which has no types.
pub(super) fn untyped(name: &str) -> DataColumn {
    DataColumn {
        name: name.to_owned(),
        type_name: "String".to_owned(),
    }
}

/// The columns that have a name, with their positions. Spreadsheets often save some that do not.
pub(super) fn named(columns: &[DataColumn]) -> impl Iterator<Item = (usize, &DataColumn)> {
    let positioned = columns.iter().enumerate();
    positioned.filter(|(_, column)| !column.name.is_empty())
}

/// The position of the column with this name. If none has exactly that name, letter case and the
/// spaces around names are ignored.
pub(super) fn position_of(text: &str, layout: &dyn Layout, name: &str) -> Result<usize, DataError> {
    let columns = layout.columns();
    let mut positions = positions_where(columns, |other| other == name);
    if positions.is_empty() {
        let folded = fold(name);
        positions = positions_where(columns, |other| fold(other) == folded);
    }
    match positions[..] {
        [position] => Ok(position),
        [] => {
            let names = list(columns, &positions_where(columns, |_| true));
            Err(layout.unknown_column_error(text, shorten(name), names))
        }
        _ => Err(ambiguous(columns, name, &positions)),
    }
}

/// Fails if two columns have the same name, because one JSON object cannot hold both.
pub(super) fn check_names_differ(columns: &[DataColumn]) -> Result<(), DataError> {
    let mut seen = HashSet::new();
    for (_, column) in named(columns) {
        if !seen.insert(&column.name) {
            let positions = positions_where(columns, |other| other == column.name);
            return Err(ambiguous(columns, &column.name, &positions));
        }
    }
    Ok(())
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

fn positions_where(columns: &[DataColumn], matches: impl Fn(&str) -> bool) -> Vec<usize> {
    let matching = named(columns).filter(|(_, column)| matches(&column.name));
    matching.map(|(position, _)| position).collect()
}

fn ambiguous(columns: &[DataColumn], name: &str, positions: &[usize]) -> DataError {
    DataError::AmbiguousColumn {
        name: shorten(name),
        columns: list(columns, positions),
    }
}

fn list(columns: &[DataColumn], positions: &[usize]) -> String {
    if positions.is_empty() {
        return "none".to_owned();
    }
    let mut names = Vec::new();
    for &position in positions.iter().take(MAX_LISTED_COLUMNS) {
        names.push(format!("{:?}", shorten(&columns[position].name)));
    }
    if positions.len() > MAX_LISTED_COLUMNS {
        names.push(format!("and {} more", positions.len() - MAX_LISTED_COLUMNS));
    }
    names.join(", ")
}
