//! A query's result in `JSONCompactEachRowWithNamesAndTypes`: a JSON array on each line, first of
//! the names, then of the types, and then of each row's values.

use serde_json::value::RawValue;

use super::lines::{Line, line_at, line_number};
use super::row::{Cell, DuplicateKey, Layout, Row};
use crate::error::shorten_message;
use crate::{DataColumn, DataError};

/// The lines of names and of types.
const HEADER_LINES: usize = 2;

pub(super) struct QueryLayout {
    columns: Vec<DataColumn>,
    rows_start: usize,
}

pub(super) fn decode_reply(bytes: Vec<u8>) -> Result<String, DataError> {
    String::from_utf8(bytes).map_err(|error| {
        let cause = error.utf8_error();
        let line = line_number(error.as_bytes(), cause.valid_up_to());
        let ends_inside_character = cause.error_len().is_none();
        if ends_inside_character {
            DataError::ReplyCutShort { line }
        } else {
            DataError::ReplyNotUtf8 { line }
        }
    })
}

impl QueryLayout {
    /// Reads every line, because ClickHouse can fail after it has sent a status of 200.
    pub(super) fn new(text: &str) -> Result<Self, DataError> {
        let (names, names_end) = read_header_line(text, 0)?;
        let (types, rows_start) = read_header_line(text, names_end)?;
        if names.len() != types.len() {
            return Err(bad_line_error(text, names_end));
        }
        let mut columns = Vec::new();
        for (name, type_name) in names.into_iter().zip(types) {
            columns.push(DataColumn { name, type_name });
        }
        let layout = Self {
            columns,
            rows_start,
        };

        let mut last_line_start = names_end;
        let mut offset = rows_start;
        while let Some(row) = layout.read_row(text, offset)? {
            last_line_start = row.start;
            offset = row.end;
        }
        // Some versions write an exception as a last row of one string, which fits a result that
        // has one column.
        if layout.columns.len() == 1
            && let Some(value) = text[last_line_start..].strip_prefix("[\"")
            && exception_start(value) == Some(0)
            && let Some(error) = find_exception(value)
        {
            return Err(error);
        }
        if !text.ends_with('\n') {
            return Err(bad_line_error(text, last_line_start));
        }
        Ok(layout)
    }

    fn parse_cells<'a>(&self, line: &Line<'a>) -> Option<Vec<Cell<'a>>> {
        let values: Vec<&RawValue> = serde_json::from_str(line.text).ok()?;
        if values.len() != self.columns.len() {
            return None;
        }
        Some(values.iter().map(|value| Cell::Json(value.get())).collect())
    }
}

impl Layout for QueryLayout {
    fn columns(&self) -> &[DataColumn] {
        &self.columns
    }

    fn rows_start(&self) -> usize {
        self.rows_start
    }

    fn read_row<'a>(&self, text: &'a str, offset: usize) -> Result<Option<Row<'a>>, DataError> {
        let Some(line) = line_at(text, offset) else {
            return Ok(None);
        };
        let Some(cells) = self.parse_cells(&line) else {
            return Err(bad_line_error(text, line.start));
        };
        Ok(Some(Row {
            start: line.start,
            end: line.end,
            cells,
        }))
    }

    /// Counts rows and not lines, because an operator never sees the reply's lines.
    fn duplicate_key_error(&self, text: &str, duplicate: DuplicateKey) -> DataError {
        DataError::DuplicateQueryKey {
            column: duplicate.column,
            key: duplicate.key,
            first_row: line_number(text, duplicate.first_start) - HEADER_LINES,
            second_row: line_number(text, duplicate.second_start) - HEADER_LINES,
        }
    }
}

/// The strings on the line at `start`, and the offset of the next line.
fn read_header_line(text: &str, start: usize) -> Result<(Vec<String>, usize), DataError> {
    if let Some(line) = line_at(text, start)
        && let Ok(strings) = serde_json::from_str(line.text)
    {
        return Ok((strings, line.end));
    }
    Err(bad_line_error(text, start))
}

/// Explains why the line at `start` is not what the format needs there.
fn bad_line_error(text: &str, start: usize) -> DataError {
    let rest = &text[start..];
    if let Some(error) = find_exception(rest) {
        return error;
    }
    let line = line_number(text, start);
    if rest.contains('\n') {
        DataError::ReplyMalformed { line }
    } else {
        DataError::ReplyCutShort { line }
    }
}

/// The first exception in `text`, up to the end of its line.
fn find_exception(text: &str) -> Option<DataError> {
    let line = line_at(text, exception_start(text)?)?;
    let message = shorten_message(line.text.trim_end_matches("\"]"));
    Some(DataError::ReplyException { message })
}

/// The offset of a message such as `Code: 241. DB::Exception: …`, or of one from a C++ library.
fn exception_start(text: &str) -> Option<usize> {
    if let Some(marker) = text.find(". DB::") {
        return text[..marker].rfind("Code: ");
    }
    let prefixes = ["std::exception. Code: ", "Poco::Exception. Code: "];
    prefixes.iter().find_map(|prefix| text.find(prefix))
}
