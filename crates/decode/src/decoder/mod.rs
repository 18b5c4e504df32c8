//! Decodes a batch of messages, each whole or not at all.

mod batch;

use std::ops::Range;

use batch::BatchBuilder;
use weirhouse_model::Messages;
use weirhouse_types::{Batch, Field, Rules, Type};

use crate::budget::MemoryLimit;
use crate::columns::{Part, stream_rules};
use crate::format::Plan;
use crate::registry::Stop;
use crate::virtuals::{self, Virtual};
use crate::{Limits, SchemaLookup, SchemaPending, Spec, SpecError};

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
    /// The value's columns, the key's, the virtual ones, and the members of Nested columns.
    fields: Vec<Field>,
    read: Vec<bool>,
    /// The value, then the key if it is decoded.
    parts: Vec<(Part, Plan)>,
    /// Each with its field's place, and whether it was declared.
    virtuals: Vec<(usize, Virtual, bool)>,
    /// A Nested column's place, and its member's.
    members: Vec<(usize, usize)>,
    rules: Rules,
    tombstones: bool,
    limits: Limits,
}

impl Decoder {
    /// A decoder that builds every column. `lookup` serves the layouts that are framed.
    pub fn new(spec: &Spec, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        let (value, mut declared) = Part::new(&spec.value, spec, lookup.clone())?;
        let mut parts = vec![value];
        if let Some(layout) = &spec.key {
            let in_key = |SpecError { key, cause }| SpecError {
                key: [vec!["key".into()], key].concat(),
                cause,
            };
            let (key, more) = Part::new(layout, spec, lookup).map_err(in_key)?;
            parts.push(key);
            declared.extend(more);
        }
        let columns = || parts.iter().flat_map(|part| &part.columns);
        let mut fields: Vec<Field> = columns().map(|column| column.field.clone()).collect();
        if let Some(name) = spec
            .column
            .keys()
            .find(|name| fields.iter().all(|field| field.name != **name))
        {
            return Err(SpecError::new(
                &["column", name],
                format!("{name:?} is not one of the stream's `columns`"),
            ));
        }
        let mut virtuals = Vec::new();
        for (field, which) in virtuals::all() {
            let own = declared.iter().find(|own| own.name == field.name);
            virtuals.push((fields.len(), which, own.is_some()));
            fields.push(own.cloned().unwrap_or(field));
        }
        let mut members = Vec::new();
        for (at, column) in columns().enumerate().filter(|(_, column)| column.nested) {
            for (member, Field { name, ty }) in column
                .field
                .ty
                .nested_members()
                .unwrap_or_default()
                .iter()
                .enumerate()
            {
                members.push((at, member));
                fields.push(Field::new(
                    format!("{}.{name}", column.field.name),
                    Type::array(ty.clone()),
                ));
            }
        }
        let mut names = std::collections::HashSet::new();
        if let Some(Field { name, .. }) = fields.iter().find(|field| !names.insert(&field.name)) {
            let cause =
                format!("there are two columns named {name:?}; rename one, and give it a `path`");
            return Err(SpecError::new(&["columns"], cause));
        }
        let read = vec![true; fields.len()];
        let parts = parts
            .into_iter()
            .map(|part| part.plan(&read).map(|plan| (part, plan)))
            .collect::<Result<_, _>>()?;
        let Spec {
            tombstones, limits, ..
        } = *spec;
        Ok(Self {
            fields,
            read,
            parts,
            virtuals,
            members,
            rules: stream_rules(spec)?,
            tombstones,
            limits,
        })
    }

    /// Every column that a view can read.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The places of the columns that the config or the schema names.
    pub fn declared(&self) -> impl Iterator<Item = usize> {
        let ordinary = self.parts.iter().map(|(part, _)| part.columns.len()).sum();
        (0..ordinary).chain(
            self.virtuals
                .iter()
                .filter(|entry| entry.2)
                .map(|entry| entry.0),
        )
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
        for (part, plan) in &mut self.parts {
            *plan = part.plan(&self.read[first..])?;
            first += part.columns.len();
        }
        Ok(())
    }

    /// Decodes all the messages, whatever memory that takes.
    pub fn decode(
        &self,
        messages: &Messages,
        origin: Origin<'_>,
    ) -> Result<Decoded, SchemaPending> {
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
    ) -> Result<Decoded, SchemaPending> {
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
                        Stop::SchemaPending(pending) if is_first => return Err(pending),
                        Stop::SchemaPending(_) => break,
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
            batch: batch.finish(message_of_row.len()),
            message_of_row,
            failures,
            end,
        })
    }
}
