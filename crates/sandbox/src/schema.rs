//! Converts between the contract's flat schemas and columns, and the host's nested ones.
//!
//! WIT has no recursive types. So a schema is a list of fields in depth-first order, in which each
//! field's kind says how many children follow it. A batch lists its columns in the same order.

use std::ops::Range;

use weirhouse_types::{BufferError, Buffers, Cells, Column, Field, Type};

use crate::wit::view::{self, Kind};

const MAX_FIELDS: usize = 10_000;
const MAX_DEPTH: usize = 32;
const MAX_NAME_BYTES: usize = 1000;
// These three are ClickHouse's own limits.
const MAX_DECIMAL_PRECISION: u8 = 76;
const MAX_TIMESTAMP_DIGITS: u8 = 9;
const MAX_FIXED_STRING_BYTES: u32 = 0xff_ffff;

/// Why a guest's schema describes no columns.
#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    /// The limit counts children too.
    #[error("a schema has more than {MAX_FIELDS} fields")]
    TooManyFields,
    /// A field has more children than there are fields after it.
    #[error("a schema ends before a field's children do")]
    MissingChildren,
    /// The limit keeps the host's recursion off the end of its stack.
    #[error("a field is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// The name is not quoted, since it could be of any size.
    #[error("a field's name is over {MAX_NAME_BYTES} bytes")]
    NameTooLong,
    /// No ClickHouse type has this kind with these children.
    #[error("the field {name:?} has the impossible kind {kind:?}")]
    ImpossibleKind {
        /// The field's name.
        name: String,
        /// What the guest declared.
        kind: Kind,
    },
}

/// Why buffers that a guest returned are not a column of their field.
#[derive(Debug, thiserror::Error)]
pub enum ColumnError {
    /// The batch has fewer columns than the schema has fields.
    #[error("it is missing")]
    Missing,
    /// The buffers' sizes or offsets do not fit the type.
    #[error("{0}")]
    Layout(BufferError),
    /// The field was declared as text.
    #[error("its text is not UTF-8")]
    NotUtf8,
    /// The column is not as long as its batch.
    #[error("it has {column_rows} rows, and its batch has {batch_rows}")]
    RowCount {
        /// The column's own length.
        column_rows: usize,
        /// The length that the batch states.
        batch_rows: usize,
    },
}

/// A stream's columns, as a guest is shown them.
pub(crate) fn flatten_fields(fields: &[Field]) -> view::Schema {
    let mut schema = Vec::new();
    for field in fields {
        flatten_field(&field.name, &field.ty, &mut schema);
    }
    schema
}

fn flatten_field(name: &str, ty: &Type, schema: &mut view::Schema) {
    schema.push(view::Field {
        name: name.into(),
        kind: kind_of(ty),
        nullable: ty.is_nullable(),
    });

    match ty.bare() {
        Type::Tuple(members) => {
            for member in members.iter() {
                flatten_field(&member.name, &member.ty, schema);
            }
        }
        Type::Array(item) | Type::Map(item) => flatten_field("", item, schema),
        _ => {}
    }
}

/// The contract's nearest kind to a type. Whatever it has no kind for is shown as text.
fn kind_of(ty: &Type) -> Kind {
    match ty.bare() {
        Type::Bool => Kind::Boolean,
        Type::Int(bits) => Kind::Int(*bits),
        Type::UInt(bits) => Kind::Uint(*bits),
        Type::Float(bits) => Kind::Float(*bits),
        Type::BFloat16 => Kind::Float(32),
        Type::TimeCount(3) => Kind::Int(32),
        Type::TimeCount(_) => Kind::Int(64),
        Type::Decimal(precision, scale) => Kind::Decimal((*precision, *scale)),
        Type::FixedString(bytes) => Kind::Fixed(*bytes),
        Type::Uuid => Kind::Uuid,
        Type::Ipv4 => Kind::Ipv4,
        Type::Ipv6 => Kind::Ipv6,
        Type::Date | Type::Date32 => Kind::Date,
        Type::DateTime(_) => Kind::Timestamp(0),
        Type::DateTime64(digits, _) => Kind::Timestamp(*digits),
        Type::Array(_) => Kind::Array,
        Type::Map(_) => Kind::Map,
        Type::Tuple(members) => Kind::Struct(members.len() as u32),
        _ => Kind::Text,
    }
}

/// The type of a guest's field, or `None` if ClickHouse can have no such type.
fn type_of(kind: Kind, children: &[GuestField]) -> Option<Type> {
    let first_child = children.first().map(|child| &child.field.ty);
    let ty = match kind {
        Kind::Boolean => Type::Bool,
        Kind::Int(bits @ (8 | 16 | 32 | 64 | 128 | 256)) => Type::Int(bits),
        Kind::Uint(bits @ (8 | 16 | 32 | 64 | 128 | 256)) => Type::UInt(bits),
        Kind::Float(bits @ (32 | 64)) => Type::Float(bits),
        Kind::Decimal((precision @ 1..=MAX_DECIMAL_PRECISION, scale)) if scale <= precision => {
            Type::Decimal(precision, scale)
        }
        Kind::Date => Type::Date32,
        Kind::Timestamp(digits @ ..=MAX_TIMESTAMP_DIGITS) => Type::DateTime64(digits, None),
        Kind::Text | Kind::Bytes => Type::String,
        Kind::Fixed(bytes @ 1..=MAX_FIXED_STRING_BYTES) => Type::FixedString(bytes),
        Kind::Uuid => Type::Uuid,
        Kind::Ipv4 => Type::Ipv4,
        Kind::Ipv6 => Type::Ipv6,
        Kind::Array => Type::array(first_child?.clone()),
        Kind::Map => map_type(first_child?)?,
        Kind::Struct(1..) => Type::Tuple(children.iter().map(GuestField::field).cloned().collect()),
        _ => return None,
    };
    Some(ty)
}

/// A map's one child is its entry: a struct of a scalar key and a value.
fn map_type(entry: &Type) -> Option<Type> {
    let Type::Tuple(members) = entry else {
        return None;
    };
    match &members[..] {
        [key, value] if key.ty.can_be_nullable() => {
            Some(Type::map(key.ty.clone(), value.ty.clone()))
        }
        _ => None,
    }
}

/// A field that a guest has declared, with its children.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GuestField {
    field: Field,
    /// The contract's text must be UTF-8, which a ClickHouse String need not be.
    is_text: bool,
    children: Vec<GuestField>,
}

impl GuestField {
    /// Checks a guest's schema, and returns its top-level fields.
    pub(crate) fn parse_schema(schema: &[view::Field]) -> Result<Vec<Self>, SchemaError> {
        if schema.len() > MAX_FIELDS {
            return Err(SchemaError::TooManyFields);
        }

        let mut remaining = schema;
        let mut fields = Vec::new();
        while !remaining.is_empty() {
            fields.push(Self::parse_next(&mut remaining, 0)?);
        }
        Ok(fields)
    }

    /// Takes one field, and all its descendants, off the front of `remaining`.
    fn parse_next(remaining: &mut &[view::Field], depth: usize) -> Result<Self, SchemaError> {
        let Some(declared) = remaining.split_off_first() else {
            return Err(SchemaError::MissingChildren);
        };
        if depth > MAX_DEPTH {
            return Err(SchemaError::TooDeep);
        }
        if declared.name.len() > MAX_NAME_BYTES {
            return Err(SchemaError::NameTooLong);
        }

        let child_count = match declared.kind {
            Kind::Array | Kind::Map => 1,
            Kind::Struct(members) => members,
            _ => 0,
        };
        let mut children = Vec::new();
        for _ in 0..child_count {
            children.push(Self::parse_next(remaining, depth + 1)?);
        }

        let Some(mut ty) = type_of(declared.kind, &children) else {
            return Err(SchemaError::ImpossibleKind {
                name: declared.name.clone(),
                kind: declared.kind,
            });
        };
        if declared.nullable {
            ty = ty.nullable();
        }
        Ok(Self {
            field: Field::new(&declared.name, ty),
            is_text: declared.kind == Kind::Text,
            children,
        })
    }

    /// Its name, and its type in ClickHouse's terms.
    pub(crate) fn field(&self) -> &Field {
        &self.field
    }

    /// Whether all text in these rows of its column is UTF-8, at any depth.
    pub(crate) fn is_utf8(&self, cells: Cells<'_>, rows: Range<usize>) -> bool {
        if self.is_text {
            return cells.is_utf8(rows);
        }

        // A struct's children have its own rows. An array's offsets say which rows of its child it has.
        let child_rows = match cells.offsets() {
            [] => rows,
            offsets => offsets[rows.start] as usize..offsets[rows.end] as usize,
        };
        let mut children = self.children.iter().zip(cells.children());
        children.all(|(child, cells)| child.is_utf8(cells, child_rows.clone()))
    }

    /// Takes the buffers of this field and its descendants from what a guest returned, and checks them.
    pub(crate) fn take_column(
        &self,
        returned: &mut impl Iterator<Item = view::Column>,
    ) -> Result<Column, ColumnError> {
        let column = returned.next().ok_or(ColumnError::Missing)?;
        let mut children = Vec::new();
        for child in &self.children {
            children.push(child.take_column(returned)?);
        }

        let buffers = Buffers {
            len: column.len as usize,
            validity: column.validity,
            offsets: column.offsets,
            values: column.values,
        };
        let column =
            Column::from_buffers(&self.field.ty, buffers, children).map_err(ColumnError::Layout)?;
        if self.is_text && !column.cells().is_utf8(0..column.len()) {
            return Err(ColumnError::NotUtf8);
        }
        Ok(column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_kinds(kinds: &[Kind]) -> Result<Vec<GuestField>, SchemaError> {
        let declare = |kind: &Kind| view::Field {
            name: String::new(),
            kind: *kind,
            nullable: false,
        };
        let schema: view::Schema = kinds.iter().map(declare).collect();
        GuestField::parse_schema(&schema)
    }

    #[test]
    fn nested_types_survive_being_flattened_and_parsed() {
        let ty = "Array(Tuple(id Nullable(UInt64), prices Map(String, Decimal(9, 2))))";
        let field = Field::new("orders", ty.parse().unwrap());

        let schema = flatten_fields(std::slice::from_ref(&field));
        let parsed = GuestField::parse_schema(&schema).unwrap();

        assert_eq!(parsed.len(), 1);
        assert_eq!(parsed[0].field(), &field);
    }

    #[test]
    fn kinds_that_clickhouse_cannot_have_are_refused() {
        for kinds in [
            &[Kind::Int(7)][..],
            &[Kind::Float(16)],
            &[Kind::Decimal((0, 0))],
            &[Kind::Decimal((77, 0))],
            &[Kind::Decimal((5, 6))],
            &[Kind::Timestamp(10)],
            &[Kind::Fixed(0)],
            &[Kind::Struct(0)],
            &[Kind::Map, Kind::Text],
            &[
                Kind::Map,
                Kind::Struct(2),
                Kind::Array,
                Kind::Text,
                Kind::Text,
            ],
        ] {
            let parsed = parse_kinds(kinds);

            let is_refused = matches!(parsed, Err(SchemaError::ImpossibleKind { .. }));
            assert!(is_refused, "{kinds:?}");
        }
    }

    #[test]
    fn a_struct_that_claims_more_members_than_follow_is_refused() {
        let parsed = parse_kinds(&[Kind::Struct(u32::MAX), Kind::Text]);

        assert!(matches!(parsed, Err(SchemaError::MissingChildren)));
    }

    #[test]
    fn depth_and_size_are_limited() {
        let nested = |depth| parse_kinds(&[vec![Kind::Array; depth], vec![Kind::Text]].concat());
        let flat = |count| parse_kinds(&vec![Kind::Text; count]);

        assert!(nested(MAX_DEPTH).is_ok());
        assert!(matches!(nested(MAX_DEPTH + 1), Err(SchemaError::TooDeep)));
        assert!(flat(MAX_FIELDS).is_ok());
        let too_many = flat(MAX_FIELDS + 1);
        assert!(matches!(too_many, Err(SchemaError::TooManyFields)));
    }

    #[test]
    fn text_must_be_utf8_and_bytes_need_not() {
        let take_as = |kind| {
            let column = view::Column {
                len: 1,
                validity: Vec::new(),
                offsets: [0, 1].map(u32::to_le_bytes).concat(),
                values: vec![0xff],
            };
            parse_kinds(&[kind]).unwrap()[0].take_column(&mut std::iter::once(column))
        };

        assert!(take_as(Kind::Bytes).is_ok());
        assert!(matches!(take_as(Kind::Text), Err(ColumnError::NotUtf8)));
    }
}
