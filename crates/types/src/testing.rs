//! Makes and prints columns for the unit tests.

use crate::builder::Builder;
use crate::column::Column;
use crate::rules::Rules;
use crate::schema::Type;
use crate::value::Value;

pub(crate) fn parse_type(text: &str) -> Type {
    text.parse().unwrap()
}

/// A builder with the default rules.
pub(crate) fn builder_of(ty: &str) -> Builder {
    Builder::new(&parse_type(ty), &Rules::default())
}

/// A column with a row for each text.
pub(crate) fn column_of(ty: &str, texts: &[&str]) -> Column {
    let mut builder = builder_of(ty);
    for text in texts {
        builder.push(Value::Text(text.as_bytes())).unwrap();
    }
    builder.finish()
}

pub(crate) fn rows_as_json(column: &Column) -> Vec<String> {
    let mut rows = Vec::new();
    for row in 0..column.len() {
        let mut json = Vec::new();
        column.cells().write_json(row, &mut json);
        rows.push(String::from_utf8(json).unwrap());
    }
    rows
}
