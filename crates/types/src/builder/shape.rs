//! The ways in which a builder is filled.

use crate::rules::Rules;
use crate::schema::Type;

/// How a format must fill a [`Builder`](crate::Builder).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A String that keeps text as it is, so `push_with` may write the bytes in place.
    String,
    /// FixedString, JSON, Dynamic, or a String in base64. Like any String, it takes an array or an
    /// object as JSON text, but only through `push`.
    Textual,
    /// Any other type without children. It takes one value through `push`.
    Scalar,
    /// Give child 0 a row for each item, and then call `end_row`.
    Array,
    /// As an array, whose items are tuples of key and value.
    Map,
    /// Give each child one row, and then call `end_row`.
    Tuple,
    /// `push` chooses the member for a scalar. For anything else, choose with `try_member`.
    Variant,
}

impl Shape {
    pub(super) fn of(ty: &Type, rules: &Rules) -> Self {
        match ty.bare() {
            Type::String if rules.base64.is_none() => Self::String,
            Type::String | Type::FixedString(_) | Type::Json(_) | Type::Dynamic(_) => Self::Textual,
            Type::Array(_) => Self::Array,
            Type::Map(_) => Self::Map,
            Type::Tuple(_) => Self::Tuple,
            Type::Variant(_) => Self::Variant,
            _ => Self::Scalar,
        }
    }
}
