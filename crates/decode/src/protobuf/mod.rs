//! Protobuf: one bare message, several behind their lengths, or one behind a registry's header and message indexes.

mod compile;
mod direct;
mod editions;
mod read;
mod schema;
mod well_known;

pub use compile::proto_imports;
use read::{invalid, is_as_serialized};
use schema::Schema;
use weirhouse_types::{Field, Refusal};

use crate::format::{Rows, varint, zigzag};
use crate::outline::{
    ensure_columns_are_named, lacks_columns_of, other_type, type_with_all_columns, unqualified,
};
use crate::plan::Plan;
use crate::registry::{CompileError, Compiled, Stop};
use crate::source::Outcome;
use crate::tape::Tape;
use crate::{Format, Framing, Layout, SchemaFile, SchemaLookup, SpecError};

pub(crate) struct Protobuf {
    /// The stream's own schema, and its message.
    own: Option<(Schema, usize)>,
    /// The name of the only type that the stream reads, where the config leaves no doubt.
    only_type: Option<String>,
    is_framed: bool,
    is_delimited: bool,
    registry: Option<Compiled<Schema>>,
}

impl Protobuf {
    pub fn new(layout: &Layout, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        if layout.schema.is_empty() && lookup.is_none() {
            return Err(SpecError::new(
                &["schema"],
                "Protobuf needs schema = \"FILE.proto\", or a `registry`",
            ));
        }
        let mut own = None;
        let mut only_type = layout.message.clone();
        if !layout.schema.is_empty() {
            let schema =
                Schema::new(&layout.schema).map_err(|error| SpecError::new(&["schema"], error))?;
            let message = schema.find(layout.message.as_deref())?;
            if layout.columns.is_none() || schema.own_messages().len() == 1 {
                only_type = Some(schema.messages[message].name.clone());
            }
            own = Some((schema, message));
        }
        Ok(Self {
            own,
            only_type,
            is_framed: layout.framed,
            is_delimited: layout.framing == Some(Framing::LengthDelimited),
            registry: lookup.map(|lookup| Compiled::new(Format::Protobuf, lookup)),
        })
    }

    pub fn columns(&self) -> Option<Vec<Field>> {
        let (schema, message) = self.own.as_ref()?;
        Some(schema.columns(*message, &mut Vec::new()))
    }

    pub fn prepare(&mut self, plan: &Plan) -> Result<(), SpecError> {
        if let Some(registry) = &mut self.registry {
            registry.clear();
        }
        let Some((schema, message)) = &mut self.own else {
            return Ok(());
        };
        schema.plan_directly(&[*message], &plan.route);
        if self.is_framed {
            return Ok(());
        }
        ensure_columns_are_named(schema, Some(*message), plan)
    }

    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Result<(), Stop> {
        let has_id = !bytes.is_empty() || rows.envelope.schema_header.is_some();
        match (&self.registry, &self.own) {
            (Some(registry), _) if has_id => self.decode_framed(registry, bytes, rows),
            (_, Some((schema, message))) if self.is_delimited => {
                Ok(delimited_rows(schema, *message, bytes, rows)?)
            }
            (_, Some((schema, message))) => Ok(bare_row(schema, *message, bytes, rows)?),
            _ => Ok(rows.add(|_, _| Ok(()))?),
        }
    }

    fn decode_framed(
        &self,
        registry: &Compiled<Schema>,
        bytes: &[u8],
        rows: &mut Rows<'_>,
    ) -> Result<(), Stop> {
        let mut framed = rows.envelope.unframe(bytes)?;
        let schema = registry.get(framed.id, &rows.envelope, |files| {
            self.compile_registered(files, rows.plan)
        })?;
        let indexes = framed.rest_of_header.as_mut().unwrap_or(&mut framed.body);
        let message = indexed(&schema, indexes)
            .ok_or_else(|| invalid("its message indexes name no message"))?;
        if let Some(reason) = &schema.messages[message].refusal {
            return Err(Refusal::new(reason).into());
        }
        Ok(row(&schema, message, framed.body, rows)?)
    }

    /// Also decides which of the schema's types the stream stores.
    fn compile_registered(
        &self,
        files: &[SchemaFile],
        plan: &Plan,
    ) -> Result<Schema, CompileError> {
        let mut schema = Schema::new(files)?;
        let own_types = self.own.as_ref().map(|(own, _)| (own, own.named_types()));
        let types = schema.named_types();
        let meant = own_types
            .and_then(|(own, types)| type_with_all_columns(own, &types, plan))
            .or_else(|| type_with_all_columns(&schema, &types, plan));
        let mut refusals = Vec::new();
        for &(name, node) in &types {
            refusals.push(match &self.only_type {
                Some(wanted) if unqualified(name) == unqualified(wanted) => None,
                Some(wanted) if !plan.is_lenient => Some(other_type(name, wanted)),
                _ => meant.and_then(|meant| lacks_columns_of(&schema, (name, node), meant, plan)),
            });
        }
        for (message, refusal) in schema.own_messages().into_iter().zip(refusals) {
            schema.messages[message].refusal = refusal;
        }
        schema.plan_directly(&schema.own_messages(), &plan.route);
        Ok(schema)
    }
}

/// Takes the list that says which message of the schema this is. An empty list means the first.
fn indexed(schema: &Schema, bytes: &mut &[u8]) -> Option<usize> {
    let mut next = || usize::try_from(zigzag(varint(bytes)?)).ok();
    let count = next()?;
    if count == 0 {
        return schema.top.first().copied();
    }
    let mut message = *schema.top.get(next()?)?;
    for _ in 1..count {
        message = *schema.messages[message].nested.get(next()?)?;
    }
    Some(message)
}

/// Takes a length, and that many bytes.
fn take_delimited<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

fn delimited_rows(
    schema: &Schema,
    message: usize,
    mut bytes: &[u8],
    rows: &mut Rows<'_>,
) -> Outcome {
    let mut tape = Tape::for_message(bytes.len(), rows.budget.allowance());
    while !bytes.is_empty() {
        let Some(body) = take_delimited(&mut bytes) else {
            return Err(Refusal::new(
                "invalid Protobuf: a message runs past the end; if messages have no length before them, remove `framing`",
            ));
        };
        read_row(schema, message, body, &mut tape, rows)?;
    }
    Ok(())
}

/// A length can pass for a tag, and the rest for unknown fields, which would give a row of zeros.
fn bare_row(schema: &Schema, message: usize, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    if !rows.plan.is_lenient && looks_delimited(schema, message, bytes) {
        return Err(Refusal::new(
            "it starts with its length, and is expected with no length before it; set framing = \"length-delimited\"",
        ));
    }
    row(schema, message, bytes, rows)
}

/// Whether the bytes are whole messages of this type behind their lengths, and are not one such message themselves.
#[inline]
fn looks_delimited(schema: &Schema, message: usize, bytes: &[u8]) -> bool {
    let message = &schema.messages[message];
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

fn row(schema: &Schema, message: usize, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut tape = Tape::for_message(bytes.len(), rows.budget.allowance());
    read_row(schema, message, bytes, &mut tape, rows)
}

#[inline]
fn read_row<'a>(
    schema: &'a Schema,
    message: usize,
    bytes: &'a [u8],
    tape: &mut Tape<'a>,
    rows: &mut Rows<'_>,
) -> Outcome {
    if let Some(direct) = &schema.messages[message].direct
        && rows.add_directly(tape, |tape, builders, row| {
            direct.read(schema, bytes, tape, builders, row)
        })?
    {
        return Ok(());
    }
    tape.clear();
    schema.read(message, bytes, tape)?;
    rows.fill(tape)
}
