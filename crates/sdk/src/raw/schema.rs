//! Navigates a flat schema, in which each field is followed by its descendants.

use super::{Field, Kind};
use crate::error::Error;

/// The first of the columns that the host adds after those that a stream declares.
const FIRST_VIRTUAL_COLUMN: &str = "_topic";

impl Field {
    /// Makes a field that is not nullable.
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            nullable: false,
        }
    }
}

impl Kind {
    /// The bytes that each row takes in a column's `values`.
    ///
    /// It is `None` for `Boolean`, which takes one bit, for `Text` and `Bytes`, whose rows vary, and
    /// for the kinds whose values are in their children.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Int(bits) | Self::Uint(bits) | Self::Float(bits) => Some(usize::from(bits / 8)),
            Self::Decimal((precision, _)) if precision > 38 => Some(32),
            Self::Decimal(_) | Self::Uuid | Self::Ipv6 => Some(16),
            Self::Timestamp(_) => Some(8),
            Self::Date | Self::Ipv4 => Some(4),
            Self::Fixed(bytes) => Some(bytes as usize),
            Self::Boolean | Self::Text | Self::Bytes => None,
            Self::Array | Self::Map | Self::Struct(_) => None,
        }
    }

    fn child_count(self) -> usize {
        match self {
            Self::Array | Self::Map => 1,
            Self::Struct(members) => members as usize,
            _ => 0,
        }
    }
}

/// The first field with all its descendants.
///
/// # Panics
///
/// If `fields` is empty, or ends before the last descendant.
pub fn subtree(fields: &[Field]) -> &[Field] {
    // Each field that is passed was expected, and makes its own children expected.
    let mut expected = 1;
    let mut len = 0;
    while len < expected {
        expected += fields[len].kind.child_count();
        len += 1;
    }
    &fields[..len]
}

/// The index in `fields` of each child of the first field. Grandchildren are skipped.
///
/// # Panics
///
/// If `fields` is empty, or ends before the last descendant.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::raw::{self, Field, Kind};
///
/// let post = [
///     Field::new("post", Kind::Struct(2)),
///     Field::new("tags", Kind::Array),
///     Field::new("", Kind::Text),
///     Field::new("title", Kind::Text),
/// ];
/// assert_eq!(Vec::from_iter(raw::children(&post)), [1, 3]);
/// ```
pub fn children(fields: &[Field]) -> impl Iterator<Item = usize> {
    let mut next_child = 1;
    (0..fields[0].kind.child_count()).map(move |_| {
        let child = next_child;
        next_child += subtree(&fields[child..]).len();
        child
    })
}

/// Splits a schema into its top-level fields, each with its descendants.
pub fn columns(schema: &[Field]) -> impl Iterator<Item = &[Field]> {
    let mut remaining = schema;
    std::iter::from_fn(move || {
        if remaining.is_empty() {
            return None;
        }
        let column = subtree(remaining);
        remaining = &remaining[column.len()..];
        Some(column)
    })
}

/// The names in the stream's `columns` setting, without the virtual ones such as `_offset`.
///
/// `source` is the schema that [`View::configure`](super::View::configure) is given.
pub fn declared(source: &[Field]) -> impl Iterator<Item = &str> {
    columns(source)
        .map(|column| column[0].name.as_str())
        .take_while(|name| *name != FIRST_VIRTUAL_COLUMN)
}

/// A copy of the fields with `Bytes` in place of `Text`.
///
/// The host rejects a row whose `Text` is not UTF-8. So read a value that is only passed on as `Bytes`.
pub fn as_bytes(fields: &[Field]) -> Vec<Field> {
    let mut fields = fields.to_vec();
    for field in &mut fields {
        if field.kind == Kind::Text {
            field.kind = Kind::Bytes;
        }
    }
    fields
}

/// The top-level field of this name, with its descendants.
///
/// # Errors
///
/// If there is none. The error lists the declared columns, so return it to the operator as it is.
pub fn find<'a>(schema: &'a [Field], name: &str) -> Result<&'a [Field], Error> {
    if let Some(column) = columns(schema).find(|column| column[0].name == name) {
        return Ok(column);
    }
    let names = Vec::from_iter(declared(schema)).join(", ");
    Err(Error(format!(
        "there is no column {name:?}; there are: {names}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source() -> Vec<Field> {
        vec![
            Field::new("id", Kind::Uint(64)),
            Field::new("items", Kind::Array),
            Field::new("", Kind::Struct(2)),
            Field::new("sku", Kind::Text),
            Field::new("cents", Kind::Uint(32)),
            Field::new("_topic", Kind::Text),
            Field::new("_offset", Kind::Uint(64)),
        ]
    }

    #[test]
    fn a_column_is_found_with_all_its_descendants() {
        let source = source();

        let items = find(&source, "items").unwrap();

        assert_eq!(items, &source[1..5]);
    }

    #[test]
    fn a_member_is_not_a_column_and_the_error_lists_the_declared_ones() {
        let Error(reason) = find(&source(), "sku").unwrap_err();

        assert_eq!(reason, r#"there is no column "sku"; there are: id, items"#);
    }

    #[test]
    fn a_virtual_column_is_found_but_is_not_declared() {
        let source = source();

        assert!(find(&source, "_offset").is_ok());
        assert_eq!(Vec::from_iter(declared(&source)), ["id", "items"]);
    }

    #[test]
    fn text_becomes_bytes_at_any_depth() {
        let mut expected = source();
        expected[3].kind = Kind::Bytes;
        expected[5].kind = Kind::Bytes;

        assert_eq!(as_bytes(&source()), expected);
    }

    #[test]
    fn a_decimal_is_wider_above_38_digits() {
        assert_eq!(Kind::Decimal((38, 2)).width(), Some(16));
        assert_eq!(Kind::Decimal((39, 2)).width(), Some(32));
    }
}
