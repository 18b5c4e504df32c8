//! Avro: one bare datum, one behind a registry's header, or a container file.

mod read;
mod schema;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_with_limit};
use read::{blocks, invalid, long, sized, take};
use schema::Schema;
use weirhouse_types::{Allowance, Field, Refusal, excerpt};

use crate::fill::Outcome;
use crate::format::Rows;
use crate::registry::{Compiled, Stop, unframe};
use crate::tape::Tape;
use crate::{SchemaFile, SchemaLookup};

/// The most that a container's blocks may inflate to.
const MAX_INFLATED: usize = 256 << 20;

pub(crate) struct Avro {
    files: Vec<SchemaFile>,
    /// The writer's schema for bare messages, and the reader's for the others.
    own: Option<Schema>,
    registry: Option<Compiled<Schema>>,
    /// The schema of the last container, with its text.
    last_container: Mutex<Option<(Vec<u8>, Arc<Schema>)>>,
}

impl Avro {
    pub fn new(files: &[SchemaFile], lookup: Option<SchemaLookup>) -> Result<Self, String> {
        let own = (!files.is_empty())
            .then(|| Schema::new(files, &[]))
            .transpose()?;
        Ok(Self {
            files: files.to_vec(),
            own,
            registry: lookup.map(Compiled::new),
            last_container: Mutex::default(),
        })
    }

    pub fn columns(&self) -> Option<Vec<Field>> {
        self.own.as_ref().map(Schema::columns)
    }

    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Result<(), Stop> {
        // No bare datum with a sane first value starts like this: it would be the number -40.
        if let Some(container) = bytes
            .strip_prefix(b"Obj\x01")
            .filter(|_| memchr::memmem::find(bytes, b"avro.schema").is_some())
        {
            return Ok(self.container(container, rows)?);
        }
        if let Some(registry) = &self.registry {
            let (id, body) = unframe(bytes)?;
            let schema = registry.get(id, |files| Schema::new(files, &self.files))?;
            return Ok(datum(&schema, body, rows)?);
        }
        let schema = self.own.as_ref().ok_or_else(|| {
            Refusal::new("it is not an Avro container; set `schema` or `registry`")
        })?;
        Ok(datum(schema, bytes, rows)?)
    }

    fn container_schema(&self, text: &[u8]) -> Outcome<Arc<Schema>> {
        let mut last = self
            .last_container
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some((_, schema)) = last.as_ref().filter(|(known, _)| known == text) {
            return Ok(schema.clone());
        }
        let file = SchemaFile {
            name: "its schema".into(),
            text: String::from_utf8_lossy(text).into(),
        };
        let schema = Arc::new(Schema::new(&[file], &self.files).map_err(|cause| invalid(&cause))?);
        *last = Some((text.to_vec(), schema.clone()));
        Ok(schema)
    }

    fn container(&self, mut bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
        let (mut schema, mut codec) = (&[][..], &b"null"[..]);
        blocks(&mut bytes, |bytes| {
            match (sized(bytes)?, sized(bytes)?) {
                (b"avro.schema", text) => schema = text,
                (b"avro.codec", name) => codec = name,
                _ => {}
            }
            Ok(())
        })?;
        let (schema, marker) = (self.container_schema(schema)?, take(&mut bytes, 16)?);
        let allowance = rows.budget.allowance();
        let mut room = MAX_INFLATED;
        // The limit on values is the whole message's, so each block gets what the last one left.
        let mut last_tape = Tape::for_message(0, allowance);
        while !bytes.is_empty() {
            let count = u64::try_from(long(&mut bytes)?)
                .map_err(|_| invalid("a block's count is negative"))?;
            let block = inflate(codec, sized(&mut bytes)?, room, allowance)?;
            room = room.saturating_sub(block.len());
            let mut tape = last_tape.for_next_part();
            tape.extend(block.len());
            data(&schema, &block, count, &mut tape, rows)?;
            last_tape = tape.for_next_part();
            if take(&mut bytes, 16)? != marker {
                return Err(invalid("a block does not end with the file's marker"));
            }
        }
        Ok(())
    }
}

/// `room` is what the container's blocks may still inflate to.
fn inflate<'a>(
    codec: &[u8],
    block: &'a [u8],
    room: usize,
    allowance: &Allowance,
) -> Outcome<Cow<'a, [u8]>> {
    let damaged = || invalid("a block is damaged, or the blocks inflate to over 256 MiB");
    match codec {
        b"null" => Ok(block.into()),
        b"deflate" => match decompress_to_vec_with_limit(block, room.min(allowance.left())) {
            Ok(inflated) => {
                allowance.take(inflated.len())?;
                Ok(inflated.into())
            }
            Err(error) if error.status == TINFLStatus::HasMoreOutput && allowance.left() < room => {
                Err(allowance.exceed())
            }
            Err(_) => Err(damaged()),
        },
        b"snappy" => {
            let without_checksum = &block[..block.len().saturating_sub(4)];
            let claimed = snap::raw::decompress_len(without_checksum).map_err(|_| damaged())?;
            // Snappy cannot shrink anything to less than a 22nd, so a larger claim is false.
            if claimed > room.min(block.len() * 32) {
                return Err(damaged());
            }
            allowance.take(claimed)?;
            let inflated = snap::raw::Decoder::new().decompress_vec(without_checksum);
            Ok(inflated.map_err(|_| damaged())?.into())
        }
        _ => Err(Refusal::new(format!(
            "the Avro codec {} is not supported; use null, deflate or snappy",
            excerpt(codec)
        ))),
    }
}

fn datum(schema: &Schema, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut tape = Tape::for_message(bytes.len(), rows.budget.allowance());
    data(schema, bytes, 1, &mut tape, rows)
}

fn data<'a>(
    schema: &'a Schema,
    mut bytes: &'a [u8],
    count: u64,
    tape: &mut Tape<'a>,
    rows: &mut Rows<'_>,
) -> Outcome {
    for _ in 0..count {
        tape.clear();
        schema.read(schema.root, &mut bytes, tape, 0)?;
        rows.fill(tape)?;
    }
    if bytes.is_empty() {
        Ok(())
    } else {
        Err(invalid(&format!("{} bytes are left over", bytes.len())))
    }
}
