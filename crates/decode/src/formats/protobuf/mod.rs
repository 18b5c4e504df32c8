//! Protobuf: one bare message, several behind their lengths, or one behind a registry's header.
//!
//! In this module a "message" is Protobuf's, and a Kafka message is a "payload". `compile` and `tables`
//! turn `.proto` files into a `schema`. `payload` reads by that: with a `direct_plan`, or else through
//! `read`.

mod built_in;
mod columns;
pub(crate) mod compile;
mod direct_plan;
mod direct_read;
mod editions;
mod error;
mod payload;
mod read;
mod registered;
mod scalar;
mod scan;
mod schema;
mod tables;
mod wire;
pub(super) mod written;

use weirhouse_types::Field;

use self::direct_plan::{DirectPlan, Planner};
use self::payload::PayloadReader;
use self::registered::RegisteredTypes;
use self::schema::{MessageId, Schema};
use super::error::MessageError;
use super::registry::cache::SchemaCache;
use super::registry::header::PartMetadata;
use super::registry::lookup::SchemaLookup;
use crate::fill::rows::Rows;
use crate::plan::coverage::ensure_columns_are_covered;
use crate::plan::routing::Plan;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{Format, Framing, Layout};

pub(crate) struct Protobuf {
    configured: Option<ConfiguredType>,
    /// The name of the only type that the stream reads, where the config leaves no doubt.
    only_type: Option<String>,
    framing: PayloadFraming,
    /// A decoder that is given no lookup has none, even where its framing is `Registry`.
    registry: Option<SchemaCache<RegisteredTypes>>,
}

/// The stream's own schema, and the type in it that the stream reads.
struct ConfiguredType {
    schema: Schema,
    message: MessageId,
    direct: Option<DirectPlan>,
}

/// What the config says comes before a message.
#[derive(Clone, Copy, PartialEq)]
enum PayloadFraming {
    Nothing,
    Length,
    Registry,
}

impl Protobuf {
    pub(super) fn new(layout: &Layout, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        if layout.schema.is_empty() && lookup.is_none() {
            let kind = SpecErrorKind::ProtobufWithoutSchema;
            return Err(SpecError::new(&["schema"], kind));
        }

        let mut configured = None;
        let mut only_type = layout.message.clone();
        if !layout.schema.is_empty() {
            let schema = tables::build(&layout.schema).map_err(SpecError::in_schema)?;
            let message = choose_message(&schema, layout.message.as_deref())
                .map_err(|kind| SpecError::new(&["schema"], kind))?;
            // Declared columns may be those that several of the schema's types share.
            if layout.columns.is_none() || schema.main_file_messages().len() == 1 {
                only_type = Some(schema[message].name().to_owned());
            }
            configured = Some(ConfiguredType {
                schema,
                message,
                direct: None,
            });
        }

        let framing = match layout.framing {
            _ if layout.framed => PayloadFraming::Registry,
            Some(Framing::LengthDelimited) => PayloadFraming::Length,
            _ => PayloadFraming::Nothing,
        };
        Ok(Self {
            configured,
            only_type,
            framing,
            registry: lookup.map(|lookup| SchemaCache::new(Format::Protobuf, lookup)),
        })
    }

    pub(super) fn implied_columns(&self) -> Option<Vec<Field>> {
        let configured = self.configured.as_ref()?;
        Some(columns::implied(&configured.schema, configured.message))
    }

    pub(super) fn prepare(&mut self, plan: &Plan) -> Result<(), SpecError> {
        if let Some(registry) = &mut self.registry {
            registry.clear();
        }
        let Some(configured) = &mut self.configured else {
            return Ok(());
        };

        let mut planner = Planner::new(&configured.schema);
        configured.direct = planner.plan(configured.message, plan.route());
        // With a registry, another version of the schema may have what this one lacks.
        if self.framing == PayloadFraming::Registry {
            return Ok(());
        }
        ensure_columns_are_covered(&configured.schema, Some(configured.message), plan)
    }

    pub(super) fn decode(
        &self,
        bytes: &[u8],
        metadata: &PartMetadata<'_>,
        rows: &mut Rows<'_>,
    ) -> Result<(), MessageError> {
        let can_have_id = !bytes.is_empty() || metadata.schema_header.is_some();
        if can_have_id && let Some(registry) = &self.registry {
            return self.decode_registered(registry, bytes, metadata, rows);
        }
        let Some(configured) = &self.configured else {
            // An empty payload sets no field, whichever type it is of.
            return Ok(rows.add(|_, _| Ok(()))?);
        };

        let reader = PayloadReader::new(
            &configured.schema,
            configured.message,
            configured.direct.as_ref(),
        );
        if self.framing == PayloadFraming::Length {
            reader.read_delimited(bytes, rows)?;
        } else {
            reader.read_bare(bytes, rows)?;
        }
        Ok(())
    }

    fn decode_registered(
        &self,
        registry: &SchemaCache<RegisteredTypes>,
        bytes: &[u8],
        metadata: &PartMetadata<'_>,
        rows: &mut Rows<'_>,
    ) -> Result<(), MessageError> {
        let mut framed = metadata.unframe(bytes)?;
        let types = registry.get_or_compile(framed.id, metadata, |files| {
            let configured = self.configured.as_ref().map(|known| &known.schema);
            RegisteredTypes::new(files, configured, self.only_type.as_deref(), rows.plan())
        })?;

        // The message indexes follow the id, wherever that is.
        let after_id = framed.rest_of_header.as_mut().unwrap_or(&mut framed.body);
        let reader = types.take_indexes(after_id)?;
        Ok(reader.read_one(framed.body, rows)?)
    }
}

/// The type that `message` names in the config, or else the main file's first.
fn choose_message(schema: &Schema, wanted: Option<&str>) -> Result<MessageId, SpecErrorKind> {
    let Some(wanted) = wanted else {
        let first = schema.top_level().first().copied();
        return first.ok_or(SpecErrorKind::SchemaWithoutMessages);
    };
    if let Some(message) = schema.message_named(wanted) {
        return Ok(message);
    }

    let names = schema.top_level().iter().map(|id| schema[*id].name());
    Err(SpecErrorKind::NoSuchMessage {
        wanted: wanted.into(),
        declared: names.map(String::from).collect(),
    })
}
