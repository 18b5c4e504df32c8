//! All the columns of a stream, and which of them its views read.

use std::collections::HashSet;

use weirhouse_types::{Field, Rules, Type};

use super::collector::Collector;
use super::kafka_columns::{KafkaColumn, with_virtual_columns};
use super::part::{PartDecoder, zone_rules};
use crate::formats::registry::header::MessagePart;
use crate::formats::registry::lookup::SchemaLookup;
use crate::plan::column::DecodedColumn;
use crate::plan::options::OptionsResolver;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{Format, Spec, UnknownKeys};

/// A column goes by its index in `fields`, which has five runs: the value's columns, the key's, the
/// collector of unknown keys, those from Kafka, and the members of Nested columns. The first two are
/// the *decoded* columns.
pub(super) struct StreamColumns {
    fields: Vec<Field>,
    /// For each field, whether some view reads it.
    is_read: Vec<bool>,
    value: PartDecoder,
    key: Option<PartDecoder>,
    kafka_columns: Vec<KafkaColumn>,
    nested_members: Vec<NestedMember>,
    stream_rules: Rules,
    rest_use: RestUse,
}

/// What a stream does with the keys of a value that no column takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RestUse {
    /// Its format has no keys.
    Nothing,
    Sample,
    Reject,
    /// They go only into its collector.
    Collect,
    /// They are handed on, and also go into its collector if it has one.
    Keep,
}

impl RestUse {
    fn of(spec: &Spec) -> Self {
        match spec.unknown_keys {
            _ if spec.keeps_rest => Self::Keep,
            UnknownKeys::Collect(_) => Self::Collect,
            _ if !spec.value.has_keys() => Self::Nothing,
            UnknownKeys::Reject => Self::Reject,
            UnknownKeys::Ignore => Self::Sample,
        }
    }
}

/// A member of a Nested column, which a view can read as an array of its own.
pub(super) struct NestedMember {
    /// The member's own field.
    pub field: usize,
    /// The Nested column's field.
    pub nested_field: usize,
    /// Its place among that column's members.
    pub position: usize,
}

impl StreamColumns {
    /// Every column is read at first.
    pub(super) fn new(spec: &Spec, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        let mut resolver = OptionsResolver::new(&spec.column);
        let mut new_part =
            |part, layout| PartDecoder::new(part, layout, spec, &mut resolver, lookup.clone());

        let (value, mut declared_from_kafka) = new_part(MessagePart::Value, &spec.value)?;
        let mut key = None;
        if let Some(layout) = &spec.key {
            let (decoder, from_kafka) =
                new_part(MessagePart::Key, layout).map_err(SpecError::in_key_layout)?;
            key = Some(decoder);
            declared_from_kafka.extend(from_kafka);
        }
        // A stream with no columns of its own has options only for the columns of its views' tables.
        let leaves_all_to_views = spec.keeps_rest && value.columns().is_empty();
        if !leaves_all_to_views {
            resolver.ensure_all_are_used()?;
        }

        let stream_rules = stream_rules(spec)?;
        let decoded = || decoded_columns(&value, key.as_ref());
        let mut fields: Vec<Field> = decoded().map(|column| column.field().clone()).collect();
        if let Some(collector) = value.collector() {
            fields.push(collector.field().clone());
        }
        let kafka_columns = with_virtual_columns(declared_from_kafka, &fields, &stream_rules);
        fields.extend(kafka_columns.iter().map(|column| column.field.clone()));
        let nested_members = add_nested_members(decoded(), &mut fields);
        ensure_names_differ(&fields)?;

        Ok(Self {
            is_read: vec![true; fields.len()],
            fields,
            value,
            key,
            kafka_columns,
            nested_members,
            stream_rules,
            rest_use: RestUse::of(spec),
        })
    }

    pub(super) fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(super) fn value(&self) -> &PartDecoder {
        &self.value
    }

    pub(super) fn key(&self) -> Option<&PartDecoder> {
        self.key.as_ref()
    }

    /// The columns of the value and of the key, which are the first fields.
    pub(super) fn decoded(&self) -> impl Iterator<Item = &DecodedColumn> {
        decoded_columns(&self.value, self.key.as_ref())
    }

    /// The column that collects unknown keys, with its index in `fields`.
    pub(super) fn collector(&self) -> Option<(usize, &Collector)> {
        let collector = self.value.collector()?;
        Some((self.decoded().count(), collector))
    }

    pub(super) fn rest_use(&self) -> RestUse {
        self.rest_use
    }

    /// Whether unknown keys are dropped, as they also are if no view reads their collector.
    pub(super) fn drops_unknown_keys(&self) -> bool {
        match (self.rest_use, self.collector()) {
            (RestUse::Sample, _) => true,
            (RestUse::Collect, Some((field, _))) => self.value.has_keys() && !self.is_read(field),
            _ => false,
        }
    }

    fn first_kafka_field(&self) -> usize {
        self.decoded().count() + usize::from(self.value.collector().is_some())
    }

    /// The columns from Kafka, each with its index in `fields`.
    pub(super) fn kafka_columns(&self) -> impl Iterator<Item = (usize, &KafkaColumn)> {
        (self.first_kafka_field()..).zip(&self.kafka_columns)
    }

    pub(super) fn nested_members(&self) -> &[NestedMember] {
        &self.nested_members
    }

    /// The fields that the config or the schema names.
    pub(super) fn declared(&self) -> impl Iterator<Item = usize> {
        let from_message = 0..self.first_kafka_field();
        let from_kafka = self
            .kafka_columns()
            .filter(|(_, column)| column.is_declared);
        from_message.chain(from_kafka.map(|(field, _)| field))
    }

    pub(super) fn stream_rules(&self) -> &Rules {
        &self.stream_rules
    }

    pub(super) fn is_read(&self, field: usize) -> bool {
        self.is_read[field]
    }

    pub(super) fn set_fields_to_read(
        &mut self,
        fields: impl IntoIterator<Item = usize>,
    ) -> Result<(), SpecError> {
        self.is_read.fill(false);
        for field in fields {
            self.is_read[field] = true;
        }
        // A member is taken out of its Nested column, which must then be built.
        for member in &self.nested_members {
            self.is_read[member.nested_field] |= self.is_read[member.field];
        }

        self.value.replan(&self.is_read)?;
        if let Some(key) = &mut self.key {
            let first_field = self.value.columns().len();
            key.replan(&self.is_read[first_field..])?;
        }
        Ok(())
    }
}

fn decoded_columns<'a>(
    value: &'a PartDecoder,
    key: Option<&'a PartDecoder>,
) -> impl Iterator<Item = &'a DecodedColumn> {
    let of_key = key.map(PartDecoder::columns).unwrap_or_default();
    value.columns().iter().chain(of_key)
}

/// The rules for what is made from the decoded columns.
///
/// A number that a Protobuf enum has no name for reaches a String column as its digits, which must
/// not then find an Enum's member. The decoded columns need no such rule, since the format keeps
/// such a number apart from text.
fn stream_rules(spec: &Spec) -> Result<Rules, SpecError> {
    let mut rules = zone_rules(spec)?;
    rules.enums_by_name = spec.value.format == Format::Protobuf;
    Ok(rules)
}

/// Adds a field `n.a` for each member `a` of each Nested column `n`.
fn add_nested_members<'a>(
    decoded: impl Iterator<Item = &'a DecodedColumn>,
    fields: &mut Vec<Field>,
) -> Vec<NestedMember> {
    let mut nested_members = Vec::new();
    for (nested_field, column) in decoded.enumerate() {
        if !column.is_nested() {
            continue;
        }
        let members = column.field().ty.nested_members().unwrap_or_default();
        for (position, member) in members.iter().enumerate() {
            nested_members.push(NestedMember {
                field: fields.len(),
                nested_field,
                position,
            });
            let name = format!("{}.{}", column.field().name, member.name);
            fields.push(Field::new(name, Type::array(member.ty.clone())));
        }
    }
    nested_members
}

fn ensure_names_differ(fields: &[Field]) -> Result<(), SpecError> {
    let mut names = HashSet::new();
    for field in fields {
        if !names.insert(&field.name) {
            let column = field.name.clone();
            let kind = SpecErrorKind::DuplicateColumn { column };
            return Err(SpecError::new(&["columns"], kind));
        }
    }
    Ok(())
}
