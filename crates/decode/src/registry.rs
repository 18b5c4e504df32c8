//! Confluent's framing, and the schemas that its ids stand for.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use weirhouse_types::Refusal;

use crate::SchemaFile;
use crate::fill::Outcome;

/// Gives the schema with this id, then the schemas that it refers to.
pub type SchemaLookup = Arc<dyn Fn(u32) -> Result<Vec<SchemaFile>, LookupError> + Send + Sync>;

pub enum LookupError {
    /// The registry says that it has no such schema, so the message is bad.
    Unknown,
    Outage(Outage),
}

/// The registry did not answer. No message is to blame, and the batch must be tried again.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub String);

/// Why a message gave no rows.
pub(crate) enum Stop {
    Bad(Refusal),
    Outage(Outage),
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
                Err(LookupError::Outage(outage)) => return Err(Stop::Outage(outage)),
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
