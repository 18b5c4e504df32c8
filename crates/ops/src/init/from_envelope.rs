//! Chooses the columns and the key for the row inside Debezium's or Kafka Connect's envelope.

use std::sync::Arc;

use weirhouse_decode::{Layout, RowShape, Spec};
use weirhouse_registry::Registry;

use super::guess::DraftColumn;
use super::names::suggests_id;
use super::{InitError, from_schema, structure};
use crate::recognition::Envelope;
use crate::recognition::node::Node;
use crate::topic_sample::decoding::SampleDecoder;
use crate::topic_sample::{SampledMessage, TopicSample};

/// A table's columns, as its messages show them.
pub(super) struct SourceTable {
    pub columns: Vec<DraftColumn>,
    /// The names of its primary key's columns. Empty for Kafka Connect.
    pub key: Vec<String>,
    /// Whether no message has a key.
    pub is_key_guessed: bool,
    /// Whether the types are from a schema, and not from the values.
    pub has_schema: bool,
}

/// `documents` are the whole messages, envelopes and all. `layout` reads those, and has no columns.
pub(super) fn source_table(
    envelope: Envelope,
    documents: &[&Node],
    layout: &Layout,
    sample: &TopicSample,
    registry: Option<&Arc<Registry>>,
) -> Result<SourceTable, InitError> {
    let rows = rows_inside(envelope, documents);
    let mut columns = structure::same_columns(&rows);
    let messages = sample.with_values();

    let has_key = |message: &&SampledMessage| message.key.is_some();
    let is_key_guessed = envelope == Envelope::Debezium && !messages.iter().any(has_key);
    let mut key = Vec::new();
    if is_key_guessed && let Some(column) = guess_key(&columns, sample.topic.as_str()) {
        key.push(column);
    }

    let mut spec = Spec {
        value: layout.clone(),
        envelope: Some(envelope.kind()),
        keeps_rest: true,
        ..Spec::default()
    };
    spec.debezium.key = key.clone();
    let mut outcome = SampleDecoder::new(&spec, sample.topic, registry)?.check(&messages)?;
    let Some(shape) = merge_shapes(&outcome.shapes) else {
        let reason = outcome.rejects.pop().map(|(_, reason)| reason);
        return Err(InitError::NoRows(reason.unwrap_or_default()));
    };
    let has_schema = !shape.fields.is_empty();
    if has_schema {
        columns = from_schema::same_columns(&shape.fields, &rows);
    }
    if !is_key_guessed {
        key = shape.key;
    }

    for column in &mut columns {
        // A sorting key cannot be NULL.
        if key.contains(&column.name) {
            column.guess.ty = column.guess.ty.without_null();
        }
    }
    Ok(SourceTable {
        columns,
        key,
        is_key_guessed,
        has_schema,
    })
}

/// A delete's `before` may have only the key, so it counts only if the sample has nothing else.
fn rows_inside<'a>(envelope: Envelope, documents: &[&'a Node]) -> Vec<&'a Node> {
    let payloads = documents
        .iter()
        .map(|document| document.connect_payload().unwrap_or(document));
    if envelope == Envelope::Connect {
        return payloads.collect();
    }
    let images = |name: &str| -> Vec<&Node> {
        let images = payloads.clone().filter_map(|event| event.get(name));
        images.filter(|row| !row.members().is_empty()).collect()
    };
    let after = images("after");
    if after.is_empty() {
        images("before")
    } else {
        after
    }
}

/// How unlikely a column is to be the key. An earlier field counts before a later one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KeyRank {
    is_nullable: bool,
    is_not_named_id: bool,
    is_not_id_of_table: bool,
    is_not_an_id: bool,
}

/// `id`, or else the id that is named after the table, or else any id, or else the first column. A Nullable
/// column comes after all others.
fn guess_key(columns: &[DraftColumn], topic: &str) -> Option<String> {
    let table = topic.rsplit('.').next().unwrap_or(topic).to_lowercase();
    let rank = |column: &&DraftColumn| {
        let name = column.name.to_lowercase();
        let stem = name.trim_end_matches("id").trim_end_matches('_');
        let is_id = suggests_id(&column.name);
        let is_of_table = is_id && table.starts_with(stem);
        KeyRank {
            is_nullable: column.guess.ty.is_nullable(),
            is_not_named_id: name != "id",
            is_not_id_of_table: !is_of_table,
            is_not_an_id: !is_id,
        }
    };
    columns
        .iter()
        .min_by_key(rank)
        .map(|column| column.name.clone())
}

/// Every field that any shape has, with its latest type. One that some shapes lack is Nullable.
fn merge_shapes(shapes: &[Arc<RowShape>]) -> Option<RowShape> {
    let mut merged = RowShape::clone(shapes.last()?);
    for shape in shapes.iter().rev() {
        if merged.key.is_empty() {
            merged.key = shape.key.clone();
        }
        for field in &shape.fields {
            if !merged.fields.iter().any(|known| known.name == field.name) {
                merged.fields.push(field.clone());
            }
        }
    }
    for field in &mut merged.fields {
        let lacks_it = |shape: &Arc<RowShape>| {
            !shape.fields.is_empty() && !shape.fields.iter().any(|other| other.name == field.name)
        };
        if shapes.iter().any(lacks_it) {
            field.ty = field.ty.clone().nullable().storable();
        }
    }
    Some(merged)
}
