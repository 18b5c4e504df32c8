//! What the text formats have in common: rows of cells that borrow from the file.

use std::borrow::Cow;

use super::lines::line_number;
use crate::{DataColumn, DataError};

/// Where one file's rows are, and how to read them. `text` is always that whole file.
pub(super) trait Layout: Send + Sync {
    /// The columns, in the order of a row's cells.
    fn columns(&self) -> &[DataColumn];

    /// The offset after the header.
    fn rows_start(&self) -> usize;

    /// Reads the first row from `offset` on, which must be where a row starts or ends.
    fn read_row<'a>(&self, text: &'a str, offset: usize) -> Result<Option<Row<'a>>, DataError>;

    /// The error for a name that is none of `columns`, which is a list for the operator.
    fn unknown_column_error(&self, _text: &str, name: String, columns: String) -> DataError {
        DataError::UnknownColumn { name, columns }
    }

    /// The error for two rows with one key.
    fn duplicate_key_error(&self, text: &str, duplicate: DuplicateKey) -> DataError {
        DataError::DuplicateKey {
            column: duplicate.column,
            key: duplicate.key,
            first_line: line_number(text, duplicate.first_start),
            second_line: line_number(text, duplicate.second_start),
        }
    }
}

/// A key that two rows have, and the offsets of those rows.
pub(super) struct DuplicateKey {
    pub(super) column: String,
    pub(super) key: String,
    pub(super) first_start: usize,
    pub(super) second_start: usize,
}

pub(super) struct Row<'a> {
    /// The offset of its first byte.
    pub(super) start: usize,
    /// The offset after its line break.
    pub(super) end: usize,
    /// Exactly one for each column.
    pub(super) cells: Vec<Cell<'a>>,
}

#[derive(Clone)]
pub(super) enum Cell<'a> {
    /// A member that a JSON object lacks.
    Missing,
    /// A value of a CSV or TSV file, without its quotes.
    Text(Cow<'a, str>),
    /// One valid JSON value, as the file spells it.
    Json(&'a str),
}

/// What a cell is worth as a key.
pub(super) enum Key<'a> {
    Text(Cow<'a, str>),
    /// A null, an empty text or a missing value. Its row cannot be found.
    Absent,
    /// An array, an object, or a string with half of a surrogate pair.
    Unusable,
}

impl Cell<'_> {
    pub(super) fn key(&self) -> Key<'_> {
        match self {
            Self::Missing => Key::Absent,
            // An empty cell is the only way for CSV to leave a value out.
            Self::Text(text) if text.is_empty() => Key::Absent,
            Self::Text(text) => Key::Text(Cow::Borrowed(text)),
            Self::Json(json) => key_of_json(json),
        }
    }
}

fn key_of_json(json: &str) -> Key<'_> {
    if json == "null" || json == r#""""# {
        return Key::Absent;
    }
    if json.starts_with(['[', '{']) {
        return Key::Unusable;
    }
    if !json.starts_with('"') {
        return Key::Text(Cow::Borrowed(json));
    }
    if !json.contains('\\') {
        return Key::Text(Cow::Borrowed(json.trim_matches('"')));
    }
    match serde_json::from_str(json) {
        Ok(text) => Key::Text(Cow::Owned(text)),
        Err(_) => Key::Unusable,
    }
}
