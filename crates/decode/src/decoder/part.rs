//! The value or the key of a stream's messages, with its format and its columns.

use std::collections::BTreeMap;

use weirhouse_types::{DeclaredColumn, Field, Rules, Type, parse_columns, time_zone};

use super::collector::Collector;
use super::kafka_columns::{KafkaColumn, KafkaValue};
use super::record::Record;
use crate::fill::rows::Rows;
use crate::formats::error::MessageError;
use crate::formats::registry::header::{MessagePart, PartMetadata};
use crate::formats::registry::lookup::SchemaLookup;
use crate::formats::{FormatReader, misdirected};
use crate::plan::column::DecodedColumn;
use crate::plan::options::OptionsResolver;
use crate::plan::protobuf_names::path_in_schema;
use crate::plan::routing::Plan;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::path::Step;
use crate::spec::{Format, Layout, Spec, UnknownKeys};

/// Decodes one part of each message. Its reader is always prepared for its plan.
pub(super) struct PartDecoder {
    part: MessagePart,
    reader: FormatReader,
    columns: Vec<DecodedColumn>,
    plan: Plan,
    /// Only a value can have one. It is not one of `columns`.
    collector: Option<Collector>,
    /// Whether its messages have a schema registry's id.
    is_framed: bool,
    has_keys: bool,
}

impl PartDecoder {
    /// Also returns the columns that the layout declares, but that come from Kafka.
    pub(super) fn new(
        part: MessagePart,
        layout: &Layout,
        spec: &Spec,
        resolver: &mut OptionsResolver<'_>,
        lookup: Option<SchemaLookup>,
    ) -> Result<(Self, Vec<KafkaColumn>), SpecError> {
        let mut reader = FormatReader::new(layout, spec.lenient, lookup)?;
        let is_value = part == MessagePart::Value;
        let needs_columns = !(is_value && spec.keeps_rest && layout.has_keys());
        let mut declared = declared_columns(layout, &reader, needs_columns)?;
        resolver.add_columns(&declared);

        let rules = zone_rules(spec)?;
        let mut collector = None;
        if is_value && let UnknownKeys::Collect(name) = &spec.unknown_keys {
            collector = Some(Collector::take(name, &mut declared, resolver, &rules)?);
        }
        let kafka_columns = take_kafka_columns(&mut declared, resolver, &rules)?;
        let paths = paths_from_schema(&declared, layout, spec, &reader);
        let mut columns = decoded_columns(declared, &paths, layout, spec, resolver, rules)?;
        if let [only] = &mut columns[..]
            && !only.has_path()
            && reader.gives_whole_message_to(only.field())
        {
            only.take_whole_message();
        }

        let may_fill_no_column = spec.lenient || spec.is_partial;
        let plan = Plan::new(&columns, &vec![true; columns.len()], may_fill_no_column)?;
        reader.prepare(&plan)?;
        let decoder = Self {
            part,
            reader,
            columns,
            plan,
            collector,
            is_framed: layout.framed,
            has_keys: layout.has_keys(),
        };
        Ok((decoder, kafka_columns))
    }

    pub(super) fn columns(&self) -> &[DecodedColumn] {
        &self.columns
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(super) fn collector(&self) -> Option<&Collector> {
        self.collector.as_ref()
    }

    /// Whether its values have names. Only then can a row have keys that no column takes.
    pub(super) fn has_keys(&self) -> bool {
        self.has_keys
    }

    pub(super) fn is_framed(&self) -> bool {
        self.is_framed
    }

    /// `is_read` says which of its columns some view reads.
    pub(super) fn replan(&mut self, is_read: &[bool]) -> Result<(), SpecError> {
        self.plan = Plan::new(&self.columns, is_read, self.plan.is_lenient())?;
        self.reader.prepare(&self.plan)
    }

    /// Adds the rows in `bytes`, which are this part of the record.
    #[inline]
    pub(super) fn decode(
        &self,
        bytes: &[u8],
        record: Record<'_>,
        rows: &mut Rows<'_>,
    ) -> Result<(), MessageError> {
        let schema_header = if self.is_framed {
            record.last_header(self.part.schema_header_name())
        } else {
            None
        };
        let metadata = PartMetadata {
            topic: record.origin.topic,
            part: self.part,
            registry_header: record.registry_header,
            schema_header,
        };

        match self.reader.decode(bytes, &metadata, rows) {
            Err(MessageError::Value(error)) => {
                Err(misdirected::explain(error, bytes, record.header_names()).into())
            }
            other => other,
        }
    }
}

/// The rules that every column starts from, which have only the stream's time zone.
pub(super) fn zone_rules(spec: &Spec) -> Result<Rules, SpecError> {
    let mut rules = Rules::default();
    if let Some(name) = &spec.timezone {
        let zone = time_zone(name)
            .map_err(|error| SpecError::new(&["timezone"], SpecErrorKind::TimeZone(error)))?;
        rules.zone = Some(zone);
    }
    Ok(rules)
}

/// The layout's `columns`, or else those that its schema implies.
fn declared_columns(
    layout: &Layout,
    reader: &FormatReader,
    needs_columns: bool,
) -> Result<Vec<DeclaredColumn>, SpecError> {
    if let Some(text) = &layout.columns {
        return parse_columns(text)
            .map_err(|error| SpecError::new(&["columns"], SpecErrorKind::Columns(error)));
    }
    match reader.implied_columns() {
        Some(fields) => Ok(fields.into_iter().map(DeclaredColumn::from).collect()),
        None if needs_columns => Err(SpecError::new(&[], SpecErrorKind::NoColumns)),
        None => Ok(Vec::new()),
    }
}

/// Takes the columns that come from Kafka out of `declared`.
fn take_kafka_columns(
    declared: &mut Vec<DeclaredColumn>,
    resolver: &mut OptionsResolver<'_>,
    rules: &Rules,
) -> Result<Vec<KafkaColumn>, SpecError> {
    let mut kafka_columns = Vec::new();
    for column in std::mem::take(declared) {
        let name = &column.field.name;
        match KafkaValue::of_column(name, resolver.options_of(name))? {
            Some(content) => kafka_columns.push(KafkaColumn {
                content,
                rules: resolver.rules_of(&column, rules)?,
                field: column.field,
                is_declared: true,
            }),
            None => declared.push(column),
        }
    }
    Ok(kafka_columns)
}

/// The paths that only a Protobuf schema can give, by the names of their columns.
type SchemaPaths = BTreeMap<String, Vec<Step>>;

fn paths_from_schema(
    declared: &[DeclaredColumn],
    layout: &Layout,
    spec: &Spec,
    reader: &FormatReader,
) -> SchemaPaths {
    let mut paths = SchemaPaths::new();
    if layout.format != Format::Protobuf {
        return paths;
    }
    let schema_fields = reader.implied_columns().unwrap_or_default();
    for DeclaredColumn { field, .. } in declared {
        let options = spec.column.get(&field.name);
        let has_path = options.is_some_and(|options| options.path.is_some());
        if !has_path && let Some(steps) = path_in_schema(field, &schema_fields) {
            paths.insert(field.name.clone(), steps);
        }
    }
    paths
}

fn decoded_columns(
    mut declared: Vec<DeclaredColumn>,
    paths: &SchemaPaths,
    layout: &Layout,
    spec: &Spec,
    resolver: &mut OptionsResolver<'_>,
    mut rules: Rules,
) -> Result<Vec<DecodedColumn>, SpecError> {
    if layout.format == Format::Raw && declared.len() != 1 {
        let count = declared.len();
        let kind = SpecErrorKind::RawColumnCount { count };
        return Err(SpecError::new(&["columns"], kind));
    }
    if !layout.is_positional() {
        declared = group_nested_members(declared, paths, spec);
    }
    rules.decimal_comma = layout.csv.decimal_comma;

    let mut columns = Vec::new();
    for column in declared {
        let mut column = DecodedColumn::new(column, layout, spec, resolver, &rules)?;
        if let Some(steps) = paths.get(&column.field().name) {
            column.take_from(steps.clone());
        }
        columns.push(column);
    }
    Ok(columns)
}

/// Makes `n.a Array(A), n.b Array(B)`, which is how a table lists a Nested, into `n Nested(a A, b B)`.
///
/// A column stays as it is if it has options or a path of its own, or if there is a column `n`.
fn group_nested_members(
    columns: Vec<DeclaredColumn>,
    paths: &SchemaPaths,
    spec: &Spec,
) -> Vec<DeclaredColumn> {
    let names: Vec<String> = columns
        .iter()
        .map(|column| column.field.name.clone())
        .collect();

    let mut grouped = Vec::new();
    for column in columns {
        if let Type::Array(item) = &column.field.ty
            && let Some((nested, member)) = column.field.name.split_once('.')
            && !member.is_empty()
            && !names.iter().any(|name| name == nested)
            && !spec.column.contains_key(&column.field.name)
            && !paths.contains_key(&column.field.name)
        {
            add_nested_member(&mut grouped, nested, Field::new(member, Type::clone(item)));
        } else {
            grouped.push(column);
        }
    }
    grouped
}

/// Adds a member to the Nested column of this name, which is added itself if it is new.
fn add_nested_member(columns: &mut Vec<DeclaredColumn>, name: &str, member: Field) {
    match columns.iter_mut().find(|column| column.field.name == name) {
        Some(column) => {
            let earlier = column.field.ty.nested_members().unwrap_or_default();
            let mut members = earlier.to_vec();
            members.push(member);
            *column = nested_column(name, members);
        }
        None => columns.push(nested_column(name, vec![member])),
    }
}

fn nested_column(name: &str, members: Vec<Field>) -> DeclaredColumn {
    DeclaredColumn {
        field: Field::new(name, Type::array(Type::Tuple(members.into()))),
        nested: true,
        default: None,
    }
}
