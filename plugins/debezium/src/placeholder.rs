//! Recognizes the placeholder that Debezium sends for a value that it does not have.
//!
//! PostgreSQL keeps a large value out of line (TOAST), and leaves it out of an update that did not
//! change it. Debezium fills the gap with a placeholder, in a form that suits the column's type.

use weirhouse_sdk::raw::{self, Column, Field, Kind};

/// The default of the connector's `unavailable.value.placeholder`.
const DEFAULT: &str = "__debezium_unavailable_value";
/// The default as JSON carries it for a `bytea`.
const DEFAULT_IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

pub(crate) struct Placeholder {
    bytes: Vec<u8>,
}

impl Placeholder {
    /// `None` stands for Debezium's default. Empty text is never found.
    pub(crate) fn new(text: Option<String>) -> Self {
        let text = text.unwrap_or(DEFAULT.into());
        Self {
            bytes: text.into_bytes(),
        }
    }

    /// Whether a row holds the placeholder, at any depth. Both slices start at the field to search.
    pub(crate) fn is_in(&self, fields: &[Field], columns: &[Column], row: usize) -> bool {
        if self.bytes.is_empty() || columns[0].is_null(row) {
            return false;
        }
        match fields[0].kind {
            Kind::Text | Kind::Bytes => {
                let value = columns[0].bytes(row);
                self.is_whole_value(value) || self.is_first_in_json(value)
            }
            Kind::Array if self.is_spelt_by_integers(fields, columns, row) => true,
            Kind::Array | Kind::Map => {
                let mut items = columns[0].span(row);
                items.any(|item| self.is_in(&fields[1..], &columns[1..], item))
            }
            Kind::Struct(_) => {
                let mut members = raw::children(fields);
                members.any(|member| self.is_in(&fields[member..], &columns[member..], row))
            }
            _ => false,
        }
    }

    fn is_whole_value(&self, value: &[u8]) -> bool {
        if value == self.bytes {
            return true;
        }
        self.bytes == DEFAULT.as_bytes() && value == DEFAULT_IN_BASE64.as_bytes()
    }

    /// An array or an hstore that is read as a String is JSON, with the placeholder as its first item
    /// or key.
    fn is_first_in_json(&self, value: &[u8]) -> bool {
        let [b'[' | b'{', b'"', first_string @ ..] = value else {
            return false;
        };
        let after_placeholder = first_string.strip_prefix(self.bytes.as_slice());
        matches!(after_placeholder, Some([b'"', ..]))
    }

    /// An array of integers has one item for each byte of the placeholder.
    fn is_spelt_by_integers(&self, fields: &[Field], columns: &[Column], row: usize) -> bool {
        let (Kind::Int(bits) | Kind::Uint(bits)) = fields[1].kind else {
            return false;
        };
        let items = columns[0].span(row);
        if items.len() != self.bytes.len() {
            return false;
        }

        let width = usize::from(bits / 8);
        let values = &columns[1].values[items.start * width..items.end * width];
        let mut pairs = values.chunks(width).zip(&self.bytes);
        pairs.all(|(integer, byte)| integer_equals(integer, *byte))
    }
}

/// Whether a little-endian integer of any width has this value.
fn integer_equals(integer: &[u8], value: u8) -> bool {
    integer[0] == value && integer[1..].iter().all(|high_byte| *high_byte == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_in_text(placeholder: Option<&str>, text: &str) -> bool {
        let placeholder = Placeholder::new(placeholder.map(String::from));
        let fields = [Field::new("note", Kind::Bytes)];
        let mut columns = [Column::default()];
        columns[0].push_bytes(text.as_bytes());

        placeholder.is_in(&fields, &columns, 0)
    }

    #[test]
    fn it_is_found_as_a_whole_value_and_not_as_a_part_of_one() {
        assert!(is_in_text(None, DEFAULT));
        assert!(is_in_text(None, DEFAULT_IN_BASE64));
        assert!(is_in_text(None, &format!("[\"{DEFAULT}\"]")));
        assert!(is_in_text(Some("?"), "?"));
        assert!(!is_in_text(None, &format!("a note on {DEFAULT}")));
    }

    #[test]
    fn an_empty_placeholder_is_never_found() {
        assert!(!is_in_text(Some(""), ""));
    }

    #[test]
    fn it_is_found_in_an_array_of_integers() {
        let fields = [
            Field::new("numbers", Kind::Array),
            Field::new("", Kind::Int(32)),
        ];
        let mut columns = [Column::default(), Column::default()];
        for number in [97i32, 98, 97, 98 + 256] {
            columns[1].push_fixed(&number.to_le_bytes());
        }
        columns[0].push_end(2);
        columns[0].push_end(4);

        let placeholder = Placeholder::new(Some("ab".into()));

        assert!(placeholder.is_in(&fields, &columns, 0));
        assert!(!placeholder.is_in(&fields, &columns, 1));
    }
}
