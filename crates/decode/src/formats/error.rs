//! Why a message gave no rows.

use weirhouse_types::ValueError;

use super::registry::lookup::SchemaError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum MessageError {
    /// The message is bad, or its rows do not fit the memory that is left.
    #[error("{0}")]
    Value(ValueError),
    /// Its schema is not at hand, so it has to wait. Boxed, since a result is returned for every message.
    #[error(transparent)]
    Schema(Box<SchemaError>),
}

impl From<ValueError> for MessageError {
    fn from(error: ValueError) -> Self {
        Self::Value(error)
    }
}

impl From<SchemaError> for MessageError {
    fn from(error: SchemaError) -> Self {
        Self::Schema(Box::new(error))
    }
}
