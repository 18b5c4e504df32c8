//! The contract's flat schemas and columns, to and from ClickHouse types and Arrow.

use std::ops::Range;

use wasmtime::component::{ComponentType, Lower};
use weirhouse_types::{Buffers, Cells, Column, Field, Type};

use crate::wit::view::{self, Kind};

const MAX_FIELDS: usize = 10_000;
const MAX_DEPTH: usize = 32;

/// A field as the guest sees it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wire {
    pub field: Field,
    /// It must be UTF-8, which a String need not.
    text: bool,
    children: Vec<Wire>,
}

/// A stream's columns, as a guest is shown them.
pub(crate) fn flatten_fields(fields: &[Field]) -> view::Schema {
    let mut schema = Vec::new();
    fields
        .iter()
        .for_each(|field| flatten_field(&field.name, &field.ty, &mut schema));
    schema
}

fn flatten_field(name: &str, ty: &Type, into: &mut view::Schema) {
    let kind = match ty.bare() {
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
    };
    into.push(view::Field {
        name: name.into(),
        kind,
        nullable: ty.is_nullable(),
    });
    match ty.bare() {
        Type::Tuple(members) => members
            .iter()
            .for_each(|member| flatten_field(&member.name, &member.ty, into)),
        Type::Array(item) | Type::Map(item) => flatten_field("", item, into),
        _ => {}
    }
}

/// The contract's `batch`, which borrows its buffers so that they are copied only once, into the guest.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct InputBatch<'a> {
    len: u32,
    columns: Vec<InputColumn<'a>>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct InputColumn<'a> {
    len: u32,
    validity: &'a [u8],
    offsets: &'a [u8],
    values: &'a [u8],
}

impl<'a> InputBatch<'a> {
    pub fn new(len: usize, columns: &'a [Column]) -> Self {
        let mut batch = Self {
            len: len as u32,
            columns: Vec::new(),
        };
        for column in columns {
            batch.add(column.cells());
        }
        batch
    }

    fn add(&mut self, cells: Cells<'a>) {
        self.columns.push(InputColumn {
            len: cells.len() as u32,
            validity: cells.validity(),
            offsets: cells.offset_bytes(),
            values: cells.values(),
        });
        for child in cells.children() {
            self.add(child);
        }
    }
}

impl Wire {
    pub fn parse(schema: &[view::Field]) -> Result<Vec<Self>, String> {
        if schema.len() > MAX_FIELDS {
            return Err(format!("a schema has more than {MAX_FIELDS} fields"));
        }
        let (mut rest, mut wires) = (schema, Vec::new());
        while !rest.is_empty() {
            wires.push(Self::take(&mut rest, 0)?);
        }
        Ok(wires)
    }

    fn take(rest: &mut &[view::Field], depth: usize) -> Result<Self, String> {
        let view::Field {
            name,
            kind,
            nullable,
        } = rest
            .split_off_first()
            .ok_or("a schema ends before a field's children do")?;
        if depth > MAX_DEPTH || name.len() > 1000 {
            return Err(format!(
                "a field is nested more than {MAX_DEPTH} deep, or its name is over 1,000 bytes"
            ));
        }
        let count = match kind {
            Kind::Array | Kind::Map => 1,
            Kind::Struct(members) => *members,
            _ => 0,
        };
        let children = (0..count)
            .map(|_| Self::take(rest, depth + 1))
            .collect::<Result<Vec<_>, _>>()?;
        let first = children.first().map(|child| &child.field.ty);
        let ty = match (*kind, first) {
            (Kind::Boolean, _) => Type::Bool,
            (Kind::Int(bits @ (8 | 16 | 32 | 64 | 128 | 256)), _) => Type::Int(bits),
            (Kind::Uint(bits @ (8 | 16 | 32 | 64 | 128 | 256)), _) => Type::UInt(bits),
            (Kind::Float(bits @ (32 | 64)), _) => Type::Float(bits),
            (Kind::Decimal((precision @ 1..=76, scale)), _) if scale <= precision => {
                Type::Decimal(precision, scale)
            }
            (Kind::Date, _) => Type::Date32,
            (Kind::Timestamp(digits @ ..=9), _) => Type::DateTime64(digits, None),
            (Kind::Text | Kind::Bytes, _) => Type::String,
            (Kind::Fixed(bytes @ 1..=0xff_ffff), _) => Type::FixedString(bytes),
            (Kind::Uuid, _) => Type::Uuid,
            (Kind::Ipv4, _) => Type::Ipv4,
            (Kind::Ipv6, _) => Type::Ipv6,
            (Kind::Array, Some(item)) => Type::array(item.clone()),
            (Kind::Map, Some(Type::Tuple(entry)))
                if entry.len() == 2 && entry[0].ty.can_be_nullable() =>
            {
                Type::map(entry[0].ty.clone(), entry[1].ty.clone())
            }
            (Kind::Struct(_), Some(_)) => {
                Type::Tuple(children.iter().map(|child| child.field.clone()).collect())
            }
            _ => {
                return Err(format!(
                    "the field {name:?} has the impossible kind {kind:?}"
                ));
            }
        };
        let field = Field::new(name, if *nullable { ty.nullable() } else { ty });
        Ok(Self {
            field,
            text: *kind == Kind::Text,
            children,
        })
    }

    /// Whether all text in these rows is UTF-8.
    pub fn is_utf8(&self, cells: Cells<'_>, rows: Range<usize>) -> bool {
        let inner = match cells.offsets() {
            _ if self.text => return cells.is_utf8(rows),
            [] => rows,
            offsets => offsets[rows.start] as usize..offsets[rows.end] as usize,
        };
        self.children
            .iter()
            .zip(cells.children())
            .all(|(child, cells)| child.is_utf8(cells, inner.clone()))
    }

    /// Takes this field's columns from what a guest returned.
    pub fn column(
        &self,
        columns: &mut impl Iterator<Item = view::Column>,
    ) -> Result<Column, String> {
        let view::Column {
            len,
            validity,
            offsets,
            values,
        } = columns.next().ok_or("it is missing")?;
        let children = self
            .children
            .iter()
            .map(|child| child.column(columns))
            .collect::<Result<_, _>>()?;
        let column = Column::from_buffers(
            &self.field.ty,
            Buffers {
                len: len as usize,
                validity,
                offsets,
                values,
            },
            children,
        )?;
        if self.text && !column.cells().is_utf8(0..column.len()) {
            return Err("its text is not UTF-8".into());
        }
        Ok(column)
    }
}
