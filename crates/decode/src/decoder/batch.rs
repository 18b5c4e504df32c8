//! Builds the columns of one batch, a message at a time.

use std::ops::Range;

use weirhouse_model::Messages;
use weirhouse_types::{Batch, Builder, Column, Refusal};

use super::{Decoder, Origin};
use crate::budget::DecodeBudget;
use crate::columns::Part;
use crate::fill::fill_absent;
use crate::foreign;
use crate::format::Rows;
use crate::registry::{Envelope, Stop};
use crate::virtuals::{Record, Virtual};

/// The columns of a message larger than this are counted exactly, before the next message is decoded.
const LARGE_MESSAGE_BYTES: usize = 16 << 10;

/// The columns of one batch while it is decoded.
pub(super) struct BatchBuilder<'a> {
    decoder: &'a Decoder,
    origin: Origin<'a>,
    /// The ordinary columns, and then those of `virtuals`.
    builders: Vec<Builder>,
    first_virtual: usize,
    /// The virtual columns that are built, each with its field's index.
    virtuals: Vec<(usize, &'a Virtual)>,
    /// Whether a message's key or headers are copied into each of its rows.
    repeats_bytes: bool,
    budget: DecodeBudget,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(decoder: &'a Decoder, origin: Origin<'a>, max_bytes: usize) -> Self {
        let mut builders: Vec<Builder> = decoder
            .ordinary()
            .map(|column| Builder::new(&column.field.ty, &column.rules))
            .collect();
        let first_virtual = builders.len();
        let mut virtuals = Vec::new();
        for (field, column) in (first_virtual..).zip(&decoder.from_kafka) {
            if column.is_declared || decoder.read[field] {
                virtuals.push((field, &column.source));
                builders.push(Builder::new(&column.field.ty, &column.rules));
            }
        }
        let decodes_key = decoder.parts.len() > 1;
        Self {
            decoder,
            origin,
            first_virtual,
            repeats_bytes: decodes_key || virtuals.iter().any(|(_, which)| which.repeats_bytes()),
            virtuals,
            budget: DecodeBudget::new(max_bytes, &mut builders),
            builders,
        }
    }

    /// Adds one message to builders that hold `rows_before` rows, and returns how many rows it has.
    #[inline]
    pub fn add_message(
        &mut self,
        messages: &Messages,
        index: usize,
        rows_before: usize,
    ) -> Result<usize, Stop> {
        if let Some(reason) = messages.unread_reason(index) {
            return Err(Refusal::new(reason).into());
        }
        let message = messages.get(index);
        let value_bytes = message.value.map_or(0, <[u8]>::len);
        let size = message.key.map_or(0, <[u8]>::len) + value_bytes;
        let limit = self.decoder.limits.message_bytes;
        if size > limit {
            let cause = format!(
                "it has {size} bytes, and the limit is {limit}; split it, or raise `max_message_bytes`"
            );
            return Err(Refusal::new(cause).into());
        }
        self.budget.allowance().take(value_bytes)?;
        let record = Record {
            origin: self.origin,
            messages,
            index,
            has_registry: self.decoder.parts[0].is_framed,
        };
        let rows = self.add_value(message.value, record, rows_before)?;

        let mut repeated_bytes = 0;
        if self.repeats_bytes {
            // It is exact, since a message's fate must not depend on whether it was borrowed or copied.
            let of_headers = record
                .headers()
                .map(|(name, value)| name.len() + value.len());
            repeated_bytes += size - value_bytes + of_headers.sum::<usize>();
        }
        if rows > 1 && !self.virtuals.is_empty() {
            repeated_bytes += self.origin.topic.len() + self.origin.stream.len();
        }
        self.budget
            .allowance()
            .take(repeated_bytes.saturating_mul(rows))?;
        self.add_key(message.key, record, rows_before..rows_before + rows)?;

        let virtual_builders = &mut self.builders[self.first_virtual..];
        for (builder, (field, which)) in virtual_builders.iter_mut().zip(&self.virtuals) {
            for row in 0..rows {
                let pushed = which.push(builder, record, row);
                pushed.map_err(|refusal| refusal.within(&self.decoder.fields[*field].name))?;
            }
        }
        if size > LARGE_MESSAGE_BYTES {
            self.budget.correct(&self.builders)?;
        }
        Ok(rows)
    }

    #[inline]
    fn add_value(
        &mut self,
        value: Option<&[u8]>,
        record: Record<'_>,
        rows_before: usize,
    ) -> Result<usize, Stop> {
        let part = &self.decoder.parts[0];
        let mut rows = Rows {
            plan: &part.plan,
            builders: &mut self.builders[..part.columns.len()],
            len: rows_before,
            room: self.decoder.limits.message_rows,
            budget: &self.budget,
            envelope: envelope(part, record, false),
        };
        match value {
            Some(bytes) => decode(part, bytes, record, &mut rows)?,
            None if self.decoder.tombstones => rows.add_blank()?,
            None => {}
        }
        Ok(rows.len - rows_before)
    }

    /// Decodes the key into each of these rows, if the stream has columns for it.
    #[inline]
    fn add_key(
        &mut self,
        key: Option<&[u8]>,
        record: Record<'_>,
        rows: Range<usize>,
    ) -> Result<(), Stop> {
        let Some(part) = self.decoder.parts.get(1) else {
            return Ok(());
        };
        let first = self.first_virtual - part.columns.len();
        let builders = &mut self.builders[first..self.first_virtual];
        let in_key = |stop: Stop| match stop {
            Stop::Bad(refusal) => Refusal::new(format!("in its key: {refusal}")).into(),
            other => other,
        };
        for row in rows {
            if let Some(bytes) = key {
                let mut one_row = Rows {
                    plan: &part.plan,
                    builders,
                    len: row,
                    room: 1,
                    budget: &self.budget,
                    envelope: envelope(part, record, true),
                };
                decode(part, bytes, record, &mut one_row).map_err(in_key)?;
            }
            let filled = fill_absent(builders, row, |column| &part.plan.fields[column].name);
            filled.map_err(|refusal| in_key(refusal.into()))?;
        }
        Ok(())
    }

    /// Whether the last message was refused for want of memory.
    pub fn is_full(&self) -> bool {
        self.budget.allowance().is_exceeded()
    }

    pub fn truncate(&mut self, rows: usize) {
        for builder in &mut self.builders {
            builder.truncate(rows);
        }
    }

    pub fn expect_growth(&mut self, times: usize, max_bytes: usize) {
        let so_far: usize = self.builders.iter().map(Builder::bytes).sum();
        if so_far.saturating_mul(times) > self.budget.allowance().left() {
            return;
        }
        for builder in &mut self.builders {
            builder.expect_growth(times, max_bytes);
        }
    }

    /// For each of the decoder's fields, whether any message gave it a value.
    pub fn has_values(&self) -> Vec<bool> {
        let mut has_values = vec![false; self.decoder.fields.len()];
        let fields = (0..self.first_virtual).chain(self.virtuals.iter().map(|(field, _)| *field));
        for (field, builder) in fields.zip(&self.builders) {
            has_values[field] = builder.has_values();
        }
        has_values
    }

    pub fn finish(self, len: usize) -> Batch {
        let decoder = self.decoder;
        let mut columns: Vec<Option<Column>> =
            vec![None; decoder.fields.len() - decoder.members.len()];
        let fields = (0..self.first_virtual).chain(self.virtuals.iter().map(|(field, _)| *field));
        for (field, builder) in fields.zip(self.builders) {
            if decoder.read[field] {
                columns[field] = Some(builder.finish());
            }
        }
        for (nested, member) in &decoder.members {
            columns.push(
                columns[*nested]
                    .as_ref()
                    .and_then(|column| column.member(*member)),
            );
        }
        Batch { len, columns }
    }
}

#[inline]
fn envelope<'a>(part: &Part, record: Record<'a>, is_key: bool) -> Envelope<'a> {
    let mut schema_header = None;
    if part.is_framed {
        schema_header = record.last_header(Envelope::schema_header_name(is_key));
    }
    Envelope {
        topic: record.origin.topic,
        is_key,
        has_registry: record.has_registry,
        schema_header,
    }
}

#[inline]
fn decode(part: &Part, bytes: &[u8], record: Record<'_>, rows: &mut Rows<'_>) -> Result<(), Stop> {
    match part.reader.decode(bytes, rows) {
        Err(Stop::Bad(refusal)) => {
            let header_names = record.headers().map(|(name, _)| name);
            Err(foreign::explain(refusal, bytes, header_names).into())
        }
        other => other,
    }
}
