//! Runs sampled messages through a decoder, and fetches the schemas that they name.

use std::sync::Arc;

use weirhouse_decode::{
    DecodeError, Decoded, Decoder, MemoryLimit, Origin, RowShape, SchemaError, Spec, SpecError,
};
use weirhouse_model::{Messages, TopicName};
use weirhouse_registry::{Registry, RegistryError};
use weirhouse_types::{Field, write_json_string};

use super::SampledMessage;

const DECODE_LIMIT: MemoryLimit = MemoryLimit {
    bytes: 64 << 20,
    is_final: true,
};
/// Rows are no longer kept beyond this much JSON, since a compressed container may hold any number.
const MAX_ROW_BYTES: usize = 32 << 20;

/// What a decoder made of some messages.
#[derive(Default)]
pub(crate) struct Outcome {
    /// Each row as a JSON object, if rows were asked for.
    pub rows: Vec<Vec<u8>>,
    /// Those of [`Decoded::shapes`], without repeats in a row.
    pub shapes: Vec<Arc<RowShape>>,
    /// The index of each message that is rejected or held, and why.
    pub rejects: Vec<(usize, String)>,
}

/// A decoder for the messages of one topic.
pub(crate) struct SampleDecoder {
    decoder: Decoder,
    topic: TopicName,
    registry: Option<Arc<Registry>>,
}

impl SampleDecoder {
    pub(crate) fn new(
        spec: &Spec,
        topic: TopicName,
        registry: Option<&Arc<Registry>>,
    ) -> Result<Self, SpecError> {
        let registry = if spec.value.framed { registry } else { None };
        Ok(Self {
            decoder: Decoder::new(spec, registry.map(Registry::lookup))?,
            topic,
            registry: registry.cloned(),
        })
    }

    /// The columns that the spec or its schema names.
    pub(crate) fn fields(&self) -> Vec<Field> {
        let declared = self.decoder.declared();
        declared
            .map(|index| self.decoder.fields()[index].clone())
            .collect()
    }

    /// Decodes the messages, and keeps no rows.
    pub(crate) fn check(&self, messages: &[&SampledMessage]) -> Result<Outcome, RegistryError> {
        self.run(messages, 0)
    }

    /// Decodes the messages, and keeps their rows.
    pub(crate) fn read(&self, messages: &[&SampledMessage]) -> Result<Outcome, RegistryError> {
        self.run(messages, MAX_ROW_BYTES)
    }

    fn run(
        &self,
        sampled: &[&SampledMessage],
        mut room_for_rows: usize,
    ) -> Result<Outcome, RegistryError> {
        let messages = to_batch(sampled);
        let origin = Origin {
            stream: self.topic.as_str(),
            topic: self.topic.as_str(),
            partition: 0,
        };

        let mut outcome = Outcome::default();
        let mut next = 0;
        while next < messages.len() {
            let rest = next..messages.len();
            let result = self
                .decoder
                .decode_within(&messages, rest, origin, DECODE_LIMIT);
            match (result, &self.registry) {
                (Ok(decoded), _) => {
                    next = decoded.end;
                    self.add_rows(&decoded, &mut outcome.rows, &mut room_for_rows);
                    outcome.shapes.extend(decoded.shapes);
                    for reject in decoded.rejects {
                        outcome.rejects.push((reject.message, reject.reason));
                    }
                }
                (Err(DecodeError::Schema(SchemaError::Pending(key))), Some(registry)) => {
                    registry.fetch_blocking(key)?;
                }
                (Err(error), _) => {
                    outcome.rejects.push((next, error.to_string()));
                    next += 1;
                }
            }
        }
        outcome.shapes.dedup();
        Ok(outcome)
    }

    fn add_rows(&self, decoded: &Decoded, rows: &mut Vec<Vec<u8>>, room: &mut usize) {
        for row in 0..decoded.batch.len {
            if *room == 0 {
                return;
            }
            let json = self.row_as_json(decoded, row);
            *room = room.saturating_sub(json.len());
            rows.push(json);
        }
    }

    fn row_as_json(&self, decoded: &Decoded, row: usize) -> Vec<u8> {
        let mut json = vec![b'{'];
        for index in self.decoder.declared() {
            let Some(column) = &decoded.batch.columns[index] else {
                continue;
            };
            if json.len() > 1 {
                json.push(b',');
            }
            write_json_string(self.decoder.fields()[index].name.as_bytes(), &mut json);
            json.push(b':');
            column.cells().write_json(row, &mut json);
        }
        json.push(b'}');
        json
    }
}

fn to_batch(sampled: &[&SampledMessage]) -> Messages {
    let mut messages = Messages::default();
    for message in sampled {
        message.push_to(&mut messages);
    }
    messages
}
