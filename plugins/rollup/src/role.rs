//! The parts that a column can play in a rollup, and the types that each one takes.

use weirhouse_sdk::raw::{Kind, MergeFunction};

/// The most digits of a decimal that is stored as an `i128`.
const MAX_DECIMAL_PRECISION: u8 = 38;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Time { bucket_seconds: u32 },
    Key,
    Sum,
    Min,
    Max,
}

impl Role {
    /// What goes before the input column's name to make the output column's.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Time { .. } | Self::Key => "",
            Self::Sum => "sum_",
            Self::Min => "min_",
            Self::Max => "max_",
        }
    }

    /// How a table combines the column's partial results, or `None` if rows are grouped by it.
    pub(crate) fn merge_function(self) -> Option<MergeFunction> {
        match self {
            Self::Time { .. } | Self::Key => None,
            Self::Sum => Some(MergeFunction::Sum),
            Self::Min => Some(MergeFunction::Min),
            Self::Max => Some(MergeFunction::Max),
        }
    }

    /// The kind to read and write a column as, or `None` if its declared kind cannot play this role.
    pub(crate) fn working_kind(self, declared: Kind) -> Option<Kind> {
        match self {
            // The host converts any date or time to seconds.
            Self::Time { .. } => Some(Kind::Timestamp(0)),
            Self::Key => kind_to_group_by(declared),
            Self::Sum => kind_to_sum(declared),
            Self::Min | Self::Max => kind_to_compare(declared),
        }
    }
}

fn kind_to_group_by(declared: Kind) -> Option<Kind> {
    match declared {
        Kind::Array | Kind::Map | Kind::Struct(_) => None,
        // As text, a key that is not UTF-8 would be rejected.
        Kind::Text => Some(Kind::Bytes),
        _ => Some(declared),
    }
}

/// A sum is wider than its terms where it can be, so that it has room to grow.
fn kind_to_sum(declared: Kind) -> Option<Kind> {
    match declared {
        Kind::Float(_) => Some(Kind::Float(64)),
        Kind::Int(..=32) | Kind::Uint(..=32) | Kind::Boolean => Some(Kind::Int(64)),
        Kind::Int(_) | Kind::Uint(_) => Some(Kind::Int(128)),
        Kind::Decimal((_, scale)) => Some(Kind::Decimal((MAX_DECIMAL_PRECISION, scale))),
        _ => None,
    }
}

/// Values are compared as `f64` or as `i128`, so every value of the kind must fit one of those.
fn kind_to_compare(declared: Kind) -> Option<Kind> {
    match declared {
        Kind::Float(_) => Some(Kind::Float(64)),
        Kind::Int(..=128)
        | Kind::Uint(..=64)
        | Kind::Decimal((..=MAX_DECIMAL_PRECISION, _))
        | Kind::Date
        | Kind::Timestamp(_) => Some(declared),
        _ => None,
    }
}
