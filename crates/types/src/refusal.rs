//! Why a value or a row was not stored.

use std::fmt;

use crate::Type;

const EXCERPT_BYTES: usize = 80;

/// The start of some input, quoted and safe to print.
pub fn excerpt(bytes: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_BYTES)]);
    if bytes.len() > EXCERPT_BYTES {
        format!("{shown:?}… ({} bytes)", bytes.len())
    } else {
        format!("{shown:?}")
    }
}

/// A refused row of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    pub row: u32,
    pub reason: String,
}

/// Input that cannot be stored as it was meant. The text gives the place, the cause and the cure.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Refusal(Box<Detail>);

#[derive(Clone, Debug)]
struct Detail {
    column: String,
    ty: Option<Type>,
    cause: String,
}

impl Refusal {
    /// A fault of the message's structure.
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Detail {
            column: String::new(),
            ty: None,
            cause: cause.into(),
        }))
    }

    /// A value, already made short, that a type cannot take.
    #[cold]
    pub fn of_value(ty: &Type, value: &str, why: &str) -> Self {
        let cause = format!("cannot take {value}: {why}");
        Self(Box::new(Detail {
            column: String::new(),
            ty: Some(ty.clone()),
            cause,
        }))
    }

    /// Whether the message's structure was sound, and only a value did not fit its type.
    pub fn is_of_value(&self) -> bool {
        self.0.ty.is_some()
    }

    /// Names the column or tuple member that holds the place named so far.
    #[cold]
    #[must_use]
    pub fn within(mut self, name: &str) -> Self {
        let column = &mut self.0.column;
        if !name.is_empty() {
            *column = if column.is_empty() {
                name.to_owned()
            } else {
                format!("{name}.{column}")
            };
        }
        self
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Detail { column, ty, cause } = &*self.0;
        match (column.as_str(), ty) {
            ("", None) => f.write_str(cause),
            ("", Some(ty)) => write!(f, "{ty} {cause}"),
            (_, None) => write!(f, "column {column:?}: {cause}"),
            (_, Some(ty)) => write!(f, "column {column:?} ({ty}) {cause}"),
        }
    }
}
