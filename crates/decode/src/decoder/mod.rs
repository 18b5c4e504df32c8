//! Decodes a batch of messages, each whole or not at all.

mod batch;

use std::ops::Range;

use batch::BatchBuilder;
use weirhouse_model::Messages;
use weirhouse_types::{Batch, ColumnDefault, Field, Rules, Type};

use crate::budget::MemoryLimit;
use crate::columns::{Part, PartColumn, stream_rules};
use crate::options::Options;
use crate::registry::Stop;
use crate::virtuals::{self, KafkaColumn};
use crate::{Limits, SchemaError, SchemaLookup, Spec, SpecError};

/// Where a batch comes from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub stream: &'a str,
    pub topic: &'a str,
    pub partition: i32,
}

pub struct Decoded {
    /// In the order of [`Decoder::fields`].
    pub batch: Batch,
    /// For each of [`Decoder::fields`], whether any message gave it a value.
    pub has_values: Vec<bool>,
    /// The message behind each row, as its place in the input.
    pub message_of_row: Vec<u32>,
    pub failures: Vec<Failure>,
    /// The index after the last message that was decoded.
    pub end: usize,
}

/// A message that gave no rows because it is bad.
#[derive(Clone, Debug)]
pub struct Failure {
    pub message: usize,
    pub reason: String,
}

pub struct Decoder {
    /// The value's columns, the key's, those from Kafka, and the members of Nested columns.
    fields: Vec<Field>,
    read: Vec<bool>,
    /// The value, then the key if it is decoded.
    parts: Vec<Part>,
    from_kafka: Vec<KafkaColumn>,
    /// A Nested column's place, and its member's.
    members: Vec<(usize, usize)>,
    rules: Rules,
    tombstones: bool,
    limits: Limits,
}

impl Decoder {
    /// A decoder that builds every column. `lookup` serves the layouts that are framed.
    pub fn new(spec: &Spec, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        let mut options = Options::new(spec);
        let (value, mut declared) = Part::new(&spec.value, spec, &mut options, lookup.clone())?;
        let mut parts = vec![value];
        if let Some(layout) = &spec.key {
            let (key, more) =
                Part::new(layout, spec, &mut options, lookup).map_err(SpecError::in_key)?;
            parts.push(key);
            declared.extend(more);
        }
        options.ensure_all_are_used()?;
        let ordinary = Vec::from_iter(parts.iter().flat_map(|part| &part.columns));
        let mut fields = Vec::from_iter(ordinary.iter().map(|column| column.field.clone()));
        let rules = stream_rules(spec)?;
        let from_kafka = virtuals::all(declared, &fields, &rules);
        fields.extend(from_kafka.iter().map(|column| column.field.clone()));
        let mut members = Vec::new();
        for (index, column) in ordinary
            .iter()
            .enumerate()
            .filter(|(_, column)| column.nested)
        {
            for (member, field) in column
                .field
                .ty
                .nested_members()
                .unwrap_or_default()
                .iter()
                .enumerate()
            {
                members.push((index, member));
                let name = format!("{}.{}", column.field.name, field.name);
                fields.push(Field::new(name, Type::array(field.ty.clone())));
            }
        }
        let mut names = std::collections::HashSet::new();
        if let Some(Field { name, .. }) = fields.iter().find(|field| !names.insert(&field.name)) {
            let cause =
                format!("there are two columns named {name:?}; rename one, and give it a `path`");
            return Err(SpecError::new(&["columns"], cause));
        }
        Ok(Self {
            read: vec![true; fields.len()],
            fields,
            parts,
            from_kafka,
            members,
            rules,
            tombstones: spec.tombstones,
            limits: spec.limits,
        })
    }

    /// The columns of the value and of the key, which are the first of [`Decoder::fields`].
    fn ordinary(&self) -> impl Iterator<Item = &PartColumn> {
        self.parts.iter().flat_map(|part| &part.columns)
    }

    /// The `DEFAULT` that `columns` gives this field.
    pub fn default_of(&self, field: usize) -> Option<&ColumnDefault> {
        self.ordinary().nth(field)?.default.as_ref()
    }

    /// Every column that a view can read.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The places of the columns that the config or the schema names.
    pub fn declared(&self) -> impl Iterator<Item = usize> {
        let first_from_kafka = self.ordinary().count();
        let from_kafka = (first_from_kafka..).zip(&self.from_kafka);
        let declared = from_kafka.filter(|(_, column)| column.is_declared);
        (0..first_from_kafka).chain(declared.map(|(field, _)| field))
    }

    /// The rules that hold for the whole stream, and so for what its views give.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Whether this field is built.
    pub fn reads(&self, field: usize) -> bool {
        self.read[field]
    }

    /// Builds only these fields from now on. The other declared columns are still checked.
    pub fn read_only(&mut self, fields: impl IntoIterator<Item = usize>) -> Result<(), SpecError> {
        self.read.fill(false);
        fields.into_iter().for_each(|at| self.read[at] = true);
        let first_member = self.fields.len() - self.members.len();
        for (at, (column, _)) in self.members.iter().enumerate() {
            self.read[*column] |= self.read[first_member + at];
        }
        let mut first = 0;
        for part in &mut self.parts {
            part.read_only(&self.read[first..])?;
            first += part.columns.len();
        }
        Ok(())
    }

    /// Decodes all the messages, whatever memory that takes.
    pub fn decode(&self, messages: &Messages, origin: Origin<'_>) -> Result<Decoded, SchemaError> {
        self.decode_within(messages, 0..messages.len(), origin, MemoryLimit::NONE)
    }

    /// Decodes the messages with these indexes, and stops before the first that does not fit the limit.
    ///
    /// [`Decoded::end`] says how far it came. Under a final limit that is at least one message.
    pub fn decode_within(
        &self,
        messages: &Messages,
        indexes: Range<usize>,
        origin: Origin<'_>,
        limit: MemoryLimit,
    ) -> Result<Decoded, SchemaError> {
        let mut batch = BatchBuilder::new(self, origin, limit.bytes);
        let mut message_of_row = Vec::with_capacity(indexes.len());
        let mut failures = Vec::new();
        let mut end = indexes.start;
        for index in indexes.clone() {
            let rows_before = message_of_row.len();
            match batch.add_message(messages, index, rows_before) {
                Ok(rows) => message_of_row.resize(rows_before + rows, index as u32),
                Err(stop) => {
                    batch.truncate(rows_before);
                    let is_first = index == indexes.start;
                    match stop {
                        Stop::Schema(error) if is_first => return Err(*error),
                        Stop::Schema(_) => break,
                        Stop::Bad(_) if batch.is_full() => {
                            if is_first && limit.is_final {
                                failures.push(Failure {
                                    message: index,
                                    reason: limit.rejection(),
                                });
                                end = index + 1;
                            }
                            break;
                        }
                        Stop::Bad(refusal) => {
                            failures.push(Failure {
                                message: index,
                                reason: refusal.to_string(),
                            });
                        }
                    }
                }
            }
            end = index + 1;
            // The first messages tell how large the columns will be, which saves growing them step by step.
            if end - indexes.start == 32 {
                batch.expect_growth(indexes.len() / 32, messages.bytes_of(indexes.clone()));
            }
        }
        Ok(Decoded {
            has_values: batch.has_values(),
            batch: batch.finish(message_of_row.len()),
            message_of_row,
            failures,
            end,
        })
    }
}
