//! Turns the payloads of one message type into rows.

use weirhouse_types::ValueError;

use super::direct_plan::DirectPlan;
use super::direct_read::read_directly;
use super::error::ProtobufError;
use super::read::read_whole_message;
use super::schema::{Message, MessageId, Schema};
use super::wire::{take_delimited, take_tag, take_wire_value};
use crate::document::tape::Tape;
use crate::fill::rows::Rows;
use crate::reject::Outcome;

#[derive(Clone, Copy)]
pub(super) struct PayloadReader<'a> {
    schema: &'a Schema,
    message: MessageId,
    direct: Option<&'a DirectPlan>,
}

impl<'a> PayloadReader<'a> {
    #[inline]
    pub(super) fn new(
        schema: &'a Schema,
        message: MessageId,
        direct: Option<&'a DirectPlan>,
    ) -> Self {
        Self {
            schema,
            message,
            direct,
        }
    }

    /// Adds the row of bytes that are exactly one message.
    pub(super) fn read_one(self, bytes: &'a [u8], rows: &mut Rows<'_>) -> Outcome {
        let mut tape = Tape::for_message(bytes.len(), rows.quota());
        self.add_row(bytes, &mut tape, rows)
    }

    /// As [`PayloadReader::read_one`], for a payload that nothing but the config says is one message.
    ///
    /// A length can pass for a tag, and the rest for unknown fields, which would give a row of zeros.
    pub(super) fn read_bare(self, bytes: &'a [u8], rows: &mut Rows<'_>) -> Outcome {
        if !rows.plan().is_lenient() && looks_delimited(&self.schema[self.message], bytes) {
            return Err(ValueError::bad_message(ProtobufError::UnexpectedLength));
        }
        self.read_one(bytes, rows)
    }

    /// Adds a row for each message, each of which follows its length.
    pub(super) fn read_delimited(self, mut bytes: &'a [u8], rows: &mut Rows<'_>) -> Outcome {
        let mut tape = Tape::for_message(bytes.len(), rows.quota());
        while !bytes.is_empty() {
            let Some(body) = take_delimited(&mut bytes) else {
                return Err(ValueError::bad_message(ProtobufError::LengthPastTheEnd));
            };
            self.add_row(body, &mut tape, rows)?;
        }
        Ok(())
    }

    #[inline]
    fn add_row(self, bytes: &'a [u8], tape: &mut Tape<'a>, rows: &mut Rows<'_>) -> Outcome {
        if let Some(direct) = self.direct {
            let is_added = rows.try_add_directly(tape, |tape, builders, row| {
                read_directly(direct, self.schema, bytes, tape, builders, row)
            })?;
            if is_added {
                return Ok(());
            }
        }

        tape.start_value();
        read_whole_message(self.schema, self.message, bytes, tape)?;
        rows.add_document(tape)
    }
}

/// Whether the bytes are messages of this type behind their lengths, and not one such message themselves.
#[inline]
fn looks_delimited(message: &Message, bytes: &[u8]) -> bool {
    let mut rest = bytes;
    let mut has_fields = false;
    while !rest.is_empty() {
        match take_delimited(&mut rest) {
            Some(body) if is_as_serialized(message, body) => has_fields |= !body.is_empty(),
            _ => return false,
        }
    }
    has_fields && !is_as_serialized(message, bytes)
}

/// Whether a serializer of this very schema could have written the bytes: known fields, in order, and
/// once each unless they repeat.
fn is_as_serialized(message: &Message, mut bytes: &[u8]) -> bool {
    let mut last_number = 0;
    while !bytes.is_empty() {
        let Ok(tag) = take_tag(&mut bytes) else {
            return false;
        };
        let Some(index) = message.field_numbered(tag.number) else {
            return false;
        };

        let field = &message.fields()[index];
        let is_in_order =
            tag.number > last_number || (tag.number == last_number && field.repeats());
        if !is_in_order
            || !field.takes(tag.wire_type)
            || take_wire_value(&mut bytes, tag.wire_type, 0).is_err()
        {
            return false;
        }
        last_number = tag.number;
    }
    true
}
