//! CSV and TSV: finds the header and the separator, and checks rows against them.

use super::columns;
use super::lines::{content_start, line_at, line_number};
use super::record::{Dialect, RecordReader};
use super::row::{Cell, Layout, Row};
use crate::{DataColumn, DataError};

/// The separators that a `.csv` file may have.
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// The most columns in a header, which is as many as a spreadsheet can have.
const MAX_COLUMNS: usize = 16_384;

pub(super) struct DelimitedLayout {
    dialect: Dialect,
    columns: Vec<DataColumn>,
    header_start: usize,
    rows_start: usize,
}

impl DelimitedLayout {
    pub(super) fn of_csv(text: &str) -> Result<Self, DataError> {
        let header_start = find_header(text, content_start(text))?;
        if let Some(line) = line_at(text, header_start)
            && let Some(separator) = declared_separator(line.text)
        {
            return Self::read_header(text, find_header(text, line.end)?, separator);
        }
        let separator = detect_separator(text, header_start)?;
        Self::read_header(text, header_start, separator)
    }

    pub(super) fn of_tsv(text: &str) -> Result<Self, DataError> {
        let header_start = find_header(text, content_start(text))?;
        Self::read_header(text, header_start, '\t')
    }

    fn read_header(text: &str, header_start: usize, separator: char) -> Result<Self, DataError> {
        let header = &text[header_start..];
        // A header's names lose their spaces whether or not the rows' values do.
        let mut dialect = Dialect {
            separator: separator as u8,
            is_padded: true,
        };
        let indent = header.len() - header.trim_start_matches(' ').len();
        let mut reader = RecordReader::new(text, header_start + indent, dialect);
        let mut columns = Vec::new();
        while let Some(name) = reader.next_value()? {
            if columns.len() == MAX_COLUMNS {
                return Err(DataError::TooManyColumns {
                    line: line_number(text, header_start),
                    limit: MAX_COLUMNS,
                });
            }
            columns.push(columns::untyped(name.trim()));
        }
        dialect.is_padded = is_padded(header, separator);
        Ok(Self {
            dialect,
            columns,
            header_start,
            rows_start: reader.offset(),
        })
    }
}

impl Layout for DelimitedLayout {
    fn columns(&self) -> &[DataColumn] {
        &self.columns
    }

    fn rows_start(&self) -> usize {
        self.rows_start
    }

    fn read_row<'a>(&self, text: &'a str, offset: usize) -> Result<Option<Row<'a>>, DataError> {
        let mut start = offset;
        while start < text.len() {
            let mut reader = RecordReader::new(text, start, self.dialect);
            let mut cells = Vec::with_capacity(self.columns.len());
            let mut found = 0;
            let mut is_blank = true;
            while let Some(value) = reader.next_value()? {
                found += 1;
                is_blank = is_blank && value.trim_start().is_empty();
                if found <= self.columns.len() {
                    cells.push(Cell::Text(value));
                }
            }
            let end = reader.offset();
            if is_blank {
                start = end;
                continue;
            }
            if found != self.columns.len() {
                return Err(DataError::RaggedRow {
                    line: line_number(text, start),
                    found,
                    header_line: line_number(text, self.header_start),
                    expected: self.columns.len(),
                    separator: char::from(self.dialect.separator),
                });
            }
            return Ok(Some(Row { start, end, cells }));
        }
        Ok(None)
    }

    /// Shows which line was taken as the header, in case that is the mistake.
    fn unknown_column_error(&self, text: &str, name: String, columns: String) -> DataError {
        DataError::NotInHeader {
            name,
            line: line_number(text, self.header_start),
            columns,
        }
    }
}

/// The offset of the first line from `offset` on that is not an empty row, such as `,,` or `"";""`.
fn find_header(text: &str, mut offset: usize) -> Result<usize, DataError> {
    while let Some(line) = line_at(text, offset) {
        let mut values = line.text.split(SEPARATORS);
        if !values.all(|value| matches!(value.trim(), "" | "\"\"")) {
            return Ok(line.start);
        }
        offset = line.end;
    }
    Err(DataError::Empty)
}

/// The separator in a line such as `sep=;`, which some programs put above the header for Excel.
fn declared_separator(line: &str) -> Option<char> {
    let separator = line.strip_prefix("sep=")?.parse().ok()?;
    SEPARATORS.contains(&separator).then_some(separator)
}

/// The one separator that the header has outside its quotes. A header with none has one column.
fn detect_separator(text: &str, header_start: usize) -> Result<char, DataError> {
    let mut found = None;
    for (_, character) in outside_quotes(&text[header_start..]) {
        if !SEPARATORS.contains(&character) {
            continue;
        }
        let first = *found.get_or_insert(character);
        if first != character {
            return Err(DataError::AmbiguousSeparator {
                line: line_number(text, header_start),
                first,
                second: character,
            });
        }
    }
    Ok(found.unwrap_or(','))
}

/// Whether a space follows every separator in the header, as in a file that was typed by hand.
fn is_padded(header: &str, separator: char) -> bool {
    let mut separators = outside_quotes(header).filter(|(_, character)| *character == separator);
    separators.all(|(offset, _)| header[offset + 1..].starts_with(' '))
}

/// The characters of a header that are outside its quoted names, with their offsets.
///
/// A quote opens a name only at the name's start, so that the one in `size 5",price` does not.
fn outside_quotes(header: &str) -> impl Iterator<Item = (usize, char)> {
    let mut characters = header.char_indices();
    let mut can_open_quote = true;
    std::iter::from_fn(move || {
        loop {
            let (offset, character) = characters.next()?;
            match character {
                '\n' | '\r' => return None,
                // A doubled quote reads as one that closes and one that opens again.
                '"' if can_open_quote => {
                    characters.find(|(_, inner)| *inner == '"')?;
                }
                ' ' => {}
                _ => {
                    can_open_quote = SEPARATORS.contains(&character);
                    return Some((offset, character));
                }
            }
        }
    })
}
