//! Chooses columns for CSV and TSV.

use weirhouse_types::Type;

use super::guess::DraftColumn;
use super::structure::{Leaf, guess_values, name_leaves, without_nulls};
use crate::recognition::table::{Header, Table};

/// What the operator should know of where the columns' names are from.
pub(super) fn note_on_names(header: &Header) -> Option<&'static str> {
    match header {
        Header::InEachMessage(_) => None,
        Header::Once(_) => Some(
            "The names are from a header that is in only some messages. Those become dead letters.",
        ),
        Header::Missing => Some(
            "The sample has no header, so the columns are numbered. Rename them, and keep their order.",
        ),
    }
}

pub(super) fn columns_of(table: &Table) -> Vec<DraftColumn> {
    let names: &[String] = match &table.header {
        Header::InEachMessage(names) | Header::Once(names) => names.as_slice(),
        Header::Missing => &[],
    };
    let is_matched_by_name = table.options.header;

    let mut leaves = Vec::new();
    for (index, cells) in table.columns.iter().enumerate() {
        let name = match names.get(index).map(|name| name.trim()) {
            Some(name) if !name.is_empty() => name.to_owned(),
            // No column could take it.
            _ if is_matched_by_name => continue,
            _ => format!("column_{}", index + 1),
        };
        let values = without_nulls(cells);
        let mut guess = guess_values(&name, &values, cells.len());
        let is_text = *guess.ty.bare() == Type::String;
        if is_text
            && values.len() < cells.len()
            && table.options.null.iter().any(|null| null == "NA")
        {
            guess = guess.with_note("An unquoted NA is NULL here too, even if it is a code.");
        }
        leaves.push(Leaf {
            keys: vec![name],
            guess,
        });
    }

    let mut columns = name_leaves(leaves);
    if !is_matched_by_name {
        for column in &mut columns {
            column.guess.own_options().path = None;
        }
    }
    columns
}
