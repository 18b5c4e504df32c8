//! How a decoder asks its caller for a registry's schema.

use std::fmt;
use std::sync::Arc;

use weirhouse_types::Value;

use crate::spec::compile_error::CompileError;
use crate::spec::{Format, SchemaFile};

/// Gives a schema that has been fetched. It is called in the middle of a decode, and must not wait.
pub type SchemaLookup =
    Arc<dyn Fn(&SchemaKey) -> Result<RegisteredSchema, LookupError> + Send + Sync>;

/// What a message calls the schema that it was written with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    /// The usual id, which is unique only within one context of one registry.
    Number(u32),
    /// A UUID, which Confluent's newer serializers can send instead.
    Guid([u8; 16]),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Guid(bytes) => {
                let uuid = Value::Uuid(bytes);
                formatter.write_str(&String::from_utf8_lossy(&uuid.text()))
            }
        }
    }
}

/// All that is needed to fetch one schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaKey {
    /// The id that the message has.
    pub id: SchemaId,
    /// `TOPIC-key` or `TOPIC-value`. Each of a registry's contexts numbers its schemas on its own,
    /// and the subject tells which context is meant.
    pub subject: String,
}

/// A schema as a registry gave it, not yet compiled.
#[derive(Clone)]
pub struct RegisteredSchema {
    /// The schema, and then those that it refers to.
    pub files: Vec<SchemaFile>,
    /// Its format, if the registry names one. Registries name none for Avro.
    pub format: Option<Format>,
}

/// Why a [`SchemaLookup`] has no schema to give.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    /// The registry says that it has no such schema, so the message is bad.
    #[error("the registry has no such schema")]
    Unknown,
    /// It has yet to be fetched, so the decode stops with [`SchemaError::Pending`].
    #[error("the schema has not been fetched from the registry")]
    Pending,
}

/// Why a decode cannot go on. No message is to blame.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SchemaError {
    /// The decode must be tried again once this schema has been fetched.
    #[error("schema {} has not been fetched from the registry", .0.id)]
    Pending(SchemaKey),
    /// The schema has been fetched, and is of no use. Trying again does not help.
    #[error(
        "the registry's schema {id} cannot be compiled: {cause}. Its messages wait in Kafka; \
         fix it or its references in the registry, and reload"
    )]
    Unusable {
        /// The id that the message has.
        id: SchemaId,
        /// What is wrong with the schema's text.
        cause: CompileError,
    },
}
