//! Tables in text: CSV, TSV, JSON Lines and a query's result.
//!
//! Each format is a [`Layout`], which reads the row at an offset. Column names, indexes and
//! look-ups are the same for all of them.

mod columns;
mod delimited;
mod index;
mod json_lines;
mod lines;
mod query;
mod record;
mod row;

use std::collections::BTreeMap;
use std::string::FromUtf8Error;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use self::delimited::DelimitedLayout;
use self::index::KeyIndex;
use self::json_lines::JsonLinesLayout;
use self::query::QueryLayout;
use self::row::{Cell, Layout};
use crate::object::{MemberName, ObjectWriter};
use crate::{DataColumn, DataError};

/// The most columns of one file that may have an index.
const MAX_INDEXES: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum TextFormat {
    Csv,
    Tsv,
    JsonLines,
    Query,
}

/// A file in UTF-8, and what has been learnt about it so far. Failures are kept too, so that the
/// file is not read again for each instance of a plugin.
pub(crate) struct TextFile {
    format: TextFormat,
    text: String,
    layout: OnceLock<Result<Box<dyn Layout>, DataError>>,
    /// By the position of the key column.
    indexes: Mutex<BTreeMap<usize, Result<Arc<KeyIndex>, DataError>>>,
}

impl TextFile {
    pub(crate) fn new(format: TextFormat, text: String) -> Self {
        Self {
            format,
            text,
            layout: OnceLock::new(),
            indexes: Mutex::default(),
        }
    }

    /// Takes ClickHouse's reply to a query, and checks every line of it.
    pub(crate) fn of_reply(bytes: Vec<u8>) -> Result<Self, DataError> {
        let text = query::decode_reply(bytes)?;
        let file = Self::new(TextFormat::Query, text);
        file.layout()?;
        Ok(file)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    pub(crate) fn columns(&self) -> Result<Vec<DataColumn>, DataError> {
        let columns = self.layout()?.columns();
        let named = columns::named(columns).map(|(_, column)| column.clone());
        Ok(named.collect())
    }

    pub(crate) fn open_table(
        self: &Arc<Self>,
        key: &str,
        wanted: &[String],
    ) -> Result<TextTable, DataError> {
        let layout = self.layout()?;
        let columns = layout.columns();
        let key_position = columns::position_of(&self.text, layout, key)?;
        let mut members = Vec::new();
        if wanted.is_empty() {
            columns::check_names_differ(columns)?;
            for (position, column) in columns::named(columns) {
                members.push(Member::new(&column.name, position));
            }
        }
        for name in wanted {
            let position = columns::position_of(&self.text, layout, name)?;
            members.push(Member::new(name, position));
        }
        Ok(TextTable {
            file: Arc::clone(self),
            index: self.index(key_position)?,
            members,
        })
    }

    fn layout(&self) -> Result<&dyn Layout, DataError> {
        match self.layout.get_or_init(|| self.read_layout()) {
            Ok(layout) => Ok(layout.as_ref()),
            Err(error) => Err(error.clone()),
        }
    }

    fn read_layout(&self) -> Result<Box<dyn Layout>, DataError> {
        if is_wide_encoding(self.bytes()) {
            return Err(DataError::WideEncoding);
        }
        Ok(match self.format {
            TextFormat::Csv => Box::new(DelimitedLayout::of_csv(&self.text)?),
            TextFormat::Tsv => Box::new(DelimitedLayout::of_tsv(&self.text)?),
            TextFormat::JsonLines => Box::new(JsonLinesLayout::new(&self.text)?),
            TextFormat::Query => Box::new(QueryLayout::new(&self.text)?),
        })
    }

    /// The index of a column. The lock is held while it is built, so that this happens only once.
    fn index(&self, key_position: usize) -> Result<Arc<KeyIndex>, DataError> {
        let layout = self.layout()?;
        let mut indexes = self.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = indexes.get(&key_position) {
            return outcome.clone();
        }
        let built = indexes.values().filter(|outcome| outcome.is_ok()).count();
        if built >= MAX_INDEXES {
            return Err(DataError::TooManyKeys { limit: MAX_INDEXES });
        }
        let outcome = KeyIndex::build(&self.text, layout, key_position).map(Arc::new);
        indexes.insert(key_position, outcome.clone());
        outcome
    }
}

/// A text file, opened with a key and the columns to give.
pub(crate) struct TextTable {
    file: Arc<TextFile>,
    index: Arc<KeyIndex>,
    members: Vec<Member>,
}

/// One member of a look-up's result, and the position of the column that fills it.
struct Member {
    name: MemberName,
    position: usize,
}

impl Member {
    fn new(name: &str, position: usize) -> Self {
        Self {
            name: MemberName::new(name),
            position,
        }
    }
}

impl TextTable {
    pub(crate) fn find(&self, key: &str) -> Result<Option<String>, DataError> {
        let layout = self.file.layout()?;
        let Some(row) = self.index.find(&self.file.text, layout, key)? else {
            return Ok(None);
        };
        let mut object = ObjectWriter::new();
        for member in &self.members {
            match &row.cells[member.position] {
                Cell::Missing => object.add_json(&member.name, "null")?,
                Cell::Json(json) => object.add_json(&member.name, json)?,
                Cell::Text(text) => object.add_text(&member.name, text)?,
            }
        }
        object.finish().map(Some)
    }
}

/// The error for a file that is not UTF-8.
pub(crate) fn encoding_error(error: &FromUtf8Error) -> DataError {
    if is_wide_encoding(error.as_bytes()) {
        return DataError::WideEncoding;
    }
    let line = lines::line_number(error.as_bytes(), error.utf8_error().valid_up_to());
    DataError::NotUtf8 { line }
}

/// Whether a file starts as UTF-16 or UTF-32 does: with a byte order mark, or with the zero byte
/// of an ASCII character. Without the mark, such a file can pass for UTF-8.
fn is_wide_encoding(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, _, ..] | [_, 0, ..]
    )
}
