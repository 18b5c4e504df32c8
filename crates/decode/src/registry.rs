//! Confluent's framing, and the schemas that its ids stand for.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use weirhouse_types::Refusal;

use crate::SchemaFile;
use crate::fill::Outcome;

/// Gives the schema with this id, then the schemas that it refers to. It must not wait.
pub type SchemaLookup = Arc<dyn Fn(u32) -> Result<Vec<SchemaFile>, LookupError> + Send + Sync>;

pub enum LookupError {
    /// The registry says that it has no such schema, so the message is bad.
    Unknown,
    /// It has yet to be fetched.
    Pending,
}

/// No message is to blame: the decode must be tried again once this schema has been fetched.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("schema {id} has not been fetched from the registry")]
pub struct SchemaPending {
    pub id: u32,
}

/// Why a message gave no rows.
pub(crate) enum Stop {
    Bad(Refusal),
    SchemaPending(SchemaPending),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Bad(refusal)
    }
}

/// Splits a message into its schema id and its body.
pub(crate) fn unframe(bytes: &[u8]) -> Outcome<(u32, &[u8])> {
    match bytes {
        &[0, a, b, c, d, ref body @ ..] => Ok((u32::from_be_bytes([a, b, c, d]), body)),
        _ => Err(Refusal::new(
            "it does not start with a schema registry's header (a zero byte and an id); for bare messages remove `registry`",
        )),
    }
}

/// Schemas compiled once for each id.
pub(crate) struct Compiled<T> {
    lookup: SchemaLookup,
    by_id: RwLock<HashMap<u32, Result<Arc<T>, String>>>,
}

impl<T> Compiled<T> {
    pub fn new(lookup: SchemaLookup) -> Self {
        Self {
            lookup,
            by_id: RwLock::default(),
        }
    }

    pub fn get(
        &self,
        id: u32,
        compile: impl FnOnce(&[SchemaFile]) -> Result<T, String>,
    ) -> Result<Arc<T>, Stop> {
        let known = self
            .by_id
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&id)
            .cloned();
        let compiled = match known {
            Some(compiled) => compiled,
            None => match (self.lookup)(id) {
                Ok(files) => {
                    let compiled = compile(&files).map(Arc::new);
                    self.by_id
                        .write()
                        .unwrap_or_else(PoisonError::into_inner)
                        .insert(id, compiled.clone());
                    compiled
                }
                Err(LookupError::Unknown) => Err("the registry has no such schema".into()),
                Err(LookupError::Pending) => return Err(Stop::SchemaPending(SchemaPending { id })),
            },
        };
        compiled.map_err(|cause| {
            Refusal::new(format!(
                "schema {id}: {cause}; check `registry` and `format`"
            ))
            .into()
        })
    }
}
