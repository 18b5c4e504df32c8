//! Builds the columns of one batch, a message at a time.

use weirhouse_model::Messages;
use weirhouse_types::{Batch, Builder, Column, Rules, Type, Value, ValueError, excerpt};

use super::columns::{RestUse, StreamColumns};
use super::error::RecordError;
use super::kafka_columns::KafkaValue;
use super::record::{Origin, Record};
use super::sample::Sampler;
use crate::fill::budget::DecodeBudget;
use crate::fill::rest::{Rest, RestDetail};
use crate::fill::rows::Rows;
use crate::fill::untyped::RegistryHeader;
use crate::fill::walk::fill_absent;
use crate::formats::error::MessageError;
use crate::reject::Outcome;
use crate::spec::Limits;

/// The columns of a message larger than this are counted exactly, before the next message is decoded.
const LARGE_MESSAGE_BYTES: usize = 16 << 10;

/// The settings that concern a message as a whole.
#[derive(Clone, Copy)]
pub(super) struct MessageSettings {
    pub limits: Limits,
    /// Whether a message with no value gives a row.
    pub keeps_tombstones: bool,
}

/// The columns of one batch while it is decoded. Between messages, each builder holds `row_count` rows.
pub(super) struct BatchBuilder<'a> {
    columns: &'a StreamColumns,
    settings: MessageSettings,
    origin: Origin<'a>,
    /// One for each decoded column, then one for each of `kafka_values`, and last the collector's.
    builders: Vec<Builder>,
    /// The field that each builder fills.
    field_of_builder: Vec<usize>,
    first_kafka_builder: usize,
    /// What the columns from Kafka hold, of those that are read or declared.
    kafka_values: Vec<&'a KafkaValue>,
    /// Whether a message's key or headers are copied into each of its rows.
    copies_key_or_headers: bool,
    row_count: usize,
    budget: DecodeBudget,
    /// The keys of the current message that no column takes, unless those are only sampled.
    rest: Option<Rest>,
    /// The rest of each row, if the stream keeps it.
    kept_rest: Option<Builder>,
    sampler: Sampler,
}

impl<'a> BatchBuilder<'a> {
    pub(super) fn new(
        columns: &'a StreamColumns,
        settings: MessageSettings,
        origin: Origin<'a>,
        max_bytes: usize,
    ) -> Self {
        let mut builders: Vec<Builder> = columns
            .decoded()
            .map(|column| Builder::new(&column.field().ty, column.rules()))
            .collect();
        let first_kafka_builder = builders.len();
        let mut field_of_builder: Vec<usize> = (0..first_kafka_builder).collect();

        let mut kafka_values = Vec::new();
        let mut copies_key_or_headers = columns.key().is_some();
        for (field, column) in columns.kafka_columns() {
            if column.is_declared || columns.is_read(field) {
                builders.push(Builder::new(&column.field.ty, &column.rules));
                field_of_builder.push(field);
                kafka_values.push(&column.content);
                copies_key_or_headers |= column.content.copies_key_or_headers();
            }
        }

        if let Some((field, collector)) = columns.collector() {
            builders.push(collector.new_builder());
            field_of_builder.push(field);
        }

        let budget = DecodeBudget::new(max_bytes, &mut builders);
        let rest_use = columns.rest_use();
        let rest = match rest_use {
            RestUse::Nothing | RestUse::Sample => None,
            RestUse::Reject => Some(Rest::new(RestDetail::Names, budget.quota())),
            RestUse::Collect | RestUse::Keep => {
                Some(Rest::new(RestDetail::Objects, budget.quota()))
            }
        };
        let mut kept_rest = None;
        if rest_use == RestUse::Keep {
            kept_rest = Some(Builder::new(&Type::String, &Rules::default()));
        }

        Self {
            columns,
            settings,
            origin,
            budget,
            rest,
            kept_rest,
            sampler: Sampler::new(columns.drops_unknown_keys()),
            builders,
            field_of_builder,
            first_kafka_builder,
            kafka_values,
            copies_key_or_headers,
            row_count: 0,
        }
    }

    #[inline]
    pub(super) fn row_count(&self) -> usize {
        self.row_count
    }

    /// Whether the last message failed for want of memory.
    pub(super) fn is_full(&self) -> bool {
        self.budget.quota().is_exceeded()
    }

    /// Adds all the rows of one message, or else none.
    #[inline]
    pub(super) fn add_message(
        &mut self,
        messages: &Messages,
        index: usize,
    ) -> Result<(), MessageError> {
        match self.fill_rows(messages, index) {
            Ok(added) => {
                self.row_count += added;
                Ok(())
            }
            Err(error) => {
                for builder in self.builders.iter_mut().chain(&mut self.kept_rest) {
                    builder.truncate(self.row_count);
                }
                Err(error)
            }
        }
    }

    /// Returns how many rows the message has. Its value decides that, and the other columns follow.
    #[inline]
    fn fill_rows(&mut self, messages: &Messages, index: usize) -> Result<usize, MessageError> {
        if let Some(reason) = messages.unread_reason(index) {
            return Err(unread(reason).into());
        }
        let message = messages.get(index);
        let key_bytes = message.key.map_or(0, <[u8]>::len);
        let value_bytes = message.value.map_or(0, <[u8]>::len);
        let size = key_bytes + value_bytes;
        let max_size = self.settings.limits.message_bytes;
        if size > max_size {
            return Err(too_large(size, max_size).into());
        }

        let registry_header = if self.columns.value().is_framed() {
            RegistryHeader::Possible
        } else {
            RegistryHeader::Impossible
        };
        let record = Record {
            origin: self.origin,
            messages,
            index,
            registry_header,
        };

        self.budget.quota().take(value_bytes)?;
        let added = self.fill_value_columns(message.value, record)?;

        let copied_bytes = self.bytes_copied_into_rows(key_bytes, record, added);
        self.budget.quota().take(copied_bytes)?;
        self.fill_key_columns(message.key, record, added)
            .map_err(in_key)?;
        self.fill_kafka_columns(record, added)?;
        if self.rest.is_some() {
            self.use_rest(added)?;
        }

        if size > LARGE_MESSAGE_BYTES {
            self.budget.correct(&self.builders)?;
        }
        if self.sampler.is_due(index) {
            let max_bytes = self.budget.quota().left();
            self.sampler.sample(self.columns.value(), record, max_bytes);
        }
        Ok(added)
    }

    /// Returns how many rows the value has.
    #[inline]
    fn fill_value_columns(
        &mut self,
        value: Option<&[u8]>,
        record: Record<'_>,
    ) -> Result<usize, MessageError> {
        let part = self.columns.value();
        let mut rows = Rows::new(
            part.plan(),
            &mut self.builders[..part.columns().len()],
            self.row_count,
            self.settings.limits.message_rows,
            &self.budget,
        );
        if let Some(rest) = &mut self.rest {
            rest.start_message();
            rows.set_rest(rest);
        }
        match value {
            Some(bytes) => part.decode(bytes, record, &mut rows)?,
            None if self.settings.keeps_tombstones => rows.add_tombstone()?,
            None => {}
        }
        Ok(rows.count() - self.row_count)
    }

    /// The text that a message's `rows` rows repeat, which can be far more than the message itself.
    #[inline]
    fn bytes_copied_into_rows(&self, key_bytes: usize, record: Record<'_>, rows: usize) -> usize {
        let mut bytes_in_row = 0;
        if self.copies_key_or_headers {
            // Each header is counted, so that a message is charged the same whether it was borrowed or copied.
            bytes_in_row += key_bytes;
            for (name, value) in record.headers() {
                bytes_in_row += name.len() + value.len();
            }
        }
        if rows > 1 && !self.kafka_values.is_empty() {
            bytes_in_row += self.origin.topic.len() + self.origin.stream.len();
        }
        bytes_in_row.saturating_mul(rows)
    }

    /// Decodes the key once for each of the message's rows, if the stream has columns for it.
    #[inline]
    fn fill_key_columns(
        &mut self,
        key: Option<&[u8]>,
        record: Record<'_>,
        rows: usize,
    ) -> Result<(), MessageError> {
        let Some(part) = self.columns.key() else {
            return Ok(());
        };
        let plan = part.plan();
        let first_key_builder = self.columns.value().columns().len();
        let builders = &mut self.builders[first_key_builder..self.first_kafka_builder];

        for row in self.row_count..self.row_count + rows {
            if let Some(bytes) = key {
                let mut one_row = Rows::new(plan, builders, row, 1, &self.budget);
                part.decode(bytes, record, &mut one_row)?;
            }
            // A key that is null or empty has added no row.
            fill_absent(builders, row, |column| plan.name(column))?;
        }
        Ok(())
    }

    #[inline]
    fn fill_kafka_columns(&mut self, record: Record<'_>, rows: usize) -> Outcome {
        for (index, content) in (self.first_kafka_builder..).zip(&self.kafka_values) {
            let builder = &mut self.builders[index];
            for row in 0..rows {
                if let Err(error) = content.push(builder, record, row) {
                    let field = self.field_of_builder[index];
                    return Err(error.within(&self.columns.fields()[field].name));
                }
            }
        }
        Ok(())
    }

    /// Rejects, keeps or collects the rest of a message that has this many rows.
    #[inline(never)]
    fn use_rest(&mut self, rows: usize) -> Outcome {
        let Some(rest) = &self.rest else {
            return Ok(());
        };
        if self.columns.rest_use() == RestUse::Reject && !rest.names().is_empty() {
            return Err(unknown_keys(rest.names()));
        }

        let quota = self.budget.quota();
        if let Some(kept) = &mut self.kept_rest {
            // The text of each object has been charged, unless it is an empty one.
            quota.take(rows.saturating_mul(kept.row_bytes() + "{}".len()))?;
            for row in 0..rows {
                kept.push(Value::Text(rest.object(row)))?;
            }
        }
        if let Some(collector) = self.columns.value().collector()
            && let Some(builder) = self.builders.last_mut()
        {
            for row in 0..rows {
                quota.take(rest.object(row).len())?;
                collector.push(rest.object(row), builder)?;
            }
        }
        Ok(())
    }

    /// Makes room for the columns to grow `times` as large, if the memory allows. No one buffer is
    /// given room for more than `max_bytes`.
    pub(super) fn expect_growth(&mut self, times: usize, max_bytes: usize) {
        let builders = self.builders.iter().chain(&self.kept_rest);
        let bytes_so_far: usize = builders.map(Builder::bytes).sum();
        if bytes_so_far.saturating_mul(times) > self.budget.quota().left() {
            return;
        }
        for builder in self.builders.iter_mut().chain(&mut self.kept_rest) {
            builder.expect_growth(times, max_bytes);
        }
    }

    /// For each of the stream's fields, whether any message gave it a value.
    pub(super) fn has_values(&self) -> Vec<bool> {
        let mut has_values = vec![false; self.columns.fields().len()];
        for (&field, builder) in self.field_of_builder.iter().zip(&self.builders) {
            has_values[field] = builder.has_values();
        }
        has_values
    }

    /// Each row's rest, if the stream keeps it.
    pub(super) fn take_rest(&mut self) -> Option<Column> {
        self.kept_rest.take().map(Builder::finish)
    }

    /// The unknown keys of the messages that were sampled.
    pub(super) fn take_sampled_keys(&mut self) -> Vec<String> {
        self.sampler.take_keys()
    }

    pub(super) fn finish(self) -> Batch {
        let mut columns: Vec<Option<Column>> = vec![None; self.columns.fields().len()];
        for (&field, builder) in self.field_of_builder.iter().zip(self.builders) {
            if self.columns.is_read(field) {
                columns[field] = Some(builder.finish());
            }
        }
        for member in self.columns.nested_members() {
            if let Some(nested) = &columns[member.nested_field] {
                columns[member.field] = nested.member(member.position);
            }
        }
        Batch {
            len: self.row_count,
            columns,
        }
    }
}

#[cold]
fn unread(reason: &str) -> ValueError {
    let reason = reason.to_owned();
    ValueError::bad_message(RecordError::Unread { reason })
}

#[cold]
fn too_large(size: usize, limit: usize) -> ValueError {
    ValueError::bad_message(RecordError::TooLarge { size, limit })
}

#[cold]
fn unknown_keys(names: &[String]) -> ValueError {
    let keys = names.iter().map(|name| excerpt(name.as_bytes())).collect();
    ValueError::bad_message(RecordError::UnknownKeys { keys })
}

#[cold]
fn in_key(error: MessageError) -> MessageError {
    match error {
        MessageError::Value(error) => ValueError::bad_message(RecordError::InKey { error }).into(),
        MessageError::Schema(_) => error,
    }
}
