//! Decodes a batch of messages, each whole or not at all.

use weirhouse_types::{Batch, Builder, Column, Field, Refusal, Rules, Type};

use crate::columns::{Part, stream_rules};
use crate::fill::fill_missing;
use crate::format::{Plan, Rows};
use crate::registry::Stop;
use crate::virtuals::{self, Virtual};
use crate::{Limits, Messages, Outage, SchemaLookup, Spec, SpecError};

/// The most bytes that repeating a message's key and headers in each of its rows may take.
const MAX_REPEATED_BYTES: usize = 256 << 20;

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

    pub fn decode(&self, messages: &Messages, origin: Origin<'_>) -> Result<Decoded, Outage> {
        let virtuals: Vec<_> = self
            .virtuals
            .iter()
            .filter(|(at, _, declared)| *declared || self.read[*at])
            .collect();
        let ordinary = self.parts.iter().flat_map(|(part, _)| &part.columns);
        let mut builders: Vec<Builder> = ordinary
            .map(|column| Builder::new(&column.field.ty, &column.rules))
            .collect();
        let first_virtual = builders.len();
        builders.extend(
            virtuals
                .iter()
                .map(|(at, ..)| Builder::new(&self.fields[*at].ty, &self.rules)),
        );
        let repeats_bytes =
            self.parts.len() > 1 || virtuals.iter().any(|entry| entry.1.repeats_bytes());

        let (mut message_of_row, mut failures) = (Vec::with_capacity(messages.len()), Vec::new());
        for at in 0..messages.len() {
            let start = message_of_row.len();
            let outcome = self
                .message(
                    messages,
                    at,
                    &mut builders[..first_virtual],
                    start,
                    repeats_bytes,
                )
                .and_then(|rows| {
                    for (builder, (field, which, _)) in
                        builders[first_virtual..].iter_mut().zip(&virtuals)
                    {
                        let pushed = (0..rows)
                            .try_for_each(|row| which.push(builder, origin, messages, at, row));
                        pushed.map_err(|refusal| refusal.within(&self.fields[*field].name))?;
                    }
                    Ok(rows)
                });
            match outcome {
                Ok(rows) => message_of_row.resize(start + rows, at as u32),
                Err(Stop::Outage(outage)) => return Err(outage),
                Err(Stop::Bad(refusal)) => {
                    builders
                        .iter_mut()
                        .for_each(|builder| builder.truncate(start));
                    failures.push(Failure {
                        message: at,
                        reason: refusal.to_string(),
                    });
                }
            }
            // The first messages tell how large the columns will be, which saves growing them step by step.
            if at == 31 {
                builders.iter_mut().for_each(|builder| {
                    builder.expect_growth(messages.len() / 32, messages.bytes())
                });
            }
        }

        let mut columns: Vec<Option<Column>> = vec![None; self.fields.len() - self.members.len()];
        let places = (0..first_virtual).chain(virtuals.iter().map(|entry| entry.0));
        for (at, builder) in places.zip(builders).filter(|(at, _)| self.read[*at]) {
            columns[at] = Some(builder.finish());
        }
        for (column, member) in &self.members {
            columns.push(
                columns[*column]
                    .as_ref()
                    .and_then(|column| column.member(*member)),
            );
        }
        Ok(Decoded {
            batch: Batch {
                len: message_of_row.len(),
                columns,
            },
            message_of_row,
            failures,
        })
    }

    /// Adds one message to the ordinary columns, and returns how many rows it has.
    #[inline]
    fn message(
        &self,
        messages: &Messages,
        at: usize,
        builders: &mut [Builder],
        start: usize,
        repeats_bytes: bool,
    ) -> Result<usize, Stop> {
        let message = messages.get(at);
        let size = message.key.map_or(0, <[u8]>::len) + message.value.map_or(0, <[u8]>::len);
        if size > self.limits.message_bytes {
            let limit = self.limits.message_bytes;
            let cause = format!(
                "it has {size} bytes, and the limit is {limit}; split it, or raise `max_message_bytes`"
            );
            return Err(Refusal::new(cause).into());
        }
        let (value, plan) = &self.parts[0];
        let (of_value, of_key) = builders.split_at_mut(value.columns.len());
        let mut rows = Rows {
            plan,
            builders: of_value,
            len: start,
            room: self.limits.message_rows,
        };
        match message.value {
            Some(bytes) => value.reader.decode(bytes, &mut rows)?,
            None if self.tombstones => rows.add(|_, _| Ok(()))?,
            None => {}
        }
        let count = rows.len - start;
        if repeats_bytes && count > 1 {
            let headers: usize = messages
                .headers(at)
                .map(|(name, value)| 8 + name.len() + value.len())
                .sum();
            if (headers + message.key.map_or(0, <[u8]>::len)).saturating_mul(count)
                > MAX_REPEATED_BYTES
            {
                return Err(Refusal::new(
                    "its key and headers, repeated in each row, pass 256 MiB; split it",
                )
                .into());
            }
        }
        if let Some((key, plan)) = self.parts.get(1) {
            for row in start..start + count {
                let mut rows = Rows {
                    plan,
                    builders: of_key,
                    len: row,
                    room: 1,
                };
                message
                    .key
                    .map_or(Ok(()), |bytes| key.reader.decode(bytes, &mut rows))
                    .map_err(|stop| match stop {
                        Stop::Bad(refusal) => Refusal::new(format!("in its key: {refusal}")).into(),
                        outage => outage,
                    })?;
                fill_missing(of_key, row);
            }
        }
        Ok(count)
    }
}
