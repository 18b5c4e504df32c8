//! Turns the datums of one writer's schema into rows.

use super::binary::take_sized;
use super::direct_plan::DirectPlan;
use super::direct_read::read_directly;
use super::error::{EncodingError, invalid};
use super::read::{read_bytes, read_value};
use super::resolve::{ReaderSchema, resolve};
use super::schema::{Node, Schema};
use crate::document::tape::Tape;
use crate::fill::rows::Rows;
use crate::plan::routing::Plan;
use crate::reject::Outcome;
use crate::spec::SchemaFile;
use crate::spec::compile_error::CompileError;

/// A writer's schema, made ready for the stream's columns.
pub(super) struct DatumReader {
    /// It has been resolved against the reader's.
    schema: Schema,
    direct: Option<DirectPlan>,
}

impl DatumReader {
    pub(super) fn new(
        writer: &[SchemaFile],
        reader: &ReaderSchema,
        plan: &Plan,
    ) -> Result<Self, CompileError> {
        let schema = resolve(writer, reader, plan)?;
        Ok(Self {
            direct: DirectPlan::new(&schema, plan.route()),
            schema,
        })
    }

    /// Adds the row of a message that is exactly one datum.
    pub(super) fn read_one(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
        let mut tape = Tape::for_message(bytes.len(), rows.quota());
        self.read_many(bytes, 1, &mut tape, rows)
    }

    /// As [`DatumReader::read_one`], for what follows a registry's header.
    ///
    /// Where the whole schema is `bytes`, Confluent's serializers write no length before them. Others
    /// do, and a lenient stream takes that too.
    pub(super) fn read_registered(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
        let Node::Bytes(logical) = self.schema[self.schema.root()] else {
            return self.read_one(bytes, rows);
        };
        if rows.plan().is_lenient() && starts_with_own_length(bytes) {
            return self.read_one(bytes, rows);
        }

        let mut tape = Tape::for_message(bytes.len(), rows.quota());
        tape.start_value();
        read_bytes(bytes, logical, &mut tape)?;
        rows.add_document(&mut tape)
    }

    /// Adds the rows of `count` datums, which must take all of the bytes.
    pub(super) fn read_many<'a>(
        &'a self,
        mut bytes: &'a [u8],
        count: u64,
        tape: &mut Tape<'a>,
        rows: &mut Rows<'_>,
    ) -> Outcome {
        let schema = &self.schema;
        for datums_left in (0..count).rev() {
            if let Some(direct) = &self.direct {
                let mut rest = bytes;
                let is_added = rows.try_add_directly(tape, |tape, builders, _| {
                    read_directly(direct, schema, &mut rest, tape, builders)
                })?;
                if is_added {
                    bytes = rest;
                    continue;
                }
            }

            tape.start_value();
            read_value(schema, schema.root(), &mut bytes, tape, 0)?;
            // Bytes of another schema also give bad values, and this is the better reason.
            if datums_left == 0 {
                ensure_nothing_left(bytes)?;
            }
            rows.add_document(tape)?;
        }
        ensure_nothing_left(bytes)
    }
}

fn starts_with_own_length(mut bytes: &[u8]) -> bool {
    take_sized(&mut bytes).is_ok() && bytes.is_empty()
}

#[inline]
fn ensure_nothing_left(rest: &[u8]) -> Outcome {
    match rest.len() {
        0 => Ok(()),
        count => Err(invalid(EncodingError::LeftOver { count })),
    }
}
