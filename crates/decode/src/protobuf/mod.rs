//! Protobuf: one bare message, or one behind a registry's header and message indexes.

mod read;
mod schema;

use read::invalid;
use schema::Schema;
pub use schema::proto_imports;
use weirhouse_types::Field;

use crate::fill::Outcome;
use crate::format::{Rows, varint, zigzag};
use crate::registry::{Compiled, Stop, unframe};
use crate::tape::Tape;
use crate::{Layout, SchemaLookup};

pub(crate) struct Protobuf {
    /// The stream's own schema, and its message.
    own: Option<(Schema, usize)>,
    registry: Option<Compiled<Schema>>,
}

impl Protobuf {
    pub fn new(layout: &Layout, lookup: Option<SchemaLookup>) -> Result<Self, String> {
        if layout.schema.is_empty() && lookup.is_none() {
            return Err("Protobuf needs schema = \"FILE.proto\", or a `registry`".into());
        }
        let own = (!layout.schema.is_empty()).then(|| {
            let schema = Schema::new(&layout.schema)?;
            schema
                .find(layout.message.as_deref())
                .map(|message| (schema, message))
        });
        Ok(Self {
            own: own.transpose()?,
            registry: lookup.map(Compiled::new),
        })
    }

    pub fn columns(&self) -> Option<Vec<Field>> {
        self.own
            .as_ref()
            .map(|(schema, message)| schema.columns(*message, &mut Vec::new()))
    }

    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Result<(), Stop> {
        match (&self.registry, &self.own) {
            (Some(registry), _) if !bytes.is_empty() => {
                let (id, mut body) = unframe(bytes)?;
                let schema = registry.get(id, Schema::new)?;
                let message = indexed(&schema, &mut body)
                    .ok_or_else(|| invalid("its message indexes name no message"))?;
                Ok(row(&schema, message, body, rows)?)
            }
            (_, Some((schema, message))) => Ok(row(schema, *message, bytes, rows)?),
            _ => Ok(rows.add(|_, _| Ok(()))?),
        }
    }
}

/// Takes the list that says which message of the schema this is. An empty list means the first.
fn indexed(schema: &Schema, bytes: &mut &[u8]) -> Option<usize> {
    let mut next = || usize::try_from(zigzag(varint(bytes)?)).ok();
    match next()? {
        0 => schema.top.first().copied(),
        count => {
            let first = *schema.top.get(next()?)?;
            (1..count).try_fold(first, |outer, _| {
                schema.messages[outer].nested.get(next()?).copied()
            })
        }
    }
}

fn row(schema: &Schema, message: usize, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut tape = Tape::for_message(bytes.len(), rows.budget.allowance());
    schema.read(message, bytes, &mut tape)?;
    rows.fill(&mut tape)
}
