//! Finds the way around a flat schema.

use super::{Field, Kind};
use crate::Error;

impl Field {
    /// A field that is not nullable.
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            nullable: false,
        }
    }
}

impl Kind {
    /// Bytes per row, for the kinds of fixed width other than `Boolean`.
    pub fn width(self) -> Option<usize> {
        Some(match self {
            Self::Int(bits) | Self::Uint(bits) | Self::Float(bits) => usize::from(bits / 8),
            Self::Decimal((39.., _)) => 32,
            Self::Decimal(_) | Self::Uuid | Self::Ipv6 => 16,
            Self::Date | Self::Ipv4 => 4,
            Self::Timestamp(_) => 8,
            Self::Fixed(bytes) => bytes as usize,
            _ => return None,
        })
    }

    fn children(self) -> usize {
        match self {
            Self::Array | Self::Map => 1,
            Self::Struct(members) => members as usize,
            _ => 0,
        }
    }
}

/// The first field with all its descendants.
pub fn subtree(fields: &[Field]) -> &[Field] {
    let (mut len, mut left) = (0, 1);
    while left > 0 {
        left = left + fields[len].kind.children() - 1;
        len += 1;
    }
    &fields[..len]
}

/// The places of the first field's children.
pub fn children(fields: &[Field]) -> impl Iterator<Item = usize> {
    (0..fields[0].kind.children()).scan(1, |at, _| {
        Some(std::mem::replace(at, *at + subtree(&fields[*at..]).len()))
    })
}

/// Each top-level field of a schema, with its descendants.
pub fn columns(mut schema: &[Field]) -> impl Iterator<Item = &[Field]> {
    std::iter::from_fn(move || {
        (!schema.is_empty()).then(|| schema.split_off(..subtree(schema).len()))?
    })
}

/// The names of the columns that a stream declares. The virtual ones follow them, from `_topic` on.
pub fn declared(source: &[Field]) -> impl Iterator<Item = &str> {
    columns(source)
        .map(|column| column[0].name.as_str())
        .take_while(|name| *name != "_topic")
}

/// The fields with `Bytes` for `Text`, to pass values on whether or not they are UTF-8.
pub fn as_bytes(fields: &[Field]) -> Vec<Field> {
    let kind = |kind| {
        if kind == Kind::Text {
            Kind::Bytes
        } else {
            kind
        }
    };
    fields
        .iter()
        .map(|field| Field {
            kind: kind(field.kind),
            ..field.clone()
        })
        .collect()
}

/// The top-level field of this name, with its descendants. The error lists the declared columns.
pub fn find<'a>(schema: &'a [Field], name: &str) -> Result<&'a [Field], Error> {
    columns(schema)
        .find(|column| column[0].name == name)
        .ok_or_else(|| {
            format!(
                "there is no column {name:?}; there are: {}",
                declared(schema).collect::<Vec<_>>().join(", ")
            )
            .into()
        })
}
