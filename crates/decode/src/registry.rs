//! Confluent's framing, and the schemas that its ids stand for.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use weirhouse_types::{Refusal, Value};

use crate::source::Outcome;
use crate::{Format, SchemaFile};

/// Gives a schema that has been fetched. It must not wait.
pub type SchemaLookup =
    Arc<dyn Fn(&SchemaKey) -> Result<RegisteredSchema, LookupError> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid([u8; 16]),
}

/// Each of a registry's contexts numbers its schemas on its own, and the subject tells which context is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaKey {
    pub id: SchemaId,
    pub subject: String,
}

#[derive(Clone)]
pub struct RegisteredSchema {
    /// The schema, and then those that it refers to.
    pub files: Vec<SchemaFile>,
    /// Where the registry says.
    pub format: Option<Format>,
}

pub enum LookupError {
    /// The registry says that it has no such schema, so the message is bad.
    Unknown,
    /// It has yet to be fetched.
    Pending,
}

/// Why a decode cannot go on. No message is to blame.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SchemaError {
    /// The decode must be tried again once this schema has been fetched.
    #[error("schema {} has not been fetched from the registry", .0.id)]
    Pending(SchemaKey),
    #[error(
        "the registry's schema {id} cannot be compiled: {cause}. Its messages wait in Kafka; \
         mend it or its references in the registry, and reload"
    )]
    Unusable { id: SchemaId, cause: CompileError },
}

/// What is wrong with a schema's text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(crate) String);

/// Why a message gave no rows.
#[derive(Clone)]
pub(crate) enum Stop {
    Bad(Refusal),
    Schema(Box<SchemaError>),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Bad(refusal)
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Guid(bytes) => f.write_str(&String::from_utf8_lossy(&Value::Uuid(bytes).text())),
        }
    }
}

/// What Kafka says of a key or a value, besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub topic: &'a str,
    pub is_key: bool,
    /// Whether the stream has a schema registry.
    pub has_registry: bool,
    /// The value of `__key_schema_id` or `__value_schema_id`.
    pub schema_header: Option<&'a [u8]>,
}

pub(crate) struct Framed<'a> {
    pub id: SchemaId,
    /// What follows the id, if that is in a header. Protobuf has its message indexes there.
    pub rest_of_header: Option<&'a [u8]>,
    pub body: &'a [u8],
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            let (number, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Number(u32::from_be_bytes(*number)), rest))
        }
        (1, rest) => {
            let (guid, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(*guid), rest))
        }
        _ => None,
    }
}

impl<'a> Envelope<'a> {
    pub fn schema_header_name(is_key: bool) -> &'static str {
        if is_key {
            "__key_schema_id"
        } else {
            "__value_schema_id"
        }
    }

    /// As for Confluent's own readers, an id in a header comes before one at the start of the bytes.
    pub fn unframe(&self, bytes: &'a [u8]) -> Outcome<Framed<'a>> {
        if let Some(header) = self.schema_header {
            let Some((id, rest)) = split_id(header) else {
                let name = Self::schema_header_name(self.is_key);
                return Err(Refusal::new(format!(
                    "its header {name} holds no schema's id; mend it at the producer"
                )));
            };
            return Ok(Framed {
                id,
                rest_of_header: Some(rest),
                body: bytes,
            });
        }
        match split_id(bytes) {
            Some((id, body)) => Ok(Framed {
                id,
                rest_of_header: None,
                body,
            }),
            None => Err(Refusal::new(
                "it does not start with a schema registry's header (a zero byte and an id); for bare messages remove `registry`",
            )),
        }
    }

    fn subject(&self) -> String {
        format!(
            "{}-{}",
            self.topic,
            if self.is_key { "key" } else { "value" }
        )
    }
}

type SchemasById<T> = HashMap<SchemaId, Result<Arc<T>, Stop>>;

/// The schemas of a key or a value, compiled once for each topic and id.
pub(crate) struct Compiled<T> {
    format: Format,
    lookup: SchemaLookup,
    by_topic: RwLock<HashMap<String, SchemasById<T>>>,
}

fn bad_id(id: SchemaId, cause: &str) -> Stop {
    Refusal::new(format!(
        "schema {id}: {cause}; check `registry` and `format`"
    ))
    .into()
}

impl<T> Compiled<T> {
    pub fn new(format: Format, lookup: SchemaLookup) -> Self {
        Self {
            format,
            lookup,
            by_topic: RwLock::default(),
        }
    }

    /// Each schema is compiled again when it is next needed.
    pub fn clear(&mut self) {
        self.by_topic = RwLock::default();
    }

    pub fn get(
        &self,
        id: SchemaId,
        envelope: &Envelope<'_>,
        compile: impl FnOnce(&[SchemaFile]) -> Result<T, CompileError>,
    ) -> Result<Arc<T>, Stop> {
        if let Some(known) = self.known(id, envelope.topic) {
            return known;
        }
        let key = SchemaKey {
            id,
            subject: envelope.subject(),
        };
        let schema = match (self.lookup)(&key) {
            Ok(schema) => schema,
            Err(LookupError::Unknown) => return Err(bad_id(id, "the registry has no such schema")),
            Err(LookupError::Pending) => {
                return Err(Stop::Schema(SchemaError::Pending(key).into()));
            }
        };
        let compiled = if self.is_of_another_format(&schema) {
            Err(bad_id(id, "it is of another format"))
        } else {
            match compile(&schema.files) {
                Ok(compiled) => Ok(Arc::new(compiled)),
                Err(cause) => Err(Stop::Schema(SchemaError::Unusable { id, cause }.into())),
            }
        };
        let mut by_topic = self
            .by_topic
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        by_topic
            .entry(envelope.topic.into())
            .or_default()
            .insert(id, compiled.clone());
        compiled
    }

    fn known(&self, id: SchemaId, topic: &str) -> Option<Result<Arc<T>, Stop>> {
        let by_topic = self.by_topic.read().unwrap_or_else(PoisonError::into_inner);
        by_topic.get(topic)?.get(&id).cloned()
    }

    /// Then the message is at fault, and not our compiler. A registry names no format for Avro, whose schemas are JSON.
    fn is_of_another_format(&self, schema: &RegisteredSchema) -> bool {
        let is_json =
            |file: &SchemaFile| serde_json::from_str::<serde::de::IgnoredAny>(&file.text).is_ok();
        match schema.format {
            Some(format) => format != self.format,
            None => self.format == Format::Protobuf && schema.files.first().is_some_and(is_json),
        }
    }
}
