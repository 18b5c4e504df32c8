//! Finds what Debezium sends for a value that PostgreSQL keeps out of line (TOAST) and an update did not change.

use weirhouse_sdk::raw::{self, Column, Field, Kind};

const USUAL: &str = "__debezium_unavailable_value";
/// As a `bytea` has it in JSON.
const USUAL_IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

pub struct Placeholder(Vec<u8>);

impl Placeholder {
    pub fn new(text: Option<String>) -> Self {
        Self(text.unwrap_or(USUAL.into()).into_bytes())
    }

    fn is(&self, bytes: &[u8]) -> bool {
        bytes == self.0 || (self.0 == USUAL.as_bytes() && bytes == USUAL_IN_BASE64.as_bytes())
    }

    /// Whether the first field has it in this row, at any depth. `columns` go with `fields`.
    pub fn is_in(&self, fields: &[Field], columns: &[Column], row: usize) -> bool {
        if self.0.is_empty() || columns[0].is_null(row) {
            return false;
        }
        match fields[0].kind {
            Kind::Text | Kind::Bytes => {
                self.is(columns[0].bytes(row)) || self.is_in_json(columns[0].bytes(row))
            }
            Kind::Array if self.is_array_of_its_bytes(fields, columns, row) => true,
            Kind::Array | Kind::Map => columns[0]
                .span(row)
                .any(|item| self.is_in(&fields[1..], &columns[1..], item)),
            Kind::Struct(_) => raw::children(fields)
                .any(|child| self.is_in(&fields[child..], &columns[child..], row)),
            _ => false,
        }
    }

    /// An array or an hstore that is read as a String holds it as its first item or key.
    fn is_in_json(&self, text: &[u8]) -> bool {
        let [b'[' | b'{', b'"', rest @ ..] = text else {
            return false;
        };
        rest.strip_prefix(&self.0[..])
            .is_some_and(|rest| rest.starts_with(b"\""))
    }

    /// An array of integers gets one for each of its bytes.
    fn is_array_of_its_bytes(&self, fields: &[Field], columns: &[Column], row: usize) -> bool {
        let (Kind::Int(bits) | Kind::Uint(bits)) = fields[1].kind else {
            return false;
        };
        let width = usize::from(bits / 8);
        let items = columns[0].span(row);
        let numbers = columns[1].values[items.start * width..items.end * width].chunks(width);
        let is_byte = |(number, byte): (&[u8], &u8)| {
            number[0] == *byte && number[1..].iter().all(|high| *high == 0)
        };
        items.len() == self.0.len() && numbers.zip(&self.0).all(is_byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_in_text(placeholder: Option<&str>, text: &str) -> bool {
        let mut column = Column::default();
        column.push_bytes(text.as_bytes());
        Placeholder::new(placeholder.map(String::from)).is_in(
            &[Field::new("v", Kind::Bytes)],
            &[column],
            0,
        )
    }

    #[test]
    fn it_is_found_as_a_whole_value_and_not_as_a_part_of_one() {
        assert!(is_in_text(None, USUAL));
        assert!(is_in_text(None, USUAL_IN_BASE64));
        assert!(is_in_text(None, &format!("[\"{USUAL}\"]")));
        assert!(is_in_text(Some("?"), "?"));
        assert!(!is_in_text(None, &format!("a note on {USUAL}")));
        assert!(!is_in_text(Some(""), ""));
    }

    #[test]
    fn it_is_found_in_an_array_of_integers() {
        let fields = [Field::new("v", Kind::Array), Field::new("", Kind::Int(32))];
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
