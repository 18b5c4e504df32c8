//! Compiles each of a registry's schemas once.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use serde::de::IgnoredAny;
use weirhouse_types::ValueError;

use super::error::SchemaIdError;
use super::header::PartMetadata;
use super::lookup::{
    LookupError, RegisteredSchema, SchemaError, SchemaId, SchemaKey, SchemaLookup,
};
use crate::formats::error::MessageError;
use crate::spec::compile_error::CompileError;
use crate::spec::{Format, SchemaFile};

/// A compiled schema, or the error for every message that has its id.
type Entry<Schema> = Result<Arc<Schema>, MessageError>;

/// The schemas of a key or a value, by topic and id.
///
/// A schema that cannot be used is remembered too. One that the lookup does not have is not, since
/// it may be fetched or registered later.
pub(crate) struct SchemaCache<Schema> {
    format: Format,
    lookup: SchemaLookup,
    by_topic: RwLock<HashMap<String, HashMap<SchemaId, Entry<Schema>>>>,
}

impl<Schema> SchemaCache<Schema> {
    pub(crate) fn new(format: Format, lookup: SchemaLookup) -> Self {
        Self {
            format,
            lookup,
            by_topic: RwLock::default(),
        }
    }

    /// Each schema is compiled again when it is next needed.
    pub(crate) fn clear(&mut self) {
        self.by_topic = RwLock::default();
    }

    /// No lock is held while `compile` runs, so two threads may both compile a new schema.
    pub(crate) fn get_or_compile(
        &self,
        id: SchemaId,
        metadata: &PartMetadata<'_>,
        compile: impl FnOnce(&[SchemaFile]) -> Result<Schema, CompileError>,
    ) -> Entry<Schema> {
        if let Some(entry) = self.get(metadata.topic, id) {
            return entry;
        }

        let registered = self.look_up(id, metadata)?;
        let entry = if self.is_of_another_format(&registered) {
            Err(ValueError::bad_message(SchemaIdError::OtherFormat { id }).into())
        } else {
            match compile(&registered.files) {
                Ok(schema) => Ok(Arc::new(schema)),
                Err(cause) => Err(SchemaError::Unusable { id, cause }.into()),
            }
        };
        self.insert(metadata.topic, id, entry.clone());
        entry
    }

    fn get(&self, topic: &str, id: SchemaId) -> Option<Entry<Schema>> {
        let by_topic = self.by_topic.read().unwrap_or_else(PoisonError::into_inner);
        by_topic.get(topic)?.get(&id).cloned()
    }

    fn insert(&self, topic: &str, id: SchemaId, entry: Entry<Schema>) {
        let mut by_topic = self
            .by_topic
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        by_topic.entry(topic.into()).or_default().insert(id, entry);
    }

    fn look_up(
        &self,
        id: SchemaId,
        metadata: &PartMetadata<'_>,
    ) -> Result<RegisteredSchema, MessageError> {
        let subject = metadata.subject();
        let key = SchemaKey { id, subject };
        match (self.lookup)(&key) {
            Ok(registered) => Ok(registered),
            Err(LookupError::Unknown) => {
                Err(ValueError::bad_message(SchemaIdError::Unknown { id }).into())
            }
            Err(LookupError::Pending) => Err(SchemaError::Pending(key).into()),
        }
    }

    /// A message that names such a schema is rejected. Compiling the schema would fail, and so hold the stream.
    fn is_of_another_format(&self, registered: &RegisteredSchema) -> bool {
        if let Some(format) = registered.format {
            return format != self.format;
        }
        // A registry names no format for Avro, whose schemas are JSON.
        let is_json = |file: &SchemaFile| serde_json::from_str::<IgnoredAny>(&file.text).is_ok();
        self.format == Format::Protobuf && registered.files.first().is_some_and(is_json)
    }
}
