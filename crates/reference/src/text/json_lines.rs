//! JSON Lines: one object on each line, whose members are the columns.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::columns;
use super::lines::{Line, content_start, line_number, next_filled_line};
use super::row::{Cell, Layout, Row};
use crate::error::{shorten, shorten_message};
use crate::{DataColumn, DataError};

/// The most different members in all of a file's objects. A row that is read has a cell for each.
const MAX_COLUMNS: usize = 1024;

pub(super) struct JsonLinesLayout {
    /// In the order that they first appear.
    columns: Vec<DataColumn>,
    positions: HashMap<String, usize>,
    rows_start: usize,
}

impl JsonLinesLayout {
    /// Reads every line, because any of them may add a column.
    pub(super) fn new(text: &str) -> Result<Self, DataError> {
        let first_line = next_filled_line(text, content_start(text)).ok_or(DataError::Empty)?;
        let mut layout = Self {
            columns: Vec::new(),
            positions: HashMap::default(),
            rows_start: first_line.start,
        };
        let mut offset = first_line.start;
        while let Some(line) = next_filled_line(text, offset) {
            for (name, _) in parse_object(text, &line)? {
                layout.add_column(&name.0);
            }
            if layout.columns.len() > MAX_COLUMNS {
                return Err(DataError::TooManyColumns {
                    line: line_number(text, line.start),
                    limit: MAX_COLUMNS,
                });
            }
            offset = line.end;
        }
        Ok(layout)
    }

    fn add_column(&mut self, name: &str) {
        if !self.positions.contains_key(name) {
            self.positions.insert(name.to_owned(), self.columns.len());
            self.columns.push(columns::untyped(name));
        }
    }
}

impl Layout for JsonLinesLayout {
    fn columns(&self) -> &[DataColumn] {
        &self.columns
    }

    fn rows_start(&self) -> usize {
        self.rows_start
    }

    fn read_row<'a>(&self, text: &'a str, offset: usize) -> Result<Option<Row<'a>>, DataError> {
        let Some(line) = next_filled_line(text, offset) else {
            return Ok(None);
        };
        let mut cells = vec![Cell::Missing; self.columns.len()];
        for (name, value) in parse_object(text, &line)? {
            // `new` has seen every member of every line.
            let cell = &mut cells[self.positions[name.0.as_ref()]];
            if !matches!(cell, Cell::Missing) {
                return Err(DataError::RepeatedMember {
                    line: line_number(text, line.start),
                    name: shorten(&name.0),
                });
            }
            *cell = Cell::Json(value.get());
        }
        Ok(Some(Row {
            start: line.start,
            end: line.end,
            cells,
        }))
    }
}

/// A member's name, which is copied only if it has an escape.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

type Members<'a> = Vec<(Name<'a>, &'a RawValue)>;

fn parse_object<'a>(text: &str, line: &Line<'a>) -> Result<Members<'a>, DataError> {
    let reason = match line.text.trim_start().as_bytes().first() {
        Some(b'{') => match parse_members(line.text) {
            Ok(members) => return Ok(members),
            Err(error) => describe(&error),
        },
        Some(b'[') => {
            let line = line_number(text, line.start);
            return Err(DataError::JsonArray { line });
        }
        _ => "it does not start with `{`".to_owned(),
    };
    let line = line_number(text, line.start);
    Err(DataError::NotAnObject { line, reason })
}

fn parse_members(json: &str) -> Result<Members<'_>, serde_json::Error> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let members = deserializer.deserialize_map(MembersVisitor)?;
    deserializer.end()?;
    Ok(members)
}

/// The parser sees one line at a time, so the line number in its message would mislead.
fn describe(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "it ends before the object does".to_owned();
    }
    shorten_message(&error.to_string()).replace(" at line 1 column ", " at column ")
}

/// Collects all members in order. A map would hide one that is repeated.
struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(members)
    }
}
